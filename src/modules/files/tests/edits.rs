//! Modules that edit a file's text.

use super::TestHost;

#[track_caller]
fn edited(before: &str, module: &str, arguments: &str) -> String {
    let mut host = TestHost::new();
    host.put("f", before);
    host.converge(&[&format!("{module}: {{path: ROOT/f, {arguments}}}")]);
    host.text("f")
}

#[test]
fn a_line_is_added_once_though_the_pattern_matches_only_the_old_text() {
    let arguments = "regexp: ^SELINUX=disabled, line: SELINUX=enforcing";
    assert_eq!(edited("SELINUX=disabled\nx\n", "lineinfile", arguments), "SELINUX=enforcing\nx\n");
    TestHost::new().refuses("lineinfile: {path: ROOT/f, line: \"a\\n\"}", "one line");
}

#[test]
fn a_line_goes_where_it_is_asked_to() {
    for (before, arguments, after) in [
        ("a\r\nb", "line: c", "a\r\nb\nc\n"),
        ("a\nb\na", "line: c, insertafter: ^a$", "a\nb\na\nc\n"),
        ("a\nb\na\n", "line: c, insertafter: ^a, firstmatch: true", "a\nc\nb\na\n"),
        ("a\nb\n", "line: c, insertbefore: b", "a\nc\nb\n"),
        ("a\n", "line: c, insertbefore: BOF", "c\na\n"),
        ("k=1\n", r"regexp: '^(k)=\d$', line: '\1=22', backrefs: true", "k=22\n"),
        ("a.b\naxb\n", "search_string: a.b, state: absent", "axb\n"),
        ("a\r\nb\na", "line: a, state: absent", "b\n"),
    ] {
        assert_eq!(edited(before, "lineinfile", arguments), after, "{arguments}");
    }
}

#[test]
fn other_lines_keep_bytes_that_are_not_utf8() {
    let mut host = TestHost::new();
    host.put("f", b"# caf\xe9\n");
    host.converge(&["lineinfile: {path: ROOT/f, line: a}"]);
    assert_eq!(std::fs::read(host.path("f")).unwrap(), b"# caf\xe9\na\n");
    host.converge(&[
        "replace: {path: ROOT/f, regexp: ^a, replace: b}",
        "pam_limits: {dest: ROOT/f, domain: x, limit_type: soft, limit_item: core, value: '0'}",
        "cron: {cron_file: ROOT/f, user: x, name: n, job: j}",
    ]);
    assert_eq!(
        std::fs::read(host.path("f")).unwrap(),
        b"# caf\xe9\nb\nx\tsoft\tcore\t0\n#Ansible: n\n* * * * * x j\n"
    );
}

#[test]
fn a_block_is_replaced_between_its_markers_and_a_lone_marker_is_an_error() {
    let block =
        |before, more| edited(before, "blockinfile", &format!("marker: '{{mark}}', {more}"));
    assert_eq!(block("a", "block: b, prepend_newline: true"), "a\n\nBEGIN\nb\nEND\n");
    assert_eq!(block("BEGIN\nold\nEND\nz\n", "block: b"), "BEGIN\nb\nEND\nz\n");
    assert_eq!(block("a\nBEGIN\r\nold\r\nEND\r\nz", "state: absent"), "a\nz");
    let mut host = TestHost::new();
    host.put("f", "BEGIN\nmine\n");
    host.refuses("blockinfile: {path: ROOT/f, marker: '{mark}', block: b}", "the unmatched one");
}

#[test]
fn a_replacement_keeps_to_its_section() {
    let arguments = r"regexp: '^(x)$', replace: '#\1', after: '<\n', before: '>'";
    assert_eq!(edited("x\n<\nx\n>\nx\n>", "replace", arguments), "x\n<\n#x\n>\nx\n>");
}

#[test]
fn an_ini_option_stays_in_its_section() {
    let file = "top=1\n[a]\n;k = 0\nkk = 1\n\n# next\n[b]\nk = 1\nk = 2\n";
    for (arguments, old, new) in [
        ("section: a, option: k, value: 1", ";k = 0", "k = 1"),
        ("section: a, option: n, value: 1, no_extra_spaces: true", "kk = 1\n", "kk = 1\nn=1\n"),
        ("section: b, option: k, value: 2", "k = 1\nk = 2", "k = 2"),
        ("section: b, option: k, value: 3, exclusive: false", "k = 2\n", "k = 2\nk = 3\n"),
        ("section: b, option: k, value: 2, exclusive: false, state: absent", "k = 2\n", ""),
        ("section: b, state: absent", "[b]\nk = 1\nk = 2\n", ""),
        ("section: c, option: k, allow_no_value: true", "k = 2\n", "k = 2\n[c]\nk\n"),
        ("option: top, values: [2, 3]", "top=1", "top = 2\ntop = 3"),
    ] {
        assert_eq!(edited(file, "ini_file", arguments), file.replace(old, new), "{arguments}");
    }
}

#[test]
fn toml_keeps_its_comments_and_other_keys() {
    let before = "# top\ndisabled_plugins = [\"cri\", 'zfs'] # why\nv = 1 # one\nt = { a = 1 }\n\n\
                  [p.\"x.y\"]\n  keep = 1979-05-27\n\n[last]\n#root = \"/x\"\n";
    let arguments = "format: toml, remove_from_lists: {disabled_plugins: [cri]}, \
                     settings: {v: 2, t: {b: {c: 1}}, p: {x.y: {runc: {options: {S: true}}}}}";
    assert_eq!(
        edited(before, "config_merge", arguments),
        "# top\ndisabled_plugins = ['zfs'] # why\nv = 2 # one\nt = { a = 1, b = { c = 1 } }\n\n\
         [p.\"x.y\"]\n  keep = 1979-05-27\n\n[last]\n#root = \"/x\"\n\n\
         [p.\"x.y\".runc.options]\nS = true\n"
    );
}

#[test]
fn json_keeps_its_other_keys_and_a_broken_file_is_left_alone() {
    let mut host = TestHost::new();
    let task = "config_merge: {path: ROOT/etc/d.json, settings: {log: {max: 1}}}";
    host.converge(&[task]);
    host.put("etc/d.json", r#"{"z":0,"log":{"max":1}}"#);
    assert!(host.apply(task).unwrap().actions.is_empty());
    host.put("etc/d.json", "{\n\t\"z\": 0, \"log\": {\"a\": 0}}");
    host.converge(&[task]);
    let merged = "{\n\t\"z\": 0,\n\t\"log\": {\n\t\t\"a\": 0,\n\t\t\"max\": 1\n\t}\n}\n";
    assert_eq!(host.text("etc/d.json"), merged);
    host.put("etc/d.json", "{\n,");
    host.refuses(task, "line 2");
    assert_eq!(host.text("etc/d.json"), "{\n,");
}

//! Modules that create, link, copy, move and unpack.

use std::os::unix::fs::{MetadataExt, symlink};

use super::TestHost;
use crate::host::Footprint;
use crate::modules::Diff;

fn mode(host: &TestHost, name: &str) -> u32 {
    host.path(name).metadata().unwrap().mode() & 0o7777
}

#[test]
fn a_chain_of_tasks_is_planned_as_it_is_applied() {
    let mut host = TestHost::new();
    host.converge(&[
        "file: {path: ROOT/a/b, state: directory, mode: '0755'}",
        "copy: {dest: ROOT/a/b/f, content: \"k=1\\n\", mode: '0604'}",
        "file: {path: ROOT/l, src: a/b/f, state: link}",
        "lineinfile: {path: ROOT/l, regexp: ^k=, line: k=2}",
        "copy: {src: ROOT/a, dest: ROOT/c, remote_src: true}",
        "file: {path: ROOT/c, mode: 'g+w', recurse: true}",
        "move_files: {path: ROOT/c/a/b, patterns: '*', dest: ROOT/kept}",
        "file: {path: ROOT/a, state: absent}",
        "copy: {dest: ROOT/l, content: plain}",
    ]);
    assert_eq!((host.text("kept/f").as_str(), mode(&host, "kept/f")), ("k=2\n", 0o624));
    assert!(!host.path("l").is_symlink() && !host.path("a").exists());
}

#[test]
fn an_edit_goes_through_a_relative_or_dangling_link_and_keeps_the_mode() {
    let mut host = TestHost::new();
    host.converge(&["copy: {dest: ROOT/real, content: a, mode: '0640'}"]);
    symlink("real", host.path("link")).unwrap();
    symlink("./missing", host.path("dangling")).unwrap();
    host.converge(&[
        "lineinfile: {path: ROOT/link, line: b}",
        "lineinfile: {path: ROOT/dangling, line: c, create: true, backup: true}",
    ]);
    let copied = host.apply("copy: {dest: ROOT/link, content: z, follow: true, backup: true}");
    let backup = copied.unwrap().result["backup_file"].as_str().unwrap().to_owned();
    assert_eq!([&backup, "real", "missing"].map(|name| host.text(name)), ["a\nb\n", "z", "c\n"]);
    assert!(host.path("link").is_symlink() && host.path("dangling").is_symlink());
    assert_eq!((mode(&host, "real"), mode(&host, &backup)), (0o640, 0o640));
}

#[test]
fn a_mode_is_octal_in_every_spelling_and_a_bare_number_is_refused() {
    let mut host = TestHost::new();
    for (name, spelling) in ["'640'", "'0640'", "0o640", "0640", "'u=rw,g=r,o='"].iter().enumerate()
    {
        host.converge(&[&format!("copy: {{dest: ROOT/{name}, content: '', mode: {spelling}}}")]);
        assert_eq!(mode(&host, &name.to_string()), 0o640, "{spelling}");
    }
    host.refuses("file: {path: ROOT/0, mode: 644}", "a bare 644 is a decimal number");
    host.refuses("file: {path: ROOT/0, mode: '0689'}", "is not a valid mode");
}

#[test]
fn what_is_missing_fails_unless_an_earlier_step_may_bring_it() {
    let mut host = TestHost::new();
    let tasks = [
        ("copy: {dest: ROOT/new/f, content: a}", "does not exist"),
        ("copy: {dest: ROOT/f, content: a, owner: no-such-user}", "there is no user"),
        ("file: {dest: ROOT/l, src: ROOT/nothing, state: link}", "does not exist"),
    ];
    for (task, because) in tasks {
        host.refuses(task, because);
    }
    let command = host.plan("command: {cmd: 'true'}").unwrap();
    assert_eq!(command.actions[0].footprint(), Footprint::Anything);
    for (task, _) in tasks {
        assert_eq!(host.plan(task).unwrap().actions.len(), 1);
    }
    assert_eq!(host.plan("slurp: {src: ROOT/new/f}").unwrap().result["content"], "YQ==");
}

#[test]
fn a_refusal_loses_nothing() {
    let mut host = TestHost::new();
    host.put("d/f", "mine");
    host.refuses("copy: {dest: ROOT/d/f, content: x, validate: 'grep -q y %s'}", "validation");
    host.refuses("copy: {dest: ROOT/d, content: x}", "is a directory");
    host.refuses("file: {path: ROOT/d/f, src: ROOT, state: link}", "`force: true`");
    host.refuses("file: {path: ROOT/d/f, src: f, state: link, force: true}", "to itself");
    host.refuses("file: {path: ROOT/d, src: ROOT, state: link, force: true}", "not empty");
    host.refuses("file: {path: ROOT/d/f/g, state: directory}", "not a directory");
    assert!(
        host.apply("copy: {dest: ROOT/d/f, content: x, force: no}").unwrap().actions.is_empty()
    );
    assert_eq!((host.text("d/f"), host.path("d").read_dir().unwrap().count()), ("mine".into(), 1));
}

#[test]
fn the_diff_of_a_private_file_is_hidden_also_in_its_copy() {
    let mut host = TestHost::new();
    for task in [
        "copy: {dest: ROOT/key, content: secret, mode: '0600'}",
        "copy: {dest: ROOT/open, src: ROOT/key, remote_src: true, mode: '0644'}",
    ] {
        assert!(matches!(host.apply(task).unwrap().diffs.last(), Some(Diff::Hidden { .. })));
    }
}

#[test]
fn a_moved_file_never_replaces_a_different_one() {
    let mut host = TestHost::new();
    for name in ["CentOS-Base.repo", "CentOS-Same.repo", "CentOS-Ours.repo", "epel.repo"] {
        host.put(&format!("r/{name}"), "new");
    }
    host.put("r/old/CentOS-Base.repo", "old");
    host.put("r/old/CentOS-Same.repo", "new");
    host.converge(&[
        "move_files: {path: ROOT/r, dest: ROOT/r/old, patterns: '[!e]*', excludes: '*-Ours.re?o'}",
    ]);
    let names = |folder| {
        let list = host.path(folder).read_dir().unwrap();
        let mut names: Vec<_> = list.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_eq!(names("r"), ["CentOS-Ours.repo", "epel.repo", "old"]);
    assert_eq!(
        names("r/old"),
        ["CentOS-Base.repo", "CentOS-Base.repo.11507a0e", "CentOS-Same.repo"]
    );
    assert_eq!(host.text("r/old/CentOS-Base.repo"), "old");
}

#[test]
fn an_archive_is_unpacked_again_only_when_a_member_differs() {
    for remote in [false, true] {
        let mut host = TestHost::new();
        host.put("top/d/é f", "one");
        host.put("out/other", "");
        symlink("d", host.path("top/l")).unwrap();
        host.apply("command: {cmd: tar -czf a.tgz top, chdir: ROOT}").unwrap();
        let task = format!(
            "unarchive: {{src: ROOT/a.tgz, dest: ROOT/out, remote_src: {remote}, \
             extra_opts: [--strip-components=1]}}"
        );
        host.converge(&[&task]);
        host.put("out/d/é f", "two");
        let diffs = format!("{:?}", host.plan(&task).unwrap().diffs);
        assert_eq!((diffs.matches("/out/").count(), diffs.contains("/out/d/")), (1, true));
        host.converge(&[&task]);
        assert_eq!(host.text("out/l/é f"), "one");
    }
}

#[test]
fn stat_reads_a_file_that_is_only_planned() {
    let mut host = TestHost::new();
    let (copy, stat) = ("copy: {dest: ROOT/f, content: abc, mode: '0750'}", "stat: {path: ROOT/f}");
    host.plan(copy).unwrap();
    let planned = host.plan(stat).unwrap().result;
    host.apply(copy).unwrap();
    let real = host.apply(stat).unwrap().result;
    assert_eq!(real["stat"]["checksum"], "a9993e364706816aba3e25717850c26c9cd0d89d");
    for field in ["checksum", "size", "mode", "isreg", "xgrp", "executable", "pw_name"] {
        assert_eq!(planned["stat"][field], real["stat"][field], "{field}");
    }
}

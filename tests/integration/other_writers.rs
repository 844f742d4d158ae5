//! Another program changes a file between enlist's read and its write.

use crate::support::{Lab, Ran, play};

/// Runs `first` and `second` on `a`. In between, a task on `b` waits for the test.
fn with_a_pause(first: &str, second: &str) -> String {
    let pause = "shell: touch /run/waiting; until [ -e /run/go ]; do sleep 0.1; done";
    format!(
        "- {{hosts: a, gather_facts: false, tasks: [{first}]}}
- hosts: b
  gather_facts: false
  tasks:
  - {pause}
- {{hosts: a, gather_facts: false, tasks: [{second}]}}\n"
    )
}

fn apply_around(lab: &Lab, arguments: &str, edit: &str) -> Ran {
    lab.on("b", "rm -f /run/waiting /run/go");
    let run = lab.start(arguments);
    lab.wait_for("b", "test -e /run/waiting");
    lab.on("a", edit);
    lab.on("b", "touch /run/go");
    Ran::after(run)
}

#[test]
fn a_write_keeps_what_another_program_did_since_the_read() {
    let lab = Lab::light(&["a", "b"]);
    let line = |line| format!("{{lineinfile: {{path: /srv/f, line: {line}, create: true}}}}");
    let look = "{stat: {path: /srv/f}}";
    let old = "rm -rf /srv/*; echo old >/srv/f";
    let append = "echo theirs >>/srv/f";
    for (start, first, edit, second, check, left) in [
        (old, &*line("one"), append, &*line("two"), "cat f", "old\none\ntheirs\ntwo"),
        // The size and the second of the last change stay the same.
        (old, &line("one"), "sed -i s/old/new/ /srv/f", &line("two"), "cat f", "new\none\ntwo"),
        (old, &line("one"), "chmod 600 /srv/f", &line("two"), "stat -c %a f", "600"),
        ("rm /srv/f", look, append, &line("two"), "cat f", "theirs\ntwo"),
        (
            "rm /srv/f",
            look,
            append,
            "{copy: {dest: /srv/f, content: ours, force: false}}",
            "cat f",
            "theirs",
        ),
        (
            old,
            &line("one"),
            append,
            "{copy: {dest: /srv/f, content: ours, backup: true}}",
            "cat f.*",
            "old\none\ntheirs",
        ),
        (
            old,
            look,
            "chmod 600 /srv/f",
            "{file: {path: /srv/f, owner: ops}}",
            "stat -c '%a %U' f",
            "600 ops",
        ),
    ] {
        lab.on("a", start);
        lab.write("site.yml", with_a_pause(first, second));
        apply_around(&lab, "apply site.yml --yes", edit).succeeds();
        assert_eq!(lab.on("a", &format!("cd /srv; {check}")), left, "{edit}, and then {second}");
    }

    for second in [&*line("two"), "{copy: {dest: /srv/f, content: ours}}"] {
        lab.on("a", old);
        lab.write("site.yml", with_a_pause(&line("one"), second));
        lab.enlist("plan site.yml --out site.plan").succeeds();
        apply_around(&lab, "apply --plan site.plan --yes", append)
            .exits(1)
            .says("another program has changed /srv/f since this run read it");
        assert_eq!(lab.on("a", "cat /srv/f; ls -A /srv"), "old\none\ntheirs\nf");
    }
}

#[test]
fn an_edit_during_a_slow_write_survives_and_endless_ones_end_the_task() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "echo old >/srv/f");
    let task = |edit| {
        let validate = format!("sh -c '{edit}' %s");
        play(&format!("  - lineinfile: {{path: /srv/f, line: ours, validate: \"{validate}\"}}\n"))
    };
    lab.apply(&task("grep -q theirs /srv/f || echo theirs >>/srv/f")).succeeds();
    assert_eq!(lab.on("a", "cat /srv/f"), "old\ntheirs\nours");
    lab.on("a", "echo old >/srv/f");
    lab.apply(&task("echo more >>/srv/f")).exits(1).says("another program keeps changing /srv/f");
    assert_eq!(lab.on("a", "sort -u /srv/f; ls -A /srv"), "more\nold\nf");
}

#[test]
fn one_file_under_two_bind_mounted_paths_gets_every_edit() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "mkdir /srv/here /srv/there; mount --bind /srv/here /srv/there");
    let tasks = "  - lineinfile: {path: /srv/here/f, line: one}
  - {name: other path, lineinfile: {path: /srv/there/f, line: two}}
  - lineinfile: {path: /srv/here/f, line: three}\n";
    lab.write("site.yml", play(tasks));
    for apply in ["apply site.yml --yes", "apply --plan site.plan --yes"] {
        lab.on("a", "echo old >/srv/here/f");
        let plan = lab.enlist("plan site.yml --out site.plan --format json").succeeds();
        assert_eq!(plan.task("other path", "a")["certainty"], "expected");
        lab.enlist(apply).succeeds();
        assert_eq!(lab.on("a", "cat /srv/here/f"), "old\none\ntwo\nthree");
    }
}

#[test]
fn a_write_between_the_check_and_the_rename_is_kept() {
    let lab = Lab::light(&["a"]);
    // It stands in for a program that writes at the worst moment, once.
    let mv = r#"case $3 in /srv/f) [ ! -e /run/edit ] || { sh /run/edit; rm /run/edit; };; esac; exec /bin/mv "$@""#;
    lab.on(
        "a",
        &format!(
            "printf '#!/bin/sh\\n%s\\n' '{mv}' >/usr/local/bin/mv; chmod +x /usr/local/bin/mv"
        ),
    );
    for (edit, left) in
        [("echo theirs >>/srv/f", "old\nours\ntheirs"), ("echo theirs >/srv/f", "theirs\nours")]
    {
        lab.on("a", &format!("echo old >/srv/f; echo '{edit}' >/run/edit"));
        lab.apply(&play("  - lineinfile: {path: /srv/f, line: ours}")).succeeds();
        assert_eq!(lab.on("a", "cat /srv/f"), left, "{edit}");
    }
}

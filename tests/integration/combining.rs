//! The file changes of consecutive tasks go to a host as one script, and end as they would one by one.

use crate::support::{Lab, play};

fn changes_in_the_journal(lab: &Lab) -> String {
    lab.on("host", r#"grep -o '"path":"[^"]*' /var/lib/enlist/journal | cut -d / -f 3- | xargs"#)
}

#[test]
fn consecutive_changes_share_a_script_and_a_failure_stops_those_after_it() {
    let lab = Lab::light(&["host"]);
    let apply = |tasks: &str| {
        lab.write("site.yml", play(tasks));
        lab.enlist("apply site.yml --yes --format json -vvv")
    };
    lab.put("host", "/srv/lines", "old\n");
    let ran = apply(
        "  - file: {path: /srv/d, state: directory}
  - {copy: {dest: '/srv/d/{{ item }}', content: '{{ item }}'}, loop: [a, b]}
  - {name: add, lineinfile: {path: /srv/lines, line: new}}
  - {name: again, lineinfile: {path: /srv/lines, line: new}}
  - {copy: {dest: /srv/skipped, content: x}, when: false}
  - {name: drop, lineinfile: {path: /srv/lines, line: old, state: absent}, register: dropped}
  - {copy: {dest: /srv/seen, content: '{{ dropped.changed | default(0) }}'}}",
    );
    let ran = ran.succeeds().counts("host", "changed=5 skipped=1");
    assert_eq!(ran.task("again", "host")["status"], "ok");
    assert_eq!(lab.on("host", "cat /srv/d/* /srv/lines /srv/seen"), "abnew\nTrue");
    assert_eq!(changes_in_the_journal(&lab), "d d/a d/b lines seen");
    let sent = ran.stderr.lines().skip_while(|line| !line.contains("run create the directory"));
    assert_eq!(sent.take_while(|line| !line.contains("< status")).count(), 5, "{}", ran.stderr);

    lab.on("host", "mkdir /srv/closed; mount -t tmpfs -o ro none /srv/closed");
    let tasks = |keyword: &str| {
        format!(
            "  - {{name: before, copy: {{dest: /srv/before, content: '{keyword}'}}}}
  - {{name: refused, copy: {{dest: /srv/closed/f, content: x}}, ignore_errors: {keyword}}}
  - {{name: after, copy: {{dest: /srv/after, content: x}}}}"
        )
    };
    let ran = apply(&tasks("false")).exits(1).says("Read-only file system");
    assert_eq!(ran.tasks_with("changed", "host"), ["1. before"]);
    assert_eq!(ran.tasks_with("failed", "host"), ["2. refused"]);
    lab.on("host", "test ! -e /srv/after");
    assert_eq!(
        apply(&tasks("true")).succeeds().tasks_with("changed", "host"),
        ["1. before", "3. after"]
    );

    let failing_loop =
        "  - {copy: {dest: '/srv/{{ item }}', content: x}, loop: [closed/f, one, two]}
  - copy: {dest: /srv/after-the-loop, content: x}";
    apply(failing_loop).exits(1);
    lab.on("host", "test -e /srv/one; test -e /srv/two; test ! -e /srv/after-the-loop");
    let empty_loop = "  - copy: {dest: /srv/three, content: x}
  - {copy: {dest: '{{ item }}', content: x}, loop: [], register: nothing}
  - {copy: {dest: /srv/unregistered, content: x}, when: nothing is not defined}";
    apply(empty_loop).succeeds().counts("host", "changed=1");
    lab.on("host", "test ! -e /srv/unregistered");

    // The link is replaced before its owner is refused, so a second try would find nothing to do.
    lab.on("host", "mkdir -m 777 /srv/open; ln -s old /srv/open/link");
    let half_done = "  - file: {path: /srv/open/link, state: link, src: /etc, force: true}
  - copy: {dest: /srv/open/next, content: x}\n  become: true\n  become_user: guest";
    apply(half_done).exits(1).says("chown");

    // A task that never ran has no claim to what someone else puts there.
    lab.on("host", "umount /srv/closed; printf x >/srv/after-the-loop");
    lab.write("undo.yml", play("  - undo: {part: files, all: true}"));
    lab.enlist("apply undo.yml --yes").succeeds();
    assert_eq!(
        lab.on("host", "cat /srv/lines; find /srv -type f | sort"),
        "old\n/srv/after-the-loop\n/srv/lines"
    );
}

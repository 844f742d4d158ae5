//! A plan says what it can already see will fail, and the apply bears it out.

use super::play;
use crate::support::Lab;

const SETUP: &str = "cd /srv; mkdir ro small data data/volume locked
    mount -t tmpfs none ro; echo a >ro/file; mount -o remount,ro ro
    mount -t tmpfs -o size=64k none small; mount -t tmpfs none data/volume
    mount -t tmpfs none locked; echo a >locked/file; echo a >locked/log; mkdir locked/folder
    mkdir -m 775 roots; mkdir -m 1777 sticky; echo a >sticky/roots; echo a >bound; mount --bind ro/file bound";

const AS_OPS: &str = "become: true, become_user: ops";

/// A task, and what the plan says of it.
const FAILURES: &[(&str, &str)] = &[
    ("copy: { dest: /srv/ro/new, content: a }", "read-only file system, mounted at /srv/ro"),
    ("lineinfile: { path: /srv/ro/file, line: b }", "read-only file system"),
    ("lineinfile: { path: /srv/bound, line: b }", "read-only file system, mounted at /srv/bound"),
    ("file: { path: /srv/ro/a/b, state: directory }", "read-only file system"),
    ("file: { path: /srv/ro/file, mode: '0600' }", "read-only file system"),
    ("file: { path: /srv/ro/file, state: absent }", "read-only file system"),
    ("file: { path: /srv/ro/link, src: /etc, state: link }", "read-only file system"),
    (
        "get_url: { url: 'http://198.18.0.1/debian/Packages', dest: /srv/ro/got }",
        "read-only file system",
    ),
    ("sysctl: { name: vm.swappiness, value: 17 }", "read-only file system, mounted at /proc/sys"),
    ("file: { path: /srv/data, state: absent }", "/srv/data/volume is a mount point"),
    ("copy: { dest: /srv/small/large, src: large }", "/srv/small has less free space"),
    ("copy: { dest: /srv/locked/file, content: b }", "/srv/locked/file is immutable"),
    ("copy: { dest: /srv/locked/log, content: b }", "/srv/locked/log is append-only"),
    ("copy: { dest: /srv/locked/folder/a, content: b }", "/srv/locked/folder is immutable"),
    ("copy: { dest: /srv/absent/a, content: a }", "the directory /srv/absent does not exist"),
    ("copy: { dest: /srv/a, content: a, owner: nobody-yet }", "there is no user"),
    ("copy: { dest: /srv/roots/a, content: a }, OPS", "ops may not write to /srv/roots"),
    ("file: { path: /srv/sticky/roots, state: absent }, OPS", "in a sticky directory"),
    ("copy: { dest: /srv/sticky/own, content: a, owner: root }, OPS", "only root can give"),
    ("group: { name: new }, OPS", "ops may not write to /etc"),
    ("apt: { name: tree }, OPS", "ops may not write to /var/lib"),
    ("unarchive: { src: a.tar, dest: /srv/ro }", "read-only file system"),
];

/// After a command, which may remove the obstacle.
const WARNINGS: &[(&str, &str)] = &[
    ("copy: { dest: /srv/absent/a, content: a }", "the directory /srv/absent does not exist now"),
    ("unarchive: { src: a.tar, dest: /srv/gone }", "the directory /srv/gone does not exist now"),
    ("command: { cmd: ls, chdir: /srv/nowhere }", "the directory /srv/nowhere does not exist now"),
    (
        "copy: { dest: /srv/a, content: a, owner: nobody-yet }",
        "the user nobody-yet does not exist now",
    ),
    ("copy: { dest: /srv/ro/new, content: a }", "read-only file system"),
    ("file: { path: /srv/data, state: absent }", "/srv/data/volume is a mount point"),
];

fn tasks(cases: &[(&str, &str)]) -> String {
    let task = |(number, (task, _)): (usize, &(&str, &str))| {
        format!(
            "- {{ name: case {number}, ignore_errors: true, {} }}\n",
            task.replace("OPS", AS_OPS)
        )
    };
    cases.iter().enumerate().map(task).collect()
}

#[test]
fn what_will_fail_fails_in_the_plan_or_is_warned_of_where_an_earlier_step_may_help() {
    let lab = Lab::light(&["n1"]);
    // The lab's hosts lack these two programs, so they get this machine's, with their library.
    let libraries =
        crate::support::Ran::of(lab.command("ldd").arg("/usr/bin/chattr")).succeeds().stdout;
    let library = libraries.split_whitespace().find(|word| word.contains("/libe2p")).unwrap();
    for file in ["/usr/bin/chattr", "/usr/bin/lsattr", library] {
        lab.put("n1", file, std::fs::read(file).unwrap());
    }
    lab.on(
        "n1",
        &format!("{SETUP}\nchmod +x /usr/bin/*attr; ln -s /usr/bin/busybox /usr/bin/wget"),
    );
    lab.on("n1", "cd /srv/locked; chattr +i file folder; chattr +a log");
    lab.write("large", "a".repeat(200_000));
    crate::support::Ran::of(lab.command("tar").args(["-cf", "a.tar", "large"])).succeeds();

    let before = lab.changes("n1");
    let plan = lab.plan(&play(&format!("- command: id\n{}", tasks(WARNINGS)))).succeeds();
    for (number, (task, said)) in WARNINGS.iter().enumerate() {
        let result = plan.task(&format!("case {number}"), "n1");
        assert_eq!(result["status"], "changed", "{task}: {result}");
        assert!(result["items"][0]["warnings"].to_string().contains(said), "{task}: {result}");
    }
    let playbook = play(&tasks(FAILURES));
    let plan = lab.plan(&playbook).succeeds();
    assert_eq!(lab.changes("n1"), before);
    let apply = lab.apply(&playbook).succeeds();
    for (number, (task, said)) in FAILURES.iter().enumerate() {
        let [planned, applied] =
            [&plan, &apply].map(|ran| ran.task(&format!("case {number}"), "n1"));
        assert!(planned["items"][0]["error"].to_string().contains(said), "{task}: {planned}");
        assert_eq!(applied["status"], "ignored", "{task}: {applied}");
    }

    // Neither an obstacle that the play removes nor a task with nothing to do is a failure.
    let playbook = play(
        "- copy: { dest: /srv/ro/file, content: \"a\\n\" }
- mount: { path: /srv/data/volume, state: unmounted }
- file: { path: /srv/data, state: absent }
- file: { path: /srv/made, state: directory }
- { name: last, copy: { dest: /srv/made/a, content: a } }",
    );
    let plan = lab.plan(&playbook).succeeds();
    assert!(plan.task("last", "n1")["items"][0]["warnings"].is_null());
    lab.apply(&playbook).succeeds();
}

//! Disks that are full or read-only, under a file, under the journal and under dpkg.

use super::{APPLY, assert_nothing_is_left};
use crate::support::{Lab, play};

const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - {copy: {dest: /srv/conf, content: "{{ version * size }}"}, notify: restart}
  handlers:
    - {name: restart, shell: head -c 1 /srv/conf >>/restarts}
"#;

const FULL: &str = "the disk is full";
const READ_ONLY: &str = "the file system is read-only";

#[test]
fn a_full_or_read_only_disk_is_named_and_harms_no_file() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", PLAYBOOK);
    lab.on(
        "a",
        "mkdir /var/lib/enlist; for disk in /srv /var/lib/enlist; do mount -t tmpfs -o size=256k tmpfs $disk; done
         printf 0 >/srv/conf",
    );
    let fill = |disk| (format!("! cat /dev/zero >{disk}/ballast"), format!("rm {disk}/ballast"));
    let protect =
        |disk| (format!("mount -o remount,ro {disk}"), format!("mount -o remount,rw {disk}"));
    // The journal's last page has room, unless this takes it.
    let pad =
        "truncate -s %4096 /var/lib/enlist/journal; sed -i 's/\\x00/ /g' /var/lib/enlist/journal";
    let (fill_journal, free_journal) = fill("/var/lib/enlist");
    let faults = [
        ((fill_journal.clone(), free_journal.clone()), 1, FULL),
        (fill("/srv"), 1, FULL),
        // Large enough to go as a stream.
        (fill("/srv"), 50_000, FULL),
        (protect("/srv"), 1, READ_ONLY),
        ((format!("{pad}; {fill_journal}"), free_journal), 1, FULL),
        (protect("/var/lib/enlist"), 1, READ_ONLY),
    ];
    for (version, ((spoil, mend), size, cause)) in (1..).zip(faults) {
        let apply = format!(r#"{APPLY} -e '{{"version": "{version}", "size": {size}}}'"#);
        let old = lab.on("a", &format!("{spoil}; sha1sum /srv/conf"));
        lab.enlist(&apply).exits(1).says(cause);
        assert_nothing_is_left(&lab, "a");
        assert_eq!(lab.on("a", &format!("{mend}; sha1sum /srv/conf")), old, "{spoil}");
        lab.enlist(&apply).succeeds();
        assert_eq!(lab.on("a", "cat /restarts; rm /restarts"), version.to_string(), "{spoil}");
    }

    // A file that is a mount point is written in place, and has a disk of its own.
    lab.on("a", "echo old >/srv/inner; : >/etc/mounted; mount --bind /srv/inner /etc/mounted");
    let (spoil, mend) = fill("/srv");
    lab.on("a", &spoil);
    lab.apply(&play("  - copy: {dest: /etc/mounted, content: \"{{ 'x' * 9000 }}\"}"))
        .exits(1)
        .says(FULL);
    assert_eq!(lab.on("a", "cat /etc/mounted"), "old");
    assert_nothing_is_left(&lab, "a");
    lab.on("a", &format!("{mend}; umount /etc/mounted; rm /srv/inner"));

    // No room for the copy that the journal keeps of a file.
    lab.on("a", "head -c 300000 /dev/zero >/etc/large");
    let unwritten = "cannot write the journal, so nothing was changed";
    lab.apply(&play("  - copy: {dest: /etc/large, content: x}"))
        .exits(1)
        .says(&format!("{unwritten}: {FULL}"));
    assert_eq!(lab.on("a", "wc -c </etc/large"), "300000");
    assert_nothing_is_left(&lab, "a");

    // A file's change travels with its entry, and must still wait for it.
    let (spoil, mend) = protect("/var/lib/enlist");
    lab.on("a", &spoil);
    for task in ["copy: {dest: /srv/new, content: x}", "file: {path: /srv/new, state: directory}"] {
        lab.apply(&play(&format!("  - {task}")))
            .exits(1)
            .says(&format!("{unwritten}: {READ_ONLY}"));
        assert_eq!(lab.on("a", "ls -A /srv"), "conf", "{task}");
    }
    lab.on("a", &mend);

    let install = play("  - apt: {name: tree}");
    lab.on("a", "mount --bind -o ro /usr/bin /usr/bin");
    lab.apply(&install).exits(1).says(READ_ONLY);
    lab.on("a", "umount --lazy /usr/bin");
    lab.apply(&install).succeeds();
    assert_eq!(lab.on("a", "dpkg --audit; command -v tree"), "/usr/bin/tree");
}

//! The file modules on real hosts.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Lab, Ran, play};

/// Every path below a folder, with its kind, attributes, link target and content.
fn tree(lab: &Lab, host: &str, folder: &str) -> String {
    lab.on(
        host,
        &format!(
            "cd {folder}; {{ /usr/bin/find . -printf '%p %y %m %u:%g %n %l\\n'; \
             /usr/bin/find . -type f -exec /usr/bin/sha256sum {{}} +; }} | sed 's/\\.[0-9]*\\.[-0-9]*@[0-9:]*~/.BACKUP/' | sort"
        ),
    )
}

fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    std::iter::repeat_with(|| random.u8(..)).take(length).collect()
}

const AWKWARD: &str = r#"
- hosts: all
  gather_facts: false
  vars: { d: "/srv/t/a b'c\"$(touch pwned)`x`*\\n|é" }
  tasks:
    - file: { path: "{{ d }}", state: directory, mode: "2755", group: ops }
    - copy: { dest: "{{ d }}/-rf", content: "k=1\r\nlast", owner: guest, mode: "4755" }
    - file: { path: "{{ d }}/link ", src: "-rf", state: link }
    - lineinfile: { path: "{{ d }}/link ", line: "%s $(id) \\c", validate: "grep -q last %s" }
    - copy: { src: big, dest: "{{ d }}/" }
    - copy: { src: small, dest: "{{ d }}" }
    - copy: { src: "{{ d }}", dest: /srv/t/twin/, remote_src: true }
    - move_files: { path: "{{ d }}", patterns: "sm*", dest: "{{ d }}/old" }
    - file: { path: "{{ d }}/link ", state: absent }
    - lineinfile: { path: /etc/sysconfig/selinux, regexp: ^SELINUX=disabled, line: SELINUX=enforcing }
    - copy: { dest: /srv/t/mounted, content: "new\n", mode: "0640" }
    - config_merge: { path: /srv/t/c.toml, settings: { a: { b: 1 } } }
    - fetch: { src: "{{ d }}/big", dest: got }
    - stat: { path: "{{ d }}/-rf" }
      register: file
    - slurp: { src: "{{ d }}/-rf" }
      register: read
    - assert:
        that:
          - file.stat.mode == '4755' and file.stat.gr_name == 'ops' and file.stat.mtime > 0
          - (read.content | b64decode).splitlines()[:2] == ['k=1', 'last']
    - unarchive: { src: a.tgz, dest: "{{ d }}/old" }
"#;

#[test]
fn awkward_files_are_planned_as_applied_under_dash_bash_and_busybox() {
    let hosts = ["dash", "bash", "busybox"];
    let lab = Lab::light(&hosts);
    lab.write("files/big", noise(5 << 20));
    lab.write("files/small", noise(999));
    Ran::of(lab.command("tar").args(["-czf", "a.tgz", "files/small"])).succeeds();
    lab.on("bash", "ln -sf bash /usr/bin/sh");
    lab.on(
        "busybox",
        "ln -sf busybox /usr/bin/sh; for applet in cat chmod chown cp dd head ln mkdir mv readlink rm \
         sha1sum sha256sum stat tar touch wc; do ln -s /bin/busybox /usr/local/bin/$applet; done",
    );
    let before = hosts.map(|host| {
        lab.on(
            host,
            "mkdir -p /srv/t /etc/sysconfig /etc/selinux; cd /etc/selinux
             echo SELINUX=disabled >config; chown ops:guest config; chmod 604 config
             ln -s ../selinux/config ../sysconfig/selinux
             cd /srv/t; echo old >under; : >mounted; mount --bind under mounted",
        );
        lab.changes(host)
    });

    let plan = lab.plan(AWKWARD).succeeds();
    assert_eq!(hosts.map(|host| lab.changes(host)), before);
    assert!(!lab.path("got").exists());
    let applied = lab.apply(AWKWARD).succeeds();
    let name = "srv/t/a b'c\"$(touch pwned)`x`*\\n|é";
    for host in hosts {
        assert_eq!(applied.tasks_with("changed", host).len(), 14, "{applied}");
        for at in 0..17 {
            let items = |ran: &Ran| ran.json()["tasks"][at]["hosts"][host]["items"][0].clone();
            for field in ["summary", "diffs"] {
                assert_eq!(items(&plan)[field], items(&applied)[field], "task {at} on {host}");
            }
        }
        assert_eq!(tree(&lab, host, "/srv/t"), tree(&lab, "dash", "/srv/t"), "on {host}");
        let said = lab.on(
            host,
            "cd /srv/t; cat a*/-rf under /etc/selinux/config; stat -c '%a %U:%G' /etc/selinux/config
             readlink /etc/sysconfig/selinux; find / -xdev -name pwned -o -name '.enlist.*'",
        );
        let expected =
            "k=1\r\nlast\n%s $(id) \\c\nnew\nSELINUX=enforcing\n604 ops:guest\n../selinux/config";
        assert_eq!(said, expected);
        let fetched = std::fs::read(lab.path(&format!("got/{host}/{name}/big"))).unwrap();
        assert!(fetched == noise(5 << 20));
    }

    lab.on("busybox", "ln -s under/ /srv/t/broken");
    lab.apply(&play("  - copy: { dest: /srv/t/broken, content: mended }")).succeeds();
    assert_eq!(lab.on("busybox", "cat /srv/t/broken"), "mended");

    let touch =
        "  - { file: { path: '/srv/{{ item }}', state: touch, follow: no }, loop: [loop, to] }";
    for host in hosts {
        lab.on(
            host,
            "cd /srv; /bin/touch -d @5 end; ln -s loop loop; ln -s end to; /bin/touch -hd @5 to",
        );
    }
    lab.apply(&play(touch)).succeeds();
    for host in hosts {
        assert_eq!(lab.on(host, "cd /srv; find end to -mtime -1"), "to", "on {host}");
    }

    // The copy of `file` makes the apply forget that it has made `new/from`.
    lab.on("busybox", "mkdir -p /srv/from/sub; echo x >/srv/from/file");
    let twice = "  - { copy: { src: /srv/from, dest: /srv/new, remote_src: true }, loop: [1, 2] }";
    lab.write("site.yml", play(twice));
    let copied = lab.enlist("apply site.yml --yes --format json -l busybox").succeeds();
    assert_eq!(copied.task("copy", "busybox")["items"][1]["status"], "ok");

    let removal =
        "[{hosts: all, gather_facts: false, tasks: [file: {path: /srv/t, state: absent}]}]";
    lab.apply(removal).exits(1).says("/srv/t/mounted is a mount point");
    assert_eq!(lab.on("busybox", "cat /srv/t/under"), "new");

    // The mount table spells this space as `\040`, right before another digit.
    lab.on("busybox", "mkdir -p '/srv/a 1/volume'; mount -t tmpfs none '/srv/a 1/volume'");
    lab.apply(&removal.replace("/srv/t", "/srv/a 1")).exits(1).says("1/volume is a mount point");
}

#[test]
fn new_content_is_synced_after_its_entry_and_never_more_open_than_it_will_be() {
    let lab = Lab::light(&["h"]);
    lab.put(
        "h",
        "/usr/local/sbin/dd",
        r#"#!/bin/sh
for word; do case $word in
of=*/journal) echo journal "$(cat /srv/conf)";;
of=*.enlist*) stat -c %a "${word#of=}";;
esac; done >>/synced
exec /bin/dd "$@"
"#,
    );
    lab.on("h", "chmod +x /usr/local/sbin/dd; printf 0 >/srv/conf; chmod 644 /srv/conf");
    let steps = [("644", "644"), ("640", "600"), ("440", "600"), ("440", "600")];
    for (old, (mode, while_filled)) in steps.into_iter().enumerate() {
        let task =
            format!("  - copy: {{dest: /srv/conf, content: '{}', mode: '0{mode}'}}", old + 1);
        lab.apply(&play(&task)).succeeds();
        let seen = lab.on("h", "cat /synced; rm /synced; stat -c %a /srv/conf");
        assert_eq!(seen, format!("journal {old}\n{while_filled}\n{mode}"));
    }
}

#[test]
fn a_plain_user_writes_at_home_and_is_told_what_needs_root() {
    let lab = Lab::light(&["h"]);
    let play = |tasks: &str| {
        format!(
            "[{{hosts: all, gather_facts: false, vars: {{ansible_user: guest}}, tasks: [{tasks}]}}]"
        )
    };
    let at_home = play(
        "lineinfile: {path: ~/a/f, line: x, create: true, mode: '0400'}, \
         blockinfile: {path: ~/a/f, block: y}, fetch: {src: ~/a/f, dest: got/, flat: true}",
    );
    lab.apply(&at_home).succeeds().counts("h", "changed=3");
    lab.apply(&at_home).succeeds().counts("h", "changed=0");
    assert_eq!(lab.on("h", "stat -c '%a %U' ~guest/a/f"), "400 guest");
    assert_eq!(lab.path("got/f").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for task in [
        "slurp: {src: /etc/shadow}",
        "stat: {path: /root/.ssh/x}",
        "copy: {dest: /etc/new, content: x}",
        "file: {path: /etc/passwd, mode: '0600'}",
    ] {
        lab.plan(&play(task)).exits(1).says("`become: true`");
    }
    lab.plan(&play("fetch: {src: /etc/../../x, dest: got}"))
        .exits(2)
        .says("could point outside `dest`");
}

#[test]
fn a_download_waits_for_apply_and_is_dropped_if_its_checksum_differs() {
    let lab = Lab::light(&["h"]);
    lab.write("lab/www/file", "abc");
    let play = |digest: &str| {
        format!(
            "[{{hosts: all, gather_facts: false, tasks: [get_url: \
             {{url: 'http://198.18.0.1/file', dest: /srv, checksum: 'sha1:{digest}'}}]}}]"
        )
    };
    let good = play("a9993e364706816aba3e25717850c26c9cd0d89d");
    lab.plan(&good).exits(1).says("neither curl nor wget");
    lab.on("h", "ln -s /bin/busybox /usr/local/bin/wget");
    let before = lab.changes("h");
    lab.plan(&good).succeeds().counts("h", "changed=1");
    assert_eq!(lab.changes("h"), before);
    lab.apply(&good).succeeds().counts("h", "changed=1");
    lab.apply(&good).succeeds().counts("h", "changed=0");
    lab.write("lab/www/file", "other");
    lab.apply(&play(&"0".repeat(40))).exits(1).says("the download's checksum is");
    assert_eq!(lab.on("h", "ls -A /srv; cat /srv/file"), "file\nabc");
}

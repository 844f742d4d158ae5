//! `user`, `group` and `authorized_key`, with the real shadow-utils and sshd.

use crate::support::{Lab, Ran};

/// A recent `chpasswd` refuses a hash of the wrong length.
const HASH: &str = "$6$salt$neverShown0000000000000000000000000000000000000000000000000000000000000000000000000000";

#[test]
fn an_account_is_planned_made_used_changed_and_removed() {
    let lab = Lab::light(&["n1"]);
    Ran::of(lab.command("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", "key"])).succeeds();
    let key = std::fs::read_to_string(lab.path("key.pub")).unwrap();
    let play = |tasks: &str| format!("- hosts: lab\n  gather_facts: false\n  tasks:{tasks}");
    let make = play(&format!(
        "
    - group: {{ name: deploy, gid: 2500 }}
    - user: {{ name: ann, groups: [deploy, adm], shell: /bin/bash, comment: \"Ann $(x) 'L'\", password: '{HASH}' }}
    - user: {{ name: ann, groups: deploy, append: true }}
    - user: {{ name: svc, system: true, group: deploy, create_home: false, home: /srv/svc, uid: 777 }}
    - authorized_key: {{ user: ann, key: {key:?}, key_options: no-pty }}
"
    ));
    let before = lab.changes("n1");
    lab.plan(&make).succeeds().counts("n1", "changed=4 unknown=0").never_says("neverShown");
    lab.enlist("plan site.yml --offline").succeeds().says("/srv/svc").never_says("neverShown");
    assert_eq!(lab.changes("n1"), before);

    lab.apply(&make).succeeds().counts("n1", "changed=4").never_says("neverShown");
    lab.plan(&make).succeeds().counts("n1", "changed=0 unknown=0");
    assert_eq!(lab.on("n1", "getent shadow ann | cut -d: -f2"), HASH);
    assert_eq!(lab.try_on("n1", "grep -r neverShown /var/lib/enlist").status, 1);
    assert_eq!(
        lab.on("n1", "getent passwd ann | cut -d: -f5-"),
        "Ann $(x) 'L':/home/ann:/bin/bash"
    );
    assert_eq!(
        lab.on("n1", "[ ! -e /srv/svc ]; id svc"),
        "uid=777(svc) gid=2500(deploy) groups=2500(deploy)"
    );
    assert_eq!(lab.on("n1", "cd ~ann; stat -c '%a %U:%G' .ssh .ssh/*"), "700 ann:ann\n600 ann:ann");
    let login = ["-F", "lab/ssh_config", "-i", "key", "ann@n1", "id -Gn"];
    Ran::of(lab.controller("ssh").args(login)).succeeds().says("ann adm deploy");

    let change = play(&format!(
        "
    - user: {{ name: ann, groups: deploy, home: /srv/ann, move_home: true, password_lock: true }}
    - authorized_key: {{ user: ann, key: {key:?}, state: absent }}
    - user: {{ name: svc, state: absent }}
    - group: {{ name: deploy, gid: 2600 }}
"
    ));
    lab.apply(&change).succeeds().counts("n1", "changed=4");
    lab.apply(&change).succeeds().counts("n1", "changed=0");
    assert_eq!(
        lab.on("n1", "cat /srv/ann/.ssh/authorized_keys; getent group deploy"),
        "deploy:x:2600:ann"
    );
    assert_eq!(lab.on("n1", "getent shadow ann | cut -d: -f2"), format!("!{HASH}"));

    lab.on("n1", "ln -sf /etc/hostname /srv/ann/.ssh/authorized_keys");
    let linked = play(&format!("\n    - authorized_key: {{ user: ann, key: {key:?} }}"));
    lab.apply(&linked).exits(1).says("which ann does not own");
    assert_eq!(lab.on("n1", "cat /etc/hostname"), "n1");
}

#[test]
fn a_user_has_a_new_group_from_the_next_task_on() {
    let lab = Lab::light(&["n1"]);
    let tasks = "  - {stat: {path: /}, become: true, become_user: guest}
  - user: {name: guest, groups: adm, append: true}
  - {shell: id -nG | grep -w adm, become: true, become_user: guest}
  - {stat: {path: /}, become: true, become_user: guest}
  - command: usermod -aG staff guest
  - {shell: id -nG | grep -w staff, become: true, become_user: guest}\n";
    lab.apply(&crate::support::play(tasks)).succeeds();
}

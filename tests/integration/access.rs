//! Getting in: host keys, logins, sudo, jump hosts, tight servers, odd shells, and `enlist trust`.

use crate::support::{Lab, Ran};

const WHO: &str = "- hosts: lab\n  tasks: [{name: who, command: id -un}]";

fn who(ran: Ran, host: &str) -> String {
    ran.succeeds().task("who", host)["items"][0]["stdout"].as_str().unwrap().trim().to_owned()
}

fn read(lab: &Lab, name: &str) -> String {
    std::fs::read_to_string(lab.path(name)).unwrap()
}

/// Writes the file `config`: these lines, which win, and then the lab's own.
fn configure_ssh(lab: &Lab, lines: &str) {
    lab.write("config", format!("{lines}\n{}", read(lab, "lab/ssh_config")));
}

fn configure_sshd(lab: &Lab, host: &str, lines: &str) {
    let write = format!("echo '{lines}' >/etc/ssh/sshd_config.d/0-test.conf");
    lab.on(host, &write);
    lab.control("reboot", &[host]);
}

fn replace_host_key(lab: &Lab, host: &str) {
    lab.on(host, "cd /etc/ssh; rm ssh_host_ed25519_key*; ssh-keygen -qt ed25519 -N '' -f ssh_host_ed25519_key");
    lab.control("reboot", &[host]);
}

#[test]
fn an_unknown_host_key_needs_consent_and_a_changed_one_is_always_refused() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", WHO);
    configure_ssh(&lab, "UserKnownHostsFile seen\nStrictHostKeyChecking ask");
    lab.enlist("plan site.yml -F config").exits(4).says("enlist trust");
    assert!(!lab.path("seen").exists());
    lab.enlist("plan site.yml -F config --accept-new-host-keys").succeeds();
    lab.enlist("plan site.yml -F config").succeeds();
    configure_ssh(&lab, "KexAlgorithms diffie-hellman-group14-sha1");
    lab.enlist("plan site.yml -F config").exits(4).says("no matching key exchange method");

    replace_host_key(&lab, "a");
    configure_ssh(&lab, "UserKnownHostsFile seen\nStrictHostKeyChecking no");
    let known = read(&lab, "seen");
    for flag in ["", "--accept-new-host-keys"] {
        lab.enlist(&format!("apply site.yml -y -F config {flag}")).exits(4).says("key has changed");
    }
    lab.enlist("trust -y -F config").exits(1).says("key has changed");
    assert_eq!(read(&lab, "seen"), known);
}

#[test]
fn the_user_key_and_port_come_from_flags_and_the_inventory_wins() {
    let lab = Lab::light(&["a"]);
    configure_sshd(&lab, "a", "Port 2222");
    lab.write("site.yml", WHO);
    let bare = "UserKnownHostsFile seen\nStrictHostKeyChecking accept-new";
    lab.write("bare", format!("{bare}\nHostName {}\n", lab.address("a")));
    let apply =
        |flags: &str| lab.enlist(&format!("apply site.yml -y --format json -F bare {flags}"));
    apply("").exits(4).says("Connection refused");
    lab.write("inventory.toml", "lab.hosts.a.ansible_port = 2222");
    apply("-u ops").exits(4).says("Permission denied");
    assert_eq!(who(apply("-u ops --private-key lab/id_ed25519"), "a"), "ops");
    let variables = "-e 'ansible_user=guest ansible_ssh_private_key_file=lab/id_ed25519'";
    assert_eq!(who(apply(&format!("-u ops {variables}")), "a"), "guest");
    lab.write(
        "inventory.toml",
        "[lab.hosts.a]\nansible_ssh_user = 'ops'\nansible_ssh_common_args = \"-o 'Port 2222'\"",
    );
    assert_eq!(who(apply("--private-key lab/id_ed25519"), "a"), "ops");
}

#[test]
fn sudo_works_or_says_at_once_what_is_missing() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", WHO);
    let apply = |flags: &str, typed: &str| {
        lab.write("typed", typed);
        let mut command =
            lab.enlist_command(&format!("apply site.yml -y --format json -b {flags}"));
        Ran::of(command.stdin(std::fs::File::open(lab.path("typed")).unwrap()))
    };
    assert_eq!(who(apply("-u ops", ""), "a"), "root");
    assert_eq!(who(apply("-u ops -K", "touch /sent\n"), "a"), "root");
    lab.on("a", "test ! -e /sent");
    for user in ["guest", "nobody"] {
        assert_eq!(who(apply(&format!("-u ops --become-user {user}"), ""), "a"), user);
    }
    let is_sudo_rs = lab.on("a", "sudo --version").starts_with("sudo-rs");
    let (unknown, unlisted) = if is_sudo_rs {
        ("user 'nemo' not found", "I can't do that")
    } else {
        ("unknown user nemo", "not in the sudoers file")
    };
    apply("-u ops --become-user nemo", "").exits(1).says(unknown);
    apply("-u asker", "").exits(1).says("Pass -K");
    apply("-u asker -K", "wrong\n").exits(1).says("the sudo password is wrong");
    let task = |user| format!("{{command: id, become_user: {user}, ignore_errors: true}}");
    let tasks = ["root", "ops", "guest"].map(task).join(", ");
    lab.write("site.yml", format!("- {{hosts: lab, gather_facts: false, tasks: [{tasks}]}}"));
    let counting_sudo = r#"cd /usr/local/bin; printf '%s\n' '#!/bin/sh' 'echo "sudo$1" >>/tmp/sudo-calls' \
        'exec /usr/bin/sudo "$@"' >sudo; chmod 755 sudo"#;
    lab.on("a", counting_sudo);
    apply("-u asker -K", "wrong\n").says("the sudo password is wrong").never_says("Pass -K");
    assert_eq!(
        lab.on("a", "rm /usr/local/bin/sudo; xargs </tmp/sudo-calls"),
        "sudo-S sudo-n sudo-n"
    );
    lab.write("site.yml", WHO);
    lab.on("a", "echo guest:word | chpasswd");
    apply("-u guest -K", "word\n").exits(1).says(unlisted);

    // The real sudo, as slow and as talkative as on a host that cannot resolve its own name.
    lab.on(
        "a",
        r#"cd /usr/local/bin; printf '%s\n' '#!/bin/sh' 'sleep 2; echo sudo: unable to resolve host >&2' \
           'exec /usr/bin/sudo "$@"' >sudo; chmod 755 sudo"#,
    );
    assert_eq!(who(apply("-u asker -K", "lab-password\n"), "a"), "root");
    // sudo-rs has no such setting.
    if !is_sudo_rs {
        lab.on("a", "rm /usr/local/bin/sudo; echo Defaults requiretty >/etc/sudoers.d/tty");
        apply("-u ops", "").exits(1).says("!requiretty");
        apply("-u asker -K", "lab-password\n").exits(1).says("!requiretty");
    }
}

#[test]
fn many_hosts_get_through_a_tight_jump_host_to_a_tight_server() {
    let lab = Lab::light(&["jump", "a"]);
    for host in ["jump", "a"] {
        configure_sshd(&lab, host, "MaxSessions 2\nMaxStartups 2");
    }
    let (a, jump) = (lab.address("a"), lab.address("jump"));
    lab.on("a", &format!("iptables -A INPUT -p tcp --dport 22 ! -s {jump} -j REJECT"));
    configure_ssh(&lab, &format!("Host n* a\nHostName {a}\nHostKeyAlias a\nProxyJump jump"));
    lab.write("inventory.toml", "lab.hosts = ['n[1:30]']\nmaster.hosts = ['a']");
    lab.write("site.yml", "- hosts: lab\n  tasks: [{shell: echo >>/visits, delegate_to: a}]");
    lab.enlist("apply site.yml -y -F config").succeeds();
    assert_eq!(lab.on("a", "wc -l </visits"), "30");

    // With one session for the lock and one for a command that hangs, that can still be ended.
    lab.write("site.yml", "- hosts: a\n  tasks: [{command: sleep 654, timeout: 1}]");
    lab.enlist("apply site.yml -y -F config").exits(1).says("did not end");
    lab.wait_for("a", "! grep -qs '65[4]' /proc/[0-9]*/cmdline");
}

#[test]
fn any_shell_login_noise_locale_and_long_path_give_the_same_result() {
    let hosts = ["dash", "bash", "busybox"];
    let lab = Lab::light(&hosts);
    for host in hosts {
        lab.on(
            host,
            &format!(
                r#"printf '%s\n' 'echo KEY=value; echo "{{" >&2; printf unfinished' \
                     'export LC_ALL=zh_CN.UTF-8 LANGUAGE=zh_CN PATH=/usr/bin' >/home/ops/.bashrc
                   usermod -s /bin/bash ops
                   echo 'Defaults secure_path=/usr/bin' >/etc/sudoers.d/path
                   printf '%s\n' '#!/bin/sh' 'exec printenv "$@"' | install /dev/stdin /usr/local/sbin/tool
                   ln -sf {host} /usr/bin/sh"#
            ),
        );
    }
    lab.on("busybox", "busybox --install -s /usr/local/bin; rm -f /usr/local/bin/setpriv");
    let long = "x".repeat(150);
    lab.write(
        &format!("{long}/site.yml"),
        r#"
- hosts: lab
  become: true
  tasks:
    - {copy: {dest: "/it's here", content: "a\\n 'b' $c\n", mode: "0640"}, notify: h}
    - {name: tool, command: tool LC_ALL, changed_when: false}
    - {command: sleep 654, timeout: 1, ignore_errors: true}
  handlers: [{name: h, shell: echo >>/handled}]
"#,
    );
    configure_ssh(&lab, &format!("Host {long}\nHostName {}", lab.address("dash")));
    lab.write("inventory.toml", format!("lab.hosts = ['{long}', 'bash', 'busybox']"));
    for _ in 0..2 {
        let arguments = format!("apply {long}/site.yml -y -u ops -F config --format json");
        let folders = [("HOME", lab.path(&long)), ("TMPDIR", lab.path(&long))];
        let ran = Ran::of(lab.enlist_command(&arguments).envs(folders)).succeeds();
        for host in [&long, "bash", "busybox"] {
            assert_eq!(ran.task("tool", host)["items"][0]["stdout"], "C\n");
        }
    }
    for host in hosts {
        assert_eq!(lab.on(host, "cat /it*here; wc -l </handled"), "a\\n 'b' $c\n1");
        lab.wait_for(host, "! grep -qs '65[4]' /proc/[0-9]*/cmdline");
    }
}

#[test]
fn trust_records_host_keys_and_installs_the_operators_key_by_password() {
    let lab = Lab::light(&["a", "b"]);
    for host in ["a", "b"] {
        configure_sshd(&lab, host, "PasswordAuthentication yes");
    }
    lab.on("a", "rm -r /home/asker/.ssh");
    let keys = "/home/asker/.ssh/authorized_keys";
    lab.on("b", &format!("truncate -s -1 {keys}; chmod 640 {keys}"));
    let others = lab.on("b", &format!("cat {keys}"));
    let keygen = ["-qt", "ed25519", "-N", "", "-C", "it's $(me)", "-f", "mine"];
    Ran::of(lab.command("ssh-keygen").args(keygen)).succeeds();
    let (seen, a, b) = (lab.path("my ssh/seen"), lab.address("a"), lab.address("b"));
    let files =
        format!("IdentityFile mine\nHashKnownHosts yes\nUserKnownHostsFile {seen:?} /other");
    lab.write("config", format!("User asker\n{files}\nHost a\nHostName {a}\nHost b\nHostName {b}"));
    let trust = |flags: &str, password: &str| {
        lab.write_program("askpass", &format!("echo >>asked; echo {password}"));
        let mut command = lab.enlist_command(&format!("trust -F config {flags}"));
        Ran::of(command.env("SSH_ASKPASS", lab.path("askpass")).env("SSH_ASKPASS_REQUIRE", "force"))
    };

    let fingerprint = lab.on("a", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2");
    trust("--check --detailed-exitcode", "").exits(3).says(&fingerprint);
    assert!(!seen.exists() && !lab.path("asked").exists());
    trust("-y --public-key mine", "").exits(2).says("not a valid public key").never_says("PRIVATE");
    trust("-y -l a", "wrong").exits(1).says("Permission denied");
    let ran = trust("-y --format json", "lab-password").succeeds();
    ran.counts("a", "ok=2 changed=1").counts("b", "ok=2 changed=2");

    let mine = read(&lab, "mine.pub");
    let state = |host| lab.on(host, &format!("cat {keys}; stat -c %a {keys}"));
    assert_eq!([state("a"), state("b")], [format!("{mine}600"), format!("{others}\n{mine}640")]);
    std::fs::remove_file(lab.path("asked")).unwrap();
    trust("-y --format json", "").succeeds().counts("a", "changed=0").counts("b", "changed=0");
    assert!(!lab.path("asked").exists());
    lab.write("site.yml", WHO);
    assert_eq!(who(lab.enlist("apply site.yml -y -F config --format json"), "b"), "asker");

    lab.control("stop", &["b"]);
    trust("-y --format json", "").exits(4).counts("a", "ok=2").counts("b", "unreachable=1");
}

#[test]
fn the_facts_name_the_account_that_logged_in_and_not_the_first_with_its_uid() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "sed -i '1i toor:x:0:0::/root:/bin/sh' /etc/passwd");
    lab.plan("- {hosts: lab, tasks: [assert: {that: ansible_user_id == 'root'}]}")
        .succeeds()
        .counts("a", "ok=2");
}

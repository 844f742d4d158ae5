//! What an operator sees and types on a terminal.

use crate::support::{Lab, Terminal};

#[test]
fn the_plan_is_shown_folded_and_only_a_yes_applies_it() {
    let lab = Lab::light(&["a", "b"]);
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  tasks:
    - copy: {dest: /greeting, content: "hello\n"}
    - {name: Wait for the gate, shell: "until [ -e /go ]; do sleep 0.1; done", args: {creates: /go}}
"#,
    );
    let apply = || Terminal::run(&lab, "apply site.yml -F lab/ssh_config");
    for (keys, status) in [("no\n", 2), ("\n", 2), ("\x03", 130)] {
        let ran = apply().answer("[y/N]", keys).ends().exits(status).says("Nothing was changed.");
        assert_eq!(ran.stdout.matches("\x1b[32m+hello").count(), 1, "{ran}");
        ran.says("a, b: 2 to change").says("Plan: 4 changes on 2 of 2 hosts.");
    }
    assert_eq!(lab.changes("a"), "");

    let running = apply().answer("[y/N]", "yes\n").shows("b: Wait for the gate (");
    for host in ["a", "b"] {
        lab.on(host, "touch /go");
    }
    running.ends().succeeds().says("Applied: 4 changes on 2 of 2 hosts.");
    apply().ends().succeeds().says("no changes").never_says("[y/N]");
}

#[test]
fn trust_asks_before_it_records_and_ssh_asks_for_the_password() {
    let lab = Lab::light(&["a"]);
    lab.on(
        "a",
        "echo PasswordAuthentication yes >/etc/ssh/sshd_config.d/0.conf; rm -r ~asker/.ssh",
    );
    lab.control("reboot", &["a"]);
    let config = "User asker\nIdentityFile lab/id_ed25519\nUserKnownHostsFile seen";
    lab.write("config", format!("{config}\nHostName {}\n", lab.address("a")));
    let trust = || Terminal::run(&lab, "trust -F config");
    trust().answer("[y/N]", "n\n").ends().exits(2).says("SHA256:");
    assert!(!lab.path("seen").exists());
    let ran = trust().answer("[y/N]", "y\n").answer("password:", "lab-password\n").ends();
    ran.succeeds().never_says("lab-password");
    trust().ends().succeeds().says("no changes");
}

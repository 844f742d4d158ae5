//! Runs that fail, overlap or are cut short: the journal, the lock, and what is left behind.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Lab, Ran, wait_until};

/// The file `/gate` on the host says what happens between the change and its handler.
const PLAYBOOK: &str = r#"
- hosts: lab
  handlers:
    - {name: restart, shell: echo other >>/restarts}
- hosts: lab
  tasks:
    - {copy: {dest: /conf, content: "{{ version }}"}, notify: restart}
    - {shell: "touch /reached; while grep -q wait /gate; do sleep 0.1; done; ! grep -q fail /gate", changed_when: false}
  handlers:
    - {name: restart, shell: cat /conf >>/restarts}
"#;

/// Starts a run in a process group of its own, as a terminal would, and lets it reach the gate.
fn run_to_the_gate(lab: &Lab, version: u32) -> Child {
    lab.on("a", "rm -f /reached; echo wait >/gate");
    let mut command = lab.enlist_command(&format!("apply site.yml -y -e version={version}"));
    let stderr = std::fs::File::create(lab.path("stderr")).unwrap();
    let run = command.process_group(0).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
    lab.wait_for("a", "test -e /reached");
    run
}

fn signal(run: &Child, signal: Signal) {
    kill_process_group(Pid::from_child(run), signal).unwrap();
}

/// The folders of the control sockets of this lab's ssh masters.
fn socket_folders(lab: &Lab) -> Vec<PathBuf> {
    let config = lab.path("lab/ssh_config");
    let folder = |process: std::fs::DirEntry| {
        let line = std::fs::read_to_string(process.path().join("cmdline")).ok()?;
        let socket = line.split('\0').skip_while(|word| *word != "-S").nth(1)?;
        line.contains(config.to_str()?).then_some(Path::new(socket).parent()?.to_owned())
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(folder).collect()
}

#[test]
fn a_restart_that_a_failed_run_owes_is_planned_and_made_once() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", PLAYBOOK);
    lab.on("a", "echo fail >/gate");
    lab.enlist("apply site.yml -y -e version=1").exits(1);
    lab.on("a", "test ! -e /restarts; : >/gate");
    lab.enlist("plan site.yml -e version=1").succeeds().says("an earlier run left this handler");
    for changed in ["changed=1", "changed=0"] {
        lab.enlist("apply site.yml -y -e version=1 --format json").succeeds().counts("a", changed);
        assert_eq!(lab.on("a", "cat /restarts"), "1");
    }
}

#[test]
fn a_pending_handler_is_still_run_after_it_is_renamed() {
    let lab = Lab::light(&["a"]);
    let playbook = |name: &str, word: &str| {
        format!(
            "- hosts: lab\n  vars: {{word: {word}}}\n  \
             tasks: [{{copy: {{dest: /conf, content: x}}, notify: {name}}}, command: test -e /go]\n  \
             handlers: [{{name: {name}, shell: 'echo {{{{ word }}}} >>/log'}}]"
        )
    };
    lab.apply(&playbook("restart", "web")).exits(1);
    lab.on("a", "touch /go /log");
    lab.apply(&playbook("other", "db")).succeeds();
    assert_eq!(lab.on("a", "cat /log"), "", "a handler that does something else has run");
    for _ in 0..2 {
        lab.apply(&playbook("reload", "web")).succeeds();
        assert_eq!(lab.on("a", "cat /log"), "web");
    }
}

#[test]
fn a_run_that_succeeds_leaves_nothing_owed() {
    let lab = Lab::light(&["a"]);
    let playbook = r#"
- hosts: lab
  tasks: [{copy: {dest: /conf, content: x}, notify: [restart, rebuild]}]
  handlers:
    - {name: restart, shell: echo restart >>/log}
    - {name: rebuild, shell: echo rebuild >>/log, notify: restart}
"#;
    lab.apply(playbook).succeeds();
    lab.apply(playbook).succeeds().counts("a", "changed=0");
    assert_eq!(lab.on("a", "xargs </log"), "restart rebuild restart");
}

#[test]
fn however_a_run_ends_it_leaves_nothing_behind_and_loses_no_restart() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", PLAYBOOK);
    let said = || std::fs::read_to_string(lab.path("stderr")).unwrap();
    for (version, (ending, status)) in
        (1..).zip([("normal", 0), ("ctrl-c", 130), ("ctrl-c twice", 130), ("kill", -1)])
    {
        let run = run_to_the_gate(&lab, version);
        let [folder] = &socket_folders(&lab)[..] else { panic!("not one master") };
        if ending.starts_with("ctrl-c") {
            signal(&run, Signal::INT);
            wait_until("the run to heed Ctrl-C", || said().contains("Stopping"));
        }
        match ending {
            "ctrl-c twice" => signal(&run, Signal::INT),
            "kill" => signal(&run, Signal::KILL),
            _ => drop(lab.on("a", ": >/gate")),
        }
        Ran::after(run).exits(status);
        wait_until("the masters to end", || !folder.exists() && socket_folders(&lab).is_empty());
        lab.wait_for("a", "flock -n /run/enlist.lock true");
        lab.on("a", ": >/gate");
        lab.enlist(&format!("apply site.yml -y -e version={version}")).succeeds();
        assert_eq!(lab.on("a", "cat /restarts; rm /restarts"), version.to_string(), "{ending}");
    }
}

#[test]
fn a_second_run_is_told_who_holds_the_host_and_can_still_plan() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", PLAYBOOK);
    let first = run_to_the_gate(&lab, 1);
    lab.write("other.yml", "- hosts: lab\n  tasks: [{command: touch /second, failed_when: false}]");
    let second = lab.enlist("apply other.yml -y").exits(1);
    second.says("has locked this host: tester on").says(&format!("(process {})", first.id()));
    lab.enlist("plan other.yml").succeeds();
    lab.on("a", "test ! -e /second; : >/gate");
    Ran::after(first).succeeds();
}

#[test]
fn one_machine_under_two_names_is_changed_once() {
    let lab = Lab::light(&["a"]);
    let playbook = "- hosts: lab\n  tasks: [{lineinfile: {path: /list, line: x, create: true}}, {command: id}]";
    lab.write("inventory.toml", "lab.hosts = {a = {}, alias.ansible_host = 'a'}");
    lab.apply(playbook).succeeds();
    assert_eq!(lab.on("a", "cat /list"), "x");

    lab.write("inventory.toml", format!("lab.hosts = ['a', '{}']", lab.address("a")));
    lab.apply(playbook).exits(1).says("the inventory lists this machine as");
}

#[test]
fn daemons_that_keep_a_commands_output_hold_up_nothing_and_live_on() {
    let lab = Lab::light(&["a"]);
    let ran = lab.apply(
        r#"
- hosts: lab
  tasks:
    - {shell: "sleep 987 & echo $! >>/daemons", loop: "{{ range(12) | list }}"}
    - shell: (while echo noise; do sleep 0.01; done) &
    - {name: quiet, shell: sleep 0.2; echo alone}
"#,
    );
    assert_eq!(ran.succeeds().task("quiet", "a")["items"][0]["stdout"], "alone\n");
    lab.on(
        "a",
        "flock -n /run/enlist.lock true; for pid in $(cat /daemons); do kill -0 $pid; done",
    );
}

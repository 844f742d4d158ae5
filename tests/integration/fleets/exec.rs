//! `enlist exec`.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{ENLIST, Lab, Ran};

fn command(lab: &Lab, flags: &str, words: &[&str]) -> Command {
    let mut command = lab.controller(ENLIST);
    command.args(["exec", "-i", "inventory.toml", "-F", "lab/ssh_config"]);
    command.args(shlex::split(flags).unwrap()).arg("--").args(words);
    command
}

#[test]
fn a_command_runs_everywhere_and_equal_results_fold() {
    let lab = Lab::light(&["a", "b"]);
    lab.write(
        "inventory.toml",
        "lab = {hosts = ['n[01:04]'], vars.ansible_host = 'a'}
         odd.hosts = {b = {ansible_user = 'ops'}, gone = {ansible_host = 'b', ansible_port = 1}}",
    );
    let exec = |flags: &str, words: &[&str]| Ran::of(&mut command(&lab, flags, words));

    exec("lab", &["touch /ran"]).exits(2).says("pass --yes");
    exec("lab -C --detailed-exitcode", &["touch", "/ran"])
        .exits(3)
        .says("$ touch /ran\n\nn[01:04] (4 hosts): will run it");
    for refused in ["'' -y", "lab -l b -y", "nope -y", "lab -y --skip-tags all"] {
        exec(refused, &["touch /ran"]).exits(2);
    }
    assert_eq!(lab.changes("a"), "");

    let ran = exec("all -y", &["id -un; test $(id -u) = 0 || { echo no >&2; exit 7; }"]).exits(1);
    let expected = "n[01:04] (4 hosts): succeeded\n  │ root\n\n\
                    b (1 host): failed with status 7\n  │ ops\n  ! no\n\ngone (1 host): unreachable\n";
    assert!(ran.stdout.starts_with(expected), "{ran}");
    ran.says("6 hosts: 4 succeeded, 1 failed, 1 unreachable.");
    lab.bare(".", "show -v").succeeds().says("id -un").says("│ ops");
    let ran = exec("all -y -b -l odd --format json", &["id", "-un"]).exits(4).counts("b", "ok=1");
    let result = &ran.json()["results"][0];
    assert_eq!([&result["hosts"], &result["stdout"]], [&json!(["b"]), &json!("root\n")]);

    // Words reach the host as they are, and its text cannot steer the terminal.
    let words = ["printf", "%s|\\033[2J", "{{ x }} $HOME {% endraw %}", "", "007"];
    let ran = exec("b -y", &words).succeeds().never_says("\x1b");
    ran.says(r"│ {{ x }} $HOME {% endraw %}|\u{1b}[2J|\u{1b}[2J007|");

    let ran =
        exec("b -y --max-output 4 --format json", &["yes | head -c 70000000; exit 3"]).exits(1);
    let result = &ran.json()["results"][0];
    assert_eq!(result["stdout"], "y\ny\n");
    assert_eq!(result["rc"], 3);
    let ran = ran.says("stdout is cut after 4 bytes");
    assert_eq!(ran.stdout.matches(" is cut after").count(), 1, "{ran}");
    exec("b -y --task-timeout 1", &["sleep", "654"]).exits(1).says("did not end within 1 s");

    // Ctrl-C lets the running command end, which holds the lock, and starts no other.
    let gate = ["echo >>/started; until [ -e /go ]; do sleep 0.1; done; echo done"];
    let mut running = command(&lab, "lab -y -f 1", &gate);
    let running = running.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    lab.wait_for("a", "test -e /started");
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    exec("n01 -y", &["touch /ran"]).exits(1).says("tester on");
    lab.on("a", "touch /go");
    Ran::after(running)
        .exits(130)
        .says("│ done")
        .says("Interrupted. 4 hosts: 1 succeeded, 3 not run.");
    assert_eq!(lab.on("a", "test ! -e /ran; wc -l </started"), "1");
}

//! Tasks whose module enlist lacks, which the real ansible-core runs.

use crate::support::{ENLIST, Lab, Ran, play};

/// Writes its text to a file, and reports the command lines of all processes on its host.
const NOTE: &str = r#"#!/usr/bin/python
import glob, os
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.site_words import MARK
module = AnsibleModule({"path": {}, "text": {}, "password": {"no_log": True}}, supports_check_mode=True)
path, text, password = (module.params[name] for name in ("path", "text", "password"))
if password and any(password in open(it).read() for it in glob.glob("/proc/[0-9]*/cmdline")):
    module.fail_json(msg="the password is in a command line")
changed = not os.path.exists(path)
if changed and not module.check_mode:
    open(path, "w", encoding="utf-8").write(MARK + text + (password or "") + os.environ.get("EXTRA", ""))
module.exit_json(changed=changed, uid=os.getuid(), ansible_facts={"noted": "{{ 7 * 7 }}", "host": "elsewhere", "ansible_user": "nobody"})
"#;

fn with_own_module(lab: &Lab) {
    lab.write("library/note.py", NOTE);
    lab.write("module_utils/site_words.py", "MARK = '> '");
}

mod offline {
    use crate::support::{ENLIST, Project, Ran, play};

    fn validate(tasks: &str, has_ansible: bool) -> Ran {
        let project = Project::new();
        project.write("inventory.toml", "[web]\nhosts = ['w1']\n");
        project.write("site.yml", play(&format!("  - {{command: id, register: r}}\n{tasks}")));
        // Whatever runs Ansible in this folder, or imports its collection, leaves a file.
        let marker = format!("open({:?}, 'w')", project.path("ran"));
        project.write("ansible.cfg", "[defaults]\ncallback_plugins = .\nstdout_callback = own\n");
        project.write("own.py", &marker);
        for name in ["__init__", "tool"] {
            project.write(
                &format!("collections/ansible_collections/a/b/plugins/modules/{name}.py"),
                &marker,
            );
        }
        let mut command = project.command(ENLIST);
        if !has_ansible {
            command.env("PATH", project.path("none"));
        }
        let ran = Ran::of(command.args(["validate", "site.yml", "-i", "inventory.toml"]));
        assert!(!project.path("ran").exists());
        ran
    }

    #[test]
    fn without_ansible_all_unguarded_tasks_fail_at_once_and_the_guarded_ones_are_listed() {
        let unguarded =
            "  - known_hosts: name=a\n  - {apt: {name: a, policy_rc_d: 101}, no_log: true}";
        let ran = validate(unguarded, false).exits(2).says("install ansible-core");
        ran.says("no module `known_hosts`").says("`apt` does not take `policy_rc_d`");
        let guarded = "  - {zypper: name=a, when: r.rc == 1}\n  - {apk: name=a, when: r.rc == 2, no_log: true}\n  - {pacman: name=a, when: false}";
        validate(guarded, false).succeeds().says("`zypper`").says("`apk`").never_says("pacman");
        validate("  - {comand: id, when: false}", false).exits(2).says("did you mean `command`?");
    }

    #[test]
    fn with_ansible_they_are_listed_unless_it_cannot_run_them_either() {
        let ran = validate("  - known_hosts: name=a\n  - a.b.tool:", true).succeeds();
        ran.says("`known_hosts` is run by Ansible").says("`a.b.tool` is run by Ansible");
        let ran = validate("  - made_up_tool:\n  - add_host: name=a", true).exits(2);
        ran.says("no module `made_up_tool` in enlist or in Ansible")
            .says("add the host to the inventory");
    }
}

#[test]
fn a_plan_marks_the_task_and_an_apply_runs_it_with_arguments_that_stay_text() {
    let lab = Lab::of("light", &["--python", "n1"]);
    with_own_module(&lab);
    lab.write("group_vars/all.yml", "text: !unsafe \"{{ 6 * 7 }} \\u00e9\\u2028 '\"");
    lab.write("site.yml", play(
        "  - {name: note, note: {path: /root/note, text: '{{ text }}', password: open-sesame}, become: true, environment: {EXTRA: '!'}, register: r, notify: after}
  - {name: facts, copy: {dest: /tmp/facts, content: '{{ noted }} {{ r.uid }} {{ ansible_host | default(0) != \"elsewhere\" }} {{ ansible_user is defined }}'}}
  handlers: [{name: after, command: touch /tmp/after}]",
    ));
    let plan = lab.enlist("plan site.yml --out saved.plan --format json").succeeds();
    let plan = plan
        .says("is run by Ansible, so it is not predicted and cannot be undone")
        .never_says("sesame");
    assert_eq!(
        ["note", "facts"].map(|task| plan.task(task, "n1")["status"].clone()),
        ["unknown"; 2]
    );
    lab.on("n1", "test ! -e /root/note");

    lab.on("n1", "setsid busybox syslogd -O /tmp/syslog </dev/null >/dev/null 2>&1");
    lab.wait_for("n1", "test -S /dev/log");
    // The saved plan has the module that was reviewed.
    lab.enlist("apply --plan saved.plan --yes").succeeds().never_says("sesame");
    lab.on("n1", "grep -q syslogd /tmp/syslog; ! grep 'Invoked with' /tmp/syslog");
    assert_eq!(lab.on("n1", "cat /root/note"), "> {{ 6 * 7 }} \u{e9}\u{2028} 'open-sesame!");
    assert_eq!(lab.on("n1", "cat /tmp/facts; rm /tmp/after"), "{{ 7 * 7 }} 0 True False");
    let journal = lab.on("n1", "cat /var/lib/enlist/journal");
    assert!(
        journal.contains("whatever Ansible's `note` changed") && !journal.contains("sesame"),
        "{journal}"
    );
}

#[test]
fn a_task_that_may_be_reached_is_refused_before_the_host_is_changed() {
    let lab = Lab::light(&["n1"]);
    let apply = |task: &str, has_ansible: bool| {
        let tasks = format!(
            "  - {{command: touch /tmp/first, register: r}}\n  - {{{task}, when: r.rc == 1}}"
        );
        lab.write("site.yml", play(&tasks));
        let path = if has_ansible { std::env::var("PATH").unwrap() } else { only_ssh(&lab) };
        let mut command = lab.controller("env");
        command.args([&format!("PATH={path}"), ENLIST, "apply", "site.yml", "--yes"]);
        Ran::of(command.args(["-i", "inventory.toml", "-F", "lab/ssh_config"]))
    };
    apply("known_hosts: name=a", false).exits(2).says("install ansible-core");
    apply("known_hosts: name=a", true).exits(2).says("n1 has no Python").says("name=python3");
    lab.on("n1", "test ! -e /tmp/first");
    apply("zypper: name=a", false).succeeds();
}

/// Returns a `PATH` that lacks Ansible even if the machine has it installed.
fn only_ssh(lab: &Lab) -> String {
    for program in ["ssh", "sh"] {
        lab.write_program(
            &format!("only/{program}"),
            &format!("PATH=/usr/bin:/bin exec {program} \"$@\""),
        );
    }
    lab.path("only").display().to_string()
}

mod slow {
    use super::*;

    #[test]
    fn a_late_module_is_stopped_and_an_earlier_task_may_install_python() {
        let lab = Lab::of("light", &["--python", "n1"]);
        lab.write("library/slow", "#!/bin/sh\n# WANT_JSON\nsleep 600\n");
        lab.apply(&play("  - {slow: {}, timeout: 20}")).exits(1).says("was stopped");
        lab.wait_for("n1", "! grep -qs '60[0]' /proc/[0-9]*/cmdline");

        with_own_module(&lab);
        let playbook = "- hosts: all\n  gather_facts: false\n  vars: {ansible_python_interpreter: /tmp/own}\n  tasks:\n";
        let note = "  - note: {path: /tmp/note, text: a}\n";
        lab.apply(&format!("{playbook}{note}")).exits(2).says("no /tmp/own");
        lab.apply(&format!("{playbook}  - command: ln -s /usr/bin/python3 /tmp/own\n{note}"))
            .succeeds();
        assert_eq!(lab.on("n1", "cat /tmp/note"), "> a");
    }
}

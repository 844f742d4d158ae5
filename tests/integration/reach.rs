//! What a plan says that it touches, what a play may touch, and what a plan may run.

use serde_json::json;

use crate::support::{Lab, Project, play};

#[test]
fn a_plan_opens_with_what_it_touches_and_a_play_is_held_to_its_reach() {
    let lab = Lab::light(&["new", "old"]);
    lab.write("inventory.toml", "[new_nodes.hosts.new]\n[nodes.hosts.old]\n");
    lab.on("old", "touch /etc/old.conf");
    let playbook = |reach: &str| {
        format!(
            r#"
- hosts: new_nodes
  gather_facts: false
  {reach}
  tasks:
  - {{command: echo old, register: other}}
  - {{name: removal, file: {{path: /etc/old.conf, state: absent}}, delegate_to: old}}
  - {{name: late, copy: {{content: "{{{{ other.stdout }}}}", dest: /etc/late}}, delegate_to: old}}
"#
        )
    };
    let reach = lab.plan(&playbook("")).succeeds().json()["reach"].clone();
    assert_eq!((&reach["new_nodes"], &reach["existing_hosts"]), (&json!(["new"]), &json!(["old"])));
    let text = lab
        .enlist("plan site.yml")
        .says("! removal on old: remove /etc/old.conf")
        .says("! unknown on old: late");
    assert!(text.stdout.starts_with("This plan touches"), "{text}");

    let refusal = "does not let `file` change old";
    lab.plan(&playbook("reach: {hosts: {new_nodes: all}}")).exits(1).says(refusal);
    lab.enlist("apply site.yml --yes").exits(1).says(refusal);
    lab.on("old", "test -e /etc/old.conf");

    // What a plan cannot see coming is stopped at the moment when it would run.
    lab.plan(&playbook("reach: {hosts: {new_nodes: all, nodes: [file]}}")).succeeds();
    lab.enlist("apply site.yml --yes").exits(1).says("does not let `copy` change old");
    lab.on("old", "test ! -e /etc/old.conf && test ! -e /etc/late");
    lab.plan(&playbook("reach: {hosts: {nodes: [fiel]}}")).exits(2).says("did you mean `file`?");
}

#[test]
fn a_plan_runs_a_command_only_when_the_task_and_the_operator_both_ask() {
    let lab = Lab::light(&["a"]);
    let playbook = play(
        r#"  - {name: asks, shell: echo ran | tee -a /run/ran, check_mode: false, changed_when: false, register: said}
  - {name: reads, copy: {content: "{{ said.stdout }}", dest: /etc/said}}
  - {name: other, shell: touch /etc/other}
  - {name: file, copy: {content: x, dest: /etc/file}, check_mode: false}
  - {name: never, copy: {content: x, dest: /etc/never}, check_mode: true}
"#,
    );
    let plan = lab.plan(&playbook).succeeds();
    assert_eq!(plan.tasks_with("unknown", "a"), ["1. asks", "2. reads", "4. file"]);
    lab.on("a", "test ! -e /run/ran");
    let plan =
        lab.enlist("plan site.yml --allow-commands --out site.plan --format json").succeeds();
    assert!(
        plan.task("reads", "a")["items"][0]["diffs"][1]["unified"]
            .as_str()
            .unwrap()
            .contains("+ran")
    );
    assert_eq!((lab.on("a", "cat /run/ran"), lab.changes("a")), ("ran".into(), String::new()));
    lab.enlist("apply --plan site.plan --yes").succeeds();
    lab.on("a", "cd /etc; test -e said && test -e other && test -e file && test ! -e never");
}

#[test]
fn a_firewall_alert_says_what_is_opened() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "iptables -A INPUT -p tcp --dport 8080 -j DROP");
    lab.write("site.yml", play("  - firewall_port: {port: 8080}\n"));
    lab.enlist("plan site.yml").succeeds().says("! firewall on a: open ");
}

mod offline {
    use super::*;

    #[test]
    fn an_argument_cannot_name_a_program_for_a_plan_to_run() {
        let project = Project::new();
        let validate = |task: &str| {
            project.write("site.yml", play(&format!("  - {task}\n")));
            project.offline("validate site.yml -i a,")
        };
        validate("kube_compare: {runtime: /bin/date}").exits(2).says("containerd");
    }
}

//! Plans, applies and the keywords of tasks, on light hosts.

use crate::support::Lab;

#[test]
fn a_plan_writes_nothing_and_apply_does_what_it_showed() {
    let lab = Lab::light(&["a", "b"]);
    let playbook = r#"
- hosts: lab
  tasks:
    - file: {path: /etc/app, state: directory, mode: "0750"}
    - copy: {dest: /etc/app/conf, content: "name={{ ansible_hostname }}\n", force: false}
    - file: {src: conf, dest: /etc/app/link, state: link}
    - {name: edit, lineinfile: {path: /etc/app/link, line: "port=1"}}
    - command: touch /etc/app/done creates=/etc/app/done
"#;
    let blank = lab.changes("a");
    let plan = lab.plan(playbook).succeeds().counts("a", "ok=6 changed=5 unknown=0");
    assert_eq!(lab.changes("a"), blank);
    assert_eq!(plan.task("edit", "a")["certainty"], "definite");

    let applied = lab.apply(playbook).succeeds();
    assert_eq!(applied.tasks_with("changed", "a"), plan.tasks_with("changed", "a"));
    assert_eq!(
        applied.task("edit", "b")["items"][0]["diffs"],
        plan.task("edit", "b")["items"][0]["diffs"]
    );
    assert_eq!(lab.on("b", "cat /etc/app/conf"), "name=b\nport=1");

    let converged = lab.changes("a");
    lab.apply(playbook).succeeds().counts("a", "ok=6 changed=0");
    assert_eq!(lab.changes("a"), converged);
}

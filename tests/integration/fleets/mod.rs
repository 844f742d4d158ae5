//! Many hosts: batches, failures that stop others, `throttle`, jump hosts and `exec`.

mod exec;
mod jump;
mod offline;

use crate::support::Lab;

/// `count` hosts, `n1` onwards, which are all the lab's host `a`.
fn aliases(count: usize) -> Lab {
    let lab = Lab::light(&["a"]);
    lab.write(
        "inventory.toml",
        format!("[lab]\nhosts = ['n[1:{count}]']\nvars.ansible_host = 'a'"),
    );
    lab
}

#[test]
fn batches_take_turns_and_a_throttle_holds_with_reads_of_other_hosts() {
    let lab = aliases(4);
    lab.write(
        "site.yml",
        r#"
- name: roll
  hosts: lab
  gather_facts: false
  serial: [1, 3]
  tasks:
    - {shell: "echo task {{ ansible_play_batch | length }} >>/order", notify: restart}
    - {shell: "echo once {{ inventory_hostname }} >>/order", run_once: true}
    - throttle: 1
      block:
        - {shell: "mkdir /turn && sleep 0.1 && rmdir /turn", register: first}
        - shell: "mkdir /turn && sleep 0.1 && rmdir /turn # {{ hostvars[ansible_play_batch[-1]].first.rc }}"
  handlers: [{name: restart, shell: echo handler >>/order}]
"#,
    );
    lab.enlist("plan site.yml --out saved")
        .succeeds()
        .says("roll runs in 2 batches\n  1. n1\n  2. n2, n3, n4");
    let expected = "task 1 once n1 handler task 3 task 3 task 3 once n2 handler handler handler";
    for apply in
        ["apply --plan saved -y", "apply site.yml -y -f 1 -i inventory.toml -F lab/ssh_config"]
    {
        lab.bare(".", apply).succeeds();
        assert_eq!(lab.on("a", "xargs </order; rm /order"), expected);
    }
}

#[test]
fn a_fatal_failure_waits_for_the_batch_and_a_saved_plan_allows_every_rescue() {
    let lab = aliases(3);
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  gather_facts: false
  any_errors_fatal: true
  serial: 2
  tasks:
    - block:
        - {command: "false", when: inventory_hostname == 'n1'}
        - {name: rest, copy: {dest: /never, content: x}}
      rescue: [{name: undo, shell: "echo undo >>/order"}]
    - {name: risky, shell: "test {{ inventory_hostname }} = n2 && sleep 0.3 && echo slow >>/order"}
    - {name: next, command: touch /never}
"#,
    );
    let plan = lab.enlist("plan site.yml --out saved --format json").succeeds();
    for (task, host) in [("rest", "n2"), ("undo", "n2")] {
        assert_eq!(plan.task(task, host)["status"], "unknown");
    }
    lab.bare(".", "apply --plan saved -y").exits(1).says("2 hosts stopped");
    assert_eq!(lab.on("a", "xargs </order; test ! -e /never"), "undo undo slow");
    for format in ["text", "json", "markdown", "html"] {
        let shown = lab.bare(".", &format!("show --format {format}")).succeeds();
        shown.says("stopped, because `risky` failed on n1, and `any_errors_fatal` is set");
    }

    // A batch that is unreachable stops the rest too.
    lab.write(
        "inventory.toml",
        "[lab.hosts]\ngone = {ansible_host = 'a', ansible_port = 1}\na = {}",
    );
    let ran = lab.apply("- {hosts: lab, serial: 1, tasks: [{command: touch /never}]}");
    ran.exits(4).counts("a", "ok=0 stopped=true");
}

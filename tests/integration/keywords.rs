//! The keywords of plays and tasks, with ansible-core as the reference.

use serde_json::Value;

use crate::support::{Lab, Ran};

/// It ends by saving all that it registered, so that the twin hosts can be compared.
const PLAYBOOK: &str = r#"
- hosts: "{{ pair }}"
  become: true
  gather_subset: ["!all"]
  vars: {names: [x, y, z], peer: "{{ groups[pair] | last }}"}
  environment: {OUTER: play, INNER: play}
  tasks:
    - {ansible.builtin.command: id -un, become: false, register: login, changed_when: false}
    - shell: echo "$OUTER $INNER $(id -un) $PWD"; echo oops >&2; exit 3
      args: {chdir: /etc}
      environment: {INNER: task}
      register: failing
      ignore_errors: true
      notify: never
    - {command: {argv: [sh, -c, exit 1]}, register: forgiven, failed_when: forgiven.rc > 1, notify: topic}
    - {command: echo bad, register: condemned, failed_when: "'bad' in condemned.stdout", ignore_errors: true}
    - {command: "false", when: [names | length == 3, ansible_system != 'Linux'], register: skipped}
    - command: echo {{ at }}{{ name }}
      loop: "{{ names }}"
      loop_control: {loop_var: name, index_var: at}
      when: name != 'y'
      changed_when: name == 'z'
      register: looped
      notify: [first, first]
    - {when: false, block: [meta: flush_handlers]}
    - {shell: echo unflushed >>/log}
    - {command: "false", loop: [], register: empty}
    - {command: "test {{ item }} = 1", with_items: [[1], 2], register: partly, ignore_errors: true}
    - {shell: "echo >>/tries; wc -l </tries", register: tried, until: tried.stdout == '3', delay: 0}
    - {command: "false", register: spent, until: spent.rc == 0, retries: 2, delay: 0, ignore_errors: true}
    - {command: sleep 600, timeout: 1, failed_when: false, ignore_errors: true}
    - {command: touch /made creates=/etc/passwd, register: guarded, notify: never}
    - meta: flush_handlers
    - {shell: echo once >>/log; echo shared, run_once: true, register: once}
    - {shell: echo delegated >>/log, delegate_to: "{{ peer }}", when: inventory_hostname != peer}
    - {command: "false", tags: [left_out]}
    - {command: "false", tags: [never]}
    - {when: once is not changed, block: [{command: "false"}, {fail: {}}]}
    - {set_fact: {total: "{{ tried.stdout | int + 1 }}"}, no_log: true}
    - copy:
        dest: /registered
        content: "{{ [login, failing, forgiven, condemned, skipped, looped, empty, partly, tried, spent, guarded, once, total] | to_json }}"
      notify: second
  handlers:
    - {name: first, shell: echo first >>/log, notify: second}
    - {name: second, shell: echo second >>/log}
    - {name: third, listen: topic, shell: echo third >>/log}
    - {name: never, shell: echo never >>/log}
"#;

/// Leaves the fields that playbooks go by.
fn essence(value: &Value) -> Value {
    let kept = "changed failed skipped rc cmd stdout stderr stdout_lines stderr_lines results item \
                name at attempts skip_reason false_condition failed_when_result";
    match value {
        Value::Array(items) => items.iter().map(essence).collect(),
        Value::Object(fields) => {
            // Ansible leaves out `failed: false` in some results and not in others.
            let field = |name: &str| {
                let value = fields.get(name).filter(|value| name != "failed" || **value == true)?;
                Some((name.to_owned(), essence(value)))
            };
            kept.split_whitespace().filter_map(field).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn a_playbook_counts_and_registers_as_under_ansible() {
    let lab = Lab::of("light", &["--python", "a1", "a2", "e1", "e2"]);
    let inventory = "all.vars.ansible_user = 'ops'\n\
                     ansible.hosts = {a1 = {}, a2 = {}}\nenlist.hosts = {e1 = {}, e2 = {}}\n";
    lab.write("inventory.toml", inventory);
    lab.write("site.yml", PLAYBOOK);
    let ours = lab.enlist("apply site.yml -y --format json -e pair=enlist --skip-tags left_out");
    let mut ours = ours.succeeds();
    let theirs = Ran::of(
        lab.controller("ansible-playbook")
            .args("site.yml -i inventory.toml -e pair=ansible --skip-tags left_out".split(' '))
            .env("ANSIBLE_SSH_ARGS", "-F lab/ssh_config -o ControlMaster=auto -o ControlPersist=10")
            .envs([("ANSIBLE_PIPELINING", "1"), ("LC_ALL", "C.UTF-8")])
            .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3"),
    )
    .succeeds();
    for (twin, host) in [("a1", "e1"), ("a2", "e2")] {
        let registered =
            |host| serde_json::from_str::<Vec<Value>>(&lab.on(host, "cat /registered"));
        for (ours, theirs) in registered(host).unwrap().iter().zip(registered(twin).unwrap()) {
            assert_eq!(essence(ours), essence(&theirs));
        }
        assert_eq!(lab.on(host, "cat /log"), lab.on(twin, "cat /log"));
        let recap = theirs.stdout.lines().rfind(|line| line.starts_with(twin)).unwrap();
        ours = ours.counts(host, recap);
    }
}

#[test]
fn secrets_reach_no_output_journal_or_process_list() {
    let lab = Lab::light(&["a"]);
    lab.write(
        "inventory.toml",
        "[lab.hosts.a]\nansible_user = 'asker'\nansible_become = true\n\
         ansible_become_password = 'lab-password'\ntoken = 'hunter2'\n",
    );
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  tasks:
    - no_log: true
      block:
        - {name: "write {{ token }}", copy: {dest: "/etc/{{ item }}", content: "{{ token }}"}, loop: [t]}
        - {shell: "cat /proc/[0-9]*/cmdline >/processes; echo {{ token }}", register: said}
        - {command: "ls /{{ item }}", loop: ["{{ token }}"], ignore_errors: true}
    - debug: {msg: "{{ said.stdout }}"}
    - set_fact: {copied: "{{ said.stdout }}"}
    - {name: "say {{ copied }}", fail: {msg: "{{ copied }}"}, ignore_errors: true}
    - debug: {var: "hostvars[inventory_hostname].ansible_become_password"}
"#,
    );
    for command in ["plan --offline", "plan -v", "apply -y -v", "apply -y --format json"] {
        let ran = lab.enlist(&format!("{command} site.yml")).succeeds();
        ran.never_says("hunter2").never_says("lab-password");
    }
    assert_eq!(lab.on("a", "cat /etc/t"), "hunter2");
    let traces = lab.on("a", "cat /processes /var/lib/enlist/journal");
    assert!(traces.contains("sudo") && traces.contains("/etc/t"), "{traces}");
    assert!(!traces.contains("hunter2") && !traces.contains("lab-password"), "{traces}");
}

#[test]
fn text_from_a_host_is_no_template_and_cannot_steer_the_terminal() {
    let lab = Lab::light(&["a"]);
    lab.on("a", r"printf '{{ 6 * 7 }}\033[2J' >/text");
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  vars: {indirect: "{{ kept }}"}
  tasks:
    - {command: cat /text, register: read}
    - set_fact: {kept: "{{ read.stdout }}"}
    - {name: "copy {{ indirect }}", copy: {dest: /copy, content: "{{ item }}"}, loop: ["{{ indirect }}"]}
    - shell: cat /text >&2; false
"#,
    );
    lab.enlist("apply site.yml -y -v").exits(1).says(r"{{ 6 * 7 }}\u{1b}[2J").never_says("\x1b");
    lab.on("a", "cmp /text /copy");
}

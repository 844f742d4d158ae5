//! What `no_log` hides, and text that comes from a host.

use crate::support::Lab;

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

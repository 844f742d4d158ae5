//! An offline check takes its steps once for hosts with equal inputs, and still finds each host's own faults.

use crate::support::{Project, play};

/// Thirty alike hosts, of which `odd` gives the last one another value.
fn project(group: &str, name: &str, usual: &str, odd: &str) -> Project {
    let project = Project::new();
    let host = |number| {
        let value = if number == 30 { odd } else { usual };
        format!("[{group}.hosts.n{number}]\n{name} = {value}\n")
    };
    let hosts: String = (1..=30).map(host).collect();
    project.write("hosts.toml", format!("[control_plane.hosts.cp1]\n{hosts}"));
    project
}

#[test]
fn offline_one_nodes_invalid_setting_is_found_among_many() {
    for (name, usual, odd, why) in [
        ("node_taints", "['a:NoSchedule']", "['a:Never']", "Never"),
        ("node_name", "'{{ inventory_hostname }}'", "'Not A Name'", "Not A Name"),
        ("ansible_port", "22", "'{{ 70000 }}'", "not a valid port"),
    ] {
        project("new_nodes", name, usual, usual)
            .offline("validate -i hosts.toml")
            .succeeds()
            .says("30 hosts");
        project("new_nodes", name, usual, odd).offline("validate -i hosts.toml").exits(2).says(why);
    }
}

#[test]
fn offline_a_host_that_takes_another_way_is_checked_along_it() {
    let project = project("nodes", "kind", "'usual'", "'odd'");
    project.write("odd.yml", "- debug: {msg: '{{ missing }}'}\n");
    project.write("usual.yml", "- ping:\n");
    for tasks in [
        "  - {debug: {msg: '{{ missing }}'}, when: kind | default('') == 'odd'}",
        "  - {debug: {msg: '{{ missing }}'}, when: inventory_hostname == 'n30'}",
        "  - set_fact: {k: \"{{ k | default(kind | default('')) }}\"}\n  - {debug: {msg: '{{ missing }}'}, when: k == 'odd'}",
        "  - {debug: {msg: \"{{ kind | default('') }}\"}, register: r}\n  - {debug: {msg: '{{ missing }}'}, when: r.msg == 'odd'}",
        "  - include_tasks: \"{{ kind | default('usual') }}.yml\"",
        "  - group_by: {key: \"{{ kind | default('usual') }}\"}\n  - {debug: {msg: '{{ missing }}'}, when: \"'odd' in group_names\"}",
    ] {
        project.write("site.yml", play(tasks));
        project.offline("validate site.yml -i hosts.toml").exits(2).says("undefined for n30");
    }
}

#[test]
fn offline_a_keyword_is_checked_with_each_hosts_own_value() {
    let project = project("nodes", "own", "1", "'many'");
    for (task, status) in
        [("ping: {}, throttle: '{{ own }}'", 2), ("fail: {}, ignore_errors: '{{ own == 1 }}'", 1)]
    {
        project.write("site.yml", play(&format!("  - {{{task}}}")).replace("all", "nodes"));
        project.offline("validate site.yml -i hosts.toml").exits(status);
    }
}

#[test]
fn offline_a_loop_sees_each_change_of_a_large_variable() {
    let project = Project::new();
    project.write("hosts.toml", "[all.hosts.one]\n");
    project.write(
        "site.yml",
        "- hosts: all
  gather_facts: false
  vars:
    padding: '{{ range(200) | list }}'
    of_item: {value: '{{ item }}', padding: '{{ padding }}'}
    of_fact: {value: '{{ seen | length }}', padding: '{{ padding }}'}
    of_chance: {value: '{{ 1000000000 | random }}', padding: '{{ padding }}'}
  tasks:
  - set_fact: {seen: '{{ padding }}'}
  - {set_fact: {seen: '{{ seen + [of_item.value, of_fact.value] }}'}, loop: [a, b]}
  - assert: {that: \"seen[200:] == ['a', 200, 'b', 202]\"}
  - {debug: {msg: '{{ of_item.value }} {{ of_chance.value }}'}, loop: [a, b], register: shown}
  - assert: {that: \"shown.results[1].msg[0] == 'b' and shown.results[0].msg[2:] != shown.results[1].msg[2:]\"}\n",
    );
    project.offline("validate site.yml -i hosts.toml").succeeds();
}

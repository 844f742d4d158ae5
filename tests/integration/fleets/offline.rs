//! Who runs what, with tasks that need no host.

use crate::support::{Project, Ran};

fn run(hosts: usize, playbook: &str, command: &str) -> Ran {
    let project = Project::new();
    project.write("inventory.toml", format!("web.hosts = ['w[1:{hosts}]']\ndb.hosts = ['d']"));
    project.write("site.yml", playbook.replace("- hosts:", "- gather_facts: false\n  hosts:"));
    project
        .write("part.yml", "- {block: [{fail: {}, any_errors_fatal: true}], rescue: [debug: {}]}");
    project.offline(&format!("{command} site.yml -i inventory.toml"))
}

fn plan(hosts: usize, playbook: &str) -> Ran {
    run(hosts, playbook, "plan --offline --format json")
}

fn hosts_with(ran: &Ran, task: &str, status: &str) -> String {
    let document = ran.json();
    let tasks = document["tasks"].as_array().unwrap().iter().filter(|it| it["name"] == task);
    let results = tasks.flat_map(|task| task["hosts"].as_object().unwrap());
    let hosts = results.filter(|(_, result)| result["status"] == status);
    hosts.map(|(host, _)| host.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_play_stops_above_its_percentage_or_when_a_whole_batch_fails() {
    for (keywords, failing, last, unstarted) in [
        ("serial: 2", "w1 w3", "w2 w4 w5 w6", ""),
        ("serial: 2", "w3 w4", "w1 w2", "w5 w6"),
        ("serial: 2\n  max_fail_percentage: 50", "w1 w3", "w2 w4 w5 w6", ""),
        ("serial: 2\n  max_fail_percentage: '49%'", "w3", "w1 w2", "w5 w6"),
        ("serial: 3\n  any_errors_fatal: '{{ 1 < 2 }}'", "w2", "", "w4 w5 w6"),
        ("serial: 3\n  any_errors_fatal: '{{ 1 > 2 }}'", "w2", "w1 w3 w4 w5 w6", ""),
    ] {
        let playbook = format!(
            "- hosts: web\n  name: roll\n  {keywords}\n  tasks:
  - {{fail: {{}}, when: inventory_hostname in '{failing}'}}
  - {{name: last, debug: {{}}}}
- hosts: db\n  name: later\n  tasks: [debug: {{}}]
- hosts: db\n  needs: []\n  tasks: [{{name: apart, debug: {{}}}}]"
        );
        let ran = plan(6, &playbook).exits(1);
        assert_eq!(hosts_with(&ran, "last", "ok"), last, "{keywords}");
        assert_eq!(hosts_with(&ran, "roll", "blocked"), unstarted, "{keywords}");
        assert_eq!(hosts_with(&ran, "later", "blocked").is_empty(), unstarted.is_empty());
        assert_eq!(hosts_with(&ran, "apart", "ok"), "d");
    }
}

#[test]
fn hosts_that_failed_in_an_earlier_play_do_not_stop_a_rollout() {
    let playbook = "
- hosts: web
  tasks: [{fail: {}, when: inventory_hostname == 'w1'}]
- hosts: web
  serial: 1
  max_fail_percentage: 0
  tasks: [{name: last, debug: {}}]";
    assert_eq!(hosts_with(&plan(3, playbook), "last", "ok"), "w2 w3");
}

#[test]
fn a_fatal_task_also_stops_a_host_that_does_not_include_it() {
    let playbook = "
- hosts: web
  tasks:
    - {include_tasks: part.yml, when: inventory_hostname == 'w1'}
    - {name: last, debug: {}}";
    let ran = plan(2, playbook).exits(1).counts("w1", "rescued=1").counts("w2", "stopped=true");
    assert_eq!(hosts_with(&ran, "last", "ok"), "w1");
    assert_eq!(hosts_with(&ran, "last", "blocked"), "w2");
}

#[test]
fn needs_means_the_batch_within_a_play_and_all_batches_outside() {
    let playbook = "
- hosts: web
  serial: 2
  tasks:
    - {id: first, fail: {}, when: inventory_hostname == 'w3'}
    - {name: inside, needs: [first], debug: {}, id: second}
- hosts: db
  needs: []
  tasks: [{name: outside, id: outside, needs: [first], debug: {}}]";
    let ran = plan(4, playbook);
    assert_eq!(hosts_with(&ran, "inside", "ok"), "w1 w2");
    assert_eq!(hosts_with(&ran, "outside", "blocked"), "d");

    let circle = playbook.replace("inside, needs: [first]", "inside, needs: [outside]");
    plan(4, &circle).exits(2).says("waits for its last batch");
    plan(2, &circle).succeeds();
}

#[test]
fn every_view_of_a_plan_has_the_batches() {
    let playbook = "- hosts: web\n  serial: [1, '{{ size }}']\n  tasks: [debug: {}]";
    let view = |command: &str| run(30, playbook, &format!("{command} -e size=7%")).succeeds();
    view("plan --offline")
        .says("web runs in 16 batches\n  1. w1\n  2. w2, w3\n")
        .says("and 6 more, with 11 hosts");
    view("plan --offline --format markdown").says("2. `w2`, `w3`");
    view("plan --offline --format html").says("web runs in 16 batches");
    view("graph").says("in 16 batches");
    let document = view("plan --offline --format json -l w1,w2").json();
    assert_eq!(document["graph"]["steps"][0]["batches"], serde_json::json!([1, 1]));
}

#[test]
fn a_wrong_value_is_refused_at_its_line() {
    for (keyword, reason) in [
        ("serial: half", "not a valid batch size"),
        ("serial: [1, 2.5]", "not a valid batch size"),
        ("serial: '{{ nope }}'", "`nope` is undefined"),
        ("max_fail_percentage: 101", "not a valid percentage"),
        ("throttle: -1", "cannot be negative"),
        ("throttle: '{{ \"many\" }}'", "`throttle`"),
        ("any_errors_fatal: '{{ nope }}'", "`nope` is undefined"),
    ] {
        let ran = plan(2, &format!("- hosts: web\n  {keyword}\n  tasks: [debug: {{}}]"));
        assert_eq!(ran.exits(2).says(reason).json()["errors"][0]["line"], 3, "{keyword}");
    }
}

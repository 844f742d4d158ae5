//! A made-up scale-up with the shape of a real one: a few changes among many skipped tasks.

use serde_json::{Map, Value, json};

use crate::views::samples::fleet;

const NODES: &[&str] = &["node1", "node2", "node10"];
pub const FIREWALL: &str = "dns-server: Open port 53";
pub const INSTALL: &str = "container-runtime: Install the runtime";
pub const CHECK: &str = "container-runtime: Check the kernel";
pub const SETTINGS: &str = "container-runtime: Tell the runtime to use systemd";
pub const JOIN: &str = "kubeadm-join: Join the cluster";

/// The tasks are the five above, with 60 routine changes after `FIREWALL` and 144 skipped tasks
/// at the end. The last step is a handler that nothing notifies.
pub fn scale_up() -> Value {
    let adding = |last: &str| {
        let lines: String = (1..=60).map(|it| format!("+line {it}\n")).collect();
        let unified = format!("--- f\n+++ f\n{lines}+{last}\n");
        json!({ "status": "changed", "diffs": [{ "subject": "f", "unified": unified }] })
    };
    let plain = |status: &str| json!({ "status": status, "summary": "done" });
    let mut tasks = vec![(FIREWALL.to_owned(), &["tower"][..], adding("-A INPUT --dport 53"))];
    tasks.extend((1..=60).map(|it| (format!("base: Prepare {it}"), NODES, plain("changed"))));
    tasks.extend([
        (INSTALL.to_owned(), NODES, plain("changed")),
        (CHECK.to_owned(), NODES, plain("ok")),
        (SETTINGS.to_owned(), NODES, adding("SystemdCgroup = true")),
        (JOIN.to_owned(), &NODES[1..], plain("changed")),
    ]);
    tasks.extend((1..=144).map(|it| (format!("okd: Old runtime {it}"), NODES, plain("skipped"))));

    let mut report = fleet(0, 0, |_, _| String::new());
    let mut steps = vec![json!({ "kind": "play", "name": "Join", "hosts": NODES })];
    for (number, (title, hosts, item)) in (1_usize..).zip(tasks) {
        let (template, name) = title.split_once(": ").unwrap();
        let result = json!({ "status": item["status"], "certainty": "definite", "items": [item] });
        let hosts: Map<_, _> = hosts.iter().map(|it| (it.to_string(), result.clone())).collect();
        report["tasks"].as_array_mut().unwrap().push(json!({
            "number": number, "name": name, "template": template, "play": "Join", "handler": false,
            "source": "site.yml:1", "hosts": hosts,
        }));
        let after = json!([{ "step": number - 1, "kind": "follows" }]);
        steps.push(json!({ "number": number, "name": name, "template": template, "after": after }));
    }
    steps.push(json!({ "kind": "handler", "number": steps.len(), "name": "Reload" }));
    report["graph"] = json!({ "task_count": steps.len() - 2, "steps": steps });
    report["reach"] = json!({
        "new_nodes": NODES, "existing_hosts": ["tower"], "controller": [],
        "cluster": [{ "task": format!("65. {JOIN}"), "hosts": &NODES[1..] }],
        "alerts": [{ "concern": "firewall", "what": "open 53/udp", "task": format!("1. {FIREWALL}"), "hosts": ["tower"] }],
    });
    let counts = json!({ "ok": 64, "changed": 63, "failed": 0, "skipped": 144, "unreachable": 0, "ignored": 0, "rescued": 0 });
    for host in NODES.iter().chain(&["tower"]) {
        report["stats"][host] = counts.clone();
    }
    report
}

/// The same as an apply, in which each result takes a second and `slow` takes 40 on `node10`.
pub fn applied(slow: &str) -> Value {
    let mut report = scale_up();
    report["mode"] = "apply".into();
    let mut clock = 0;
    for task in report["tasks"].as_array_mut().unwrap() {
        let is_slow = slow.ends_with(task["name"].as_str().unwrap());
        for (host, result) in task["hosts"].as_object_mut().unwrap() {
            result["started"] = clock.into();
            result["seconds"] = if is_slow && host == "node10" { 40 } else { 1 }.into();
        }
        clock += if is_slow { 40 } else { 1 };
    }
    report
}

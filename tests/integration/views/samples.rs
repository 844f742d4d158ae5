//! Made-up reports that no small lab can give, shown through the log that holds them.

use serde_json::{Map, Value, json};

use crate::support::Project;

/// Tries every way out of text. `url` is where it would have a reader's program go.
pub fn markup(url: &str) -> String {
    format!(
        "EVIL`x``y | </code></pre></summary></details>\"'><img src={url} onerror=ran=1> \
         <script>ran=1</script> @EVIL #1 ![EVIL]({url}) {url} \u{202e}\x1b[2J\r\n\n```\n# EVIL\n{}\n\\",
        "`".repeat(300)
    )
}

pub fn show(report: &Value, format: &str) -> String {
    let head =
        json!({ "format": "enlist-log", "version": 1, "playbook": "", "run": report["run"] });
    let project = Project::new();
    project.write("log", format!("{head}\n{}\n", json!({ "report": report })));
    project
        .offline(&format!("show log --format {format}"))
        .succeeds()
        .never_says("this log is incomplete")
        .stdout
}

/// That text in every field, and edges and times that make no sense.
pub fn saying(text: &str) -> Value {
    let diffs = json!([
        { "subject": text, "unified": format!("--- a\n+++ a\n {}", text.replace('\n', "\n ")) },
        { "subject": text, "before": text, "after": text },
    ]);
    let item =
        json!({ "status": "failed", "item": text, "error": text, "stdout": text, "diffs": diffs });
    let result = json!({ "status": "failed", "certainty": "definite", "started": -1e300, "seconds": 1e308, "items": [item] });
    let touch = json!([{ "task": text, "hosts": [text] }]);
    let links = json!([{ "step": 2, "kind": "needs" }, { "step": 1, "kind": "follows" }, { "step": 99, "kind": "follows" }]);
    let mut report = fleet(0, 0, |_, _| String::new());
    report["run"]["user"] = text.into();
    report["playbook"] = text.into();
    report["warnings"] = json!([text]);
    report["reach"] = json!({
        "new_nodes": [text], "existing_hosts": [text], "cluster": touch, "controller": touch,
        "alerts": [{ "concern": "reboot", "what": text, "task": text, "hosts": [text] }],
    });
    report["tasks"] = json!([{
        "number": 1, "name": text, "play": text, "template": text, "module": text, "handler": false,
        "source": text, "hosts": { text: result },
    }]);
    report["graph"] = json!({ "task_count": 1, "steps": [
        { "kind": "play", "name": text, "hosts": [text] },
        { "kind": "task", "number": 1, "name": text, "template": text, "after": links },
        { "kind": "task", "name": text, "after": links },
    ]});
    report
}

/// A plan in which each task adds a line on each host, and the last one fails on `node7`.
pub fn fleet(hosts: usize, tasks: usize, line: impl Fn(usize, usize) -> String) -> Value {
    let names = || (0..hosts).map(|host| (host, format!("node{host}")));
    let task = |number: usize| {
        let result = |(host, name)| {
            let (status, item) = if (host, number) == (7, tasks) {
                ("failed", json!({ "status": "failed", "error": "the disk is full" }))
            } else {
                let unified = format!("--- f\n+++ f\n+{}\n", line(host, number));
                (
                    "changed",
                    json!({ "status": "changed", "diffs": [{ "subject": "f", "unified": unified }] }),
                )
            };
            (name, json!({ "status": status, "certainty": "definite", "items": [item] }))
        };
        let hosts: Map<_, _> = names().map(result).collect();
        json!({ "number": number, "name": format!("Step-{number}"), "play": "Prepare", "handler": false, "source": "site.yml:1", "hosts": hosts })
    };
    let counts = json!({ "ok": tasks, "changed": tasks, "failed": 0, "skipped": 0, "unreachable": 0, "ignored": 0, "rescued": 0 });
    let mut report = json!({
        "version": 1, "mode": "plan", "playbook": "site.yml", "interrupted": false, "warnings": [],
        "run": { "id": "1", "user": "ops", "machine": "desk", "enlist": "0", "started": "2026-01-01T00:00:00Z" },
        "reach": {
            "new_nodes": [], "existing_hosts": ["node0"], "cluster": [], "controller": [],
            "alerts": [{ "concern": "restart", "what": "restart dnsmasq", "task": "1. Step-1", "hosts": ["node0"] }],
        },
        "stats": names().map(|(_, name)| (name, counts.clone())).collect::<Map<_, _>>(),
    });
    report["tasks"] = (1..=tasks).map(task).collect();
    report
}

/// Each host's own name, but for one odd line on `node42`.
pub fn own_name(host: usize, task: usize) -> String {
    if (host, task) == (42, 3) { "mtu=9000".into() } else { format!("name=node{host}") }
}

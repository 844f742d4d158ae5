use serde_json::{Value, json};

use super::Summary;
use crate::report::results::Diffs;
use crate::report::{Report, text};

const SHIPPED: &str = "(shipped) dns-client/template.yml:1";

/// A task of the template `dns-client` on the host `n1`.
fn task(module: &str, source: &str, item: Value) -> Value {
    let result = json!({
        "status": item["status"], "certainty": "definite", "started": 60, "seconds": 5, "items": [item],
    });
    json!({
        "number": 1, "name": format!("Run {module}"), "play": "Join", "template": "dns-client",
        "module": module, "handler": false, "source": source, "hosts": { "n1": result },
    })
}

fn report(mode: &str, tasks: &[Value]) -> Report {
    let steps = json!([{ "kind": "play", "hosts": ["n1"] }, { "template": "node-ready" }]);
    let document = json!({
        "version": 1, "mode": mode, "playbook": "(shipped) scaleup.yml", "interrupted": false,
        "warnings": [], "stats": {}, "tasks": tasks, "graph": { "task_count": 1, "steps": steps },
    });
    Report::new(serde_json::from_value(document).unwrap(), 0)
}

fn new_file(source: &str, lines: &[&str]) -> Report {
    let added: String = lines.iter().map(|line| format!("+{line}\n")).collect();
    let unified = format!("--- /dev/null\n+++ /f\n@@ -0,0 +1,{} @@\n{added}", lines.len());
    let diffs = json!([
        { "subject": "/f", "before": "absent", "after": "a file, 0644 root:root" },
        { "subject": "/f", "unified": unified },
    ]);
    let item = json!({ "status": "changed", "summary": "write /f", "diffs": diffs });
    report("plan", &[task("template", source, item)])
}

/// The fixed lines of the template's `forwarder.conf.j2`, and then these.
fn forwarder<'a>(decided: &[&'a str]) -> Vec<&'a str> {
    [&["# Written by enlist. The upstream servers are in /u.", "no-resolv"], decided].concat()
}

#[test]
fn a_shipped_file_shows_what_was_decided_on_one_line_if_that_fits() {
    let shown = text::render(&new_file(SHIPPED, &forwarder(&["a=1", "b=2"])), false);
    assert!(shown.contains("\n    ~ write /f (new, 4 lines): a=1; b=2\n\n"), "{shown}");

    let long = "x".repeat(200);
    let shown = text::render(&new_file(SHIPPED, &forwarder(&["a=1", &long])), false);
    assert!(shown.contains(&format!("4 lines)\n        +a=1\n        +{long}\n")), "{shown}");
}

#[test]
fn a_users_file_a_replaced_template_and_verbose_output_keep_every_line() {
    let lines = forwarder(&["a=1"]);
    let verbose = Report { verbosity: 1, ..new_file(SHIPPED, &lines) };
    for (report, lines) in [
        (new_file("templates/dns-client/template.yml:1", &lines), &lines[..]),
        (verbose, &lines[..]),
        (new_file(SHIPPED, &["# Ours.", "bind-interfaces"]), &["# Ours.", "bind-interfaces"]),
    ] {
        let shown = text::render(&report, false);
        assert!(lines.iter().all(|line| shown.contains(&format!("+{line}\n"))), "{shown}");
    }
}

#[test]
fn only_an_edit_is_marked_as_uncertain() {
    for (module, is_marked) in [("lineinfile", true), ("copy", false), ("package", false)] {
        let mut task = task(module, SHIPPED, json!({ "status": "changed", "summary": "do it" }));
        task["hosts"]["n1"]["certainty"] = "expected".into();
        task["hosts"]["n1"]["after"] = 7.into();
        let shown = text::render(&report("plan", &[task]), false);
        assert_eq!(shown.contains("may still change this file"), is_marked, "{shown}");
    }
}

#[test]
fn a_run_shows_its_diffs_only_on_request() {
    let mut report = Report { shows_diffs: false, ..new_file("site.yml:1", &["a=1"]) };
    let shown = text::render(&report, false);
    assert!(shown.contains("write /f") && !shown.contains("a=1"), "{shown}");
    report.follows_plan = true;
    assert!(!text::render(&report, false).contains("write /f"));
    report.shows_diffs = true;
    assert!(text::render(&report, false).contains("+a=1"));
}

#[test]
fn a_node_counts_as_joined_only_on_evidence() {
    let with = |module, status| task(module, SHIPPED, json!({ "status": status }));
    let proof = json!({
        "status": "changed", "summary": "release the node, which passed: pod start, logs",
        "warnings": ["the DNS check was not made: it is switched off"],
    });
    let (join, found) = (with("kube_join", "changed"), with("kube_node", "ok"));
    for (tasks, text, next) in [
        (
            vec![join.clone(), found.clone(), task("kube_release", SHIPPED, proof)],
            "joined in 1m 05s; proven: pod start, logs; not checked: DNS",
            "enlist promote",
        ),
        (vec![join.clone(), found.clone()], "joined in 1m 05s; not proven", "enlist promote"),
        (vec![found.clone()], "already in the cluster, checked in 1m 05s", "enlist promote"),
        (
            vec![join.clone(), with("kube_node", "failed")],
            "join failed after 1m 05s; stopped at \"Run kube_node\"",
            "enlist doctor n1, enlist scaleup --reset-failed",
        ),
        (
            vec![join, found, with("kube_release", "failed")],
            "in the cluster, but not finished after 1m 05s; stopped at \"Run kube_release\"",
            "enlist doctor n1, enlist scaleup",
        ),
        (
            vec![with("package", "changed"), with("kube_join", "skipped")],
            "not joined",
            "enlist scaleup",
        ),
    ] {
        let applied = report("apply", &tasks);
        let summary = Summary::of(&applied, Diffs::None);
        assert_eq!((&*summary.nodes[0].text, &*summary.next.join(", ")), (text, next));
        assert!(Summary::of(&report("plan", &tasks), Diffs::None).nodes.is_empty());
    }
}

#[test]
fn a_failures_cause_is_the_line_that_tells() {
    for (stderr, line) in [
        ("checking\nthe disk is full\n", "the disk is full"),
        ("Reading lists\nE: No package x\nTry --fix-missing\n", "E: No package x"),
        (
            "error execution phase preflight: errors occurred:\n\t[ERROR Swap]: it is on\nUse --v=5\n",
            "[ERROR Swap]: it is on",
        ),
        (
            "error: timed out\nunknown flag\nkubelet.service: Main process exited, status=1\n",
            "unknown flag",
        ),
        (
            "dpkg: error processing package a (--configure):\nE: Sub-process returned an error\n",
            "dpkg: error processing package a (--configure):",
        ),
    ] {
        let item = json!({ "status": "failed", "error": "it exited", "stderr": stderr });
        let report = report("apply", &[task("command", "site.yml:1", item)]);
        let summary = Summary::of(&report, Diffs::None);
        assert_eq!(summary.failures[0].cause, format!("it exited\n{line}"));
        assert!(summary.plays.is_empty());
    }
}

#[test]
fn the_terminal_puts_the_cause_above_a_long_output() {
    let stderr = "a step\n".repeat(20) + "error: no room\nSee the manual.\n";
    let item = json!({ "status": "failed", "error": "it exited", "stderr": stderr });
    let shown = text::render(&report("apply", &[task("command", "site.yml:1", item)]), false);
    assert!(shown.contains("  failed: n1\n    cause: error: no room\n"), "{shown}");
}

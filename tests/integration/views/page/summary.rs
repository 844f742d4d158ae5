//! What the page says first.

use serde_json::json;

use super::sample::{CHECK, INSTALL, JOIN, applied};
use super::{focused_task, with_page};
use crate::views::samples::show;

#[test]
fn the_page_leads_with_the_summary_that_the_terminal_prints() {
    let report = applied(INSTALL);
    let text = show(&report, "text");
    with_page(&report, |browser| {
        let changes: Vec<_> = text.lines().filter_map(|it| it.strip_prefix("    ~ ")).collect();
        assert_eq!(changes.len(), 64, "{text}");
        assert_eq!(browser.visible("#changes li > a"), changes);

        let nodes = browser.on_screen(".nodes li");
        assert_eq!(nodes.len(), 3);
        for line in
            nodes.iter().map(|it| it.replace('\n', ": ")).chain(browser.on_screen(".nodes p"))
        {
            assert!(text.contains(&line), "no {line:?} in {text}");
        }
    });
}

#[test]
fn the_cause_of_a_failure_is_at_the_top_of_the_page_and_of_its_log() {
    const CAUSE: &str = "error: the kubelet is not healthy";
    let mut report = applied(INSTALL);
    for host in ["node2", "node10"] {
        let log: String = (1..25).map(|it| format!("[preflight] check {it} of {host}\n")).collect();
        let result = &mut report["tasks"][64]["hosts"][host];
        result["status"] = "failed".into();
        result["items"] = json!([{
            "status": "failed", "command": "kubeadm join", "error": "it exited with status 1",
            "stderr": format!("{log}{CAUSE}\nTo see more, use --v=5\n"),
        }]);
    }
    with_page(&report, |browser| {
        for (width, height) in [(1280, 800), (390, 700)] {
            browser.resize(width, height);
            let causes = browser.on_screen(".failures samp");
            assert_eq!(causes, [format!("it exited with status 1\n{CAUSE}")]);
            assert_eq!(browser.on_screen(".failures .hosts"), ["node2, node10"]);
        }
        browser.click(".failures a");
        assert_eq!(focused_task(browser), JOIN);
        assert_eq!(browser.on_screen("#t64 pre span")[0], CAUSE);
    });
}

#[test]
fn the_longest_step_is_named_and_marked() {
    // The second changes nothing.
    for task in [INSTALL, CHECK] {
        with_page(&applied(task), |browser| {
            let lead = format!("The longest step was {task}, which took 40.0s on node10.");
            assert_eq!(browser.visible("#timeline p"), [lead]);
            assert_eq!(browser.visible(".lane:has(.longest) a"), [task]);
            browser.click("#timeline p a");
            assert_eq!(browser.on_screen("article:focus .longest"), ["longest step, 40.0s"]);
        });
    }
}

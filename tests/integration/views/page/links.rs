//! Links to tasks, and the browser's history.

use serde_json::json;

use super::sample::{CHECK, FIREWALL, INSTALL, JOIN, SETTINGS, applied, scale_up};
use super::{focused_task, search, with_page};
use crate::views::samples::fleet;

#[test]
fn an_alert_is_a_link_and_its_diff_is_open() {
    let mut report = scale_up();
    // The same alert, from a task that a new node delegates to the existing host.
    let mut result = report["tasks"][0]["hosts"]["tower"].clone();
    result["items"][0]["delegate"] = "tower".into();
    let direct = report.clone();
    report["tasks"][0]["hosts"] = json!({ "node1": result });
    for report in [direct, report] {
        with_page(&report, |browser| {
            assert!(browser.visible("#t0 pre")[0].contains("--dport 53"));
            assert!(browser.visible("#t0 summary")[0].ends_with("alert: firewall"));
            assert!(browser.visible("#t63 pre").is_empty(), "a routine diff as long is closed");

            browser.click("#t0 summary");
            browser.click(".alerts a");
            assert_eq!(focused_task(browser), FIREWALL);
            assert_eq!(browser.on_screen("#t0 pre .added")[0], "+line 1");
        });
    }
}

#[test]
fn each_kind_of_link_reaches_a_task_that_the_search_hides() {
    with_page(&applied(INSTALL), |browser| {
        for (link, task) in [
            (".alerts a", FIREWALL),
            (".reach [href='#t64']", JOIN),
            ("#changes [href='#t64']", JOIN),
            ("#timeline p a", INSTALL),
            (".lane [href='#t61']", INSTALL),
            (".graph [href='#t62']", CHECK),
            ("#grid tbody tr:not([hidden]) td:nth-of-type(62)", INSTALL),
        ] {
            search(browser, "systemdcgroup");
            assert_eq!(browser.visible("article h4"), [SETTINGS]);
            browser.click(link);
            assert_eq!(focused_task(browser), task, "{link}");
            assert_eq!(browser.value("document.querySelector('#search').value"), "");
        }
    });
}

#[test]
fn a_cell_opens_the_result_of_its_own_host() {
    let mut report = fleet(60, 2, |host, _| format!("mtu={}", 1000 + host));
    report["tasks"][0]["hosts"]["node59"]["status"] = "ignored".into();
    with_page(&report, |browser| {
        browser.click("#grid td.ignored + td");
        assert_eq!(focused_task(browser), "", "the task's title is far above");
        assert!(browser.on_screen("#t1 .added").contains(&"+mtu=1059".to_owned()));
    });
}

#[test]
fn the_search_box_and_the_list_agree_after_back_and_after_a_reload() {
    with_page(&scale_up(), |browser| {
        let assert_is_filtered = |browser: &mut super::Browser| {
            assert_eq!(browser.value("document.querySelector('#search').value"), "systemdcgroup");
            assert_eq!(browser.visible("article h4"), [SETTINGS]);
            assert_eq!(browser.visible("article mark"), ["SystemdCgroup"]);
        };
        search(browser, "systemdcgroup");
        browser.click(".graph [href='#t61']");
        assert_eq!(browser.visible("article h4").len(), 64);
        browser.back();
        assert_is_filtered(browser);

        browser.leave();
        browser.back();
        assert_is_filtered(browser);

        browser.reload();
        assert_is_filtered(browser);

        search(browser, "");
        browser.click("#show-skipped");
        browser.reload();
        assert_eq!(browser.visible("#show-skipped:checked").len(), 1);
        assert_eq!(browser.visible("article h4").len(), 64 + 145);
    });
}

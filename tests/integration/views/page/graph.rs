//! The diagram of the tasks' order, with the mouse and with the keyboard.

use super::sample::{CHECK, FIREWALL, INSTALL, JOIN, SETTINGS, scale_up};
use super::{focused_task, with_page};

#[test]
fn a_click_anywhere_in_a_box_leads_to_a_task() {
    for mode in ["plan", "offline"] {
        let mut report = scale_up();
        report["mode"] = mode.into();
        with_page(&report, |browser| {
            let runtime = ".graph .box:has([href='#t61']) > rect";
            for (selector, across, down, task) in [
                (runtime, 0.5, 0.1, INSTALL),
                (runtime, 0.98, 0.6, CHECK),
                (runtime, 0.01, 0.6, CHECK),
                (runtime, 0.9, 0.98, SETTINGS),
                (".graph .play > rect", 0.9, 0.5, FIREWALL),
                (".graph .box:has([href='#t65']) > rect", 0.9, 0.003, "okd: Old runtime 1"),
                (".graph .box:last-child > rect", 0.9, 0.5, "Reload"),
            ] {
                browser.click_at(selector, across, down);
                assert_eq!(focused_task(browser), task, "{mode}: {selector} at {across}, {down}");
            }
        });
    }
}

#[test]
fn the_keyboard_enters_the_graph_and_follows_its_links() {
    with_page(&scale_up(), |browser| {
        browser.press("g");
        browser.press("Tab");
        assert_eq!(browser.visible(".graph a:focus .line"), ["Open port 53"]);
        browser.press("Enter");
        assert_eq!(focused_task(browser), FIREWALL);

        // From a task, `g` enters the graph at that task.
        browser.click(".graph [href='#t63']");
        for key in ["g", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"] {
            browser.press(key);
        }
        assert_eq!(focused_task(browser), JOIN);

        browser.click("nav [href='#graph']");
        browser.press("Tab");
        assert_eq!(browser.visible(".graph a:focus .name"), ["Join"]);
    });
}

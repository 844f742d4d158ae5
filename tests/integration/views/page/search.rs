//! The search.

use super::sample::{CHECK, FIREWALL, INSTALL, JOIN, SETTINGS, scale_up};
use super::{search, with_page};
use crate::views::samples::fleet;

#[test]
fn the_first_match_is_on_the_screen_open_and_marked() {
    with_page(&scale_up(), |browser| {
        for (width, height) in [(1280, 800), (390, 700)] {
            browser.resize(width, height);
            // It is in the last line of a closed diff that is longer than the screen.
            search(browser, "systemdcg");
            assert_eq!(browser.on_screen("article mark"), ["SystemdCg"]);
            assert_eq!(browser.visible("#found"), ["1 task"]);

            search(browser, "");
            assert!(browser.visible("mark, #t63 pre").is_empty());

            search(browser, "nowhere");
            assert_eq!(browser.on_screen("#no-match").len(), 1);
        }
    });
}

#[test]
fn a_match_behind_more_results_is_opened_too() {
    with_page(&fleet(400, 1, |host, _| format!("mtu={}", 1000 + host)), |browser| {
        search(browser, "mtu=1399");
        assert_eq!(browser.on_screen("article mark"), ["mtu=1399"]);

        // Of many matches, the later ones are marked when they are opened.
        search(browser, "mtu");
        browser.click(".further .result:last-child summary");
        browser.press("k");
        assert_eq!(browser.visible(".result:has(:focus) mark"), ["mtu"]);
    });
}

#[test]
fn a_word_that_is_part_of_a_host_name_does_not_choose_that_host() {
    with_page(&scale_up(), |browser| {
        for words in ["runtime to", "\"runtime to\""] {
            search(browser, words);
            assert_eq!(browser.visible("article h4"), [SETTINGS]);
            assert_eq!(browser.visible("#grid tbody th").join(", "), "2× node2, node10, node1");
        }
    });
}

#[test]
fn a_host_narrows_the_list_to_its_own_changes() {
    with_page(&scale_up(), |browser| {
        search(browser, "tower");
        assert_eq!(browser.visible("article h4"), [FIREWALL]);
        assert_eq!(browser.visible("#grid tbody th"), ["tower"]);

        // Only `node2` and `node10` join.
        search(browser, "node1");
        let tasks = browser.visible("article h4");
        assert_eq!(tasks[60..], [INSTALL, SETTINGS]);
        assert_eq!(browser.visible("#grid tbody th"), ["node1"]);
        assert_eq!(browser.visible("#tasks label"), ["1 unchanged", "144 skipped"]);
        browser.click("#show-unchanged");
        assert_eq!(browser.visible("article h4")[60..], [INSTALL, CHECK, SETTINGS]);

        search(browser, "join node10");
        assert_eq!(browser.visible("article h4"), [JOIN]);
    });
}

#[test]
fn a_routine_task_is_found_if_no_other_has_the_words() {
    with_page(&scale_up(), |browser| {
        search(browser, "runtime");
        assert_eq!(browser.visible("article h4"), [INSTALL, SETTINGS]);
        search(browser, "the runtime");
        assert_eq!(browser.visible("article h4"), [INSTALL, SETTINGS]);
        search(browser, "runtime: check");
        assert_eq!(browser.on_screen("article h4"), [CHECK]);
        search(browser, "kernel");
        assert_eq!(browser.on_screen("article h4"), [CHECK]);
    });
}

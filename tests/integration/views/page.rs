//! `--format html`, in Chromium.

mod graph;
mod layout;
mod links;
mod sample;
mod search;
mod summary;

use serde_json::Value;

use super::browser::Browser;
use super::samples::{fleet, markup, own_name, saying, show};

/// Runs a test on the report's page, and checks that the page made no request and threw nothing.
fn with_page(report: &Value, test: impl FnOnce(&mut Browser)) {
    let mut browser = Browser::start();
    browser.open(&show(report, "html"));
    test(&mut browser);
    assert!(browser.incidents().is_empty(), "{:#?}", browser.incidents());
}

/// Replaces the text in the search box, one key at a time.
fn search(browser: &mut Browser, text: &str) {
    browser.click("#search");
    browser.press("Escape");
    browser.type_text(text);
}

/// Returns the title of the task that has the focus, if that is on the screen.
fn focused_task(browser: &mut Browser) -> String {
    browser.on_screen("article:focus h4").concat()
}

#[test]
fn foreign_text_stays_text_and_the_page_asks_for_nothing() {
    let report = saying(&markup("missing.png"));
    assert!(!show(&report, "text").contains(['\x1b', '\u{202e}']));
    let mut browser = Browser::start();
    browser.open(&show(&report, "html"));
    assert!(browser.visible("article pre")[0].contains("<script>ran=1</script>"));
    // The search takes the text apart to mark it, and puts it together again.
    for words in ["<img src=", "(ran=1 [\\", "onerror"] {
        search(&mut browser, words);
    }
    assert_eq!(browser.on_screen("article pre mark")[0], "onerror");
    assert_eq!(browser.value("document.querySelectorAll('img, script').length"), 2);
    assert_eq!(browser.value("document.querySelectorAll('.graph .box').length"), 3);
    assert_eq!(browser.value("typeof ran"), "undefined");
    assert!(browser.incidents().is_empty(), "{:#?}", browser.incidents());

    // Even markup that got in would not run.
    browser.value(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'ran=1'}))",
    );
    assert_eq!(browser.value("typeof ran"), "undefined");
}

#[test]
fn a_thousand_hosts_fold_and_the_keys_find_the_odd_one() {
    let page = show(&fleet(1000, 100, own_name), "html");
    assert!(page.len() < 2_000_000, "{}", page.len());
    let mut browser = Browser::start();
    browser.open(&page);
    let rows = browser.visible("#grid tbody th");
    assert!(rows[0].starts_with("998× node0"), "{rows:?}");
    assert_eq!(rows[1..], ["node7", "node42"]);
    assert_eq!(browser.visible("article h4").len(), 100);

    browser.type_text("/mtu=9");
    assert_eq!(browser.visible("article h4"), ["Step-3"]);
    browser.press("Enter");
    assert_eq!(browser.visible(":focus"), ["will change node42 unlike most hosts"]);

    // The host is behind "and 990 more", and the diff has ‹host› in place of its name.
    for words in ["node500", "name=node500"] {
        search(&mut browser, words);
        assert_eq!(browser.visible("article h4").len(), 100);
        assert_eq!(browser.on_screen("#t0 mark"), ["including node500"]);
        assert_eq!(browser.visible("#grid tbody mark"), ["including node500"]);
    }

    search(&mut browser, "");
    browser.value("document.querySelector('#grid table').focus()");
    for key in ["ArrowDown", "ArrowDown", "ArrowRight", "Enter"] {
        browser.press(key);
    }
    assert_eq!(focused_task(&mut browser), "Step-2");
    assert!(browser.incidents().is_empty(), "{:#?}", browser.incidents());
}

//! `--format html`, in Chromium.

use super::browser::Browser;
use super::samples::{fleet, markup, own_name, saying, show};

#[test]
fn foreign_text_stays_text_and_the_page_asks_for_nothing() {
    let report = saying(&markup("missing.png"));
    assert!(!show(&report, "text").contains(['\x1b', '\u{202e}']));
    let mut browser = Browser::start();
    browser.open(&show(&report, "html"));
    assert!(browser.visible("article pre")[0].contains("<script>ran=1</script>"));
    assert_eq!(browser.value("document.querySelectorAll('img, script').length"), 1);
    assert_eq!(browser.value("document.querySelectorAll('.graph .card').length"), 3);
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

    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.value(background);
    browser.press("t");
    assert_ne!(browser.value(background), light);

    "/mtu=9".split_inclusive(|_| true).for_each(|key| browser.press(key));
    assert_eq!(browser.visible("article h4"), ["3. Step-3"]);
    browser.press("Enter");
    assert_eq!(browser.visible(":focus"), ["will change node42 unlike most hosts"]);

    browser.value("document.querySelector('#grid table').focus()");
    for key in ["ArrowDown", "ArrowDown", "ArrowRight", "Enter"] {
        browser.press(key);
    }
    assert_eq!(browser.visible(":focus h4"), ["2. Step-2"]);
    assert!(browser.incidents().is_empty(), "{:#?}", browser.incidents());
}

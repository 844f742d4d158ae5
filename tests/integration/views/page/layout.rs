//! A phone's screen, the theme, and a browser without scripts.

use super::sample::{CHECK, INSTALL, applied, scale_up};
use super::{Browser, with_page};
use crate::views::samples::{fleet, own_name, show};

#[test]
fn a_phone_shows_the_host_names_and_a_search_box_of_one_size() {
    with_page(&applied(INSTALL), |browser| {
        browser.resize(390, 700);
        assert_eq!(browser.value("document.documentElement.scrollWidth <= innerWidth"), true);
        assert!(browser.visible(".lane small").contains(&"node10".to_owned()));

        browser.value("document.querySelector('#grid tbody tr td:last-child').scrollIntoView()");
        assert_eq!(browser.value("document.querySelector('#grid .scroll').scrollLeft > 300"), true);
        assert_eq!(browser.on_screen("#grid tbody .hosts"), ["node2, node10", "node1", "tower"]);

        for width in [390, 700, 1000] {
            browser.resize(width, 700);
            let size = "document.querySelector('#search').offsetWidth";
            let before = browser.value(size);
            assert!(before.as_u64().unwrap() > 280, "{before} of {width}");
            browser.click("#expand");
            browser.press("/");
            for key in ["n", "o", "x", "Escape"] {
                browser.press(key);
                assert_eq!(browser.value(size), before, "at {width} px");
            }
        }
    });
}

#[test]
fn the_theme_outlasts_a_reload() {
    with_page(&scale_up(), |browser| {
        let background = "getComputedStyle(document.body).backgroundColor";
        let light = browser.value(background);
        browser.click("#theme");
        let dark = browser.value(background);
        assert_ne!(dark, light);
        browser.reload();
        assert_eq!(browser.value(background), dark);
        browser.press("t");
        browser.reload();
        assert_eq!(browser.value(background), light);
    });
}

#[test]
fn everything_can_be_reached_without_scripts() {
    let mut browser = Browser::start();
    browser.disable_scripts();
    browser.open(&show(&scale_up(), "html"));
    assert!(browser.visible("#search, header button").is_empty());
    assert_eq!(browser.visible("article h4").len(), 64);
    browser.click(".graph [href='#t62']");
    assert_eq!(browser.on_screen("article:target h4"), [CHECK]);
    browser.click("#show-skipped");
    assert_eq!(browser.visible("article h4").len(), 65 + 145);

    browser.open(&show(&fleet(50, 4, own_name), "html"));
    assert!(!browser.visible("#t0 .hosts")[0].contains("node49"));
    browser.click("#t0 .more");
    assert!(browser.visible("#t0 .hosts")[0].contains("node49"));
}

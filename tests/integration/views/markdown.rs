//! `--format markdown`, read by a parser of GitHub's dialect.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::json;

use super::samples::{fleet, markup, own_name, saying, show};

/// The document with all that stands in code taken out.
fn outside_code(markdown: &str) -> String {
    let options = Options::ENABLE_GFM | Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut is_in_block = false;
    let events = Parser::new_ext(markdown, options).filter(|event| {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_block = false,
            _ => {}
        }
        !is_in_block
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    fancy_regex::Regex::new("<code>[^<\n]*</code>").unwrap().replace_all(&html, "").into_owned()
}

#[test]
fn foreign_text_stands_only_in_code() {
    let markdown = show(&saying(&markup("http://example.test/EVIL")), "markdown");
    assert_eq!(outside_code(&markdown), outside_code(&show(&saying("plain"), "markdown")));
    assert!(markdown.contains("@EVIL") && !markdown.contains(['\u{202e}', '\x1b', '\r']));
    assert!(!markdown.contains(&"`".repeat(40)));
}

#[test]
fn the_same_change_is_folded_and_the_odd_host_comes_first() {
    let markdown = show(&fleet(50, 4, own_name), "markdown");
    let at = |text| markdown.find(text).unwrap_or_else(|| panic!("no {text} in {markdown}"));
    assert!(at("> - **restart** on `node0`") < at("! the disk is full"));
    assert!(at("! the disk is full") < at("Step-2"));
    assert!(at("<code>node42</code> <b>(unlike the other hosts)") < at("+mtu=9000"));
    assert_eq!(markdown.matches("+name=‹host›").count(), 4);
    assert!(!markdown.contains("Cut to fit"));
}

#[test]
fn a_large_plan_fits_a_comment_and_loses_its_alerts_and_failures_last() {
    let mut report = fleet(100, 30, |host, task| format!("é{}", host * task));
    let markdown = show(&report, "markdown");
    assert!((60_000..=65_536).contains(&markdown.len()), "{}", markdown.len());
    let shown = markdown.matches("<b>will change</b>").count();
    assert!(markdown.contains(&format!("Left out: {} results", 2999 - shown)), "{markdown}");
    assert!(markdown.contains("restart dnsmasq") && markdown.contains("! the disk is full"));

    report["reach"]["alerts"] = json!(vec![&report["reach"]["alerts"][0]; 5000]);
    let markdown = show(&report, "markdown");
    let shown = markdown.matches("restart dnsmasq").count();
    assert!(markdown.len() <= 65_536 && markdown.contains("<b>failed</b>: <code>node7</code>"));
    assert!(markdown.contains(&format!("Left out: {} alerts", 5000 - shown)), "{markdown}");
}

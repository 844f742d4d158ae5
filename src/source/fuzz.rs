//! Properties of the document readers.

use proptest::prelude::*;
use serde_json::Value;

use super::{Source, toml, yaml};
use crate::fuzz::{check, json, text_like};

#[test]
fn json_is_read_as_a_json_reader_reads_it() {
    check(300, (json(), any::<bool>()), |(value, is_pretty): (Value, _)| {
        let text = if is_pretty { format!("{value:#}") } else { value.to_string() };
        let read = yaml::parse(&Source::new("a.json", &text)).map(|node| node.to_value());
        prop_assert_eq!(read.map_err(|error| error.message), Ok(value));
        Ok(())
    });
}

#[test]
fn a_mistake_in_a_document_has_a_place() {
    let samples = [
        "---\na: &x {b: [1, 0x1f, 1:30, 1.5e+3, ~], c: !unsafe '{{ d }}'}\ne:\n  <<: *x\n  f: |\n    g\n",
        "- name: \"a\\tb\" # c\n  ? k\n  : !!float 1\n- !vault >-\n  text\n",
        "[a.\"b.c\"]\nd = [1, 0o7, 1e3, {e = 'f'}]\ng = 1979-05-27\n[[h]]\ni = \"\"\"\nj\"\"\"\n",
    ];
    check(1000, text_like(&samples), |text| {
        for parse in [yaml::parse, toml::parse] {
            let read = parse(&Source::new("a", &text)).map(|node| node.to_value());
            prop_assert!(read.err().is_none_or(|error| error.span.is_some()));
        }
        Ok(())
    });
}

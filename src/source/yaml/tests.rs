//! Tests of the YAML reader.

use serde_json::json;

use super::*;

fn read(text: &str) -> Result<Node, InputError> {
    parse(&Source::new("test.yml", text))
}

#[test]
fn scalars_are_typed_as_in_ansible() {
    let node = read("[yes, Off, y, n, 0755, 12, 1.5, 1e3, '1', ~, \"no\"]").unwrap();
    let expected = json!([true, false, "y", "n", "0755", 12, 1.5, "1e3", "1", null, "no"]);
    assert_eq!(node.to_value(), expected);
}

#[test]
fn values_know_their_place_in_a_file_saved_on_windows() {
    let node = read("\u{feff}# é\r\na: 1\r\nb:\r\n  - 3.10\r\n  - |\r\n    x\r\n").unwrap();
    let items = node.get("b").unwrap().list("b").unwrap();
    assert_eq!((items[0].span.line(), items[0].text("it").unwrap()), (4, "3.10"));
    assert_eq!(items[1].as_text(), Some("x\n"));
}

#[test]
fn anchors_and_merge_keys_are_resolved() {
    let node = read("a: &base {x: 1.10, y: 2}\nb: {<<: *base, y: 3}\nc: *base").unwrap();
    assert_eq!(node.get("b").unwrap().to_value(), json!({"x": 1.1, "y": 3}));
    assert_eq!(node.get("c").unwrap().get("x").unwrap().text("x").unwrap(), "1.10");
}

#[test]
fn an_empty_file_is_null() {
    assert!(read("# nothing\n").unwrap().is_null());
}

#[test]
fn common_mistakes_name_their_cause() {
    for (text, line, hint) in [
        ("a: 1\nb: {{ x }}\n", 2, "needs quotes"),
        ("a: 1\nb: {{ x }}/y\n", 2, "needs quotes"),
        ("a:\n\tb: 1\n", 2, "has a tab"),
        ("- a: b\n\tc: 1\n", 1, "next line has a tab"),
        ("a:\n\u{a0}\u{a0}b: 1\n", 2, "no-break space"),
        ("a:\n  b:\u{a0}1\n", 2, "no-break space"),
        ("a:\n  -\u{a0}b\n", 2, "no-break space"),
        ("a: 1\n---\nb: 2\n", 3, "second `---`"),
        ("a: 1\nb: !Ref c\n", 2, "!vault"),
        ("a: &a\n  b: *a\n", 2, "end before"),
    ] {
        let error = read(text).unwrap_err();
        assert_eq!(error.span.as_ref().unwrap().line(), line, "{error:?}");
        assert!(error.hint.as_ref().unwrap().contains(hint), "{error:?}");
    }
}

#[test]
fn a_repeated_key_is_refused() {
    assert!(read("a: 1\na: 2\n").is_err());
}

#[test]
fn where_a_repeated_key_is_allowed_the_last_is_used() {
    let (node, repeats) = parse_with_repeats(&Source::new("t.yml", "a: 1\na: 2\n")).unwrap();
    assert_eq!(node.to_value(), json!({"a": 2}));
    assert_eq!(repeats[0].span.as_ref().unwrap().line(), 2);
}

#[test]
fn nesting_and_aliases_have_limits() {
    let deep = format!("{}{}", "[".repeat(101), "]".repeat(101));
    assert!(read(&deep).unwrap_err().message.contains("100 deep"));
    let chain = |items: usize, levels: usize| {
        let level = |at: usize| format!("- &a{} [{}]\n", at + 1, format!("*a{at},").repeat(items));
        read(&format!("- &a0 x\n{}", (0..levels).map(level).collect::<String>())).unwrap_err()
    };
    assert!(chain(1, 200).message.contains("100 deep"));
    assert!(chain(9, 20).message.contains("5000000 values"));
}

#[test]
fn json_has_its_own_numbers_and_escapes() {
    let node = read("{\n\t\"a\": [1e3, \"\\ud83d\\ude00\\/\"]}").unwrap();
    assert_eq!(node.to_value(), json!({"a": [1000.0, "😀/"]}));
}

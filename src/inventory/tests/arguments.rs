//! `key=value` words and `-e`.

use serde_json::{Value, json};

use super::assert_error;
use crate::inventory::{ExtraVars, split_key_values};

#[test]
fn words_hold_together_across_quotes_and_jinja() {
    let text = " echo  a=\"x y\" {{ b | f('c d') }}\n{% if e %}f{% endif %} \\\n é";
    let words = split_key_values(text).unwrap();
    let words: Vec<&str> = words.into_iter().map(|word| &text[word.range]).collect();
    assert_eq!(words, ["echo", "a=\"x y\"", "{{ b | f('c d') }}", "{% if e %}f{% endif %}", "é"]);
}

#[test]
fn values_are_those_that_ansible_reads() {
    for (text, expected) in [
        ("k=", Some("")),
        ("k=a=b", Some("a=b")),
        ("k='a \"b\"'", Some("a \"b\"")),
        (r#"k="a \" b""#, Some("a \" b")),
        (r"k=a\nb\x41\u00e9", Some("a\nbAé")),
        (r"k=^\s*\d\\", Some(r"^\s*\d\")),
        ("k={{ x | f('a b') }}", Some("{{ x | f('a b') }}")),
        ("k='{\"a\":{\"b\":1}}'", Some("{\"a\":{\"b\":1}}")),
        ("=k", None),
        (r"k\=v", None),
    ] {
        let pairs: Vec<_> = split_key_values(text).unwrap().into_iter().map(|w| w.pair).collect();
        assert_eq!(pairs, [expected.map(|value| ("k".to_owned(), value.to_owned()))], "{text}");
    }
}

#[test]
fn every_form_of_extra_variables_is_read_and_the_later_wins() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        format!("@{}", folder.path().join(name).display())
    };
    let variables = ExtraVars::parse(&[
        "a=1 b=\"x y\" c=old".to_owned(),
        "{\"c\":1}".to_owned(),
        "{d: [yes]}".to_owned(),
        String::new(),
        file("v.yml", "e: 2"),
        file("v.json", "{\n\t\"f\": null\n}"),
        file("v.toml", "g = 3"),
    ])
    .unwrap();
    let value = |name| (name, variables.get(name).unwrap().to_value());
    let expected = json!({ "a": "1", "b": "x y", "c": 1, "d": [true], "e": 2, "f": null, "g": 3 });
    assert_eq!(variables.names().map(value).collect::<Value>(), expected);
}

#[test]
fn mistakes_in_extra_variables_point_into_the_argument() {
    for (argument, place, says) in [
        ("a=hello world", "world", "quote a value with spaces"),
        ("vars.yml", "vars.yml", "-e @file"),
        ("a.b=1", "a.b=1", "variable name"),
        ("a='b", "a='b", "a `'` is never closed"),
        ("a={{ b", "a={{ b", "a `{{` is never closed"),
        ("{a=1}", "a=1", "without a value"),
    ] {
        let errors = ExtraVars::parse(&[argument.to_owned()]).unwrap_err();
        assert_error(&errors.all()[0], place, says);
        assert_eq!(errors.all()[0].span.as_ref().unwrap().source().name(), "-e");
    }
    let errors = ExtraVars::parse(&["[1]".to_owned(), "@absent.yml".to_owned()]).unwrap_err();
    assert!(errors.all()[0].message.contains("must be a map"));
    assert!(errors.all()[1].message.contains("cannot read absent.yml"));
}

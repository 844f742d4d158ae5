//! What holds for any input, and that none causes a panic.

use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::Value;

use super::{Inventory, Source, cluster, read, select};
use crate::fuzz::{check, json, text_like, text_of};
use crate::inventory::config::Config;
use crate::inventory::split_key_values;

const INI: &str = "lone:2222 a=1 # note
[web]
n[01:03].test b=\"[1, 'x', {'k': (0x1f, -2.5e3, None)}]\" c='d e' f=g\\ h
[2001:db8::1]:22
[web:vars]
labels={'zone': r'a\\b', \"n\": 1_000, 's': {1, 2}}
text=u'\\u00e9\\101' 'more'
ansible_group_priority=5
[site:children]
web ; note
";
const YAML: &str =
    "all:\n  vars: {a: 1}\n  children:\n    web:\n      hosts:\n        n[a:c]: {b: [2]}\n";
const TOML: &str =
    "[web]\nchildren = ['db']\nvars.a = 1\n[db.hosts.\"n[1:5:2].test\"]\nb = {c = 2}\n";

#[test]
fn a_pattern_selects_known_hosts_once_or_has_a_hint() {
    let inventory = cluster();
    let patterns =
        text_of("workers|cp1|*|?|~|!|&|:|,| |[|]|[0]|[-9]|[1:]|-|(|\\|é|9223372036854775808");
    check(500, patterns, |text| {
        match select(&inventory, &text) {
            Ok(hosts) => {
                prop_assert!(hosts.iter().all(|id| id.index() < inventory.hosts().count()));
                prop_assert_eq!(BTreeSet::from_iter(&hosts).len(), hosts.len());
            }
            Err(error) => prop_assert!(error.span.is_some() && error.hint.is_some()),
        }
        Ok(())
    });
}

#[test]
fn terms_combine_as_sets_do() {
    let inventory = cluster();
    let term =
        || prop::sample::select(vec!["all", "workers", "cp1", "*1", "all[1:]", "~.*2", "all[-1]"]);
    let set = |text: &str| BTreeSet::from_iter(select(&inventory, text).unwrap());
    check(60, (term(), term(), term(), term()), |(a, b, both, without)| {
        let expected = &(&(&set(a) | &set(b)) & &set(both)) - &set(without);
        prop_assert_eq!(&set(&format!("{a}:{b}:&{both}:!{without}")), &expected);
        prop_assert_eq!(&set(&format!("!{without},{b},&{both},{a}")), &expected);
        Ok(())
    });
}

#[test]
fn a_host_entry_survives_conversion_or_has_a_hint() {
    let entries = text_of("n|Z|0|22|:|::|[|]|[1:3]|[a:c]|[00:|9]|-|.|é|18446744073709551615");
    check(1000, entries, |entry| {
        match read(&format!("g.hosts = ['{entry}']")) {
            Ok(inventory) => {
                let again = read(&inventory.to_toml().unwrap()).unwrap();
                prop_assert_eq!(again.to_list_json(None), inventory.to_list_json(None));
            }
            Err(errors) => prop_assert!(errors.all().iter().all(|error| error.hint.is_some())),
        }
        Ok(())
    });
}

#[test]
fn a_range_counts_as_python_s_does() {
    check(200, (0..60_u32, 0..39_u32, 1..9_usize, 1..4_usize), |(first, more, step, width)| {
        let last = first + more;
        let inventory =
            read(&format!("g.hosts = ['n[{first:0width$}:{last:0width$}:{step}]x']")).unwrap();
        let names: Vec<_> = inventory.hosts().map(|host| inventory.name(host)).collect();
        let expected = (first..=last).step_by(step).map(|at| format!("n{at:0width$}x"));
        prop_assert_eq!(names, expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn any_ini_is_read_or_has_a_place_and_a_hint() {
    let start = text_of("h a=|[g:vars]\na=|[g]\n|[g:children]\n|[|]|:|\r|\n");
    let rest =
        text_of("'|\"|\\|[|]|{|}|(|)|,|:|=| |\t|#|-|0|1|_|.|e|0x|r|True|é|\u{a0}|\\7|\\u|\n");
    let texts = prop_oneof![3 => (start, rest).prop_map(|(a, b)| a + &b), 1 => text_like(&[INI])];
    check(1500, texts, |text| {
        match Inventory::from_text(&Source::new("hosts.ini", &text)) {
            Ok(inventory) => prop_assert!(inventory.to_list_json(None)["all"].is_object()),
            Err(errors) => {
                prop_assert!(errors.all().iter().all(|it| it.span.is_some() && it.hint.is_some()));
            }
        }
        Ok(())
    });
}

#[test]
fn a_mistake_in_the_other_formats_has_a_place() {
    let config =
        "[defaults]\ninventory = a,\n  b ; note\nforks: 9\n[ssh_connection]\nssh_args=-o A=b\n";
    check(600, text_like(&[YAML, TOML, config]), |text| {
        for name in ["hosts.yml", "hosts.toml"] {
            let errors = Inventory::from_text(&Source::new(name, &text)).err().unwrap_or_default();
            prop_assert!(errors.all().iter().all(|error| error.span.is_some()));
        }
        let read = Config::default().read(&Source::new("ansible.cfg", &text), "".as_ref());
        prop_assert!(read.err().is_none_or(|error| error.span.is_some() && error.hint.is_some()));
        Ok(())
    });
}

fn python(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(python)).join(", ")),
        Value::Object(map) => {
            let pairs =
                map.iter().map(|(key, item)| format!("{}: {},", Value::from(&**key), python(item)));
            format!("{{{}}}", pairs.collect::<String>())
        }
        _ => value.to_string(),
    }
}

#[test]
fn a_python_literal_reads_back_from_a_section_and_through_a_host_s_quoting() {
    check(400, json(), |value| {
        let literal = python(&value);
        let word = shlex::try_quote(&literal)?;
        let text = format!("h on_host={word}\n[all:vars]\nin_section = {literal}\n");
        let inventory = Inventory::from_text(&Source::new("hosts.ini", &text)).unwrap();
        for name in ["on_host", "in_section"] {
            let read = inventory.variable(inventory.find("h").unwrap(), name).unwrap();
            prop_assert_eq!(&read.to_value(), &value);
        }
        Ok(())
    });
}

#[test]
fn words_lose_nothing_but_separators() {
    check(2000, text_of("a|=| |\n|'|\"|\\|{{|}}|{%|%}|{#|#}|\\x|\\U|ffff|d800|é"), |text| {
        if let Ok(words) = split_key_values(&text) {
            let kept: String = words.into_iter().map(|word| &text[word.range]).collect();
            let separators = [' ', '\n', '\\'];
            prop_assert_eq!(kept.replace(separators, ""), text.replace(separators, ""));
        }
        Ok(())
    });
}

#[test]
fn quoted_pairs_read_back() {
    let pair = (text_of("k|_|1").prop_map(|key| key + "k"), text_of("a|é| |=|'|\n|#|{{ b }}"));
    check(500, prop::collection::vec(pair, 0..4), |pairs| {
        let text: String = pairs.iter().map(|(key, value)| format!("{key}=\"{value}\" ")).collect();
        let words = split_key_values(&text).map_err(TestCaseError::fail)?;
        prop_assert_eq!(words.into_iter().filter_map(|word| word.pair).collect::<Vec<_>>(), pairs);
        Ok(())
    });
}

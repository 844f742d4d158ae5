//! What holds for any input, and that none causes a panic.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Inventory, Source, cluster, read, select};
use crate::inventory::split_key_values;

/// Text joined from pieces of syntax, which reaches further than random characters do.
fn text_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop::sample::select(pieces.split('|').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_pattern_selects_known_hosts_or_has_a_hint(
        text in text_of("workers|cp1|*|?|~|!|&|:|,| |[|]|[0]|[-9]|[1:]|-|(|\\|é|9223372036854775808"),
    ) {
        let inventory = cluster();
        match select(&inventory, &text) {
            Ok(hosts) => prop_assert!(hosts.iter().all(|id| id.index() < inventory.host_count())),
            Err(error) => prop_assert!(error.span.is_some() && error.hint.is_some()),
        }
    }

    #[test]
    fn a_host_entry_survives_conversion_or_has_a_hint(
        entry in text_of("n|Z|0|22|:|::|[|]|[1:3]|[a:c]|[00:|9]|-|.|é|18446744073709551615"),
    ) {
        match read(&format!("g.hosts = ['{entry}']")) {
            Ok(inventory) => {
                let again = read(&inventory.to_toml().unwrap()).unwrap();
                prop_assert_eq!(again.to_list_json(None), inventory.to_list_json(None));
            }
            Err(errors) => prop_assert!(errors.all().iter().all(|error| error.hint.is_some())),
        }
    }

    #[test]
    fn any_ini_is_read_or_has_a_place_and_a_hint(
        start in text_of("h a=|[g:vars]\na=|[g]\n|[g:children]\n|[|]|:|\r|\n"),
        rest in text_of("'|\"|\\|[|]|{|}|(|)|,|:|=| |\t|#|-|0|1|_|.|e|0x|r|True|é|\u{a0}|\\7|\\u|\n"),
    ) {
        match Inventory::from_text(&Source::new("hosts.ini", &(start + &rest))) {
            Ok(inventory) => prop_assert!(inventory.to_list_json(None)["all"].is_object()),
            Err(errors) => {
                prop_assert!(errors.all().iter().all(|it| it.span.is_some() && it.hint.is_some()));
            }
        }
    }

    #[test]
    fn words_lose_nothing_but_separators(
        text in text_of("a|=| |\n|'|\"|\\|{{|}}|{%|%}|{#|#}|\\x|\\U|ffff|d800|é"),
    ) {
        if let Ok(words) = split_key_values(&text) {
            let kept: String = words.into_iter().map(|word| &text[word.range]).collect();
            let separators = [' ', '\n', '\\'];
            prop_assert_eq!(kept.replace(separators, ""), text.replace(separators, ""));
        }
    }
}

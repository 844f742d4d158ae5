//! Properties of the scanning and lowering of templates, and of the filters behind them.

use proptest::prelude::*;
use proptest::sample::select;

use super::super::call::Family;
use super::super::value::Repr;
use super::*;
use crate::fuzz::{self, text_like, text_of};

#[test]
fn an_error_lies_in_its_template_and_a_check_finds_every_syntax_error() {
    let lines = include_str!("language.txt").lines().chain(include_str!("filters.txt").lines());
    let samples = lines.filter_map(|line| line.split_once("  =>  "));
    let mut samples: Vec<String> = samples.map(|(source, _)| source.replace('␤', "\n")).collect();
    samples.push("#jinja2: variable_start_string: '[%', trim_blocks: False\n[% n }}".into());
    fuzz::check(1000, text_like(&samples), |source| {
        let result = template(&source);
        for error in [result.clone().err(), render_file(&source, context()).err()].iter().flatten()
        {
            prop_assert!(error.range.clone().is_none_or(|range| source.get(range).is_some()));
        }
        if is_template(&source) {
            let is_malformed = result.is_err_and(|error| error.kind == ErrorKind::Syntax);
            prop_assert_eq!(check(&source, Syntax::Template).is_err(), is_malformed);
        }
        Ok(())
    });
}

#[test]
fn any_filter_or_test_bears_any_arguments() {
    let operands = "n;s;nil;l;m;users;nope;omit;true;0;-1;0.5;2**63;-2**63;1e308;'';'é';'%s';'(a)|';\
        '\\\\1';'a.b';'name';'upper';'eq';[];{};[l, [nope]];[nil, 'a', 1];(1, 2);range(3);range";
    let operand = || select(operands.split(';').collect::<Vec<_>>());
    let named = |sign, family: Family| family.names().into_iter().map(move |name| (sign, name));
    let names: Vec<_> = named("|", Family::Filter).chain(named("is", Family::Test)).collect();
    let calls = (operand(), select(names), prop::collection::vec(operand(), 0..4));
    fuzz::check(1500, calls, |(input, (sign, name), arguments)| {
        let source = format!("{{{{ ({input}) {sign} {name}({}) }}}}", arguments.join(", "));
        prop_assert!(template(&source).err().is_none_or(|error| !error.message.is_empty()));
        Ok(())
    });
}

#[test]
fn lowering_keeps_what_the_engine_alone_computes() {
    let leaf = select(vec!["n", "0", "7", "l[1]", "m.a.b", "l | length", "users[0].uid"]);
    let expressions = leaf.prop_map(String::from).prop_recursive(4, 16, 3, |inner| {
        let forms = "(A + B);(A - B);(A * B);(A and B);(A or B);(A if B < C else C);[A, B][-1];\
            {'k': A}.k;(A if B in [C] else -C);(A if not B >= C else B);(A ~ B) | length";
        let form = select(forms.split(';').collect::<Vec<_>>());
        (form, inner.clone(), inner.clone(), inner).prop_map(|(form, a, b, c)| {
            let [a, b, c] = [a, b, c].map(|part| format!("({part})"));
            form.replace('A', &a).replace('B', &b).replace('C', &c)
        })
    });
    let engine = minijinja::Environment::new();
    fuzz::check(200, expressions, |source| {
        let plain = engine.compile_expression_owned(source.clone())?.eval(context())?;
        prop_assert_eq!(evaluate(&source, Syntax::Expression, context())?, to_json(&plain)?);
        Ok(())
    });
}

#[test]
fn a_backslash_in_a_playbook_s_string_is_itself() {
    fuzz::check(300, text_of(r#"a|é| |\u|\1|\n|\\|\x4|"|}}|{%|#}"#), |text| {
        let joined = template(&format!("é{{{{ '{text}' ~ '{text}' }}}}"))?;
        prop_assert_eq!(joined, format!("é{text}{text}"));
        Ok(())
    });
}

#[test]
fn a_value_survives_being_written_and_read() {
    fuzz::check(150, fuzz::json(), |value| {
        let trips = ["to_json | from_json", "to_yaml | from_yaml", "to_nice_yaml | from_yaml"];
        for source in
            trips.map(|trip| format!("v | {trip}")).into_iter().chain([Repr(&value).to_string()])
        {
            let read = evaluate(&source, Syntax::Expression, to_jinja(&json!({ "v": value })))?;
            prop_assert_eq!(&read, &value, "{}", source);
        }
        Ok(())
    });
}

//! Tests of the public interface.
//!
//! The `.txt` files hold `template  =>  result` lines, in which `␤` is a newline.
//! Each result is what ansible-core 2.19 gave for the template as the `msg` of a `debug` task, with
//! the variables of `context`.

mod fuzz;

use std::sync::{Arc, Mutex};

use minijinja::value::Object;
use serde_json::{Value as Json, json};

use super::*;

fn context() -> Value {
    to_jinja(&json!({
        "n": 3,
        "s": "Hello World",
        "nil": null,
        "l": [3, 1, 2],
        "m": {"a": {"b": 1}, "c": "x"},
        "users": [{"name": "ann", "uid": 2, "admin": true}, {"name": "bob", "uid": 1}],
        "ok": {"changed": true, "failed": false},
    }))
}

fn template(source: &str) -> Result<Json, JinjaError> {
    evaluate(source, Syntax::Template, context())
}

fn marked<'s>(source: &'s str, error: &JinjaError) -> &'s str {
    &source[error.range.clone().unwrap()]
}

#[test]
fn results_are_those_of_ansible() {
    let lines = include_str!("language.txt").lines().chain(include_str!("filters.txt").lines());
    let lines = lines.chain(include_str!("collections.txt").lines());
    let mut wrong = Vec::new();
    for line in lines.filter(|line| !line.starts_with("# ")) {
        let (source, expected) = line.split_once("  =>  ").unwrap();
        let result = template(&source.replace('␤', "\n"));
        let agrees = match &result {
            Ok(value) => serde_json::from_str::<Json>(expected).is_ok_and(|json| json == *value),
            Err(JinjaError { kind: ErrorKind::Undefined { .. }, .. }) => expected == "undefined",
            Err(_) => expected == "error",
        };
        if !agrees {
            wrong.push(format!("{line}\n    got {:?}", result.map(|value| value.to_string())));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn documented_differences() {
    for (source, expected) in [
        ("{% set x %}{{ l }}{% endset %}{{ x }}", json!("[3, 1, 2]")),
        ("{{ 'a' if false }}", json!("")),
        (
            "{% macro f(d) %}{{ d.update(a=2) }}{% endmacro %}{% set d = {} %}{{ f(d) }}a={{ d.a }}",
            json!("a=2"),
        ),
        ("{{ l | union([5, 1]) }}", json!([3, 1, 2, 5])),
        ("x{{ {1: 2} }}", json!("x{'1': 2}")),
        ("{{ 'ab' | regex_replace('a??', '-') }}", json!("-a-b-")),
        ("{{ 'a\nb' | to_yaml }}", json!("\"a\\nb\"\n")),
    ] {
        assert_eq!(template(source).unwrap(), expected, "{source}");
    }
}

#[test]
fn deep_values_are_refused() {
    for deeper in ["[ns.x]", "{'a': ns.x}", "dict(a=ns.x)", "[ns.x] | batch(1)"] {
        let source = "{% set ns = namespace(x=1) %}{% for i in range(99999) %}{% set ns.x = ";
        let error = template(&[source, deeper, " %}{% endfor %}"].concat()).unwrap_err();
        assert!(error.message.contains("nested"), "{deeper}: {error:?}");
    }
    let source = "{% set ns = namespace(x=[]) %}{% for i in range(300) %}\
                  {% set ns.x = ns.x + [i] %}{% endfor %}{{ ns.x | length }}";
    assert_eq!(template(source).unwrap(), 300);
}

#[test]
fn conditions_and_files_read_escapes() {
    let condition = r"'a\nb' | length == 3 and 'ab' | regex_replace('(a)', '\\1\\1') == 'aab'";
    assert_eq!(evaluate(condition, Syntax::Expression, context()).unwrap(), true);
    assert_eq!(render_file(r"{{ 'a\tb' }}", context()).unwrap(), "a\tb");
}

#[test]
fn files_are_text() {
    for (source, expected) in [
        ("", ""),
        ("{{ l }}\n", "[3, 1, 2]\n"),
        ("{{ nil }}\n", ""),
        ("a\r\nb\r\n", "a\r\nb\r\n"),
        ("a\r\n{{ n }}\r\n", "a\n3\n"),
        ("{% if true %}\na\n{% endif %}\n", "a\n"),
        ("{% if true %}a{% endif %}\n\n", "a\n\n"),
        ("#jinja2: trim_blocks:False\n{% if true %}\na{% endif %}", "\na"),
        ("#jinja2:variable_start_string:'[%', variable_end_string:'%]'\n{{ [% n %] }}", "{{ 3 }}"),
    ] {
        assert_eq!(render_file(source, context()).unwrap(), expected, "{source}");
    }
}

#[test]
fn an_undefined_error_names_the_first_missing_step() {
    for (source, name) in [
        ("é {{ nope.a.b }}", "nope"),
        ("{{ 1 +\n m.a['z'].y }}", "m.a['z']"),
        ("{{ [1, m.a.z | lower] }}", "m.a.z"),
        (r"{{ '\x' ~ m[nope] }}", "nope"),
        ("{{ m.z.y | mandatory }}", "m.z"),
        ("#jinja2: trim_blocks: False\n{% set x = nope %}{{ x }}", "nope"),
    ] {
        let error = template(source).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Undefined { name: Some(name.into()) }, "{source}");
        assert_eq!(marked(source, &error), name);
    }
    let source = "{{ users | map(attribute='z') | list }}";
    assert_eq!(marked(source, &template(source).unwrap_err()), "map(attribute='z')");
}

#[test]
fn check_points_at_mistakes() {
    for (source, part, advice) in [
        ("{{ a | defualt(1) }}", "defualt(1)", "`default`"),
        ("{% if a %}{{ a is defind }}{% endif %}", "defind", "`defined`"),
        ("{{ a | map('uper') }}", "'uper'", "`upper`"),
        ("{{ a | selectattr('b', 'mach', 'c') }}", "'mach'", "`match`"),
        ("{{ rnage(3) }}", "rnage", "`range`"),
        ("{{ lookup('pipes', 'id') }}", "'pipes'", "`pipe`"),
        ("{{ 9 | urlize }}", "urlize", "docs/reference/jinja.md"),
        ("#jinja2: trim_block: True\n", "#jinja2: trim_block: True", "`trim_blocks`"),
    ] {
        let error = check(source, Syntax::Template).unwrap_err();
        assert_eq!(marked(source, &error), part);
        assert!(error.hint.unwrap().contains(advice), "{source}");
    }
    for source in [
        "{{ a",
        "{{ a b }}",
        "{% if a %}",
        "{% if a %}{% extends 'a' %}{% endif %}",
        "{{ 'é }}",
        "{# a",
    ] {
        assert_eq!(check(source, Syntax::Template).unwrap_err().kind, ErrorKind::Syntax);
    }
    assert!(check("{{ a }}", Syntax::Expression).unwrap_err().hint.unwrap().contains("without"));
    check("a.b is defined and c | ansible.builtin.bool", Syntax::Expression).unwrap();
}

#[test]
fn required_variables_are_only_the_certain_ones() {
    for (source, expected) in [
        ("{{ a.b[c] | replace(d, 1) }} {{ a }} {{ [e, {'k': f}] }}", "a c d e f"),
        ("{{ a.b | lower | default(c) }} {{ d is defined }} {{ e is not defined }}", ""),
        ("{{ (a + 1) | default(2) }} {{ b and c or d }} {{ e if f else g }}", "a b f"),
        ("{% if a %}{{ b }}{% elif c %}{% endif %}{% for x in d %}{{ e }}{% endfor %}", "a d"),
        ("{% set x = a %}{{ x | d(1) }} {{ range(b) }} {{ omit }}", "b"),
        ("{{ a | ternary(b, c) }} {{ [d, e] | select('defined') }} {{ f | mandatory }}", "a f"),
        ("{% macro f(x) %}{{ a }}{% endmacro %}{{ f(b) }}", ""),
        ("{{ a", ""),
    ] {
        assert_eq!(required_variables(source, Syntax::Template).join(" "), expected, "{source}");
    }
}

#[test]
fn omit_survives_a_round_trip() {
    let omitted = template("{{ nope | default(omit) }}\n").unwrap();
    assert!(is_omit(&omitted));
    assert_eq!(to_jinja(&omitted), value::omit());
    assert_eq!(to_text(&omitted), "");
}

#[test]
fn errors_hold_no_values() {
    let secrets = to_jinja(&json!({"text": "hunter2", "number": 4242}));
    for source in [
        "number // 0",
        "number ** number",
        "text + 1",
        "text < 1",
        "{}[text]",
        "text.nope()",
        "text | from_json",
        "('[' ~ text) | from_yaml",
        "text | b64decode",
        "text | human_to_bytes",
        "text | hash(text)",
        "text | round",
        "text | abs",
        "[text] | sum",
        "[1] | map(text)",
        "'%d' % text",
        "'{:d}'.format(text)",
        "('{:' ~ text ~ '}').format(1)",
        "text is version('1', '>')",
        "'a' is search('(?P=' ~ text ~ ')')",
        "'a' is search('\\\\p{' ~ text ~ '}')",
        "'a' | regex_replace('a', '\\\\g<' ~ text ~ '>')",
        "'a' | comment(**{text: 1})",
        "'a' | replace('a', 'b', **{text: 1})",
    ] {
        let error = evaluate(source, Syntax::Expression, secrets.clone()).unwrap_err();
        let shown = format!("{error:?}");
        assert!(!["hunter2", "4242", "'h'"].iter().any(|part| shown.contains(part)), "{shown}");
    }
}

#[test]
fn runaway_templates_are_stopped() {
    for (source, complaint) in [
        ("{{ range(10**12) }}".to_owned(), "too many"),
        ("{{ 'x' * 10**12 }}".to_owned(), "too large"),
        ("{{ [1] * 10**12 }}".to_owned(), "too large"),
        ("{{ '%999999999999d' % 1 }}".to_owned(), "too large"),
        ("{{ 'a\nb' | indent(10**12) }}".to_owned(), "larger than"),
        ("{{ [['x' * 10**6] * 1000] * 1000 }}".to_owned(), "larger than"),
        ("{{ range(9999) | product(range(9999)) }}".to_owned(), "more than"),
        ("{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}".to_owned(), "too many steps"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".to_owned(), "recursion"),
("{% set a = [] %}{{ a.append([{'b': (a,)}]) }}".to_owned(), "contain itself"),
("{% set a = [1] %}{% for _ in range(99) %}{{ a.append(a[:]) }}{% endfor %}".to_owned(), "limit"),
("{% set ns = namespace(a=[]) %}{% for _ in range(999) %}{{ ns.a.append([]) }}{% set ns.a = ns.a[0] %}{% endfor %}".to_owned(), "nested"),
("{{ range(30) | permutations }}".to_owned(), "limit"),
("{{ s | json_query('@' ~ ' | [@, @, @, @]' * 15) }}".to_owned(), "limit"),
("{{ s | json_query('(' * 9999) }}".to_owned(), "limit"),
        (r"{{ ('a' * 50) is match('(a*)*\1b') }}".to_owned(), "backtracking"),
        (format!("{{{{ n{} }}}}", " | abs".repeat(50_000)), "nested"),
        (format!("{{{{ {}n }}}}", "-".repeat(50_000)), "nested"),
        (format!("{{{{ {} }}}}", "[".repeat(50_000)), "nested"),
        (format!("{{% if n %}}{}{{% endif %}}", "{% elif n %}".repeat(50_000)), "nested"),
    ] {
        let error = template(&source).unwrap_err();
        assert!(error.message.contains(complaint), "{source:.60}: {error:?}");
    }
}

#[test]
fn templates_near_the_depth_limit_run() {
    assert_eq!(template(&format!("{{{{ n{} }}}}", " | abs".repeat(190))).unwrap(), 3);
    let branches =
        format!("{{% if nil %}}{}{{% else %}}a{{% endif %}}", "{% elif nil %}".repeat(180));
    assert_eq!(template(&branches).unwrap(), "a");
}

#[test]
fn a_loop_over_many_hosts_fits_the_budget() {
    let hosts: Vec<_> = (0..10_000).map(|index| format!("node{index}")).collect();
    let source = "{% for h in hosts %}{{ h | upper }} {{ hosts | length }}\n{% endfor %}";
    let text = render_file(source, to_jinja(&json!({"hosts": hosts}))).unwrap();
    assert!(text.ends_with("NODE9999 10000\n"));
}

#[derive(Debug, Default)]
struct Lazy(Mutex<Vec<String>>);

impl Object for Lazy {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.lock().unwrap().push(key.to_string());
        let source = match key.as_str()? {
            "outer" => "{{ inner | regex_replace('a', 'b') }}",
            "inner" => "a",
            "broken" => return Some(error::invalid("it broke").into()),
            _ => return None,
        };
        let context = Value::from_dyn_object(self.clone());
        Some(to_jinja(&evaluate(source, Syntax::Template, context).unwrap()))
    }
}

#[test]
fn a_lazy_context_is_read_only_as_needed() {
    let lazy = Arc::new(Lazy::default());
    let context = Value::from_dyn_object(lazy.clone());
    assert_eq!(evaluate("outer or other", Syntax::Expression, context.clone()).unwrap(), "b");
    assert_eq!(*lazy.0.lock().unwrap(), ["outer", "inner"]);

    let nested = Value::from_pairs([("vars", context)]);
    for source in ["vars.broken | d(1)", "'broken' | extract(vars) | d(1)"] {
        let error = evaluate(source, Syntax::Expression, nested.clone()).unwrap_err();
        assert!(error.message.contains("it broke"), "{source}: {error:?}");
    }
}

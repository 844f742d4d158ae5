//! `check_variables` refuses a variable that a later task would refuse as its argument.
//!
//! An offline run cannot check an argument in which a variable is mixed with a fact or a result.
//! Here the variable is checked on its own, by the same module's rules, and the error points at its
//! definition.

use serde_json::{Map, Value};

use super::{Args, Argument, Built, Decision, Module, Param, Partial, Type, Work};
use crate::render::jinja::{python_regex, to_text};
use crate::source::{InputError, Node, Span};

pub const CHECK_VARIABLES: Module = Module {
    names: &["check_variables"],
    about: "Check variables by the rules of the parameters that they will be given to, with no connection",
    params: &[Param::required(&["rules"], Type::Map).about(
        "A rule for each variable: `MODULE.PARAMETER`, a regular expression that starts with `^`, \
         `[RULE, …]` for each item of a list, \
         `{ KEY: RULE }` for a map in which `KEY?` may be left out, or `{ \"*\": RULE }` for each \
         key of a map. A variable that is unset or empty passes.",
    )],
    build,
};

fn build(args: &Args<'_>) -> Built {
    let renderer = args.renderer;
    for (name, rule) in args.need("rules", Args::map)? {
        // One variable's secret must not hide what is wrong with another.
        let was_secret = renderer.reads().secret;
        // A variable that cannot be rendered yet is checked by the task that reads it.
        if let Ok(Some((value, span))) = renderer.variable(name) {
            let span = span.or_else(|| args.node("rules").map(|rules| rules.span.clone()));
            span.map(|span| Variable { args, name, span }.check(rule, &value)).transpose()?;
        }
        renderer.reads().secret = was_secret;
    }
    Ok(Work::Local(Ok(Box::new(Decision::unchanged("the variables are valid")))))
}

struct Variable<'a> {
    args: &'a Args<'a>,
    name: &'a str,
    span: Span,
}

impl Variable<'_> {
    fn check(&self, rule: &Value, value: &Value) -> Result<(), InputError> {
        let is_empty =
            value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
        if is_empty {
            return Ok(());
        }
        match rule {
            Value::Array(rules) => {
                let node = Node::from_text("", self.span.clone());
                let items = Type::Items.check(self.name, value.clone(), &node, None)?;
                let mut items = items.as_array().into_iter().flatten();
                items.try_for_each(|item| rules.iter().try_for_each(|rule| self.check(rule, item)))
            }
            Value::String(pattern) if pattern.starts_with('^') => self.check_form(pattern, value),
            Value::Object(rules) => self.check_keys(rules, value),
            _ => {
                let (module, param) = self.parameter(rule)?;
                self.check_as(module, param, value.clone())
            }
        }
    }

    fn check_form(&self, pattern: &str, value: &Value) -> Result<(), InputError> {
        let regex = python_regex(pattern).map_err(|why| self.args.error("rules", why))?;
        let text = to_text(value);
        match regex.is_match(&text) {
            Ok(true) => Ok(()),
            _ => Err(self.invalid(&format!("`{text}` does not match the pattern `{pattern}`"))),
        }
    }

    fn check_keys(&self, rules: &Map<String, Value>, item: &Value) -> Result<(), InputError> {
        let item = item.as_object().ok_or_else(|| self.invalid("it must be a map"))?;
        if let Some(rule) = rules.get("*") {
            return item.keys().try_for_each(|key| self.check(rule, &key.as_str().into()));
        }
        let keys = || rules.keys().map(|key| key.trim_end_matches('?'));
        if let Some(unknown_key) = item.keys().find(|key| keys().all(|known| known != *key)) {
            return Err(self
                .invalid(&format!("it has the unknown key `{unknown_key}`"))
                .suggest(unknown_key, keys()));
        }
        rules.iter().try_for_each(|(key, rule)| match item.get(key.trim_end_matches('?')) {
            Some(value) => self.check(rule, value),
            None if key.ends_with('?') => Ok(()),
            None => Err(self.invalid(&format!("it requires the key `{key}`"))),
        })
    }

    fn parameter(&self, rule: &Value) -> Result<(&'static Module, &'static Param), InputError> {
        let found = rule.as_str().and_then(|rule| {
            let (module, param) = rule.rsplit_once('.')?;
            let module = Module::find(module)?;
            Some((module, module.param(param)?))
        });
        found.ok_or_else(|| {
            let error =
                self.args.error("rules", format!("{rule} is not a parameter of any module"));
            error.hint("write it as in `firewall_port.sources`")
        })
    }

    fn check_as(
        &self,
        module: &'static Module,
        param: &'static Param,
        value: Value,
    ) -> Result<(), InputError> {
        let argument =
            |param: &'static Param, span| Argument::new(param, "", Node::from_text("", span));
        let own = argument(param, self.span.clone());
        let value = param.kind.check(self.name, value, &own.node, Some(&self.span))?;
        (param.check)(&value).map_err(|why| self.invalid(&why))?;
        // Errors are distinguished by their locations, so each of the other arguments needs its
        // own.
        let nowhere = |name: &str| crate::source::Source::new(name, name).whole();
        let others = module.params.iter().filter(|it| it.required && it.name() != param.name());
        let others: Vec<_> = others.map(|it| argument(it, nowhere(it.name()))).collect();
        let partial = Partial {
            module,
            span: &nowhere(module.name()),
            renderer: self.args.renderer,
            files: self.args.files,
            known: vec![(&own, value)],
            unknown: others.iter().collect(),
        };
        match partial.mistake() {
            Some((error, at)) if at.is_some() || error.span.is_none() => {
                let invalid = self.invalid(&error.message);
                Err(InputError { hint: error.hint.or(invalid.hint), ..invalid })
            }
            _ => Ok(()),
        }
    }

    fn invalid(&self, why: &str) -> InputError {
        let name = self.name;
        self.span.error(format!("`{name}` is not valid: {why}")).hint(format!("change `{name}`"))
    }
}

//! `check_settings`: refuses a setting that a later task would refuse.
//!
//! An offline run cannot check an argument in which a setting is mixed with a fact or a result. Here
//! each setting is checked by itself, against its declaration, and the error points at its value.

use serde_json::Value;

use super::{
    Args, Argument, Built, Decision, Module, ModuleKind, Param, Partial, Shown, Type, Work,
};
use crate::render::GivenSetting;
use crate::render::jinja::to_text;
use crate::settings::{Rule, Setting};
use crate::source::{InputError, Node, Source, Span};

pub const CHECK_SETTINGS: Module = Module {
    names: &["check_settings"],
    about: "Check the settings against their declarations, with no connection",
    params: &[Param::optional(&["variables"], Type::Map)
        .by_default("each setting that the run reads")
        .about(
            "Other variables to check instead, each with the name of the setting whose form it \
             must have. A value that is unset or empty passes.",
        )],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build,
};

fn build(args: &Args<'_>) -> Built {
    let renderer = args.renderer;
    // A secret in one setting must not hide what is wrong with another.
    let was_secret = renderer.reads().secret;
    let check = |name: &str, setting: &Setting, given: Option<GivenSetting>| {
        let checked = given.map_or(Ok(()), |given| check(args, name, setting, given));
        checked.inspect(|()| renderer.reads().secret = was_secret)
    };
    // A value that cannot be rendered yet is checked by the task that reads it.
    match args.map("variables") {
        None => {
            for setting in renderer.settings_in_use() {
                check(setting.name, setting, renderer.given_setting(setting).ok().flatten())?;
            }
        }
        Some(variables) => {
            for (name, setting) in variables {
                let setting = Setting::named(&to_text(setting))?;
                let given = renderer.variable(name).ok().flatten();
                check(name, setting, given.map(|(value, span)| GivenSetting { value, span }))?;
            }
        }
    }
    Ok(Work::Local(Ok(Box::new(Decision::unchanged("the settings are valid")))))
}

fn check(
    args: &Args<'_>,
    name: &str,
    setting: &Setting,
    given: GivenSetting,
) -> Result<(), InputError> {
    if is_empty(&given.value) {
        return Ok(());
    }
    let span = given.span.clone().unwrap_or_else(|| args.span().clone());
    let value = args.renderer.typed_setting(setting, given)?;
    setting.rule.map_or(Ok(()), |rule| Variable { args, name, span }.check(&rule, &value))
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || crate::render::jinja::is_omit(value)
}

struct Variable<'a> {
    args: &'a Args<'a>,
    name: &'a str,
    span: Span,
}

impl Variable<'_> {
    fn check(&self, rule: &Rule, value: &Value) -> Result<(), InputError> {
        match *rule {
            _ if is_empty(value) => Ok(()),
            Rule::Argument(module, param) => self.check_argument(module, param, value.clone()),
            Rule::EndsWith(endings) => match to_text(value) {
                text if endings.iter().any(|ending| text.ends_with(ending)) => Ok(()),
                text => {
                    Err(self.invalid(&format!("`{text}` must end in {}", endings.join(" or "))))
                }
            },
            Rule::EachItem(rules) => (value.as_array().into_iter().flatten())
                .try_for_each(|item| rules.iter().try_for_each(|rule| self.check(rule, item))),
            Rule::EachKey(rule) => (value.as_object().into_iter().flatten())
                .try_for_each(|(key, _)| self.check(rule, &key.as_str().into())),
            Rule::Map { required, optional } => self.check_map(required, optional, value),
        }
    }

    fn check_map(
        &self,
        required: &[(&str, Rule)],
        optional: &[(&str, Rule)],
        value: &Value,
    ) -> Result<(), InputError> {
        let map = value.as_object().ok_or_else(|| self.invalid("each item must be a map"))?;
        let rules = || required.iter().chain(optional);
        for (key, value) in map {
            let Some((_, rule)) = rules().find(|(known, _)| known == key) else {
                let error = self.invalid(&format!("it has the unknown key `{key}`"));
                return Err(error.suggest(key, rules().map(|(known, _)| *known)));
            };
            self.check(rule, value)?;
        }
        match required.iter().find(|(key, _)| !map.contains_key(*key)) {
            Some((key, _)) => Err(self.invalid(&format!("each item needs the key `{key}`"))),
            None => Ok(()),
        }
    }

    /// Builds the module's work with this one argument known.
    fn check_argument(&self, module: &str, param: &str, value: Value) -> Result<(), InputError> {
        // A test holds that each rule names a parameter that exists.
        let Some((module, param)) =
            Module::find(module).and_then(|it| Some((it, it.param(param)?)))
        else {
            return Ok(());
        };
        let argument =
            |param: &'static Param, span| Argument::new(param, "", Node::from_text("", span));
        let own = argument(param, self.span.clone());
        let value = param.kind.check(self.name, value, &own.node, Some(&self.span))?;
        (param.check)(&value).map_err(|why| self.invalid(&why))?;
        // Errors are told apart by their places, so each of the other arguments needs its own.
        let nowhere = |name: &str| Source::new(name, name).whole();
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
        match partial.error() {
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

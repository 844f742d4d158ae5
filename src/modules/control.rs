//! `setup`, `set_fact`, `debug`, `assert`, `fail` and `meta`, which control a run and change no host.

use std::time::Duration;

use serde_json::Value;

use super::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Type, Work};
use crate::facts::{self, Gather};
use crate::render::{RenderError, jinja};
use crate::source::Node;

pub const SETUP: Module = Module {
    names: &["setup", "gather_facts"],
    about: "Gather facts",
    params: &[
        Param::optional(&["gather_subset"], Type::List)
            .by_default("`all`")
            .about("The subsets of facts to gather."),
        Param::optional(&["gather_timeout"], Type::Int)
            .by_default("10")
            .about("Seconds for each collector."),
Param::optional(&["filter"], Type::List).about("Keep only the facts whose names match one of these wildcard patterns."),
Param::optional(&["fact_path"], Type::Path).by_default("`/etc/ansible/facts.d`").about("The folder of the local facts. A plan cannot tell what another folder gives, since that may hold programs."),
Param::optional(&["parallel"], Type::Bool).about("It has no effect."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        let subset = args.list("gather_subset").unwrap_or_default();
        let collectors = facts::select(&subset).map_err(|why| args.error("gather_subset", why))?;
        let timeout = match args.number::<u32>("gather_timeout")? {
            Some(0) => {
                return Err(args
                    .error("gather_timeout", "`gather_timeout` must be 1 or more")
                    .into());
            }
            seconds => seconds.map(|seconds| Duration::from_secs(seconds.into())),
        };
        let filter = args.list("filter").unwrap_or_default().into_iter().filter(|it| !it.is_empty()).collect();
let fact_path = args.string("fact_path").filter(|it| it.trim_end_matches('/') != facts::local::DEFAULT_PATH);
Ok(Work::Gather(Gather { collectors, names_a_subset: !subset.is_empty(), timeout, subset, filter, fact_path }))
    },
};

pub const SET_FACT: Module = Module {
    names: &["set_fact"],
    about: "Set variables for the host",
    params: &[
        Param::optional(&["cacheable"], Type::Bool)
            .about("It has no effect, since there is no fact cache."),
        Param::optional(&[Param::ANY_NAME], Type::Any)
            .about("Sets that variable of the host for the rest of the run."),
    ],
    kind: ModuleKind::SetFact,
    shown: Shown::NOTHING,
    build: set_fact,
};

pub const DEBUG: Module = Module {
    names: &["debug"],
    about: "Show a message or a variable",
    params: &[
        Param::optional(&["msg"], Type::Any)
            .by_default("`Hello world!`")
            .about("What to show. A list of texts is shown as lines."),
        Param::optional(&["var"], Type::Expressions).about(
            "An expression to show instead of `msg`. An undefined one is shown as such, and \
             does not fail.",
        ),
        Param::optional(&["verbosity"], Type::Int)
            .by_default("0")
            .about("Above 0, the task is skipped, since `-v` does not change what a run does."),
    ],
    kind: ModuleKind::Message,
    shown: Shown::NOTHING,
    build: debug,
};

pub const ASSERT: Module = Module {
    names: &["assert"],
    about: "Fail unless every condition holds",
    params: &[
        Param::required(&["that"], Type::Expressions).about(
            "A condition or a list of them, as in `when`. A failure names the first that \
             does not hold.",
        ),
        Param::optional(&["fail_msg", "msg"], Type::Any)
            .by_default("`Assertion failed`")
            .about("Shown if one does not hold."),
        Param::optional(&["success_msg"], Type::Any).about("Shown if all hold."),
        Param::optional(&["quiet"], Type::Bool)
            .by_default("`false`")
            .about("Do not show `success_msg`."),
    ],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build: assert,
};

pub const FAIL: Module = Module {
    names: &["fail"],
    about: "Fail with a message",
    params: &[Param::optional(&["msg"], Type::Any)
        .by_default("`Failed as requested from task`")
        .about("Why the host fails.")],
    kind: ModuleKind::Message,
    shown: Shown::NOTHING,
    build: |args| {
        Ok(Work::Local(Err(shown(&message(args, "msg", "Failed as requested from task")))))
    },
};

/// The engine carries the action out, because it changes the course of the run.
pub const META: Module = Module {
    names: &["meta"],
    about: "Change the course of the run",
    params: &[Param::required(
        &["action"],
        Type::Choice(&[
            "clear_facts",
            "clear_host_errors",
            "end_batch",
            "end_host",
            "end_play",
            "end_role",
            "flush_handlers",
            "noop",
            "reset_connection",
        ]),
    )
    .about("It follows the module's name: `meta: end_host`.")
    .free_form()],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build: |args| {
        let action = args.need("action", Args::text)?;
        if action == "flush_handlers" {
            return Err(args
                .error("action", "a handler cannot flush the handlers")
                .hint("remove it")
                .into());
        }
        let decision = Decision {
            is_message: action != "noop",
            ..Decision::unchanged(action.replace('_', " "))
        };
        Ok(Work::Local(Ok(decision.into())))
    },
};

/// What a `meta` task does, other than `flush_handlers`, which is a step of its own kind.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meta {
    ClearFacts,
    ClearHostErrors,
    EndBatch,
    EndHost,
    EndPlay,
    /// This has the role's first step and the first step after it, once the role has been loaded.
    EndRole(Option<(usize, usize)>),
    Noop,
    ResetConnection,
}

impl Meta {
    pub fn named(action: &str) -> Option<Self> {
        Some(match action {
            "clear_facts" => Self::ClearFacts,
            "clear_host_errors" => Self::ClearHostErrors,
            "end_batch" => Self::EndBatch,
            "end_host" => Self::EndHost,
            "end_play" => Self::EndPlay,
            "end_role" => Self::EndRole(None),
            // Only a handler gets here with the latter, and fails if it is notified.
            "noop" | "flush_handlers" => Self::Noop,
            "reset_connection" => Self::ResetConnection,
            _ => return None,
        })
    }

    /// Whether the first host decides for all, as under `run_once`.
    pub fn is_for_all_hosts(self) -> bool {
        matches!(self, Self::ClearFacts | Self::ClearHostErrors | Self::EndBatch | Self::EndPlay)
    }
}

fn set_fact(args: &Args<'_>) -> Built {
    let mut decision = Decision::default();
    for (name, value) in args.all().filter(|(name, _)| *name != "cacheable") {
        let span = args.node(name).map_or(args.span(), |node| &node.span);
        let (written, name) =
            (name, jinja::to_text(&args.renderer.node(&Node::from_text(name, span.clone()))?));
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
            let error = args.error(written, format!("`{name}` is not a valid variable name"));
            return Err(error.hint("use letters, digits and `_`, and start with a letter").into());
        }
        decision.variables.insert(name, value.clone());
    }
    let names: Vec<&str> = decision.variables.keys().map(String::as_str).collect();
    if names.is_empty() {
        return Err(args
            .error("", "this task does not set any variable")
            .hint("add `NAME: VALUE` under it")
            .into());
    }
    decision.summary = format!("set {}", names.join(", "));
    let variables = decision.variables.clone();
    Ok(Work::Local(Ok(decision.result("ansible_facts", variables).into())))
}

fn debug(args: &Args<'_>) -> Built {
    args.at_most_one(&["msg", "var"])?;
    if args.number::<i64>("verbosity")? > Some(0) {
        let decision =
            Decision { is_skipped: true, ..Decision::unchanged("its `verbosity` is above 0") };
        return Ok(Work::Local(Ok(decision.into())));
    }
    let (summary, name, value) = match args.node("var") {
        None => {
            let value = message(args, "msg", "Hello world!");
            (shown(&value), "msg", value)
        }
        Some(node) => {
            let name = node.text("`var`")?;
            let value = match args.renderer.expression(node) {
                Err(RenderError::Undefined(error)) => {
                    let missing = error.span.as_ref().map_or(name, |span| span.text());
                    format!("<< error 1 - '{missing}' is undefined >>").into()
                }
                value => value?,
            };
            (format!("{name}: {value:#}"), name, value)
        }
    };
    let decision = Decision { is_message: true, ..Decision::unchanged(summary) };
    Ok(Work::Local(Ok(decision.result(name, value).into())))
}

fn assert(args: &Args<'_>) -> Built {
    let conditions = args.node("that").map_or(&[][..], Node::one_or_many);
    if let Some(condition) = args.renderer.first_false(conditions)? {
        let why = shown(&message(args, "fail_msg", "Assertion failed"));
        let condition = condition.text("a condition")?.trim();
        return Ok(Work::Local(Err(format!("{why}\nThis does not hold: {condition}"))));
    }
    let said = message(args, "success_msg", "All assertions passed");
    let is_message = args.value("success_msg").is_some() && args.flag("quiet") != Some(true);
    let decision = Decision { is_message, ..Decision::unchanged(shown(&said)) };
    Ok(Work::Local(Ok(decision.result("msg", said).into())))
}

fn message(args: &Args<'_>, name: &str, default: &str) -> Value {
    args.value(name).cloned().unwrap_or_else(|| default.into())
}

/// Formats a message. A list of strings becomes one line for each.
fn shown(value: &Value) -> String {
    match value {
        Value::Array(lines) if !lines.is_empty() && lines.iter().all(Value::is_string) => {
            lines.iter().map(jinja::to_text).collect::<Vec<_>>().join("\n")
        }
        Value::Array(_) | Value::Object(_) => format!("{value:#}"),
        _ => jinja::to_text(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::TestHost;

    #[test]
    fn set_fact_keeps_types_and_refuses_a_name_that_jinja_cannot_read() {
        let mut host = TestHost::new();
        let set = host.plan("set_fact: {a: '{{ [1 + 1] }}', b: null, cacheable: true}").unwrap();
        assert_eq!(json!(set.variables), json!({ "a": [2], "b": null }));
        assert!(host.plan("set_fact: {a-b: 1}").unwrap_err().contains("`a-b` is not a valid"));
    }

    #[test]
    fn debug_shows_an_undefined_variable_without_failing() {
        let mut host = TestHost::new();
        assert_eq!(
            host.plan("debug: {var: inventory_hostname}").unwrap().summary,
            "inventory_hostname: \"h1\""
        );
        let shown = host.plan("debug: {var: nothing}").unwrap();
        assert_eq!(shown.result["nothing"], "<< error 1 - 'nothing' is undefined >>");
    }

    #[test]
    fn a_failed_assertion_names_its_condition() {
        let mut host = TestHost::new();
        let why = host.plan("assert: {that: [1 < 2, 2 < 1], msg: wrong}").unwrap_err();
        assert_eq!(why, "wrong\nThis does not hold: 2 < 1");
        assert_eq!(host.plan("assert: {that: 1 < 2}").unwrap().summary, "All assertions passed");
    }
}

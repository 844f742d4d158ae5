//! `lookup()`, `query()` and the `with_*` loops.

mod files;
mod lists;
mod live;
mod merge;
mod sequence;
mod tables;

use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{ErrorKind, State, Value as Jinja};
use serde_json::{Map, Value};

use super::context::Context;
use super::jinja::{self, Twister, built, check_weight, to_json, to_text, weight};
use super::{RenderError, Renderer};
use crate::inventory::{Pattern, split_key_values};
use crate::limits::LOOP_ITEMS;
use crate::source::{InputError, Source, inputs, privacy};

pub const FUNCTIONS: [&str; 3] = ["lookup", "query", "q"];

pub struct Lookup {
    pub name: &'static str,
    options: &'static [&'static str],
    run: fn(&Request<'_>) -> Found,
}

type Found = Result<Vec<Value>, RenderError>;

pub struct Request<'a> {
    pub renderer: &'a Renderer,
    pub terms: Vec<Value>,
    pub options: Map<String, Value>,
    /// Where `first_found` looks first, such as `vars` for an `include_vars`.
    pub subfolder: &'a str,
    /// The text that decides this call's random choices.
    pub seed: String,
}

const LOOKUPS: &[Lookup] = &[
    Lookup { name: "csvfile", options: tables::CSV_OPTIONS, run: tables::csv },
    Lookup { name: "ini", options: tables::INI_OPTIONS, run: tables::ini },
    Lookup { name: "inventory_hostnames", options: &[], run: hostnames },
    Lookup { name: "lines", options: &[], run: live::lines },
    Lookup { name: "merge_variables", options: merge::OPTIONS, run: merge::merge_variables },
    Lookup { name: "password", options: live::PASSWORD_OPTIONS, run: live::password },
    Lookup { name: "pipe", options: &[], run: live::pipe },
    Lookup { name: "random_choice", options: &[], run: random_choice },
    Lookup { name: "unvault", options: &[], run: files::unvault },
    Lookup { name: "url", options: live::URL_OPTIONS, run: live::url },
    Lookup { name: "varnames", options: &[], run: varnames },
    Lookup { name: "dict", options: &[], run: lists::dict },
    Lookup { name: "env", options: &["default"], run: env },
    Lookup { name: "file", options: &["lstrip", "rstrip"], run: files::file },
    Lookup { name: "fileglob", options: &[], run: files::fileglob },
    Lookup { name: "first_found", options: &["files", "paths", "skip"], run: files::first_found },
    Lookup { name: "flattened", options: &[], run: lists::flattened },
    Lookup { name: "indexed_items", options: &[], run: lists::indexed_items },
    Lookup { name: "items", options: &[], run: |request| Ok(lists::spread(&request.terms)) },
    Lookup { name: "list", options: &[], run: |request| Ok(request.terms.clone()) },
    Lookup { name: "nested", options: &[], run: lists::nested },
    Lookup { name: "sequence", options: sequence::FIELDS, run: sequence::sequence },
    Lookup { name: "subelements", options: &[], run: lists::subelements },
    Lookup { name: "template", options: &["template_vars", "convert_data"], run: files::template },
    Lookup { name: "together", options: &[], run: lists::together },
    Lookup { name: "vars", options: &["default"], run: vars },
];

impl Lookup {
    pub fn find(name: &str) -> Result<&'static Self, InputError> {
        let short = jinja::without_collection(name);
        LOOKUPS.iter().find(|lookup| lookup.name == short).ok_or_else(|| {
            let error = InputError::new(format!("the lookup `{short}` is not supported"));
            error.suggest(short, Self::names())
        })
    }

    /// Whether it makes random choices, and so needs a seed.
    pub fn is_random(&self) -> bool {
        ["password", "random_choice"].contains(&self.name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        LOOKUPS.iter().map(|lookup| lookup.name)
    }

    pub fn run(&self, request: &Request<'_>) -> Found {
        match request.options.keys().find(|key| !self.options.contains(&key.as_str())) {
            None => (self.run)(request),
            Some(key) => {
                let error = format!("the lookup `{}` has no option `{key}`", self.name);
                let error = InputError::new(error).hint("it takes no options");
                Err(error.suggest(key, self.options.iter().copied()).into())
            }
        }
    }
}

fn invalid(message: impl Into<String>) -> RenderError {
    InputError::new(message).hint("docs/reference/jinja.md describes the lookups").into()
}

fn check_count(lookup: &str, count: usize) -> Result<(), RenderError> {
    if count <= LOOP_ITEMS {
        return Ok(());
    }
    let error = InputError::new(format!("`{lookup}` exceeds the limit of {LOOP_ITEMS} items"));
    Err(error.hint("check its terms, or split it").into())
}

/// Collects the items, and stops as soon as their total size exceeds the limit.
fn gather(items: impl Iterator<Item = Result<Value, RenderError>>) -> Found {
    let mut bytes = 0;
    let weighed = |item: Result<Value, RenderError>| {
        bytes += item.as_ref().map_or(0, weight);
        check_weight(bytes)?;
        item
    };
    items.map(weighed).collect()
}

fn is_true(value: Option<&Value>) -> Option<bool> {
    crate::source::as_bool(value?)
}

fn env(request: &Request<'_>) -> Found {
    let default = || request.options.get("default").cloned().unwrap_or_else(|| "".into());
    let read = |name: &Value| {
        let name = to_text(name);
        let value = inputs::variable(&name)
            .map_err(|error| inputs::unreadable(format!("${name}"), &error))?;
        let is_secret = value.as_ref().is_some_and(|it| !it.is_empty())
            && privacy::note_variable(&name)
            || crate::secrets::is_secret_name(&name);
        let value = value.map_or_else(default, Value::from);
        request.renderer.reads().secret |= is_secret;
        request.renderer.note_secrets_in(&value, is_secret);
        Ok(value)
    };
    gather(request.terms.iter().map(read))
}

fn vars(request: &Request<'_>) -> Found {
    let read = |name: &Value| {
        let found = Context::new(request.renderer.clone()).data(&to_text(name));
        match (found, request.options.get("default")) {
            (Err(RenderError::Undefined(_)), Some(default)) => Ok(default.clone()),
            (found, _) => found,
        }
    };
    gather(request.terms.iter().map(read))
}

fn varnames(request: &Request<'_>) -> Found {
    let (names, mut found) = (Context::new(request.renderer.clone()).names(), Vec::new());
    for term in &request.terms {
        let regex = jinja::python_regex(&to_text(term)).map_err(invalid)?;
        let matching = names.iter().filter(|name| regex.is_match(name.as_str()).unwrap_or(false));
        found.extend(matching.map(|name| Value::from(name.as_str())));
        check_count("varnames", found.len())?;
    }
    Ok(found)
}

/// As in Ansible, a name that the inventory lacks matches no host.
fn hostnames(request: &Request<'_>) -> Found {
    let text = lists::spread(&request.terms).iter().map(to_text).collect::<Vec<_>>().join(",");
    let pattern = Pattern::parse(&text, &Source::new("inventory_hostnames", &text).whole())?;
    let inventory = request.renderer.inventory();
    Ok(inventory.select_known(&pattern)?.into_iter().map(|it| inventory.name(it).into()).collect())
}

fn random_choice(request: &Request<'_>) -> Found {
    let at = Twister::from_text(&request.seed).below(request.terms.len() as u128);
    Ok(Vec::from_iter(request.terms.get(at as usize).cloned()))
}

/// Splits a term such as `user section=db file=a.ini` into its subject and all of its options.
fn with_inline_options(
    request: &Request<'_>,
    term: &Value,
    known: &[&str],
) -> Result<(String, Map<String, Value>), RenderError> {
    let (text, mut options, mut subject) = (to_text(term), request.options.clone(), Vec::new());
    for word in split_key_values(&text).map_err(invalid)? {
        match word.pair {
            Some((name, value)) if known.contains(&name.as_str()) => {
                _ = options.insert(name, value.into())
            }
            Some(_) => return Err(invalid(format!("this lookup takes only {}", known.join(", ")))),
            None => subject.push(&text[word.range]),
        }
    }
    options.retain(|_, value| !value.is_null());
    Ok((subject.join(" "), options))
}

/// The Jinja function `lookup`, or `query` if `gives_list` is set.
#[derive(Debug)]
pub(super) struct Function {
    pub context: Context,
    pub gives_list: bool,
}

impl Function {
    fn look_up(
        &self,
        state: &mut State,
        mut terms: Vec<Value>,
        mut options: Map<String, Value>,
    ) -> Result<Value, RenderError> {
        if terms.is_empty() {
            return Err(invalid(
                "the first argument must be the name of a lookup, as in `lookup('env', 'HOME')`",
            ));
        }
        let lookup = Lookup::find(&to_text(&terms.remove(0)))?;
        let wants_list = is_true(options.remove("wantlist").as_ref()) == Some(true);
        let gives_list = self.gives_list || wants_list;
        let ignores_errors = options.remove("errors").is_some_and(|errors| errors != "strict");
        let seed =
            lookup.is_random().then(|| jinja::next_seed(state).ok()).flatten().unwrap_or_default();
        let request =
            Request { renderer: &self.context.renderer, terms, options, subfolder: "", seed };
        let mut found = match lookup.run(&request) {
            Err(RenderError::Invalid(_)) if ignores_errors && !gives_list => {
                return Ok(Value::Null);
            }
            Err(RenderError::Invalid(_)) if ignores_errors => Vec::new(),
            found => found?,
        };
        let texts: Option<Vec<&str>> = found.iter().map(Value::as_str).collect();
        Ok(match texts {
            _ if gives_list || found.is_empty() => found.into(),
            Some(texts) => texts.join(",").into(),
            None if found.len() == 1 => found.swap_remove(0),
            None => found.into(),
        })
    }
}

impl Object for Function {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(
        self: &Arc<Self>,
        state: &mut State,
        arguments: &[Jinja],
    ) -> Result<Jinja, minijinja::Error> {
        let (mut terms, mut options) = (Vec::new(), Map::new());
        let mut bytes = 0;
        for argument in arguments {
            let json = to_json(argument)?;
            bytes += weight(&json);
            check_weight(bytes)
                .map_err(|it| minijinja::Error::new(ErrorKind::InvalidOperation, it.message))?;
            match json {
                Value::Object(named) if argument.is_kwargs() => options = named,
                term => terms.push(term),
            }
        }
        match self.look_up(state, terms, options) {
            Ok(value) => built(&self.context.as_seen(value)),
            Err(error) => self.context.refuse(error),
        }
    }
}

//! The functions behind Jinja's `{% include %}`, `{% import %}`, `{% from %}`, `{% extends %}` and
//! `{% block %}`.

use std::path::Path;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value as Jinja};
use serde_json::Value;

use super::context::Context;
use super::jinja::{self, JinjaError, Syntax};
use crate::source::{InputError, Source};

/// Returns the function with this name, which is [`jinja::INCLUDE`] or [`jinja::IMPORT`].
pub(super) fn function(context: &Context, name: &str) -> Jinja {
    let (context, is_include) = (context.clone(), name == jinja::INCLUDE);
    Jinja::from_function(move |names: Jinja, own: Jinja, option: Jinja| -> Result<Jinja, Error> {
        let source = match find(&context, &jinja::to_json(&names)?) {
            Ok(source) => source,
            Err(_) if is_include && option.is_true() => return Ok("".into()),
            Err(error) => return context.refuse(error.into()),
        };
        let template = Template {
            context: context.clone(),
            source,
            own,
            heirs: Vec::new(),
            parents: Vec::new(),
            only_block: None,
        };
        match is_include {
            true => template.run(jinja::render_included),
            false => template.import(&option),
        }
    })
}

/// Returns the function that renders a parent. `heirs` extend it, from the most derived template on.
pub(super) fn extends(context: &Context, heirs: Vec<Arc<Source>>) -> Jinja {
    let context = context.clone();
    Jinja::from_function(move |names: Jinja, own: Jinja, _: Jinja| -> Result<Jinja, Error> {
        let found = match heirs.is_empty() {
            true => Err(InputError::new("only a template file can have `{% extends %}`")),
            false => find(&context, &jinja::to_json(&names)?),
        };
        let source = match found {
            Ok(source) => source,
            Err(error) => return context.refuse(error.into()),
        };
        let (context, heirs) = (context.clone(), heirs.clone());
        Template { context, source, own, heirs, parents: Vec::new(), only_block: None }
            .run(jinja::render_included)
    })
}

/// Takes the first name that exists, in `templates/` or beside the template that names it.
fn find(context: &Context, names: &Value) -> Result<Arc<Source>, InputError> {
    let (renderer, mut missing) =
        (&context.renderer, InputError::new("the list of templates is empty"));
    let beside = renderer.template.as_ref().and_then(|it| Path::new(it.name()).parent());
    let beside = beside.map(|folder| renderer.files().inside(folder));
    for name in names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice) {
        let name = jinja::to_text(name);
        let found = renderer.files().template(&name);
        match found.or_else(|error| beside.as_ref().ok_or(error)?.template(&name)) {
            Ok(source) => return Ok(source),
            Err(error) => missing = error,
        }
    }
    Err(missing)
}

#[derive(Clone)]
struct Template {
    context: Context,
    source: Arc<Source>,
    /// The variables that the naming template has set.
    own: Jinja,
    /// The templates that extend it, and while it renders one block those that it extends. Both start
    /// with the most derived.
    heirs: Vec<Arc<Source>>,
    parents: Vec<Arc<Source>>,
    only_block: Option<String>,
}

impl Template {
    fn run<T: Clone + Into<Value>>(
        &self,
        render: impl Fn(&str, Jinja) -> Result<T, JinjaError>,
    ) -> Result<Jinja, Error> {
        let (text, span) = (self.source.text(), self.source.whole());
        let nested = self.context.renderer.deeper(self.source.name(), &span);
        let rendered = nested.map_err(Into::into).and_then(|nested| {
            nested.run(text, Syntax::Template, &span, |outer| {
                let outer = Jinja::from_object(Layered { own: self.own.clone(), outer });
                render(text, Jinja::from_object(Inheriting { template: self.clone(), outer }))
            })
        });
        match rendered {
            Ok(value) => jinja::built(&self.context.as_seen(value.into())),
            Err(error) => self.context.refuse(error),
        }
    }

    fn line_of_descent(&self) -> Vec<Arc<Source>> {
        [&self.heirs[..], std::slice::from_ref(&self.source), &self.parents].concat()
    }

    /// Renders a block as the first template from position `first` on has it.
    fn block(&self, name: &str, first: usize, own: Jinja) -> Result<Jinja, Error> {
        let mut heirs = self.line_of_descent();
        let found = (first..heirs.len()).find(|at| jinja::has_block(heirs[*at].text(), name));
        let missing = || {
            Error::new(
                ErrorKind::InvalidOperation,
                format!("no parent template has the block `{name}`"),
            )
        };
        let parents = heirs.split_off(found.ok_or_else(missing)? + 1);
        let (source, only_block) = (heirs.pop().ok_or_else(missing)?, Some(name.to_owned()));
        Self { context: self.context.clone(), source, own, heirs, parents, only_block }
            .run(jinja::render_included)
    }

    /// Returns a map of all that the template defines, or else a list of what `names` asks for.
    fn import(&self, names: &Jinja) -> Result<Jinja, Error> {
        let exports = self.run(jinja::exports)?;
        if exports.is_undefined() {
            return Ok(exports);
        }
        let export = |name: Jinja| match exports.get_item(&name)? {
            absent if absent.is_undefined() => Ok(absent),
            items if items.is_true() => items.get_item_by_index(0),
            _ => Ok(Jinja::from_object(Macro { template: self.clone(), name: name.to_string() })),
        };
        if !names.is_none() {
            return names.try_iter()?.map(export).collect();
        }
        let all = exports.try_iter()?.map(|name| Ok((name.clone(), export(name)?)));
        all.collect::<Result<Vec<_>, Error>>().map(Jinja::from_pairs)
    }
}

struct Macro {
    template: Template,
    name: String,
}

impl Object for Macro {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State, args: &[Jinja]) -> Result<Jinja, Error> {
        if args.last().is_some_and(|it| {
            it.is_kwargs() && it.get_attr("caller").is_ok_and(|it| !it.is_undefined())
        }) {
            return Err(Error::new(
                ErrorKind::InvalidOperation,
                "`{% call %}` cannot use an imported macro",
            ));
        }
        self.template.run(|text, context| jinja::call_macro(text, context, &self.name, args))
    }
}

/// This prints no variables, since some are secret.
impl std::fmt::Debug for Macro {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("macro")
    }
}

/// Gives a template its place among those that extend each other. One that it includes has its own.
struct Inheriting {
    template: Template,
    outer: Jinja,
}

impl Object for Inheriting {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let template = &self.template;
        let is_extended = !template.heirs.is_empty() || template.only_block.is_some();
        let (inner, outer) = (template.clone(), template.own.clone());
        let with_outer = move |own| Jinja::from_object(Layered { own, outer: outer.clone() });
        Some(match (key.as_str(), template.only_block.clone()) {
            (Some(jinja::ONLY_BLOCK), name) => name.map_or(false.into(), Jinja::from),
            (Some(jinja::BLOCK), _) if is_extended => {
                Jinja::from_function(move |name: &str, own: Jinja, _: Jinja| {
                    inner.block(name, 0, with_outer(own))
                })
            }
            (Some(jinja::SUPER), Some(name)) => Jinja::from_function(move || {
                inner.block(&name, inner.heirs.len() + 1, inner.own.clone())
            }),
            (Some(jinja::EXTENDS), _) => {
                let function = extends(&template.context, template.line_of_descent());
                Jinja::from_function(
                    move |state: &mut State, names: Jinja, own: Jinja, option: Jinja| {
                        function.call(state, &[names, with_outer(own), option])
                    },
                )
            }
            _ => return self.outer.get_item(key).ok().filter(|it| !it.is_undefined()),
        })
    }
}

/// This prints no variables, since some are secret.
impl std::fmt::Debug for Inheriting {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("template")
    }
}

/// The variables of the naming template, in front of those of the task.
#[derive(Debug)]
struct Layered {
    own: Jinja,
    outer: Jinja,
}

impl Object for Layered {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let defined = |map: &Jinja| map.get_item(key).ok().filter(|it| !jinja::is_undefined(it));
        if ![jinja::INCLUDE, jinja::IMPORT].map(Some).contains(&key.as_str()) {
            return defined(&self.own).or_else(|| defined(&self.outer));
        }
        // A template that is named from here sees the variables of both.
        let (function, outer) = (defined(&self.outer)?, self.own.clone());
        Some(Jinja::from_function(
            move |state: &mut State, names: Jinja, own: Jinja, option: Jinja| {
                let own = Jinja::from_object(Self { own, outer: outer.clone() });
                function.call(state, &[names, own, option])
            },
        ))
    }
}

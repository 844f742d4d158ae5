//! Finds an error in a task's known arguments while others are still unknown.
//!
//! A module checks its arguments as it builds its work, which requires all of them. So each unknown
//! argument gets a placeholder that the module accepts. An error in a known argument counts only if
//! it occurs with every placeholder, and also when the unknown arguments are left out.

use serde_json::{Value, json};

use super::{Args, Argument, Module, Param, Type};
use crate::render::{LocalFiles, RenderError, Renderer};
use crate::source::{InputError, Span};

pub struct Partial<'a> {
    pub module: &'static Module,
    /// The location of the module's name in the task.
    pub span: &'a Span,
    pub renderer: &'a Renderer,
    pub files: &'a LocalFiles,
    pub known: Vec<(&'a Argument, Value)>,
    pub unknown: Vec<&'a Argument>,
}

enum Trial {
    Accepted,
    /// The module accepts no placeholder for some argument, which says nothing about the task.
    Inconclusive,
    Refused(InputError),
}

impl<'a> Partial<'a> {
    /// Returns the error, and the argument that it points at, if any.
    pub fn error(&self) -> Option<(InputError, Option<&'a Argument>)> {
        // No placeholder can name a file that exists.
        if self.module.is_local() || self.unknown.iter().any(|it| it.param.local_files.is_some()) {
            return None;
        }
        let choices: Vec<_> = self.unknown.iter().map(|it| placeholders(it.param)).collect();
        let Trial::Refused(error) = self.try_placeholders(&choices, vec![0; choices.len()]) else {
            return None;
        };
        let at = self.known.iter().map(|(argument, _)| *argument).find(|it| points_at(&error, it));
        if at.is_some_and(|it| it.param.depends_on_others) && !self.unknown.is_empty() {
            return None;
        }
        let one_changed = choices.iter().enumerate().flat_map(|(which, values)| {
            let count = choices.len();
            (1..values.len()).map(move |value| {
                (0..count).map(|other| if other == which { value } else { 0 }).collect()
            })
        });
        let left_out = choices.iter().map(|it| it.iter().position(Option::is_none).unwrap_or(0));
        let mut others = one_changed.chain([left_out.collect()]);
        let may_be_valid =
            others.any(|it| matches!(self.try_placeholders(&choices, it), Trial::Accepted));
        (!may_be_valid).then_some((error, at))
    }

    /// Builds with the chosen placeholders, and moves on to the next one for each that is refused.
    fn try_placeholders(&self, choices: &[Vec<Option<Value>>], mut chosen: Vec<usize>) -> Trial {
        loop {
            let mut values = self.known.clone();
            for ((argument, choices), chosen) in self.unknown.iter().zip(choices).zip(&chosen) {
                let Some(value) = choices.get(*chosen) else { return Trial::Inconclusive };
                values.extend(value.clone().map(|value| (*argument, value)));
            }
            let args = Args::from_values(values, self.span, self.renderer, self.files);
            let Err(RenderError::Invalid(error)) = (self.module.build)(&args) else {
                return Trial::Accepted;
            };
            let refused =
                self.unknown.iter().zip(&mut chosen).find(|(it, _)| points_at(&error, it));
            match refused {
                Some((_, chosen)) => *chosen += 1,
                None => return Trial::Refused(error),
            }
        }
    }
}

fn points_at(error: &InputError, argument: &Argument) -> bool {
    error.span.as_ref() == Some(&argument.node.span)
}

/// Returns one value of each form that some module requires. `None` leaves the argument out.
fn placeholders(param: &Param) -> Vec<Option<Value>> {
    let word = param.name().replace('_', "");
    let texts = [&word, "1", "192.0.2.1", "tcp", "/a", "http://a.test/", "deb http://a.test/ /"];
    let values = match param.kind {
        Type::Text | Type::Line | Type::Any | Type::Expressions => texts.map(Value::from).into(),
        Type::List | Type::Items => texts.map(|text| json!([text])).into(),
        Type::Path => vec!["/a.json".into(), "/a.asc".into()],
        Type::Bool => vec![false.into(), true.into()],
        Type::Int => vec![1.into()],
        Type::Mode => vec!["0644".into()],
        Type::Choice(choices) => choices.iter().copied().map(Value::from).collect(),
        Type::Map => vec![json!({})],
    };
    values.into_iter().map(Some).chain((!param.required).then_some(None)).collect()
}

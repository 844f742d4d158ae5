//! A task's arguments, rendered for one host and checked against the module's parameters.

use std::io::Read;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{Param, Type};
use crate::host::files::{Content, RemotePath};
use crate::render::{LocalFiles, RenderError, Renderer, jinja};
use crate::source::{InputError, Node, Span, inputs, privacy, vault};

/// An argument as it is written in the playbook, under its parameter's main name.
#[derive(Debug, Clone)]
pub struct Argument {
    pub name: String,
    pub param: &'static Param,
    pub node: Node,
}

impl Argument {
    pub fn new(param: &'static Param, written_as: &str, node: Node) -> Self {
        let name = if param.name() == Param::ANY_NAME { written_as } else { param.name() };
        Self { name: name.to_owned(), param, node }
    }

    /// Returns `None` if the value is empty or `omit`.
    pub fn render(&self, renderer: &Renderer) -> Result<Option<Value>, RenderError> {
        if self.param.kind == Type::Expressions {
            return Ok(Some(self.node.to_value()));
        }
        renderer.blaming_setting(&self.node, || self.checked_value(renderer))
    }

    fn checked_value(&self, renderer: &Renderer) -> Result<Option<Value>, RenderError> {
        let value = self.param.kind.render(&self.name, &self.node, renderer)?;
        if value.is_none() && self.param.required {
            return Err(self.node.span.error(format!("`{}` requires a value", self.name)).into());
        }
        let checked = value.iter().try_for_each(self.param.check);
        checked.map_err(|why| {
            self.node.span.error(why).hint(format!("change the value of `{}`", self.name))
        })?;
        Ok(value)
    }
}

fn content_text(content: &Content) -> Option<&str> {
    let Content::Bytes(bytes) = content else { return None };
    std::str::from_utf8(bytes).ok()
}

/// Each getter returns `None` for an argument that was left out, which a required one never is.
pub struct Args<'a> {
    pub renderer: &'a Renderer,
    pub files: &'a LocalFiles,
    /// The location of the module's name in the task.
    span: &'a Span,
    values: IndexMap<&'a str, (Value, &'a Node)>,
}

impl<'a> Args<'a> {
    /// Reads a file on the controller, and decrypts it if it is vaulted. A vaulted file makes the
    /// task secret, and so does a private file outside the project.
    pub fn content(&self, name: &str) -> Result<Content, InputError> {
        let content = self.files.content(name)?;
        if self.files.on_disk_at("files", name).is_some_and(|path| privacy::note_file(&path)) {
            self.renderer.note_secret_file(content_text(&content));
        }
        let mut start = [0; vault::MARK.len()];
        let has_start = content.open().and_then(|mut file| file.read_exact(&mut start)).is_ok();
        if !has_start || !vault::is_vaulted(start) || self.flag("decrypt") == Some(false) {
            return Ok(content);
        }
        let encrypted = (content.open().and_then(inputs::read_to_limit))
            .map_err(|error| InputError::new(format!("cannot read {name}: {error}")))?;
        let opened = vault::open(&String::from_utf8_lossy(&encrypted))?;
        let opened = Content::Bytes(opened);
        self.renderer.note_secret_file(content_text(&opened));
        Ok(opened)
    }

    pub fn render(
        arguments: &'a [Argument],
        span: &'a Span,
        renderer: &'a Renderer,
        files: &'a LocalFiles,
    ) -> Result<Self, RenderError> {
        let (mut values, mut unknown) = (IndexMap::new(), None);
        for argument in arguments {
            match argument.render(renderer) {
                Ok(value) => values
                    .extend(value.map(|value| (argument.name.as_str(), (value, &argument.node)))),
                Err(RenderError::Unknown(step)) => unknown = unknown.max(Some(step)),
                Err(error) => return Err(error),
            }
        }
        unknown.map_or(Ok(Self { renderer, files, span, values }), |step| {
            Err(RenderError::Unknown(step))
        })
    }

    /// Creates arguments from values that are already rendered and checked.
    pub(super) fn from_values(
        values: Vec<(&'a Argument, Value)>,
        span: &'a Span,
        renderer: &'a Renderer,
        files: &'a LocalFiles,
    ) -> Self {
        let entry = |(argument, value): (&'a Argument, _)| {
            (argument.name.as_str(), (value, &argument.node))
        };
        Self { renderer, files, span, values: values.into_iter().map(entry).collect() }
    }

    /// Where the task names its module.
    pub fn span(&self) -> &'a Span {
        self.span
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, (value, _))| (*name, value))
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.values.get(name).map(|(value, _)| value)
    }

    pub fn node(&self, name: &str) -> Option<&'a Node> {
        self.values.get(name).map(|(_, node)| *node)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.value(name)?.as_str()
    }

    pub fn string(&self, name: &str) -> Option<String> {
        self.text(name).map(str::to_owned)
    }

    pub fn path(&self, name: &str) -> Option<RemotePath> {
        RemotePath::parse(self.text(name)?).ok()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.value(name)?.as_bool()
    }

    /// Returns a whole number, which must fit in `T`.
    pub fn number<T: TryFrom<i64>>(&self, name: &str) -> Result<Option<T>, InputError> {
        let number = self.value(name).and_then(Value::as_i64).map(T::try_from).transpose();
        number.map_err(|_| self.error(name, format!("`{name}` is out of range")))
    }

    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        Some(self.value(name)?.as_array()?.iter().map(jinja::to_text).collect())
    }

    pub fn map(&self, name: &str) -> Option<&Map<String, Value>> {
        self.value(name)?.as_object()
    }

    /// Returns an argument that this use of the module requires, as in `args.need("path",
    /// Args::path)?`.
    pub fn need<'s, T>(
        &'s self,
        name: &str,
        get: impl Fn(&'s Self, &str) -> Option<T>,
    ) -> Result<T, InputError> {
        get(self, name).ok_or_else(|| {
            self.error(name, format!("`{}` requires `{name}` here", self.span.text()))
        })
    }

    /// Creates an error at that argument, or at the module if the argument was left out.
    pub fn error(&self, name: &str, message: impl Into<String>) -> InputError {
        self.node(name).map_or(self.span, |node| &node.span).error(message)
    }

    /// Refuses a task that gives more than one of these.
    pub fn at_most_one(&self, names: &[&str]) -> Result<(), InputError> {
        let mut given = names.iter().filter(|name| self.value(name).is_some());
        match (given.next(), given.next()) {
            (Some(first), Some(second)) => Err(self
                .error(second, format!("`{first}` and `{second}` cannot be used together"))
                .hint("remove one of them")),
            _ => Ok(()),
        }
    }
}

//! A task, which is a module call and its keywords.

use std::sync::Arc;

use super::keywords::{self, Inherited};
use super::{Loop, call};
use crate::modules::{Argument, Module, Type};
use crate::render::LocalFiles;
use crate::source::{Entry, InputError, Node, Span};
use crate::step::StepId;

pub struct Task {
    pub module: &'static Module,
    pub module_span: Span,
    pub arguments: Vec<Argument>,
    pub files: Arc<LocalFiles>,
    pub settings: Inherited,
    pub repeat: Option<Loop>,
    pub retry: Option<Retry>,
    pub register: Option<String>,
    pub changed_when: Vec<Node>,
    pub failed_when: Vec<Node>,
    /// The handlers to notify. This is filled in once the play's handlers are loaded.
    pub notifies: Vec<StepId>,
    /// For `include_vars`, the variables that are defined in any file that it may read.
    pub(super) included_names: Vec<String>,
}

pub struct Retry {
    /// If this is empty, the task is retried until it succeeds.
    pub until: Vec<Node>,
    pub retries: Option<Node>,
    pub delay: Option<Node>,
}

impl Task {
    pub(super) fn plain(
        call: &Entry,
        settings: Inherited,
        files: &Arc<LocalFiles>,
        more: Option<&Node>,
    ) -> Result<Self, InputError> {
        let module = Module::find(&call.key)
            .ok_or_else(|| call.key_span.error(format!("`{}` cannot be used here", call.key)))?;
        Ok(Self {
            module,
            module_span: call.key_span.clone(),
            arguments: call::arguments(module, call, more)?,
            files: Arc::clone(files),
            settings,
            repeat: None,
            retry: None,
            register: None,
            changed_when: Vec::new(),
            failed_when: Vec::new(),
            notifies: Vec::new(),
            included_names: Vec::new(),
        })
    }

    pub(super) fn read(
        node: &Node,
        call: &Entry,
        around: &Inherited,
        files: &Arc<LocalFiles>,
    ) -> Result<Self, InputError> {
        let register = node.get("register").map(|name| keywords::variable_name(name, "`register`"));
        let retry = Retry {
            until: keywords::conditions(node, "until")?,
            retries: keywords::typed(node, "retries", Type::Int)?,
            delay: keywords::typed(node, "delay", Type::Int)?,
        };
        Ok(Self {
            repeat: Loop::read(node, &call.key)?,
            retry: (!retry.until.is_empty() || retry.retries.is_some()).then_some(retry),
            register: register.transpose()?.map(str::to_owned),
            changed_when: keywords::conditions(node, "changed_when")?,
            failed_when: keywords::conditions(node, "failed_when")?,
            ..Self::plain(call, around.nest(node)?, files, node.get("args"))?
        })
    }

    /// Returns the variables that the task's module sets, as `set_fact` does.
    pub fn sets(&self) -> impl Iterator<Item = &str> {
        let named_freely =
            self.arguments.iter().filter(|argument| argument.name != argument.param.name());
        named_freely.map(|argument| &argument.name).chain(&self.included_names).map(String::as_str)
    }
}

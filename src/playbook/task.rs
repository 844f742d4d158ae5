//! A task, which is a module call and its keywords.

use std::sync::Arc;

use super::keywords::{self, Inherited};
use super::{Loop, call};
use crate::modules::fallback::{FALLBACK, Fallback};
use crate::modules::{Argument, Meta, Module, ModuleKind, Type};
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
    /// The entries of `notify` that only a render can match with a handler.
    pub notifies_by_name: Vec<NotifyByName>,
    pub meta: Option<Meta>,
    /// This is set if Ansible runs the module.
    pub fallback: Option<Fallback>,
    /// The keywords `async` and `poll`.
    pub time_limit: Option<Node>,
    pub poll: Option<Node>,
    /// For `include_vars`, the variables that are defined in any file that it may read.
    pub(super) included_names: Vec<String>,
}

pub struct NotifyByName {
    pub name: Node,
    /// The handlers that it may mean, each with a name or topic. Either side may contain Jinja.
    pub handlers: Vec<(String, StepId)>,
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
        let arguments = call::arguments(module, call, more, &settings.module_defaults)?;
        Ok(Self::new(module, call, arguments, settings, files))
    }

    fn new(
        module: &'static Module,
        call: &Entry,
        arguments: Vec<Argument>,
        settings: Inherited,
        files: &Arc<LocalFiles>,
    ) -> Self {
        Self {
            module,
            module_span: call.key_span.clone(),
            arguments,
            files: Arc::clone(files),
            settings,
            repeat: None,
            retry: None,
            register: None,
            changed_when: Vec::new(),
            failed_when: Vec::new(),
            notifies: Vec::new(),
            notifies_by_name: Vec::new(),
            meta: None,
            fallback: None,
            time_limit: None,
            poll: None,
            included_names: Vec::new(),
        }
    }

    pub(super) fn read(
        node: &Node,
        call: &Entry,
        fallback: Option<Fallback>,
        around: &Inherited,
        files: &Arc<LocalFiles>,
    ) -> Result<Self, InputError> {
        let register = node.get("register").map(|name| keywords::variable_name(name, "`register`"));
        let retry = Retry {
            until: keywords::conditions(node, "until")?,
            retries: keywords::typed(node, "retries", Type::Int)?,
            delay: keywords::typed(node, "delay", Type::Int)?,
        };
        let mut settings = around.nest(node)?;
        let meta = call::is_meta(call).then(|| meta(call)).transpose()?;
        if let Some(meta) = meta {
            (settings.run_once, settings.run_once_if, settings.delegate_to) =
                (meta.is_for_all_hosts(), None, None);
        }
        let plain = match fallback {
            None => Self::plain(call, settings, files, node.get("args"))?,
            Some(_) => {
                let arguments =
                    call::arguments(&FALLBACK, call, node.get("args"), &settings.module_defaults)?;
                Self::new(&FALLBACK, call, arguments, settings, files)
            }
        };
        Ok(Self {
            meta,
            fallback,
            time_limit: keywords::typed(node, "async", Type::Int)?,
            poll: keywords::typed(node, "poll", Type::Int)?,
            repeat: Loop::read(node, &call.key)?,
            retry: (!retry.until.is_empty() || retry.retries.is_some()).then_some(retry),
            register: register.transpose()?.map(str::to_owned),
            changed_when: keywords::conditions(node, "changed_when")?,
            failed_when: keywords::conditions(node, "failed_when")?,
            ..plain
        })
    }

    /// For `group_by`, returns the names of the group and its parents.
    pub fn groups(&self) -> impl Iterator<Item = &Node> {
        let arguments = self.arguments.iter().filter(|_| self.module.kind == ModuleKind::GroupBy);
        arguments.flat_map(|argument| argument.node.one_or_many())
    }

    /// Returns the variables that the task's module sets, as `set_fact` does.
    pub fn sets(&self) -> impl Iterator<Item = &str> {
        let named_freely = self.arguments.iter().filter(|argument| {
            self.module.kind != ModuleKind::Fallback && argument.name != argument.param.name()
        });
        named_freely.map(|argument| &argument.name).chain(&self.included_names).map(String::as_str)
    }
}

fn meta(call: &Entry) -> Result<Meta, InputError> {
    let (action, at) = (call.value.text("the action of `meta`")?, &call.value.span);
    Meta::named(action).ok_or_else(|| match action {
        "refresh_inventory" => at
            .error("the inventory cannot change during a run, because a plan names every host")
            .hint("move the later plays into a second playbook"),
        _ => {
            let error = at.error(format!("`{action}` is not a valid action of `meta`"));
            match Module::find("meta").and_then(|module| module.params.first()).map(|it| it.kind) {
                Some(Type::Choice(actions)) => error.suggest(action, actions.iter().copied()),
                _ => error,
            }
        }
    })
}

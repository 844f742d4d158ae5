//! Renders values, conditions and template files for one host at one point in a playbook.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::context::Context;
use super::jinja::{self, ErrorKind, JinjaError, Syntax};
use super::loop_cache::LoopCache;
use super::reads::Reads;
use super::syntax::{locate, locate_span};
use super::{Binding, BranchCondition, Chance, LocalFiles, RenderError, Scope, Variables};
use crate::inventory::HostId;
use crate::limits::{self, TEMPLATE_BYTES, VARIABLE_NESTING, VARIABLE_READS};
use crate::source::{InputError, Node, NodeKind, Source, Span, vault};
use crate::step::StepId;

/// What a render is for. Renders for the same occasion make the same random choices.
#[derive(Debug, Clone, Copy)]
pub(super) struct Occasion {
    pub host: HostId,
    pub step: Option<StepId>,
    /// The position in the task's loop.
    pub item: usize,
    pub running: Running,
}

/// Whether a render belongs to a task that is running, so that its lookups may have effects.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Running {
    No,
    /// The task is running, but its play may not change the controller.
    OutOfReach,
    Yes,
}

#[derive(Clone)]
pub struct Renderer {
    pub(super) variables: Arc<Variables>,
    pub(super) host: HostId,
    pub(super) scope: Arc<Scope>,
    /// Variables such as a loop's `item`, which override all others.
    pub(super) locals: Arc<Vec<(String, Binding)>>,
    /// The definitions that are being rendered, outermost first, to detect one that refers to
    /// itself.
    pub(super) rendering: Vec<(HostId, Span)>,
    pub(super) is_guessing: bool,
    /// Whether the innermost of those definitions is in the inventory or in `-e`.
    pub(super) is_in_setting: bool,
    pub(super) occasion: Occasion,
    /// The template file that is being rendered.
    pub(super) template: Option<Arc<Source>>,
    pub(super) loop_cache: Option<Arc<Mutex<LoopCache>>>,
    pub(super) reads: Arc<Mutex<Reads>>,
}

impl Renderer {
    pub fn new(variables: &Arc<Variables>, host: HostId, scope: &Arc<Scope>) -> Self {
        Self {
            variables: Arc::clone(variables),
            host,
            scope: Arc::clone(scope),
            locals: Arc::default(),
            rendering: Vec::new(),
            is_guessing: false,
            is_in_setting: false,
            occasion: Occasion { host, step: None, item: 0, running: Running::No },
            template: None,
            loop_cache: None,
            reads: Arc::default(),
        }
    }

    pub fn at_step(mut self, step: StepId, running: Running) -> Self {
        (self.occasion.step, self.occasion.running) = (Some(step), running);
        self
    }

    pub fn at_item(mut self, item: usize) -> Self {
        self.occasion.item = item;
        self
    }

    /// Returns the text that decides the random choices of the template at `span`.
    pub fn seed(&self, span: &Span) -> String {
        self.note_item_read();
        let Occasion { step, item, .. } = self.occasion;
        let (seed, host, step) = (&Chance::get().seed, self.host_name(), step.map(|step| step.0));
        // Two variables that are defined by a third each get a choice of their own.
        let places = self.rendering.iter().map(|(_, span)| span).chain([span]);
        let place = |span: &Span| {
            format!("{:?} {}", Path::new(span.source().name()).file_name(), span.range().start)
        };
        let iterations = self.variables.of(self.occasion.host).iterations.clone();
        format!(
            "{seed} {host} {iterations:?} {step:?} {item} {:?}",
            Vec::from_iter(places.map(place))
        )
    }

    /// Returns the step that a plan would have to run to know whether the host gets this far.
    pub fn may_have_ended(&self) -> Option<StepId> {
        match self.variables.ending(self.host, self.occasion.step?)? {
            Binding::Unknown(step) => Some(step),
            _ => None,
        }
    }

    /// Returns where lookups find their files.
    pub(super) fn files(&self) -> &Arc<LocalFiles> {
        self.scope.files.as_ref().unwrap_or(&self.variables.files)
    }

    /// Returns a renderer with one more variable. The two share one record of reads.
    pub fn with_local(&self, name: &str, binding: Binding) -> Self {
        let mut nested = self.clone();
        Arc::make_mut(&mut nested.locals).push((name.to_owned(), binding));
        nested
    }

    pub fn with_locals(&self, values: &serde_json::Map<String, Value>) -> Self {
        let mut nested = self.clone();
        let plain =
            values.iter().map(|(name, value)| (name.clone(), Binding::plain(value.clone())));
        Arc::make_mut(&mut nested.locals).extend(plain);
        nested
    }

    /// Returns a renderer with a separate record, for reads that the task itself does not make.
    pub(super) fn untracked(&self) -> Self {
        let occasion = Occasion { running: Running::No, ..self.occasion };
        Self { reads: Arc::default(), loop_cache: None, occasion, ..self.clone() }
    }

    pub fn in_scope(&self, scope: &Arc<Scope>) -> Self {
        Self { scope: Arc::clone(scope), ..self.clone() }
    }

    /// Returns a renderer for the scope that called this template, so that `with: { a: "{{ a }}" }`
    /// is not a cycle.
    pub fn at_call(&self) -> Self {
        self.in_scope(self.scope.caller().unwrap_or(&self.scope))
    }

    pub(super) fn is_rendering(&self, node: &Node) -> bool {
        self.rendering.iter().any(|(host, span)| *host == self.host && *span == node.span)
    }

    /// Returns a renderer for another host. A delegate's connection settings are its own, and not
    /// those of the task's host.
    pub fn for_host(&self, host: HostId) -> Self {
        Self { host, ..self.clone() }
    }

    pub fn inventory(&self) -> &crate::inventory::Inventory {
        &self.variables.inventory
    }

    pub fn host_name(&self) -> &str {
        self.count_read_of("inventory_hostname");
        self.host_name_for_later()
    }

    /// For a module that only keeps the name until it meets the host, which it never does offline.
    pub fn host_name_for_later(&self) -> &str {
        self.variables.inventory.name(self.host)
    }

    pub fn reads(&self) -> MutexGuard<'_, Reads> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn node(&self, node: &Node) -> Result<Value, RenderError> {
        self.part(node, &mut 0)
    }

    /// Renders part of a value. `bytes` is the weight of the whole value so far.
    fn part(&self, node: &Node, bytes: &mut usize) -> Result<Value, RenderError> {
        self.reads().secret |= node.span.source().is_secret();
        let weighed = |value: &Value, bytes: &mut usize| {
            let weight = jinja::weight(value);
            *bytes += weight;
            let checked = jinja::check_weight(*bytes).and_then(|()| jinja::note_read(weight));
            checked.map_err(|error| error.at(&node.span))
        };
        match &node.kind {
            NodeKind::List(items) => {
                weighed(&Value::Null, bytes)?;
                let items = all(items.iter().map(|item| self.part(item, bytes)))?;
                Ok(items.into_iter().filter(|item| !jinja::is_omit(item)).collect())
            }
            NodeKind::Map(entries) => {
                weighed(&Value::Null, bytes)?;
                let pairs = all(entries.iter().map(|entry| {
                    let key = Node::from_text(&entry.key, entry.key_span.clone());
                    Ok((jinja::to_text(&self.part(&key, bytes)?), self.part(&entry.value, bytes)?))
                }))?;
                Ok(pairs.into_iter().filter(|(_, value)| !jinja::is_omit(value)).collect())
            }
            _ => {
                let value = self.scalar(node)?;
                weighed(&value, bytes)?;
                Ok(value)
            }
        }
    }

    fn scalar(&self, node: &Node) -> Result<Value, RenderError> {
        if let Some(version) = node.as_version().filter(|_| self.is_in_setting) {
            self.reads().version = Some(node.span.clone());
            return Ok(version.into());
        }
        match &node.kind {
            NodeKind::Text(text) if self.is_guessing && jinja::is_template(text) => {
                self.guess(text, &node.span)
            }
            NodeKind::Vaulted(sealed) => {
                self.reads().secret = true;
                let text = vault::open_text(sealed).map_err(|error| error.at(&node.span))?;
                self.reads().secrets.insert(text.clone());
                Ok(text.into())
            }
            NodeKind::Text(text) if jinja::is_template(text) => {
                self.evaluate(text, Syntax::Template, &node.span)
            }
            NodeKind::Int(_) | NodeKind::Float(_) => {
                self.reads().number = Some(node.span.clone());
                Ok(node.to_value())
            }
            _ => Ok(node.to_value()),
        }
    }

    /// Evaluates an expression without braces, as in `when`. An expression in braces is also
    /// accepted.
    pub fn expression(&self, node: &Node) -> Result<Value, RenderError> {
        match node.as_text() {
            Some(text) if !text.trim_start().starts_with("{{") => {
                self.evaluate(text, Syntax::Expression, &node.span)
            }
            _ => self.node(node),
        }
    }

    /// Returns the first condition that is false. An unknown condition matters only if no other is
    /// false.
    pub fn first_false<'a>(&self, conditions: &'a [Node]) -> Result<Option<&'a Node>, RenderError> {
        let mut unknown = None;
        for condition in conditions {
            match self.expression(condition) {
                Ok(Value::Bool(true)) => {}
                Ok(Value::Bool(false)) => return Ok(Some(condition)),
                Err(RenderError::Unknown(step)) => unknown = unknown.max(Some(step)),
                // An earlier condition is unknown, so this one may never be evaluated.
                _ if unknown.is_some() => break,
                Err(error) => return Err(error),
                Ok(_) => {
                    let error =
                        condition.span.error("this condition does not evaluate to true or false");
                    return Err(error
                        .hint("compare it, or end it with `| bool` or `| length > 0`")
                        .into());
                }
            }
        }
        unknown.map_or(Ok(None), |step| Err(RenderError::Unknown(step)))
    }

    pub fn file(&self, source: &Arc<Source>) -> Result<String, RenderError> {
        let text = source.text();
        let mut nested = self.deeper(source.name(), &source.whole())?;
        nested.template = Some(Arc::clone(source));
        nested.run(text, Syntax::Template, &source.whole(), |context| {
            jinja::render_file(text, context)
        })
    }

    /// Returns a renderer for a definition or a file that another one reads.
    pub(super) fn deeper(&self, name: &str, span: &Span) -> Result<Self, InputError> {
        self.reads().lookups += 1;
        if self.rendering.len() >= VARIABLE_NESTING || self.reads().lookups > VARIABLE_READS {
            return Err(span
                .error(format!(
                    "`{name}` exceeds the limit of {VARIABLE_NESTING} nested variables or \
                 {VARIABLE_READS} lookups for a task"
                ))
                .hint(
                    "look for a template that includes itself, or store an intermediate result \
                 with `set_fact`",
                ));
        }
        let mut nested = self.clone();
        nested.rendering.push((self.host, span.clone()));
        Ok(nested)
    }

    /// Whether this host takes the branch.
    pub fn takes_branch(&self, condition: BranchCondition) -> Result<bool, RenderError> {
        let state = self.variables.branch_taken(self.host, condition);
        state.map_or(Ok(false), |state| Context::new(self.clone()).open(state).map(|_| true))
    }

    pub fn defines(&self, name: &str) -> bool {
        Context::new(self.clone()).defines(name)
    }

    /// Returns a variable's value and, if it is defined in a file, its location.
    pub fn variable(&self, name: &str) -> Result<Option<(Value, Option<Span>)>, RenderError> {
        Context::new(self.clone()).plain_value(name)
    }

    pub(super) fn evaluate(
        &self,
        text: &str,
        syntax: Syntax,
        span: &Span,
    ) -> Result<Value, RenderError> {
        let value =
            self.run(text, syntax, span, |context| jinja::evaluate(text, syntax, context))?;
        if value.as_str().is_some_and(|text| text.len() > TEMPLATE_BYTES) {
            let limit = limits::size(TEMPLATE_BYTES);
            let error = span.error(format!("this renders to more than the limit of {limit}"));
            return Err(error.hint("put large text into a file, and `copy` it").into());
        }
        self.check_version_arithmetic(&value)?;
        Ok(value)
    }

    /// Most arithmetic on a version fails, since a version is text. But `1.50 * 2` would give
    /// `1.501.50`.
    fn check_version_arithmetic(&self, value: &Value) -> Result<(), InputError> {
        let (Some(version), Some(text)) = (self.reads().version.clone(), value.as_str()) else {
            return Ok(());
        };
        let is_run_together = text.strip_suffix(version.text()).is_some_and(|before| {
            before.ends_with('0') && before.chars().all(|c| c.is_ascii_digit() || c == '.')
        });
        if !is_run_together {
            return Ok(());
        }
        let error = version.error("this value is read as a version, but it is used as a number");
        Err(error
            .hint("remove the trailing zero if it is a number, or quote it if it is a version"))
    }

    pub(super) fn run<T: Clone + Into<Value>>(
        &self,
        text: &str,
        syntax: Syntax,
        span: &Span,
        render: impl Fn(minijinja::Value) -> Result<T, JinjaError>,
    ) -> Result<T, RenderError> {
        self.reads().secret |= span.source().is_secret();
        let context = Context::new(self.clone()).of_template_at(span);
        let result = render(context.as_value());
        let misses = context.take_misses();
        self.note_use_of_secrets(text, syntax);
        if let (Ok(result), None) = (&result, misses.unknown) {
            self.note_transformed_secrets(&context, result, |context| render(context).ok());
        }
        if let Some(error) = misses.invalid {
            return Err(RenderError::Invalid(error).or_at(span));
        }
        if let Some(field) = misses
            .lacking_fields
            .iter()
            .find(|field| jinja::mentions(text, syntax, |word| word == **field))
        {
            let error = span.narrow_to(field).error(format!(
                "Ansible has `{field}` in this fact, but enlist does not gather it"
            ));
            return Err(error.hint("read it with a `command` task").into());
        }
        if let Some(step) = misses.unknown {
            // The render stopped at the unknown value, so look for a misspelt name after it.
            let required = jinja::required_variables(text, syntax);
            let missing = || required.iter().find(|name| !context.defines(name));
            return Err(match self.variables.without_counting(self.host, missing) {
                Some(name) => RenderError::Undefined(self.undefined(&context, name, span)),
                None => RenderError::Unknown(step),
            });
        }
        result.map_err(|error| match &error.kind {
            ErrorKind::Undefined { name } => {
                let name = name.as_deref().unwrap_or_default();
                let cause = misses
                    .undefined
                    .into_iter()
                    .find(|(variable, _)| name.contains(variable.as_str()));
                RenderError::Undefined(match cause {
                    Some((_, cause)) if cause.span.is_some() => cause,
                    Some((_, cause)) => cause.at(&span.narrow_to(name)),
                    None if name.is_empty() => locate(&error, text, span),
                    None => self.undefined(&context, name, &locate_span(&error, text, span)),
                })
            }
            _ => RenderError::Invalid(locate(&error, text, span)),
        })
    }
}

/// Collects results. A real error in any of them is reported in preference to an unknown value.
fn all<T>(results: impl Iterator<Item = Result<T, RenderError>>) -> Result<Vec<T>, RenderError> {
    let (mut values, mut unknown) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(RenderError::Unknown(step)) => unknown = unknown.max(Some(step)),
            Err(error) => return Err(error),
        }
    }
    unknown.map_or(Ok(values), |step| Err(RenderError::Unknown(step)))
}

//! Renders a task for one host: its loop, its conditions, its arguments and its target.
//!
//! Nothing here has an effect, so the look-ahead can do the same for tasks that are yet to run.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::context::Context;
use super::keywords;
use super::target::{Target, Targets};
use crate::inventory::HostId;
use crate::modules::{Args, ModuleKind, Type, Work};
use crate::playbook::{Iteration, PlaybookFile, Task};
use crate::remote::Script;
use crate::render::{Binding, OtherHosts, RenderError, Renderer, jinja};

/// One item of a task's loop. A task without a loop has exactly one.
pub struct Item<'a> {
    pub renderer: Renderer,
    pub iteration: &'a Iteration,
}

pub enum Prepared {
    /// The task is skipped, because this condition is false.
    Skipped(String),
    Ready(Box<Ready>),
}

pub struct Ready {
    pub work: Work,
    pub target: Target,
    /// The script that exports the task's `environment`.
    pub environment: Script,
    pub timeout: Duration,
    /// Whether the task reads or changes the controller in place of a host.
    pub is_on_controller: bool,
    pub background: Option<Background>,
}

/// What `async` and `poll` ask for.
#[derive(Clone, Copy, PartialEq)]
pub enum Background {
    /// The task waits, so only its time limit differs from any other's.
    Awaited,
    /// The task ends at once, and the command may go on for this many seconds.
    Detached(u64),
}

/// Returns the variables of each item. A task without a loop has one item, with none.
pub fn iterations(task: &Task, renderer: &Renderer) -> Result<Rc<[Iteration]>, RenderError> {
    let Some(repeat) = &task.repeat else { return Ok(Rc::new([Iteration::new()])) };
    let iterations = match repeat.iterations(renderer) {
        // As in Ansible, `when: list is defined` may guard the loop itself.
        Err(_) if matches!(task.settings.first_false(renderer), Ok(Some(_))) => Vec::new(),
        iterations => iterations?,
    };
    let mut reads = renderer.reads();
    reads.secret_items = reads.secret;
    Ok(iterations.into())
}

pub fn for_item(renderer: &Renderer, iteration: &Iteration, number: usize) -> Renderer {
    renderer.with_locals(iteration).at_item(number)
}

pub fn prepare(
    context: &Context<'_>,
    host: HostId,
    task: &Task,
    renderer: &Renderer,
) -> Result<Prepared, RenderError> {
    match task.settings.first_false(renderer)? {
        Some(condition) => Ok(Prepared::Skipped(jinja::to_text(&condition.to_value()))),
        None => Ok(Prepared::Ready(Box::new(ready(context, host, task, renderer)?))),
    }
}

/// Prepares the task as if its conditions were true.
pub fn ready(
    context: &Context<'_>,
    host: HostId,
    task: &Task,
    renderer: &Renderer,
) -> Result<Ready, RenderError> {
    let (job, settings) = (context.job, &task.settings);
    let work = build(task, renderer);
    let targets = context.targets();
    let mut target = match (task.module.is_local(), targets.of_task(host, settings, renderer)) {
        // A task that connects to nothing does not need its delegate to exist.
        (true, Err(_)) => targets.on_host(host, settings, renderer)?,
        (_, target) => target?,
    };
    let needs_its_host = match &work {
        Ok(Work::Resource(resource)) => resource.needs_its_host(),
        Ok(Work::Gather(_)) => true,
        Ok(Work::Local(_)) | Err(_) => false,
    };
    let is_on_controller = needs_its_host && target.destination.is_local;
    // A shipped task is meant for a server, and such a host only stands in for one.
    if is_on_controller && PlaybookFile::is_shipped(task.module_span.source()) {
        let (module, system) = (task.module.name(), job.settings.gateway.terms().system);
        let message = format!("`{module}` cannot run on a host with `ansible_connection=local`");
        let hint = format!(
            "such a host is only used to query the {system}; connect to it over SSH for other tasks"
        );
        return Err(job.inventory.host_span(target.host).error(message).hint(hint).into());
    }
    if is_on_controller {
        target = Targets { elevates_locally: true, ..targets }.of_task(host, settings, renderer)?;
    }
    if settings.delegate_facts.is_some() {
        keywords::value(Type::Bool, "delegate_facts", settings.delegate_facts.as_ref(), renderer)?;
        // The delegate must not see the facts before it has come to this task itself.
        renderer.reads().depend_on(OtherHosts::OfThisPlay);
    }
    let time_limit =
        keywords::whole_number("async", task.time_limit.as_ref(), renderer)?.filter(|it| *it > 0);
    let background =
        match (time_limit, keywords::whole_number("poll", task.poll.as_ref(), renderer)?) {
            (None, _) => None,
            (Some(seconds), Some(0)) if task.module.kind == ModuleKind::Command => {
                Some(Background::Detached(seconds))
            }
            (Some(_), Some(0)) => {
                let error = task
                    .poll
                    .as_ref()
                    .map_or(&task.module_span, |it| &it.span)
                    .error("only `command` and `shell` can run in the background");
                return Err(error
                    .hint("remove `poll`, or give the task `needs` so that others run beside it")
                    .into());
            }
            (Some(_), _) => Some(Background::Awaited),
        };
    let awaited = time_limit.filter(|_| background == Some(Background::Awaited));
    let own = keywords::whole_number("timeout", settings.timeout.as_ref(), renderer)?;
    let timeout =
        match own.filter(|it| *it > 0 || awaited.is_none()).into_iter().chain(awaited).min() {
            None => job.settings.task_timeout,
            Some(0) => Duration::MAX,
            Some(seconds) => Duration::from_secs(seconds),
        };
    let mut environment = Script::default();
    for node in &settings.environment {
        environment.part(&keywords::exports(node, renderer)?);
    }
    Ok(Ready { environment, work: work?, target, timeout, is_on_controller, background })
}

/// A module must know whether what it writes is secret. What a condition has read is not written,
/// so the module is not told of that.
fn build(task: &Task, renderer: &Renderer) -> Result<Work, RenderError> {
    let has_no_log =
        keywords::flag("no_log", task.settings.no_log.as_ref(), renderer) == Some(true);
    let was_secret = renderer.reads().secret;
    let is_secret = has_no_log || renderer.reads().secret_items;
    renderer.reads().secret = is_secret;
    let args = Args::render(&task.arguments, &task.module_span, renderer, &task.files);
    let build = |args| match &task.fallback {
        Some(fallback) => fallback.build(&args),
        None => task.module.work(&args),
    };
    let work = args.and_then(build).map_err(|error| match error {
        RenderError::Invalid(error) if error.span.is_none() => error.at(&task.module_span).into(),
        other => other,
    });
    renderer.reads().secret |= was_secret;
    work
}

/// Binds a value that is as secret and as certain as what `renderer` has read.
pub fn derived(value: Value, renderer: &Renderer, secret: bool) -> Binding {
    let reads = renderer.reads();
    Binding::Known {
        value: Arc::new(value),
        secret: secret || reads.secret,
        expected_after: reads.expected_after,
    }
}

//! Renders a task for one host: its loop, its conditions, its arguments and its target.
//!
//! Nothing here has an effect, so the look-ahead can do the same for tasks that are yet to run.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::engine::Run;
use crate::engine::job::target::{Target, keyword};
use crate::engine::task::TaskRun;
use crate::inventory::HostId;
use crate::modules::{Args, Type, Work};
use crate::playbook::{Iteration, Task};
use crate::remote::Script;
use crate::render::{Binding, RenderError, Renderer, jinja};
use crate::sh;
use crate::source::{InputError, Node};
use crate::step::StepId;

/// One turn of a task: an item of its loop, or the only turn of a task with none.
pub struct Item {
    pub renderer: Renderer,
    pub turn: Iteration,
}

pub enum Prepared {
    /// With the condition that is false.
    Skipped(String),
    Ready(Box<Ready>),
}

pub struct Ready {
    pub work: Work,
    pub target: Target,
    /// Exports the task's `environment`.
    pub environment: Script,
    pub timeout: Duration,
}

pub fn items(task: &Task, renderer: &Renderer) -> Result<Vec<Item>, RenderError> {
    let Some(repeat) = &task.repeat else {
        return Ok(vec![Item { renderer: renderer.clone(), turn: Iteration::new() }]);
    };
    let turns = match repeat.iterations(renderer) {
        // As in Ansible, `when: list is defined` may guard the loop itself.
        Err(_) if matches!(task.settings.first_false(renderer), Ok(Some(_))) => Vec::new(),
        turns => turns?,
    };
    let mut reads = renderer.reads();
    reads.secret_items = reads.secret;
    drop(reads);
    Ok(turns.into_iter().map(|turn| Item { renderer: renderer.with_locals(&turn), turn }).collect())
}

impl Run<'_> {
    pub(crate) fn prepare(
        &self,
        host: HostId,
        task: &Task,
        renderer: &Renderer,
    ) -> Result<Prepared, RenderError> {
        match task.settings.first_false(renderer)? {
            Some(condition) => Ok(Prepared::Skipped(jinja::to_text(&condition.to_value()))),
            None => Ok(Prepared::Ready(Box::new(self.make_ready(host, task, renderer)?))),
        }
    }

    pub(crate) fn make_ready(
        &self,
        host: HostId,
        task: &Task,
        renderer: &Renderer,
    ) -> Result<Ready, RenderError> {
        // A module must know whether what it writes is secret. What a condition read is not written.
        let no_log = task.settings.no_log.as_ref();
        let is_quiet =
            matches!(keyword(Type::Bool, "no_log", no_log, renderer), Ok(Some(Value::Bool(true))));
        let was_secret = renderer.reads().secret;
        let is_secret = is_quiet || renderer.reads().secret_items;
        renderer.reads().secret = is_secret;
        let args = Args::render(&task.arguments, &task.module_span, renderer, &task.files);
        let work = args.and_then(|args| (task.module.build)(&args)).map_err(|error| match error {
            RenderError::Invalid(error) if error.span.is_none() => {
                error.at(&task.module_span).into()
            }
            other => other,
        });
        renderer.reads().secret |= was_secret;
        let target = match (task.module.is_local(), self.target(host, &task.settings, renderer)) {
            // `delegate_to: localhost` is a common idiom on tasks that connect to nothing.
            (true, Err(_)) => self.target_at(host, &task.settings, renderer)?,
            (_, target) => target?,
        };
        let needs_its_host = match &work {
            Ok(Work::Resource(resource)) => resource.needs_its_host(),
            Ok(Work::Gather(_)) => true,
            Ok(Work::Local(_)) | Err(_) => false,
        };
        if needs_its_host && target.destination.is_local {
            let (inventory, module) = (&self.job.inventory, task.module.name());
            let error = inventory
                .host_span(target.host)
                .error(format!("`{module}` cannot run on a host with `ansible_connection=local`"));
            return Err(error
                .hint(
                    "such a host only serves to ask the cluster; reach it over SSH for other tasks",
                )
                .into());
        }
        let timeout = whole_number("timeout", task.settings.timeout.as_ref(), renderer)?;
        let timeout = match timeout {
            None => self.job.settings.task_timeout,
            Some(0) => Duration::MAX,
            Some(seconds) => Duration::from_secs(seconds),
        };
        Ok(Ready { environment: environment(task, renderer)?, work: work?, target, timeout })
    }
}

pub fn whole_number(
    name: &str,
    node: Option<&Node>,
    renderer: &Renderer,
) -> Result<Option<u64>, RenderError> {
    let (Some(node), Some(number)) = (node, keyword(Type::Int, name, node, renderer)?) else {
        return Ok(None);
    };
    Ok(Some(
        number.as_u64().ok_or_else(|| node.span.error(format!("`{name}` cannot be negative")))?,
    ))
}

fn environment(task: &Task, renderer: &Renderer) -> Result<Script, RenderError> {
    let mut script = Script::default();
    for node in &task.settings.environment {
        script.part(&exports(node, renderer)?);
    }
    Ok(script)
}

/// Of one `environment` keyword.
pub fn exports(node: &Node, renderer: &Renderer) -> Result<Script, RenderError> {
    let mut script = Script::default();
    if let Some(Value::Object(variables)) = Type::Map.render("environment", node, renderer)? {
        for (name, value) in variables {
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_name || !name.starts_with(|c: char| !c.is_ascii_digit()) {
                let error: InputError =
                    node.span.error(format!("`{name}` cannot name an environment variable"));
                return Err(error.hint("use letters, digits and `_`").into());
            }
            let value = Type::Text.check(&name, jinja::to_text(&value).into(), node, None)?;
            script.line(sh!("export ", format!("{name}={}", jinja::to_text(&value))));
        }
    }
    Ok(script)
}

#[derive(Default)]
pub struct SeenArguments {
    /// Most hosts give a task the same arguments, so each set is kept once.
    sets: RefCell<HashMap<StepId, HashSet<Arc<Arguments>>>>,
    node_names: RefCell<HashMap<HostId, String>>,
}

impl SeenArguments {
    /// Returns the name that the host's last task gave a Node.
    pub fn swap_node_name(&self, host: HostId, name: &str) -> Option<String> {
        self.node_names.borrow_mut().insert(host, name.to_owned())
    }
}

type Arguments = Map<String, Value>;

impl TaskRun<'_> {
    /// For an offline plan. An argument that cannot be rendered yet is left as it is written.
    pub(crate) fn visible_arguments(&self, renderer: &Renderer) -> Arc<Arguments> {
        let visible = self.task.arguments.iter().filter_map(|argument| {
            let mut value =
                argument.render(renderer).unwrap_or_else(|_| Some(argument.node.to_value()))?;
            crate::secrets::hide_passwords_in(&mut value);
            let shown = if argument.param.secret { "(secret)".into() } else { value };
            Some((argument.name.clone(), shown))
        });
        let visible = Arc::new(visible.collect());
        let mut seen = self.run.seen_arguments.sets.borrow_mut();
        let seen = seen.entry(self.step).or_default();
        seen.get(&visible).cloned().unwrap_or_else(|| {
            seen.insert(Arc::clone(&visible));
            visible
        })
    }
}

pub fn known(value: Value, renderer: &Renderer, secret: bool) -> Binding {
    let reads = renderer.reads();
    Binding::Known {
        value: Arc::new(value),
        secret: secret || reads.secret,
        expected_after: reads.expected_after,
    }
}

//! Marks each task that Ansible would run, and refuses it before the first change if Ansible cannot.

use std::time::Duration;

use super::attempt::Attempt;
use super::task_run::TaskRun;
use crate::engine::job::target::Target;
use crate::engine::outcome::record::{POSSIBLE_ERROR, Status};
use crate::engine::outcome::stop::Stop;
use crate::engine::session::access::Access;
use crate::engine::session::deadline::Deadline;
use crate::modules::ModuleKind;
use crate::modules::fallback::{self, Available, Fallback, Requirements};
use crate::remote::Reply;
use crate::render::Renderer;
use crate::source::InputError;

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

pub fn availability(task: &TaskRun<'_>, fallback: &Fallback) -> Result<Available, InputError> {
    if let Some(program) = &fallback.program {
        // A failure shows again below, if this module depends on the answer.
        let _ = fallback::look_up(program, &task.run.fallbacks.unasked.take());
    }
    fallback.availability(&task.definition.module_span)
}

/// Reads what the target has of the module's requirements.
pub async fn ask_host(
    task: &TaskRun<'_>,
    fallback: &Fallback,
    (access, target): (&Access, &Target),
) -> Result<(Requirements, Reply), Stop> {
    let requirements = fallback.requirements(&task.fresh_renderer().for_host(target.host))?;
    access.trace("look for Python");
    let reply = access.run(&requirements.query(), None, Deadline::after(QUERY_TIMEOUT)).await?;
    Ok((requirements, reply))
}

pub fn without_python(task: &TaskRun<'_>, target: &Target, lack: &str) -> InputError {
    let (at, host) = (&task.definition.module_span, &target.name);
    at.error(format!("`{}` is run by Ansible, but {host} has {lack}", at.text())).hint(
        "install it in an earlier task, such as `package: name=python3`, or set \
         `ansible_python_interpreter`",
    )
}

/// `may_not_run` is for a task whose loop may turn out to be empty, or a handler that may not be due.
pub async fn check(
    task: &TaskRun<'_>,
    attempt: &mut Attempt,
    renderer: &Renderer,
    may_not_run: bool,
) {
    let (mode, detail) = (task.run.mode, &attempt.detail);
    if !task.run.fallbacks.has_any && task.definition.fallback.is_none()
        || !mode.is_offline() && !mode.is_plan()
        || detail.status == Status::Skipped
        || detail.failure.is_some()
    {
        return;
    }
    let Some(fallback) = &task.definition.fallback else { return note_python(task, renderer) };
    let is_certain =
        !may_not_run && matches!(task.definition.settings.first_false(renderer), Ok(None));
    let available = availability(task, fallback);
    if available.as_ref().is_ok_and(|it| it.may_set_facts) {
        for host in task.hosts_of_facts() {
            task.context.variables.note_unknown_facts(host, task.step);
        }
    }
    let (mut problem, mut is_refused) = (available.err(), is_certain || mode.is_plan());
    if let Some((target, requirements, reply)) = Box::pin(read_host(task, fallback, renderer)).await
    {
        let may_gain_python = task.run.fallbacks.may_gain_python.borrow().contains(&target.host);
        let lack = requirements.interpreter(&reply).err().filter(|_| !may_gain_python);
        problem = problem.or(lack.map(|lack| without_python(task, &target, &lack)));
        // The module cannot work on this host, so a condition must be there to leave it out.
        is_refused &= is_certain || !Requirements::is_for_another_system(&reply);
    }
    let note = match problem {
        Some(error) if is_refused => {
            *attempt = Attempt::stopped(error.into());
            attempt.detail.fallback = Some(String::new());
            return;
        }
        Some(error) => {
            format!("{POSSIBLE_ERROR}{}; {}", error.message, error.hint.unwrap_or_default())
        }
        None => format!(
            "`{}` is run by Ansible, so it is not predicted and cannot be undone",
            fallback.name
        ),
    };
    attempt.detail.warnings.push(note.clone());
    attempt.detail.fallback = Some(note);
}

/// A host that cannot be read is reported by the task that needs it.
async fn read_host(
    task: &TaskRun<'_>,
    fallback: &Fallback,
    renderer: &Renderer,
) -> Option<(Target, Requirements, Reply)> {
    let sessions = task.run.sessions_of_a_plan()?;
    let target = task.target(renderer).ok().filter(|it| !it.destination.is_local)?;
    let access = sessions.access(&target).await.ok()?;
    let (requirements, reply) = ask_host(task, fallback, (&access, &target)).await.ok()?;
    Some((target, requirements, reply))
}

/// Nearly any task may bring in programs, so only one that names Python counts.
fn note_python(task: &TaskRun<'_>, renderer: &Renderer) {
    let definition = task.definition;
    if !task.run.mode.is_plan()
        || !matches!(definition.module.kind, ModuleKind::Command | ModuleKind::Packages)
    {
        return;
    }
    let mut values = definition.arguments.iter().map(|argument| {
        argument.render(renderer).ok().flatten().unwrap_or_else(|| argument.node.to_value())
    });
    if values.any(|value| value.to_string().contains("python"))
        || task.name().to_lowercase().contains("python")
    {
        let host = task.target(renderer).map_or(task.host, |target| target.host);
        task.run.fallbacks.may_gain_python.borrow_mut().insert(host);
    }
}

//! Finds the handlers that a task notifies where a name on either side contains Jinja.

use super::task_run::TaskRun;
use crate::playbook::{HandlerName, NotifyByName};
use crate::render::{RenderError, Renderer, jinja, texts_in};
use crate::source::Node;
use crate::step::StepId;

/// Adds the handlers of one item to those that the task notifies.
pub fn resolve(task: &TaskRun<'_>, renderer: &Renderer) -> Result<(), RenderError> {
    task.definition
        .notifies_by_name
        .iter()
        .try_for_each(|it| handlers(task, it, renderer).map(|found| task.add_notified(found)))
}

/// A task that a plan cannot render may notify any handler whose name fits.
pub fn assume_any(task: &TaskRun<'_>, renderer: &Renderer) {
    for by_name in &task.definition.notifies_by_name {
        let all = |_| by_name.handlers.iter().map(|(_, step)| *step).collect();
        task.add_notified(handlers(task, by_name, renderer).unwrap_or_else(all));
    }
}

fn handlers(
    task: &TaskRun<'_>,
    NotifyByName { name, handlers }: &NotifyByName,
    renderer: &Renderer,
) -> Result<Vec<StepId>, RenderError> {
    let mut found = Vec::new();
    for wanted in texts_in(&renderer.node(name)?) {
        let (before, mut unknown) = (found.len(), None);
        for (written, step) in handlers {
            let definition = task.job.playbook.step(*step);
            let Some(settings) = definition.settings() else { continue };
            let own = renderer
                .in_scope(&settings.scope)
                .node(&Node::from_text(written, definition.span.clone()));
            match own {
                Ok(own) => found.extend((jinja::to_text(&own) == wanted).then_some(*step)),
                Err(error @ RenderError::Unknown(_)) => unknown = Some(error),
                // As in Ansible, a handler whose name cannot be rendered answers to none.
                Err(_) => {}
            }
        }
        if found.len() == before {
            found.extend(deferred_handlers(task, &wanted));
        }
        if found.len() == before {
            let error = name.span.error(format!("this play has no handler `{wanted}`"));
            return Err(unknown.unwrap_or(error.hint("add it under `handlers`").into()));
        }
    }
    Ok(found)
}

/// Returns the handlers that answer to a word, of the roles that the host has loaded during the run.
fn deferred_handlers(task: &TaskRun<'_>, word: &str) -> Vec<StepId> {
    let (playbook, play) = (&task.job.playbook, task.job.playbook.step(task.step).play);
    let mut taken = playbook.deferred.all();
    taken.retain(|it| {
        playbook.step(it.branch.decided_by).play == play
            && task.context.variables.branch_taken(task.host, it.branch).is_some()
    });
    taken.sort_by_cached_key(|it| playbook.order_of(StepId(it.tasks.start)));
    let names = taken.iter().flat_map(|it| &it.handler_names).filter(|it| it.word == word);
    let (topics, names): (Vec<&HandlerName>, Vec<_>) = names.partition(|it| it.is_topic);
    topics.iter().chain(names.last()).map(|it| it.step).collect()
}

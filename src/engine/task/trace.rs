//! Logs what a task sends, for `-vvv`.
//!
//! A mask finds only the secrets that it knows, in the spellings that it knows, and a script may
//! quote a value twice or encode it. So the mask is the last of three guards:
//!
//! 1. Nothing is shown of a task that has `no_log`, a secret argument, or has read a secret.
//! 2. An action is shown as a plan describes it. Its script follows only if that kind of script
//!    never carries content. Stdin, the task's `environment` and all replies are never shown.
//! 3. What is left passes through the run's mask.

use std::collections::BTreeSet;

use tracing::{Level, debug, enabled};

use super::task_run::TaskRun;
use crate::host::files::FileOp;
use crate::host::{Action, Probe, Site};
use crate::playbook::Task;
use crate::render::Renderer;

const HIDDEN: &str = "(hidden, as it may contain a secret)";

pub fn is_on() -> bool {
    enabled!(Level::DEBUG)
}

/// Whether nothing may be shown of what this task sends. `renderer` has rendered its arguments.
pub fn must_hide(task: &Task, renderer: &Renderer) -> bool {
    let reads = renderer.reads();
    task.settings.no_log.as_ref().is_some_and(|node| node.to_value() != false)
        || task.arguments.iter().any(|argument| argument.param.secret)
        || reads.secret
        || !reads.secrets.is_empty()
}

/// Logs an action that is about to be sent to `host`.
pub fn action(task: &TaskRun<'_>, host: &str, action: &Action) {
    if !is_on() {
        return;
    }
    if must_hide(task.definition, &task.renderer) {
        return log(task, host, &format!("run {HIDDEN}"));
    }
    let mut text = format!("run {}", action.describe());
    if has_no_content(action) {
        text = format!("{text}\n{}", action.script().as_str().trim_end());
    }
    log(task, host, &text);
}

/// The list names what may be shown, so that a new kind of action is hidden until it is added.
fn has_no_content(action: &Action) -> bool {
    match action {
        Action::File(file) => {
            matches!(file.op, FileOp::SetAttributes(_) | FileOp::Touch | FileOp::Remove)
        }
        Action::Unit(_) | Action::Kernel(_) | Action::Reboot(_) | Action::Package(_) => true,
        _ => false,
    }
}

/// Logs the task's own probes. `host_of` names the host that answers for a site.
pub fn probes<'h>(task: &TaskRun<'_>, probes: &BTreeSet<Probe>, host_of: impl Fn(Site) -> &'h str) {
    if is_on() {
        log_probes(task, "read", probes, must_hide(task.definition, &task.renderer), host_of);
    }
}

pub fn log_probes<'h>(
    task: &TaskRun<'_>,
    verb: &str,
    probes: &BTreeSet<Probe>,
    is_hidden: bool,
    host_of: impl Fn(Site) -> &'h str,
) {
    let site_of = |probe: &Probe| match probe {
        Probe::Query(site, _) | Probe::Clock(site) => *site,
        _ => Site::Host,
    };
    for site in probes.iter().map(site_of).collect::<BTreeSet<_>>() {
        let text = if is_hidden {
            format!("{verb} {HIDDEN}")
        } else {
            let lines = probes.iter().filter(|probe| site_of(probe) == site).map(describe);
            format!("{verb}\n{}", lines.collect::<Vec<_>>().join("\n"))
        };
        log(task, host_of(site), &text);
    }
}

fn describe(probe: &Probe) -> String {
    match probe {
        Probe::Entry(path) => format!("the attributes of {path}"),
        Probe::Digest(path) => format!("the SHA-256 of {path}"),
        Probe::Content(path) => format!("the content of {path}"),
        Probe::Names(path) => format!("the names in {path}"),
        Probe::Writable(path) => format!("whether {path} is writable"),
        Probe::Packages(_) => "the installed packages".into(),
        Probe::Unit(name) => format!("the state of {name}"),
        Probe::Clock(_) => "the time".into(),
        Probe::Throughput => "the speed of the connection".into(),
        Probe::Mounts => "the mounts".into(),
        Probe::Query(_, script) => {
            format!("the output of: {}", without_data(script.as_str().trim()))
        }
    }
}

/// A query gives a document or a credential to a program as `printf %s DATA | PROGRAM`, which keeps
/// it out of the process list. This replaces each such `DATA` with its size.
fn without_data(script: &str) -> String {
    const FEED: &str = "printf %s ";
    let (mut shown, mut rest) = (String::new(), script);
    while let Some((before, after)) = rest.split_once(FEED) {
        shown.extend([before, FEED]);
        rest = after;
        // A variable or a command's output is the host's own, and is not in the script.
        if after.starts_with("\"$") {
            continue;
        }
        let (mut is_quoted, mut is_escaped) = (false, false);
        let end = after.find(|c| {
            let is_end = !is_quoted && !is_escaped && "|>;&)\n".contains(c);
            is_quoted ^= c == '\'' && !is_escaped;
            is_escaped = c == '\\' && !is_quoted && !is_escaped;
            is_end
        });
        let end = end.unwrap_or(after.len());
        shown += &format!("({} bytes) ", after[..end].trim_end().len());
        rest = &after[end..];
    }
    shown + rest
}

/// Logs `text` under the task's name as it is written, which has no rendered value.
pub fn log(task: &TaskRun<'_>, host: &str, text: &str) {
    if !is_on() {
        return;
    }
    let mut known = task.context.recorder.secrets.borrow().clone();
    task.context.variables.secrets_met().iter().for_each(|secret| known.add(secret));
    let (mask, name) = (known.mask(), &task.job.playbook.step(task.step).name);
    debug!(host, "> [{}] {}", mask.apply(name), mask.apply_to_content(text));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::without_data;
    use crate::sh;

    #[test]
    fn what_a_query_feeds_to_a_program_is_replaced_by_its_size() {
        let data = r#"{"a": "it's | b"}"#;
        let script = sh!("printf %s ", data, " | check; printf %s \"$own\"");
        assert_eq!(
            without_data(script.as_str()),
            "printf %s (22 bytes) | check; printf %s \"$own\""
        );
    }

    proptest! {
        #[test]
        fn no_data_is_left_whatever_it_contains_and_however_deep_it_is_quoted(
            data in r#"(Q|'|\\|"|\$|\||;|\)| |\n|printf %s ){1,12}"#,
            depth in 0..3,
        ) {
            let mut script = sh!("printf %s ", format!("{data}Q"), " | check");
            for _ in 0..depth {
                script = sh!("sh -c ", script.as_str());
            }
            let shown = without_data(script.as_str());
            prop_assert!(!shown.contains('Q'), "{shown}");
        }
    }
}

//! Writes the steps of a scale-up as one shell script, for a machine that the controller cannot reach.

use std::collections::HashMap;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use crate::engine::ScriptTask;
use crate::host::blank::System;
use crate::host::guard::{Guarded, Step, Test};
use crate::host::packages::CONTENT_FUNCTIONS;
use crate::kube::actions::Reset;
use crate::kube::distribution::Distribution;
use crate::remote::Script;
use crate::sh;

const FRAME: &str = include_str!("frame.sh");
/// The functions that the plays of `script.yml` become, in their order.
const PLAYS: [&str; 2] = ["install", "reset"];

pub struct Settings<'a> {
    pub node: &'a str,
    pub token: &'a SecretString,
    pub expires: Timestamp,
}

pub fn is_a_script(start: &str) -> bool {
    start.lines().take(2).eq(FRAME.lines().take(2))
}

pub fn render(settings: &Settings<'_>, systems: &[(System, Vec<ScriptTask>)]) -> String {
    let Settings { node, token, expires } = settings;
    let layouts = Distribution::layouts().filter(|layout| layout.supports_scripts);
    let kubeconfigs: Vec<&str> = layouts.map(|layout| layout.kubelet_kubeconfig).collect();
    let assignments = sh! {
        "NODE=", node, " TOKEN=", token.expose_secret(), " EXPIRES=", expires.as_second().to_string(),
        " EXPIRES_AT=", format!("{expires:.0}"), " KUBELET_KUBECONFIGS=", kubeconfigs.join(" "),
    };
    let [packages, containers] = [CONTENT_FUNCTIONS, Reset::FUNCTIONS].map(Script::from_code);
    let mut functions = sh!(packages, "\n", containers, "\nsystem_of() {\ncase $1 in\n");
    for (system, _) in systems {
        let mut ids = system.ids().iter();
        functions.part(ids.next().unwrap_or(&""));
        ids.for_each(|id| _ = functions.code(" | ").part(id));
        functions.line(sh!(") echo ", system.name(), " ;;"));
    }
    functions.code("*) return 1 ;;\nesac\n}\n");
    for (system, tasks) in systems {
        functions.line(function("check", *system, checks(tasks)));
        for (play, name) in PLAYS.iter().enumerate() {
            let tasks: Vec<_> = tasks.iter().filter(|task| task.play == play).collect();
            functions.line(function(name, *system, steps(&tasks)));
        }
    }
    // Each part is put in once, so that no text of the user's is searched for a placeholder.
    let (head, rest) = FRAME.split_once("#@SETTINGS").unwrap_or_default();
    let (middle, tail) = rest.split_once("#@SYSTEMS").unwrap_or_default();
    [head, assignments.as_str(), middle, functions.as_str(), tail].concat()
}

fn function(name: &str, system: System, body: Script) -> Script {
    sh!("\n", format!("{name}_{}", system.name()), "() {\n:\n", body, "}")
}

fn checks(tasks: &[ScriptTask]) -> Script {
    let mut script = Script::default();
    for guarded in tasks.iter().flat_map(|task| &task.work) {
        if let Guarded::Check { test, finding } = guarded {
            script.line(sh!("(\n", test, "\n) >/dev/null 2>&1 || finding ", finding));
        }
    }
    script
}

fn steps(tasks: &[&ScriptTask]) -> Script {
    // A file that several tasks write is done, for each of them, once it is as a later one leaves it.
    let mut digests: HashMap<&str, Vec<&str>> = HashMap::new();
    for step in tasks.iter().rev().flat_map(|task| task.steps().rev()) {
        if let Test::Content { path, digest } = &step.is_done {
            digests.entry(path).or_default().push(digest);
        }
    }
    let mut script = Script::default();
    for task in tasks.iter().filter(|task| task.steps().next().is_some()) {
        script.line(sh!("\n: ", task.name));
        if let Some(key) = &task.handler {
            script.line(sh!("if is_pending ", key, "; then"));
        }
        for step in task.steps() {
            let test = match &step.is_done {
                Test::Never | Test::Housekeeping => None,
                Test::Script(test) => Some(test.clone()),
                Test::Content { path, .. } => digests.get_mut(path.as_str()).map(|later| {
                    let test = sh!("has_content ", path, " ", Script::words(&*later));
                    later.pop();
                    test
                }),
            };
            script.line(guarded(step, test, &task.notifies));
        }
        if let Some(key) = &task.handler {
            script.line(sh!("mark_ran ", key, "\nfi"));
        }
    }
    script
}

/// The step stands in no condition, where a shell would ignore its `set -e`. No daemon that it
/// starts may keep the lock.
fn guarded(step: &Step, test: Option<Script>, notifies: &[String]) -> Script {
    let mut script = sh!("begin ", step.what);
    if matches!(step.is_done, Test::Housekeeping) {
        script.code(" quietly");
    } else if !notifies.is_empty() {
        script.part(&sh!("\nmark_pending ", Script::words(notifies)));
    }
    let run = sh!(script, "\n(\n", step.run, "\n) </dev/null >\"$STATE/log\" 2>&1 9>&-\nend $?");
    match test {
        Some(test) => sh!("if ! (\n", test, "\n) >/dev/null 2>&1; then\n", run, "\nfi"),
        None => run,
    }
}

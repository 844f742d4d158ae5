//! Actions for a script, in which a shell test replaces each probe. They may call the functions of
//! `script/frame.sh`.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::files::{FileAction, FileOp};
use super::kernel::KernelAction;
use super::packages::{KeyAction, PackageAction, PackageOp};
use super::settings::SettingAction;
use super::units::{UnitAction, Verb};
use super::{Action, Input};
use crate::limits::{self, SCRIPTED_BYTES};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum Guarded {
    /// A check that runs before anything is changed.
    Check {
        test: Script,
        finding: String,
    },
    Step(Step),
}

#[derive(Debug, Clone)]
pub struct Step {
    pub what: String,
    pub is_done: Test,
    pub run: Script,
}

#[derive(Debug, Clone)]
pub enum Test {
    Never,
    /// The step runs every time, and does not count as a change.
    Housekeeping,
    Script(Script),
    Content {
        path: String,
        digest: String,
    },
}

impl Guarded {
    pub fn check(test: Script, finding: impl Into<String>) -> Self {
        Self::Check { test, finding: finding.into() }
    }

    pub fn step(what: impl Into<String>, is_done: Script, run: Script) -> Self {
        Self::Step(Step { what: what.into(), is_done: Test::Script(is_done), run })
    }

    /// Makes a step count as done where `test` succeeds too.
    pub fn unless(mut self, test: Script) -> Self {
        if let Self::Step(Step { is_done: Test::Script(is_done), .. }) = &mut self {
            *is_done = sh!("{ ", *is_done, "; } || { ", test, "; }");
        }
        self
    }

    /// Wraps an action whose own script is safe to repeat.
    pub fn with_test(action: &Action, is_done: Test) -> Self {
        Self::Step(Step {
            what: action.describe(),
            is_done,
            run: sh!(action.environment(), action.script()),
        })
    }

    /// Returns `None` for an action that has no test, or whose change `clear` could not undo.
    pub fn of(action: &Action) -> Result<Option<Self>, String> {
        let Some((is_done, record)) = guard(action) else { return Ok(None) };
        let script = match (action, action.input()) {
            (Action::File(_), Some(Input::Content(content))) => {
                if content.size() > SCRIPTED_BYTES {
                    return Err(format!(
                        "a script cannot contain a file that is larger than {}",
                        limits::size(SCRIPTED_BYTES)
                    ));
                }
                let mut bytes = Vec::new();
                content
                    .open()
                    .and_then(|mut it| it.read_to_end(&mut bytes))
                    .map_err(|error| error.to_string())?;
                sh!(
                    "printf %s ",
                    BASE64_STANDARD.encode(bytes),
                    " | base64 -d | (\n",
                    action.script(),
                    "\n)"
                )
            }
            _ => action.script(),
        };
        Ok(Some(Self::Step(Step {
            what: action.describe(),
            is_done,
            run: sh!(record, action.environment(), script),
        })))
    }
}

/// Returns an action's test, and the code that records it in the journal.
fn guard(action: &Action) -> Option<(Test, Script)> {
    let tested = |test, record| Some((Test::Script(test), record));
    let none = Script::default;
    match action {
        Action::File(file) => of_file(file),
        Action::Package(change) => of_package(change),
        Action::Key(KeyAction::Download { path, .. }) => {
            tested(sh!("[ -s ", path.as_str(), " ]"), sh!("keep_file ", path.as_str(), "\n"))
        }
        Action::Unit(UnitAction::DaemonReload | UnitAction::DaemonReexec) => {
            Some((Test::Housekeeping, none()))
        }
        Action::Trust(_) => Some((Test::Housekeeping, sh!("note trust store\n"))),
        Action::Unit(UnitAction::Change { unit, verb, .. }) => {
            let is = |state: &str| sh!("systemctl -q ", state, " ", unit.as_str());
            match verb {
                Verb::Start => tested(is("is-active"), sh!("note started ", unit.as_str(), "\n")),
                Verb::Enable => tested(is("is-enabled"), sh!("note enabled ", unit.as_str(), "\n")),
                Verb::Restart | Verb::Reload => Some((Test::Never, none())),
                Verb::Stop | Verb::Disable | Verb::Mask | Verb::Unmask => None,
            }
        }
        Action::Kernel(KernelAction::Set { path, value, .. }) => tested(
            sh!("[ \"$(tr '\\t' ' ' <", path, ")\" = ", value, " ]"),
            sh!("note kernel ", path, " \"$(cat ", path, ")\"; note set ", path, " ", value, "\n"),
        ),
        Action::Kernel(KernelAction::Load { module, .. }) => {
            let (name, file) = (module.replace('-', "_"), format!("/{module}.ko"));
            tested(
                sh!(
                    "[ -d /sys/module/",
                    name,
                    " ] || grep -qF ",
                    file,
                    " \"/lib/modules/$(uname -r)/modules.builtin\""
                ),
                none(),
            )
        }
        Action::Setting(SettingAction::Hostname { after, .. }) => tested(
            sh!("[ \"$(uname -n)\" = ", after, " ]"),
            sh!("note hostname \"$(uname -n)\"; note set hostname ", after, "\n"),
        ),
        _ => None,
    }
}

fn of_file(file: &FileAction) -> Option<(Test, Script)> {
    let path = file.path.as_str();
    // The journal has a line for each path, with tabs between its fields.
    if path.contains(['\n', '\t']) {
        return None;
    }
    let keep = sh!("keep_file ", path, "\n");
    Some(match &file.op {
        FileOp::Write { content, .. } => {
            (Test::Content { path: path.into(), digest: content.digest() }, keep)
        }
        FileOp::Link { target, .. } => {
            (Test::Script(sh!("[ \"$(readlink ", path, ")\" = ", target, " ]")), keep)
        }
        FileOp::MakeDirectory(_) => (
            Test::Script(sh!("[ -d ", path, " ]")),
            sh!("make_parents ", path, " || exit; note directory ", path, "\n"),
        ),
        _ => return None,
    })
}

fn of_package(change: &PackageAction) -> Option<(Test, Script)> {
    let all = |tests: Vec<Script>| {
        Test::Script(
            tests.into_iter().reduce(|all, next| sh!(all, " && ", next)).unwrap_or(sh!(":")),
        )
    };
    Some(match &change.op {
        PackageOp::Refresh => (Test::Housekeeping, Script::default()),
        PackageOp::Install(specs) => (
            all(specs
                .iter()
                .map(|spec| sh!("has_package ", spec.name, " ", spec.version()))
                .collect()),
            sh!("watch_packages || exit\n"),
        ),
        PackageOp::Hold { names, held: true } => (
            all(names.iter().map(|name| sh!("apt-mark showhold | grep -qxF ", name)).collect()),
            Script::default(),
        ),
        _ => return None,
    })
}

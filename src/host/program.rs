//! A change that one of the host's programs makes, such as `ufw` or `pip`.
//!
//! The module that knows the program writes the script, and says how the change is undone. So the
//! journal and `clear` need nothing new for another such module.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::files::Content;
use super::journal::Record;
use super::{
    Action, Concern, Confirmation, Effect, Footprint, Halt, Input, Intent, Plugin, View, firewall,
};
use crate::remote::{Reply, Script};
use crate::sh;

/// The status with which a shell reports a program that it cannot find.
const NOT_FOUND: i32 = 127;
const SECONDS_TO_CONFIRM: u64 = 30;

/// What the journal keeps of a program's change. It must contain no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProgramChange {
    /// What is changed, in the same words for each change of one thing.
    pub subject: String,
    /// It is `None` for a change that cannot be undone.
    pub reversal: Option<Reversal>,
}

/// `restore` runs only while `query` prints `after`, so that it undoes no one else's change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reversal {
    pub query: Script,
    pub before: String,
    pub after: String,
    pub restore: Script,
}

/// What only an action's output can tell.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Further fields for `register`.
    pub result: Map<String, Value>,
    pub changed_nothing: bool,
    pub is_skipped: bool,
    pub warnings: Vec<String>,
    /// The facts to set, by the names of their variables. The host has chosen these names.
    pub facts: Map<String, Value>,
    pub failure: Option<String>,
}

impl Outcome {
    pub fn result(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.result.insert(name.to_owned(), value.into());
        self
    }
}

pub type OutputReader = dyn Fn(&Reply) -> Outcome + Send + Sync;

#[derive(Clone)]
pub struct ProgramAction {
    what: String,
    script: Script,
    change: Option<ProgramChange>,
    footprint: Footprint,
    concern: Option<Concern>,
    input: Option<Content>,
    uses_the_network: bool,
    is_guarded: bool,
    version: Option<String>,
    reader: Option<Arc<OutputReader>>,
}

impl ProgramAction {
    /// `what` is shown in plans and failures. As it is, the action leaves nothing to record.
    pub fn new(what: impl Into<String>, script: Script, footprint: Footprint) -> Self {
        Self {
            what: what.into(),
            script,
            change: None,
            footprint,
            concern: None,
            input: None,
            uses_the_network: false,
            is_guarded: false,
            version: None,
            reader: None,
        }
    }

    /// Has the journal record a change of `subject`.
    pub fn changing(self, subject: impl Into<String>, reversal: Option<Reversal>) -> Self {
        Self { change: Some(ProgramChange { subject: subject.into(), reversal }), ..self }
    }

    pub fn with_concern(self, concern: impl Into<Option<Concern>>) -> Self {
        Self { concern: concern.into(), ..self }
    }

    pub fn with_input(self, content: impl Into<Content>) -> Self {
        Self { input: Some(content.into()), ..self }
    }

    /// Makes an approval of the action cover only this version of what it installs.
    pub fn of_version(self, version: Option<&str>) -> Self {
        Self { version: version.map(str::to_owned), ..self }
    }

    pub fn using_the_network(self) -> Self {
        Self { uses_the_network: true, ..self }
    }

    /// Makes the host run `undo` unless a new login works after the change. `keep` runs first, to
    /// save what `undo` needs.
    pub fn guarded(self, keep: Script, undo: Script) -> Self {
        let script = sh! {
            "set -e\n", keep, "\nundo() {\n", undo, "\n}\nseconds=", SECONDS_TO_CONFIRM.to_string(),
            "\n", Script::from_code(firewall::WATCHER), self.script,
        };
        Self { script, is_guarded: true, ..self }
    }

    /// `reader` gets the output if the script succeeds. A plan cannot know the task's result then.
    pub fn read_by(self, reader: impl Fn(&Reply) -> Outcome + Send + Sync + 'static) -> Self {
        Self { reader: Some(Arc::new(reader)), ..self }
    }
}

/// The script is left out, because it may contain a secret.
impl fmt::Debug for ProgramAction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.what)
    }
}

impl From<ProgramAction> for Action {
    fn from(action: ProgramAction) -> Self {
        Self::plugin(action)
    }
}

impl Effect for ProgramAction {
    fn describe(&self) -> String {
        self.what.clone()
    }

    fn script(&self) -> Script {
        self.script.clone()
    }

    fn record(&self) -> Option<Record> {
        self.change.clone().map(Record::Program)
    }

    fn footprint(&self) -> Footprint {
        self.footprint
    }

    /// An input gives the action its own shell, so that a process which the program leaves behind
    /// cannot write into a later reply.
    fn input(&self) -> Option<Input> {
        let empty = || (self.footprint == Footprint::Anything).then(|| String::new().into());
        self.input.clone().or_else(empty).map(Input::Content)
    }

    fn confirmation(&self) -> Option<Confirmation> {
        self.is_guarded.then(|| firewall::confirmation(Duration::from_secs(SECONDS_TO_CONFIRM)))
    }

    fn output_reader(&self) -> Option<&OutputReader> {
        self.reader.as_deref()
    }
}

impl Plugin for ProgramAction {
    fn kind(&self) -> &'static str {
        "program"
    }

    fn concern(&self) -> Option<Concern> {
        self.concern
    }

    fn intents(&self) -> Vec<Intent> {
        vec![[self.kind().to_owned()].into_iter().chain(self.version.clone()).collect()]
    }

    fn uses_the_proxy(&self) -> bool {
        self.uses_the_network
    }
}

/// Returns a query that runs `script` if the host has `program`.
pub fn needing(program: &str, script: Script) -> Script {
    sh!("command -v ", program, " >/dev/null || exit 127\n", script)
}

impl View<'_> {
    /// Returns what a query of `program` prints, or `None` if the program is missing and an earlier
    /// step of the plan may install it.
    pub fn ask_program(&self, program: &str, query: Script) -> Result<Option<String>, Halt> {
        let reply = self.query(query)?;
        match reply.status {
            0 => Ok(Some(reply.text().into_owned())),
            NOT_FOUND if self.may_gain_software() => Ok(None),
            NOT_FOUND => Err(Halt::Fail(format!("the host has no `{program}`; install it first"))),
            _ => {
                let said = reply.error_text() + reply.text();
                Err(Halt::Fail(format!("`{program}` failed: {}", said.trim())))
            }
        }
    }
}

//! One set of rules, live or saved, as text that can be evaluated and edited.

use super::flow::Flow;
use crate::host::files::{RemotePath, WriteOptions};
use crate::host::firewall::Change;
use crate::remote::Script;

pub struct Store {
    /// The name that the user knows it by, such as "iptables" or a file's path.
    pub name: String,
    pub source: RuleSource,
    pub text: String,
    pub backend: Box<dyn Backend>,
}

pub enum RuleSource {
    /// The output of this script. The rules are changed by running commands.
    Listing(Script),
    File(RemotePath, WriteOptions),
}

/// One firewall program.
pub enum Firewall {
    InUse {
        live: Store,
        saved: Vec<Store>,
    },
    /// The firewall will run after a reboot, but cannot be queried now.
    Stopped(&'static str),
    Unused,
}

#[derive(Debug, PartialEq)]
pub enum FlowStatus {
    /// No rule here affects the flow.
    Unfiltered,
    /// The flow is accepted, except that these rules deny a part of it.
    Open(Vec<String>),
    Closed,
}

/// The syntax and semantics of one firewall. An edit changes the text, and returns the commands
/// that make the same change to a running firewall.
pub trait Backend {
    fn status(&self, text: &str, flow: &Flow) -> FlowStatus;

    /// Returns a warning if no rule can be added now, for a reason that should not fail the task.
    fn obstacle(&self, _text: &str) -> Option<String> {
        None
    }

    /// Adds a rule that accepts a flow which is closed.
    fn add_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change>;

    /// Removes the rules that accept exactly this flow.
    fn remove_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change>;
}

/// Replaces `removed` lines, starting at line `at`, with `added`.
pub fn splice_lines(text: &mut String, at: usize, removed: usize, added: &str) {
    if !text.is_empty() && !text.ends_with('\n') && at >= text.lines().count() {
        text.push('\n');
    }
    let start_of = |line| text.split_inclusive('\n').take(line).map(str::len).sum::<usize>();
    let range = start_of(at)..start_of(at + removed);
    text.replace_range(range, added);
}

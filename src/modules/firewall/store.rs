//! One set of rules, live or saved, as text that can be judged and edited.

use super::flow::Flow;
use crate::host::files::{RemotePath, WriteOptions};
use crate::host::firewall::Change;
use crate::remote::Script;

pub struct Store {
    /// What the operator knows it as: "iptables", or a file's path.
    pub name: String,
    pub place: Place,
    pub text: String,
    pub dialect: Box<dyn Dialect>,
}

pub enum Place {
    /// The output of this script. Commands change it.
    Listing(Script),
    File(RemotePath, WriteOptions),
}

/// One firewall program.
pub enum Firewall {
    InUse {
        live: Store,
        saved: Vec<Store>,
    },
    /// It will run after a reboot, but cannot be asked now.
    Stopped(&'static str),
    Unused,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// Nothing here has a say on the flow.
    Unfiltered,
    /// With the rules that deny some of its sources all the same.
    Open(Vec<String>),
    Closed,
}

/// An edit changes the text, and gives the commands that do the same to a running firewall.
pub trait Dialect {
    fn standing(&self, text: &str, flow: &Flow) -> Standing;

    /// For a flow that is closed.
    fn add_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change>;

    /// Removes the rules that accept exactly this flow.
    fn remove_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change>;
}

/// Takes out `removed` lines at line `at`, and puts `added` there.
pub fn splice_lines(text: &mut String, at: usize, removed: usize, added: &str) {
    if !text.is_empty() && !text.ends_with('\n') && at >= text.lines().count() {
        text.push('\n');
    }
    let start_of = |line| text.split_inclusive('\n').take(line).map(str::len).sum::<usize>();
    let range = start_of(at)..start_of(at + removed);
    text.replace_range(range, added);
}

//! What the tests share: a project folder, a lab, and the result of running `enlist`.

mod case;
mod cluster;
mod killer;
mod lab;
pub mod packages;
mod project;
mod ran;
mod terminal;
mod transcript;
mod twins;

pub use case::Case;
pub use killer::{Killer, Point};
pub use lab::{Lab, wait_until};
pub use project::{ENLIST, Project};
pub use ran::Ran;
pub use terminal::Terminal;
pub use transcript::Transcript;
pub use twins::Twins;

/// A playbook of these tasks, each indented by two spaces, for all hosts and with no facts.
pub fn play(tasks: &str) -> String {
    format!("- hosts: all\n  gather_facts: false\n  tasks:\n{tasks}")
}

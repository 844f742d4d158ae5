//! Inventories that were written for Ansible. `ansible-inventory` and `ansible-vault` are real.

mod config;
mod formats;
mod other_tools;
mod vault;

use crate::support::{Project, Ran, play};

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    files.iter().for_each(|(name, text)| project.write(name, text));
    project
}

fn ansible(project: &Project, program: &str, arguments: &str) -> Ran {
    let mut command = project.command(program);
    Ran::of(command.env("LC_ALL", "C.UTF-8").args(shlex::split(arguments).unwrap())).succeeds()
}

/// Renders conditions for every host with no connection, and fails unless all of them hold.
#[track_caller]
fn assert_holds(project: &Project, arguments: &str, conditions: &[&str]) -> Ran {
    project.write("check.yml", play(&format!("  - assert: {{ that: {conditions:?} }}\n")));
    let ran = project.offline(&format!("plan check.yml --offline --format json {arguments}"));
    let stats = ran.json()["stats"].as_object().cloned().unwrap_or_default();
    assert!(!stats.is_empty() && stats.values().all(|host| host["ok"] == 1), "{ran}");
    ran.succeeds()
}

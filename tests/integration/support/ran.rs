//! What a program did, with assertions that show all of it when they fail.

use std::fmt;
use std::process::{Child, Command, Output};

use serde_json::Value;

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")).into()
    }

    pub fn after(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self}");
        self
    }

    /// Checks counts of a host's recap, such as `"changed=2 failed=0"`.
    #[track_caller]
    pub fn counts(self, host: &str, counts: &str) -> Self {
        for (name, count) in counts.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(
                self.json()["stats"][host][name].to_string(),
                count,
                "{name} on {host}: {self}"
            );
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// A host's result of the first task with this name: `status`, `certainty`, `items`.
    #[track_caller]
    pub fn task(&self, name: &str, host: &str) -> Value {
        let document = self.json();
        let mut tasks = document["tasks"].as_array().into_iter().flatten();
        let task = tasks.find(|task| task["name"] == name && task["hosts"].get(host).is_some());
        task.unwrap_or_else(|| panic!("no task {name:?} on {host}: {self}"))["hosts"][host].clone()
    }

    /// The numbers and names of the tasks that have this status on a host.
    pub fn tasks_with(&self, status: &str, host: &str) -> Vec<String> {
        let document = self.json();
        let tasks = document["tasks"].as_array().into_iter().flatten();
        let matching = tasks.filter(|task| task["hosts"][host]["status"] == status);
        matching
            .map(|task| format!("{}. {}", task["number"], task["name"].as_str().unwrap()))
            .collect()
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "status {}\n--- stdout\n{}\n--- stderr\n{}",
            self.status, self.stdout, self.stderr
        )
    }
}

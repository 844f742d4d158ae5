//! Commands with their whole output, compared with a file under tests/snapshots/.
//!
//! `make snapshots` rewrites those files.

use fancy_regex::Regex;

use super::{Project, Ran};

/// Patterns for what differs between machines and runs, each with its replacement.
const FILTERS: &[(&str, &str)] = &[
    (r"\S*/enlist/runs/\S+\.jsonl", "[LOG]"),
    (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?( UTC|Z)", "[DATE]"),
    (r"(Run|Plan) \w+ by \S+", "$1 [ID] by [USER]"),
    (r"\b(\d+m \d\ds|\d+\.\ds|\d+ms)\b", "[TIME]"),
    (r"\b[0-9a-f]{32,}\b", "[DIGEST]"),
    // A shipped file's line numbers change with every edit above them.
    (r"(\(shipped\) \S+):\d+(:\d+)?", "$1:[LINE]"),
    // These lines come in the order in which the hosts finish, or only on a slow machine.
    (r"(?m)^(\S+: (changed|failed|unreachable): |\S+: waiting for |still waiting for ).*\n", ""),
    (r"(?m)[ \t]+$", ""),
];

pub struct Transcript {
    filters: Vec<(Regex, &'static str)>,
    text: String,
}

impl Transcript {
    pub fn new(project: &Project) -> Self {
        let folder = project.path("").display().to_string();
        let empty = Self { filters: Vec::new(), text: String::new() };
        let filtered = FILTERS.iter().fold(empty, |it, (pattern, with)| it.filter(pattern, with));
        filtered.filter(&fancy_regex::escape(folder.trim_end_matches('/')), "[PROJECT]")
    }

    /// Also replaces this pattern in the output of every command.
    pub fn filter(mut self, pattern: &str, replacement: &'static str) -> Self {
        self.filters.push((Regex::new(pattern).unwrap(), replacement));
        self
    }

    /// Says what the next commands are given.
    pub fn note(&mut self, text: &str) {
        self.text.extend(text.lines().map(|line| format!("# {line}\n")));
    }

    pub fn add(&mut self, arguments: &str, ran: &Ran) {
        let (stdout, stderr) = (self.filtered(&ran.stdout), self.filtered(&ran.stderr));
        self.text += &format!("$ enlist {arguments}\n{stdout}");
        if !stderr.is_empty() {
            self.text += &format!("--- stderr\n{}\n", stderr.trim_end());
        }
        self.text += &format!("--- exit status {}\n\n", ran.status);
    }

    fn filtered(&self, text: &str) -> String {
        self.filters.iter().fold(text.to_owned(), |text, (pattern, replacement)| {
            pattern.replace_all(&text, *replacement).into_owned()
        })
    }

    /// Compares it with `tests/snapshots/NAME.snap`.
    pub fn assert_matches(self, name: &str) {
        insta::with_settings!({
            snapshot_path => concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots"),
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, {
            insta::assert_snapshot!(name, self.text);
        });
    }
}

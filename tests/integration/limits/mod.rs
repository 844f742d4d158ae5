//! Input past a limit is refused under a cap on memory and time, and input just inside one works.

mod files;
mod templates;

use crate::support::{ENLIST, Project, Ran, play};

/// 2 GiB of address space and a minute of CPU time, for a build that is not optimised. `timeout`
/// is for a run that waits, and so uses neither.
const CAPS: &str = "ulimit -v 2097152 && ulimit -t 60 && exec timeout 600 \"$@\"";

impl Project {
    fn capped(&self, arguments: &str) -> Ran {
        let arguments = shlex::split(arguments).unwrap();
        Ran::of(self.command("sh").args(["-c", CAPS, "sh", ENLIST]).args(arguments))
    }

    /// `said` are parts of the message: the place, and the limit.
    #[track_caller]
    fn refuses(&self, arguments: &str, said: [&str; 2]) {
        let ran = self.capped(arguments).exits(2);
        let words = ran.stderr.replace(['│', '|'], " ");
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        for part in said.into_iter().chain(["help:"]) {
            assert!(words.contains(part), "no {part:?} for {arguments}: {:.2000}", ran.stderr);
        }
    }

    /// The arguments that run one task for one host, with no connection.
    fn task(&self, task: &str) -> &'static str {
        self.write("play.yml", play(&format!("  - {task}\n")));
        "validate play.yml -i hosts"
    }

    fn with_a_host() -> Self {
        let project = Self::new();
        project.write("hosts", "h1\n");
        project
    }
}

fn nested(depth: usize, inside: &str) -> String {
    format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth))
}

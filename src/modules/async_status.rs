//! `async_status` reports on a command that was started with `async` and `poll: 0`.

use super::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::command::{CommandAction, Program};
use crate::host::{Action, Halt, View, background};

pub const ASYNC_STATUS: Module = Module {
    names: &["async_status"],
    about: "Check on a command that runs in the background",
    params: &[
        Param::required(&["jid"], Type::Line)
            .about("The `ansible_job_id` that the task registered."),
        Param::optional(&["mode"], Type::Choice(&["status", "cleanup"]))
            .by_default("`status`")
            .about("`cleanup` deletes the job's files, and does not stop it."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["jid", "mode"]),
    build: |args| {
        let id = args.need("jid", Args::string)?;
        if id.is_empty() || !id.chars().all(|it| it.is_ascii_alphanumeric() || it == '.') {
            let error = args.error("jid", "this is not a valid job id");
            return Err(error
                .hint("register the task that has `async`, and use its `ansible_job_id`")
                .into());
        }
        Work::on_host(Job { id, cleans_up: args.text("mode") == Some("cleanup") })
    },
};

struct Job {
    id: String,
    cleans_up: bool,
}

impl Resource for Job {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.id == background::UNNEEDED {
            let reason = "`creates` or `removes` kept the job from starting";
            return Ok(super::command::skipped(reason.into())
                .result("ansible_job_id", self.id.as_str())
                .result("started", true)
                .result("finished", true));
        }
        let (id, state) = (&self.id, host.query(background::state(&self.id))?.text());
        // As a command, the finished job gives the task its output, its status and its failure.
        let run = |summary: String, script: crate::remote::Script| {
            let line = crate::sh!("/bin/sh -c ", script.as_str());
            let program = Program::Expanded { words: Vec::new(), line, shown: summary.clone() };
            let action = CommandAction {
                program,
                directory: None,
                stdin: None,
                strip_final_newlines: true,
                max_output: None,
            };
            Decision::change(summary, vec![Action::Command(action)])
        };
        let decision = match &*state {
            "" => return Err(Halt::Fail(format!("there is no job {id} for this user"))),
            _ if self.cleans_up => Decision {
                is_quiet: true,
                ..run(format!("delete the files of job {id}"), background::remove(id))
            },
            "finished" => run(format!("collect the result of job {id}"), background::replay(id)),
            _ => Decision::unchanged(format!("job {id} is still running")),
        };
        Ok(decision
            .result("ansible_job_id", id.as_str())
            .result("started", true)
            .result("finished", state == "finished"))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn reads_live_state(&self) -> bool {
        true
    }
}

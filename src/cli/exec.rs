//! `enlist exec`: a playbook of one command, so it has the lock, the log and the signals of an apply.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::value_parser;
use serde_json::json;

use super::exit::Exit;
use super::flags::{ApplyFlags, RunFlags};
use super::session::{self, Session};
use super::{CommandResult, Display};
use crate::engine::{Job, Outcome};
use crate::playbook::PlaybookFile;
use crate::remote::Script;
use crate::report::exec::ExecReport;
use crate::report::{Format, Kind};
use crate::source::{InputError, InputErrors};

/// Run a command on many hosts, and group the hosts with the same result
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist exec nodes -i inventory.toml -- uname -r\n  enlist exec 'all:!dns' -i inventory.toml -b --yes -- 'journalctl -u kubelet | tail -n 3'",
    mut_args = hide_what_needs_a_playbook
)]
pub struct Arguments {
    /// A host pattern, as in a play's `hosts`
    pattern: String,

    /// A program and its arguments, or one quoted command line for /bin/sh
    #[arg(last = true, required = true)]
    command: Vec<String>,

    /// How much of each host's stdout and stderr to keep
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 10, value_parser = value_parser!(u32).range(1..=32 << 20))]
    max_output: u32,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: RunFlags,
}

fn hide_what_needs_a_playbook(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "show_private_diffs" | "gather_timeout" => flag.hide(true).conflicts_with("command"),
        "diff" => flag.hide(true),
        "task_timeout" => flag.help("The time limit for the command on each host"),
        "limit" => flag.help("Run only on the hosts that also match this pattern"),
        _ => flag,
    }
}

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    let (change, kept) = (&arguments.change, arguments.max_output as usize);
    let job = arguments.job()?;
    session::check_can_confirm(change)?;
    let mut session = Session::start(job, &arguments.run, display).await?;
    let command = match &arguments.command[..] {
        [line] => line.clone(),
        words => Script::words(words).as_str().to_owned(),
    };

    if change.check || !change.yes {
        let Some(outcome) = session.plan_for_review().await? else { return Ok(Exit::Interrupted) };
        let document = session::report(&session.job, &outcome, Kind::Plan, display).document;
        let (plan, exit) = (ExecReport::of(document, &outcome, &command), Exit::of(&outcome));
        if change.check || exit >= Exit::BadInput || !outcome.leaves_work() {
            plan.print(display.format);
            return Ok(exit.or_pending(&outcome, change.detailed_exitcode));
        }
        plan.print_to_stderr();
        if let Some(exit) = session.confirm().await {
            if display.format == Format::Json {
                plan.print(display.format);
            }
            return Ok(exit);
        }
        session.approve(&outcome);
    }
    let applied =
        session.apply_and_log(change, None, |outcome| truncate_output(outcome, kept)).await?;
    let Some((outcome, report)) = applied else {
        return Ok(Exit::Interrupted);
    };
    ExecReport::of(report.document, &outcome, &command).print(display.format);
    Ok(Exit::of(&outcome))
}

fn truncate_output(outcome: &mut Outcome, kept: usize) {
    for detail in outcome.records.iter_mut().flat_map(|record| &mut record.details) {
        let Some(reply) = &mut detail.reply else { continue };
        for (name, stream) in [("stdout", &mut reply.stdout), ("stderr", &mut reply.stderr)] {
            if stream.len() > kept {
                stream.truncate(kept);
                detail.warnings.push(format!("{name} is cut after {kept} bytes; see --max-output"));
            }
        }
    }
}

impl Arguments {
    fn job(&self) -> Result<Job, InputErrors> {
        let inventory = self.run.hosts.inventory()?;
        let hosts = self.run.hosts.matching(&inventory, &self.pattern)?;
        // A filter's result is never rendered again, so braces in the command stay as they are.
        let literal =
            |word: &String| format!("{{{{ '{}' | b64decode }}}}", BASE64_STANDARD.encode(word));
        // The extra byte shows whether the output was cut.
        let kept = self.max_output + 1;
        let mut task = match &self.command[..] {
            [first, ..] if first.trim().is_empty() || first.starts_with('-') => {
                let error = InputError::new("the command does not start with a program");
                return Err(error
                    .hint("put enlist's flags before `--`, and the command after it")
                    .into());
            }
            [line] => json!({ "shell": { "cmd": literal(line), "max_output": kept } }),
            words => {
                let words: Vec<String> = words.iter().map(literal).collect();
                json!({ "command": { "argv": words, "max_output": kept } })
            }
        };
        task["name"] = "Run the command".into();
        let plays =
            json!([{ "name": "exec", "hosts": "all", "gather_facts": false, "tasks": [task] }]);
        let playbook = PlaybookFile::built_in("exec", &plays.to_string());
        self.run.job_on(Arc::new(inventory), &playbook, &hosts, &json!({}))
    }
}

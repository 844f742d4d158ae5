//! `enlist script`.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;
use serde_json::json;
use tempfile::NamedTempFile;

use super::exit::Exit;
use super::flags::{ApplyFlags, RunFlags, without_diffs, without_limit};
use super::session::{self, Session};
use super::{CommandResult, Display, targets};
use crate::engine::{Job, Outcome, Status};
use crate::host::blank::System;
use crate::kube;
use crate::kube::hosts::{Expected, Role};
use crate::kube::token::Token;
use crate::modules::ModuleKind;
use crate::playbook::PlaybookFile;
use crate::report::{Kind, output};
use crate::script;
use crate::source::{InputError, InputErrors, inputs};

/// Write a shell script that joins a machine that enlist cannot reach over SSH
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist script node6 -i inventory.toml --out join-node6.sh")]
#[command(mut_args = |flag| without_limit(without_diffs(flag)))]
pub struct Arguments {
    /// The inventory host that provides the node's name and variables
    #[arg(value_name = "HOST")]
    name: String,

    /// Where to write the script; only you can read it
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,

    /// How long its join token is valid, from a minute to a week
    #[arg(long, value_name = "SECONDS", default_value_t = 7200, value_parser = clap::value_parser!(u32).range(60..=604_800))]
    token_ttl: u32,

    /// Write it only for these systems [default: all]
    #[arg(long, value_name = "SYSTEMS", value_delimiter = ',')]
    system: Vec<System>,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    let Arguments { name, out, change, run: flags, .. } = &arguments;
    let inventory = Arc::new(flags.hosts.inventory()?);
    targets::check(std::slice::from_ref(name), &inventory, flags, Expected::SCRIPTED)?;
    let host = kube::hosts::find(&inventory, name).ok_or_else(|| {
        let known =
            kube::hosts::with_role(&inventory, Role::Worker).map(|host| inventory.name(host));
        InputError::new(format!("the inventory has no host `{name}`"))
            .hint("list it in `new_nodes`")
            .suggest(name, known)
    })?;
    let control_plane = kube::hosts::control_plane(&inventory)?;
    session::check_can_confirm(change)?;
    let mut draft = create_draft(out)?;

    let playbook = PlaybookFile::shipped("script.yml")?;
    let variables = json!({ "scripted_host": inventory.name(host) });
    let job = flags.job_on(Arc::clone(&inventory), &playbook, &[host], &variables)?;
    let mut session = Session::start(job, flags, display).await?;
    let (mut systems, mut node, mut warnings) =
        (Vec::new(), String::new(), indexmap::IndexSet::new());
    for system in System::ALL
        .into_iter()
        .filter(|it| arguments.system.is_empty() || arguments.system.contains(it))
    {
        let Some(outcome) = session.transcribe(system).await else { return Ok(Exit::Interrupted) };
        refusals(&session.job, &outcome).or(())?;
        if Exit::of(&outcome) != Exit::Done {
            return Ok(session.conclude(
                &outcome,
                &session::report(&session.job, &outcome, Kind::Plan, display),
            ));
        }
        node = kube::survey::checked_name(&outcome, host)
            .ok_or_else(|| InputError::new("the checks gave no name for the node"))?;
        let details = outcome.records.iter().flat_map(|record| &record.details);
        warnings.extend(
            details.filter(|it| it.status != Status::Unknown).flat_map(|it| it.warnings.clone()),
        );
        systems.push((system, outcome.transcript));
    }
    warnings
        .iter()
        .for_each(|warning| output::stderr(&output::inert(&format!("warning: {warning}\n"))));

    let (token, expires) = (
        Token::generate(),
        Timestamp::now() + SignedDuration::from_secs(arguments.token_ttl.into()),
    );
    let text =
        script::render(&script::Settings { node: &node, token: &token.text(), expires }, &systems);
    let cannot = |error: std::io::Error| inputs::unwritable(out, &error);
    draft.write_all(text.as_bytes()).and_then(|()| draft.as_file().sync_all()).map_err(cannot)?;

    let variables = json!({
        "scripted_host": inventory.name(host),
        "bootstrap_id": token.id(),
        "bootstrap_password": token.secret().expose_secret(),
        "bootstrap_ends": format!("{expires:.0}"),
    });
    let playbook = PlaybookFile::shipped("script-token.yml")?;
    session
        .switch_to(flags.job_on(Arc::clone(&inventory), &playbook, control_plane, &variables)?)
        .await?;
    let exit = session::review_and_apply(&mut { session }, change).await?;
    if exit != Exit::Done || change.check {
        return Ok(exit);
    }
    let revoke = format!("`kubeadm token delete {}` revokes its token", token.id());
    if let Err(error) = draft.persist(out) {
        output::stderr(&output::inert(&format!("{}; {revoke}.\n", cannot(error.error))));
        return Ok(Exit::Failed);
    }
    let file = out.display();
    output::stderr(&output::inert(&format!(
        "Wrote {file}. On {node}, run `sh {file} install` as root before {expires:.0}; {revoke} sooner.\n"
    )));
    Ok(Exit::Done)
}

/// The file appears only once its token exists, and replaces nothing but an earlier script.
fn create_draft(path: &Path) -> Result<NamedTempFile, InputError> {
    let is_ours = || {
        let mut start = Vec::new();
        let read = inputs::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
        read.is_ok() && (start.is_empty() || script::is_a_script(&String::from_utf8_lossy(&start)))
    };
    if path.metadata().is_ok_and(|it| !it.is_file() || !is_ours()) {
        let error = InputError::new(format!(
            "{} already exists, and is not a script that enlist wrote",
            path.display()
        ));
        return Err(error.hint("pass another path to --out"));
    }
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".enlist-script").tempfile_in(folder);
    draft.map_err(|error| inputs::unwritable(path, &error).hint("pass another path to --out"))
}

/// Returns the run's input errors, and an error for each task that depends on what only the machine can
/// tell. A script stops at a failure anyway, so a `rescue` that only explains one can be left out.
fn refusals(job: &Job, outcome: &Outcome) -> InputErrors {
    let mut errors = outcome.masked_errors();
    for record in outcome.records.iter().filter(|it| it.status == Status::Unknown) {
        let step = job.playbook.step(record.step);
        if step.include().is_some()
            || step.task().is_some_and(|task| task.module.kind != ModuleKind::Message)
        {
            let error = step.span.error(
                "this task cannot be written as a script: it depends on how an earlier one ends",
            );
            errors.push(error.hint("put both into one `shell` task, or use a handler"));
        }
    }
    errors
}

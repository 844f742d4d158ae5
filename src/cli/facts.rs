//! `enlist facts`.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;

use super::exit::Exit;
use super::flags::RunFlags;
use super::session::Session;
use super::{CommandResult, Display};
use crate::engine::Outcome;
use crate::facts::compare::{self, Comparison, Peer};
use crate::inventory::{HostId, Inventory, Pattern};
use crate::kube::distribution::Distribution;
use crate::playbook::PlaybookFile;
use crate::report::{self, Kind};
use crate::source::{InputError, Source};

/// Gather and show each host's facts
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist facts -i inventory.toml -l node6 --gather-subset '!all,network'\n  enlist facts -i inventory.toml --compare"
)]
#[command(mut_args = super::flags::without_diffs)]
pub struct Arguments {
    /// The facts to gather, as in Ansible: all, min, network or hardware; prefix ! to exclude one
    #[arg(long, value_name = "SUBSETS", value_delimiter = ',')]
    gather_subset: Vec<String>,

    /// Show only the facts in which a host differs from the others in its groups, or from these hosts
    #[arg(long, value_name = "PATTERN")]
    compare: Option<Option<String>>,

    /// With --compare, exit with status 3 if a host differs
    #[arg(long, requires = "compare")]
    detailed_exitcode: bool,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(arguments: Arguments, display: Display) -> CommandResult {
    crate::facts::select(&arguments.gather_subset).map_err(InputError::new)?;
    let playbook = PlaybookFile::built_in(
        "facts",
        &json!([{ "hosts": "all", "gather_subset": arguments.gather_subset }]).to_string(),
    );
    let (flags, inventory) = (&arguments.run, arguments.run.hosts.inventory()?);
    let limit = flags.hosts.limit(&inventory)?;
    let sets = (arguments.compare.as_ref())
        .map(|pattern| sets_to_compare(&inventory, pattern.as_deref(), limit.as_deref()))
        .transpose()?;
    let job = match &sets {
        Some(sets) => flags.job_on(Arc::new(inventory), &playbook, &sets.concat(), &json!({}))?,
        None => flags.job_for(inventory, &playbook, None)?,
    };
    let mut session = Session::start(job, flags, display).await?;
    let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    let comparisons = sets.map(|sets| compare(&outcome, &sets, limit));
    report::facts::print(&session.job, &outcome, comparisons.as_deref(), display.format);
    let differs = comparisons.iter().flatten().any(|it| !it.differences.is_empty());
    let pending = Exit::first_of([(Exit::ChangesPending, differs && arguments.detailed_exitcode)]);
    Ok(Exit::of(&outcome).max(pending))
}

/// The sets of comparable hosts that include a host of `limit`, or else all such sets.
fn sets_to_compare(
    inventory: &Inventory,
    pattern: Option<&str>,
    limit: Option<&[HostId]>,
) -> Result<Vec<Vec<HostId>>, InputError> {
    let chosen: HashSet<HostId> = limit.into_iter().flatten().copied().collect();
    let mut sets = match pattern {
        None => compare::peers(inventory),
        Some(text) => {
            let span = Source::new("--compare", text).whole();
            let named = inventory.select(&Pattern::parse(text, &span)?)?;
            let set: HashSet<HostId> = named.into_iter().chain(chosen.iter().copied()).collect();
            vec![inventory.hosts().filter(|host| set.contains(host)).collect()]
        }
    };
    sets.retain(|set| limit.is_none() || set.iter().any(|host| chosen.contains(host)));
    if sets.iter().all(|set| set.len() < 2) {
        return Err(InputError::new("there are no two hosts to compare")
            .hint("hosts are compared with those in the same groups; use `--compare PATTERN` to choose others"));
    }
    Ok(sets)
}

/// A host that gave no facts is left out.
fn compare(outcome: &Outcome, sets: &[Vec<HostId>], limit: Option<Vec<HostId>>) -> Vec<Comparison> {
    let limit: Option<HashSet<HostId>> = limit.map(HashSet::from_iter);
    let warned = outcome
        .records
        .iter()
        .filter(|record| record.details.iter().any(|detail| !detail.warnings.is_empty()));
    let warned: HashSet<HostId> = warned.map(|record| record.host).collect();
    let peer = |host: &HostId| Peer {
        name: outcome.variables.inventory.name(*host).to_owned(),
        facts: outcome.variables.facts(*host),
        is_chosen: limit.as_ref().is_none_or(|chosen| chosen.contains(host)),
        has_gaps: warned.contains(host),
    };
    let answered = |set: &Vec<HostId>| -> Vec<Peer> {
        set.iter().map(peer).filter(|it| !it.facts.is_empty()).collect()
    };
    let roots = Vec::from_iter(Distribution::layouts().map(|it| format!("{}/", it.kubelet_root)));
    sets.iter()
        .map(answered)
        .filter(|set| !set.is_empty())
        .map(|it| Comparison::of(&it, &roots))
        .collect()
}

//! What `maintain`, `sync` and `upgrade` share: their flags, the survey before them, and the
//! variables of `playbooks/rollout-start.yml`.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::Display;
use super::exit::Exit;
use super::flags::{DrainFlags, RunFlags};
use super::session::{self, Session};
use crate::engine::{Job, Outcome, Status};
use crate::host::files::sha256;
use crate::host::journal::Origin;
use crate::inventory::{BatchSize, HostId, Inventory};
use crate::kube::overview::{NodeState, Overview};
use crate::kube::rollout::{self, Order};
use crate::kube::survey::{self, HostReport};
use crate::kube::{hosts, status};
use crate::playbook::PlaybookFile;
use crate::report::{Kind, output};
use crate::source::{InputError, InputErrors};

#[derive(clap::Args)]
pub struct RolloutFlags {
    /// How many workers of one zone may be out of service at once, as a number or a percentage
    #[arg(long, value_name = "N", default_value = "1", value_parser = batch_size)]
    max_unavailable: BatchSize,

    #[command(flatten)]
    drain: DrainFlags,

    /// Give up an unfinished rollout, and start this one from its beginning
    #[arg(long)]
    start_over: bool,
}

fn batch_size(text: &str) -> Result<BatchSize, &'static str> {
    let size = BatchSize::parse(text)
        .filter(|size| matches!(size, BatchSize::Hosts(_) | BatchSize::Percent(1..=100)));
    size.ok_or("it must be 1 or more, or a percentage such as 25%")
}

/// A command goes on with its session, or has ended and reported why.
pub type Started<T> = Result<ControlFlow<Exit, T>, InputErrors>;

/// A chosen host that is a Node.
pub struct Member {
    pub host: HostId,
    pub node: NodeState,
}

pub struct Survey {
    session: Session,
    pub outcome: Outcome,
    pub cluster: Overview,
    pub members: Vec<Member>,
}

/// What a command does to the nodes.
pub struct Work<'a> {
    pub playbook: &'static str,
    /// The operator's own playbook, which the shipped one loads.
    pub own_playbook: Option<&'a Path>,
    /// The command line that goes on with it, for people.
    pub command: String,
    /// A run with the same key goes on with an unfinished rollout.
    pub key: String,
    /// A node's unfinished maintenance keeps its progress only while this stays the same.
    pub details: String,
    pub order: Order,
    pub origin: Origin,
    pub allows_reboot: bool,
    /// The members that have to be drained, each with more fields for its `rollout_node`.
    pub nodes: HashMap<HostId, Value>,
    /// More variables for the playbook.
    pub variables: Value,
    pub warnings: Vec<String>,
}

impl Survey {
    /// Runs a playbook that imports `overview.yml`. `chosen` is `None` for all nodes.
    pub async fn run(
        flags: &RunFlags,
        chosen: Option<Vec<HostId>>,
        (playbook, mut variables): (&str, Value),
        display: Display,
    ) -> Started<Self> {
        let inventory = flags.hosts.inventory()?;
        let control_plane = hosts::control_plane(&inventory)?.to_vec();
        let chosen = choose(&inventory, chosen)?;
        let names = |hosts: &[HostId]| {
            json!(Vec::from_iter(hosts.iter().map(|host| inventory.name(*host))))
        };
        let mut asked = [&chosen[..], &control_plane].concat();
        asked.retain(|host| !hosts::is_local(&inventory, *host));
        (variables["surveyed_hosts"], variables["chosen_hosts"]) = (names(&asked), names(&chosen));
        let new_hosts = HashSet::<HostId>::from_iter(inventory.new_hosts());
        let job = flags.job_with(inventory, &PlaybookFile::shipped(playbook)?, &[], &variables)?;
        let mut session = Session::start(job, flags, display).await?;

        // A new host counts only once it has joined, so it need not answer.
        let required =
            Vec::from_iter(chosen.iter().copied().filter(|host| !new_hosts.contains(host)));
        let Some(outcome) = ask_patiently(&mut session, &required).await else {
            return Ok(ControlFlow::Break(Exit::Interrupted));
        };
        let is_member = |host: &HostId| {
            HostReport::of(&outcome, *host)
                .is_some_and(|it| it.status.is_member && !it.status.is_unproven)
        };
        let chosen = Vec::from_iter(
            chosen.into_iter().filter(|host| !new_hosts.contains(host) || is_member(host)),
        );
        let cluster = survey::overview(&outcome).filter(|_| stopped(&outcome, &chosen).is_empty());
        let Some(cluster) = cluster else {
            let mut report = session::report(&session.job, &outcome, Kind::Plan, display);
            report.document.warnings.push(
                "nothing was changed; fix these hosts, or leave them out with --limit".into(),
            );
            return Ok(ControlFlow::Break(
                session.conclude(&outcome, &report).max(Exit::Unreachable),
            ));
        };
        let members = members(&outcome, &cluster, &chosen)?;
        Ok(ControlFlow::Continue(Self { session, outcome, cluster, members }))
    }

    pub fn name(&self, host: HostId) -> &str {
        self.outcome.variables.inventory.name(host)
    }

    /// Returns the names of the Nodes that an unfinished run of this rollout has done.
    pub fn done(&self, key: &str, flags: &RolloutFlags) -> HashSet<&str> {
        let record =
            self.cluster.rollout.iter().filter(|record| record.key == key && !flags.start_over);
        record.flat_map(|record| &record.done).map(String::as_str).collect()
    }

    /// Returns the session with the job that does this work.
    pub async fn schedule(
        mut self,
        mut work: Work<'_>,
        rollout: &RolloutFlags,
        flags: &RunFlags,
    ) -> Result<Session, InputErrors> {
        // Whatever a stopped rollout has left on a node, the next one puts that node back in service.
        let is_due = |member: &&Member| {
            work.nodes.contains_key(&member.host) || member.node.maintenance.is_some()
        };
        let due = Vec::from_iter(self.members.iter().filter(is_due));
        let workers = self.cluster.nodes.iter().filter(|node| !node.is_control_plane).count();
        let batches = rollout::batches(
            &Vec::from_iter(due.iter().map(|it| &it.node)),
            rollout.max_unavailable.of(workers),
            work.order,
        );
        let batches = Vec::from_iter(
            batches.iter().map(|batch| Vec::from_iter(batch.iter().map(|at| due[*at]))),
        );

        let record = self.cluster.rollout.as_ref();
        let is_another = record.filter(|record| record.key != work.key && !rollout.start_over);
        if let Some(record) = is_another.filter(|_| !due.is_empty()) {
            let hint = "let it end, or run its command again to finish it; if it has stopped, --start-over gives it up";
            return Err(InputError::new(record.refusal()).hint(hint).into());
        }
        let is_recorded = !due.is_empty() || record.is_some() && is_another.is_none();
        let variables = self.variables(&work, &batches, is_recorded, rollout);
        work.warnings.extend(self.left_out_of_service(&due));
        self.session.rollout_nodes =
            due.iter().map(|member| (member.host, member.node.name.clone())).collect();

        let playbook = PlaybookFile::shipped(work.playbook)?;
        let mut job = flags.job_around(work.own_playbook, &playbook, &variables)?;
        (job.origin, job.stops_after_a_failure, job.settings.allow_reboot) =
            (work.origin, true, work.allows_reboot);
        self.session.switch_to(job).await?;
        self.session.warnings = work.warnings;
        Ok(self.session)
    }

    fn variables(
        &self,
        work: &Work<'_>,
        batches: &[Vec<&Member>],
        is_recorded: bool,
        flags: &RolloutFlags,
    ) -> Value {
        let (mut nodes, mut earlier) = (Map::new(), Vec::new());
        for Member { host, node } in batches.iter().flatten() {
            let mut fields = work.nodes.get(host).cloned().unwrap_or_default();
            (fields["name"], fields["control_plane"]) =
                (json!(node.name), json!(node.is_control_plane));
            if node.is_control_plane {
                fields["after"] = json!(earlier);
                earlier.extend(
                    (node.maintenance.is_some() || node.not_ready.is_some()).then_some(&node.name),
                );
            }
            nodes.insert(self.name(*host).into(), fields);
        }
        let inventory = &self.outcome.variables.inventory;
        let control_plane = inventory.members("control_plane").unwrap_or_default().iter();
        let answered = control_plane.filter(|host| HostReport::of(&self.outcome, **host).is_some());
        // The first of these hosts is shown as the one that writes the record.
        let locked = nodes.keys().map(String::as_str).chain(answered.map(|host| self.name(*host)));
        let locked = locked.filter(|_| is_recorded);
        let digest =
            format!("{:.16}", sha256([work.key.as_str(), &work.details].concat().as_bytes()));
        let mut settings = flags.drain.variables();
        settings.extend([
            ("command".into(), json!(work.command)),
            ("key".into(), json!(work.key)),
            ("work".into(), json!(digest)),
            ("start_over".into(), json!(flags.start_over)),
        ]);
        let is_drained = |member: &&&Member| {
            let maintenance = member.node.maintenance.as_ref();
            work.nodes.get(&member.host).is_some_and(|fields| fields["again"] == true)
                || !maintenance.is_some_and(|it| it.is_back && it.work == digest)
        };
        let names = |batch: &Vec<&Member>| {
            Vec::from_iter(batch.iter().filter(is_drained).map(|it| it.node.name.clone()))
        };
        let drains = Vec::from_iter(batches.iter().map(names).filter(|names| !names.is_empty()));
        let mut variables = work.variables.clone();
        variables["rollout"] = settings.into();
        variables["rollout_hosts"] = json!(Vec::from_iter(nodes.keys()));
        variables["rollout_locked"] = json!(indexmap::IndexSet::<&str>::from_iter(locked));
        variables["rollout_serial"] = json!(Vec::from_iter(batches.iter().map(Vec::len)));
        variables["rollout_batches"] = json!(drains);
        variables["rollout_nodes"] = nodes.into();
        variables
    }

    fn left_out_of_service(&self, due: &[&Member]) -> Option<String> {
        let due_names: HashSet<&String> = due.iter().map(|member| &member.node.name).collect();
        let is_out = |node: &&NodeState| node.not_ready.is_some() || node.maintenance.is_some();
        let out =
            self.cluster.nodes.iter().filter(is_out).filter(|node| !due_names.contains(&node.name));
        let out = Vec::from_iter(out.map(|node| node.name.as_str())).join(", ");
        (!out.is_empty() && !due.is_empty()).then(|| {
            format!(
                "these nodes are out of service, and --max-unavailable does not count them: {out}"
            )
        })
    }
}

/// A pattern such as `all` may also match hosts that are not meant to be nodes.
fn choose(inventory: &Inventory, pattern: Option<Vec<HostId>>) -> Result<Vec<HostId>, InputError> {
    let mut chosen = hosts::of_nodes(inventory);
    if let Some(matched) = pattern.map(HashSet::<HostId>::from_iter) {
        chosen.retain(|host| matched.contains(host));
    }
    if let Some(local) = chosen.iter().find(|host| hosts::is_local(inventory, **host)) {
        let error = inventory.host_span(*local).error(format!(
            "{} is the controller, which a rollout cannot change",
            inventory.name(*local)
        ));
        return Err(
            error.hint("run enlist from another machine, or leave the host out with --limit")
        );
    }
    match chosen.is_empty() {
        true => Err(InputError::new("none of the chosen hosts is in `nodes` or `control_plane`")
            .hint("`enlist inventory --graph` lists the hosts")),
        false => Ok(chosen),
    }
}

/// Returns those of the hosts that failed or did not answer.
fn stopped(outcome: &Outcome, hosts: &[HostId]) -> Vec<HostId> {
    let stops = outcome
        .records
        .iter()
        .filter(|record| record.status.stops_the_host() || record.status == Status::Blocked);
    let stopped: HashSet<HostId> = stops.map(|record| record.host).collect();
    hosts.iter().copied().filter(|host| stopped.contains(host)).collect()
}

/// A run that was killed may have left a host in the middle of its reboot, and the cluster's endpoint
/// may take a moment to notice. Returns `None` if the operator interrupts it.
async fn ask_patiently(session: &mut Session, required: &[HostId]) -> Option<Outcome> {
    const FOR_A_REBOOT: Duration = Duration::from_secs(600);
    const PAUSE: Duration = Duration::from_secs(3);
    const TRIES: usize = 3;
    let start = Instant::now();
    for tried in 1.. {
        let outcome = session.run(Kind::Plan).await.filter(|outcome| !outcome.interrupted)?;
        let (cluster, silent) = (survey::overview(&outcome), stopped(&outcome, required));
        let is_rebooting = |node: Option<&NodeState>| {
            node.and_then(|it| it.maintenance.as_ref())
                .is_some_and(|it| it.rebooted_from.is_some() && !it.is_back)
        };
        let tries_again = match &cluster {
            Some(_) if silent.is_empty() => false,
            Some(cluster)
                if !outcome.has(Status::Failed)
                    && status::pair(cluster, &outcome, &silent)
                        .0
                        .iter()
                        .all(|(_, node)| is_rebooting(*node)) =>
            {
                if tried == 1 {
                    output::stderr("Waiting for a host that an earlier run has rebooted.\n");
                }
                start.elapsed() < FOR_A_REBOOT
            }
            Some(cluster) => cluster.rollout.is_some() && tried < TRIES,
            None => outcome.has(Status::Failed) && tried < TRIES,
        };
        if !tries_again {
            return Some(outcome);
        }
        session.reconnect_after(PAUSE).await?;
    }
    None
}

fn members(
    outcome: &Outcome,
    cluster: &Overview,
    chosen: &[HostId],
) -> Result<Vec<Member>, InputErrors> {
    let (inventory, mut errors) = (&outcome.variables.inventory, InputErrors::default());
    let mut members = Vec::new();
    for (host, node) in status::pair(cluster, outcome, chosen).0 {
        let refusal =
            |why: &str| inventory.host_span(host).error(format!("{} {why}", inventory.name(host)));
        match node {
            Some(node) if node.is_unproven => errors.push(
                refusal("is not proven yet")
                    .hint("finish its scale-up, or leave it out with --limit"),
            ),
            Some(node) => members.push(Member { host, node: node.clone() }),
            None => errors.push(
                refusal("is not a Node of this cluster, or is listed under a second name")
                    .hint("take it out of the inventory, or leave it out with --limit"),
            ),
        }
    }
    errors.or(members)
}

/// Says where a rollout that has failed leaves its nodes.
pub fn advice(job: &Job, outcome: &Outcome, nodes: &HashMap<HostId, String>) -> Option<String> {
    let has = |host: HostId, variable| {
        survey::variable::<Value>(outcome, host, variable)
            .is_some_and(|it| it["skipped"] != true && it["failed"] != true)
    };
    let mut hosts = Vec::from_iter(nodes.keys().copied());
    hosts.sort_unstable();
    if !hosts.iter().any(|host| has(*host, "rollout_record")) || Exit::of(outcome) == Exit::Done {
        return None;
    }
    let has_begun = |host: HostId| {
        survey::variable::<Value>(outcome, host, "node_maintenance")
            .is_some_and(|it| it["is_back"] == false)
    };
    let out = hosts.iter().filter(|host| has_begun(**host) && !has(**host, "node_back"));
    let left = String::from_iter(out.map(|host| match has(*host, "node_drained") {
        true => format!(", and leaves {} cordoned", job.inventory.name(*host)),
        false => {
            format!(", and may leave {} cordoned and partly drained", job.inventory.name(*host))
        }
    }));
    Some(format!(
        "the rollout has stopped{left}. The same command goes on with it, from any machine"
    ))
}

//! `kube_rollout`: keeps other rollouts out, and records this one in the cluster.
//!
//! The hosts' locks keep out a run that is alive, and end with its connections. The record keeps
//! out other work until this rollout has been finished or given up.

use crate::engine::Operator;
use crate::host::{Action, Halt, View};
use crate::kube::api::patiently;
use crate::kube::rollout::Record;
use crate::kube::rollout::actions::Progress;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_ROLLOUT: Module = Module {
    names: &["kube_rollout"],
    about: "Keep other rollouts out, and record this one in the cluster",
    params: &[
        Param::required(&["state"], Type::Choice(&["locked", "started", "finished"])).about(
            "`locked` takes this host's lock for the rest of the run. `started` creates the record, and `finished` deletes it.",
        ),
        Param::optional(&["key"], Type::Line).about("What tells this rollout from others."),
        Param::optional(&["command"], Type::Line).about("The command that finishes it, for people."),
        Param::optional(&["start_over"], Type::Bool)
            .by_default("`false`")
            .about("Replace the record of any unfinished rollout."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

enum Rollout {
    Locked,
    Started { key: String, command: String, starts_over: bool },
    Finished { key: String },
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(match args.text("state") {
        Some("locked") => Rollout::Locked,
        Some("started") => Rollout::Started {
            key: args.need("key", Args::string)?,
            command: args.need("command", Args::string)?,
            starts_over: args.flag("start_over").unwrap_or(false),
        },
        _ => Rollout::Finished { key: args.need("key", Args::string)? },
    })
}

impl Resource for Rollout {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        patiently(host, self.step(host))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        matches!(self, Self::Locked)
    }
}

impl Rollout {
    fn step(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match self {
            Self::Locked => {
                let actions =
                    Vec::from_iter((!host.round.planning).then(|| Action::plugin(Progress::Lock)));
                Ok(Decision {
                    is_quiet: true,
                    ..Decision::change("keep other runs off the host", actions)
                })
            }
            Self::Started { key, command, starts_over } => {
                start(Record::read(host)?, key, command, *starts_over)
            }
            // A plan does not see the record that its own start creates.
            Self::Finished { key }
                if host.round.planning || Record::read(host)?.is_some_and(|it| it.key == *key) =>
            {
                Ok(Decision::change(
                    "delete the record of the rollout",
                    vec![Action::plugin(Progress::DeleteRecord)],
                ))
            }
            Self::Finished { .. } => Ok(Decision::unchanged("the rollout has no record")),
        }
    }
}

fn start(
    found: Option<Record>,
    key: &str,
    command: &str,
    starts_over: bool,
) -> Result<Decision, Halt> {
    let Operator { user, machine } = Operator::here();
    let create = Action::plugin(Progress::Start(Record {
        version: Record::VERSION,
        key: key.into(),
        command: command.into(),
        operator: format!("{user}@{machine}"),
        started: jiff::Timestamp::now(),
        done: Default::default(),
    }));
    match found {
        None => Ok(Decision::change(
            "record the rollout in the cluster, so that a rerun goes on with it",
            vec![create],
        )),
        Some(old) if starts_over => Ok(Decision::change(
            format!("give up {old}, and record this rollout"),
            vec![Action::plugin(Progress::DeleteRecord), create],
        )),
        Some(old) if old.key == key => {
            Ok(Decision { is_message: true, ..Decision::unchanged(format!("go on with {old}")) })
        }
        Some(old) => Err(Halt::Refuse(old.refusal())),
    }
}

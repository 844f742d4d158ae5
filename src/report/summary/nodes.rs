//! What a scale-up made of each new node, read from the results of the tasks that join and prove it.

use indexmap::IndexSet;

use crate::engine::Status;
use crate::kube::distribution::Distribution;
use crate::report::words::duration;
use crate::review::{Document, HostResult, Kind, Task};

/// It succeeds only on a host whose Node exists.
const FIND_NODE: [&str; 1] = ["kube_node"];
const PREFLIGHT: [&str; 1] = ["kube_preflight"];
const PROVE: [&str; 1] = ["kube_release"];
const MAX_HOSTS_IN_COMMAND: usize = 8;

pub struct NodeResult<'a> {
    pub host: &'a str,
    /// For its colour.
    pub status: Status,
    /// Such as `joined in 1m 53s; proven: pod start, logs; not checked: DNS`.
    pub text: String,
    /// An index into the document's tasks.
    pub failed_task: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Joined,
    AlreadyJoined,
    /// It has a Node, but its run ended early.
    Unfinished,
    /// The join was started, and no Node was seen.
    JoinFailed,
    /// It was refused, because an earlier join has left files on it.
    HalfJoined,
    NotJoined,
}

/// One host's results, each with its task and that task's index.
struct History<'a>(Vec<(usize, &'a Task, &'a HostResult)>);

/// The nodes' results and the commands to run next, which end in `flags`.
pub fn of<'a>(document: &'a Document, flags: &str) -> (Vec<NodeResult<'a>>, Vec<String>) {
    let (mut nodes, mut states) = (Vec::new(), Vec::new());
    for host in new_nodes(document) {
        let tasks = document.tasks.iter().enumerate();
        let results = tasks.filter_map(|(at, task)| Some((at, task, task.hosts.get(host)?)));
        let history = History(results.collect());
        let state = history.state(document.interrupted);
        nodes.push(history.result(host, state));
        states.push((host, state));
    }
    (nodes, next_commands(document, &states, flags))
}

fn new_nodes(document: &Document) -> IndexSet<&str> {
    let (steps, plays) = (&document.graph.steps, document.graph.plays());
    let joining = steps.iter().zip(plays).filter(|(step, _)| {
        let template = step.template.as_deref().and_then(|name| name.rsplit('/').next());
        document.mode == Kind::Apply && template.is_some_and(adds_nodes)
    });
    let plays: IndexSet<usize> = joining.map(|(_, play)| play).collect();
    let plays = plays.into_iter().filter_map(|play| steps.get(play));
    plays.flat_map(|play| &play.hosts).map(String::as_str).collect()
}

fn next_commands(document: &Document, states: &[(&str, State)], flags: &str) -> Vec<String> {
    let hosts = |wanted: &[State]| -> Vec<&str> {
        states.iter().filter(|(_, state)| wanted.contains(state)).map(|(host, _)| *host).collect()
    };
    let mut commands = Vec::new();
    let broken = hosts(&[State::JoinFailed, State::Unfinished]);
    if !broken.is_empty() {
        let names = shlex::try_join(broken.iter().copied()).ok();
        let names = names.filter(|_| broken.len() <= MAX_HOSTS_IN_COMMAND);
        commands.push(names.map_or_else(|| "doctor".to_owned(), |names| format!("doctor {names}")));
    }
    let is_done = hosts(&[State::Joined, State::AlreadyJoined]).len() == states.len();
    let is_half_joined = !hosts(&[State::JoinFailed, State::HalfJoined]).is_empty();
    let reset = if is_half_joined { " --reset-failed" } else { "" };
    match document.own_playbook().and_then(|path| shlex::try_quote(path).ok()) {
        // A replacement is finished by running it again, and offers its own edit of the inventory.
        _ if states.is_empty()
            || document.own_playbook().is_none() && document.playbook.contains("replace") => {}
        _ if is_done => commands.push("promote".into()),
        Some(playbook) => commands.push(format!("scaleup --playbook {playbook}{reset}")),
        None => commands.push(format!("scaleup{reset}")),
    }
    commands.into_iter().map(|command| format!("enlist {command}{flags}")).collect()
}

impl<'a> History<'a> {
    /// The results of the tasks with one of these modules.
    fn of(&self, modules: &[&str]) -> impl Iterator<Item = &'a HostResult> {
        let uses = |task: &Task| task.module.as_deref().is_some_and(|it| modules.contains(&it));
        self.0.iter().filter(move |(_, task, _)| uses(task)).map(|(_, _, result)| *result)
    }

    fn failure(&self) -> Option<&(usize, &'a Task, &'a HostResult)> {
        self.0.iter().find(|(_, _, result)| result.status.stops_the_host())
    }

    fn is_refused_as_half_joined(&self) -> bool {
        let items = self.of(&PREFLIGHT).flat_map(|result| &result.items);
        items.filter_map(|item| item.error.as_ref()).any(|error| error.contains("--reset-failed"))
    }

    fn state(&self, is_interrupted: bool) -> State {
        let joins = Vec::from_iter(Distribution::layouts().map(|layout| layout.join_module));
        let tried = self.of(&joins).any(|it| matches!(it.status, Status::Changed | Status::Failed));
        let has_node =
            self.of(&FIND_NODE).any(|it| matches!(it.status, Status::Ok | Status::Changed));
        match (has_node, tried, is_interrupted || self.failure().is_some()) {
            (true, _, true) => State::Unfinished,
            (true, false, false) => State::AlreadyJoined,
            (_, true, false) => State::Joined,
            (false, true, true) => State::JoinFailed,
            (false, false, _) if self.is_refused_as_half_joined() => State::HalfJoined,
            (false, false, _) => State::NotJoined,
        }
    }

    fn result(&self, host: &'a str, state: State) -> NodeResult<'a> {
        let ends = self.0.iter().filter_map(|(_, _, it)| Some(it.started? + it.seconds?));
        let took = duration(ends.fold(0.0, f64::max));
        let failure = self.failure();
        let mut parts = vec![match state {
            State::Joined => format!("joined in {took}"),
            State::AlreadyJoined => format!("already in the cluster, checked in {took}"),
            State::Unfinished => format!("in the cluster, but not finished after {took}"),
            State::JoinFailed if failure.is_none() => format!("join interrupted after {took}"),
            State::JoinFailed => format!("join failed after {took}"),
            State::HalfJoined | State::NotJoined => "not joined".into(),
        }];
        let proof = self.proof();
        if proof.is_empty() && state == State::Joined {
            parts.push("not proven".into());
        }
        parts.extend(proof);
        parts.extend(failure.map(|(_, task, _)| format!("stopped at \"{}\"", task.name)));
        let status = match (failure, state) {
            (Some((_, _, result)), _) => result.status,
            (None, State::Joined | State::AlreadyJoined) => Status::Ok,
            (None, _) => Status::Unknown,
        };
        NodeResult { host, status, text: parts.join("; "), failed_task: failure.map(|it| it.0) }
    }

    /// The checks that passed and those that were not made, in the words of `kube_release`.
    fn proof(&self) -> Vec<String> {
        let items: Vec<_> = self.of(&PROVE).flat_map(|result| &result.items).collect();
        let passed = items.iter().filter_map(|item| Some(item.summary.split_once("passed: ")?.1));
        let warnings = items.iter().flat_map(|item| &item.warnings);
        let not_made = warnings.filter_map(|warning| {
            Some(warning.strip_prefix("the ")?.split_once(" check was not made")?.0)
        });
        let not_made = not_made.collect::<Vec<_>>().join(", ");
        let mut parts: Vec<String> = passed.map(|checks| format!("proven: {checks}")).collect();
        parts.extend((!not_made.is_empty()).then(|| format!("not checked: {not_made}")));
        parts
    }
}

/// Whether a play that uses this template adds its hosts to the cluster.
fn adds_nodes(template: &str) -> bool {
    template == "node-ready" || Distribution::layouts().any(|it| it.join_template == template)
}

//! Finds the results that the summary speaks of, so that the page can link to them and open them.
//! The document names their task only by its title, which several handlers can share.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;

use crate::engine::Status;
use crate::review::{Alert, Document, HostResult};

pub struct Alerts<'a> {
    document: &'a Document,
    /// The indexes of the tasks with each title.
    tasks: HashMap<String, Vec<usize>>,
    /// The labels of the alerts about each task and host.
    labels: HashMap<(usize, &'a str), BTreeSet<&'static str>>,
    /// The existing hosts that a scale-up changes. Other playbooks have no other kind of host,
    /// so this is empty for them.
    existing_hosts: HashSet<&'a str>,
}

impl<'a> Alerts<'a> {
    pub fn of(document: &'a Document) -> Self {
        let mut tasks = HashMap::<_, Vec<_>>::new();
        for (at, task) in document.tasks.iter().enumerate() {
            tasks.entry(task.title()).or_default().push(at);
        }
        let scale_up = document.reach.iter().filter(|reach| !reach.new_nodes.is_empty());
        let existing_hosts =
            scale_up.flat_map(|it| &it.existing_hosts).map(String::as_str).collect();
        let mut alerts = Self { document, tasks, labels: HashMap::new(), existing_hosts };
        let mut labels = HashMap::<_, BTreeSet<_>>::new();
        for alert @ Alert { task, hosts, .. } in document.reach.iter().flat_map(|it| &it.alerts) {
            for result in alerts.results(task, hosts) {
                labels.entry(result).or_default().insert(alert.label());
            }
        }
        alerts.labels = labels;
        alerts
    }

    /// Returns the task's index and the host of each result in which the task with this title
    /// acts on one of the hosts, also by delegation.
    pub fn results(
        &self,
        title: &str,
        hosts: &IndexSet<String>,
    ) -> impl Iterator<Item = (usize, &'a str)> {
        let acts = move |host: &String, result: &HostResult| {
            let mut delegates = result.items.iter().filter_map(|item| item.delegate.as_ref());
            result.status != Status::Skipped
                && (hosts.contains(host) || delegates.any(|it| hosts.contains(it)))
        };
        let tasks = &self.document.tasks;
        self.tasks.get(title).into_iter().flatten().flat_map(move |&at| {
            let results = tasks[at].hosts.iter().filter(move |(host, result)| acts(host, result));
            results.map(move |(host, _)| (at, host.as_str()))
        })
    }

    pub fn labels(&self, task: usize, hosts: &[&'a str]) -> BTreeSet<&'static str> {
        hosts.iter().filter_map(|host| self.labels.get(&(task, *host))).flatten().copied().collect()
    }

    pub fn has_existing_host(&self, hosts: &[&str]) -> bool {
        hosts.iter().any(|host| self.existing_hosts.contains(host))
    }
}

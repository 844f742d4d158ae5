//! What a run touches: new nodes, existing hosts and the cluster, with alerts for risky changes.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::Task;
use crate::engine::{Job, LOOKUP_ON_CONTROLLER, Location, Status, UNKNOWN_INCLUDE};
use crate::host::Concern;
use crate::modules::Module;
use crate::secrets::Mask;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reach {
    /// The hosts in `new_nodes` and `new_control_plane` that are changed, or may be.
    pub new_nodes: Vec<String>,
    pub existing_hosts: Vec<String>,
    pub cluster: Vec<Touch>,
    pub controller: Vec<Touch>,
    /// Only existing hosts get alerts.
    pub alerts: Vec<Alert>,
    /// In a plan: `USER@ADDRESS:PORT` of each host above that is not reached by its name alone.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub logins: IndexMap<String, String>,
    /// What the plays' `reach` allows, by place. `None` unless every play has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<IndexMap<String, IndexSet<String>>>,
}

/// A task that changes something, and the hosts for which it does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Touch {
    pub task: String,
    pub hosts: IndexSet<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    /// `None` if the plan cannot tell what the task will do.
    pub concern: Option<Concern>,
    pub what: String,
    pub task: String,
    pub hosts: IndexSet<String>,
}

impl Alert {
    pub fn label(&self) -> &'static str {
        match self.concern {
            Some(Concern::Reboot) => "reboot",
            Some(Concern::Restart) => "restart",
            Some(Concern::Stop) => "stop",
            Some(Concern::Removal) => "removal",
            Some(Concern::Upgrade) => "upgrade",
            Some(Concern::Firewall) => "firewall",
            None => "unknown",
        }
    }
}

type ByHosts<K> = IndexMap<K, IndexSet<String>>;

impl Reach {
    /// A plan shows the logins, because the same host name at another address is another machine.
    pub(super) fn with_logins(self, job: &Job, mask: &Mask) -> Self {
        let touched: HashSet<_> = self.new_nodes.iter().chain(&self.existing_hosts).collect();
        let destinations = (!touched.is_empty()).then(|| job.destinations().ok()).flatten();
        let logins = destinations.into_iter().flatten().filter_map(|(host, to)| {
            let name = job.inventory.name(host).to_owned();
            let user = to.user.map(|user| format!("{user}@")).unwrap_or_default();
            let port = to.port.map(|port| format!(":{port}")).unwrap_or_default();
            let login = format!("{user}{}{port}", to.address);
            (login != name && touched.contains(&name)).then(|| (name, mask.apply(&login)))
        });
        Self { logins: logins.collect(), ..self }
    }

    pub(super) fn of(job: &Job, tasks: &[Task]) -> Self {
        let inventory = &job.inventory;
        let new: HashSet<&str> =
            inventory.new_hosts().into_iter().map(|host| inventory.name(host)).collect();
        let (mut touched, mut alerts) = (HashSet::new(), ByHosts::default());
        let (mut cluster, mut controller) = (ByHosts::default(), ByHosts::default());
        for task in tasks {
            let title = task.title();
            let module = task.module.as_deref().and_then(Module::find_reported);
            let items =
                task.hosts.iter().flat_map(|(host, it)| it.items.iter().map(move |it| (host, it)));
            for (host, item) in items {
                let target = item.delegate.as_ref().unwrap_or(host);
                let is_on_controller =
                    inventory.controller().is_some_and(|it| inventory.name(it) == target);
                let is_undecided = item.status == Status::Unknown && item.actions.is_empty();
                let may_act = is_undecided
                    && (module.is_some_and(|module| !module.is_local())
                        || item.summary == UNKNOWN_INCLUDE);
                if may_act && is_on_controller
                    || item.warnings.iter().any(|it| it == LOOKUP_ON_CONTROLLER)
                {
                    controller.entry(title.clone()).or_default().insert(host.clone());
                }
                let mut touch_host = |alert: Option<(Option<Concern>, &str)>| {
                    touched.insert(target.as_str());
                    if let Some((concern, what)) = alert.filter(|_| !new.contains(&**target)) {
                        let key = (concern, what.to_owned(), title.clone());
                        alerts.entry(key).or_default().insert(target.clone());
                    }
                };
                if may_act && !is_on_controller {
                    touch_host(Some((None, "the plan cannot tell what this does")));
                }
                for action in &item.actions {
                    let elsewhere = match action.on {
                        Location::Host => {
                            // A firewall's own commands say less than what the task makes of them.
                            let is_firewall = action.concern == Some(Concern::Firewall);
                            let has_summary = is_firewall && !item.summary.is_empty();
                            let what = if has_summary { &item.summary } else { &action.what };
                            touch_host(action.concern.map(|it| (Some(it), what.as_str())));
                            continue;
                        }
                        Location::Cluster => &mut cluster,
                        Location::Controller => &mut controller,
                    };
                    elsewhere.entry(title.clone()).or_default().insert(host.clone());
                }
            }
        }
        let hosts = inventory.hosts().map(|host| inventory.name(host));
        let (new_nodes, existing_hosts) = (hosts.filter(|host| touched.contains(host)))
            .map(str::to_owned)
            .partition(|host| new.contains(host.as_str()));
        let touches = |tasks: ByHosts<String>| {
            tasks.into_iter().map(|(task, hosts)| Touch { task, hosts }).collect()
        };
        let alert = |((concern, what, task), hosts)| Alert { concern, what, task, hosts };
        let mut alerts: Vec<Alert> = alerts.into_iter().map(alert).collect();
        alerts.sort_by_key(|alert| (alert.concern.is_none(), alert.concern));
        Self {
            new_nodes,
            existing_hosts,
            cluster: touches(cluster),
            controller: touches(controller),
            alerts,
            logins: IndexMap::new(),
            declared: declared(job),
        }
    }
}

fn declared(job: &Job) -> Option<IndexMap<String, IndexSet<String>>> {
    let mut places = ByHosts::default();
    for reach in &job.reaches {
        for (place, modules) in &reach.as_ref()?.declared {
            places.entry(place.clone()).or_default().extend(modules.iter().cloned());
        }
    }
    Some(places)
}

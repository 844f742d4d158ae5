//! Writes the inventory of a running cluster.

use indexmap::IndexMap;
use toml_edit::{Array, InlineTable, Key, Value};

use super::api::metadata::Labels;
use super::marks::{chosen_labels, chosen_taints};
use super::overview::{NodeState, Overview};

/// kubeadm gives a control-plane node these labels and taints, so an inventory need not.
const OF_THE_CONTROL_PLANE: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node.kubernetes.io/exclude-from-external-load-balancers",
];

/// How the cluster was reached.
pub struct Origin<'a> {
    /// The name or address that the operator gave.
    pub host: &'a str,
    /// That host's Node, if it is one.
    pub node: Option<&'a str>,
    /// The connection's variables that the operator's flags stand for.
    pub variables: Vec<(&'static str, Value)>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Marks {
    labels: Labels,
    taints: Vec<String>,
}

impl Marks {
    fn of(node: &NodeState) -> Self {
        let is_chosen = |key: &str| !node.is_control_plane || !OF_THE_CONTROL_PLANE.contains(&key);
        let mut labels = chosen_labels(&node.name, &node.labels, node.has_provider);
        // `sync` would remove a label that enlist has set, if the inventory left it out.
        let managed = node.labels.iter().filter(|(key, _)| node.managed.labels.contains(*key));
        labels.retain(|key, _| is_chosen(key));
        labels.extend(managed.map(|(key, value)| (key.clone(), value.clone())));
        let is_managed =
            |taint| node.managed.taints.contains(&super::marks::Managed::name_of(taint));
        let chosen = Vec::from_iter(chosen_taints(&node.taints).filter(|it| is_chosen(&it.key)));
        let taints = node.taints.iter().filter(|it| chosen.contains(it) || is_managed(it));
        let mut taints = Vec::from_iter(taints.map(ToString::to_string));
        taints.sort();
        Self { labels, taints }
    }

    /// `labels_as` is the name of the variable that gets the labels.
    fn lines(&self, labels_as: &str) -> String {
        let mut text = String::new();
        if !self.labels.is_empty() {
            let table: InlineTable =
                self.labels.iter().map(|(key, it)| (key.as_str(), it.as_str())).collect();
            text += &format!("{labels_as} = {table}\n");
        }
        if !self.taints.is_empty() {
            text += &format!("node_taints = {}\n", Array::from_iter(&self.taints));
        }
        text
    }
}

pub fn inventory(overview: &Overview, origin: &Origin<'_>) -> String {
    let mut text = format!(
        "# A {} cluster of Kubernetes {}, as `enlist import` found it. Its version, endpoint and CA\n\
         # are read from the cluster on each run. docs/reference/variables.md lists every variable.\n\n[all.vars]\n",
        overview.distribution,
        overview.version()
    );
    if origin.variables.iter().all(|(name, _)| *name != "ansible_user") {
        text += "# Root, or a user with sudo. By default your ssh config decides.\n# ansible_user = \"ops\"\n";
    }
    text.extend(origin.variables.iter().map(|(name, value)| format!("{name} = {value}\n")));

    let is_origin = |node: &NodeState| origin.node == Some(&node.name);
    let (mut control_plane, workers): (Vec<&NodeState>, _) =
        overview.nodes.iter().partition(|node| node.is_control_plane);
    // The cluster is asked through the first host, and this one is known to work.
    control_plane.sort_by_key(|node| !is_origin(node));
    let from_outside = (overview.nodes.iter().filter(|node| is_origin(node)))
        .any(|node| node.external_addresses.iter().any(|address| address == origin.host));
    let address = |node: &NodeState| match is_origin(node) {
        true => Some(origin.host.to_owned()),
        false => node
            .external_addresses
            .first()
            .filter(|_| from_outside)
            .or(node.addresses().next())
            .cloned(),
    };
    text += "\n# The control plane. enlist asks the cluster through the first host that answers.\n";
    if !control_plane.iter().any(|node| is_origin(node)) && origin.node.is_none() {
        text += &format!("[control_plane.hosts.{}]\n\n", Key::new(origin.host));
    }
    text += &group("control_plane", &control_plane, &address);
    text += "# The workers.\n";
    text += &group("nodes", &workers, &address);
    text + "# The machines to add. `enlist scaleup` joins them, and `enlist promote` moves them to `nodes`.\n\
            [new_nodes.hosts]\n# \"node9.example.test\" = { ansible_host = \"192.0.2.9\" }\n"
}

/// What all hosts share is the group's, what some share is a child group's, and the rest is a host's.
fn group(
    name: &str,
    nodes: &[&NodeState],
    address: &dyn Fn(&NodeState) -> Option<String>,
) -> String {
    let mut marks = Vec::from_iter(nodes.iter().map(|node| Marks::of(node)));
    let mut common = marks.first().filter(|_| marks.len() > 1).cloned().unwrap_or_default();
    common.labels.retain(|key, value| marks.iter().all(|it| it.labels.get(key) == Some(value)));
    if marks.iter().any(|it| it.taints != common.taints) {
        common.taints.clear();
    }
    for own in &mut marks {
        own.labels.retain(|key, _| !common.labels.contains_key(key));
        own.taints.retain(|taint| !common.taints.contains(taint));
    }
    let is_split = !common.labels.is_empty() && marks.iter().any(|it| !it.labels.is_empty());
    let own_labels = if is_split { "own_labels" } else { "node_labels" };

    let mut pools: IndexMap<&Marks, Vec<&str>> = IndexMap::new();
    for (node, own) in nodes.iter().zip(&marks).filter(|(_, own)| **own != Marks::default()) {
        pools.entry(own).or_default().push(&node.name);
    }
    pools.retain(|_, members| members.len() > 1);
    let pool_names =
        Vec::from_iter((1..=pools.len()).map(|number| format!("{name}_pool_{number}")));

    let mut text = String::new();
    if !pools.is_empty() {
        text += &format!("[{name}]\nchildren = {}\n\n", Array::from_iter(&pool_names));
    }
    if is_split {
        text += &format!(
            "[{name}.vars]\n# A host's variable replaces its group's, so the labels are put together from two.\n{}\
             node_labels = \"{{{{ common_labels | combine(own_labels | default({{}})) }}}}\"\n\n",
            common.lines("common_labels")
        );
    } else if common != Marks::default() {
        text += &format!("[{name}.vars]\n{}\n", common.lines("node_labels"));
    }
    if nodes.is_empty() {
        text += &format!("[{name}.hosts]\n\n");
    }
    for (node, own) in nodes.iter().zip(&marks) {
        text += &format!("[{name}.hosts.{}]\n", Key::new(&node.name));
        let address = address(node).filter(|address| *address != node.name);
        text.extend(address.map(|address| format!("ansible_host = {}\n", Value::from(address))));
        text.extend((!pools.contains_key(own)).then(|| own.lines(own_labels)));
        text += "\n";
    }
    for (pool, (own, members)) in pool_names.iter().zip(&pools) {
        let hosts = Array::from_iter(members.iter().copied());
        text += &format!(
            "# These hosts have the same labels and taints.\n[{pool}]\nhosts = {hosts}\n\n[{pool}.vars]\n{}\n",
            own.lines(own_labels)
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::inventory::Inventory;
    use crate::kube::actions::Taint;
    use crate::kube::marks::Wanted;
    use crate::render::{LocalFiles, Renderer, Variables};
    use crate::source::Source;

    fn node(name: &str, marks: &str) -> NodeState {
        let (taints, labels): (Vec<&str>, _) = marks.split(' ').partition(|it| it.contains(':'));
        let label =
            |text: &&str| text.split_once('=').map(|(key, value)| (key.into(), value.into()));
        NodeState {
            name: name.into(),
            is_control_plane: name.starts_with("cp"),
            internal_addresses: vec![format!("10.0.0.{}", name.len())],
            labels: labels.iter().filter_map(label).collect(),
            taints: taints.iter().map(|taint| Taint::parse(&(*taint).into()).unwrap()).collect(),
            ..NodeState::default()
        }
    }

    #[test]
    fn what_hosts_share_is_written_once_and_each_reads_back_with_its_own_marks() {
        let role = "node-role.kubernetes.io/control-plane";
        let nodes = vec![
            node("cp1", &format!("{role}= {role}:NoSchedule kubernetes.io/os=linux")),
            node("a.example.test", "site=x example.test/version=1.10 gpu=yes:NoSchedule"),
            node("b", "site=x example.test/version=1.10 gpu=yes:NoSchedule"),
            node("c", "site=x rack=true node.kubernetes.io/unreachable:NoExecute"),
            node("d", "site=x kubernetes.io/hostname=d"),
        ];
        let overview = Overview { nodes, ..Overview::default() };
        let text = inventory(
            &overview,
            &Origin { host: "bastion-name", node: Some("cp1"), variables: Vec::new() },
        );
        for (part, count) in
            [("site", 1), ("1.10", 1), ("gpu=yes", 1), ("kubernetes.io", 0), ("bastion-name", 1)]
        {
            assert_eq!(text.matches(part).count(), count, "{part} in\n{text}");
        }
        let inventory = Arc::new(Inventory::from_text(&Source::new("hosts.toml", &text)).unwrap());
        let files = Arc::new(LocalFiles::on_disk("".as_ref()));
        let variables =
            Variables::new(Arc::clone(&inventory), Arc::default(), Default::default(), files);
        for node in &overview.nodes {
            let renderer =
                Renderer::new(&variables, inventory.find(&node.name).unwrap(), &Arc::default());
            let (wanted, marks) = (Wanted::of_host(&renderer).unwrap(), Marks::of(node));
            assert_eq!(wanted.differences(&node.labels, &node.taints), []);
            assert_eq!(
                (wanted.labels.len(), wanted.taints.len()),
                (marks.labels.len(), marks.taints.len())
            );
        }
    }
}

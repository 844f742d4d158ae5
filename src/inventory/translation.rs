//! Translates the inventories of kubespray and openshift-ansible into enlist's groups and
//! variables.
//!
//! Here "ours" means enlist's name for a variable, and "theirs" the other tool's.

use std::collections::HashMap;

use super::builder::Builder;
use super::{
    CONTROL_PLANE_NAMES, ExtraVars, HostId, Inventory, NEW_CONTROL_PLANE, NEW_NODES, NODES_NAMES,
};
use crate::source::{Entry, InputError, Node, NodeKind, as_bool, is_template};

pub(super) const OPENSHIFT_GROUP: &str = "OSEv3";
const KUBESPRAY_GROUPS: [&str; 2] = ["k8s_cluster", "k8s-cluster"];

/// One of our variables, which takes its value from one of theirs unless it is set itself.
struct Synonym {
    ours: &'static str,
    /// The first of these that is set is used.
    theirs: &'static [&'static str],
    /// The Jinja that computes our value, if it is not the same as theirs.
    value: Option<&'static str>,
}

const fn same(ours: &'static str, theirs: &'static [&'static str]) -> Synonym {
    Synonym { ours, theirs, value: None }
}

const fn computed(
    ours: &'static str,
    theirs: &'static [&'static str],
    value: &'static str,
) -> Synonym {
    Synonym { ours, theirs, value: Some(value) }
}

const KUBESPRAY: &[Synonym] = &[
    same("node_ip", &["ip"]),
    same("node_ip6", &["ip6"]),
    same("node_name", &["kube_override_hostname"]),
    same("container_runtime", &["container_manager"]),
    same("disable_swap", &["kubelet_fail_swap_on"]),
    same("selinux_state", &["preinstall_selinux_state"]),
    same("time_sync", &["ntp_enabled"]),
    same("no_proxy", &["additional_no_proxy"]),
    same("dns_search", &["searchdomains"]),
    computed(
        "dns_servers",
        &["nameservers", "upstream_dns_servers"],
        "{{ (nameservers if nameservers is defined else []) \
          + (upstream_dns_servers if upstream_dns_servers is defined else []) }}",
    ),
    computed(
        "ca_certificates",
        &["https_proxy_cert_file"],
        "{{ [https_proxy_cert_file] | select | list }}",
    ),
    computed(
        "kernel_settings",
        &["additional_sysctl"],
        "{{ additional_sysctl | items2dict(key_name='name') }}",
    ),
    computed(
        "kubelet_extra_args",
        &["kubelet_custom_flags"],
        r"{{ dict(kubelet_custom_flags | map('regex_replace', '^-*([^= ]+)[= ]', '\1=')
           | map('regex_replace', '^-*([^=]+)$', '\1=true') | map('split', '=', 1) | list) }}",
    ),
];

const OPENSHIFT: &[Synonym] = &[
    same("node_labels", &["openshift_node_labels"]),
    same("http_proxy", &["openshift_http_proxy"]),
    same("https_proxy", &["openshift_https_proxy"]),
    same("no_proxy", &["openshift_no_proxy"]),
    same("disable_swap", &["openshift_disable_swap"]),
    same("time_sync", &["openshift_clock_enabled"]),
    same("okd_log_level", &["openshift_node_debug_level", "debug_level"]),
];

/// Their variables that a new node would need but that enlist ignores, each with what to do
/// instead.
const UNSUPPORTED: [(&str, &str); 6] = [
    (
        "containerd_registries_mirrors",
        "a new node gets the reference node's mirrors; list any others in `registries`",
    ),
    ("docker_insecure_registries", "list them in `registries`, with `insecure: true`"),
    ("openshift_docker_insecure_registries", "list them in `registries`, with `insecure: true`"),
    ("oreg_auth_user", "put the login in `registries`"),
    ("openshift_additional_repos", "list them in `yum_repos`"),
    ("openshift_use_crio", "enlist sets up OKD nodes with Docker"),
];

/// Text that shows `dns_servers` to be kubespray's variable, which lists the cluster's DNS servers
/// and not a host's.
const CLUSTER_DNS_SIGNS: [&str; 5] =
    ["skydns", "kube_dns", "nodelocaldns", "10.233.", "169.254.25."];

/// The translated variables, by our name. `None` hides one of theirs that merely has the same name.
pub(super) type Translated = HashMap<&'static str, Option<Entry>>;

/// The variables of another tool that stand for one of ours.
pub struct OtherNames {
    pub tool: &'static str,
    pub ours: &'static str,
    pub theirs: &'static [&'static str],
}

pub fn synonyms() -> impl Iterator<Item = OtherNames> {
    [("kubespray", KUBESPRAY), ("openshift-ansible", OPENSHIFT)].into_iter().flat_map(
        |(tool, all)| {
            all.iter().map(move |it| OtherNames { tool, ours: it.ours, theirs: it.theirs })
        },
    )
}

impl Builder {
    /// kubespray puts every node into `k8s_cluster` when it runs, and has no group for new ones.
    pub fn complete_groups(&mut self) {
        let inventory = self.so_far();
        let Some([masters, nodes]) = inventory.kubespray_groups() else { return };
        let cluster = inventory.first_group(&KUBESPRAY_GROUPS).unwrap_or(KUBESPRAY_GROUPS[0]);
        for (parent, child) in
            [(cluster, masters), (cluster, nodes), (nodes, NEW_NODES), (cluster, NEW_CONTROL_PLANE)]
        {
            if let Some(span) = self.so_far().group_span(child).cloned() {
                let parent = self.declare_group(parent, &span);
                let linked = parent.and_then(|parent| self.add_child(parent, child, &span));
                self.keep(linked);
            }
        }
    }
}

impl Inventory {
    /// Sets our variables from theirs on each host, and returns warnings about those that are
    /// ignored.
    pub fn translate(&mut self, extra: &ExtraVars) -> Vec<InputError> {
        let is_kubespray = self.kubespray_groups().is_some();
        let synonyms = match (is_kubespray, self.first_group(&[OPENSHIFT_GROUP, "masters"])) {
            (true, _) => KUBESPRAY,
            (false, Some(_)) => OPENSHIFT,
            (false, None) => return Vec::new(),
        };
        for index in 0..self.hosts().count() {
            let host = HostId(index);
            let entry = |name: &str| extra.entry(name).or_else(|| self.entry(host, name));
            let mut translated = Translated::new();
            if is_kubespray {
                translated = self.kubespray_defaults(host, &entry);
            }
            for Synonym { ours, theirs, value } in synonyms {
                let is_unset = entry(ours).is_none() || matches!(translated.get(ours), Some(None));
                let given = theirs.iter().find_map(|name| entry(name).filter(|it| is_set(it)));
                if let Some(given) = given.filter(|_| is_unset) {
                    let computed =
                        value.map(|jinja| Node::from_text(jinja, given.key_span.clone()));
                    let value = computed.unwrap_or_else(|| given.value.clone());
                    translated.insert(ours, Some(Entry { value, ..given.clone() }));
                }
            }
            self.hosts[index].translated = translated;
        }
        self.unsupported()
    }

    /// Returns their definition that provides this variable of ours. `Some(None)` hides ours.
    pub fn translation(&self, host: HostId, name: &str) -> Option<Option<&Entry>> {
        self.hosts[host.0].translated.get(name).map(Option::as_ref)
    }

    /// Returns kubespray's defaults, and handles its variables that have the same names as ours.
    fn kubespray_defaults<'a>(
        &self,
        host: HostId,
        entry: &impl Fn(&str) -> Option<&'a Entry>,
    ) -> Translated {
        let mut translated = Translated::new();
        let is_named = entry("node_name").or(entry("node_hostname")).is_some();
        if !is_named && self.name(host).parse::<std::net::IpAddr>().is_err() {
            let key_span = self.host_span(host).clone();
            let value = Node::from_text(self.name(host), key_span.clone());
            let own_name = Entry { key: "inventory_hostname".into(), key_span, value };
            translated.insert("node_name", Some(own_name));
        }
        let servers = entry("dns_servers").map(|servers| servers.value.to_value().to_string());
        if servers.is_some_and(|text| CLUSTER_DNS_SIGNS.iter().any(|sign| text.contains(sign))) {
            translated.insert("dns_servers", None);
        }
        if let Some(labels) = entry("node_labels").and_then(labels_in_text) {
            translated.insert("node_labels", Some(labels));
        }
        translated
    }

    fn unsupported(&self) -> Vec<InputError> {
        let new_hosts = self.new_hosts();
        let Some(host) = new_hosts.first() else { return Vec::new() };
        let is_on = |name| self.entry(*host, name).filter(|entry| is_set(entry) && !is_off(entry));
        let variables = UNSUPPORTED.iter().filter_map(|(name, instead)| {
            Some(
                is_on(name)?
                    .key_span
                    .error(format!("`{name}` is not supported, and is ignored"))
                    .hint(*instead),
            )
        });
        let groups = [
            (
                "new_masters",
                "enlist adds control-plane hosts only to kubeadm clusters, from `new_control_plane`",
            ),
            ("bastion", "set the jump host with `ansible_ssh_common_args: -J USER@HOST`"),
        ];
        let has_arguments = self.entry(*host, "ansible_ssh_common_args").is_some();
        let groups = groups.into_iter().filter(|(group, _)| *group != "bastion" || !has_arguments);
        let groups = groups.filter_map(|(group, instead)| {
            let first = self.host_span(*self.members(group)?.first()?);
            Some(first.error(format!("the group `{group}` is ignored")).hint(instead))
        });
        variables.chain(groups).collect()
    }

    /// Returns the control-plane group and the worker group, if this is a kubespray inventory.
    fn kubespray_groups(&self) -> Option<[&'static str; 2]> {
        Some([self.first_group(&CONTROL_PLANE_NAMES[2..])?, self.first_group(&NODES_NAMES[1..])?])
    }
}

/// Their sample inventories use `""` or `[]` for a setting that is not set.
fn is_set(entry: &Entry) -> bool {
    !entry.value.list("").is_ok_and(<[_]>::is_empty) && entry.value.as_text() != Some("")
}

fn is_off(entry: &Entry) -> bool {
    as_bool(&entry.value.to_value()) == Some(false)
}

/// Old releases of kubespray take labels as `a=b,c=d`.
fn labels_in_text(labels: &Entry) -> Option<Entry> {
    let (text, span) = (labels.value.as_text()?, &labels.value.span);
    let label = |pair: &str| {
        let (key, value) = pair.trim().split_once('=').filter(|_| !is_template(text))?;
        let value = Node::from_text(value, span.narrow_to(value));
        Some(Entry { key: key.into(), key_span: span.narrow_to(key), value })
    };
    let kind = NodeKind::Map(text.split(',').map(label).collect::<Option<_>>()?);
    Some(Entry { value: Node { span: span.clone(), kind }, ..labels.clone() })
}

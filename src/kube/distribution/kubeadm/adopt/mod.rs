//! `kube_adopt`: gives a new host what the cluster's nodes need in order to work, and names the
//! other ways in which it will differ from the reference node.
//!
//! It writes the files itself, so that their content passes through no variable. Settings are
//! registered, for the tasks that configure the kernel, the runtime and the kubelet.

mod addresses;
mod balancer;
mod kubelet;
mod mirrors;
mod names;
mod runtime;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::reference::Reference;
use super::{Kubeadm, KubeletConfiguration, LAYOUT};
use crate::host::files::{Content, RemotePath};
use crate::host::{Halt, View};
use crate::kube::distribution::Support;
use crate::kube::endpoint::Endpoint;
use crate::kube::membership::JoinFiles;
use crate::kube::modules::{ENDPOINT, label_text};
use crate::modules::files::{Changes, Writer};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};

pub const KUBE_ADOPT: Module = Module {
    names: &["kube_adopt"],
    about: "Give a new host what it needs of the reference node's setup, and name the other differences",
    params: &[
        ENDPOINT,
        Param::optional(&["kube_proxy_server"], Type::Line)
            .about("The URL at which kube-proxy reaches the API server."),
        Param::optional(&["subnets"], Type::List)
            .about("The cluster's Service and pod ranges. The first has the primary IP family."),
        Param::optional(&["images"], Type::List)
            .about("The cluster's images, whose registries' names the host must resolve."),
        Param::optional(&["node_ip"], Type::Line)
            .checked(formats::addresses)
            .about("The node's address, if the inventory gives it."),
        Param::optional(&["node_ip6"], Type::Line)
            .checked(formats::addresses)
            .about("The same for its IPv6 address in a dual-stack cluster."),
        Param::optional(&["kubelet_arguments"], Type::Map)
            .checked(formats::flags)
            .about("The kubelet flags that the inventory sets. These are not adopted."),
        Param::optional(&["registries"], Type::List)
            .about("The names of the registries that the inventory sets. These are not adopted."),
        Param::optional(&["containerd_settings"], Type::Map)
            .about("The containerd settings that the inventory sets. These are not compared."),
        Param::optional(&["cni_bin_dir"], Type::Path)
            .by_default("`/opt/cni/bin`")
            .about("Where the new node's runtime will look for the CNI plugins."),
        Param::optional(&["has_proxy"], Type::Bool)
            .by_default("`false`")
            .about("The inventory sets a proxy, so the reference node's is not named."),
        Param::optional(&["skip"], Type::List)
            .checked(|parts| Part::list(parts).map(drop))
            .about("What not to adopt: any of `kubelet`, `addresses`, `balancer`, `mirrors` and `sandbox_image`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

/// What an inventory can decline.
#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Kubelet,
    Addresses,
    Balancer,
    Mirrors,
    SandboxImage,
}

impl Part {
    fn list(parts: &Value) -> Result<Vec<Self>, String> {
        serde_json::from_value(parts.clone()).map_err(|_| {
            "the parts are `kubelet`, `addresses`, `balancer`, `mirrors` and `sandbox_image`".into()
        })
    }
}

/// The task's arguments.
struct Request {
    endpoint: Option<String>,
    kube_proxy_server: Option<String>,
    subnets: Vec<IpNet>,
    images: Vec<String>,
    node_ip: Option<IpAddr>,
    node_ip6: Option<IpAddr>,
    /// The inventory's kubelet flags, without their dashes.
    own_flags: BTreeMap<String, String>,
    own_registries: Vec<String>,
    containerd_settings: Value,
    cni_bin_dir: String,
    has_proxy: bool,
    skipped: Vec<Part>,
}

fn build(args: &Args<'_>) -> Built {
    let list = |name| args.list(name).unwrap_or_default();
    let flags = args.map("kubelet_arguments").into_iter().flatten().map(|(name, value)| {
        (name.trim_start_matches('-').replace('_', "-"), label_text(value).unwrap_or_default())
    });
    let address = |name| args.text(name).and_then(|text| text.parse().ok());
    let skipped = args.value("skip").map(Part::list).transpose();
    Work::on_host(Request {
        endpoint: args.string("endpoint"),
        kube_proxy_server: args.string("kube_proxy_server"),
        subnets: list("subnets").iter().filter_map(|subnet| subnet.parse().ok()).collect(),
        images: list("images"),
        node_ip: address("node_ip"),
        node_ip6: address("node_ip6"),
        own_flags: flags.collect(),
        own_registries: list("registries"),
        containerd_settings: args.value("containerd_settings").cloned().unwrap_or_default(),
        cni_bin_dir: args.string("cni_bin_dir").unwrap_or_else(|| "/opt/cni/bin".into()),
        has_proxy: args.flag("has_proxy").unwrap_or(false),
        skipped: skipped.map_err(|why| args.error("skip", why))?.unwrap_or_default(),
    })
}

/// What each part decides from.
struct Context<'a> {
    host: &'a View<'a>,
    request: &'a Request,
    endpoint: Endpoint,
    /// The configuration that a joining node downloads for its kubelet.
    cluster_kubelet: Value,
    reference: Option<Reference>,
    /// The machine of a script cannot be asked anything.
    is_script: bool,
}

impl Context<'_> {
    fn adopts(&self, part: Part) -> bool {
        !self.request.skipped.contains(&part)
    }

    fn inventory_sets_flag(&self, flag: &str) -> bool {
        self.request.own_flags.contains_key(flag)
    }

    /// Returns the value of a flag that the new node's kubelet gets, from the inventory or by adoption.
    fn flag<'a>(&'a self, adoption: &'a Adoption, name: &str) -> Option<&'a str> {
        let adopted = || adoption.settings.kubelet_arguments.get(name)?.as_str();
        self.request.own_flags.get(name).map(String::as_str).or_else(adopted)
    }
}

/// What the task registers.
#[derive(Default, Serialize)]
struct Settings {
    kubelet_arguments: Map<String, Value>,
    /// The whole value of `--node-ip`, which includes an address that the inventory gives.
    node_ip: Option<String>,
    kernel_settings: Map<String, Value>,
    registries: Vec<Value>,
    sandbox_image: Option<String>,
    /// The images of the static pod that is copied.
    images: Vec<String>,
    /// The URL of the local load balancer, if the kubelet is to use it once it has joined.
    kubelet_server: Option<String>,
    /// socat's two addresses, if a forwarder has to stand in for the load balancer.
    forwarder: Option<[String; 2]>,
    requests_serving_certificate: bool,
}

/// What the parts have decided so far.
#[derive(Default)]
struct Adoption {
    settings: Settings,
    changes: Changes,
    /// A line for the plan about each thing that is adopted.
    lines: Vec<String>,
    /// What may keep the node from working.
    warnings: Vec<String>,
    /// What the reference node has, and the new node will not.
    differences: Vec<String>,
}

impl Adoption {
    /// Writes a file, and returns whether that changes anything.
    fn write(
        &mut self,
        host: &View<'_>,
        path: &str,
        bytes: &[u8],
        mode: u32,
    ) -> Result<bool, Halt> {
        let (path, content) = (remote(path)?, Content::Bytes(bytes.into()));
        let (found, digest) = host.digest(&path)?;
        let is_new = digest != Some(content.digest())
            || found.entry.is_some_and(|entry| entry.attributes.mode != mode);
        Writer::creating(mode).put_into(&mut self.changes, host, &path, content)?;
        Ok(is_new)
    }
}

fn remote(path: &str) -> Result<RemotePath, Halt> {
    RemotePath::parse(path).map_err(Halt::Refuse)
}

impl Resource for Request {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.adopt(host, false)
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision { has_fixed_result: true, ..self.adopt(host, true)? })
    }
}

impl Request {
    fn adopt(&self, host: &View<'_>, is_script: bool) -> Result<Decision, Halt> {
        let (endpoint, cluster_kubelet, files) = (
            Kubeadm.endpoint(host),
            KubeletConfiguration::read_as::<Value>(host),
            JoinFiles::read(host, &LAYOUT),
        );
        let endpoint = endpoint?.or_at(self.endpoint.as_deref());
        let reference = Reference::read(host, &endpoint.authority)?;
        let mut adoption = Adoption::default();
        adoption.warnings.extend(gap_in(reference.as_ref()));
        let context = Context {
            host,
            request: self,
            endpoint,
            cluster_kubelet: cluster_kubelet?,
            reference: reference.ok(),
            is_script,
        };
        // The order matters: the cloud provider decides about the addresses, and the mirrors' hosts
        // need their lines in /etc/hosts.
        let parts = [
            kubelet::adopt,
            addresses::adopt,
            runtime::adopt,
            mirrors::adopt,
            balancer::adopt,
            names::adopt,
        ];
        Halt::all(parts.map(|part| part(&context, &mut adoption)))?;
        // A plan of a node's drift presents it as a new host, but it has what it has.
        if files?.has_credentials {
            adoption.differences.clear();
        }
        Ok(adoption.into_decision())
    }
}

/// Says why less than usual is known about the cluster's nodes.
fn gap_in(reference: Result<&Reference, &String>) -> Option<String> {
    match reference {
        Err(why) => Some(format!(
            "no node's kubelet flags, static pods or mirrors could be read ({why}); list a working node first in `nodes`"
        )),
        Ok(Reference { name, replaces: Some(why), .. }) => Some(format!(
            "the reference node could not be used ({why}), so the control-plane host {name} was read instead"
        )),
        Ok(Reference { name, is_read_as_root: false, .. }) => Some(format!(
            "{name} was read without root, so some of its setup may be missing; let its login use sudo"
        )),
        Ok(_) => None,
    }
}

impl Adoption {
    fn into_decision(self) -> Decision {
        let Self { settings, changes, lines, mut warnings, differences } = self;
        let mut decision = changes.decide("it needs nothing that a join does not bring");
        // Nothing is known about the secrets in another host's files. The summary names each one.
        decision
            .diffs
            .retain(|diff| matches!(diff, Diff::Text { subject, .. } if subject == names::HOSTS));
        if !lines.is_empty() {
            decision.summary = lines.join("\n");
            decision.is_message = decision.actions.is_empty();
        }
        warnings.extend(differences);
        decision.warnings.extend(warnings);
        if let Value::Object(result) = json!(settings) {
            decision.result = result;
        }
        decision
    }
}

/// Joins the first few items of a list for a message.
fn listed(items: &[String]) -> String {
    const MAX_NAMED: usize = 12;
    match items.split_at_checked(MAX_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{}, and {} more", named.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

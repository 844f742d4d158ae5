//! `kube_overview` and `kube_host_status`: what `enlist status` reads. They change nothing.

use serde_json::json;

use crate::host::{Halt, View};
use crate::kube::certificates::Certificate;
use crate::kube::etcd::explain_refusal;
use crate::kube::overview::Overview;
use crate::kube::rollout::reboot;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_OVERVIEW: Module = Module {
    names: &["kube_overview"],
    about: "Read the cluster's versions, Nodes, etcd and unfinished rollout",
    params: &[],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |_| Work::on_host(ReadOverview),
};

pub const KUBE_HOST_STATUS: Module = Module {
    names: &["kube_host_status"],
    about: "Register the control-plane `certificate` that ends first on this host",
    params: &[Param::optional(&["reboot"], Type::Bool)
        .by_default("`false`")
        .about("Also register `reboot_reasons`, which is empty unless the host needs a reboot.")],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| Work::on_host(ReadHost { checks_reboot: args.flag("reboot").unwrap_or(false) }),
};

struct ReadOverview;

impl Resource for ReadOverview {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let overview = Overview::read(host).map_err(|halt| explain_refusal(host, halt))?;
        Ok(Decision::unchanged("the cluster has answered").result("cluster", json!(overview)))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

struct ReadHost {
    checks_reboot: bool,
}

impl Resource for ReadHost {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (certificates, reasons) =
            (Certificate::all(host), self.checks_reboot.then(|| reboot::reasons(host)));
        Ok(Decision::unchanged("the host has answered")
            .result("certificate", json!(certificates?.first()))
            .result("reboot_reasons", json!(reasons.transpose()?)))
    }
}

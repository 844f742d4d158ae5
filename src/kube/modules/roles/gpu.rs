//! `gpu_driver` and `gpu_capacity`: a GPU as the host sees it, and as the cluster does. They change nothing.

use std::time::Duration;

use crate::host::guard::Guarded;
use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::kube::health::readiness::Readiness;
use crate::kube::node_name;
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::sh;

pub const GPU_DRIVER: Module = Module {
    names: &["gpu_driver"],
    about: "Check that NVIDIA's driver runs and sees a GPU",
    params: &[],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |_| Work::on_host(Driver),
};

pub const GPU_CAPACITY: Module = Module {
    names: &["gpu_capacity"],
    about: "Wait until this host's Node reports a GPU",
    params: &[
        Param::required(&["name"], Type::Line).node_name().about("The Node's name."),
        Param::optional(&["timeout"], Type::Int).by_default("60").about("Seconds to wait."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        Work::on_host(Capacity {
            name: node_name::normalise(args.need("name", Args::text)?)
                .map_err(|why| args.error("name", why))?,
            timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(60)),
            readiness: Readiness::default(),
        })
    },
};

const DRIVER_FIX: &str =
    "Install NVIDIA's driver for this kernel and reboot, so that `nvidia-smi -L` lists the GPUs";

struct Driver;

impl Resource for Driver {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let reply = host.query(sh!(
            "command -v nvidia-smi >/dev/null || exit 127; exec timeout 60 nvidia-smi -L 2>&1"
        ))?;
        let output = reply.text();
        let count = output.lines().filter(|line| line.starts_with("GPU ")).count();
        let why = match reply.status {
            0 if count > 0 => {
                return Ok(Decision::unchanged(format!("the driver sees {count} GPU(s)"))
                    .result("gpus", count));
            }
            127 => "it has no nvidia-smi".into(),
            124 | 143 => "nvidia-smi hangs".into(),
            _ => format!("nvidia-smi says `{}`", output.lines().next().unwrap_or("nothing").trim()),
        };
        Err(Halt::Refuse(format!("this host has no working NVIDIA driver: {why}.\n{DRIVER_FIX}")))
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let test = sh!("timeout 60 nvidia-smi -L 2>/dev/null | grep -q '^GPU '");
        Ok(Decision::scripted([Guarded::check(
            test,
            format!("it has no working NVIDIA driver. {DRIVER_FIX}"),
        )]))
    }
}

struct Capacity {
    name: String,
    timeout: Duration,
    readiness: Readiness,
}

impl Resource for Capacity {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let node = Node::find(host, &self.name)?.unwrap_or_default();
        let gpus = node.gpus;
        // The count stays in the Node's status when its kubelet has gone.
        let not_ready =
            if gpus > 0 { self.readiness.on_host(host, &self.name, &node)? } else { None };
        if gpus > 0 && not_ready.is_none() {
            let decision =
                Decision::unchanged(format!("the node reports {gpus} GPU(s)")).result("gpus", gpus);
            return Ok(Decision { is_message: true, ..decision });
        }
        if !host.round.overdue {
            let waiting_for = "the node to report a GPU".into();
            return Err(Halt::NotYet {
                waiting_for,
                interval: Duration::from_secs(1),
                timeout: self.timeout,
            });
        }
        if let Some(why) = not_ready {
            return Err(Halt::Fail(format!(
                "the node's GPU capacity may be out of date, since the node is not Ready: {why}"
            )));
        }
        let pods = Pod::on_node(host, &self.name)?.readable();
        let fix = match pods.iter().find(|it| is_device_plugin(it)) {
            None => "No device plugin runs on it. Install NVIDIA's, and let its DaemonSet select this node and tolerate its taints".into(),
            Some(plugin) => {
                let name = plugin.name();
                match plugin.is_ready() {
                    true => format!("The device plugin {name} runs and offers none. Read its log, and delete the pod if it is older than the runtime's settings"),
                    false => format!("The device plugin {name} does not run: {}", plugin.why_not_ready(host)?),
                }
            }
        };
        Err(Halt::Fail(format!(
            "the node reports no GPU capacity after {} s.\n{fix}",
            self.timeout.as_secs()
        )))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

fn is_device_plugin(pod: &Pod) -> bool {
    let images = pod.spec.containers.iter().filter_map(|it| it.image.as_ref());
    images
        .chain([&pod.metadata.name])
        .any(|it| it.contains("device-plugin") && it.contains("nvidia"))
}

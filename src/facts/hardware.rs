//! Memory, processors, uptime and the hypervisor, from `/proc` and `/sys`.

use std::collections::HashSet;

use serde_json::json;

use super::{Collector, Facts, known};
use crate::remote::sections::{self, Sections};
use crate::remote::{Identity, Reply};
use crate::sh;

pub const HARDWARE: Collector = Collector {
    name: "hardware",
    facts: &[
        "memtotal_mb",
        "memfree_mb",
        "swaptotal_mb",
        "swapfree_mb",
        "processor_count",
        "processor_cores",
        "processor_threads_per_core",
        "processor_vcpus",
        "uptime_seconds",
    ],
    script: || sh!("exec cat /proc/uptime /proc/meminfo /proc/cpuinfo"),
    parse,
};

pub const VIRTUAL: Collector = Collector {
    name: "virtual",
    facts: &["virtualization_type", "virtualization_role"],
    script: || {
        sh!(
            sections::prelude(),
            r#"[ ! -r /proc/1/environ ] || read -r environment </proc/1/environ
case $environment in *container=lxc*) section lxc;; *container=*) section container;; esac
show /run/systemd/container
[ ! -e /.dockerenv ] || section docker; [ ! -e /run/.containerenv ] || section podman
[ ! -e /proc/xen ] || section xen; [ ! -e /sys/module/kvm ] || section kvm
cd /sys/class/dmi/id && show sys_vendor product_name"#
        )
    },
    parse: |reply, _| {
        let text = reply.text();
        let (kind, role) = virtualization(&Sections::new(&text));
        known(json!({ "virtualization_type": kind, "virtualization_role": role }))
    },
};

fn parse(reply: &Reply, _: &Identity) -> Facts {
    let text = reply.text();
    let numbers = |key: &'static str| {
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        let values = pairs.filter(move |(name, _)| name.trim() == key);
        values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<usize>().ok())
    };
    let megabytes = |key| numbers(key).next().map(|kilobytes| kilobytes / 1024);
    let vcpus = numbers("processor").count();
    // If the kernel reports no topology, as on ARM, each processor counts as a socket.
    let sockets = numbers("physical id").collect::<HashSet<_>>().len();
    let cores = numbers("cpu cores").next().unwrap_or(1);
    known(json!({
        "memtotal_mb": megabytes("MemTotal"),
        "memfree_mb": megabytes("MemFree"),
        "swaptotal_mb": megabytes("SwapTotal"),
        "swapfree_mb": megabytes("SwapFree"),
        "processor_count": if sockets == 0 { vcpus } else { sockets },
        "processor_cores": cores,
        "processor_threads_per_core": numbers("siblings").next().unwrap_or(1).checked_div(cores),
        "processor_vcpus": vcpus,
        "uptime_seconds": text.split('.').next().and_then(|seconds| seconds.parse::<u64>().ok()),
    }))
}

fn virtualization<'a>(files: &Sections<'a>) -> (&'a str, &'static str) {
    /// A part of the firmware's product or vendor name, and the hypervisor that it identifies.
    const FIRMWARE: &[(&str, &str)] = &[
        ("OpenStack", "openstack"),
        ("VMware", "VMware"),
        ("VirtualBox", "virtualbox"),
        ("Virtual Machine", "VirtualPC"),
        ("oVirt", "oVirt"),
        ("RHEV", "RHEV"),
        ("KubeVirt", "KubeVirt"),
        ("Xen", "xen"),
        ("KVM", "kvm"),
        ("QEMU", "kvm"),
        ("Amazon EC2", "kvm"),
        ("Google", "kvm"),
        ("DigitalOcean", "kvm"),
        ("Hetzner", "kvm"),
        ("Nutanix", "kvm"),
    ];
    let is_named =
        |part| ["product_name", "sys_vendor"].iter().any(|file| files.text(file).contains(part));
    let guest = (["lxc", "docker", "podman", "container"].into_iter())
        .find(|name| files.get(name).is_some())
        .or(files.get("/run/systemd/container"))
        .or_else(|| FIRMWARE.iter().find(|(part, _)| is_named(*part)).map(|(_, kind)| *kind))
        .or(files.get("xen").map(|_| "xen"));
    match guest {
        Some(kind) => (kind, "guest"),
        None if files.get("kvm").is_some() => ("kvm", "host"),
        None => ("NA", "NA"),
    }
}

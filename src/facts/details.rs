//! Facts about the operating system that few playbooks read.

use serde_json::{Value, json};

use super::{Collector, Facts, known};
use crate::remote::sections::{self, Sections, setting};
use crate::remote::{Identity, Reply, Script};
use crate::sh;

pub const DETAILS: Collector = Collector {
    name: "details",
    facts: &[
        "apparmor",
        "cmdline",
        "proc_cmdline",
        "fips",
        "is_chroot",
        "loadavg",
        "systemd",
        "userspace_bits",
        "userspace_architecture",
        "system_capabilities",
        "system_capabilities_enforced",
        "hostnqn",
        "iscsi_iqn",
        "fibre_channel_wwn",
        "ssh_host_key_dsa_public",
        "ssh_host_key_dsa_public_keytype",
        "ssh_host_key_rsa_public",
        "ssh_host_key_rsa_public_keytype",
        "ssh_host_key_ecdsa_public",
        "ssh_host_key_ecdsa_public_keytype",
        "ssh_host_key_ed25519_public",
        "ssh_host_key_ed25519_public_keytype",
    ],
    script: || {
        sh!(
            sections::prelude(),
            r#"show /proc/cmdline /proc/loadavg /proc/sys/crypto/fips_enabled /etc/nvme/hostnqn \
  /etc/iscsi/initiatorname.iscsi /sys/class/fc_host/*/port_name /etc/ssh/ssh_host_*_key.pub
[ ! -e /sys/kernel/security/apparmor ] || section apparmor
if [ -n "$debian_chroot" ]; then section chroot
elif [ -e /proc/1/root/. ]; then [ / -ef /proc/1/root/. ] || section chroot
else case $(stat -f -c %T /):$(stat -c %i /) in btrfs:256|xfs:128|*:2) ;; *) section chroot;; esac; fi
section bits; getconf LONG_BIT; section machine; uname -m
section systemd; [ ! -e /run/systemd/system ] || systemctl --version
section capabilities; capsh --print"#
        )
    },
    parse,
};

pub const LSB: Collector = Collector {
    name: "lsb",
    facts: &["lsb"],
    script: || {
        sh!(sections::prelude(), "show /etc/lsb-release; section program; exec lsb_release -a")
    },
    parse: |reply, _| {
        let text = reply.text();
        let sections = Sections::new(&text);
        let mut lsb = Facts::new();
        for (name, label) in [
            ("id", "Distributor ID:"),
            ("description", "Description:"),
            ("release", "Release:"),
            ("codename", "Codename:"),
        ] {
            let value =
                match sections.get("program").filter(|it| reply.succeeded() && !it.is_empty()) {
                    Some(printed) => printed.lines().find_map(|line| line.strip_prefix(label)),
                    None => setting(
                        sections.text("/etc/lsb-release"),
                        &format!("DISTRIB_{}", name.to_uppercase()),
                    ),
                };
            lsb.extend(
                value.map(|value| (name.into(), value.trim().trim_matches(['"', '\'']).into())),
            );
        }
        let major =
            lsb.get("release").and_then(|it| it.as_str()?.split('.').next()).map(Value::from);
        lsb.extend(major.map(|major| ("major_release".into(), major)));
        known(json!({ "lsb": lsb }))
    },
};

/// The interpreters in the order of Ansible's own discovery, and then those of older systems.
pub const PYTHONS: [&str; 10] = [
    "python3.13",
    "python3.12",
    "python3.11",
    "python3.10",
    "python3.9",
    "python3.8",
    "/usr/bin/python3",
    "python3",
    "/usr/libexec/platform-python",
    "python",
];

pub const PYTHON: Collector = Collector {
    name: "python",
    facts: &["python", "python_version"],
    script: || {
        sh!(
            "cd /; for python in ",
            Script::words(PYTHONS),
            r#"; do
  python=$(command -v "$python") && exec "$python" -B -c 'import json, platform, sys
try: from ssl import SSLContext
except ImportError: SSLContext = None
print(json.dumps([list(sys.version_info), sys.executable, bool(SSLContext), platform.python_implementation().lower(), platform.python_version()]))'
done"#
        )
    },
    parse: |reply, _| {
        let Ok([info, executable, has_ssl, kind, version]) =
            serde_json::from_slice::<[Value; 5]>(&reply.stdout)
        else {
            return Facts::new();
        };
        let parts = ["major", "minor", "micro", "releaselevel", "serial"].into_iter().enumerate();
        let parts: Value = parts.map(|(at, name)| (name, info[at].clone())).collect();
        known(json!({
            "python": { "version": parts, "version_info": info, "executable": executable, "has_sslcontext": has_ssl, "type": kind },
            "python_version": version,
        }))
    },
};

fn parse(reply: &Reply, _: &Identity) -> Facts {
    let text = reply.text();
    let files = Sections::new(&text);
    let (bits, machine) = (files.get("bits").filter(|it| !it.is_empty()), files.text("machine"));
    let is_x86 = machine == "x86_64" || machine.starts_with('i') && machine.ends_with("86");
    let bits = bits.unwrap_or(if machine.contains("64") { "64" } else { "32" });
    let loads = files.text("/proc/loadavg").split(' ').map(|load| load.parse::<f64>().ok());
    let loads: Value = ["1m", "5m", "15m"].into_iter().zip(loads).collect();
    let mut ports: Vec<&str> = files
        .all()
        .filter(|(path, _)| path.ends_with("/port_name"))
        .map(|(_, name)| name.trim_start_matches("0x"))
        .collect();
    ports.sort_unstable();
    let (capabilities, enforced) = capabilities(files.text("capabilities"));
    let mut facts = known(json!({
        "apparmor": { "status": if files.get("apparmor").is_some() { "enabled" } else { "disabled" } },
        "cmdline": files.get("/proc/cmdline").map(|it| kernel_arguments(it, false)),
        "proc_cmdline": files.get("/proc/cmdline").map(|it| kernel_arguments(it, true)),
        "fips": files.text("/proc/sys/crypto/fips_enabled") == "1",
        "is_chroot": files.get("chroot").is_some(),
        "loadavg": loads,
        "systemd": systemd(files.text("systemd")),
        "userspace_bits": bits,
        "userspace_architecture": is_x86.then_some(if bits == "64" { "x86_64" } else { "i386" }),
        "system_capabilities": capabilities,
        "system_capabilities_enforced": enforced,
        "hostnqn": files.text("/etc/nvme/hostnqn").lines().find(|it| it.starts_with("nqn.")).unwrap_or_default(),
        "iscsi_iqn": setting(files.text("/etc/iscsi/initiatorname.iscsi"), "InitiatorName").unwrap_or_default(),
        "fibre_channel_wwn": ports,
    }));
    for kind in ["dsa", "rsa", "ecdsa", "ed25519"] {
        let mut words = files.text(&format!("/etc/ssh/ssh_host_{kind}_key.pub")).split_whitespace();
        if let (Some(key_type), Some(key)) = (words.next(), words.next()) {
            facts.insert(format!("ssh_host_key_{kind}_public"), key.into());
            facts.insert(format!("ssh_host_key_{kind}_public_keytype"), key_type.into());
        }
    }
    facts
}

/// An argument that is repeated has its last value, or else a list of all its values.
fn kernel_arguments(line: &str, lists_repeats: bool) -> Facts {
    let mut arguments = Facts::new();
    for word in line.split_whitespace() {
        let (name, value) =
            word.split_once('=').map_or((word, true.into()), |(name, it)| (name, Value::from(it)));
        match arguments.get_mut(name).filter(|_| lists_repeats && value.is_string()) {
            Some(Value::Array(earlier)) => earlier.push(value),
            Some(earlier) => *earlier = json!([earlier, value]),
            None => _ = arguments.insert(name.into(), value),
        }
    }
    arguments
}

fn systemd(printed: &str) -> Option<Value> {
    let version: u32 = printed.split_whitespace().nth(1)?.parse().ok()?;
    Some(json!({ "features": printed.lines().nth(1), "version": version }))
}

fn capabilities(printed: &str) -> (Value, &'static str) {
    match printed.lines().find_map(|line| line.strip_prefix("Current:")).map(str::trim) {
        None => ("N/A".into(), "N/A"),
        Some("=ep") => (json!([]), "False"),
        Some(set) => {
            (set.split('=').nth(1).unwrap_or_default().split(',').map(str::trim).collect(), "True")
        }
    }
}

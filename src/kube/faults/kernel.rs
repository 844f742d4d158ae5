//! Kernel parameters and modules that are not, or would not stay, as a node needs them.

use std::collections::BTreeMap;

use super::{Fault, Kind, Stage, Wanted};
use crate::host::config_files::ConfigFile;
use crate::host::{Halt, View};
use crate::modules::kernel::{AbsentModules, KernelFiles, Override, relative_path, same_words};
use crate::remote::Script;
use crate::sh;

const OVERRIDDEN: Kind = Kind {
    id: "sysctl-override",
    cause: "A file undoes a kernel parameter that pods need, whenever the parameters are loaded again.",
};
const NOT_IN_FORCE: Kind =
    Kind { id: "sysctl-not-in-force", cause: "The running kernel lacks a setting that pods need." };
const BLOCKED: Kind = Kind {
    id: "module-blocked",
    cause: "A kernel module that the node needs is kept from loading.",
};
const ABSENT: Kind =
    Kind { id: "module-missing", cause: "The running kernel lacks a module that the node needs." };

/// These three repeat the template `kernel-settings`, which `doctor` does not run.
const OWN_FILE: &str = "/etc/sysctl.d/99-zz-kubernetes.conf";
const MODULES: [&str; 2] = ["overlay", "br_netfilter"];
const SETTINGS: [&str; 3] =
    [FORWARDING, "net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"];
const FORWARDING: &str = "net.ipv4.ip_forward";
const IPV6_FORWARDING: &str = "net.ipv6.conf.all.forwarding";

const COMMENT_OUT: &str = "Comment out that line. On a new node, `enlist scaleup` does that.";

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let usual_modules = MODULES.map(str::to_owned);
    let (files, absent) = (KernelFiles::read(host), AbsentModules::read(host, &usual_modules));
    let live = wanted.is_set_up().then(|| host.config_files(live_paths())).transpose();
    let uplink = uplink_without_forwarding(host);
    let at_boot = host.config_files(sh!("/etc/tmpfiles.d/*.conf"));
    let (files, absent, live) = (files?, absent?, live?.unwrap_or_default());

    // A node that another tool has joined may do without bridges, as with Cilium.
    let written = files.settings_in(OWN_FILE);
    let is_ours = !wanted.is_set_up() || !written.is_empty();
    let mut ranges = wanted.cluster.iter().flat_map(|cluster| &cluster.pod_subnets);
    let ipv6 = ranges.any(|range| range.contains(':')).then_some(IPV6_FORWARDING);
    let turned_on = |names: &[&str]| -> Vec<(String, String)> {
        names.iter().copied().chain(ipv6).map(|name| (name.into(), "1".into())).collect()
    };
    let settings = match wanted.is_set_up() {
        true if is_ours => written,
        true => turned_on(&[FORWARDING]),
        false => {
            let all = turned_on(&SETTINGS).into_iter().chain(wanted.kernel_settings.clone());
            BTreeMap::from_iter(all).into_iter().collect()
        }
    };
    let modules =
        if is_ours { [&usual_modules[..], &wanted.kernel_modules].concat() } else { Vec::new() };

    let line = |kind: Kind, it: Override| {
        kind.planned(
            it.path,
            format!("line {}, `{}`, {}", it.number, it.line, it.effect),
            COMMENT_OUT,
        )
    };
    let mut faults = Vec::new();
    faults.extend(
        files.against_settings(OWN_FILE, &settings).into_iter().map(|it| line(OVERRIDDEN, it)),
    );
    faults.extend(at_boot?.iter().flat_map(|file| written_at_boot(file, &settings)));
    faults.extend(files.against_modules(&modules).into_iter().map(|it| line(BLOCKED, it)));
    for module in &modules {
        faults.extend(files.boot_parameter_against(module).map(|parameter| {
            let fix = "Remove it from the boot loader's settings, and reboot.";
            BLOCKED.refusal(
                "/proc/cmdline",
                format!("`{parameter}` keeps {module} from loading"),
                fix,
            )
        }));
    }
    if is_ours && wanted.stage != Stage::Prepared {
        faults.extend(missing(&absent));
    }
    for (name, value) in &settings {
        let Some(file) = live.iter().find(|file| file.path == path_of(name)) else {
            let is_bridges = wanted.is_set_up() && SETTINGS.contains(&name.as_str());
            let evidence = "it does not exist, since br_netfilter is not loaded";
            let fix = "Run `modprobe br_netfilter`, and then `sysctl --system`.";
            faults.extend(is_bridges.then(|| NOT_IN_FORCE.refusal(path_of(name), evidence, fix)));
            continue;
        };
        if !same_words(&file.text, value) {
            let evidence = format!("{name} is {}, and should be {value}", file.text.trim());
            let fix = format!("Run `sysctl -w {name}={value}`, and look for what has changed it.");
            faults.push(NOT_IN_FORCE.refusal(&file.path, evidence, fix));
        }
    }
    faults.extend(uplink?);
    Ok(faults)
}

/// systemd-tmpfiles runs after systemd-sysctl, and a `w` line of it writes to any file.
fn written_at_boot(file: &ConfigFile, settings: &[(String, String)]) -> Vec<Fault> {
    let fault = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        let [kind, path, _, _, _, _, written @ ..] = &words[..] else { return None };
        let path = path.replace("ipv4/conf/all/forwarding", "ipv4/ip_forward");
        let (name, value) = settings.iter().find(|(name, _)| path_of(name) == path)?;
        (kind.starts_with('w') && !same_words(&written.join(" "), value)).then(|| {
            let evidence = format!("`{}` changes {name} at each boot", line.trim());
            OVERRIDDEN.refusal(&file.path, evidence, "Remove that line.")
        })
    };
    file.text.lines().filter_map(fault).collect()
}

/// Forwarding can be off for one interface, and setting `ip_forward` to the 1 that it has already
/// does not turn that on again.
fn uplink_without_forwarding(host: &View<'_>) -> Result<Vec<Fault>, Halt> {
    let script = sh!(r#"cd /proc/sys/net/ipv4 && [ "$(cat ip_forward)" = 1 ] || exit 0
while read -r link destination _; do [ "$destination" = 00000000 ] && [ -e "conf/$link" ] || continue
[ "$(cat "conf/$link/forwarding")" = 1 ] || echo "$link"; done </proc/net/route"#);
    let fault = |link: &str| {
        let path = format!("/proc/sys/net/ipv4/conf/{link}/forwarding");
        let fix = format!("Run `echo 1 >{path}`, and look for what has changed it.");
        NOT_IN_FORCE.refusal(path, format!("{link} does not forward the pods' traffic"), fix)
    };
    Ok(host.query(sh!("(", script, ")"))?.text().lines().take(1).map(fault).collect())
}

fn path_of(name: &str) -> String {
    format!("/proc/sys/{}", relative_path(name))
}

/// Only forwarding and bridge filtering are read back. Some parameters cannot be read at all, and
/// kube-proxy and the kubelet set others as they see fit.
fn live_paths() -> Script {
    Script::words(SETTINGS.into_iter().chain([IPV6_FORWARDING]).map(path_of))
}

fn missing(absent: &AbsentModules) -> Option<Fault> {
    let (names, folder) = (absent.of_running_kernel(), format!("/lib/modules/{}", absent.release));
    if absent.are_all_gone() {
        let fix = "Reboot into a kernel that is installed.";
        return Some(ABSENT.refusal(folder, "the running kernel's modules are not installed", fix));
    }
    let evidence = format!("it has no {}", names.join(" and no "));
    (!names.is_empty()).then(|| match &absent.packages()[..] {
        [] => {
            ABSENT.refusal(folder, evidence, "Install the package of this kernel's other modules.")
        }
        packages => {
            let fix = format!(
                "Install {}. On a new node, `enlist scaleup` does that.",
                packages.join(" and ")
            );
            ABSENT.planned(folder, evidence, fix)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checks_are_for_what_the_template_sets() {
        let template = include_str!("../../../templates/kernel-settings/template.yml");
        assert!(template.contains(OWN_FILE));
        assert!(template.contains(&format!("default: [{}]", MODULES.join(", "))));
        assert!(SETTINGS.iter().all(|name| template.contains(&format!("    {name}: 1\n"))));
    }
}

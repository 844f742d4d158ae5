//! Compares the reference node's kubelet with the one that a join sets up.

use serde_json::Value;

use super::super::reference::Reference;
use super::super::reference::files::is_plain;
use super::super::{LAYOUT, join};
use super::{Adoption, Context, Part, listed, remote};
use crate::host::Halt;
use crate::host::files::Follow;
use crate::secrets::{contains_secret, is_secret_name};

/// Flags and top-level settings that belong to one node, that each installer sets in its own way, or
/// that another part compares. Each is spelled as [`normalize`] returns it.
const NOT_COMPARED: &str = "address apiversion bootstrapkubeconfig certdir cgroupdriver config configdir \
    containerruntime containerruntimeendpoint healthzbindaddress hostnameoverride kind kubeconfig \
    kubeletcgroups logging logtostderr nodeip nodelabels podcidr podinfracontainerimage providerid \
    registerwithtaints resolvconf runtimecgroups v";

/// The kubelet's defaults for the settings that installers write out although they do not change
/// them. kubeadm leaves those out, or writes a zero.
const DEFAULTS: [(&str, &str); 14] = [
    ("authentication.webhook.cacheTTL", "2m0s"),
    ("containerLogMaxFiles", "5"),
    ("containerLogMaxSize", "10Mi"),
    ("enforceNodeAllocatable", "pods"),
    ("eventRecordQPS", "50"),
    ("failSwapOn", "true"),
    ("healthzPort", "10248"),
    ("imageGCHighThresholdPercent", "85"),
    ("imageGCLowThresholdPercent", "80"),
    ("makeIPTablesUtilChains", "true"),
    ("maxParallelImagePulls", "1"),
    ("maxPods", "110"),
    ("nodeStatusUpdateFrequency", "10s"),
    ("podPidsLimit", "-1"),
];

const SERVING_FLAG: &str = "rotate-server-certificates";
const SERVING_KEY: &str = "serverTLSBootstrap";

/// The flags that a node needs in order to work, each with its key in the kubelet's file.
const NEEDED: [(&str, &str); 4] = [
    ("cloud-provider", ""),
    (SERVING_FLAG, SERVING_KEY),
    ("cluster-dns", "clusterDNS"),
    ("cluster-domain", "clusterDomain"),
];

pub(super) fn adopt(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    if let Some(reference) = &context.reference {
        if context.adopts(Part::Kubelet) {
            adopt_flags(context, reference, adoption);
        }
        name_differences(context, reference, adoption);
    }
    adoption.settings.requests_serving_certificate = match context.flag(adoption, SERVING_FLAG) {
        Some(value) if !value.is_empty() => value == "true",
        _ => context.cluster_kubelet[SERVING_KEY] == true,
    };
    let (authority, resolver) = (client_authority(context, adoption), resolver(context, adoption));
    serving_files(context, adoption)?;
    authority.and(resolver)
}

fn adopt_flags(context: &Context<'_>, reference: &Reference, adoption: &mut Adoption) {
    // kubeadm's own file is a copy of the cluster's configuration, and may only be an older one.
    let has_own_file = reference.flags.get("config").is_some_and(|it| it != LAYOUT.kubelet_config);
    for (flag, key) in NEEDED {
        let is_own =
            has_own_file || flag == SERVING_FLAG || reference.dropped_in.iter().any(|it| it == key);
        let in_file = reference.config.get(key).filter(|_| is_own);
        let Some(value) = reference.flags.get(flag).cloned().or(in_file.map(text)) else {
            continue;
        };
        let is_needed = match flag {
            // An in-tree provider also needs a file with the cloud's credentials.
            "cloud-provider" => value == "external",
            SERVING_FLAG => value == "true",
            _ => is_plain_list(&value) && !names_the_node(&value, reference),
        };
        let is_set = context.cluster_kubelet.get(key).is_some_and(|it| text(it) == value);
        if is_needed && !is_set && !context.inventory_sets_flag(flag) {
            let name = &reference.name;
            adoption.lines.push(format!("give the kubelet --{flag}={value}, as on {name}"));
            adoption.settings.kubelet_arguments.insert(flag.into(), value.into());
        }
    }
}

/// kubeadm writes the flags to a file without quoting them.
fn is_plain_list(value: &str) -> bool {
    !value.is_empty() && value.chars().all(|it| it.is_ascii_alphanumeric() || ".,:-".contains(it))
}

/// A node may be its own pods' name server. A link-local address, as NodeLocal DNSCache uses, is the
/// same on every node.
fn names_the_node(value: &str, reference: &Reference) -> bool {
    let own_subnets =
        || reference.interfaces.all().filter_map(|it| reference.interfaces.subnet_of(it));
    value.split(',').filter_map(|item| item.parse::<std::net::IpAddr>().ok()).any(|address| {
        // IPVS puts each Service's address on every node, with the longest prefix.
        own_subnets().any(|it| it.addr() == address && it.prefix_len() < it.max_prefix_len())
    })
}

fn name_differences(context: &Context<'_>, reference: &Reference, adoption: &mut Adoption) {
    let own = context.request.own_flags.keys().chain(adoption.settings.kubelet_arguments.keys());
    let mut settled: Vec<String> = own.map(|flag| normalize(flag)).collect();
    if settled.contains(&normalize(SERVING_FLAG)) {
        settled.push(normalize(SERVING_KEY));
    }
    let is_compared = |name: &str| {
        let name = normalize(name.split('.').next().unwrap_or(name));
        !settled.contains(&name) && !NOT_COMPARED.split_whitespace().any(|it| it == name)
    };
    let cluster = leaves(&context.cluster_kubelet);
    let differs = |name: &str, value: &str| {
        let is_named = |key: &str| normalize(key) == normalize(name);
        let set = cluster.iter().find(|(key, value)| is_named(key) && !is_unset(value));
        let default = DEFAULTS.iter().find(|(key, _)| is_named(key)).map(|(_, value)| *value);
        match set.map(|(_, value)| value.as_str()).or(default) {
            Some(ours) => ours != value && !is_unset(value),
            None => !is_unset(value) && !matches!(value, "0" | "false"),
        }
    };
    let flags = reference.flags.iter().map(|(name, value)| ("--", name.clone(), value.clone()));
    let settings = leaves(&reference.config).into_iter().map(|(key, value)| ("", key, value));
    let differences: Vec<String> = (flags.chain(settings))
        .filter(|(_, name, value)| is_compared(name) && differs(name, value))
        .map(|(dashes, name, value)| format!("{dashes}{}", shown(&name, &value)))
        .collect();
    if !differences.is_empty() {
        adoption.differences.push(format!(
            "the kubelet of {} also has {}; put the flags for what the new node needs in `kubelet_extra_args`",
            reference.name,
            listed(&differences)
        ));
    }
}

/// kubeadm writes `0s` for each duration that it leaves to the kubelet.
fn is_unset(value: &str) -> bool {
    matches!(value, "" | "0s")
}

/// Makes `max-pods` and `maxPods` the same word.
fn normalize(name: &str) -> String {
    name.replace('-', "").to_lowercase()
}

/// Leaves out a value that is long, or that could be a credential.
fn shown(name: &str, value: &str) -> String {
    const MAX_CHARS: usize = 48;
    let is_for_a_server = ["url", "header"].iter().any(|word| normalize(name).contains(word));
    let is_safe = !is_for_a_server
        && !is_secret_name(name)
        && !contains_secret(value)
        && value.chars().count() <= MAX_CHARS;
    match (is_for_a_server, is_safe) {
        (_, true) => format!("{name}={value}"),
        // A header's name is a key of the setting.
        (true, _) => name.split('.').next().unwrap_or(name).into(),
        _ => name.into(),
    }
}

/// Flattens a configuration into keys such as `kubeReserved.cpu`, with their values as a flag would
/// have them.
fn leaves(config: &Value) -> Vec<(String, String)> {
    let entries = config.as_object().into_iter().flatten();
    let of_entry = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => {
            leaves(value).into_iter().map(|(inner, it)| (format!("{key}.{inner}"), it)).collect()
        }
        _ => vec![(key.clone(), text(value))],
    };
    entries.flat_map(of_entry).collect()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// kubeadm writes the CA to its own directory, whatever the kubelet's configuration says, and a
/// kubelet without that file exits at once. kubespray's clusters have it in `/etc/kubernetes/ssl`.
fn client_authority(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    let host = context.host;
    let path = context.cluster_kubelet["authentication"]["x509"]["clientCAFile"].as_str();
    let Some(path) = path.filter(|path| *path != LAYOUT.ca_certificate && is_plain(path)) else {
        return Ok(());
    };
    let found = [path, LAYOUT.ca_certificate].map(|it| host.find(&remote(it)?, Follow::Yes));
    let theirs = context.reference.as_ref().map(|it| it.text_of(host, path)).transpose();
    let [wanted, kubeadms] = found;
    // One directory may be a link to the other, and kubeadm refuses a host that has its file.
    if wanted?.path == kubeadms?.path || context.inventory_sets_flag("client-ca-file") {
        return Ok(());
    }
    // The file may hold other CAs than the cluster's own.
    let theirs = theirs?.flatten().filter(|text| text.contains("BEGIN CERTIFICATE"));
    let bundle = theirs.as_ref().unwrap_or(&context.endpoint.authority);
    if adoption.write(host, path, bundle.as_bytes(), 0o644)? {
        adoption.lines.push(format!("write the CA to {path}, which is the kubelets' clientCAFile"));
    }
    Ok(())
}

/// A certificate names its host, so it cannot be copied. The kubelet exits without it.
fn serving_files(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    for (key, flag) in
        [("tlsCertFile", "tls-cert-file"), ("tlsPrivateKeyFile", "tls-private-key-file")]
    {
        let Some(path) = context.cluster_kubelet[key].as_str().filter(|path| is_plain(path)) else {
            continue;
        };
        if !context.inventory_sets_flag(flag)
            && context.host.find(&remote(path)?, Follow::Yes)?.entry.is_none()
        {
            adoption.warnings.push(format!(
                "the cluster's kubelets do not start without {path}, their {key}, which this host lacks; write it in a hook"
            ));
        }
    }
    Ok(())
}

/// Without the file that the cluster's kubelets take their pods' name servers from, no pod starts.
fn resolver(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    let path = context.cluster_kubelet["resolvConf"].as_str().filter(|path| is_plain(path));
    let Some(path) = path.filter(|path| ![join::PLAIN, join::BEHIND_STUB].contains(path)) else {
        return Ok(());
    };
    let host = context.host;
    if context.inventory_sets_flag("resolv-conf")
        || host.find(&remote(path)?, Follow::Yes)?.entry.is_some()
    {
        return Ok(());
    }
    // A program keeps the files in /run, and a copy would be gone after a reboot.
    let is_lasting = !path.starts_with("/run/") && !path.starts_with("/var/run/");
    let reference = context.reference.as_ref().filter(|_| is_lasting);
    match reference.map(|it| it.text_of(host, path)).transpose()?.flatten().zip(reference) {
        Some((text, Reference { name, .. })) => {
            adoption.write(host, path, text.as_bytes(), 0o644)?;
            adoption.lines.push(format!("copy {path}, the kubelets' resolvConf, from {name}"));
        }
        None => adoption.warnings.push(format!(
            "the cluster's kubelets read {path}, which this host lacks; write it in a hook, or set \
             `resolv-conf` in `kubelet_extra_args`"
        )),
    }
    Ok(())
}

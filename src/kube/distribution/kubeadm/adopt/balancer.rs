//! Sets up the API load balancer that some clusters have on each worker's localhost.
//!
//! kubespray points kube-proxy and the workers' kubelets at such a balancer, which is a static pod.
//! A node gets a copy of the reference node's. If there is none to copy, it gets a plain forwarder
//! to the cluster's endpoint, which needs no image.

use serde_json::Value;

use super::super::reference::Reference;
use super::super::reference::files::{Entry, is_plain, is_within};
use super::{Adoption, Context, Part, listed, remote};
use crate::host::Halt;
use crate::host::files::{Follow, sha256};
use crate::host::images::ImageName;
use crate::kube::endpoint::Endpoint;
use crate::modules::files::Wanted;
use crate::sh;
use crate::source::{Source, yaml};

/// A balancer's configuration is below one of these. Its other mounts are the host's own.
const CONFIG_ROOTS: [&str; 4] = ["/etc", "/opt", "/srv", "/usr/local/etc"];
const HOSTS_OWN: [&str; 7] = [
    "/etc/ca-certificates",
    "/etc/hosts",
    "/etc/localtime",
    "/etc/pki",
    "/etc/resolv.conf",
    "/etc/ssl",
    "/etc/timezone",
];
const FORWARDER_UNIT: &str = "/etc/systemd/system/kube-api-forwarder.service";

struct StaticPod {
    manifest: Entry,
    /// What it mounts of the host's configuration.
    files: Vec<Entry>,
    images: Vec<String>,
}

pub(super) fn adopt(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    // A control-plane host's static pods and its localhost are the control plane itself.
    let worker = context.reference.as_ref().filter(|it| !it.is_control_plane);
    let local =
        |server: Option<&String>| context.endpoint.at(server?).filter(Endpoint::is_loopback);
    let of_kubelet = local(worker.and_then(|it| it.server.as_ref()));
    let needed = local(context.request.kube_proxy_server.as_ref()).or(of_kubelet.clone());
    let mut others = worker.map(|it| it.manifests.clone()).unwrap_or_default();
    if let Some(local) = needed.filter(|_| context.adopts(Part::Balancer)) {
        let is_served = is_served_by_the_site(context, local.port);
        let found = match worker {
            Some(worker) => find(context, worker, local.port)?.map(|pod| (worker, pod)),
            None => Err("no worker of the inventory's `nodes` could be read".into()),
        };
        if let Ok((_, pod)) = &found {
            others.retain(|path| *path != pod.manifest.path);
        }
        match found {
            _ if is_served? => {}
            Ok((worker, pod)) => {
                copy(context, worker, &pod, &local, adoption)?;
                let server = of_kubelet.map(|it| format!("https://{}", it.address()));
                adoption.settings.kubelet_server = server;
                adoption.settings.images = pod.images;
            }
            Err(why) => forward(&local, &context.endpoint, &why, adoption),
        }
    }
    if let Some(worker) = worker {
        let present = others.iter().map(|path| context.host.find(&remote(path)?, Follow::No));
        let lacking =
            Halt::all(present)?.into_iter().zip(others).filter(|(it, _)| it.entry.is_none());
        let lacking: Vec<String> = lacking.map(|(_, path)| path).collect();
        adoption.differences.extend((!lacking.is_empty()).then(|| {
            format!(
                "{} also runs the static pods in {}; copy those that the new node needs in a hook",
                worker.name,
                listed(&lacking)
            )
        }));
    }
    Ok(())
}

/// Whether the host already has something of its own on the port. What an earlier run set up, or a
/// kubelet runs, does not count, so that it is kept up to date.
fn is_served_by_the_site(context: &Context<'_>, port: u16) -> Result<bool, Halt> {
    let listening = format!(":{port:04X} [0-9A-F:]* 0A ");
    let test = sh! {
        "[ ! -e ", FORWARDER_UNIT, " ] && [ ! -e ", super::LAYOUT.kubelet_kubeconfig, " ] && grep -qs ",
        listening, " /proc/net/tcp /proc/net/tcp6",
    };
    Ok(context.host.query(test)?.succeeded())
}

/// Finds the worker's static pod that serves the port. The inner error says why none can be copied.
fn find(
    context: &Context<'_>,
    worker: &Reference,
    port: u16,
) -> Result<Result<StaticPod, String>, Halt> {
    let host = context.host;
    // It would hold the port against the static pod.
    if host.find(&remote(FORWARDER_UNIT)?, Follow::No)?.entry.is_some() {
        return Ok(Err(format!("the host already has {FORWARDER_UNIT}")));
    }
    let paths = worker.manifests.iter().filter(|path| is_plain(path));
    let manifests = Halt::all(paths.map(|path| worker.files(host, &[path])))?;
    let mut why = format!("{} has no static pod for that port", worker.name);
    for manifest in manifests {
        let pod = match manifest.map(|entries| entries.into_iter().next()) {
            Ok(Some(manifest)) => read(context, worker, manifest)?,
            Ok(None) => Ok(None),
            Err(why) => Err(why),
        };
        match pod {
            Ok(Some(pod)) if pod.words().any(|word| word == port.to_string()) => {
                return Ok(obstacle(context, worker, &pod)?.map_or(Ok(pod), Err));
            }
            Ok(_) => {}
            Err(cause) => why = format!("on {}, {cause}", worker.name),
        }
    }
    Ok(Err(why))
}

/// Reads a static pod with its configuration, unless it is outside the host's network.
fn read(
    context: &Context<'_>,
    worker: &Reference,
    manifest: Entry,
) -> Result<Result<Option<StaticPod>, String>, Halt> {
    let document = yaml::parse(&Source::new("a manifest", manifest.text().unwrap_or_default()));
    let pod = document.map(|it| it.to_value()).unwrap_or_default();
    if pod["spec"]["hostNetwork"] != true {
        return Ok(Ok(None));
    }
    let each = |list: &str, pointer: &str| -> Vec<&str> {
        let items = pod["spec"][list].as_array().into_iter().flatten();
        items.filter_map(|item| item.pointer(pointer).and_then(Value::as_str)).collect()
    };
    let is_config = |path: &&str| {
        is_plain(path)
            && CONFIG_ROOTS.iter().any(|root| path != root && is_within(path, root))
            && !HOSTS_OWN.iter().any(|own| is_within(path, own))
    };
    let mounts = each("volumes", "/hostPath/path").into_iter().map(|it| it.trim_end_matches('/'));
    let mounts: Vec<&str> = mounts.filter(is_config).collect();
    let files =
        if mounts.is_empty() { Ok(Vec::new()) } else { worker.files(context.host, &mounts)? };
    let images = [each("initContainers", "/image"), each("containers", "/image")].concat();
    let images = images.into_iter().filter(|it| ImageName::parse(it).is_ok()).map(str::to_owned);
    Ok(files.map(|files| Some(StaticPod { manifest, files, images: images.collect() })))
}

impl StaticPod {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().chain([&self.manifest]).filter_map(Entry::text)
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.texts()
            .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !".-".contains(c)))
    }
}

/// Says why the pod would not work on the new host, or would harm it.
fn obstacle(
    context: &Context<'_>,
    worker: &Reference,
    pod: &StaticPod,
) -> Result<Option<String>, Halt> {
    let names_the_worker = pod.words().any(|word| word == worker.name)
        || worker.interfaces.all().any(|address| match address.is_ipv4() {
            true => pod.words().any(|word| word == address.to_string()),
            false => pod.texts().any(|text| text.contains(&format!("[{address}]"))),
        });
    if names_the_worker {
        return Ok(Some(format!("the balancer of {} names that host itself", worker.name)));
    }
    let host = context.host;
    let files = pod.files.iter().filter_map(|it| Some((&it.path, it.content.as_ref()?)));
    let digests = files.map(|(path, content)| {
        let (_, present) = host.digest(&remote(path)?)?;
        Ok(present.is_some_and(|digest| digest != sha256(content)).then_some(path))
    });
    let (clashes, manifest) =
        (Halt::all(digests), host.find(&remote(&destination(context, pod))?, Follow::No));
    // With the manifest, the files are an older copy of the balancer's, and not another program's.
    let (clashes, is_balancers) = (clashes?, manifest?.entry.is_some());
    let clash = clashes.into_iter().flatten().find(|_| !is_balancers);
    Ok(clash.map(|path| format!("a copy of the balancer would replace this host's own {path}")))
}

fn destination(context: &Context<'_>, pod: &StaticPod) -> String {
    let folder = context.cluster_kubelet["staticPodPath"].as_str().filter(|path| is_plain(path));
    let name = pod.manifest.path.rsplit('/').next().unwrap_or_default();
    format!("{}/{name}", folder.unwrap_or("/etc/kubernetes/manifests"))
}

fn copy(
    context: &Context<'_>,
    worker: &Reference,
    pod: &StaticPod,
    local: &Endpoint,
    adoption: &mut Adoption,
) -> Result<(), Halt> {
    let host = context.host;
    let manifest = Entry { path: destination(context, pod), ..pod.manifest.clone() };
    let written = pod.files.iter().chain([&manifest]).map(|Entry { path, mode, content }| {
        let Some(content) = content else {
            let found = host.find(&remote(path)?, Follow::Yes)?;
            let wanted = Wanted::default().with_mode(*mode);
            return adoption.changes.directory(host, &found, &wanted).map(|()| None);
        };
        Ok(adoption.write(host, path, content, *mode)?.then(|| path.clone()))
    });
    let written: Vec<String> = Halt::all(written)?.into_iter().flatten().collect();
    if !written.is_empty() {
        adoption.lines.push(format!(
            "copy the API load balancer at {} from {}: {}",
            local.address(),
            worker.name,
            written.join(", ")
        ));
    }
    Ok(())
}

fn forward(local: &Endpoint, target: &Endpoint, why: &str, adoption: &mut Adoption) {
    let listener = match local.ip() {
        Some(address) if address.is_ipv6() => {
            format!("TCP6-LISTEN:{},bind=[{address}]", local.port)
        }
        Some(address) => format!("TCP4-LISTEN:{},bind={address}", local.port),
        None => format!("TCP4-LISTEN:{},bind=127.0.0.1", local.port),
    };
    let protocol = if target.ip().is_some_and(|it| it.is_ipv6()) { "TCP6" } else { "TCP" };
    let (local, target) = (local.address(), target.address());
    adoption.settings.forwarder = Some([listener, format!("{protocol}:{target}")]);
    adoption.warnings.push(format!(
        "the cluster's nodes reach the API at {local}, and no load balancer can be copied: {why}. \
         The node gets a forwarder to {target}, and depends on that one address"
    ));
}

//! `kube_control_plane_files`: copies to a new control-plane host what kubeadm does not.
//!
//! The files may be keys. They pass through no variable, and no plan shows their content.

use std::collections::BTreeSet;
use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::super::reference::files::{is_plain, is_within};
use super::existing::{ExistingHost, certificates_folder};
use super::state::{CERTIFICATES, ETCD_CERTIFICATES, KUBECONFIGS, KUBERNETES};
use super::{MANIFESTS, patches};
use crate::host::files::{Content, Follow, RemotePath};
use crate::host::{Halt, Site, View};
use crate::kube::modules::{NAME, node_name};
use crate::kube::static_pods::{StaticPod, StaticPods, split_flag};
use crate::limits::{self, CONTROL_PLANE_FILE_BYTES, CONTROL_PLANE_FILES};
use crate::modules::files::{Changes, Wanted, Writer};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::remote::Script;
use crate::sh;

pub const KUBE_CONTROL_PLANE_FILES: Module = Module {
    names: &["kube_control_plane_files"],
    about: "Copy from a control-plane host the files that its static pods use, or kube-vip's manifest",
    params: &[
        NAME,
        Param::optional(&["paths"], Type::List)
            .about("More files and directories to copy, if that host has them."),
        Param::optional(&["kube_vip_address"], Type::Line)
            .checked(formats::addresses)
            .about("Copy only kube-vip's manifest, for a host that has joined with this address."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["paths"]),
    build,
};

/// What is below these belongs to each host, even if a pod mounts it.
const HOSTS_OWN: [&str; 17] = [
    "/dev",
    "/proc",
    "/run",
    "/sys",
    "/var/log",
    "/var/run",
    "/etc/ca-certificates",
    "/etc/hosts",
    "/etc/localtime",
    "/etc/pki",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/timezone",
    "/usr/lib",
    "/usr/libexec",
    "/usr/local/share/ca-certificates",
    "/usr/share",
];
/// These are below `/etc/kubernetes`, and set up the host's own kubelet.
const KUBELETS_OWN: [&str; 8] = [
    "manifests",
    "stopped-manifests",
    "tmp",
    "kubelet.conf",
    "bootstrap-kubelet.conf",
    "kubelet.env",
    "kubelet-config.yaml",
    "kubeadm-config.yaml",
];
/// These flags name what a program writes.
const OUTPUT_FLAGS: [&str; 7] = [
    "audit-log-path",
    "cert-dir",
    "data-dir",
    "flex-volume-plugin-dir",
    "log-file",
    "log-outputs",
    "wal-dir",
];

struct Files {
    name: String,
    paths: Vec<String>,
    kube_vip_address: Option<IpAddr>,
}

fn build(args: &Args<'_>) -> Built {
    let paths = args.list("paths").unwrap_or_default();
    let paths = Vec::from_iter(paths.iter().map(|path| path.trim_end_matches('/').to_owned()));
    if let Some(path) = paths.iter().find(|path| !is_plain(path)) {
        return Err(args.error("paths", format!("`{path}` is not a plain absolute path")).into());
    }
    let kube_vip_address = args.text("kube_vip_address").and_then(|text| text.parse().ok());
    Work::on_host(Files { name: node_name(args)?, paths, kube_vip_address })
}

impl Resource for Files {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let existing = ExistingHost::read(host)?;
        let Some(address) = self.kube_vip_address else {
            return copy(host, &existing, &self.paths);
        };
        let Some(pod) = existing.pods.kube_vip() else {
            return Ok(Decision::unchanged(format!("{} does not run kube-vip", existing.name)));
        };
        let path = remote(&format!("{MANIFESTS}/{}", pod.file_name()))?;
        let text = patches::kube_vip(pod, &existing, &self.name, address);
        let mut changes = Changes::default();
        Writer::creating(0o600).put_into(&mut changes, host, &path, text.into())?;
        Ok(without_content(changes, &existing, &[path.as_str()]))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

fn remote(path: &str) -> Result<RemotePath, Halt> {
    RemotePath::parse(path).map_err(Halt::Refuse)
}

fn without_content(changes: Changes, existing: &ExistingHost, paths: &[&str]) -> Decision {
    let mut decision = changes.decide(format!("it has what the pods of {} use", existing.name));
    decision.diffs.clear();
    if !decision.actions.is_empty() {
        decision.summary = format!("copy from {}: {}", existing.name, paths.join(", "));
    }
    decision
}

/// A file or directory of the existing host.
struct Listed {
    path: String,
    wanted: Wanted,
    /// It is `None` for a directory.
    size: Option<usize>,
}

/// Decides what the host lacks of the existing host's files.
pub(super) fn copy(
    host: &View<'_>,
    existing: &ExistingHost,
    more: &[String],
) -> Result<Decision, Halt> {
    let listed = Selection::of(existing, more).list(host, existing)?;
    let contents = Halt::all(listed.iter().map(|it| content(host, existing, it)))?;
    let mut changes = Changes::default();
    let written = listed.iter().zip(contents).map(|(Listed { path, wanted, .. }, content)| {
        let Some(content) = content else {
            let found = host.find(&remote(path)?, Follow::Yes)?;
            changes.directory(host, &found, wanted)?;
            return Ok(found.entry.is_none().then(|| format!("{path}/")));
        };
        let (found, digest) = host.digest(&remote(path)?)?;
        let is_same = digest == Some(content.digest());
        if !is_same {
            let writer = Writer { wanted: wanted.clone(), ..Writer::default() }.with_parents();
            writer.put_into(&mut changes, host, &remote(path)?, content)?;
        }
        let note = if found.entry.is_some() { " (replacing the host's own)" } else { "" };
        Ok((!is_same).then(|| format!("{path}{note}")))
    });
    let written: Vec<String> = Halt::all(written)?.into_iter().flatten().collect();
    // A directory goes without saying if a file in it is named.
    let is_implied = |it: &&String| {
        written.iter().any(|other| other != *it && other.starts_with(*it) && it.ends_with('/'))
    };
    let named = Vec::from_iter(written.iter().filter(|it| !is_implied(it)).map(String::as_str));
    Ok(without_content(changes, existing, &named))
}

/// Returns the files that the host must get before it starts an API server. A hook may have given it
/// its own version of any file, except of the keys with which Secrets are encrypted.
pub(super) fn lacking(host: &View<'_>, existing: &ExistingHost) -> Result<Vec<String>, Halt> {
    let keys = existing.api_server.path_of("encryption-provider-config");
    let lacks = |file: Listed| {
        let (found, digest) = host.digest(&remote(&file.path)?)?;
        let differs = keys.as_ref() == Some(&file.path)
            && digest != content(host, existing, &file)?.map(|it| it.digest());
        Ok((found.entry.is_none() || differs).then_some(file.path))
    };
    let listed = Selection::of(existing, &[]).list(host, existing)?;
    let is_listed = |path: &String| listed.iter().any(|file| file.path == *path);
    if let Some(path) = keys.as_ref().filter(|path| !is_listed(path)) {
        return Err(Halt::Refuse(format!(
            "{path}, with which {} decrypts Secrets, cannot be read there",
            existing.name
        )));
    }
    Ok(Halt::all(listed.into_iter().map(lacks))?.into_iter().flatten().collect())
}

fn content(
    host: &View<'_>,
    existing: &ExistingHost,
    file: &Listed,
) -> Result<Option<Content>, Halt> {
    let Some(size) = file.size else { return Ok(None) };
    let cannot = |why| Halt::Refuse(format!("{} on {} {why}", file.path, existing.name));
    if size > CONTROL_PLANE_FILE_BYTES {
        let limit = limits::size(CONTROL_PLANE_FILE_BYTES);
        return Err(cannot(format!(
            "is larger than {limit}, which is the most that enlist copies; if no static pod uses it, move it out of their directories"
        )));
    }
    let reply = host.query_at(Site::Gateway, sh!("base64 <", file.path))?;
    let text: String = reply.text().split_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(text).ok().filter(|_| reply.succeeded());
    Ok(Some(Content::Bytes(bytes.ok_or_else(|| cannot("cannot be read".into()))?.into())))
}

/// Which paths of the existing host a new one gets.
#[derive(Default)]
struct Selection {
    /// These are copied with what is below them.
    trees: BTreeSet<String>,
    /// These are only created, since a pod does not start without them.
    folders: BTreeSet<String>,
    /// What kubeadm or a program makes for each host, with what is below it.
    made: Vec<String>,
    /// The directories of the certificates, in which people also keep keys that no pod uses.
    key_folders: Vec<String>,
    /// The logs, whose older parts lie beside them.
    outputs: Vec<String>,
}

impl Selection {
    fn of(existing: &ExistingHost, more: &[String]) -> Self {
        let mut selection = Self { trees: more.iter().cloned().collect(), ..Self::default() };
        // kubespray makes `pki` a link to the certificates' directory.
        for folder in [certificates_folder(Some(&existing.api_server)), format!("{KUBERNETES}/pki")]
        {
            let names = CERTIFICATES.iter().chain(&ETCD_CERTIFICATES);
            selection.made.extend(names.map(|name| format!("{folder}/{name}")));
            selection.key_folders.push(folder);
        }
        let names = KUBECONFIGS.iter().chain(&KUBELETS_OWN);
        selection.made.extend(names.map(|name| format!("{KUBERNETES}/{name}")));
        existing.copied_pods().for_each(|pod| selection.add(pod));
        let Self { trees, made, outputs, .. } = &mut selection;
        trees.retain(|path| !made.iter().chain(&*outputs).any(|it| is_within(path, it)));
        selection
    }

    fn add(&mut self, pod: &StaticPod) {
        let command = pod.command();
        for (flag, value) in command.iter().filter_map(|word| split_flag(word)) {
            let paths = value.split([',', ':']).filter_map(|path| pod.on_host(path));
            let paths = paths.filter(|path| is_plain(path));
            match OUTPUT_FLAGS.contains(&flag) {
                true => self.outputs.extend(paths),
                false => self.trees.extend(paths),
            }
        }
        for mount in pod.mounts().into_iter().filter(|mount| is_plain(mount.host_path)) {
            if !HOSTS_OWN
                .iter()
                .any(|own| is_within(mount.host_path, own) || is_within(own, mount.host_path))
            {
                self.trees.insert(mount.host_path.into());
            }
            if mount.kind == "Directory" {
                self.folders.insert(mount.host_path.into());
            }
        }
    }

    fn includes(&self, path: &str) -> bool {
        // A rotated `audit.log` is called `audit-TIME.log`, `audit.log.1` or `audit.log.gz`.
        let is_rotated = |log: &String| {
            let (stem, ending) =
                log.rsplit_once('.').filter(|(_, it)| !it.contains('/')).unwrap_or((log, ""));
            let rest = path.strip_prefix(stem).filter(|rest| rest.starts_with(['-', '.']));
            path.starts_with(log.as_str())
                || rest.is_some_and(|rest| {
                    rest.contains(&format!(".{ending}"))
                        && rest.contains(|c: char| c.is_ascii_digit())
                })
        };
        // Old keys lie around as `apiserver.key.old` and the like.
        let is_backup = |made: &String| {
            path.strip_prefix(made.as_str()).is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        };
        self.trees.contains(path)
            || !self.made.iter().chain(&self.outputs).any(|it| is_within(path, it))
                && !self.outputs.iter().any(is_rotated)
                && !self.made.iter().any(is_backup)
                && !path.ends_with('~')
    }

    /// Whether a path is selected only because the certificates' directory is mounted.
    fn is_beside_the_keys(&self, path: &str) -> bool {
        self.key_folders.iter().any(|folder| {
            let is_named = |tree: &String| is_within(path, tree) && !is_within(folder, tree);
            is_within(path, folder) && !self.trees.iter().any(is_named)
        })
    }

    /// Drops those files, unless another one mentions them, as a webhook's kubeconfig does its key.
    fn drop_unused_keys(&self, host: &View<'_>, listed: &mut Vec<Listed>) -> Result<(), Halt> {
        fn name(path: &str) -> &str {
            path.rsplit('/').next().unwrap_or(path)
        }
        let files = listed.iter().filter(|it| it.size.is_some()).map(|it| it.path.as_str());
        let (mut doubtful, mut used): (Vec<_>, Vec<_>) =
            files.partition(|it| self.is_beside_the_keys(it));
        while !doubtful.is_empty() && !used.is_empty() {
            let patterns = doubtful.iter().flat_map(|path| ["-e", name(path)]);
            let search =
                sh!("grep -ohwF ", Script::words(patterns), " -- ", Script::words(&used), " || :");
            let mentioned = host.query_at(Site::Gateway, search)?.text();
            (used, doubtful) =
                doubtful.into_iter().partition(|path| mentioned.lines().any(|it| it == name(path)));
        }
        let unused = BTreeSet::from_iter(doubtful.into_iter().map(str::to_owned));
        listed.retain(|it| !unused.contains(&it.path));
        Ok(())
    }

    /// Lists the paths that exist, parents first.
    fn list(&self, host: &View<'_>, existing: &ExistingHost) -> Result<Vec<Listed>, Halt> {
        let script = sh! {
            "for tree in ", Script::words(&self.trees), "; do find -L \"$tree\" ",
            r"\( -type f -o -type d \) -exec stat -L -c '%a:%u:%g:%s:%F:%n' {} + 2>/dev/null; done | head -n 20000",
        };
        let text = host.query_at(Site::Gateway, script)?.text();
        let parse = |line: &str| {
            let [mode, owner, group, size, kind, path] =
                line.splitn(6, ':').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let is_asked = is_plain(path) && self.trees.iter().any(|tree| is_within(path, tree));
            let (mode, size) = (u32::from_str_radix(mode, 8).ok()? & 0o777, size.parse().ok()?);
            // A pod runs as a number, whatever name each host has for it.
            let mut wanted = Wanted::default().with_mode(mode);
            (wanted.owner, wanted.group) = (Some(owner.into()), Some(group.into()));
            (is_asked && self.includes(path)).then(|| Listed {
                path: path.into(),
                wanted,
                size: (kind != "directory").then_some(size),
            })
        };
        let mut listed: Vec<Listed> = text.lines().filter_map(parse).collect();
        self.drop_unused_keys(host, &mut listed)?;
        // A directory with nothing to copy is kubeadm's, or the kubelet creates it.
        let files: Vec<String> =
            listed.iter().filter(|it| it.size.is_some()).map(|it| it.path.clone()).collect();
        listed.retain(|it| files.iter().any(|file| is_within(file, &it.path)));
        listed.extend(self.folders.iter().map(|path| Listed {
            path: path.clone(),
            wanted: Wanted::default().with_mode(0o755),
            size: None,
        }));
        listed.sort_by(|left, right| left.path.cmp(&right.path));
        listed.dedup_by(|left, right| left.path == right.path);
        if listed.len() > CONTROL_PLANE_FILES {
            return Err(Halt::Refuse(format!(
                "the static pods of {} mount more than {CONTROL_PLANE_FILES} files, such as {}; move away those that they do not use",
                existing.name,
                listed.get(CONTROL_PLANE_FILES).map_or("", |it| &it.path)
            )));
        }
        Ok(listed)
    }
}

/// Returns the sockets of the KMS plugins that the API server decrypts with, if the host neither has
/// them nor a static pod that could serve them.
pub(super) fn missing_kms_sockets(
    host: &View<'_>,
    existing: &ExistingHost,
) -> Result<Vec<String>, Halt> {
    let pod = &existing.api_server;
    let Some(path) = pod.path_of("encryption-provider-config") else { return Ok(Vec::new()) };
    let sockets = host.query_at(Site::Gateway, sh!("grep -o 'unix://[^\"'\\'' ,}]*' ", path));
    let (own_pods, sockets) = (StaticPods::read(host, Site::Host), sockets?.text());
    let own_pods = own_pods?;
    let sockets = sockets.lines().filter_map(|url| pod.on_host(url.strip_prefix("unix://")?));
    let missing = sockets.map(|socket| {
        let mut mounts = own_pods.all.iter().flat_map(StaticPod::mounts);
        let is_served = mounts.any(|mount| is_within(&socket, mount.host_path))
            || host.find(&remote(&socket)?, Follow::Yes)?.entry.is_some();
        Ok((!is_served).then_some(socket))
    });
    Ok(Halt::all(missing)?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sites_files_are_copied_and_those_of_the_host_are_not() {
        let flags = [
            "--tls-private-key-file=/etc/kubernetes/pki/apiserver.key",
            "--oidc-ca-file=/etc/ssl/certs/oidc.pem",
            "--audit-log-path=/srv/audit/audit.log",
        ];
        let mounts = ["/etc/kubernetes", "/etc/ssl/certs", "/srv/audit", "/var/log/api", "/etc"];
        let etcd = ("etcd", &["--data-dir=/srv/etcd"][..], &["/srv/etcd"][..]);
        let existing = ExistingHost::example(&[("kube-apiserver", &flags, &mounts), etcd]);
        let selection = Selection::of(&existing, &[]);
        let trees = ["/etc/kubernetes", "/etc/ssl/certs/oidc.pem", "/srv/audit"];
        assert_eq!(Vec::from_iter(&selection.trees), trees);
        for path in ["/etc/kubernetes/pki/encryption.yaml", "/srv/audit/audit-policy.yaml"] {
            assert!(selection.includes(path), "{path}");
        }
        for path in [
            "/etc/kubernetes/pki/ca.key",
            "/etc/kubernetes/pki/apiserver.key.old",
            "/etc/kubernetes/pki/etcd/peer.key",
            "/etc/kubernetes/manifests/etcd.yaml",
            "/etc/kubernetes/admin.conf",
            "/etc/kubernetes/kubelet.conf",
            "/srv/audit/audit.log",
            "/srv/audit/audit-2026-01-01T00-00-00.000.log.gz",
            "/srv/audit/audit.log.1",
            "/srv/audit/audit.log.gz",
        ] {
            assert!(!selection.includes(path), "{path}");
        }
    }
}

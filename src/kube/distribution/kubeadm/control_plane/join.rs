//! What `kube_join` does in addition for a control-plane host.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::check::{data_folder_entries, etcd_findings};
use super::existing::ExistingHost;
use super::patches::{self, Patch};
use super::{MANIFESTS, STOPPED_MANIFESTS, UNFINISHED_JOIN, files, ports, refusal, require_etcd};
use crate::host::tcp::listens_on;
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;
use crate::kube::etcd::{CLIENT_PORT, Client, PEER_PORT};
use crate::kube::version::Version;
use crate::remote::Script;
use crate::sh;

const PATCHES: &str = "/run/enlist-join/patches";

#[derive(Debug, Clone)]
pub struct ControlPlaneJoin {
    address: SocketAddr,
    patches: Vec<Patch>,
    /// The site's own patches, of which those for the kubelet still have to be applied.
    site_patches: Option<String>,
    /// The client for a stacked etcd, and an existing member's URL.
    etcd: Option<(Client, String)>,
    /// The checks of kubeadm's that would refuse a disk of etcd's own.
    pub ignored_checks: Vec<String>,
    pub summary: String,
}

impl ControlPlaneJoin {
    pub const KEY: &'static str = "@KEY@";

    pub fn decide(
        host: &View<'_>,
        address: IpAddr,
        site_patches: Option<&str>,
        version: Version,
    ) -> Result<Self, Halt> {
        let existing = ExistingHost::read(host)?;
        if !host.round.planning {
            check_again(host, &existing, address, version)?;
        }
        let etcd = existing.has_stacked_etcd().then(|| {
            let url = format!("https://{}", SocketAddr::new(existing.address, CLIENT_PORT));
            (Client::of(&existing.api_server), url)
        });
        let role =
            if etcd.is_some() { "an API server and an etcd member" } else { "an API server" };
        let data =
            data_folder_entries(host, &existing)?.filter(|(_, names)| *names == ["lost+found"]);
        let check = |(folder, _): (String, _)| format!("DirAvailable-{}", folder.replace('/', "-"));
        Ok(Self {
            address: SocketAddr::new(address, existing.port),
            patches: patches::for_host(&existing, address).map_err(Halt::Refuse)?,
            site_patches: site_patches.map(str::to_owned),
            etcd,
            ignored_checks: Vec::from_iter(data.map(check)),
            summary: format!("{role} at {address}, set up like those of {}", existing.name),
        })
    }

    /// Adds its part to a `JoinConfiguration`, with [`Self::KEY`] last.
    pub fn configure(&self, configuration: &mut Value) {
        let local =
            json!({ "advertiseAddress": self.address.ip(), "bindPort": self.address.port() });
        configuration["patches"] = json!({ "directory": PATCHES });
        configuration["controlPlane"] =
            json!({ "localAPIEndpoint": local, "certificateKey": Self::KEY });
    }

    /// Returns the script that runs just before kubeadm.
    pub fn prepare(&self) -> Script {
        let mut script = sh!("mkdir ", PATCHES, "\n");
        for (name, content) in &self.patches {
            script.line(sh!("printf %s ", content, " >", format!("{PATCHES}/{name}")));
        }
        if let Some(folder) = &self.site_patches {
            script.line(sh! {
                "for file in ", folder, "/kubeletconfiguration*; do [ ! -f \"$file\" ] || cp \"$file\" ",
                PATCHES, "; done",
            });
        }
        sh!(
            script,
            "mkdir -p ",
            MANIFESTS,
            "; dd if=/dev/null of=",
            UNFINISHED_JOIN,
            " conv=fsync 2>/dev/null\n"
        )
    }

    /// Returns the script that follows kubeadm, whose exit status is in `$status`.
    ///
    /// A failed join is undone here, so that this happens even if the controller is gone. The new
    /// member may be a voter that the quorum depends on, so it is stopped only once it is removed.
    pub fn conclude(&self, node: &str) -> Script {
        const REMOVE_MEMBER: &str = r#"remove_member() { for try in 1 2 3 4 5 6 7 8; do
if list=$(etcd_post "$url" /v3/cluster/member/list '{}'); then
id=$(printf %s "$list" | tr '{' '\n' | grep -F "\"$peer\"" | sed -n 's/.*"ID": *"\([0-9]*\)".*/\1/p')
[ -n "$id" ] && ! etcd_change "$url" /v3/cluster/member/remove "{\"ID\": \"$id\"}" || return 0
fi; sleep 3; done; return 1; }
"#;
        const UNDO: &str = r#"for log in /var/log/pods/kube-system_etcd-*/* /var/log/pods/kube-system_kube-apiserver-*/*; do
last=$(ls -t "$log"/*.log 2>/dev/null | head -n 1)
[ -z "$last" ] || echo "${log##*/} said: $({ grep -m 1 -E '"level":"(fatal|panic)"| Error: ' "$last" || tail -n 1 "$last"; } |
cut -d ' ' -f 4- | cut -c 1-400)"; done
if [ ! -e "$manifests/kube-apiserver.yaml" ] || remove_member >/dev/null 2>&1; then mkdir -p "$stopped"
for name in kube-apiserver kube-controller-manager kube-scheduler etcd; do
[ ! -e "$manifests/$name.yaml" ] || mv "$manifests/$name.yaml" "$stopped"; done
for try in $(seq 45); do is_serving || break; sleep 1; done
systemctl disable --now kubelet >/dev/null 2>&1; delete_node >/dev/null 2>&1
echo 'The join was undone, so the cluster is as it was.'
else echo "The new etcd member could not be removed, so it was left running. The next run removes it."; fi
"#;
        let remove_member = match &self.etcd {
            Some((client, url)) => sh! {
                client.functions(), "url=", url, " peer=",
                format!("https://{}", SocketAddr::new(self.address.ip(), PEER_PORT)), "\n",
                Script::from_code(REMOVE_MEMBER),
            },
            None => sh!("remove_member() { :; }\n"),
        };
        sh! {
            "if [ $status = 0 ]; then rm ", UNFINISHED_JOIN, "; sync ", MANIFESTS, "/..; else\n",
            // kubeadm logs each of its hundreds of retries.
            "sed -i '/\"logger\":\"etcd-client\"/d' $folder/log || :; (set +e\n",
            "manifests=", MANIFESTS, " stopped=", STOPPED_MANIFESTS, "\n", remove_member,
            "is_serving() { ", listens_on(self.address.port()), "; }\n",
            "delete_node() { ", kubectl(["delete", "node", node, "--ignore-not-found"]), "; }\n",
            Script::from_code(UNDO), ") >>$folder/log 2>&1 || :; fi\n",
        }
    }
}

/// Minutes have passed since preflight, and a hook may have changed anything.
fn check_again(
    host: &View<'_>,
    existing: &ExistingHost,
    address: IpAddr,
    version: Version,
) -> Result<(), Halt> {
    let (etcd, copies, sockets) = (
        require_etcd(host),
        files::lacking(host, existing),
        files::missing_kms_sockets(host, existing),
    );
    let kubeadm = host.query(sh!("kubeadm version --output short; command -v kubeadm"));
    let mut findings = ports::closed_inbound(host, existing, address, false)?;
    findings.extend(etcd_findings(host, &etcd?, &|_| false)?);
    findings.extend(copies?.into_iter().map(|path| {
        format!("its API server needs {path} as {} has it; run the scale-up again, and let no hook change it", existing.name)
    }));
    findings.extend(sockets?.into_iter().map(|socket| {
        format!("its API server could not read Secrets without the KMS plugin at {socket}; install that in the hook `before-join`")
    }));
    let kubeadm = kubeadm?.text();
    if let [own, path] = kubeadm.lines().collect::<Vec<_>>()[..]
        && Version::parse(own) != Some(version)
    {
        findings
            .push(format!("its {path} is {own}, and the cluster runs {version}; remove that file"));
    }
    match findings.is_empty() {
        true => Ok(()),
        false => Err(refusal("this host cannot join the control plane now", &findings)),
    }
}

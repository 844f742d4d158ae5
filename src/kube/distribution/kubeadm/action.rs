//! `kubeadm join`, with the token on stdin and then in a private folder in memory, and the approval of
//! a serving certificate that may follow it.

use serde::Serialize;

use super::control_plane::{CertificateKey, ControlPlaneJoin};
use super::{LAYOUT, kubelet_flags};
use crate::host::journal::record::{Details, Record};
use crate::host::{Effect, Footprint, Input, Intent, Plugin, Site};
use crate::kube::actions::{kubectl, kubelet_log};
use crate::kube::join_token::JoinToken;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize)]
pub struct KubeadmJoin {
    pub node: String,
    pub endpoint: String,
    /// A `JoinConfiguration` that reads [`Self::DISCOVERY_FILE`].
    #[serde(skip)]
    pub configuration: String,
    /// A kubeconfig with [`Self::TOKEN`] where the token belongs.
    #[serde(skip)]
    pub discovery: String,
    /// The address of a load balancer that runs as a static pod, and so cannot serve the join itself.
    #[serde(skip)]
    pub kubelet_server: Option<String>,
    /// The record of the kubelet's flags, from which `enlist sync` tells whose each one is.
    #[serde(skip)]
    pub flags_record: String,
    #[serde(skip)]
    pub control_plane: Option<ControlPlaneJoin>,
}

impl KubeadmJoin {
    pub const DISCOVERY_FILE: &'static str = "/run/enlist-join/discovery.conf";
    pub const TOKEN: &'static str = "@TOKEN@";
}

impl Plugin for KubeadmJoin {
    fn kind(&self) -> &'static str {
        "kubeadm_join"
    }

    /// The discovery file has the cluster's address and CA, so the approval is for one cluster.
    fn intents(&self) -> Vec<Intent> {
        let verb = if self.control_plane.is_some() { "join the control plane" } else { "join" };
        vec![vec![verb.into(), self.node.clone(), self.discovery.clone()]]
    }

    fn uses_the_proxy(&self) -> bool {
        true
    }

    fn written_folders(&self) -> &'static [&'static str] {
        &["/etc/kubernetes/", "/var/lib/kubelet/"]
    }
}

impl Effect for KubeadmJoin {
    fn describe(&self) -> String {
        let flag = if self.control_plane.is_some() { " --control-plane" } else { "" };
        format!("kubeadm join {}{flag}", self.endpoint)
    }

    /// kubeadm writes to a file and not to the channel, so that a lost connection cannot cut
    /// a join short.
    fn script(&self) -> Script {
        let (head, tail) = self.discovery.rsplit_once(Self::TOKEN).unwrap_or_default();
        let switch = self.kubelet_server.as_ref().map(|address| {
            sh! {
                "if [ $status = 0 ]; then sed -i ", format!(r"s|^\( *server:\).*|\1 https://{address}|"), " ",
                LAYOUT.kubelet_kubeconfig, "; systemctl restart kubelet; fi\n",
            }
        });
        let (configure, conclude) = match &self.control_plane {
            None => (sh!("printf %s ", self.configuration, " >$folder/join.json\n"), sh!("")),
            Some(join) => {
                let (head, tail) =
                    self.configuration.rsplit_once(ControlPlaneJoin::KEY).unwrap_or_default();
                let write = sh!(
                    "read -r key; printf %s ",
                    head,
                    " \"$key\" ",
                    tail,
                    " >$folder/join.json\n"
                );
                (sh!(write, join.prepare()), join.conclude(&self.node))
            }
        };
        sh! {
            "set -e; read -r token; folder=/run/enlist-join\n",
            "trap 'rm -rf $folder' EXIT; trap 'exit 143' TERM; rm -rf $folder; mkdir -m 700 $folder\n",
            "printf %s ", head, " \"$token\" ", tail, " >", Self::DISCOVERY_FILE, "\n",
            configure,
            "status=0; kubeadm join --config $folder/join.json >$folder/log 2>&1 || status=$?\n",
            "[ $status != 0 ] || (umask 077; printf %s ", self.flags_record, " >", kubelet_flags::RECORD, ") || :\n",
            switch.unwrap_or_default(), conclude,
            "[ $status != 0 ] || exit 0\n",
            "cat $folder/log >&2\n",
            "{ ", kubelet_log(),
            "; } | grep -B 1 'ain process exited' | tail -n 2 >&2; exit $status",
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::KubeadmJoin(Details::of(self)))
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    fn input(&self) -> Option<Input> {
        Some(Input::Credentials(match self.control_plane {
            Some(_) => &[&JoinToken, &CertificateKey],
            None => &[&JoinToken],
        }))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct ApproveCsr {
    pub name: String,
}

impl Plugin for ApproveCsr {
    fn kind(&self) -> &'static str {
        "approve_csr"
    }
}

impl Effect for ApproveCsr {
    fn describe(&self) -> String {
        format!("kubectl certificate approve {}", self.name)
    }

    fn script(&self) -> Script {
        kubectl(["certificate", "approve", "--", &self.name])
    }

    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }

    fn site(&self) -> Site {
        Site::Gateway
    }
}

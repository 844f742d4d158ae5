//! Ends the pods of a node whose kubelet is stopped, and runs `kubeadm reset`.

use crate::host::journal::Record;
use crate::host::wipe::MOUNT_FUNCTIONS;
use crate::host::{Concern, Effect, Footprint, Plugin};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum Reset {
    /// What is mounted below these folders.
    Unmount(Vec<String>),
    Kubeadm,
    /// Those that kubeadm leaves when it has no `crictl`, and all on OKD.
    Containers,
    Links(Vec<String>),
}

const CONTAINER_FUNCTIONS: &str = include_str!("containers.sh");

const REMOVE_CONTAINERS: &str = r#"for id in $(in_containerd); do
ctr -n k8s.io tasks delete --force "$id" >/dev/null 2>&1; ctr -n k8s.io containers delete "$id"; done
for id in $(in_docker); do docker rm -f "$id" >/dev/null; done
[ -z "$(in_containerd; in_docker)" ] || { echo 'some containers of pods are left' >&2; exit 1; }"#;

/// Left to itself, kubeadm gives up between two sockets.
const FIND_SOCKET: &str = r#"socket=$(cat /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml 2>/dev/null |
sed -n 's|.*\(unix://[^ "]*\).*|\1|p' | head -n 1)
"#;

/// kubeadm is wanted for ending the pods through the runtime, which releases their networks. It
/// also empties these folders, whoever's files they hold. So it runs in a mount namespace of its
/// own, in which they are covered by empty ones.
const KUBEADM: &str = r#"mount --make-rslave / || exit
for folder in /etc/kubernetes /var/lib/kubelet /var/lib/cni /var/lib/dockershim /var/lib/etcd /var/run/kubernetes; do
[ -d "$folder" ] || continue
unmount_below "$folder"; mount -n -t tmpfs enlist "$folder/" || exit; done
exec kubeadm reset --force --skip-phases remove-etcd-member --cri-socket "$1" >&2"#;

impl Reset {
    /// The join script's `clear` uses them too.
    pub const FUNCTIONS: &'static str = CONTAINER_FUNCTIONS;

    /// Prints the name of each container that is not a pod's.
    pub fn foreign_containers() -> Script {
        sh!(Script::from_code(CONTAINER_FUNCTIONS), "foreign_containers")
    }

    /// Prints a line for each thing that this step would take away.
    pub fn query(&self) -> Script {
        match self {
            Self::Unmount(folders) => each_folder(folders, "mounts_below"),
            Self::Kubeadm => sh!(
                "command -v kubeadm >/dev/null && command -v unshare >/dev/null || exit 0\n",
                "ls -d /etc/kubernetes/*kubelet.conf /etc/kubernetes/pki/ca.crt /var/lib/kubelet/config.yaml"
            ),
            Self::Containers => {
                sh!(Script::from_code(CONTAINER_FUNCTIONS), "in_containerd; in_docker")
            }
            Self::Links(names) => each_link(names, "echo"),
        }
    }
}

fn each_folder(folders: &[String], function: &str) -> Script {
    sh! {
        Script::from_code(MOUNT_FUNCTIONS), "for folder in ", Script::words(folders), "; do ",
        function, " \"$folder\"; done",
    }
}

fn each_link(names: &[String], command: &'static str) -> Script {
    sh! {
        "for link in ", Script::words(names),
        "; do ! ip link show dev \"$link\" >/dev/null 2>&1 || ", Script::from_code(command),
        " \"$link\" || exit; done",
    }
}

impl Plugin for Reset {
    fn kind(&self) -> &'static str {
        "reset"
    }

    fn concern(&self) -> Option<Concern> {
        Some(Concern::Removal)
    }
}

impl Effect for Reset {
    fn describe(&self) -> String {
        match self {
            Self::Unmount(_) => "unmount the pods' volumes".into(),
            Self::Kubeadm => "kubeadm reset, which is kept from deleting any file".into(),
            Self::Containers => "remove the pods' containers".into(),
            Self::Links(_) => "delete the pod network's links".into(),
        }
    }

    fn script(&self) -> Script {
        match self {
            Self::Unmount(folders) => each_folder(folders, "unmount_below"),
            Self::Kubeadm => sh! {
                Script::from_code(FIND_SOCKET), "exec unshare -m sh -c ",
                format!("{MOUNT_FUNCTIONS}{KUBEADM}"),
                " sh \"${socket:-unix:///run/containerd/containerd.sock}\"",
            },
            Self::Containers => {
                sh!(Script::from_code(CONTAINER_FUNCTIONS), Script::from_code(REMOVE_CONTAINERS))
            }
            Self::Links(names) => each_link(names, "ip link delete dev"),
        }
    }

    /// It undoes changes, so there is nothing to undo in turn.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }
}

//! The steps that remove the pods of a node whose kubelet is stopped.

use crate::host::journal::Record;
use crate::host::wipe::MOUNT_FUNCTIONS;
use crate::host::{Concern, Effect, Footprint, Plugin};
use crate::kube::distribution::ResetCommand;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum Reset {
    /// Unmounts everything below these folders.
    Unmount(Vec<String>),
    /// Removes the containers that the distribution's own command has left, if it has one.
    Containers,
    /// Deletes the network interfaces with these names.
    Links(Vec<String>),
    Command(&'static ResetCommand),
}

const CONTAINER_FUNCTIONS: &str = include_str!("containers.sh");

const REMOVE_CONTAINERS: &str = r#"for id in $(in_containerd); do
ctr -n k8s.io tasks delete --force "$id" >/dev/null 2>&1; ctr -n k8s.io containers delete "$id"; done
for id in $(in_docker); do docker rm -f "$id" >/dev/null; done
[ -z "$(in_containerd; in_docker)" ] || { echo 'some containers of pods are left' >&2; exit 1; }"#;

impl Reset {
    /// The join script's `clear` uses them too.
    pub const FUNCTIONS: &'static str = CONTAINER_FUNCTIONS;

    /// Prints the name of each container that is not a pod's.
    pub fn foreign_containers() -> Script {
        sh!(Script::from_code(CONTAINER_FUNCTIONS), "foreign_containers")
    }

    /// Prints a line for each thing that this step would remove.
    pub fn query(&self) -> Script {
        match self {
            Self::Unmount(folders) => each_folder(folders, "mounts_below"),
            Self::Command(command) => (command.query)(),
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
            Self::Command(command) => command.description.into(),
            Self::Containers => "remove the pods' containers".into(),
            Self::Links(_) => "delete the pod network's interfaces".into(),
        }
    }

    fn script(&self) -> Script {
        match self {
            Self::Unmount(folders) => each_folder(folders, "unmount_below"),
            Self::Command(command) => (command.script)(),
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

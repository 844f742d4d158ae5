//! Lists, pulls and imports the container images on a host.

mod action;
mod cri;
mod listing;
mod name;

use serde::Serialize;

pub use action::{ImageAction, ImageOp};
pub use listing::Listing;
pub use name::ImageName;

use super::units::UnitName;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Containerd,
    Crio,
    Docker,
}

impl Runtime {
    pub const NAMES: &[&str] = &["containerd", "crio", "docker"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::Containerd, Self::Crio, Self::Docker].into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Containerd => "containerd",
            Self::Crio => "crio",
            Self::Docker => "docker",
        }
    }

    pub fn unit(self) -> UnitName {
        UnitName::fixed(match self {
            Self::Containerd => "containerd.service",
            Self::Crio => "crio.service",
            Self::Docker => "docker.service",
        })
    }

    /// Returns the socket that a kubelet connects to. For Docker, that is cri-dockerd's.
    pub fn cri_socket(self) -> &'static str {
        match self {
            Self::Containerd => "/run/containerd/containerd.sock",
            Self::Crio => "/var/run/crio/crio.sock",
            Self::Docker => "/run/cri-dockerd.sock",
        }
    }
}

/// Uses the local daemon, whatever the user's context says.
const DOCKER: &str = "docker -H unix:///var/run/docker.sock";

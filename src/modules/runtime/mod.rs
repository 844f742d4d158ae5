//! The container runtime: what is installed, what the daemon does, its registries and its images.

mod check;
mod config;
pub mod containerd;
pub(super) mod images;
mod info;
pub(super) mod registries;

pub use check::RUNTIME_CHECK;
pub use config::RUNTIME_CONFIG;
pub use images::CONTAINER_IMAGES;
pub use info::{DOCKER_CONFIG, Installed, RUNTIME_INFO};
pub use registries::REGISTRIES;

//! Read-only questions about the container runtime: what is installed, and what the daemon does.

mod check;
mod info;

pub use check::RUNTIME_CHECK;
pub use info::RUNTIME_INFO;

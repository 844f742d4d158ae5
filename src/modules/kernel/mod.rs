//! The kernel's parameters and modules. The running kernel and the files for the next boot are
//! checked separately, since either can be right while the other is wrong.

mod modprobe;
mod sysctl;

pub use modprobe::MODPROBE;
pub use sysctl::SYSCTL;

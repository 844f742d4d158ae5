//! What a site requires of every host: its proxy, its own certificate authorities, and its settings.

mod authorities;
mod check;
mod proxy;
mod revert;

pub use authorities::{CA_CERTIFICATES, certificates, is_ca_bundle};
pub use check::SITE_CHECK;
pub use proxy::PROXY;
pub use revert::{CONFIG_REVERT, KERNEL_REVERT};

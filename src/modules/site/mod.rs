//! What a site's network requires of every host: its proxy, and its own certificate authorities.

mod authorities;
mod check;
mod proxy;

pub use authorities::{CA_CERTIFICATES, certificates, is_ca_bundle};
pub use check::SITE_CHECK;
pub use proxy::PROXY;

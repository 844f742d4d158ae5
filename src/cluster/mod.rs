//! The cluster's API, reached through `kubectl` on a control-plane host.
//!
//! The operator's machine so needs no route to the API server, and no credentials for it.

mod client;
pub mod token;

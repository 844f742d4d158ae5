//! Whether a node works now: its kubelet, its Ready condition and its route to the API server.

#[cfg(test)]
mod fuzz;
pub mod handshake;
pub mod heartbeat;
pub mod kubelet;
pub mod processes;
pub mod readiness;

//! What `maintain`, `sync` and `upgrade` share: the order of the nodes, what their drains will
//! disturb, and the progress that is kept in the cluster.

pub mod actions;
pub mod disruption;
mod fit;
mod order;
mod progress;
pub mod reboot;
pub mod skew;

pub use self::order::{Order, batches};
pub use self::progress::{Evicted, Maintenance, Record};

//! The steps of a rollout that any distribution has.

mod drain_check;
mod maintenance;
mod patch;
mod record;
mod restart;

pub use drain_check::KUBE_DRAIN_CHECK;
pub use maintenance::KUBE_MAINTENANCE;
pub use patch::KUBE_PATCH;
pub use record::KUBE_ROLLOUT;
pub use restart::KUBE_RESTART;

use crate::host::{Halt, View};
use crate::kube::api::node::Node;

fn find_node(host: &View<'_>, name: &str) -> Result<Node, Halt> {
    Node::find(host, name)?.ok_or_else(|| Halt::Fail(format!("the cluster has no Node {name}")))
}

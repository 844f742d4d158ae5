//! The changes that modules make to a cluster and to a node, in any distribution.

mod client;
pub mod helm;
mod leave;
mod marks;
mod object;
mod probe_pod;
mod reset;

use client::credentials;
pub use client::{api_is_down, kubectl, kubectl_with, kubelet_journal, kubelet_log, retried};
pub use leave::{Eviction, EvictionApi, Leave, PodId};
pub use marks::{NodeEdit, Taint, check_label};
pub use object::{ObjectAction, ObjectOp};
pub use probe_pod::{ProbePod, ProbeService};
pub use reset::Reset;

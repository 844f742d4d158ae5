//! Stops a host's API server by moving its manifest out of the kubelet's sight.

use super::super::STOPPED_MANIFESTS;
use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Plugin};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct StopApiServer {
    /// kube-vip's is among them, since it gives up its address only if it is asked to stop.
    pub manifests: Vec<String>,
}

impl Plugin for StopApiServer {
    fn kind(&self) -> &'static str {
        "stop_api_server"
    }

    fn concern(&self) -> Option<Concern> {
        Some(Concern::Stop)
    }
}

impl Effect for StopApiServer {
    fn describe(&self) -> String {
        format!("move {} to {STOPPED_MANIFESTS}", self.manifests.join(" and "))
    }

    fn script(&self) -> Script {
        sh!(
            "mkdir -p ",
            STOPPED_MANIFESTS,
            " && mv -- ",
            Script::words(&self.manifests),
            " ",
            STOPPED_MANIFESTS
        )
    }

    /// The reset deletes the manifests.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }
}

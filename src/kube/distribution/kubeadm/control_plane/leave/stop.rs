//! Stops a host's API server by moving its manifest out of the kubelet's sight.

use super::super::STOPPED_MANIFESTS;
use crate::host::files::Found;
use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Plugin, State};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct StopApiServer {
    /// kube-vip's is among them, since it gives up its address only if it is asked to stop.
    pub manifests: Vec<Move>,
}

#[derive(Debug, Clone)]
pub struct Move {
    pub from: Found,
    pub to: Found,
}

impl StopApiServer {
    fn paths(&self) -> Vec<&str> {
        self.manifests.iter().map(|it| it.from.path.as_str()).collect()
    }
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
        format!("move {} to {STOPPED_MANIFESTS}", self.paths().join(" and "))
    }

    fn script(&self) -> Script {
        sh!(
            "mkdir -p ",
            STOPPED_MANIFESTS,
            " && mv -- ",
            Script::words(self.paths()),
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

    /// The plan of the reset has to name the manifests where they will be.
    fn predict(&self, state: &mut State) {
        self.manifests.iter().for_each(|Move { from, to }| state.predict_move(from, to));
    }
}

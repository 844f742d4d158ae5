//! `kube_endpoint`: tests the cluster's endpoint from a host, by TLS. It changes nothing.

use crate::host::{Halt, View};
use crate::kube::distribution::Distribution;
use crate::kube::health::handshake::Handshake;
use crate::kube::route::Route;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};

pub const KUBE_ENDPOINT: Module = Module {
    names: &["kube_endpoint"],
    about: "Test from this host that the cluster's endpoint has the cluster's certificate",
    params: &[],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |_| Work::on_host(EndpointTest),
};

struct EndpointTest;

impl Resource for EndpointTest {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let distribution = Distribution::detect(host)?;
        let published = distribution.endpoint(host)?;
        let attempt = Handshake::attempt(host, &published)?;
        let (handshake, endpoint) = match Route::after(attempt, host, distribution, &published)? {
            Route::Direct(handshake) => (handshake, published),
            Route::Other { endpoint, .. } => (Handshake::attempt(host, &endpoint)?, endpoint),
            Route::ByHostsLine if host.round.planning => {
                return Ok(Decision::unchanged(
                    "it is tested once the host has its line in /etc/hosts",
                ));
            }
            Route::ByHostsLine => {
                let name = published.host;
                return Err(Halt::Fail(format!("it cannot resolve {name}, the API server's name")));
            }
            Route::Blocked(finding) => return Err(Halt::Fail(finding)),
        };
        Ok(match handshake {
            Handshake::Untried(_) if host.may_gain_software() => {
                Decision::unchanged("it is tested once the host has its packages")
            }
            Handshake::Untried(why) => Decision::unchanged("the join will test it")
                .warn(format!("the endpoint was not tested: {why}")),
            _ => {
                Decision::unchanged(format!("{} has the cluster's certificate", endpoint.address()))
            }
        })
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("the join tests the endpoint"))
    }
}

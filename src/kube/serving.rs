//! Approves the certificate that a kubelet serves logs and `exec` with, in any distribution.
//!
//! Kubernetes approves no such request by itself, since it cannot tell which names a node may have.

use std::time::Duration;

use super::api::csr::Csr;
use super::health::kubelet::Health;
use super::modules::node_name;
use crate::host::{Action, Halt, View};
use crate::modules::{Args, Decision, Param, Type, formats};
use crate::sh;
use crate::source::InputError;

pub struct ServingRequest {
    node: String,
    /// The names that the host cannot know itself, such as a cloud's public address.
    other_names: Vec<String>,
    timeout: Duration,
}

impl ServingRequest {
    pub const OTHER_NAMES: Param = Param::optional(&["other_names"], Type::List)
        .checked(formats::hosts)
        .about("Names and addresses that the certificate may hold, beyond the host's own.");
    pub const TIMEOUT: Param =
        Param::optional(&["timeout"], Type::Int).by_default("60").about("Seconds to wait.");

    pub fn of_task(args: &Args<'_>) -> Result<Self, InputError> {
        Ok(Self {
            node: node_name(args)?,
            other_names: args.list("other_names").unwrap_or_default(),
            timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(60)),
        })
    }

    /// Decides for a kubelet that asks for a certificate and has none. `approval` returns the action
    /// that approves the CSR of a name.
    pub fn approve(
        &self,
        host: &View<'_>,
        approval: fn(String) -> Action,
    ) -> Result<Decision, Halt> {
        let (pending, own_names) = (Csr::pending(host), self.own_names(host));
        let (pending, own_names) = (pending?.readable(), own_names?);
        let (mut approvals, mut refusals) = (Vec::new(), Vec::new());
        for csr in pending {
            match csr.check_serving(&self.node, &own_names) {
                Some(Ok(())) => approvals.push(approval(csr.name)),
                Some(Err(why)) => {
                    refusals.push(format!("the CSR {} stays pending: {why}", csr.name))
                }
                None => {}
            }
        }
        if host.round.planning && approvals.is_empty() {
            approvals.push(approval("(yet to be sent)".into()));
        }
        if !approvals.is_empty() {
            let decision = Decision::change("approve the kubelet's serving CSR", approvals);
            return Ok(Decision { warnings: refusals, ..decision.rechecked() });
        }
        if host.round.overdue {
            refusals.push(Health::read(host)?.explain());
            let causes = refusals.join("\n");
            return Err(Halt::Fail(format!("the kubelet got no serving certificate\n{causes}")));
        }
        let waiting_for = match host.round.acted {
            true => "the kubelet to fetch its serving certificate",
            false => "the kubelet's serving CSR, to approve it",
        };
        Err(Halt::NotYet {
            waiting_for: waiting_for.into(),
            interval: Duration::from_secs(1),
            timeout: self.timeout,
        })
    }

    /// They come from the host, since whoever has the node's credentials can edit its Node.
    fn own_names(&self, host: &View<'_>) -> Result<Vec<String>, Halt> {
        let script = sh!(
            "ip -o addr show | while read -r _ link _ address _; do [ \"$link\" = lo ] || echo \"${address%/*}\"; done"
        );
        let addresses = host.query(script)?.text();
        let given = self.other_names.iter().chain([&self.node]).map(String::as_str);
        Ok(addresses.lines().chain(given).map(str::to_lowercase).collect())
    }
}

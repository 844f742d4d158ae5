//! `okd_serving_csr`: approves the certificate that the kubelet serves logs and `exec` with.

use std::time::Duration;

use super::credentials::CredentialAction;
use super::node_config::NodeConfig;
use super::{BOOTSTRAP_CONFIG, not_yet};
use crate::host::files::{Follow, RemotePath};
use crate::host::{Action, Halt, View};
use crate::kube::api::csr::Csr;
use crate::kube::health::kubelet::Health;
use crate::kube::modules::{NAME, node_name};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const OKD_SERVING_CSR: Module = Module {
    names: &["okd_serving_csr"],
    about: "Approve the serving certificate that this host's kubelet asks for",
    params: &[
        NAME,
        Param::optional(&["other_names"], Type::List)
            .checked(formats::hosts)
            .about("Names and addresses that the certificate may hold, beyond the host's own."),
        Param::optional(&["timeout"], Type::Int).by_default("60").about("Seconds to wait."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

const CERTIFICATE: &str = "/etc/origin/node/certificates/kubelet-server-current.pem";

struct ServingCsr {
    node: String,
    /// The names that the host cannot know itself, such as a cloud's public address.
    other_names: Vec<String>,
    timeout: Duration,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(ServingCsr {
        node: node_name(args)?,
        other_names: args.list("other_names").unwrap_or_default(),
        timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(60)),
    })
}

impl Resource for ServingCsr {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (certificate, is_wanted) =
            (host.find(&RemotePath::fixed(CERTIFICATE), Follow::Yes), is_wanted(host));
        if certificate?.entry.is_some() {
            return Ok(Decision::unchanged("it has a serving certificate"));
        }
        if !is_wanted? {
            return Ok(Decision::unchanged("its kubelet asks for no serving certificate"));
        }
        let (pending, own_names) = (Csr::pending(host), self.own_names(host));
        let (pending, own_names) = (pending?.readable(), own_names?);
        let (mut approvals, mut refusals) = (Vec::new(), Vec::new());
        for csr in pending {
            match csr.check_serving(&self.node, &own_names) {
                Some(Ok(())) => approvals.push(CredentialAction::Approve { name: csr.name }),
                Some(Err(why)) => {
                    refusals.push(format!("the CSR {} stays pending: {why}", csr.name))
                }
                None => {}
            }
        }
        if host.round.planning && approvals.is_empty() {
            approvals.push(CredentialAction::Approve { name: "(yet to be sent)".into() });
        }
        if !approvals.is_empty() {
            let approvals = approvals.into_iter().map(Action::plugin).collect();
            let decision = Decision::change("approve the kubelet's serving CSR", approvals);
            return Ok(Decision { warnings: refusals, ..decision.rechecked() });
        }
        if host.round.overdue {
            refusals.push(Health::read(host)?.explain());
            let causes = refusals.join("\n");
            return Err(Halt::Fail(format!("the kubelet got no serving certificate\n{causes}")));
        }
        Err(not_yet(
            match host.round.acted {
                true => "the kubelet to fetch its serving certificate",
                false => "the kubelet's serving CSR, to approve it",
            },
            self.timeout,
        ))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl ServingCsr {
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

/// Whether the kubelet asks for a certificate, by the configuration that OKD's launcher picks.
fn is_wanted(host: &View<'_>) -> Result<bool, Halt> {
    let files = ["/etc/origin/node/node-config.yaml", BOOTSTRAP_CONFIG];
    let files = Halt::all(files.map(|path| host.read_text(&RemotePath::fixed(path))))?;
    let config = (files.into_iter())
        .find_map(|(found, text)| Some(NodeConfig::parse(found.path.as_str(), text?)));
    Ok(config.transpose()?.is_some_and(|it| it.requests_serving_certificate()))
}

//! Tests from a host, by TLS, that the cluster's endpoint leads to the cluster.

use std::net::IpAddr;

use serde_json::json;

use crate::host::tcp::{CANNOT_TRY, tcp_connect};
use crate::host::{Halt, View};
use crate::kube::endpoint::Endpoint;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, PartialEq)]
pub enum Handshake {
    Trusted,
    /// The host has no program to try with, or its answer is not understood.
    Untried(String),
    NoRoute(String),
    /// A connection opens, and no handshake follows.
    NoTls(String),
    WrongAuthority,
    NameMissing,
    OutOfDate,
}

impl Handshake {
    /// Opens a TCP connection first, which fails sooner and says why. `through` is the address to
    /// connect to, which differs from the endpoint if the host cannot resolve its name yet.
    pub fn connect(host: &View<'_>, endpoint: &Endpoint, through: &Endpoint) -> Result<Self, Halt> {
        let reply = host.query(tcp_connect(&through.host, through.port, 5))?;
        if reply.succeeded() || reply.status == CANNOT_TRY {
            return Self::attempt_through(host, endpoint, through);
        }
        let output = reply.error_text();
        let cause = output.lines().next().and_then(|line| line.rsplit(": ").next());
        Ok(Self::NoRoute(cause.unwrap_or_default().into()))
    }

    pub fn attempt(host: &View<'_>, endpoint: &Endpoint) -> Result<Self, Halt> {
        Self::attempt_through(host, endpoint, endpoint)
    }

    fn attempt_through(
        host: &View<'_>,
        endpoint: &Endpoint,
        through: &Endpoint,
    ) -> Result<Self, Halt> {
        let ask = |script| Ok::<_, Halt>(host.query(script)?.text());
        let name = if endpoint == through { "" } else { &endpoint.host };
        let said = ask(sh! {
            "if command -v kubeadm >/dev/null; then echo kubeadm; ", by_kubeadm(through, name),
            "\nelif command -v openssl >/dev/null; then echo openssl; ", by_openssl(endpoint, through), "\nfi",
        })?;
        Ok(match said.split_once('\n') {
            Some(("kubeadm", said)) => match Self::of_kubeadm(said) {
                // Go checks the name first. Every API server's certificate has this one.
                Self::NameMissing => {
                    match Self::of_kubeadm(&ask(by_kubeadm(through, "kubernetes"))?) {
                        Self::Trusted => Self::NameMissing,
                        _ => Self::WrongAuthority,
                    }
                }
                other => other,
            },
            Some((_, said)) => Self::of_openssl(said),
            None => Self::Untried("the host has neither kubeadm nor openssl".into()),
        })
    }

    pub(super) fn of_kubeadm(said: &str) -> Self {
        let line = said.lines().find(|line| line.contains("failed to list bootstrap tokens"));
        let Some(line) = line else { return Self::of_silence(said) };
        let cause = line.rsplit(": ").next().unwrap_or_default().to_owned();
        let has = |sign| line.contains(sign);
        match () {
            // The server has refused the request, so the handshake has succeeded.
            () if !has("Get \"https://") && !has("Get https://") => Self::Trusted,
            () if has("has expired or is not yet valid") => Self::OutOfDate,
            () if ["is valid for", "not valid for any", "IP SANs", "legacy Common Name"]
                .into_iter()
                .any(has) =>
            {
                Self::NameMissing
            }
            () if has("x509:") => Self::WrongAuthority,
            () if has("dial tcp") && has("lookup ") => {
                Self::NoRoute("its name does not resolve".into())
            }
            () if has("dial tcp") => Self::NoRoute(cause),
            () => Self::NoTls(cause),
        }
    }

    pub(super) fn of_openssl(said: &str) -> Self {
        let error = said.lines().find_map(|line| line.strip_prefix("verify error:num="));
        match error.and_then(|error| error.split(':').next()) {
            Some("62" | "64") => Self::NameMissing,
            Some("9" | "10") => Self::OutOfDate,
            Some(_) => Self::WrongAuthority,
            None if said.contains("depth=0") => Self::Trusted,
            None if said.contains("CONNECTED") => Self::NoTls("no certificate came".into()),
            None if said.contains("errno=") => Self::NoRoute("the connection does not open".into()),
            None => Self::of_silence(said),
        }
    }

    fn of_silence(said: &str) -> Self {
        match said.lines().last() {
            Some("status 124" | "status 143") => Self::NoRoute("no answer in time".into()),
            _ => Self::Untried(said.lines().next().unwrap_or_default().into()),
        }
    }

    /// What is wrong, and what to look at.
    pub fn finding(&self, endpoint: &Endpoint) -> Option<String> {
        let (address, name) = (endpoint.address(), &endpoint.host);
        Some(match self {
            Self::Trusted | Self::Untried(_) => return None,
            Self::NoRoute(why) => format!("it cannot reach the API server at {address}: {why}"),
            Self::NoTls(why) => format!(
                "{address} accepts the connection, but does not complete a TLS handshake: {why}. Look at the load balancer's back ends, and at the MTU on the way"
            ),
            Self::WrongAuthority => format!(
                "the certificate that it gets from {address} is not signed by the cluster's CA. A proxy intercepts the connection, or the address leads to another server or to a load balancer that terminates TLS"
            ),
            Self::NameMissing => format!(
                "the API server's certificate lacks the name {name}, by which nodes reach it. Add it to the certificate (`certSANs` with kubeadm), or fix the cluster's endpoint"
            ),
            Self::OutOfDate => format!(
                "the certificate at {address} has expired or is not valid yet; check the host's clock, or renew it"
            ),
        })
    }
}

/// `token list` is kubeadm's simplest request. It has no credentials, and the prefix keeps an
/// audit log from showing it as a request for Secrets. Nodes go to the API past any proxy.
fn by_kubeadm(endpoint: &Endpoint, server_name: &str) -> Script {
    let mut config = endpoint.kubeconfig(&json!({}));
    let cluster = &mut config["clusters"][0]["cluster"];
    cluster["server"] = format!("https://{}/enlist-tls-test", endpoint.address()).into();
    cluster["tls-server-name"] = server_name.into();
    sh! {
        "printf %s ", config.to_string(),
        " | NO_PROXY='*' no_proxy='*' timeout 25 kubeadm token list --kubeconfig /dev/stdin 2>&1; echo status $?",
    }
}

fn by_openssl(endpoint: &Endpoint, through: &Endpoint) -> Script {
    let name = endpoint.host.trim_matches(['[', ']']);
    let identity = match name.parse::<IpAddr>() {
        Ok(_) => vec!["-verify_ip", name],
        Err(_) => vec!["-verify_hostname", name, "-servername", name],
    };
    sh! {
        "printf %s ", endpoint.authority, " | SSL_CERT_DIR=/proc/none SSL_CERT_FILE=/dev/null ",
        "timeout 15 openssl s_client -connect ", through.address(), " ", Script::words(identity),
        " -verify 9 -verify_return_error -CAfile /dev/fd/3 3<&0 </dev/null 2>&1; echo status $?",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_that_the_lab_cannot_cause_are_read_from_kubeadms_output() {
        let of = |error: &str| {
            let request = "error: failed to list bootstrap tokens: Get \"https://api:6443/x\"";
            Handshake::of_kubeadm(&format!("{request}: {error}\nstatus 1\n"))
        };
        let expired = "x509: certificate has expired or is not yet valid: current time is before";
        assert_eq!(of(expired), Handshake::OutOfDate);
        assert_eq!(
            of("net/http: TLS handshake timeout"),
            Handshake::NoTls("TLS handshake timeout".into())
        );
        assert!(matches!(Handshake::of_kubeadm("status 124\n"), Handshake::NoRoute(_)));
        assert!(matches!(Handshake::of_kubeadm("unknown flag\nstatus 1\n"), Handshake::Untried(_)));
    }
}

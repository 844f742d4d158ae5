//! A proxy that the host's past has given the kubelet or the runtime.

use super::{Fault, Kind, Stage, Wanted, prerequisites};
use crate::host::tcp::tcp_connect;
use crate::host::units::Word;
use crate::host::{Halt, View};
use crate::kube::endpoint::host_and_port;
use crate::remote::Script;

const STRAY: Kind = Kind {
    id: "unit-proxy",
    cause: "A file sends the kubelet or the runtime through a proxy that does not answer.",
};

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    if wanted.sets_proxy {
        return Ok(Vec::new());
    }
    let faults = prerequisites::services(host, wanted)?.into_iter().map(|(unit, service)| {
        // The scale-up removes its own proxy once the inventory has none.
        let paths = service.environment_files.iter().map(|it| it.text.trim_start_matches('-'));
        let paths = Vec::from_iter(paths.filter(|path| *path != crate::host::proxy::FILE));
        let files = if paths.is_empty() { Vec::new() } else { host.config_files(Script::words(paths))? };
        let mut variables = service.environment(&files);
        let proxy = variables.remove("HTTPS_PROXY").or_else(|| variables.remove("https_proxy"));
        let Some(Word { text: url, file }) = proxy else { return Ok(None) };
        let Some((address, port)) = server_of(&url) else { return Ok(None) };
        let reply = host.query(tcp_connect(address, port, 5))?;
        let said = reply.error_text().to_lowercase();
        // The host may get its name servers only from the scale-up.
        let is_dead = reply.status == 1 && (wanted.is_node || !said.contains("name"));
        let sends = format!("it sends {unit} through the proxy {address}:{port}");
        let fix = "Remove that setting, run `systemctl daemon-reload` and restart the service, or set `https_proxy` in the inventory.";
        Ok(match is_dead {
            true => Some(STRAY.refusal(file, format!("{sends}, which does not answer"), fix)),
            false => (wanted.stage == Stage::Preflight).then(|| {
                STRAY.warning(file, sends, "Check that its NO_PROXY has the cluster's addresses.")
            }),
        })
    });
    Ok(Halt::all(faults)?.into_iter().flatten().collect())
}

/// Leaves out a login. Without a scheme or a port, Go takes HTTP and its port.
fn server_of(url: &str) -> Option<(&str, u16)> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let server = rest.rsplit('@').next()?.split('/').next()?;
    let (address, port) = host_and_port(server)?;
    let has_port = server.ends_with(&format!(":{port}"));
    Some((
        address,
        if has_port {
            port
        } else if scheme == "https" {
            443
        } else {
            80
        },
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_proxy_is_named_without_its_login() {
        assert_eq!(super::server_of("http://me:p@ss@proxy.test:3128/"), Some(("proxy.test", 3128)));
        assert_eq!(super::server_of("proxy.test"), Some(("proxy.test", 80)));
        assert_eq!(super::server_of(""), None);
    }
}

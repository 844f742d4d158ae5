//! The images that a runtime has, as the kubelet would find them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{DOCKER, ImageName, Runtime, cri};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

pub enum Listing {
    /// Each name with its image's id, without `sha256:`.
    Images(BTreeMap<ImageName, String>),
    /// The host has no client to query the runtime with.
    NoClient,
    /// The daemon did not return a list, for this reason.
    Unanswered(String),
}

impl View<'_> {
    pub fn images(&self, runtime: Runtime) -> Result<Listing, Halt> {
        // Querying a stopped Docker would start it, through socket activation.
        if !self.unit(&runtime.unit())?.is_running() {
            return Ok(Listing::Unanswered("it is not running".into()));
        }
        let reply = self.query(match runtime {
            Runtime::Docker => sh! {
                "echo docker; exec timeout 60 ", Script::from_code(DOCKER),
                " images --no-trunc --digests --format ",
                "'{{.ID}} {{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}'",
            },
            _ => sh! {
                cri::client(runtime, 60), "echo $client; case $client in\n",
                "curl) call ListImages ", cri::list_request(), ";;\n",
                "crictl) exec crictl -r \"unix://$socket\" -t 60s images -o json;; esac",
            },
        })?;
        Ok(match reply.succeeded() {
            true => parse(&reply.stdout)
                .unwrap_or(Listing::Unanswered("its list of images cannot be parsed".into())),
            false => Listing::Unanswered(cri::decoded(reply.error_text().trim())),
        })
    }
}

/// The first line names the client.
fn parse(output: &[u8]) -> Option<Listing> {
    let mut parts = output.splitn(2, |byte| *byte == b'\n');
    let rows: Vec<Vec<String>> = match (parts.next()?, parts.next()?) {
        (b"curl", frame) => cri::listed(frame)?,
        (b"crictl", json) => {
            let row = |image: &Value| {
                let names = ["repoTags", "repoDigests"].map(|key| image[key].as_array());
                let all = [&image["id"]].into_iter().chain(names.into_iter().flatten().flatten());
                all.filter_map(Value::as_str).map(str::to_owned).collect()
            };
            let list: Value = serde_json::from_slice(json).ok()?;
            list["images"].as_array().into_iter().flatten().map(row).collect()
        }
        (b"docker", text) => (String::from_utf8_lossy(text).lines())
            .map(|line| line.split(' ').map(str::to_owned).collect())
            .collect(),
        _ => return Some(Listing::NoClient),
    };
    let named = rows.iter().filter_map(|row| row.split_first()).flat_map(|(id, names)| {
        let names = names.iter().filter_map(|name| ImageName::parse(name).ok());
        names.map(|name| (name, id.trim_start_matches("sha256:").to_owned()))
    });
    Some(Listing::Images(named.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crictl_and_docker_give_the_same_names() {
        for output in [
            "crictl\n{\"images\": [{\"id\": \"ab\", \"repoTags\": [\"docker.io/library/a:1\"]}]}",
            "docker\nsha256:ab a:1 a@<none>\nsha256:cd <none>:<none> <none>@<none>\n",
        ] {
            let Some(Listing::Images(images)) = parse(output.as_bytes()) else {
                panic!("{output}")
            };
            assert_eq!(images, [(ImageName::parse("a:1").unwrap(), "ab".into())].into());
        }
    }
}

//! `okd_bootstrap`: gives a host the cluster's CA, the bootstrap login and its group's configuration.

use super::{BOOTSTRAP_CONFIG, bootstrap_for};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::kube::distribution::okd3::NodeConfig;
use crate::modules::files::{Changes, Writer};
use crate::modules::{Args, Decision, Module, Param, Resource, Type, Work};

pub const OKD_BOOTSTRAP: Module = Module {
    names: &["okd_bootstrap"],
    about: "Copy an OKD cluster's CA, bootstrap kubeconfig and node configuration to the host",
    params: &[Param::required(&["group"], Type::Line).about("The node group.")],
    build: |args| Work::on_host(Files { group: args.need("group", Args::string)? }),
};

struct Files {
    group: String,
}

impl Resource for Files {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (bootstrap, config) = (bootstrap_for(host), NodeConfig::of_group(host, &self.group));
        let (bootstrap, config) = (bootstrap?, config?.map_err(Halt::Refuse)?);
        let mut changes = Changes::default();
        // The CA comes first, since it tells a rerun whose files these are. The mode keeps a
        // file's lines out of every diff.
        for (path, content) in [
            ("/etc/origin/node/client-ca.crt", bootstrap.endpoint.authority),
            ("/etc/origin/node/bootstrap.kubeconfig", bootstrap.kubeconfig),
            (BOOTSTRAP_CONFIG, config.text),
        ] {
            let path = RemotePath::fixed(path);
            Writer::creating(0o600).put_into(&mut changes, host, &path, content.into())?;
        }
        Ok(changes.decide(format!("it has the files of {}", self.group)))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

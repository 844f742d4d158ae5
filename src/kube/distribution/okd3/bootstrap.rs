//! `okd_bootstrap`: gives a host the cluster's CA, the bootstrap login and its group's configuration.

use super::node_config::NodeConfig;
use super::{BOOTSTRAP_CONFIG, LAYOUT};
use crate::host::files::RemotePath;
use crate::host::{Halt, Site, View};
use crate::kube::endpoint::{Endpoint, Kubeconfig};
use crate::kube::membership::JoinFiles;
use crate::modules::files::{Changes, Writer};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::sh;
use crate::source::{Source, yaml};

pub const OKD_BOOTSTRAP: Module = Module {
    names: &["okd_bootstrap"],
    about: "Copy an OKD cluster's CA, bootstrap kubeconfig and node configuration to the host",
    params: &[Param::required(&["group"], Type::Line).about("The node group.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Files { group: args.need("group", Args::string)? }),
};

/// The credentials with which a node may ask for a certificate. They are secret, so this has no
/// `Debug`.
pub(super) struct Bootstrap {
    kubeconfig: String,
    pub endpoint: Endpoint,
}

impl Bootstrap {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        const PATH: &str = "/etc/origin/master/bootstrap.kubeconfig";
        let kubeconfig = host.query_at(Site::Gateway, sh!("cat ", PATH))?.text().into_owned();
        // The parser's error is dropped because it could quote the token.
        let parsed = yaml::parse(&Source::new(PATH, &kubeconfig)).ok();
        let config = parsed.and_then(|it| serde_json::from_value::<Kubeconfig>(it.to_value()).ok());
        let endpoint = config.and_then(|config| config.endpoint()).ok_or_else(|| {
            Halt::Refuse(format!(
                "{PATH} on the master is missing, or does not name an API server and its CA; create \
                 it with `oc serviceaccounts create-kubeconfig node-bootstrapper -n openshift-infra`"
            ))
        })?;
        Ok(Self { kubeconfig, endpoint })
    }

    /// Does the same, and refuses a host that belongs to another cluster.
    pub fn for_host(host: &View<'_>) -> Result<Self, Halt> {
        let (bootstrap, files) = (Self::read(host), JoinFiles::read(host, &LAYOUT));
        let bootstrap = bootstrap?;
        if files?.trusts_another_cluster(&bootstrap.endpoint) {
            return Err(Halt::Refuse("this host is a node of another cluster".into()));
        }
        Ok(bootstrap)
    }
}

struct Files {
    group: String,
}

impl Resource for Files {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (bootstrap, config) =
            (Bootstrap::for_host(host), NodeConfig::of_group(host, &self.group));
        let (bootstrap, config) = (bootstrap?, config?.map_err(Halt::Refuse)?);
        let mut changes = Changes::default();
        // The CA comes first, since it tells a rerun whose files these are. The mode keeps a
        // file's lines out of every diff.
        for (path, content) in [
            (LAYOUT.ca_certificate, bootstrap.endpoint.authority),
            (LAYOUT.bootstrap_kubeconfig, bootstrap.kubeconfig),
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

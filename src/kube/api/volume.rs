//! PersistentVolumes that only one node can reach.

use std::collections::HashSet;
use std::fmt;

use super::ask;
use super::pod::Pod;
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;

#[derive(Debug)]
pub struct LocalVolume {
    name: String,
    /// This is the namespace and the name of its PersistentVolumeClaim.
    claim: Option<String>,
    path: Option<String>,
}

/// The client prints only these fields, since a cluster may have thousands of volumes.
const FIELDS: &str = concat!(
    "--output=jsonpath={range .items[*]}{.metadata.name}|",
    "{.spec.nodeAffinity.required.nodeSelectorTerms[*].matchExpressions[*].values[*]} ",
    "{.spec.nodeAffinity.required.nodeSelectorTerms[*].matchFields[*].values[*]}|",
    "{.spec.claimRef.namespace}/{.spec.claimRef.name}|",
    r#"{.spec.local.path}{.spec.hostPath.path}{"\n"}{end}"#,
);

impl LocalVolume {
    /// Lists the volumes whose node affinity has one of these names.
    pub fn tied_to(host: &View<'_>, names: &[&str]) -> Result<Vec<Self>, Halt> {
        Self::list(host, |values| values.iter().any(|value| names.contains(value)))
    }

    /// Lists the volumes whose node affinity has nothing but the name of one of these nodes.
    pub fn of_one_node(host: &View<'_>, names: &HashSet<&str>) -> Result<Vec<Self>, Halt> {
        Self::list(host, |values| matches!(values, [name] if names.contains(name)))
    }

    pub fn is_used_by(&self, pod: &Pod) -> bool {
        pod.claims().any(|claim| self.claim == Some(claim))
    }

    fn list(host: &View<'_>, is_wanted: impl Fn(&[&str]) -> bool) -> Result<Vec<Self>, Halt> {
        let arguments = ["get", "persistentvolumes", "--allow-missing-template-keys", FIELDS];
        let volume = |line: &str| {
            let [name, nodes, claim, path] = line.splitn(4, '|').collect::<Vec<_>>()[..] else {
                return None;
            };
            is_wanted(&Vec::from_iter(nodes.split_whitespace())).then(|| Self {
                name: name.into(),
                claim: (claim != "/").then(|| claim.into()),
                path: (!path.is_empty()).then(|| path.into()),
            })
        };
        Ok(ask(host, kubectl(arguments))?.text().lines().filter_map(volume).collect())
    }
}

impl fmt::Display for LocalVolume {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)?;
        self.path.iter().try_for_each(|path| write!(out, " at {path}"))?;
        self.claim.iter().try_for_each(|claim| write!(out, ", claimed by {claim}"))
    }
}

//! The three steps by which a Node leaves the cluster.

use serde::Serialize;

use super::kubectl;
use crate::host::{Effect, Footprint, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Leave {
    Cordon { node: String },
    Drain { node: String, flags: Vec<String>, selector: String },
    Delete { node: String },
}

impl Leave {
    fn arguments(&self) -> Vec<&str> {
        match self {
            Self::Cordon { node } => vec!["cordon", node],
            Self::Drain { node, flags, .. } => {
                ["drain", node].into_iter().chain(flags.iter().map(String::as_str)).collect()
            }
            Self::Delete { node } => vec!["delete", "node", node, "--ignore-not-found"],
        }
    }
}

impl Effect for Leave {
    fn describe(&self) -> String {
        format!("kubectl {}", Script::words(self.arguments()).as_str())
    }

    /// The client's request timeout bounds each request of a drain, and `--timeout` the whole.
    fn script(&self) -> Script {
        let Self::Drain { node, selector, .. } = self else { return kubectl(self.arguments()) };
        let pods = kubectl([
            "get",
            "pods",
            "--all-namespaces",
            &format!("--field-selector=spec.nodeName={node}"),
            &format!("--selector={selector}"),
            r#"--output=jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {.metadata.ownerReferences[*].kind}{"\n"}{end}"#,
        ]);
        sh!(
            "said=$( ",
            kubectl(self.arguments()),
            " 2>&1) && exit\nexec >&2\n",
            "printf '%s\\n' \"$said\" | grep -v -e '^evicting' -e ' evicted$' | tail -n 40 | sort -u | tail -n 8\n",
            "printf 'These pods block the drain:'\n",
            pods,
            " | grep -v -e ' DaemonSet$' -e ' Node$' | while read -r pod _; do printf ' %s' \"$pod\"; done\n",
            "printf '\\n%s\\n' ",
            format!(
                "The Node {node} was not deleted, and is still cordoned. Run this again, or keep it with `kubectl uncordon {node}`."
            ),
            "; exit 1"
        )
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn site(&self) -> Site {
        Site::ControlPlane
    }
}

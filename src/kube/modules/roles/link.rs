//! `edge_link`: checks that a host can serve at the edge. It changes nothing.

use crate::host::guard::Guarded;
use crate::host::{Halt, View};
use crate::kube::api::node;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const EDGE_LINK: Module = Module {
    names: &["edge_link"],
    about: "Check an edge node's architecture, and measure its link from the controller",
    params: &[
        Param::required(&["partition"], Type::Line).about("The node's partition."),
        Param::optional(&["architectures"], Type::List)
            .by_default("any")
            .about("The allowed architectures, as `uname -m` prints them."),
        Param::optional(&["min_mbit"], Type::Int)
            .by_default("0")
            .about("The minimum speed in Mbit/s. With 0, nothing is measured."),
        Param::optional(&["mbit_per_100_nodes"], Type::Int).by_default("0").about(
            "The Mbit/s that are advised on top of that for each 100 nodes of the partition. A slower link gets a warning.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct Link {
    partition: String,
    architectures: Vec<String>,
    least: u64,
    per_hundred: u64,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(Link {
        partition: args.need("partition", Args::string)?,
        architectures: args.list("architectures").unwrap_or_default(),
        least: args.number("min_mbit")?.unwrap_or(0),
        per_hundred: args.number("mbit_per_100_nodes")?.unwrap_or(0),
    })
}

impl Resource for Link {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let architecture = host.query(sh!("uname -m"))?.text().trim().to_owned();
        if !self.architectures.is_empty() && !self.architectures.contains(&architecture) {
            let supported = self.architectures.join(", ");
            return Err(Halt::Refuse(format!(
                "its architecture is {architecture}, and the edge takes only {supported}"
            )));
        }
        let least = self.least;
        if least == 0 {
            return Ok(Decision::unchanged("its link is not measured"));
        }
        let (mbit, nodes) =
            (host.mbit_from_controller(), node::count_in_partition(host, &self.partition));
        let (mbit, nodes) = (mbit?, nodes? + 1);
        if mbit < least {
            return Err(Halt::Refuse(format!(
                "its link from the controller gives {mbit} Mbit/s, and joining needs {least}. Use a faster link, wait until it is idle, or lower `edge_min_mbit`"
            )));
        }
        // The figure itself differs each time, and would make a saved plan stale.
        let advised = least.saturating_add(self.per_hundred.saturating_mul(nodes) / 100);
        let warning = (mbit < advised).then(|| {
            format!(
                "its link gives less than the {advised} Mbit/s that are advised for {nodes} nodes"
            )
        });
        let decision = Decision::unchanged(format!("its link gives at least {least} Mbit/s"))
            .result("mbit", mbit);
        Ok(Decision { warnings: warning.into_iter().collect(), ..decision })
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let names = self.architectures.iter().flat_map(|name| ["-e", name]);
        let check = Guarded::check(
            sh!("uname -m | grep -qxF ", crate::remote::Script::words(names)),
            format!("the edge takes only {}", self.architectures.join(", ")),
        );
        let checks = (!self.architectures.is_empty()).then_some(check);
        Ok(Decision::scripted(checks).warn("a script does not measure the link"))
    }
}

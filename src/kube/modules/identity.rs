//! `kube_identity`: reads what tells this host from the others. It changes nothing.

use crate::host::{Halt, View};
use crate::kube::membership::identify;
use crate::kube::node_name::NodeName;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats};

pub const KUBE_IDENTITY: Module = Module {
    names: &["kube_identity"],
    about: "Read this host's node name, machine id and addresses",
    params: &[
        NodeName::PARAM,
        Param::optional(&["addresses"], Type::List)
            .checked(formats::addresses)
            .by_default("all with global scope")
            .about("The addresses that its Node will have."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        Work::on_host(Identify {
            name: NodeName::of_task(args)?,
            addresses: args.list("addresses"),
        })
    },
};

struct Identify {
    name: NodeName,
    addresses: Option<Vec<String>>,
}

impl Identify {
    fn result(&self, name: &str, machine_id: &str, addresses: Vec<String>) -> Decision {
        Decision::unchanged(format!("its node name is {name}"))
            .result("name", name)
            .result("machine_id", machine_id)
            .result("addresses", self.addresses.clone().unwrap_or(addresses))
    }
}

impl Resource for Identify {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let identity = identify(host, &self.name)?;
        Ok(self.result(&identity.name, &identity.machine_id, identity.addresses))
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(self.result(self.name.presumed(), "", Vec::new()))
    }
}

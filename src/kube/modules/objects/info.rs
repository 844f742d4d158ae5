//! `kube_info`: reads one object. It changes nothing.

use crate::host::{Halt, View};
use crate::kube::api::object::{Location, Reference};
use crate::modules::{Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Work};

pub const KUBE_INFO: Module = Module {
    names: &["kube_info"],
    about: "Read an object of the cluster",
    params: &[
        super::API_VERSION,
        Param { required: true, ..super::KIND },
        Param { required: true, ..super::NAME },
        super::NAMESPACE
            .by_default("`default`")
            .about("The object's namespace, if its kind has one."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct Info(Reference);

fn build(args: &Args<'_>) -> Built {
    let kind = args.need("kind", Args::string)?;
    args.renderer.reads().secret |= kind == "Secret";
    Work::on_host(Info(Reference {
        api_version: args.string("api_version").unwrap_or("v1".into()),
        kind,
        namespace: args.string("namespace"),
        name: args.need("name", Args::string)?,
    }))
}

impl Resource for Info {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let Self(reference) = self;
        let location = Location::of(host, reference)?;
        let object = location.map(|location| location.read(host)).transpose()?.flatten();
        let summary =
            format!("{} {reference}", if object.is_some() { "read" } else { "there is no" });
        Ok(Decision::unchanged(summary)
            .result("found", object.is_some())
            .result("object", object.unwrap_or(serde_json::json!({}))))
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

//! The modules for add-ons, which are Helm's releases.

mod difference;
mod release;
mod rendering;
mod values;

pub use release::HELM_RELEASE;

use crate::host::{Halt, View};
use crate::kube::api::release::Release;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};

pub const HELM_INFO: Module = Module {
    names: &["helm_info"],
    about: "List the add-ons with their states",
    params: &[super::objects::NAMESPACE
        .by_default("all")
        .about("List only the releases in this namespace.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Listing { namespace: args.string("namespace") }),
};

struct Listing {
    namespace: Option<String>,
}

impl Resource for Listing {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (releases, warnings) = Release::list(host, self.namespace.as_deref())?.with_warnings();
        let addons = Halt::all(releases.iter().map(|release| release.addon(host)))?;
        let decision = Decision { warnings, ..Decision::unchanged("listed the add-ons") };
        Ok(decision.result("addons", serde_json::json!(addons)))
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

//! Modules that read something from a host, and keep it as a fact.

mod getent;
mod package_facts;
mod service_facts;

pub use getent::GETENT;
pub use package_facts::PACKAGE_FACTS;
pub use service_facts::SERVICE_FACTS;

use super::{Argument, Module};
use crate::render::Renderer;

/// Returns the fact that a task sets, for a plan that cannot know its value yet.
pub fn fact_set_by(module: &Module, arguments: &[Argument], renderer: &Renderer) -> Option<String> {
    match module.name() {
        "service_facts" => Some(service_facts::FACT.into()),
        "package_facts" => Some(package_facts::FACT.into()),
        "getent" => {
            let database = arguments.iter().find(|argument| argument.name == "database")?;
            Some(getent::fact_name(database.render(renderer).ok()??.as_str()?))
        }
        _ => None,
    }
}

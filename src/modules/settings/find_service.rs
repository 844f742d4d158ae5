//! `find_service` finds which of several equivalent units a host uses.

use crate::host::units::{Unit, UnitName};
use crate::host::{Halt, View};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const FIND_SERVICE: Module = Module {
    names: &["find_service"],
    about: "Find which of several systemd units the host uses",
    params: &[Param::required(&["names"], Type::List).about("The systemd units to choose from.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        let names = args.need("names", Args::list)?;
        let names: Result<_, _> = names.iter().map(|name| UnitName::parse(name)).collect();
        Work::on_host(Candidates(names.map_err(|why| args.error("names", why))?))
    },
};

struct Candidates(Vec<UnitName>);

impl Resource for Candidates {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let units = Halt::all(self.0.iter().map(|name| Ok((name, host.unit(name)?))))?;
        let rank = |unit: &Unit| (!unit.is_running(), unit.get("UnitFileState") != "enabled");
        let usable = units.into_iter().filter(|(_, unit)| unit.exists() && !unit.is_masked());
        let name = usable.min_by_key(|(_, unit)| rank(unit)).map(|(name, _)| name.to_string());
        let summary =
            name.as_ref().map_or("none is installed".into(), |name| format!("found {name}"));
        Ok(Decision::unchanged(summary).result("name", name.unwrap_or_default()))
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        // The task for NetworkManager does no harm on a machine without it.
        let name = self.0.iter().map(ToString::to_string).find(|name| name == "NetworkManager");
        Ok(Decision::default().result("name", name.unwrap_or_default()))
    }
}

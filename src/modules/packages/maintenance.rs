//! The work of `apt` and `dnf` that concerns all packages: upgrading, removing and cleaning up.

use super::decide::{Task, summary};
use crate::host::packages::{Format, PackageOp, Spec};
use crate::host::program::ProgramAction;
use crate::host::{Footprint, Halt};
use crate::modules::{Args, Decision, Diff};
use crate::sh;

#[derive(Default, PartialEq)]
pub(super) struct Maintenance {
    /// Whether an upgrade of everything may also remove packages. `None` upgrades nothing.
    pub full_upgrade: Option<bool>,
    pub removes_unneeded: bool,
    /// The verb of `apt-get` that deletes downloaded packages.
    cleaning: Option<&'static str>,
}

impl Maintenance {
    pub fn from_args(args: &Args<'_>) -> Self {
        let upgrade = args.text("upgrade").filter(|kind| *kind != "no");
        Self {
            full_upgrade: upgrade.map(|kind| matches!(kind, "dist" | "full")),
            removes_unneeded: args.flag("autoremove") == Some(true),
            cleaning: ["clean", "autoclean"].into_iter().find(|it| args.flag(it) == Some(true)),
        }
    }
}

impl Task<'_> {
    /// Decides a task that names no package.
    pub(super) fn maintain(&self) -> Result<Decision, Halt> {
        let (wanted, round) = (&self.wanted.maintenance, self.host.round);
        let options = self.wanted.options(self.format);
        let needs_lists = wanted.full_upgrade.is_some() || options.max_cache_age.is_some();
        let is_stale = needs_lists && !round.prepared && self.lists_are_stale()?;
        if is_stale && !round.planning {
            return Ok(Decision { is_preparation: true, ..self.refresh()? });
        }
        let installed = self.host.packages(self.format)?;
        let version =
            |name: &str| installed.usable().find(|it| it.name == name).map(|it| &it.version);
        let (mut ops, mut diffs, mut before) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(is_full) = wanted.full_upgrade {
            let pending = match is_stale {
                true => None,
                false => self.host.pending_upgrades(self.format, is_full, options)?,
            };
            let mut specs = Vec::new();
            for (name, new) in pending.iter().flatten() {
                let had = version(name);
                before.extend(had.map(|had| (name.clone(), had.clone())));
                let text = match new.as_deref() {
                    Some("") => name.clone(),
                    Some(new) => format!("{name}={new}"),
                    None => {
                        diffs.push(Diff::value(name, had.map_or("none", |it| it), "removed"));
                        continue;
                    }
                };
                specs.push(Spec::parse(self.format, &text).map_err(Halt::Refuse)?);
            }
            if pending.is_none_or(|pending| !pending.is_empty()) {
                ops.push(PackageOp::UpgradeAll { specs, is_full });
            }
        }
        ops.extend(self.unneeded(&ops)?);
        if !ops.is_empty() {
            self.wait_for_lock()?;
            ops.splice(..0, installed.needs_repair().then_some(PackageOp::Repair));
        }
        let actions = self.actions(ops, &before);
        let change = Decision { diffs, ..Decision::change(summary(&actions), actions) };
        Ok(Decision::unchanged("the packages are up to date").and(change).and(self.clean()?))
    }

    /// Returns the removal of the packages that nothing needs once `earlier` has run.
    pub(super) fn unneeded(&self, earlier: &[PackageOp]) -> Result<Option<PackageOp>, Halt> {
        if !self.wanted.maintenance.removes_unneeded {
            return Ok(None);
        }
        let options = self.wanted.options(self.format);
        let names = match (earlier, self.format) {
            ([], _) => self.host.unneeded_packages(self.format, &[], options)?,
            ([PackageOp::Remove(names)], Format::Deb) => {
                self.host.unneeded_packages(self.format, names, options)?
            }
            _ => None,
        };
        let has_none = names.as_ref().is_some_and(Vec::is_empty);
        Ok((!has_none).then(|| PackageOp::RemoveUnneeded(names.unwrap_or_default())))
    }

    /// Deletes the packages that apt has downloaded.
    pub(super) fn clean(&self) -> Result<Decision, Halt> {
        let cleaning = self.wanted.maintenance.cleaning;
        let Some(verb) = cleaning.filter(|_| self.format == Format::Deb && !self.host.round.acted)
        else {
            return Ok(Decision::default());
        };
        let has_work = match verb {
            "clean" => sh!("set -- /var/cache/apt/archives/*.deb; [ -e \"$1\" ]"),
            _ => sh! {
                "apt-get --simulate -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= ",
                "-o Debug::NoLocking=true autoclean | grep -q '^Del '",
            },
        };
        if !self.host.query(has_work)?.succeeded() {
            return Ok(Decision::default());
        }
        let what = format!("apt-get {verb}");
        let action =
            ProgramAction::new(&what, sh!("exec apt-get -q -y ", verb), Footprint::Service);
        Ok(Decision::change(what, vec![action.into()]))
    }
}

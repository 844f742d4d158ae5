//! Compares the packages that a task wants with those that are installed.

use std::time::Duration;

use super::exclude;
use super::package::{Goal, Packages};
use crate::host::guard::Guarded;
use crate::host::packages::{Format, Installed, PackageAction, PackageOp, Spec};
use crate::host::{Action, Halt, View};
use crate::modules::{Decision, Diff, Resource};

impl Resource for Packages {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let format = self.format.map_or_else(|| host.package_format(), Ok)?;
        let task = Task { wanted: self, host, format };
        if self.only_refreshes {
            return task.refresh();
        }
        if self.only_maintains {
            return task.maintain();
        }
        if !self.downloads.is_empty() {
            return task.decide_with_downloads();
        }
        let (installed, specs) = (host.packages(format), task.specs());
        let (installed, specs) = (installed?, specs?);
        task.decide(installed, &specs)
    }

    /// Looking for upgrades is slow, and any earlier change would discard the answer.
    fn looks_ahead(&self) -> bool {
        self.goal != Goal::Latest && !self.only_maintains
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.goal != Goal::Present && !self.only_refreshes
            || !self.files.is_empty()
            || !self.downloads.is_empty()
            || self.only_upgrades
            || self.maintenance != Default::default()
            || self.hold == Some(false)
        {
            return Err(Halt::Fail("a script can only install packages by name".into()));
        }
        let format = self.format.map_or_else(|| host.package_format(), Ok)?;
        let specs = Task { wanted: self, host, format }.specs()?;
        let names: Vec<String> = specs.iter().map(|spec| spec.name.clone()).collect();
        let action = |op| {
            let (before, held_before) = Default::default();
            Action::Package(PackageAction {
                format,
                op,
                before,
                held_before,
                options: self.options(format).clone(),
            })
        };
        let first =
            if self.only_refreshes { PackageOp::Refresh } else { PackageOp::Install(specs) };
        let mut work = Vec::from_iter(Guarded::of(&action(first)).map_err(Halt::Fail)?);
        match (self.hold, format) {
            (Some(true), Format::Deb) => work.extend(
                Guarded::of(&action(PackageOp::Hold { names, held: true })).map_err(Halt::Fail)?,
            ),
            (Some(true), Format::Rpm) => {
                work.extend(names.iter().map(|name| exclude::for_script(name)))
            }
            _ => {}
        }
        Ok(Decision::scripted(work))
    }
}

/// A request on one host, whose package format is known.
pub(super) struct Task<'a> {
    pub wanted: &'a Packages,
    pub host: &'a View<'a>,
    pub format: Format,
}

impl Task<'_> {
    pub(super) fn specs(&self) -> Result<Vec<Spec>, Halt> {
        let named = (self.wanted.names.iter())
            .map(|name| Spec::parse(self.format, name).map_err(Halt::Refuse));
        let files =
            self.wanted.files.iter().map(|file| self.host.package_in_file(self.format, file));
        Halt::all(named.chain(files))
    }

    pub(super) fn decide(&self, installed: &Installed, specs: &[Spec]) -> Result<Decision, Halt> {
        let is_wanted = |spec: &&Spec| {
            !self.wanted.only_upgrades || installed.usable().any(|package| spec.names(package))
        };
        let specs = &specs.iter().filter(is_wanted).cloned().collect::<Vec<_>>()[..];
        let mut ops = match self.wanted.goal {
            Goal::Absent => self.removals(installed, specs),
            Goal::Present | Goal::Latest => self.installs(installed, specs)?,
        };
        let before = installed.usable().filter(|one| specs.iter().any(|spec| spec.names(one)));
        let before: Vec<_> = before.map(|one| (one.name.clone(), one.version.clone())).collect();
        if self.host.round.acted && !ops.is_empty() {
            let left = summary(&self.actions(ops, &before));
            return Err(Halt::Fail(format!(
                "the package manager reported success, but did not {left}"
            )));
        }
        let mut lists_may_be_stale = false;
        let floating = self.floating(installed, specs);
        if !floating.is_empty() && !self.host.round.acted {
            let newer = if self.lists_are_stale()? && !self.host.round.prepared {
                if !self.host.round.planning {
                    return Ok(Decision { is_preparation: true, ..self.refresh()? });
                }
                lists_may_be_stale = true;
                floating
            } else {
                self.host.upgradable(self.format, &floating, self.wanted.options(self.format))?
            };
            ops.extend((!newer.is_empty()).then_some(PackageOp::Upgrade(newer)));
        }
        // dnf removes unneeded packages even if those that are named are gone already.
        let is_rpm_removal = self.format == Format::Rpm && self.wanted.goal == Goal::Absent;
        if !ops.is_empty() || is_rpm_removal && !self.host.round.acted {
            ops.extend(self.unneeded(&ops)?);
        }
        if !ops.is_empty() && installed.needs_repair() || self.was_interrupted(installed)? {
            ops.insert(0, PackageOp::Repair);
        }
        let dependencies = self.pin_versions(&mut ops)?;
        let holds = self.holds(installed, specs, &mut ops)?;
        if !ops.is_empty() {
            self.wait_for_lock()?;
        }
        let state = if self.wanted.goal == Goal::Absent { "absent" } else { "installed" };
        let names: Vec<&str> = specs.iter().map(|spec| spec.name.as_str()).collect();
        let actions = self.actions(ops, &before);
        let caveat = if lists_may_be_stale { ", if fresh lists have a newer version" } else { "" };
        let decision = Decision::unchanged(format!("already {state}: {}", names.join(", ")))
            .and(Decision {
                diffs: dependencies,
                ..Decision::change(summary(&actions) + caveat, actions)
            })
            .and(holds)
            .and(self.clean()?);
        Ok(decision.rechecked())
    }

    /// dpkg can be interrupted after the wanted packages are installed, while it runs their
    /// triggers.
    fn was_interrupted(&self, installed: &Installed) -> Result<bool, Halt> {
        Ok(installed.was_interrupted
            && !self.host.round.acted
            && self.host.identity().uid == 0
            && self.host.package_lock_holder(self.format)?.is_none())
    }

    /// For a saved plan, pins the version of each package to install. Returns a diff for each
    /// dependency that is installed with them.
    fn pin_versions(&self, ops: &mut [PackageOp]) -> Result<Vec<Diff>, Halt> {
        let mut dependencies = Vec::new();
        for op in ops.iter_mut().filter(|_| self.host.round.is_reviewed) {
            let (PackageOp::Install(specs) | PackageOp::Upgrade(specs)) = op else { continue };
            let options = self.wanted.options(self.format);
            for (name, version) in self.host.on_offer(self.format, specs, options)? {
                match specs.iter_mut().find(|spec| spec.name == name) {
                    Some(spec) if spec.text == name => {
                        *spec = Spec::parse(self.format, &format!("{name}={version}"))
                            .map_err(Halt::Refuse)?;
                    }
                    Some(_) => {}
                    None => {
                        let had =
                            self.host.packages(self.format)?.usable().find(|it| it.name == name);
                        let had = had.map_or("none", |package| &package.version);
                        dependencies.push(Diff::value(format!("dependency {name}"), had, version));
                    }
                }
            }
        }
        Ok(dependencies)
    }

    fn removals(&self, installed: &Installed, specs: &[Spec]) -> Vec<PackageOp> {
        let mut names = Vec::new();
        for spec in specs {
            let matching = installed.removable(spec, self.wanted.purge);
            names.extend(matching.map(|package| spec.word_to_remove(package)));
        }
        Vec::from_iter((!names.is_empty()).then_some(PackageOp::Remove(names)))
    }

    fn installs(&self, installed: &Installed, specs: &[Spec]) -> Result<Vec<PackageOp>, Halt> {
        let (mut upgrades, mut downgrade) = (Vec::new(), Vec::new());
        for spec in specs.iter().filter(|spec| installed.satisfying(spec).is_none()).cloned() {
            match installed.usable().find(|package| spec.downgrades(package)) {
                Some(newer) if !self.wanted.allow_downgrade => {
                    return Err(Halt::Refuse(format!(
                        "{} {} is installed, which is newer than {}; set `allow_downgrade: \
                         true` to downgrade it",
                        newer.name,
                        newer.version,
                        spec.version()
                    )));
                }
                Some(_) => downgrade.push(spec),
                None => upgrades.push(spec),
            }
        }
        let downgrade = (!downgrade.is_empty()).then_some(PackageOp::Downgrade(downgrade));
        Ok(downgrade
            .into_iter()
            .chain((!upgrades.is_empty()).then_some(PackageOp::Install(upgrades)))
            .collect())
    }

    /// Returns the installed packages that should be upgraded to the repository's latest version.
    fn floating(&self, installed: &Installed, specs: &[Spec]) -> Vec<Spec> {
        let floats = |spec: &&Spec| {
            self.wanted.goal == Goal::Latest
                && !spec.names_one_version()
                && installed.satisfying(spec).is_some_and(|package| !package.is_planned())
        };
        specs.iter().filter(floats).cloned().collect()
    }

    /// Adds a dpkg hold to `ops`, or returns the equivalent edit for RPM.
    fn holds(
        &self,
        installed: &Installed,
        specs: &[Spec],
        ops: &mut Vec<PackageOp>,
    ) -> Result<Decision, Halt> {
        let Some(held) = self.wanted.hold else { return Ok(Decision::default()) };
        let name_of =
            |spec: &Spec| installed.satisfying(spec).map_or(&spec.name, |one| &one.name).clone();
        if self.format == Format::Rpm {
            return exclude::decide(
                self.host,
                &specs.iter().map(name_of).collect::<Vec<_>>(),
                held,
            );
        }
        // apt removes the hold on a package that it changes.
        let holds_may_be_lost = held && !ops.is_empty();
        let differs = |spec: &&Spec| {
            holds_may_be_lost || installed.satisfying(spec).is_some_and(|one| one.is_held != held)
        };
        let names: Vec<String> = specs.iter().filter(differs).map(name_of).collect();
        ops.extend((!names.is_empty()).then_some(PackageOp::Hold { names, held }));
        Ok(Decision::default())
    }

    pub(super) fn lists_are_stale(&self) -> Result<bool, Halt> {
        self.host
            .package_lists_are_stale(self.format, self.wanted.options(self.format).max_cache_age)
    }

    pub(super) fn refresh(&self) -> Result<Decision, Halt> {
        if !self.lists_are_stale()? {
            return Ok(Decision::unchanged("the package lists are up to date")
                .result("cache_updated", false));
        }
        self.wait_for_lock()?;
        let actions = self.actions(vec![PackageOp::Refresh], &[]);
        let decision = Decision::change(summary(&actions), actions).result("cache_updated", true);
        Ok(Decision { is_quiet: true, ..decision })
    }

    pub(super) fn wait_for_lock(&self) -> Result<(), Halt> {
        if self.host.round.planning {
            return Ok(());
        }
        let seconds = self.wanted.options(self.format).lock_timeout;
        match self.host.package_lock_holder(self.format)? {
            None => Ok(()),
            Some(holder) if self.host.round.overdue => Err(Halt::Fail(format!(
                "{holder} still holds the package lock after {seconds} s; let it finish, or raise `lock_timeout`"
            ))),
            Some(holder) => Err(Halt::NotYet {
                waiting_for: format!("the package lock, which {holder} holds"),
                interval: Duration::from_secs(1),
                timeout: Duration::from_secs(seconds.into()),
            }),
        }
    }

    pub(super) fn actions(&self, ops: Vec<PackageOp>, before: &[(String, String)]) -> Vec<Action> {
        let (format, options) = (self.format, self.wanted.options(self.format));
        let installed = self.host.packages(format).into_iter().flat_map(Installed::usable);
        let held: Vec<_> =
            installed.filter(|one| one.is_held).map(|one| one.name.clone()).collect();
        let action = |op| PackageAction {
            format,
            op,
            before: before.to_vec(),
            held_before: held.clone(),
            options: options.clone(),
        };
        ops.into_iter().map(action).map(Action::Package).collect()
    }
}

pub(super) fn summary(actions: &[Action]) -> String {
    actions.iter().map(|action| action.describe()).collect::<Vec<_>>().join("; ")
}

//! Packages: those that came with enlist go, unless one that stays needs them.

use std::collections::BTreeSet;

use super::{listed, switch_off};
use crate::host::journal::Packages;
use crate::host::packages::{Format, Installed, KeyAction, Options, PackageAction, PackageOp};
use crate::host::units::Unit;
use crate::host::{Action, Halt, Observation, Probe, View};
use crate::modules::Decision;

const LOCK_TIMEOUT: u32 = 300;
const NOTHING: &str = "no package is left to remove";

pub fn decide(
    host: &View<'_>,
    was: &Packages,
    keep: &[String],
    also: &[String],
) -> Result<Decision, Halt> {
    let format = match was.format {
        Some(format) => format,
        None if also.is_empty() => return Ok(Decision::unchanged(NOTHING)),
        None => host.package_format()?,
    };
    let installed = host.packages(format)?;
    let keeps_settings = |name: &String| was.had_settings.contains(name) && !also.contains(name);
    let is_there = |name: &&String| {
        if keeps_settings(name) {
            installed.usable().any(|one| one.name == **name)
        } else {
            installed.knows(name)
        }
    };
    let mut going: BTreeSet<String> = was
        .new
        .iter()
        .chain(also)
        .filter(is_there)
        .filter(|name| !keep.contains(name))
        .cloned()
        .collect();
    let mut warnings = lasting(was, installed, &going);
    if !going.is_empty() {
        for (name, by) in host.still_needed(format, &going)? {
            warnings.push(format!("{name} stays, since {by} needs it"));
            going.remove(&name);
        }
    }
    // Not every package stops its own units, or takes their links out of /etc.
    let names = if going.is_empty() { BTreeSet::new() } else { host.units_of(format, &going)? };
    let mut actions = switch_off(host, &names)?;
    let leaves = names
        .into_iter()
        .map(|name| (Probe::Unit(name), Observation::Unit(Unit::missing())))
        .collect();
    let marked = |held: bool| {
        let differing = installed
            .usable()
            .filter(|one| one.is_held != held && was.holds.get(&one.name) == Some(&held));
        let names: Vec<String> = differing.map(|one| one.name.clone()).collect();
        (!names.is_empty()).then_some(PackageOp::Hold { names, held })
    };
    let (removed, purged): (Vec<_>, Vec<_>) = going.into_iter().partition(keeps_settings);
    let ops = [
        marked(false),
        marked(true),
        (!removed.is_empty()).then_some(PackageOp::Remove(removed)),
        (!purged.is_empty()).then_some(PackageOp::Purge(purged)),
    ];
    actions.extend(ops.into_iter().flatten().map(|op| action(format, op)));
    actions.extend(imported_keys(was, installed));
    Ok(Decision { warnings, leaves, ..listed(actions, NOTHING) })
}

fn action(format: Format, op: PackageOp) -> Action {
    let options = Options { lock_timeout: LOCK_TIMEOUT, ..Options::default() };
    Action::Package(PackageAction {
        format,
        op,
        before: Vec::new(),
        held_before: Vec::new(),
        options,
    })
}

/// RPM keeps a key as a package, whose version is the end of the fingerprint.
fn imported_keys<'a>(
    was: &'a Packages,
    installed: &'a Installed,
) -> impl Iterator<Item = Action> + 'a {
    installed.usable().filter(|one| one.name == "gpg-pubkey").filter_map(|key| {
        let id = key.version.split('-').next()?;
        let is_ours = was.keys.iter().any(|fingerprint| fingerprint.to_lowercase().ends_with(id));
        is_ours.then(|| {
            Action::Key(KeyAction::Erase { package: format!("gpg-pubkey-{}", key.version) })
        })
    })
}

/// Going back would take a repository that may be gone, or have moved on.
fn lasting(was: &Packages, installed: &Installed, going: &BTreeSet<String>) -> Vec<String> {
    let find = |name: &str| installed.usable().find(|one| one.name == name);
    let moved =
        was.versions.iter().filter(|(name, _)| !going.contains(*name)).filter_map(|(name, old)| {
            let now = &find(name)?.version;
            (now != old).then(|| format!("{name} stays at {now}; it was at {old}"))
        });
    let gone = was.removed.iter().filter(|name| find(name).is_none());
    moved
        .chain(gone.map(|name| format!("{name} was removed, and is not installed again")))
        .collect()
}

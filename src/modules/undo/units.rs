//! Undoes changes to services. Those that were not running are stopped first. The others are
//! restarted last, once their old files are back.

use super::{listed, unit_change};
use crate::host::journal::Changes;
use crate::host::resolver::Reload;
use crate::host::undo::UndoAction;
use crate::host::units::{UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::modules::Decision;
use crate::sh;

pub fn stop(
    host: &View<'_>,
    changes: &Changes,
    keep: &[String],
    also: &[UnitName],
) -> Result<Decision, Halt> {
    // A host without systemd may still have a runtime to remove.
    if !also.is_empty() && !host.query(sh!("[ -d /run/systemd/system ]"))?.succeeded() {
        return Ok(Decision::unchanged("the host does not run systemd"));
    }
    let recorded = changes
        .units
        .iter()
        .filter(|(name, _)| !also.contains(name) && !keep.contains(&name.to_string()));
    let recorded = recorded
        .map(|(name, was)| (name, was.was_running == Some(false), was.was_enabled == Some(false)));
    let wanted: Vec<_> = also.iter().map(|name| (name, true, false)).chain(recorded).collect();
    let units = Halt::all(wanted.iter().map(|(name, ..)| host.unit(name)))?;
    let mut actions = Vec::new();
    for ((name, stops, disables), unit) in wanted.into_iter().zip(units) {
        actions.extend((stops && unit.is_running()).then(|| unit_change(name, Verb::Stop)));
        actions.extend((disables && unit.is_enabled()).then(|| unit_change(name, Verb::Disable)));
    }
    Ok(listed(actions, "no services are left to stop"))
}

pub fn restore(host: &View<'_>, changes: &Changes, keep: &[String]) -> Result<Decision, Halt> {
    let units = Halt::all(changes.units.keys().map(|name| host.unit(name)));
    let reloads = Halt::all(changes.resolver_reloads.iter().map(|reload| reload_of(host, *reload)));
    let mut actions = Vec::new();
    for ((name, was), unit) in changes.units.iter().zip(units?).filter(|(_, unit)| unit.exists()) {
        if keep.contains(&name.to_string()) {
            continue;
        }
        // If a unit is inactive although enlist left it running, someone stopped it on purpose.
        let is_meant_to_run = was.is_stopped || unit.get("ActiveState") != "inactive";
        let is_usable = !was.was_masked.unwrap_or(unit.is_masked());
        let start = if unit.is_running() { Verb::Restart } else { Verb::Start };
        let verbs = [
            (is_usable && unit.is_masked(), Verb::Unmask),
            (!is_usable && !unit.is_masked(), Verb::Mask),
            (is_usable && was.was_enabled == Some(true) && !unit.is_enabled(), Verb::Enable),
            (is_usable && was.was_running == Some(true) && is_meant_to_run, start),
        ];
        actions.extend(
            verbs
                .into_iter()
                .filter(|(is_needed, _)| *is_needed)
                .map(|(_, verb)| unit_change(name, verb)),
        );
    }
    actions.extend(reloads?.into_iter().flatten());
    // Unit files and /etc/fstab may have changed under systemd.
    if !changes.units.is_empty() {
        actions.insert(0, Action::Unit(UnitAction::DaemonReload));
    }
    Ok(listed(actions, "no services need to be restarted"))
}

/// Makes the program that manages resolv.conf reload its restored settings, if it is still running.
fn reload_of(host: &View<'_>, reload: Reload) -> Result<Option<Action>, Halt> {
    let unit = match reload {
        Reload::NetworkManager => Some("NetworkManager.service"),
        Reload::Resolved => Some("systemd-resolved.service"),
        Reload::Dnsmasq => Some("dnsmasq.service"),
        Reload::Resolvconf => None,
    };
    let unit = unit.map(|name| host.unit(&UnitName::fixed(name))).transpose()?;
    Ok(unit
        .is_none_or(|unit| unit.is_running())
        .then_some(Action::Undo(UndoAction::Reload(reload))))
}

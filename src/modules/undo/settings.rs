//! The running kernel: parameters, the host's name, SELinux, swap and mounts. Modules stay loaded.

use std::collections::HashSet;

use super::listed;
use crate::host::files::RemotePath;
use crate::host::fstab;
use crate::host::journal::Ledger;
use crate::host::kernel::KernelAction;
use crate::host::settings::{SettingAction, hostname_query};
use crate::host::undo::UndoAction;
use crate::host::{Action, Halt, View};
use crate::modules::Decision;
use crate::sh;

pub fn decide(host: &View<'_>, ledger: &Ledger) -> Result<Decision, Halt> {
    let sysctls = Halt::all(ledger.sysctls.iter().map(|(path, old)| sysctl(host, path, old)));
    // Only the first change of a setting tells what it was.
    let mut seen = HashSet::new();
    let firsts: Vec<_> =
        ledger.settings.iter().filter(|setting| seen.insert(subject(setting))).collect();
    let settings = Halt::all(firsts.into_iter().rev().map(|first| opposite(host, first)));
    Ok(listed(
        sysctls?.into_iter().chain(settings?).flatten().collect(),
        "the kernel's settings are as they were",
    ))
}

fn sysctl(host: &View<'_>, path: &str, old: &str) -> Result<Option<Action>, Halt> {
    let reply = host.query(sh!("exec cat ", path))?;
    let differs = reply.succeeded() && !reply.text().split_whitespace().eq(old.split_whitespace());
    let before = Some(reply.text().trim().to_owned());
    Ok(differs.then(|| {
        Action::Kernel(KernelAction::Set { path: path.into(), value: old.into(), before })
    }))
}

fn subject(setting: &SettingAction) -> String {
    match setting {
        SettingAction::Hostname { .. } => "hostname".into(),
        SettingAction::Enforce(_) => "enforce".into(),
        SettingAction::Boolean { name, .. } => format!("boolean {name}"),
        SettingAction::SwapOff(areas) => format!("swap {areas:?}"),
        SettingAction::Mount(it) | SettingAction::Remount(it) | SettingAction::Unmount(it) => {
            it.point.clone()
        }
    }
}

fn opposite(host: &View<'_>, first: &SettingAction) -> Result<Option<Action>, Halt> {
    let says = |script| Ok::<_, Halt>(host.query(script)?.text().trim().to_owned());
    let has = |table: &str, field: usize, name: &str| {
        let table = says(sh!("exec cat ", table))?;
        Ok::<_, Halt>(
            table
                .lines()
                .any(|line| line.split_whitespace().nth(field) == Some(&fstab::escape(name))),
        )
    };
    let (is_due, action) = match first.clone() {
        SettingAction::Hostname { before, after } => (
            says(hostname_query())? == after && before != after,
            Action::Setting(SettingAction::Hostname { before: after, after: before }),
        ),
        SettingAction::Enforce(on) => (
            says(sh!("getenforce"))? == if on { "Enforcing" } else { "Permissive" },
            Action::Setting(SettingAction::Enforce(!on)),
        ),
        SettingAction::Boolean { name, before, after, persistent } => (
            says(sh!("getsebool ", name))?.ends_with(if before { " off" } else { " on" }),
            Action::Setting(SettingAction::Boolean {
                name,
                before: after,
                after: before,
                persistent,
            }),
        ),
        SettingAction::SwapOff(areas) => {
            let mut off = Vec::new();
            for area in areas {
                let is_there = host.query(sh!("[ -e ", area, " ]"))?.succeeded();
                off.extend((is_there && !has("/proc/swaps", 0, &area)?).then_some(area));
            }
            (!off.is_empty(), Action::Undo(UndoAction::SwapOn(off)))
        }
        SettingAction::Mount(entry) => (
            has("/proc/self/mounts", 1, &entry.point)?,
            Action::Setting(SettingAction::Unmount(entry)),
        ),
        SettingAction::Unmount(entry) => {
            let listed = host.read_text(&RemotePath::fixed("/etc/fstab"))?.1.unwrap_or_default();
            let is_listed =
                listed.lines().filter_map(fstab::Entry::parse).any(|it| it.point == entry.point);
            (
                is_listed && !has("/proc/self/mounts", 1, &entry.point)?,
                Action::Undo(UndoAction::Mount(entry.point)),
            )
        }
        SettingAction::Remount(_) => return Ok(None),
    };
    Ok(is_due.then_some(action))
}

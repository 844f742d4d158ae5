//! Undoes changes to the running kernel: parameters, the host name, SELinux, swap and mounts.
//! Kernel modules stay loaded.

use super::listed;
use crate::host::files::{Follow, Kind, RemotePath};
use crate::host::fstab;
use crate::host::journal::Changes;
use crate::host::kernel::KernelAction;
use crate::host::settings::{SettingAction, hostname_query};
use crate::host::undo::UndoAction;
use crate::host::{Action, Halt, View};
use crate::modules::Decision;
use crate::sh;

/// `keep` lists paths under /proc/sys.
pub fn decide(host: &View<'_>, changes: &Changes, keep: &[String]) -> Result<Decision, Halt> {
    let sysctls = changes.sysctls.iter().filter(|(path, _)| !keep.contains(path));
    let sysctls = Halt::all(sysctls.map(|(path, history)| sysctl(host, path, history)));
    let settings = changes.settings.values().rev().filter_map(|history| overall(history));
    let settings = Halt::all(settings.map(|change| inverse(host, &change)));
    let programs = super::programs::restore(host, changes);
    let mut all = sysctls?.into_iter().fold(Decision::default(), Decision::and);
    all.actions.extend(settings?.into_iter().flatten().chain(programs?));
    Ok(Decision {
        warnings: all.warnings,
        ..listed(all.actions, "no settings are left to restore")
    })
}

/// A change is undone only from the value that it set.
fn sysctl(host: &View<'_>, path: &str, history: &[(String, String)]) -> Result<Decision, Halt> {
    let reply = host.query(sh!("exec cat ", path))?;
    let is_same = |one: &str, other: &str| one.split_whitespace().eq(other.split_whitespace());
    let now = reply.text().trim().to_owned();
    let old = (history.iter().rev())
        .fold(&now, |value, (before, after)| if is_same(value, after) { before } else { value });
    Ok(if !reply.succeeded() || history.first().is_some_and(|first| is_same(&first.0, &now)) {
        Decision::default()
    } else if is_same(old, &now) {
        Decision::default().warn(format!("{path} stays at {now}, which someone else has set"))
    } else if let Some(file) = file_that_sets(host, path, &now)? {
        Decision::default().warn(format!("{path} stays at {now}, which {file} asks for"))
    } else {
        let set = KernelAction::Set { path: path.into(), value: old.clone(), before: Some(now) };
        Decision::change("", vec![Action::Kernel(set)])
    })
}

/// The scale-up's own files have been removed by now, so any file that sets the value is someone
/// else's.
fn file_that_sets(host: &View<'_>, path: &str, value: &str) -> Result<Option<RemotePath>, Halt> {
    let dotted = |name: &str| name.trim().trim_start_matches('-').replace('/', ".");
    let name = dotted(path.trim_start_matches("/proc/sys/"));
    let sets = |line: &str| {
        line.split_once('=').is_some_and(|(key, wanted)| {
            dotted(key) == name && wanted.split_whitespace().eq(value.split_whitespace())
        })
    };
    let listed = host.list(&host.find(&RemotePath::fixed("/etc/sysctl.d"), Follow::Yes)?)?;
    let listed = (listed.iter())
        .filter(|it| it.kind() == Some(&Kind::File) && it.path.name().ends_with(".conf"))
        .map(|it| RemotePath::from(&it.path));
    let files = listed.chain([RemotePath::fixed("/etc/sysctl.conf")]).map(|file| {
        let bytes = host.read(&file)?.1.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).lines().any(sets).then_some(file))
    });
    Ok(Halt::all(files)?.into_iter().flatten().next())
}

/// Combines the changes of one setting into one. The first has the original value.
fn overall(history: &[SettingAction]) -> Option<SettingAction> {
    Some(match (history.first()?.clone(), history.last()?) {
        (SettingAction::Hostname { before, .. }, SettingAction::Hostname { after, .. }) => {
            SettingAction::Hostname { before, after: after.clone() }
        }
        (first, _) => first,
    })
}

fn inverse(host: &View<'_>, first: &SettingAction) -> Result<Option<Action>, Halt> {
    let output_of = |script| Ok::<_, Halt>(host.query(script)?.text().trim().to_owned());
    let has = |table: &str, field: usize, name: &str| {
        let table = output_of(sh!("exec cat ", table))?;
        Ok::<_, Halt>(
            table
                .lines()
                .any(|line| line.split_whitespace().nth(field) == Some(&fstab::escape(name))),
        )
    };
    let (is_needed, action) = match first.clone() {
        SettingAction::Hostname { before, after } => (
            output_of(hostname_query())? == after && before != after,
            Action::Setting(SettingAction::Hostname { before: after, after: before }),
        ),
        SettingAction::Enforce(on) => (
            output_of(sh!("getenforce"))? == if on { "Enforcing" } else { "Permissive" },
            Action::Setting(SettingAction::Enforce(!on)),
        ),
        SettingAction::Boolean { name, before, after, persistent } => (
            output_of(sh!("getsebool ", name))?.ends_with(if before { " off" } else { " on" }),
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
    Ok(is_needed.then_some(action))
}

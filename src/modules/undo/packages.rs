//! Removes the packages that enlist installed, unless someone else now relies on them.
//!
//! A purge runs a package's own clean-up and deletes its settings, so a package is purged only if
//! that provably loses nothing. Otherwise it is removed, and its settings and data stay.

use std::collections::{BTreeMap, BTreeSet};

use super::{is_kept, listed, switch_off};
use crate::host::journal::{Changes, Packages};
use crate::host::packages::{
    Contents, Format, Installed, KeyAction, Options, PackageAction, PackageOp,
};
use crate::host::units::Unit;
use crate::host::{Action, Halt, Observation, Probe, View};
use crate::modules::Decision;

const LOCK_TIMEOUT: u32 = 300;
const NOTHING: &str = "no packages are left to remove";
/// The packages that keep a firewall's rules in force.
const FIREWALLS: [&str; 6] = [
    "firewalld",
    "iptables",
    "iptables-persistent",
    "iptables-services",
    "netfilter-persistent",
    "nftables",
];

pub struct Request<'a> {
    pub keep: &'a [String],
    pub keep_paths: &'a [String],
    /// These are removed whoever installed them.
    pub also: &'a [String],
}

/// The decision, and the packages that stay but that a later `--all` may remove.
pub type Decided = (Decision, Option<(Format, Vec<String>)>);

pub fn decide(
    host: &View<'_>,
    (changes, others): (&Changes, &Changes),
    request: &Request<'_>,
) -> Result<Decided, Halt> {
    let was = &changes.packages;
    let format = match was.format {
        Some(format) => format,
        None if request.also.is_empty() => return Ok((Decision::unchanged(NOTHING), None)),
        None => host.package_format()?,
    };
    let installed = host.packages(format)?;
    let mut to_remove: BTreeSet<String> =
        was.new.iter().chain(request.also).filter(|name| installed.knows(name)).cloned().collect();
    let contents = match to_remove.is_empty() {
        true => Ok(BTreeMap::new()),
        false => host.package_contents(format, &to_remove),
    };
    let has_dependencies = to_remove.iter().any(|name| !was.named.contains(name));
    let wanted = if has_dependencies { host.wanted_packages(format) } else { Ok(None) };
    let (contents, wanted, touched) = (contents?, wanted?, others.packages.touched());
    let rules = RemovalRules { installed, was, others, touched, wanted, request };

    let (mut warnings, mut handed_over) = (Vec::new(), Vec::new());
    for (name, contents) in &contents {
        let is_shared = rules.is_shared(name);
        let reason = is_shared.then(|| "another playbook relies on it".to_owned());
        if let Some(reason) = reason.or_else(|| rules.reason_to_keep(name, contents)) {
            warnings.push(format!("{name} stays, since {reason}"));
            handed_over.extend(is_shared.then(|| name.clone()));
            to_remove.remove(name);
        }
    }
    if !to_remove.is_empty() {
        let is_shared = !handed_over.is_empty() || !rules.touched.is_empty();
        for (name, by) in host.still_needed(format, &to_remove)? {
            warnings.push(format!("{name} stays, since {by} needs it"));
            to_remove.remove(&name);
            handed_over.extend(Some(name).filter(|name| is_shared && was.new.contains(name)));
        }
    }
    warnings.extend(not_undone(was, installed, &to_remove));

    let (mut purged, mut deleted) = (Vec::new(), Vec::new());
    for (name, contents) in contents.iter().filter(|(name, _)| to_remove.contains(*name)) {
        let reason = rules.reason_not_to_purge(name, contents).filter(|_| format == Format::Deb);
        let goes = |path: &str, is_config: bool| {
            if is_config { reason.is_none() } else { path.starts_with("/etc/") }
        };
        let files = contents.files.iter().filter(|(path, file)| goes(path, file.is_config));
        deleted.extend(files.map(|(path, _)| format!("delete {path}, as part of {name}")));
        match reason {
            None => purged.push(name.clone()),
            Some(_) if !installed.has_files(name) => {}
            Some(reason) => warnings.push(format!(
                "{name} is removed and not purged, so its settings and data stay, since {reason}"
            )),
        }
    }

    // Not every package stops its own units or removes their links from /etc.
    let units =
        if to_remove.is_empty() { BTreeSet::new() } else { host.units_of(format, &to_remove)? };
    let mut actions = switch_off(host, &units)?;
    let leaves = units
        .into_iter()
        .map(|name| (Probe::Unit(name), Observation::Unit(Unit::missing())))
        .collect();
    let mut removed: Vec<String> =
        to_remove.into_iter().filter(|it| installed.has_files(it)).collect();
    // They may depend on each other, so if any is not purged, all are first removed together.
    if removed.iter().all(|name| purged.contains(name)) {
        removed.clear();
    }
    let ops = [
        rules.restore_holds(false),
        rules.restore_holds(true),
        (!removed.is_empty()).then_some(PackageOp::Uninstall(removed)),
        (!purged.is_empty()).then_some(PackageOp::Purge(purged)),
    ];
    actions.extend(ops.into_iter().flatten().map(|op| action(format, op)));
    actions.extend(imported_keys(was, installed));
    let mut decision = Decision { warnings, leaves, ..listed(actions, NOTHING) };
    decision.summary = [vec![decision.summary], deleted].concat().join("\n");
    Ok((decision, (!handed_over.is_empty()).then_some((format, handed_over))))
}

struct RemovalRules<'a> {
    installed: &'a Installed,
    was: &'a Packages,
    /// The changes that are not undone.
    others: &'a Changes,
    touched: BTreeSet<&'a String>,
    wanted: Option<BTreeSet<String>>,
    request: &'a Request<'a>,
}

impl RemovalRules<'_> {
    fn is_shared(&self, name: &String) -> bool {
        let holds_rules = FIREWALLS.contains(&name.as_str()) && !self.others.firewall.is_empty();
        !self.request.also.contains(name) && (self.touched.contains(name) || holds_rules)
    }

    fn reason_to_keep(&self, name: &String, contents: &Contents) -> Option<String> {
        if self.request.keep.contains(name) {
            return Some("it is a package to keep".into());
        }
        let package = self.installed.usable().find(|one| one.name == *name);
        if let Some(package) = package.filter(|_| !self.request.also.contains(name)) {
            if package.is_held && !self.was.holds.contains_key(name) {
                return Some("someone has put it on hold".into());
            }
            match &self.wanted {
                _ if self.was.named.contains(name) => {}
                None => return Some("it is not known whether someone has asked for it".into()),
                Some(wanted) if wanted.contains(name) => {
                    return Some("someone has asked for it by name".into());
                }
                Some(_) => {}
            }
        }
        self.file_worth_keeping(contents, false)
    }

    fn reason_not_to_purge(&self, name: &String, contents: &Contents) -> Option<String> {
        let is_older = self.was.had_settings.contains(name) && !self.request.also.contains(name);
        (self.file_worth_keeping(contents, true))
            .or_else(|| Some(format!("{} may have been edited", contents.handled.first()?)))
            .or_else(|| is_older.then(|| "they were there before enlist".into()))
            .or_else(|| contents.has_own_purge.then(|| "its purge script may delete data".into()))
    }

    fn file_worth_keeping(&self, contents: &Contents, is_config: bool) -> Option<String> {
        let mut files = contents.files.iter().filter(|(_, file)| file.is_config == is_config);
        files.find_map(|(path, file)| match file.is_edited {
            true => Some(format!("{path} was edited")),
            false => {
                is_kept(path, self.request.keep_paths).then(|| format!("{path} is to be kept"))
            }
        })
    }

    /// Restores the holds that enlist set or released.
    fn restore_holds(&self, held: bool) -> Option<PackageOp> {
        let differing = self.installed.usable().filter(|one| {
            one.is_held != held
                && self.was.holds.get(&one.name) == Some(&held)
                && !self.others.packages.holds.contains_key(&one.name)
        });
        let names: Vec<String> = differing.map(|one| one.name.clone()).collect();
        (!names.is_empty()).then_some(PackageOp::Hold { names, held })
    }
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

/// Returns warnings about the version changes and removals that are not undone. Undoing them would
/// need a repository that may be gone, or may no longer have the old version.
fn not_undone(was: &Packages, installed: &Installed, to_remove: &BTreeSet<String>) -> Vec<String> {
    let find = |name: &str| installed.usable().find(|one| one.name == name);
    let moved = was.versions.iter().filter(|(name, _)| !to_remove.contains(*name)).filter_map(
        |(name, old)| {
            let now = &find(name)?.version;
            (now != old).then(|| format!("{name} stays at {now}; it was at {old}"))
        },
    );
    let gone = was.removed.iter().filter(|name| find(name).is_none());
    moved
        .chain(gone.map(|name| format!("{name} was removed, and is not installed again")))
        .collect()
}

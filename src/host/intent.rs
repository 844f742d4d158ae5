//! What an action amounts to for a reviewer: its subject, and whether it calls for a second look.

use serde::{Deserialize, Serialize};

use super::accounts::AccountOp;
use super::files::{Content, FileOp, sha256};
use super::images::ImageOp;
use super::packages::{PackageOp, Spec};
use super::units::{UnitAction, Verb};
use super::{Action, Effect, Input, Site};

/// What can hurt a host that is in service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    Reboot,
    Restart,
    Stop,
    Removal,
    Upgrade,
    Firewall,
}

/// From the general to the particular. Approving one approves all that begin with it.
pub type Intent = Vec<String>;

impl Action {
    pub fn concern(&self) -> Option<Concern> {
        Some(match self {
            Self::Reboot(_) | Self::CustomReboot(_) => Concern::Reboot,
            Self::Unit(UnitAction::Change { verb: Verb::Restart, .. }) => Concern::Restart,
            Self::Unit(UnitAction::Change { verb: Verb::Stop, .. }) => Concern::Stop,
            Self::Firewall(_) => Concern::Firewall,
            Self::File(file) if matches!(file.op, FileOp::Remove) => Concern::Removal,
            Self::Package(change) => match change.op {
                PackageOp::Remove(_)
                | PackageOp::RemoveUnneeded(_)
                | PackageOp::Uninstall(_)
                | PackageOp::Purge(_) => Concern::Removal,
                PackageOp::Upgrade(_) | PackageOp::UpgradeAll { .. } | PackageOp::Downgrade(_) => {
                    Concern::Upgrade
                }
                _ => return None,
            },
            Self::Account(account) => match account.op {
                AccountOp::RemoveUser(_) | AccountOp::RemoveGroup(_) => Concern::Removal,
                _ => return None,
            },
            Self::Plugin(action) => return action.concern(),
            Self::Undo(super::undo::UndoAction::StageDone(_)) => return None,
            Self::Wipe(_) | Self::Undo(_) => Concern::Removal,
            _ => return None,
        })
    }

    /// What it does, without the particulars that an earlier step of a plan may still alter.
    /// Housekeeping, which leaves nothing changed that a task asks for, has none.
    pub fn intents(&self) -> Vec<Intent> {
        let intent = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        let installs = |specs: &[Spec]| {
            let words = |spec: &Spec| {
                // Only the download says which package it is.
                if spec.name.starts_with(super::packages::DOWNLOADS) {
                    return intent(&["install"]);
                }
                let version = Some(spec.version()).filter(|_| spec.names_one_version());
                ["install", &spec.name].into_iter().chain(version).map(str::to_owned).collect()
            };
            specs.iter().map(words).collect()
        };
        let each = |verb, names: &[String]| names.iter().map(|it| intent(&[verb, it])).collect();
        vec![match self {
            Self::File(file) if matches!(file.op, FileOp::Remove) => {
                intent(&["remove a file", file.path.as_str()])
            }
            Self::File(file) => intent(&["set a file", file.path.as_str()]),
            Self::Unit(UnitAction::DaemonReload | UnitAction::DaemonReexec) => return Vec::new(),
            // Whether a package starts its service decides between a start and a restart.
            Self::Unit(UnitAction::Change { unit, verb, .. }) => match verb {
                Verb::Start | Verb::Restart | Verb::Reload => intent(&["run", &unit.to_string()]),
                _ => intent(&[verb.word(), &unit.to_string()]),
            },
            Self::Package(change) => {
                return match &change.op {
                    PackageOp::Refresh | PackageOp::Repair => Vec::new(),
                    // The plan says that it cannot name the packages.
                    PackageOp::UpgradeAll { specs, .. } if specs.is_empty() => {
                        vec![intent(&["install"])]
                    }
                    PackageOp::RemoveUnneeded(names) if names.is_empty() => {
                        vec![intent(&["remove"])]
                    }
                    PackageOp::Install(specs)
                    | PackageOp::UpgradeAll { specs, .. }
                    | PackageOp::Upgrade(specs)
                    | PackageOp::Downgrade(specs) => installs(specs),
                    PackageOp::Remove(names)
                    | PackageOp::RemoveUnneeded(names)
                    | PackageOp::Purge(names) => each("remove", names),
                    // Approving a purge approves this too, and not the other way round.
                    PackageOp::Uninstall(names) => names
                        .iter()
                        .map(|it| intent(&["remove", it, "but not its settings"]))
                        .collect(),
                    PackageOp::Hold { names, .. } => each("mark", names),
                };
            }
            Self::Image(change) => match &change.op {
                ImageOp::Import { archive, .. } => intent(&["import", &archive.digest()]),
                ImageOp::Pull { needed, optional, .. } => {
                    let images = needed.iter().chain(optional);
                    return images.map(|image| intent(&["pull", image.as_str()])).collect();
                }
            },
            Self::Plugin(action) => return action.intents(),
            Self::Pending(_) => intent(&[&self.describe()]),
            Self::Wipe(wipe) => return wipe.intents(),
            Self::Undo(undo) => return undo.intents(),
            Self::Account(account) => intent(&["account", &account.name]),
            Self::Command(_) => intent(&["command", &self.fingerprint()]),
            Self::Ansible(_) => intent(&["ansible", &self.fingerprint()]),
            // Saved plans have digests of these words, so they must not change.
            Self::Extract(_) => intent(&["extract"]),
            Self::Save(_) => intent(&["save"]),
            Self::Firewall(_) => intent(&["firewall"]),
            Self::Resolver(_) => intent(&["resolver"]),
            Self::Setting(_) => intent(&["setting"]),
            Self::Reboot(_) | Self::CustomReboot(_) => intent(&["reboot"]),
            Self::Key(_) => intent(&["key"]),
            Self::Trust(_) => intent(&["trust"]),
            Self::Kernel(_) => intent(&["kernel"]),
        }]
    }

    /// Whether a definite plan fixes the whole script. That of a package or a wipe has its intents, and
    /// one for the cluster meets objects that others keep changing.
    pub fn is_exact(&self) -> bool {
        self.site() != Site::Gateway && !matches!(self, Self::Package(_) | Self::Wipe(_))
    }

    /// A digest of all that would be sent. It may derive from a secret, so it is never shown.
    pub fn fingerprint(&self) -> String {
        let input = match self.input() {
            Some(Input::Content(content)) => Content::digest(&content),
            Some(Input::Credentials(_)) | None => String::new(),
        };
        let script = match self {
            Self::File(file) => file.unguarded_script(),
            Self::Key(key) => key.as_planned().script().as_str().to_owned(),
            _ => self.script().as_str().to_owned(),
        };
        let timeless = self.backup_suffix().map(|suffix| script.replace(suffix, "~"));
        sha256((input + timeless.as_deref().unwrap_or(&script)).as_bytes())
    }

    /// The path that it changes, and the digests of the host's files that it replaces or copies.
    /// Its script is the same whatever those hold.
    pub fn basis(&self) -> Option<[String; 2]> {
        let (path, digests): (_, String) = match self {
            Self::File(file) => {
                let read = file.precondition.as_ref()?;
                (&file.path, read.digest.iter().chain(&read.source).cloned().collect())
            }
            Self::Extract(extract) => (&extract.into, extract.digests.concat()),
            _ => return None,
        };
        (!digests.is_empty()).then(|| [path.to_string(), digests])
    }

    pub fn backup_suffix(&self) -> Option<&str> {
        match self {
            Self::File(file) => file.backup_suffix(),
            _ => None,
        }
    }

    pub fn uses_the_gateway(&self) -> bool {
        self.site() == Site::Gateway || !self.credentials().is_empty()
    }

    /// Returns the kinds of credential that it reads on stdin.
    pub fn credentials(&self) -> &'static [&'static dyn super::CredentialKind] {
        match self.input() {
            Some(Input::Credentials(kinds)) => kinds,
            Some(Input::Content(_)) | None => &[],
        }
    }
}

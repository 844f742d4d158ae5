//! One run of a package manager, and its predicted effect on the installed packages.

use std::sync::Arc;

use super::{Format, Rejection, Spec, apt, yum};
use crate::host::files::Content;
use crate::host::journal::record::{self, Record};
use crate::host::{Effect, Footprint, Input, Observation, Probe, State};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct PackageAction {
    pub format: Format,
    pub op: PackageOp,
    /// The name and version of each named package that was already installed.
    pub before: Vec<(String, String)>,
    /// The packages that were held already.
    pub held_before: Vec<String>,
    pub options: Options,
}

#[derive(Debug, Clone)]
pub enum PackageOp {
    /// Fetches the repositories' lists.
    Refresh,
    /// Finishes the work of an interrupted dpkg.
    Repair,
    Install(Vec<Spec>),
    Upgrade(Vec<Spec>),
    /// Upgrades every package. `specs` is what that installs, and is empty if a plan cannot tell.
    UpgradeAll {
        specs: Vec<Spec>,
        /// Whether it may also remove packages.
        is_full: bool,
    },
    Downgrade(Vec<Spec>),
    /// Removes the dependencies that nothing needs. The list is empty if they cannot be named yet.
    RemoveUnneeded(Vec<String>),
    Remove(Vec<String>),
    /// Removes the packages but keeps their settings, and never removes another package.
    Uninstall(Vec<String>),
    /// Removes the packages and their settings, and never removes another package.
    Purge(Vec<String>),
    /// Sets or clears dpkg's hold. RPM has no equivalent.
    Hold {
        names: Vec<String>,
        held: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Extra arguments for the package manager.
    pub flags: Vec<String>,
    /// Lists older than this many seconds are fetched again before an install.
    pub max_cache_age: Option<u32>,
    pub lock_timeout: u32,
    /// apt marks each package that it is given as wanted for its own sake, unless this is set.
    pub keeps_auto_marks: bool,
    /// A script to run if the operation fails. It travels as the input, since it may hold a secret.
    pub after_failure: Option<Content>,
}

/// `attempt` runs a manager, keeps its output in `$said`, and waits for a lock that was taken after
/// the decision. `finish` shows the end of the output, where a manager puts the reason for a
/// failure.
const HELPERS: &str = r#"said='' earlier=''
attempt() { while :; do
said=$("$@" 2>&1 </dev/null) && return
case $said in *'ould not get lock'*|*'locked by'*|*'holding the yum lock'*|*'obtain rpm transaction lock'*) ;; *) return 1;; esac
[ $((patience -= 2)) -gt 0 ] || return 1; sleep 2
done; }
finish() {
[ "$1" = 0 ] && { printf '%s\n' "$said"; exit; }
[ -z "$earlier" ] || printf '%s\n' "$earlier" | tail -n 10 >&2
printf '%s\n' "$said" | tail -n 30 >&2; exit 1; }
"#;

pub(super) fn words(specs: &[Spec]) -> Script {
    Script::words(specs.iter().map(|spec| &spec.text))
}

impl Effect for PackageAction {
    fn describe(&self) -> String {
        let list = |specs: &[Spec]| {
            specs.iter().map(|spec| spec.text.as_str()).collect::<Vec<_>>().join(", ")
        };
        match &self.op {
            PackageOp::Refresh => "refresh the package lists".into(),
            PackageOp::Repair => "finish an interrupted dpkg run".into(),
            PackageOp::Install(specs) => format!("install {}", list(specs)),
            PackageOp::UpgradeAll { specs, .. } if specs.is_empty() => {
                "upgrade every package that has a newer version".into()
            }
            PackageOp::Upgrade(specs) | PackageOp::UpgradeAll { specs, .. } => {
                format!("upgrade {}", list(specs))
            }
            PackageOp::RemoveUnneeded(names) if names.is_empty() => {
                "remove any package that is no longer needed".into()
            }
            PackageOp::Downgrade(specs) => format!("downgrade to {}", list(specs)),
            PackageOp::Remove(names)
            | PackageOp::RemoveUnneeded(names)
            | PackageOp::Uninstall(names) => {
                format!("remove {}", names.join(", "))
            }
            PackageOp::Purge(names) => format!("purge {}", names.join(", ")),
            PackageOp::Hold { names, held: true } => format!("hold {}", names.join(", ")),
            PackageOp::Hold { names, held: false } => format!("unhold {}", names.join(", ")),
        }
    }

    fn script(&self) -> Script {
        let body = match self.format {
            Format::Deb => apt::script(&self.op, &self.options),
            Format::Rpm => yum::script(&self.op, &self.options),
        };
        let lock_timeout = self.options.lock_timeout.to_string();
        let body = match self.options.after_failure {
            Some(_) => sh!(
                "after_failure=$(cat)\n{ ",
                body,
                "\n} || { (eval \"$after_failure\"); false; }"
            ),
            None => body,
        };
        sh!("patience=", lock_timeout, "\n", Script::from_code(HELPERS), body, "\nfinish $?")
    }

    fn explain(&self, stderr: &str) -> Option<&'static str> {
        Rejection::shown_by(stderr).map(Rejection::reason)
    }

    fn record(&self) -> Option<Record> {
        use record::PackageOp as Kept;
        let named = |specs: &[Spec]| {
            let named =
                |spec: &Spec| record::Named { text: spec.text.clone(), name: spec.name.clone() };
            specs.iter().map(named).collect()
        };
        let op = match &self.op {
            PackageOp::Refresh => Kept::Refresh,
            PackageOp::Repair => Kept::Repair,
            PackageOp::Install(specs) => Kept::Install(named(specs)),
            PackageOp::Upgrade(specs) => Kept::Upgrade(named(specs)),
            PackageOp::Downgrade(specs) => Kept::Downgrade(named(specs)),
            // What an upgrade brings in, such as a new kernel, is not `clear`'s to remove.
            PackageOp::UpgradeAll { specs, .. } => {
                let was_installed = |spec: &&Spec| self.before.iter().any(|had| had.0 == spec.name);
                Kept::Upgrade(named(
                    &specs.iter().filter(was_installed).cloned().collect::<Vec<_>>(),
                ))
            }
            PackageOp::Remove(names) | PackageOp::RemoveUnneeded(names) => {
                Kept::Remove(names.clone())
            }
            PackageOp::Hold { names, held } => Kept::Hold { names: names.clone(), held: *held },
            // These only undo an install.
            PackageOp::Uninstall(_) | PackageOp::Purge(_) => return None,
        };
        let (before, held_before) = (self.before.clone(), self.held_before.clone());
        Some(Record::Package { format: self.format, op, before, held_before })
    }

    fn footprint(&self) -> Footprint {
        match self.op {
            PackageOp::Refresh | PackageOp::Hold { .. } => Footprint::Exact,
            _ => Footprint::Anything,
        }
    }

    /// An input gives the action its own shell, so that a daemon which a package starts cannot keep
    /// the shared shell's output open.
    fn input(&self) -> Option<Input> {
        Some(Input::Content(self.options.after_failure.clone().unwrap_or(String::new().into())))
    }

    fn predict(&self, state: &mut State) {
        let probe = Probe::Packages(self.format);
        let Some(Observation::Packages(mut listing)) = state.get(&probe).cloned() else { return };
        let installed = Arc::make_mut(&mut listing);
        match &self.op {
            PackageOp::Refresh => {}
            PackageOp::Repair => installed.repair(),
            PackageOp::Install(specs)
            | PackageOp::Upgrade(specs)
            | PackageOp::UpgradeAll { specs, .. }
            | PackageOp::Downgrade(specs) => {
                specs.iter().for_each(|spec| installed.add(spec));
            }
            PackageOp::Remove(names)
            | PackageOp::RemoveUnneeded(names)
            | PackageOp::Uninstall(names)
            | PackageOp::Purge(names) => installed.remove(self.format, names),
            PackageOp::Hold { names, held } => installed.hold(names, *held),
        }
        state.predict(probe, Observation::Packages(listing));
    }
}

//! One `systemctl` call. A start is watched, and a failed one is explained by the unit's journal.

use serde::{Deserialize, Serialize};

use super::UnitName;
use crate::host::journal::Record;
use crate::host::{Effect, Footprint, Observation, Probe, State};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitAction {
    DaemonReload,
    DaemonReexec,
    Change {
        unit: UnitName,
        verb: Verb,
        was_running: bool,
        #[serde(skip)]
        no_block: bool,
        /// For how many seconds a started unit must stay up.
        #[serde(skip)]
        settle: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Start,
    Stop,
    Restart,
    Reload,
    Enable,
    Disable,
    Mask,
    Unmask,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart => "restart",
            Self::Reload => "reload",
            Self::Enable => "enable",
            Self::Disable => "disable",
            Self::Mask => "mask",
            Self::Unmask => "unmask",
        }
    }

    fn resulting_properties(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Start | Self::Restart | Self::Reload => {
                &[("ActiveState", "active"), ("SubState", "running")]
            }
            Self::Stop => &[("ActiveState", "inactive"), ("SubState", "dead")],
            Self::Enable => &[("UnitFileState", "enabled")],
            Self::Disable => &[("UnitFileState", "disabled")],
            Self::Mask => &[("LoadState", "masked"), ("UnitFileState", "masked")],
            Self::Unmask => &[("LoadState", "loaded"), ("UnitFileState", "disabled")],
        }
    }
}

/// A unit that has failed too often refuses to start until it is reset. A change in the start time
/// reveals a crash that `Restart=` has hidden. A D-Bus that was running before a package installed
/// its policy refuses that package's name until it is reloaded, and restarting it would break
/// logind.
const WATCHED_START: &str = r#"started() { systemctl show -p ExecMainStartTimestampMonotonic -- "$unit"; }
try() {
since=$(date '+%Y-%m-%d %H:%M:%S')
systemctl reset-failed -- "$unit" 2>/dev/null
said=$(systemctl "$verb" -- "$unit" 2>&1) || return
[ "$settle" = 0 ] && return
first=$(started); sleep "$settle"
now=$(systemctl show -p ActiveState -p Result -p Type -p ConditionResult -- "$unit")
said="$unit did not stay up"
case $now in
*ActiveState=active*|*ActiveState=reloading*) [ "$first" = "$(started)" ];;
*Type=oneshot*|*ConditionResult=no*) case $now in *Result=success*) ;; *) false;; esac;;
*) false;; esac
}
read_journal() {
journalctl --sync 2>/dev/null || sleep 1
journal=$(journalctl -q --no-pager -o cat -n 20 --since "$since" -u "$unit" 2>&1)
}
try && exit
read_journal
case $journal in *'not allowed to own the service'*)
systemctl reload dbus.service && try && { echo 'reloaded D-Bus, which had refused the name'; exit; }
read_journal;; esac
printf '%s\n' "$said" "$journal" >&2; exit 1
"#;

impl Effect for UnitAction {
    fn describe(&self) -> String {
        match self {
            Self::DaemonReload => "systemctl daemon-reload".into(),
            Self::DaemonReexec => "systemctl daemon-reexec".into(),
            Self::Change { unit, verb, .. } => format!("systemctl {} {unit}", verb.word()),
        }
    }

    fn script(&self) -> Script {
        let Self::Change { unit, verb, no_block, settle, .. } = self else {
            return if matches!(self, Self::DaemonReexec) {
                sh!("exec systemctl daemon-reexec")
            } else {
                sh!("exec systemctl daemon-reload")
            };
        };
        let (unit, word) = (unit.as_str(), verb.word());
        match verb {
            _ if *no_block => sh!("exec systemctl --no-block ", word, " -- ", unit),
            Verb::Start | Verb::Restart | Verb::Reload => {
                let (settle, watch) = (settle.to_string(), Script::from_code(WATCHED_START));
                sh!("unit=", unit, " verb=", word, " settle=", settle, "\n", watch)
            }
            _ => sh!("exec systemctl ", word, " -- ", unit),
        }
    }

    fn record(&self) -> Option<Record> {
        // The journal has one word for both, since neither leaves anything to undo.
        Some(Record::Unit(if matches!(self, Self::DaemonReexec) {
            Self::DaemonReload
        } else {
            self.clone()
        }))
    }

    fn footprint(&self) -> Footprint {
        match self {
            Self::DaemonReload | Self::DaemonReexec => Footprint::Exact,
            Self::Change { .. } => Footprint::Service,
        }
    }

    fn predict(&self, state: &mut State) {
        let Self::Change { unit, verb, .. } = self else { return };
        let probe = Probe::Unit(unit.clone());
        let Some(Observation::Unit(mut left)) = state.get(&probe).cloned() else { return };
        if !left.exists() {
            left.set("LoadState", "loaded");
        }
        verb.resulting_properties().iter().for_each(|(property, value)| left.set(property, value));
        state.predict(probe, Observation::Unit(left));
    }
}

//! Changes to a running kernel's host name, SELinux mode, swap and mounts. A separate file action
//! makes each last across a reboot.

use serde::{Deserialize, Serialize};

use super::{Effect, Footprint, fstab};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingAction {
    Hostname {
        before: String,
        after: String,
    },
    /// Switches between SELinux's enforcing and permissive modes.
    Enforce(bool),
    Boolean {
        name: String,
        before: bool,
        after: bool,
        persistent: bool,
    },
    /// Turns off swap on these devices and files.
    SwapOff(Vec<String>),
    Mount(fstab::Entry),
    Remount(fstab::Entry),
    Unmount(fstab::Entry),
}

impl SettingAction {
    fn command(&self) -> Script {
        let digit = |on: &bool| if *on { "1" } else { "0" };
        match self {
            Self::Hostname { after, .. } => sh!("hostname ", after),
            Self::Enforce(on) => sh!("setenforce ", digit(on)),
            Self::Boolean { name, after, persistent: true, .. } => {
                sh!("setsebool -P ", name, " ", digit(after))
            }
            Self::Boolean { name, after, .. } => sh!("setsebool ", name, " ", digit(after)),
            Self::SwapOff(areas) if areas.is_empty() => sh!("true"),
            Self::SwapOff(areas) => sh!("swapoff ", Script::words(areas)),
            Self::Mount(entry) => sh!("mount -t ", entry.kind, " ", entry.source, " ", entry.point),
            Self::Remount(entry) => sh!("mount -o remount ", entry.source, " ", entry.point),
            Self::Unmount(entry) => sh!("umount ", entry.point),
        }
    }
}

impl Effect for SettingAction {
    fn describe(&self) -> String {
        match self {
            Self::SwapOff(areas) if areas.is_empty() => "systemctl daemon-reload".into(),
            _ => self.command().as_str().to_owned(),
        }
    }

    fn script(&self) -> Script {
        match self {
            Self::Hostname { after, .. } => sh! {
                "if command -v hostname >/dev/null; then ", self.command(), "; else echo ", after,
                " >/proc/sys/kernel/hostname; fi",
            },
            // Until it reloads, systemd may turn the swap on again along with any unit.
            Self::SwapOff(_) => sh! {
                "{ [ ! -d /run/systemd/system ] || systemctl daemon-reload; } && ", self.command(),
            },
            Self::Mount(entry) | Self::Remount(entry) => {
                let plain = sh!(self.command(), " -o ", entry.options);
                let Some((password, others)) = entry.split_password() else { return plain };
                // Other users can read a command line, but not the environment. The kernel itself
                // takes a password only as an option.
                sh! {
                    "if [ -x /sbin/mount.", entry.kind, " ]; then PASSWD=", password, " ",
                    self.command(), " -o ", others, "; else ", plain, "; fi",
                }
            }
            _ => self.command(),
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Setting(self.clone()))
    }

    fn footprint(&self) -> Footprint {
        match self {
            // Different files appear below the mount point, or they become writable or read-only.
            Self::Mount(_) | Self::Remount(_) | Self::Unmount(_) => Footprint::Service,
            _ => Footprint::Exact,
        }
    }
}

/// Prints the host's name. In a plan it answers with the name that an earlier task will set.
pub fn hostname_query() -> Script {
    sh!("read -r name </proc/sys/kernel/hostname; printf '%s\\n' \"$name\"")
}

//! A freshly installed machine. It stands in for the machine that a script is made for, which
//! enlist cannot connect to.

use serde_json::{Value, json};

use super::files::{Account, Attributes, Entry, Kind};
use super::{Observation, Probe, packages};
use crate::remote::{Identity, Reply};

/// The operating systems that need different scripts.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum System {
    /// Debian and Ubuntu
    Debian,
    /// RHEL, CentOS, Rocky, AlmaLinux and Oracle Linux
    El,
    Fedora,
}

const FOLDERS: &str = "/ /etc /etc/modules-load.d /etc/sysctl.d /etc/systemd /etc/systemd/system /opt /root /run /srv \
    /usr /usr/local /usr/local/bin /usr/local/sbin /usr/local/share /var /var/lib";
const DEBIAN_FOLDERS: &str = "/etc/apt /etc/apt/apt.conf.d /etc/apt/sources.list.d";
const RED_HAT_FOLDERS: &str = "/etc/pki /etc/pki/ca-trust /etc/yum.repos.d";

impl System {
    pub const ALL: [Self; 3] = [Self::Debian, Self::El, Self::Fedora];

    pub fn name(self) -> &'static str {
        match self {
            Self::Debian => "debian",
            Self::El => "el",
            Self::Fedora => "fedora",
        }
    }

    /// Returns the values of `ID` in the system's os-release.
    pub fn ids(self) -> &'static [&'static str] {
        match self {
            Self::Debian => &["debian", "ubuntu"],
            Self::El => &["rhel", "centos", "rocky", "almalinux", "ol"],
            Self::Fedora => &["fedora"],
        }
    }

    /// Returns the facts that all machines with this system share.
    pub fn facts(self) -> [(&'static str, Value); 5] {
        let (family, distribution) = match self {
            Self::Debian => ("Debian", "Debian"),
            Self::El => ("RedHat", "RedHat"),
            Self::Fedora => ("RedHat", "Fedora"),
        };
        [
            ("os_family", json!(family)),
            ("distribution", json!(distribution)),
            ("distribution_major_version", json!("")),
            ("service_mgr", json!("systemd")),
            ("system", json!("Linux")),
        ]
    }

    pub fn root() -> Identity {
        let root = || "root".to_owned();
        Identity {
            user: root(),
            group: root(),
            login: root(),
            umask: 0o22,
            home: "/root".into(),
            can_write_home: true,
            uid: 0,
            gid: 0,
        }
    }

    /// Answers a probe. The machine has a few folders, and no program that a query could run.
    pub fn answer(self, probe: &Probe) -> Observation {
        let is_debian = self == Self::Debian;
        match probe {
            Probe::Entry(path) => {
                let own = if is_debian { DEBIAN_FOLDERS } else { RED_HAT_FOLDERS };
                let root = || Account { name: "root".into(), id: Some(0) };
                let attributes = Attributes { mode: 0o755, owner: root(), group: root() };
                let exists = FOLDERS.split(' ').chain(own.split(' ')).any(|it| it == path.as_str());
                Observation::Entry(exists.then_some(Entry {
                    kind: Kind::Directory,
                    attributes,
                    size: 0,
                    measured: None,
                }))
            }
            Probe::Names(_) => Observation::Names(Vec::new()),
            Probe::Query(_, script) if *script == packages::format_query() => {
                Observation::Reply(Reply::success(if is_debian { "deb" } else { "rpm" }))
            }
            Probe::Query(..) => Observation::Reply(Reply { status: 127, ..Reply::default() }),
            _ => Observation::Failed("it would have to read the machine".into()),
        }
    }
}

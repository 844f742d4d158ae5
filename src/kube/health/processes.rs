//! The boot, the kubelet and the container runtime that a host has now, and when each started.

use std::collections::HashMap;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::host::{Halt, View};
use crate::kube::distribution::{Distribution, Layout};
use crate::remote::Script;
use crate::sh;

const RUNTIME_UNITS: [&str; 4] = ["containerd", "crio", "docker", "cri-docker"];

fn kubelet_units() -> impl Iterator<Item = &'static str> {
    Distribution::layouts().flat_map(Layout::kubelet_units)
}

/// Prints a paragraph for the host, one for its boot, and one for each unit in `$@`. The start of the
/// `cat` that reads its own `stat` is the present moment on the clock that processes are stamped with.
const QUERY: &str = r#"echo "Id=host
BootId=$(cat /proc/sys/kernel/random/boot_id)
MachineId=$(cat /etc/machine-id)
Now=$(date +%s)
Stat=$(cat /proc/self/stat)

Id=boot
Stat=$(cat /proc/1/stat)"
export TZ=UTC0
systemctl show -p UserspaceTimestamp; echo
systemctl show -p Id,LoadState,ActiveState,MainPID,ExecMainStartTimestamp -- "$@" | while IFS= read -r line; do printf '%s\n' "$line"
case $line in MainPID=[1-9]*) echo "Stat=$(cat "/proc/${line#*=}/stat")";; esac; done"#;

#[derive(Debug)]
pub struct Processes {
    pub boot_id: String,
    pub machine_id: String,
    pub boot: Option<Lifetime>,
    /// The units that exist. One that does not run has no lifetime.
    units: HashMap<String, Option<Lifetime>>,
}

/// When a process started, in seconds on its host's clock.
///
/// That clock may have been set since, as it often is just after a boot. A timestamp that the
/// process wrote is then on the old setting or on the new one, so both are kept.
#[derive(Debug, Clone, Copy)]
pub struct Lifetime {
    /// The start as systemd recorded it, and as the present time and the age put it.
    starts: [i64; 2],
    pub age: i64,
}

impl Lifetime {
    /// Whether the timestamp is from this process's life. Timestamps have whole seconds, so one
    /// from its first second may also be a predecessor's, and counts only once it has survived.
    pub fn covers(&self, time: i64) -> bool {
        const SURVIVAL: i64 = 3;
        // The cluster is read a moment after the host.
        const DELAY: i64 = 5;
        self.starts.iter().any(|start| {
            let offset = time.saturating_sub(*start);
            (offset > 0 || offset == 0 && self.age >= SURVIVAL) && offset <= self.age + DELAY
        })
    }

    /// Returns the start by the clock's present setting.
    pub fn started(&self) -> i64 {
        self.starts[1]
    }

    pub fn is_before(&self, time: i64) -> bool {
        self.starts.iter().any(|start| *start <= time)
    }

    /// How many seconds ago the process wrote this timestamp, at the least.
    pub fn seconds_since(&self, time: i64) -> i64 {
        let [recorded, computed] = self.starts;
        recorded.min(computed).saturating_add(self.age).saturating_sub(time)
    }
}

type Paragraph<'a> = HashMap<&'a str, &'a str>;

impl Processes {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let units = Script::words(kubelet_units().chain(RUNTIME_UNITS));
        Ok(Self::parse(
            &host.query(sh!("(set -- ", units, "\n", Script::from_code(QUERY), ")"))?.text(),
        ))
    }

    pub(super) fn parse(text: &str) -> Self {
        let paragraphs: Vec<Paragraph<'_>> = text
            .split("\n\n")
            .map(|lines| lines.lines().filter_map(|line| line.split_once('=')).collect())
            .collect();
        let find = |id| paragraphs.iter().find(|it| it.get("Id") == Some(&id));
        let of_host = |key| find("host").and_then(|host| host.get(key)).copied().unwrap_or("");
        let lifetime = |process: &Paragraph<'_>, stamp| {
            lifetime(process, stamp, of_host("Now").parse().ok()?, Stat::parse(of_host("Stat"))?)
        };
        let unit = |unit: &Paragraph<'_>| {
            let name = unit.get("Id")?.strip_suffix(".service")?;
            let is_active = matches!(unit.get("ActiveState"), Some(&("active" | "reloading")));
            let lifetime = lifetime(unit, "ExecMainStartTimestamp").filter(|_| is_active);
            (is_active || unit.get("LoadState") != Some(&"not-found"))
                .then(|| (name.to_owned(), lifetime))
        };
        Self {
            boot_id: of_host("BootId").into(),
            machine_id: of_host("MachineId").into(),
            boot: find("boot").and_then(|boot| lifetime(boot, "UserspaceTimestamp")),
            units: paragraphs.iter().filter_map(unit).collect(),
        }
    }

    /// Whether the host's kubelet is a unit of its own.
    pub fn has_kubelet_unit(&self) -> bool {
        kubelet_units().any(|name| self.units.contains_key(name))
    }

    /// Returns the name of the kubelet's unit, and of several the one that runs.
    pub fn kubelet_unit(&self) -> Option<&str> {
        let units = kubelet_units().filter_map(|name| Some((name, self.units.get(name)?)));
        units.min_by_key(|(_, lifetime)| lifetime.is_none()).map(|(name, _)| name)
    }

    /// Returns `None` if it does not run.
    pub fn kubelet(&self) -> Option<Lifetime> {
        kubelet_units().find_map(|name| *self.units.get(name)?)
    }

    /// Returns the units of the runtime that a Node names, as in `containerd://1.7.2`.
    pub fn runtime(&self, named: &str) -> impl Iterator<Item = (&str, Option<Lifetime>)> {
        let names: &[&str] = match named.split_once("://").map(|(name, _)| name) {
            Some("containerd") => &["containerd"],
            Some("cri-o") => &["crio"],
            Some("docker") => &["docker", "cri-docker"],
            _ => &[],
        };
        names.iter().filter_map(|name| Some((*name, *self.units.get(*name)?)))
    }
}

/// Returns `None` if the process has been suspended.
fn lifetime(process: &Paragraph<'_>, stamp: &str, now: i64, present: Stat) -> Option<Lifetime> {
    /// Two readings in whole seconds differ by this much though the clock was not set.
    const ROUNDING: u64 = 2;
    let recorded = process.get(stamp).and_then(|text| parse_time(text));
    // With `hidepid`, a user other than root cannot read the process's `stat`.
    let age = match process.get("Stat").and_then(|text| Stat::parse(text)) {
        Some(stat) if stat.is_suspended => return None,
        Some(stat) => (present.started - stat.started) / Stat::TICKS_PER_SECOND,
        None => now.saturating_sub(recorded?).clamp(0, u32::MAX.into()),
    };
    let computed = now.saturating_sub(age);
    let starts = match recorded {
        Some(recorded) if recorded.abs_diff(computed) <= ROUNDING => [recorded; 2],
        recorded => [recorded.unwrap_or(computed), computed],
    };
    Some(Lifetime { starts, age })
}

/// Reads systemd's `Wed 2026-12-30 02:45:12 UTC`.
fn parse_time(text: &str) -> Option<i64> {
    let time = DateTime::strptime("%a %Y-%m-%d %H:%M:%S UTC", text).ok()?;
    Some(TimeZone::UTC.to_timestamp(time).ok()?.as_second())
}

/// The fields of `/proc/PID/stat` that matter here.
#[derive(Clone, Copy)]
struct Stat {
    is_suspended: bool,
    /// When it started, in ticks since the kernel started.
    started: i64,
}

impl Stat {
    const TICKS_PER_SECOND: i64 = 100;

    /// The program's name comes second, in brackets, and may hold spaces.
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.rsplit_once(") ")?.1.split(' ');
        let is_suspended = fields.next()? == "T";
        let started = fields.nth(18)?.parse().ok().filter(|ticks| *ticks >= 0)?;
        Some(Self { is_suspended, started })
    }
}

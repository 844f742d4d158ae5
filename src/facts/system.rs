//! The facts that almost every play gathers. The only program that they need is `date`.

use serde_json::{Value, json};

use super::{Collector, Facts, distribution, known};
use crate::remote::sections::{self, Sections, setting};
use crate::remote::{Identity, Reply};
use crate::sh;

pub const SYSTEM: Collector = Collector {
    name: "system",
    facts: &[
        "hostname",
        "nodename",
        "machine_id",
        "system",
        "kernel",
        "kernel_version",
        "machine",
        "architecture",
        "distribution",
        "distribution_version",
        "distribution_major_version",
        "distribution_minor_version",
        "distribution_release",
        "os_family",
        "pkg_mgr",
        "service_mgr",
        "dns",
        "selinux",
        "date_time",
        "user_id",
        "user_uid",
        "user_gid",
        "real_user_id",
        "real_group_id",
        "effective_user_id",
        "effective_group_id",
    ],
    script: || {
        sh! {
            sections::prelude(), r#"cd /proc/sys/kernel && show hostname ostype osrelease version
if [ -r arch ]; then show arch; else section arch; uname -m; fi
cd /etc; [ -r os-release ] || show /usr/lib/os-release
show os-release debian_version redhat-release machine-id resolv.conf /proc/1/comm
if [ -e /sys/fs/selinux/enforce ]; then
show /sys/fs/selinux/enforce /sys/fs/selinux/policyvers selinux/config; fi
section present
for path in /run/systemd/system /sbin/openrc /etc/init.d /run/ostree-booted /usr/bin/apt-get \
/usr/bin/dnf5 /usr/bin/dnf /usr/bin/yum /usr/bin/zypper /sbin/apk /usr/bin/pacman; do
[ ! -e $path ] || echo $path; done
section user; printf '%s\n' "${LOGNAME:-$USER}"
section date; exec date '+%s %N %z %Z'"#,
        }
    },
    parse,
};

/// The environment that the shell started with, before its `PATH` and locale were set.
pub const ENVIRONMENT: Collector = Collector {
    name: "env",
    facts: &["env"],
    script: || sh!("exec cat /proc/$$/environ"),
    parse: |reply, _| {
        let text = reply.text();
        let pairs = text.split('\0').filter_map(|pair| pair.split_once('='));
        known(json!({ "env": reply.succeeded().then(|| pairs.collect::<Value>()) }))
    },
};

fn parse(reply: &Reply, me: &Identity) -> Facts {
    let text = reply.text();
    let files = Sections::new(&text);
    let (nodename, machine) = (files.get("hostname"), files.get("arch"));
    let is_present = |path: &str| files.text("present").lines().any(|line| line == path);
    let mut facts = known(json!({
        "hostname": nodename.and_then(|name| name.split('.').next()),
        "nodename": nodename,
        "machine_id": files.get("machine-id").filter(|id| !id.is_empty()),
        "system": files.get("ostype"),
        "kernel": files.get("osrelease"),
        "kernel_version": files.get("version"),
        "machine": machine,
        "architecture": machine.map(|name| if matches!(name, "i486" | "i586" | "i686") { "i386" } else { name }),
        "service_mgr": service_manager(files.text("/proc/1/comm"), is_present),
        "dns": dns(files.text("resolv.conf")),
        "selinux": selinux(&files),
        "date_time": date_time(files.text("date")),
        // Several accounts may share a uid, and `id` names the first.
        "user_id": files.get("user").filter(|name| !name.is_empty()).unwrap_or(&me.user),
        "user_uid": me.uid,
        "user_gid": me.gid,
        "real_user_id": me.uid,
        "real_group_id": me.gid,
        "effective_user_id": me.uid,
        "effective_group_id": me.gid,
    }));
    facts.extend(distribution::facts(&files, is_present));
    facts
}

fn service_manager(first_process: &str, is_present: impl Fn(&str) -> bool) -> &str {
    match first_process {
        "openrc-init" => "openrc",
        "runit-init" => "runit",
        // `init` may be anything, and a shell is a container's entry point.
        name if !name.is_empty() && name != "init" && !name.ends_with("sh") => name,
        _ if is_present("/run/systemd/system") => "systemd",
        _ if is_present("/sbin/openrc") => "openrc",
        _ if is_present("/etc/init.d") => "sysvinit",
        _ => "service",
    }
}

fn dns(resolv_conf: &str) -> Facts {
    let mut dns = Facts::new();
    for line in resolv_conf.lines() {
        let mut words = line.split_whitespace();
        let (name, value) = match words.next() {
            Some("nameserver") => {
                let earlier = dns.get("nameservers").and_then(Value::as_array).cloned();
                (
                    "nameservers",
                    earlier.into_iter().flatten().chain(words.map(Value::from)).collect(),
                )
            }
            Some("domain") => ("domain", words.next().into()),
            Some(name @ ("search" | "sortlist")) => (name, words.collect()),
            Some("options") => {
                let option = |word| match str::split_once(word, ':') {
                    Some((name, value)) => (name, json!(value)),
                    None => (word, json!(true)),
                };
                ("options", words.map(option).collect())
            }
            _ => continue,
        };
        dns.insert(name.into(), value);
    }
    dns
}

fn selinux(files: &Sections<'_>) -> Value {
    let Some(enforce) = files.get("/sys/fs/selinux/enforce") else {
        return json!({ "status": "disabled" });
    };
    let configured = |key| setting(files.text("selinux/config"), key).unwrap_or("unknown");
    json!({
        "status": "enabled",
        "mode": if enforce == "1" { "enforcing" } else { "permissive" },
        "config_mode": configured("SELINUX"),
        "type": configured("SELINUXTYPE"),
        "policyvers": files.text("/sys/fs/selinux/policyvers").parse::<u32>().ok(),
    })
}

fn date_time(output: &str) -> Option<Value> {
    let [seconds, nanoseconds, offset, zone] = output.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    // BusyBox may not know `%N`.
    let now = jiff::Timestamp::new(seconds.parse().ok()?, nanoseconds.parse().unwrap_or(0)).ok()?;
    let east = jiff::fmt::strtime::parse("%z", offset).ok()?.offset()?;
    let local = |format: &str| east.to_datetime(now).strftime(format).to_string();
    let utc = |format: &str| now.strftime(format).to_string();
    Some(json!({
        "year": local("%Y"),
        "month": local("%m"),
        "weekday": local("%A"),
        "weekday_number": local("%w"),
        "weeknumber": local("%W"),
        "day": local("%d"),
        "hour": local("%H"),
        "minute": local("%M"),
        "second": local("%S"),
        "epoch": seconds,
        "epoch_int": seconds,
        "date": local("%Y-%m-%d"),
        "time": local("%H:%M:%S"),
        "iso8601_micro": utc("%Y-%m-%dT%H:%M:%S.%6fZ"),
        "iso8601": utc("%Y-%m-%dT%H:%M:%SZ"),
        "iso8601_basic": local("%Y%m%dT%H%M%S%6f"),
        "iso8601_basic_short": local("%Y%m%dT%H%M%S"),
        "tz": zone,
        "tz_offset": offset,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_the_hosts_local_one_except_in_iso8601() {
        let time = date_time("1700000000 012345678 +0530 IST").unwrap();
        assert_eq!((&time["date"], &time["time"]), (&json!("2023-11-15"), &json!("03:43:20")));
        assert_eq!(time["iso8601_micro"], "2023-11-14T22:13:20.012345Z");
        assert_eq!(date_time("1700000000 %N +0000 UTC").unwrap()["weekday"], "Tuesday");
    }

    #[test]
    fn resolv_conf_gives_servers_in_order() {
        let text = "# x\nnameserver ::1\nsearch a.test b.test\nnameserver 127.0.0.1\noptions ndots:2 rotate\n";
        assert_eq!(
            Value::from(dns(text)),
            json!({
                "nameservers": ["::1", "127.0.0.1"],
                "search": ["a.test", "b.test"],
                "options": { "ndots": "2", "rotate": true },
            })
        );
    }
}

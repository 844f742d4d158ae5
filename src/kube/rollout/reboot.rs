//! Whether a host needs a reboot for what is installed on it to be in force.

use std::collections::BTreeSet;

use crate::host::{Halt, View};
use crate::kube::health::processes::Processes;
use crate::remote::Script;

/// Only a reboot replaces what runs of these packages. One that ends in `-` is the start of a name.
const CORE_PACKAGES: [&str; 15] = [
    "amd64-microcode",
    "dbus",
    "dbus-broker",
    "dbus-daemon",
    "glibc",
    "intel-microcode",
    "kernel",
    "kernel-core",
    "kernel-uek",
    "libc6",
    "linux-firmware",
    "linux-image-",
    "microcode_ctl",
    "proxmox-kernel-",
    "systemd",
];

/// Prints `asked`, and then each package with the time of its install. Debian creates the flag file
/// only with some packages installed, and dpkg keeps no times but those of its own files. As root,
/// rpm writes to its database even for a query.
const QUERY: &str = r#"[ ! -e /run/reboot-required ] || echo asked
if [ -d /var/lib/dpkg/info ]; then find /var/lib/dpkg/info -name '*.md5sums' -exec stat -c '%Z %n' {} + |
sed 's| .*/| |; s|[.]md5sums$||; s|:.*||'; fi
if command -v rpm >/dev/null; then list() { "$@" rpm -qa --nodigest --nosignature --qf '%{INSTALLTIME} %{NAME}\n'; }
list chroot --userspec=65534:65534 / 2>/dev/null || list; fi"#;

pub fn is_core_package(name: &str) -> bool {
    let name = name.split(':').next().unwrap_or(name);
    CORE_PACKAGES.iter().any(|core| *core == name || core.ends_with('-') && name.starts_with(core))
}

/// Returns the reasons for a reboot, of which there may be none.
pub fn reasons(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let (reply, processes) = (host.query(Script::from_code(QUERY)), Processes::read(host));
    Ok(parse(&reply?.text(), processes?.boot.map(|boot| boot.started())))
}

fn parse(text: &str, boot: Option<i64>) -> Vec<String> {
    let is_newer =
        |time: &str| time.parse::<i64>().ok().zip(boot).is_some_and(|(time, boot)| time > boot);
    let installs = text.lines().filter_map(|line| line.split_once(' '));
    let newer: BTreeSet<&str> = installs
        .filter(|(time, name)| is_core_package(name) && is_newer(time))
        .map(|it| it.1)
        .collect();
    let asked = text
        .starts_with("asked\n")
        .then(|| "a package has created /run/reboot-required".to_owned());
    let newer = (!newer.is_empty())
        .then(|| format!("it has not booted with its {}", Vec::from_iter(newer).join(", ")));
    asked.into_iter().chain(newer).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_core_package_that_is_newer_than_the_boot_counts() {
        let text = "90 libc6\n110 linux-image-6.1.0-9-amd64\n110 systemd-resolved\n110 tree\n";
        assert_eq!(
            super::parse(text, Some(100)),
            ["it has not booted with its linux-image-6.1.0-9-amd64"]
        );
        assert_eq!(super::parse(text, Some(120)), [""; 0]);
        assert_eq!(super::parse("asked\n", None).len(), 1);
    }
}

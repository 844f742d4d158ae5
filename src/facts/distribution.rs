//! The distribution, its family and its package manager, spelt as Ansible spells them.

use serde_json::json;

use super::{Facts, known};
use crate::remote::sections::{Sections, setting};

/// The `ID` in os-release, the distribution and its family.
const NAMES: &[(&str, &str, &str)] = &[
    ("debian", "Debian", "Debian"),
    ("raspbian", "Debian", "Debian"),
    ("ubuntu", "Ubuntu", "Debian"),
    ("linuxmint", "Linux Mint", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("centos", "CentOS", "RedHat"),
    ("fedora", "Fedora", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("almalinux", "AlmaLinux", "RedHat"),
    ("ol", "OracleLinux", "RedHat"),
    ("amzn", "Amazon", "RedHat"),
    ("openEuler", "openEuler", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("opensuse-tumbleweed", "openSUSE Tumbleweed", "Suse"),
    ("alpine", "Alpine", "Alpine"),
    ("arch", "Archlinux", "Archlinux"),
    ("flatcar", "Flatcar", "Flatcar"),
];

/// A family's own managers come first, so that a Debian host with `dnf` still counts as `apt`.
const PACKAGE_MANAGERS: &[(&str, &str, &str)] = &[
    ("RedHat", "/run/ostree-booted", "atomic_container"),
    ("RedHat", "/usr/bin/dnf5", "dnf5"),
    ("RedHat", "/usr/bin/dnf", "dnf"),
    ("RedHat", "/usr/bin/yum", "yum"),
    ("Debian", "/usr/bin/apt-get", "apt"),
    ("Suse", "/usr/bin/zypper", "zypper"),
    ("Alpine", "/sbin/apk", "apk"),
    ("Archlinux", "/usr/bin/pacman", "pacman"),
];

pub fn facts(files: &Sections<'_>, is_present: impl Fn(&str) -> bool) -> Facts {
    let os_release = files.get("os-release").unwrap_or(files.text("/usr/lib/os-release"));
    let field = |key| setting(os_release, key).filter(|value| !value.is_empty());
    let id = field("ID").unwrap_or_default();
    let named = |id: &str| NAMES.iter().find(|(known, ..)| *known == id);
    let name = named(id).map(|(_, name, _)| *name).or(field("NAME")).unwrap_or("OtherLinux");
    let like = field("ID_LIKE").unwrap_or_default().split(' ').find_map(named);
    let family = named(id).or(like).map_or(name, |(.., family)| family);

    // On these two distributions, os-release has only the major version.
    let redhat_release = files.text("redhat-release");
    let exact = match id {
        "debian" => files.get("debian_version"),
        "centos" => redhat_release.split(' ').skip_while(|word| *word != "release").nth(1),
        _ => None,
    };
    let exact = exact.filter(|version| version.starts_with(|c: char| c.is_ascii_digit()));
    let version = match exact {
        Some(exact) => exact.split('.').take(2).collect::<Vec<_>>().join("."),
        None => field("VERSION_ID").unwrap_or("NA").to_owned(),
    };
    let in_brackets = |text| Some(str::rsplit_once(text, '(')?.1.split_once(')')?.0);
    let release = (field("VERSION_CODENAME").or_else(|| in_brackets(field("VERSION")?)))
        .or(redhat_release.starts_with("CentOS Stream").then_some("Stream"));

    let present = || PACKAGE_MANAGERS.iter().filter(|(_, path, _)| is_present(path));
    let manager = present().find(|(of, ..)| *of == family).or_else(|| present().next());
    known(json!({
        "distribution": name,
        "distribution_version": version,
        "distribution_major_version": version.split('.').next(),
        "distribution_minor_version": version.split('.').nth(1).filter(|_| id == "debian"),
        "distribution_release": release.unwrap_or("NA"),
        "os_family": family,
        "pkg_mgr": manager.map_or("unknown", |(.., name)| name),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(files: &str) -> String {
        let text = files.replace('@', "\u{1e}");
        let facts =
            facts(&Sections::new(&text), |path| path.ends_with("yum") || path.ends_with("apt-get"));
        facts.values().filter_map(|value| value.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_distribution_has_ansibles_spelling_and_its_familys_package_manager() {
        let centos = "@os-release\nID=\"centos\"\nVERSION=\"7 (Core)\"\nVERSION_ID=\"7\"\n\
                      @redhat-release\nCentOS Linux release 7.9.2009 (Core)\n";
        assert_eq!(described(centos), "CentOS 7.9 7 Core RedHat yum");
        let ubuntu = "@os-release\nID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"24.04\"\n\
                      VERSION_CODENAME=noble\n@debian_version\ntrixie/sid\n";
        assert_eq!(described(ubuntu), "Ubuntu 24.04 24 noble Debian apt");
        let derived =
            "@os-release\nNAME=Other\nID=other\nID_LIKE=\"rhel fedora\"\nVERSION_ID=9.1\n";
        assert_eq!(described(derived), "Other 9.1 9 NA RedHat yum");
    }
}

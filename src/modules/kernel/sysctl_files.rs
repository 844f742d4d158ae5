//! Finds the lines with which `sysctl --system`, systemd-sysctl or ufw would undo a setting.

use super::overrides::Override;
use super::sysctl::{relative_path, same_words};
use crate::host::config_files::ConfigFile;
use crate::source::NamePattern;

/// Where the files are, in the order in which one hides others of its name.
pub const PATTERNS: &str = "/etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf \
    /usr/lib/sysctl.d/*.conf /lib/sysctl.d/*.conf /etc/sysctl.conf /etc/ufw/sysctl.conf";

/// `sysctl --system` reads the first after all drop-ins, and ufw the second whenever it starts.
const LAST: [&str; 2] = ["/etc/sysctl.conf", "/etc/ufw/sysctl.conf"];

struct Assignment<'a> {
    file: &'a ConfigFile,
    number: usize,
    line: &'a str,
    /// The path below /proc/sys, which may be a glob.
    key: String,
    value: &'a str,
}

/// How one key bears on another.
#[derive(PartialEq)]
enum Relation {
    None,
    /// They are one setting, so the later assignment wins.
    Same,
    /// It sets interfaces that appear later, such as those of pods, so its place does not matter.
    NewInterfaces,
}

/// `own_name` is the name of the drop-in that has `settings`. Forwarding may be off on any
/// interface that a line names, except on `uplinks`.
pub fn overrides(
    files: &[ConfigFile],
    own_name: &str,
    settings: &[(String, String)],
    uplinks: &[&str],
) -> Vec<Override> {
    let drop_ins =
        ConfigFile::as_drop_ins(files.iter().filter(|it| it.path.contains("/sysctl.d/")));
    let last: Vec<_> = files.iter().filter(|it| LAST.contains(&it.path.as_str())).collect();
    // Most systems link 99-sysctl.conf to /etc/sysctl.conf.
    let is_link = |file: &ConfigFile| {
        last.iter().any(|it| it.text == file.text && file.name() == "99-sysctl.conf")
    };
    let others = drop_ins.into_iter().filter(|it| it.name() != own_name && !is_link(it));
    let (before, after): (Vec<_>, Vec<_>) = others.partition(|it| it.name() < own_name);
    let (before, after) = (assignments(before), assignments([after, last].concat()));
    let mut found: Vec<Override> = Vec::new();
    for (name, value) in settings {
        let key = relative_path(name);
        let differs = |it: &&Assignment<'_>| !same_words(it.value, value);
        // systemd leaves a key in its first place for as long as later files repeat its value.
        let repeats = before.iter().enumerate().rev().filter(|(_, it)| it.key == key);
        let place =
            repeats.take_while(|(_, it)| !differs(it)).last().map_or(before.len(), |(at, _)| at);
        for (at, other) in before.iter().chain(&after).enumerate().filter(|(_, it)| differs(it)) {
            let is_in_force = match relation(&key, &other.key, uplinks) {
                Relation::None => false,
                Relation::Same => at >= place,
                Relation::NewInterfaces => true,
            };
            let is_wanted = |(name, value): &(String, String)| {
                relative_path(name) == other.key && same_words(value, other.value)
            };
            if is_in_force && !settings.iter().any(is_wanted) {
                let effect = format!("overrides {name} = {value}");
                found.push(Override::new(other.file, other.number, other.line, effect));
            }
        }
    }
    found
}

fn assignments<'a>(files: Vec<&'a ConfigFile>) -> Vec<Assignment<'a>> {
    let of = |file: &'a ConfigFile| {
        file.lines().filter_map(move |(number, line)| {
            let (key, value) = line.split_once('=')?;
            // A leading `-` only hides errors.
            let path = relative_path(key.trim().trim_start_matches('-').trim_start());
            let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
            Some(Assignment { file, number, line, key: Vec::from_iter(parts).join("/"), value })
        })
    };
    files.into_iter().flat_map(of).collect()
}

/// Both programs skip a key in a glob if some file names that key, so a glob counts only where it
/// reaches the setting under another name.
fn relation(own: &str, other: &str, uplinks: &[&str]) -> Relation {
    let family = match own {
        _ if own == other => return Relation::Same,
        "net/ipv4/ip_forward" | "net/ipv4/conf/all/forwarding" => "ipv4",
        "net/ipv6/conf/all/forwarding" => "ipv6",
        _ => return Relation::None,
    };
    let reaches =
        |interface: &str| matches(other, &format!("net/{family}/conf/{interface}/forwarding"));
    if ["default", "cni0", "cali0", "veth0", "lxc0"].into_iter().any(reaches) {
        Relation::NewInterfaces
    } else if reaches("all") || other == format!("net/{family}/ip_forward") {
        Relation::Same
    } else if family == "ipv4" && uplinks.iter().copied().any(reaches) {
        // udev applies such a line again whenever the interface appears.
        Relation::NewInterfaces
    } else {
        Relation::None
    }
}

fn matches(glob: &str, path: &str) -> bool {
    let is_match = |(glob, part)| NamePattern::new(glob).is_some_and(|it| it.matches(part));
    glob.split('/').count() == path.split('/').count()
        && glob.split('/').zip(path.split('/')).all(is_match)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[(&str, &str)]) -> Vec<String> {
        let files: Vec<_> =
            files.iter().map(|(path, text)| ConfigFile::new(*path, *text)).collect();
        let settings = [("net.ipv4.ip_forward", "1"), ("net.bridge.bridge-nf-call-iptables", "1")];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let found = overrides(&files, "99-zz.conf", &settings, &["eth0"]);
        found.iter().map(|it| format!("{}:{}", it.path, it.number)).collect()
    }

    #[test]
    fn a_later_line_counts_in_any_file_and_any_spelling() {
        for path in [
            "/etc/sysctl.conf",
            "/etc/ufw/sysctl.conf",
            "/run/sysctl.d/zz.conf",
            "/lib/sysctl.d/a.conf",
        ] {
            for line in [
                "net.ipv4.ip_forward = 0",
                "  -net/ipv4/ip_forward=0\r",
                "/net/ipv4/ip_forward = 0",
                "net.ipv4.conf.all.forwarding = 0",
                "net.ipv4.conf.eth0.forwarding = 0",
                "net.ipv?.conf.*.forwarding = 0",
                "net.bridge.bridge-nf-call-iptables = 0",
            ] {
                assert_eq!(
                    found(&[(path, &format!("# a\n{line}\n"))]),
                    [format!("{path}:2")],
                    "{line}"
                );
            }
        }
    }

    #[test]
    fn a_line_that_loses_or_agrees_is_left_alone() {
        let off = "net.ipv4.ip_forward = 0";
        let harmless = "net.ipv4.ip_forward=1\n;net.ipv4.ip_forward=0\nnet.bridge.* = 0\n\
            net.ipv4.conf.eth1.forwarding = 0\nnet.ipv6.conf.all.forwarding = 0";
        let files = [
            ("/etc/sysctl.d/60-cis.conf", off),
            ("/etc/sysctl.d/61-cis.conf", "net.ipv4.conf.all.forwarding = 0"),
            ("/etc/sysctl.d/99-zz.conf", off),
            ("/etc/sysctl.d/zz.conf", ""),
            ("/usr/lib/sysctl.d/zz.conf", off),
            ("/etc/sysctl.conf", harmless),
        ];
        assert_eq!(found(&files), [""; 0]);
    }

    #[test]
    fn an_earlier_line_counts_where_order_does_not_save_the_setting() {
        let default = "net.ipv4.conf.default.forwarding = 0";
        assert_eq!(found(&[("/etc/sysctl.d/10.conf", default)]), ["/etc/sysctl.d/10.conf:1"]);
        let linked = [("/etc/sysctl.d/99-sysctl.conf", default), ("/etc/sysctl.conf", default)];
        assert_eq!(found(&linked), ["/etc/sysctl.conf:1"]);
        let repeated = "net.ipv4.ip_forward = 1\nnet.ipv4.conf.all.forwarding = 0";
        assert_eq!(found(&[("/etc/sysctl.d/10.conf", repeated)]), ["/etc/sysctl.d/10.conf:2"]);
    }
}

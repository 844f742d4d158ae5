//! Reads just enough of the ssh config to tell which hosts cannot be behind a jump host.
//!
//! Only `ssh -G` can tell for sure, but that is a process for each host, and takes about a fifth of
//! the CPU time of a login. So it is asked only about the hosts that this cannot rule out. A config
//! that this does not understand rules out none.

use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::remote::Destination;

/// This is ssh's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 1000;

#[derive(Debug, Default)]
pub struct ProxyRules {
    /// The patterns of the `Host` sections that name a proxy.
    patterns: Vec<String>,
    /// Whether ssh may go through the config again with another name for the host.
    is_read_twice: bool,
    files: usize,
}

impl ProxyRules {
    pub fn read(config_file: Option<&Path>) -> Self {
        let own = std::env::home_dir().unwrap_or_default().join(".ssh");
        let files: Vec<(PathBuf, &Path)> = match config_file {
            Some(file) => vec![(file.to_owned(), &own)],
            None => vec![
                (own.join("config"), &own),
                ("/etc/ssh/ssh_config".into(), Path::new("/etc/ssh")),
            ],
        };
        let mut rules = Self::default();
        for (file, folder) in files {
            rules.read_file(&file, folder, &["*".into()], 0);
        }
        rules
    }

    pub fn may_apply_to(&self, host: &Destination) -> bool {
        let may_lead_to_a_proxy = |word: &String| {
            let is_flag = word.starts_with('-') && !word.starts_with("-o");
            is_flag && word.contains(['J', 'F']) || word.to_lowercase().contains("proxy")
        };
        let name = host.address.rsplit('@').next().unwrap_or_default().to_lowercase();
        let matches = |pattern: &String| {
            // ssh has no classes of characters.
            let pattern = Pattern::new(&pattern.to_lowercase().replace('[', "[[]"));
            self.is_read_twice || pattern.map_or(true, |pattern| pattern.matches(&name))
        };
        host.arguments.iter().any(may_lead_to_a_proxy) || self.patterns.iter().any(matches)
    }

    /// `outer` are the patterns of the section that includes it.
    fn read_file(&mut self, file: &Path, folder: &Path, outer: &[String], depth: usize) {
        self.files += 1;
        // Reading a pipe would take from ssh what is in it.
        let is_special = file.metadata().is_ok_and(|it| !it.is_file()) && file != "/dev/null";
        if is_special || depth > MAX_INCLUDE_DEPTH || self.files > MAX_FILES {
            return self.patterns.push("*".into());
        }
        let text = std::fs::read(file).unwrap_or_default();
        let mut section = outer.to_vec();
        for line in String::from_utf8_lossy(&text).lines() {
            let (key, rest) = line.trim().split_once([' ', '\t', '=']).unwrap_or_default();
            let rest = rest.trim_start_matches([' ', '\t', '=']);
            let words = || shlex::split(rest).unwrap_or_else(|| vec!["*".into()]);
            match key.to_lowercase().as_str() {
                "host" => section = words(),
                "match" => {
                    section = outer.to_vec();
                    self.is_read_twice |= rest.to_lowercase().contains("final");
                }
                "canonicalizehostname" => self.is_read_twice |= rest != "no",
                "proxyjump" | "proxycommand" if rest != "none" => {
                    self.patterns.extend_from_slice(&section);
                }
                "include" => {
                    for name in words() {
                        self.read_included(&name, folder, &section, depth + 1);
                    }
                }
                _ => {}
            }
        }
    }

    fn read_included(&mut self, name: &str, folder: &Path, outer: &[String], depth: usize) {
        let path = match name.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => folder.join(name),
        };
        let is_plain = !name.trim_start_matches("~/").contains(['%', '$', '~']);
        match glob::glob(&path.to_string_lossy()).ok().filter(|_| is_plain) {
            Some(files) => files.flatten().for_each(|it| self.read_file(&it, folder, outer, depth)),
            None => self.patterns.extend_from_slice(outer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_ruled_out_only_if_no_proxy_can_apply_to_it() {
        let folder = tempfile::tempdir().unwrap();
        let (file, here) = (folder.path().join("config"), folder.path().display());
        std::fs::write(folder.path().join("a.conf"), "ProxyJump bastion").unwrap();
        for (config, arguments, may_apply) in [
            ("Host *\n User ops\n# ProxyJump bastion", "-o ConnectTimeout=3", false),
            ("Host other unix/*\n ProxyCommand x\nHost n1\n Port 2", "", false),
            ("Host n1\n ProxyJump none", "", false),
            ("Host other N?\n\tproxyjump=bastion", "", true),
            ("ProxyCommand nc %h %p", "", true),
            ("Match user ops\n ProxyJump bastion", "", true),
            ("CanonicalizeHostname yes\nHost *.test\n ProxyJump bastion", "", true),
            ("Host n*\n Include HERE/*.conf", "", true),
            ("Host other\n Include HERE/*.conf", "", false),
            ("Include HERE/config HERE/config", "", true),
            ("Include ${ELSEWHERE}/config", "", true),
            ("", "-J bastion", true),
            ("", "-oProxyJump=bastion", true),
        ] {
            std::fs::write(&file, config.replace("HERE/", &format!("{here}/"))).unwrap();
            let host = Destination {
                is_local: false,
                address: "n1".into(),
                port: None,
                user: None,
                key_file: None,
                arguments: shlex::split(arguments).unwrap(),
            };
            assert_eq!(ProxyRules::read(Some(&file)).may_apply_to(&host), may_apply, "{config}");
        }
    }
}

//! Which hosts may be behind a jump host, by a look at the ssh config.
//!
//! Only `ssh -G` can tell for sure, and that is a process for each host. This rules out those that
//! need not be asked about. What it does not understand makes every host a suspect.

use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::remote::Destination;

/// As in ssh.
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 1000;

#[derive(Debug, Default)]
pub struct Suspects {
    /// Of the `Host` sections that name a proxy.
    patterns: Vec<String>,
    /// ssh may go through the config again with another name for the host.
    is_read_twice: bool,
    files: usize,
}

impl Suspects {
    pub fn read(config_file: Option<&Path>) -> Self {
        let own = std::env::home_dir().unwrap_or_default().join(".ssh");
        let files: Vec<(PathBuf, &Path)> = match config_file {
            Some(file) => vec![(file.to_owned(), &own)],
            None => vec![
                (own.join("config"), &own),
                ("/etc/ssh/ssh_config".into(), Path::new("/etc/ssh")),
            ],
        };
        let mut suspects = Self::default();
        for (file, folder) in files {
            suspects.read_file(&file, folder, &["*".into()], 0);
        }
        suspects
    }

    pub fn include(&self, host: &Destination) -> bool {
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

    /// `around` are the patterns of the section that includes it.
    fn read_file(&mut self, file: &Path, folder: &Path, around: &[String], depth: usize) {
        self.files += 1;
        // Reading a pipe would take from ssh what it holds.
        let is_odd = file.metadata().is_ok_and(|it| !it.is_file()) && file != "/dev/null";
        if is_odd || depth > MAX_INCLUDE_DEPTH || self.files > MAX_FILES {
            return self.patterns.push("*".into());
        }
        let text = std::fs::read(file).unwrap_or_default();
        let mut section = around.to_vec();
        for line in String::from_utf8_lossy(&text).lines() {
            let (key, rest) = line.trim().split_once([' ', '\t', '=']).unwrap_or_default();
            let rest = rest.trim_start_matches([' ', '\t', '=']);
            let words = || shlex::split(rest).unwrap_or_else(|| vec!["*".into()]);
            match key.to_lowercase().as_str() {
                "host" => section = words(),
                "match" => {
                    section = around.to_vec();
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

    fn read_included(&mut self, name: &str, folder: &Path, around: &[String], depth: usize) {
        let path = match name.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => folder.join(name),
        };
        let is_plain = !name.trim_start_matches("~/").contains(['%', '$', '~']);
        match glob::glob(&path.to_string_lossy()).ok().filter(|_| is_plain) {
            Some(files) => {
                files.flatten().for_each(|it| self.read_file(&it, folder, around, depth))
            }
            None => self.patterns.extend_from_slice(around),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_a_proxy_may_apply_to_is_a_suspect() {
        let folder = tempfile::tempdir().unwrap();
        let (file, place) = (folder.path().join("config"), folder.path().display());
        std::fs::write(folder.path().join("a.conf"), "ProxyJump gate").unwrap();
        for (config, arguments, is_suspect) in [
            ("Host *\n User ops\n# ProxyJump gate", "-o ConnectTimeout=3", false),
            ("Host other unix/*\n ProxyCommand x\nHost n1\n Port 2", "", false),
            ("Host n1\n ProxyJump none", "", false),
            ("Host other N?\n\tproxyjump=gate", "", true),
            ("ProxyCommand nc %h %p", "", true),
            ("Match user ops\n ProxyJump gate", "", true),
            ("CanonicalizeHostname yes\nHost *.test\n ProxyJump gate", "", true),
            ("Host n*\n Include HERE/*.conf", "", true),
            ("Host other\n Include HERE/*.conf", "", false),
            ("Include HERE/config HERE/config", "", true),
            ("Include ${ELSEWHERE}/config", "", true),
            ("", "-J gate", true),
            ("", "-oProxyJump=gate", true),
        ] {
            std::fs::write(&file, config.replace("HERE/", &format!("{place}/"))).unwrap();
            let host = Destination {
                is_local: false,
                address: "n1".into(),
                port: None,
                user: None,
                key_file: None,
                arguments: shlex::split(arguments).unwrap(),
            };
            assert_eq!(Suspects::read(Some(&file)).include(&host), is_suspect, "{config}");
        }
    }
}

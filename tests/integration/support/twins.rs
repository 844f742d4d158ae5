//! Runs one playbook under ansible-core and under enlist, on twin hosts, and compares all it leaves.
//!
//! tests/differential/README.md describes a case.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Lab, Ran};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential");
/// What a playbook calls each host, then its twins under Ansible and under enlist.
const HOSTS: [[&str; 3]; 2] = [["one", "a1", "e1"], ["two", "a2", "e2"]];
const LIST_OUT: &str = "cd /out; find . | sort | xargs stat -c '%N %F %a %U %G'
                        find . -type f | sort | xargs -r tail -v -n +1";
/// Playbooks go by these, so neither tool may lack one that the other gives.
const ESSENTIAL: &str = "changed skipped rc cmd stdout stderr stdout_lines stderr_lines results item \
                         attempts skip_reason false_condition failed_when_result ansible_loop \
                         ansible_loop_var ansible_index_var ansible_facts unreachable";
/// Worded differently on purpose.
const PROSE: [&str; 1] = ["msg"];

pub struct Twins {
    pub lab: Lab,
    folder: PathBuf,
    registered: BTreeSet<String>,
}

impl Twins {
    /// Light hosts, with the case's files in the project folder.
    pub fn new(case: &str) -> Self {
        Self::of("light", case)
    }

    pub fn of(kind: &str, case: &str) -> Self {
        let hosts = HOSTS.iter().flat_map(|[_, twins @ ..]| twins.iter().copied());
        let lab = Lab::of(kind, &["--python"].into_iter().chain(hosts.clone()).collect::<Vec<_>>());
        hosts.for_each(|host| _ = lab.on(host, "mkdir -m 1777 /out /registered"));
        let mut twins =
            Self { lab, folder: Path::new(CASES).join(case), registered: BTreeSet::new() };
        twins.copy(Path::new(""));
        for (file, side) in [("ansible.toml", 1), ("inventory.toml", 2)] {
            let entry = |host: &[&str; 3]| {
                format!("[lab.hosts.{}]\nansible_host = '{}'\n", host[0], host[side])
            };
            let user = "[all.vars]\nansible_user = 'ops'\n";
            twins.lab.write(file, HOSTS.iter().map(entry).collect::<String>() + user);
        }
        let saved = twins.registered.iter().map(|name| format!("'{name}': {name} | default(none)"));
        let saved = saved.collect::<Vec<_>>().join(", ");
        twins.lab.write(
            "twins.yml",
            format!(
                "- import_playbook: site.yml\n\
                 - hosts: lab\n  gather_facts: false\n  tags: always\n  tasks:\n  \
                 - copy: {{dest: /registered/all, content: \"{{{{ {{ {saved} }} | to_json }}}}\"}}\n"
            ),
        );
        twins
    }

    fn copy(&mut self, below: &Path) {
        for entry in self.folder.join(below).read_dir().unwrap().map(Result::unwrap) {
            let name = below.join(entry.file_name());
            if entry.path().is_dir() {
                self.copy(&name);
                continue;
            }
            let content = std::fs::read(entry.path()).unwrap();
            for rest in String::from_utf8_lossy(&content).split("register: ").skip(1) {
                let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next();
                self.registered.extend(name.map(str::to_owned));
            }
            self.lab.write(name.to_str().unwrap(), content);
        }
    }

    /// Applies the case with both tools, and gives enlist's run. It may be called again.
    #[track_caller]
    pub fn agree(&self, flags: &str) -> Ran {
        let mut ansible = self.lab.controller("ansible-playbook");
        ansible
            .args(["twins.yml", "-i", "ansible.toml"])
            .args(shlex::split(flags).unwrap())
            .env("ANSIBLE_SSH_ARGS", "-F lab/ssh_config -o ControlMaster=auto -o ControlPersist=10")
            .envs([("ANSIBLE_PIPELINING", "1"), ("LC_ALL", "C.UTF-8")])
            .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
        let mut ours = self.lab.enlist(&format!("apply twins.yml --yes --format json {flags}"));
        let theirs = Ran::of(&mut ansible);
        let recap = theirs.stdout.split_once("PLAY RECAP").unwrap_or_else(|| panic!("{theirs}")).1;
        assert_eq!(ours.status == 0, theirs.status == 0, "{ours}\n{theirs}");
        let observe =
            std::fs::read_to_string(self.folder.join("observe.sh")).unwrap_or(LIST_OUT.into());
        for [name, twin, host] in HOSTS {
            let (left, expected) = (self.lab.on(host, &observe), self.lab.on(twin, &observe));
            assert!(
                left == expected,
                "{name} under enlist:\n{left}\n\nunder Ansible:\n{expected}\n\n{}",
                theirs.stdout
            );
            let registered = |host| {
                self.lab.on(host, "cat /registered/all || echo null").parse::<Value>().unwrap()
            };
            let mut found = Vec::new();
            differences(&registered(host), &registered(twin), name, &mut found);
            assert!(found.is_empty(), "{}", found.join("\n"));
            ours = ours.counts(name, recap.lines().find(|line| line.starts_with(name)).unwrap());
        }
        ours
    }
}

/// Compares each field that both give, and each essential one that either gives.
fn differences(ours: &Value, theirs: &Value, path: &str, found: &mut Vec<String>) {
    match (ours, theirs) {
        (Value::Object(own), Value::Object(other)) => {
            let names: BTreeSet<&str> =
                own.keys().chain(other.keys()).map(String::as_str).collect();
            for name in names.into_iter().filter(|name| !PROSE.contains(name)) {
                // Ansible leaves out `failed: false` in some results and not in others.
                let is_failure = name == "failed" && (ours[name] == true || theirs[name] == true);
                let is_shared = own.contains_key(name) && other.contains_key(name);
                if is_shared || is_failure || ESSENTIAL.split_whitespace().any(|it| it == name) {
                    differences(&ours[name], &theirs[name], &format!("{path}.{name}"), found);
                }
            }
        }
        (Value::Array(own), Value::Array(other)) if own.len() == other.len() => {
            for (at, (own, other)) in own.iter().zip(other).enumerate() {
                differences(own, other, &format!("{path}[{at}]"), found);
            }
        }
        _ if ours == theirs => {}
        _ => found.push(format!("{path} is {ours} under enlist and {theirs} under Ansible")),
    }
}

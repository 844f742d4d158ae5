//! Runs one playbook under ansible-core and under enlist, on twin hosts, and compares all it leaves.
//!
//! tests/differential/README.md describes a case.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::case::Case;
use super::{Lab, Ran};

/// What a playbook calls each host, then its twins under Ansible and under enlist.
const HOSTS: [[&str; 3]; 2] = [["one", "a1", "e1"], ["two", "a2", "e2"]];
/// Each line stands alone, so that one that differs says where it is from.
const LIST: &str = r"list() {
    find $@ ! -type d -printf '%p %y %m %u:%g %n %l\n' -o -printf '%p/ %m %u:%g\n' | sort
    find $@ -type f | sort | while read -r file; do cat -A $file | grep -Hn --label=$file '' || :; done
}";
/// Playbooks go by these, so enlist may not give one that Ansible lacks.
const ESSENTIAL: &str = "changed skipped rc cmd stdout stderr stdout_lines stderr_lines results item \
                         attempts skip_reason false_condition failed_when_result ansible_loop \
                         ansible_loop_var ansible_index_var ansible_facts unreachable";
/// Twins cannot agree on these, so only their type is compared. `msg` is worded differently.
const BY_TYPE: &str = "msg atime ctime mtime inode dev elapsed date";
/// The other properties in a unit's `status` hold times and counters, or have no fixed order.
const OF_A_UNIT: &str = "Id LoadState ActiveState SubState UnitFileState FragmentPath Result Type";
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/ansible.md");

pub struct Twins {
    pub lab: Lab,
    case: Case,
    hosts: &'static [[&'static str; 3]],
    runs: Cell<u32>,
}

impl Twins {
    /// Two light hosts for each tool, with the case's files in the project folder.
    pub fn new(case: &str) -> Self {
        Self::start("light --python", case, &HOSTS)
    }

    /// One host for each tool. `kind` is the lab's command for it, such as `light --dnf`.
    pub fn single(kind: &str, case: &str) -> Self {
        Self::start(kind, case, &HOSTS[..1])
    }

    fn start(kind: &str, case: &str, hosts: &'static [[&'static str; 3]]) -> Self {
        let (case, (kind, option)) = (Case::open(case), kind.split_once(' ').unwrap());
        let twins = hosts.iter().flat_map(|[_, twins @ ..]| twins.iter().copied());
        let lab = Lab::of(kind, &[option].into_iter().chain(twins.clone()).collect::<Vec<_>>());
        if let Some(names) = case.text("packages.txt") {
            let names = Vec::from_iter(names.split_whitespace());
            super::packages::install(&lab, &Vec::from_iter(twins.clone()), &names);
        }
        let setup = case.text("setup.sh").unwrap_or_default();
        twins
            .for_each(|host| _ = lab.on(host, &format!("mkdir -m 1777 /out /registered\n{setup}")));
        case.files.iter().for_each(|(name, content)| lab.write(name, content));
        for (file, side) in [("ansible.toml", 1), ("inventory.toml", 2)] {
            let entry = |host: &[&str; 3]| {
                format!("[lab.hosts.{}]\nansible_host = '{}'\n", host[0], host[side])
            };
            let user = "[all.vars]\nansible_user = 'ops'\n";
            lab.write(file, hosts.iter().map(entry).collect::<String>() + user);
        }
        let saved = case.registered().into_keys().map(|name| format!("'{name}': {name} | d(none)"));
        let saved = saved.collect::<Vec<_>>().join(", ");
        lab.write(
            "twins.yml",
            format!(
                "- import_playbook: site.yml\n\
                 - hosts: lab\n  gather_facts: false\n  tags: always\n  tasks:\n  \
                 - copy: {{dest: /registered/all, content: \"{{{{ {{ {saved} }} | to_json }}}}\"}}\n    \
                   changed_when: false\n"
            ),
        );
        Self { lab, case, hosts, runs: Cell::new(0) }
    }

    /// Compares a first and a second run. Gives enlist's first.
    #[track_caller]
    pub fn agree(&self, flags: &str) -> Ran {
        let (first, mut found) = self.compare(flags);
        let (_, more) = self.compare(flags);
        found.extend(more);
        assert!(found.is_empty(), "{}", found.join("\n"));
        first
    }

    /// Plans the case, and checks that this changes nothing of what the case observes.
    #[track_caller]
    pub fn plan(&self) -> Ran {
        let observe = self.case.text("observe.sh").unwrap_or("list /out".into());
        let observed = || self.lab.try_on("e1", &format!("set +e\n{LIST}\n{observe}")).stdout;
        let (before, plan) = (observed(), self.lab.enlist("plan site.yml").succeeds());
        assert_eq!(observed(), before, "{plan}");
        plan
    }

    /// Undoes what programs and kernel settings the journal of enlist's twin records.
    #[track_caller]
    pub fn undo_settings(&self) {
        let play = super::play("  - {undo: {part: settings, all: true}, become: true}");
        self.lab.write("undo.yml", play);
        self.lab.enlist("apply undo.yml --yes").succeeds();
    }

    /// Applies the case with both tools. Gives enlist's run, and what `differences.txt` gets wrong.
    fn compare(&self, flags: &str) -> (Ran, Vec<String>) {
        let mut ansible = self.lab.controller("ansible-playbook");
        ansible
            .args(["twins.yml", "-i", "ansible.toml"])
            .args(shlex::split(flags).unwrap())
            .env("ANSIBLE_SSH_ARGS", "-F lab/ssh_config -o ControlMaster=auto -o ControlPersist=10")
            .envs([("ANSIBLE_PIPELINING", "1"), ("LC_ALL", "C.UTF-8")])
            .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
        let apply = format!("apply twins.yml --yes --allow-reboot --format json {flags}");
        let (ours, our_files) = self.fetching("enlist", || self.lab.enlist(&apply));
        assert_ne!(ours.status, 2, "{}", ours.stderr);
        let (theirs, their_files) = self.fetching("ansible", || Ran::of(&mut ansible));
        let recap = theirs.stdout.split_once("PLAY RECAP").unwrap_or_else(|| panic!("{theirs}")).1;
        assert_eq!(ours.status == 0, theirs.status == 0, "{ours}\n{theirs}");

        let mut found = Differences::default();
        found.in_lines("the controller", &our_files, &their_files);
        let observe = self.case.text("observe.sh").unwrap_or("list /out".into());
        for [name, twin, host] in self.hosts {
            let read = |host, script: &str| without_times(&self.lab.on(host, script));
            let observed = |host| read(host, &format!("{LIST}\n{observe}"));
            found.in_lines(name, &observed(host), &observed(twin));

            // Ansible's recap leaves out a host that never started.
            let line = recap.lines().find(|line| line.starts_with(name));
            let line = line.unwrap_or("ok=0 failed=0 skipped=0 stopped=true");
            for (what, count) in line.split(' ').filter_map(|pair| pair.split_once('=')) {
                let own = &ours.json()["stats"][name][what];
                found.in_values(&format!("{name}: {what}"), own, &count.parse().unwrap());
            }

            let [own, other] = [host, twin].map(|host| {
                let script = "cat /registered/all || echo null; rm -f /registered/all";
                read(host, script).parse::<Value>().unwrap()
            });
            for (variable, module) in self.case.registered() {
                let path = format!("{name}: {variable}");
                found.in_results(module, &path, "", &own[&variable], &other[&variable]);
            }
        }
        self.runs.set(self.runs.get() + 1);
        (ours, found.against(&self.case, self.runs.get()))
    }

    /// Each tool has a `fetched/` of its own. Gives the run, and a listing of that folder.
    fn fetching(&self, tool: &str, run: impl FnOnce() -> Ran) -> (Ran, String) {
        let (kept, shared) = (self.lab.path(&format!("{tool}.fetched")), self.lab.path("fetched"));
        let rename = |from: &Path, to: &Path| std::fs::rename(from, to).unwrap();
        std::fs::create_dir_all(&kept).unwrap();
        rename(&kept, &shared);
        let ran = run();
        let listing =
            Ran::of(self.lab.command("sh").args(["-ec", &format!("{LIST}\nlist fetched")]));
        rename(&shared, &kept);
        (ran, listing.succeeds().stdout)
    }
}

/// A backup's name holds a number and the time.
fn without_times(text: &str) -> String {
    let suffix = fancy_regex::Regex::new(r"\.\d+\.[-\d]+@[\d:]+~").unwrap();
    suffix.replace_all(text, ".BACKUP").into_owned()
}

#[derive(Default)]
struct Differences(Vec<String>);

impl Differences {
    fn in_lines(&mut self, place: &str, ours: &str, theirs: &str) {
        let (ours, theirs) = (format!("{ours}\n"), format!("{theirs}\n"));
        for change in TextDiff::from_lines(&theirs, &ours).iter_all_changes() {
            let tool = match change.tag() {
                ChangeTag::Equal => continue,
                ChangeTag::Insert => "enlist",
                ChangeTag::Delete => "Ansible",
            };
            self.0.push(format!("{place}: only under {tool}: {}", change.value().trim_end()));
        }
    }

    fn in_values(&mut self, path: &str, ours: &Value, theirs: &Value) {
        if ours != theirs {
            self.0.push(format!("{path} is {ours} under enlist and {theirs} under Ansible"));
        }
    }

    /// `field` is the name of the field that holds both values.
    fn in_results(
        &mut self,
        module: &'static str,
        path: &str,
        field: &str,
        ours: &Value,
        theirs: &Value,
    ) {
        let among = |names: &str, name: &str| names.split_whitespace().any(|it| it == name);
        match (ours, theirs) {
            (Value::Object(own), Value::Object(other)) => {
                for name in own.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
                    let is_compared = match (own.contains_key(name), other.contains_key(name)) {
                        _ if field == "status" => among(OF_A_UNIT, name),
                        (true, true) => true,
                        // Ansible leaves out `failed: false` in some results and not in others.
                        _ if name == "failed" => ours[name] == true || theirs[name] == true,
                        _ if field == "ansible_facts" => true,
                        (true, _) => among(ESSENTIAL, name),
                        (false, _) => !manual_names(module, name),
                    };
                    if is_compared {
                        let path = format!("{path}.{name}");
                        self.in_results(module, &path, name, &ours[name], &theirs[name]);
                    }
                }
            }
            (Value::Array(own), Value::Array(other)) if own.len() == other.len() => {
                for (at, (own, other)) in own.iter().zip(other).enumerate() {
                    self.in_results(module, &format!("{path}[{at}]"), field, own, other);
                }
            }
            _ if among(BY_TYPE, field)
                && std::mem::discriminant(ours) == std::mem::discriminant(theirs) => {}
            _ => self.in_values(path, ours, theirs),
        }
    }

    fn against(self, case: &Case, run: u32) -> Vec<String> {
        let (listed, prefix) =
            (case.text("differences.txt").unwrap_or_default(), format!("{run} "));
        let of_this_run = |line| str::strip_prefix(line, &prefix).or(line.strip_prefix("* "));
        let listed: Vec<&str> = listed.lines().filter_map(of_this_run).collect();
        let new = self.0.iter().filter(|line| !listed.contains(&line.as_str()));
        let gone = listed.iter().filter(|line| !self.0.iter().any(|found| found == *line));
        (new.map(|line| format!("{prefix}{line}")))
            .chain(gone.map(|line| format!("listed, but not found: {prefix}{line}")))
            .collect()
    }
}

/// Whether the manual's table says that the module does not register the field.
fn manual_names(module: &str, field: &str) -> bool {
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    let section = manual.split_once("## Fields that are not registered").unwrap().1;
    let rows = section.lines().take_while(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.split_once(" | ")).any(|(modules, fields)| {
        (modules == "| Any" || modules.contains(&format!("`{module}`")))
            && fields.split(" | ").next().unwrap().contains(&format!("`{field}`"))
    })
}

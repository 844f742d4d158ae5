//! Random starting states, and what a host holds, as told by programs other than enlist.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::PLAYS;
use super::paths::{ALL, CASES, Dice, FOLDERS, Rng, root};
use crate::support::Lab;

/// A script that fills one play's folder.
pub fn random(dice: &mut Rng, play: usize) -> String {
    let root = root(play);
    let mut script = format!("mkdir -p {root}; cd {root}\n");
    let (mut folders, mut files) = (vec![""], Vec::new());
    for path in ALL {
        if !folders.contains(&path.rsplit_once('/').map_or("", |(parent, _)| parent)) {
            continue;
        }
        let folder_chance = if FOLDERS.contains(path) { 90 } else { 5 };
        if dice.percent(15) {
            continue;
        } else if dice.percent(20) {
            script += &format!("ln -s {} {path}\n", dice.link_target(&root));
            continue;
        } else if dice.percent(folder_chance) {
            script += &format!("mkdir {path}\n");
            folders.push(path);
        } else if play > 0 && !files.is_empty() && dice.percent(15) {
            script += &format!("ln {} {path}\n", dice.pick(&files));
        } else {
            let text = dice.text().replace('\n', "\\n").replace('\r', "\\r");
            script += &format!("printf {} >{path}\n", shlex::try_quote(&text).unwrap());
            files.push(*path);
        }
        if dice.percent(25) {
            let owners = dice.pick(&["ops:ops", "guest:ops", "root:guest", "4242:4242"]);
            script += &format!("chown {owners} {path}\n");
        }
        if dice.percent(30) {
            script += &format!("chmod {} {path}\n", dice.octal_mode());
        }
    }
    script
}

/// Takes away what the last round left, the handlers that it owes included.
const RESET: &str = "rm -rf /var/lib/enlist /run/enlist.lock /home/tester
    sed -i '/^tester/d; s/[,]*tester//' /etc/passwd /etc/shadow /etc/group /etc/gshadow";

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// Kind, mode, owner, group, and a link's target or a file's SHA-1.
    pub description: String,
    inode: String,
    target: String,
}

pub struct Snapshot {
    /// All that is below the plays' folders, and the paths of `ALL` that lead through links.
    pub entries: BTreeMap<String, Entry>,
    /// The keys of `entries` that lead through no link.
    pub real: Vec<String>,
}

impl Snapshot {
    pub fn after_setting(lab: &Lab, host: &str, states: &[String]) -> Self {
        Self::after(lab, host, &format!("{RESET}\nrm -rf {CASES}\n{}", states.concat()))
    }

    pub fn take(lab: &Lab, host: &str) -> Self {
        Self::after(lab, host, "")
    }

    fn after(lab: &Lab, host: &str, script: &str) -> Self {
        let of_play = |play| ALL.iter().map(move |path| format!("{}/{path}", root(play)));
        let all = (0..PLAYS).flat_map(of_play).collect::<Vec<_>>().join(" ");
        let said = lab.on(
            host,
            &format!(
                "{script}\nset +e; exec 2>/dev/null
                 /usr/bin/find {CASES}; echo
                 /usr/bin/find {CASES} {all} -printf '%p|%i|%y %04m %U:%G|%l\\n'; echo
                 /usr/bin/find {CASES} {all} -type f -exec sha1sum {{}} +; echo end"
            ),
        );
        let [real, entries, digests] = said.split("\n\n").collect::<Vec<_>>()[..] else {
            panic!("cannot read {said}");
        };
        let digest = |path| {
            let mut lines = digests.lines().filter_map(|line| line.split_once("  "));
            lines.find(|(_, of)| *of == path).map_or("", |(digest, _)| digest)
        };
        let entry = |line| {
            let [path, inode, attributes, target] = str::split(line, '|').collect::<Vec<_>>()[..]
            else {
                panic!("cannot read {line}");
            };
            let description = format!("{attributes} {target}{}", digest(path));
            (path.to_owned(), Entry { description, inode: inode.into(), target: target.into() })
        };
        Self {
            entries: entries.lines().map(entry).collect(),
            real: real.lines().map(str::to_owned).collect(),
        }
    }

    pub fn describe(&self, path: &str) -> &str {
        self.entries.get(path).map_or("absent", |entry| &entry.description)
    }

    /// Where a path leads. `realpath -m` never ends on a link such as `d -> d/a`.
    pub fn resolve(&self, path: &str) -> String {
        let (mut here, mut parts) = (PathBuf::from("/"), Vec::from_iter(path.rsplit('/')));
        for _ in 0..200 {
            match parts.pop() {
                None => break,
                Some("" | ".") => continue,
                Some("..") => drop(here.pop()),
                Some(part) => here.push(part),
            }
            let entry = self.entries.get(here.to_str().unwrap());
            if let Some(Entry { target, .. }) = entry.filter(|it| !it.target.is_empty()) {
                here.pop();
                here.push(if target.starts_with('/') { "/" } else { "" });
                parts.extend(target.rsplit('/'));
            }
        }
        here.to_str().unwrap().to_owned()
    }

    pub fn is_one_file(&self, one: &str, other: &str) -> bool {
        let inode = |path| self.entries.get(path).map(|entry| &entry.inode);
        inode(one).is_some() && inode(one) == inode(other)
    }
}

/// Has a plan say of each path what [`Snapshot::describe`] will, from the results in `seen`.
pub const DESCRIBE: &str = "{% for it in seen.results %}{% set s = it.stat | default({}) %}\
    {{ it.item }}|{% if s.exists | default(false) %}\
    {{ 'l' if s.islnk else 'd' if s.isdir else 'f' }} {{ s.mode }} {{ s.uid }}:{{ s.gid }} \
    {{ s.lnk_target | default('') }}{{ s.checksum | default('') }}\
    {% else %}absent{% endif %};{% endfor %}";

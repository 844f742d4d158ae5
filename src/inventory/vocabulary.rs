//! The variables that enlist reads, and the slips of the pen that would hide one from it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{ExtraVars, GroupId, Inventory, Variables, connection, translation};
use crate::source::{Entry, InputError, InputErrors, Node, NodeKind};

/// Real variables of Ansible's or of other tools', which are close to ours.
const LOOKALIKES: [&str; 12] = [
    "ansible_scp_extra_args",
    "ansible_sftp_extra_args",
    "ansible_ssh_pass",
    "ansible_ssh_private_key",
    "ansible_su_pass",
    "ansible_su_user",
    "ansible_become_exe",
    "kubeadm_extra_args",
    "kubelet_extra_env",
    "kube_extra_args",
    "container_runtimes",
    "node_names",
];

pub struct Vocabulary(BTreeSet<&'static str>);

impl Vocabulary {
    /// Our own names for the settings. Those of kubespray and openshift-ansible are added.
    pub fn of(ours: impl Iterator<Item = &'static str>) -> Self {
        let theirs = translation::synonyms().flat_map(|synonym| synonym.theirs).copied();
        Self(ours.chain(theirs).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// The names that stand for the same setting as this one.
    pub(super) fn spellings<'a>(&self, name: &'a str) -> Vec<&'a str> {
        let known = connection::ALL.into_iter().find(|names| names.contains(&name));
        known.map_or(vec![name], <[_]>::to_vec)
    }

    /// The longer a name, the further from it a slip may lie.
    fn meant_by(&self, name: &str) -> Option<&str> {
        if self.has(name) || LOOKALIKES.contains(&name) {
            return None;
        }
        let distances =
            self.0.iter().filter(|ours| ours.len().abs_diff(name.len()) <= 2).map(|ours| {
                let is_shuffled =
                    ours.len() == name.len() && name.chars().all(|it| ours.contains(it));
                let tolerated = match ours.len() {
                    _ if **ours == name.replace('-', "_") => usize::MAX,
                    0..5 => 0,
                    5..9 => usize::from(is_shuffled && ours.chars().all(|it| name.contains(it))),
                    9..15 => 1,
                    15.. => 2,
                };
                (strsim::osa_distance(name, ours), tolerated, *ours)
            });
        let close = distances.filter(|(distance, tolerated, _)| distance <= tolerated).min();
        close.map(|(_, _, ours)| ours)
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

impl Inventory {
    /// A name that one of `texts` or another variable mentions is taken to be meant.
    pub fn misspellings(
        &self,
        ours: &Vocabulary,
        extra: &ExtraVars,
        texts: &[&str],
    ) -> Vec<InputError> {
        let mut seen = HashSet::new();
        let own = self.hosts.values().flat_map(|host| &host.variables);
        let own = own.filter(|layer| seen.insert(Arc::as_ptr(layer))).map(Arc::as_ref);
        let in_files = self.folders.iter().flat_map(|folder| folder.hosts.values().flatten());
        let shared = (0..self.groups.len()).flat_map(|group| self.group_layers(GroupId(group)));
        let layers: Vec<&Variables> = shared.chain(own).chain(in_files).chain([&extra.0]).collect();
        let entries = || layers.iter().flat_map(|layer| layer.values());
        let mut mentioned: HashSet<&str> = texts.iter().flat_map(|text| words(text)).collect();
        entries().for_each(|entry| add_mentions(&entry.value, &mut mentioned));

        let mut verdicts = HashMap::new();
        let mut warnings = InputErrors::default();
        for entry in entries() {
            let name = entry.key.as_str();
            if ours.has(name) {
                warnings.keep(check_value(entry));
            }
            let meant = verdicts.entry(name).or_insert_with(|| ours.meant_by(name));
            // Once for each name is enough.
            if let Some(meant) = meant.take().filter(|_| !mentioned.contains(name)) {
                let warning = entry.key_span.error(format!("enlist reads no variable `{name}`"));
                warnings.push(warning.hint(format!("did you mean `{meant}`?")));
            }
        }
        warnings.all().to_vec()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_in_name(letter))
}

fn add_mentions<'a>(node: &'a Node, mentioned: &mut HashSet<&'a str>) {
    match &node.kind {
        NodeKind::Text(text) if text.contains('{') => mentioned.extend(words(text)),
        NodeKind::List(items) => items.iter().for_each(|item| add_mentions(item, mentioned)),
        NodeKind::Map(entries) => entries.iter().for_each(|it| add_mentions(&it.value, mentioned)),
        _ => {}
    }
}

/// What was surely not meant to be part of a value, though Ansible takes it so.
fn check_value(Entry { key, key_span, value }: &Entry) -> Result<(), InputError> {
    let is_password = connection::BECOME_PASSWORD.contains(&key.as_str());
    let Some(text) = value.as_text().filter(|_| !is_password) else { return Ok(()) };
    let is_bare = value.span.text() == text;
    let (what, hint) = if text.starts_with(['“', '‘', '„']) {
        ("curly quotes", "type straight ones")
    } else if is_bare && [" #", "\t#", " ;", "\t;"].iter().any(|mark| text.contains(mark)) {
        ("what looks like a comment", "put the comment on a line of its own")
    } else {
        return Ok(());
    };
    Err(key_span.error(format!("the value of `{key}` includes {what}")).hint(hint))
}

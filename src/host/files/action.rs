//! The changes to one path, with the script for each and the state that it results in.

use super::entry::SETGID;
use super::precondition::Precondition;
use super::tree::{ContentSource, FileTree};
use super::{Attributes, Content, Download, Entry, Found, Kind, RealPath, WriteOptions};
use crate::host::journal::record::{self, Details, Record};
use crate::host::{Action, Effect, Footprint, Input, State};
use crate::remote::Script;
use crate::sh;
use crate::step::StepId;

#[derive(Debug, Clone)]
pub struct FileAction {
    pub path: RealPath,
    pub before: Option<Entry>,
    pub op: FileOp,
    pub(super) defaults: Attributes,
    missing_parents: Vec<RealPath>,
    pub(in crate::host) precondition: Option<Precondition>,
}

#[derive(Debug, Clone)]
pub enum FileOp {
    Write {
        content: Content,
        attributes: Attributes,
        options: WriteOptions,
    },
    /// Writes the content of another file on the host.
    Copy {
        from: RealPath,
        size: u64,
        attributes: Attributes,
        options: WriteOptions,
    },
    Download {
        download: Download,
        attributes: Attributes,
        options: WriteOptions,
    },
    /// Creates a hard link to the file `from`, which `entry` describes.
    HardLink {
        from: RealPath,
        entry: Entry,
    },
    MakeDirectory(Attributes),
    Link {
        target: String,
        attributes: Attributes,
    },
    SetAttributes(Attributes),
    /// Sets the path's times to the current time.
    Touch,
    Remove,
}

impl Found {
    pub fn action(&self, op: FileOp) -> Action {
        Action::File(Box::new(FileAction {
            path: self.path.clone(),
            before: self.entry.clone(),
            op,
            defaults: self.defaults.clone(),
            missing_parents: self.missing_parents.clone(),
            precondition: None,
        }))
    }
}

impl FileAction {
    /// Whether the bytes of a regular file are lost, so that the journal should keep a copy.
    pub fn destroys_content(&self) -> bool {
        self.replaces_a_file() && !matches!(self.op, FileOp::SetAttributes(_) | FileOp::Touch)
    }

    /// Whether the prediction is still valid after the action has run. A copy's prediction reads
    /// from its source, which a later action may change, and a touch's prediction leaves out the
    /// times.
    pub(in crate::host) fn prediction_lasts(&self) -> bool {
        self.footprint() == Footprint::Exact
            && self.backup_suffix().is_none()
            && !matches!(self.op, FileOp::Copy { .. } | FileOp::Touch)
    }

    /// Whether its script has all that it needs, runs no program of the playbook's, and deletes nothing.
    pub(in crate::host) fn is_self_contained(&self) -> bool {
        match &self.op {
            FileOp::Write { content, options, .. } => {
                content.inline_text().is_some() && options.validate.is_none()
            }
            FileOp::MakeDirectory(_) | FileOp::Link { .. } | FileOp::SetAttributes(_) => true,
            _ => false,
        }
    }

    /// If both write the same file, returns one write that leaves what the second would.
    pub fn overwritten_by(&self, next: &Self) -> Option<Self> {
        let is_write = |it: &Self| matches!(it.op, FileOp::Write { .. });
        (self.path == next.path && is_write(self) && is_write(next))
            .then(|| Self { op: next.op.clone(), ..self.clone() })
    }

    fn has_other_names(&self) -> bool {
        self.replaces_a_file() && self.before.as_ref().is_some_and(Entry::has_other_names)
    }

    fn changes_other_names(&self) -> bool {
        self.has_other_names() && matches!(self.op, FileOp::SetAttributes(_))
    }

    /// Returns the suffix of the backup, if one is made. It contains the time, so a plan cannot
    /// know the one that an apply will use.
    pub fn backup_suffix(&self) -> Option<&str> {
        let (FileOp::Write { options, .. }
        | FileOp::Copy { options, .. }
        | FileOp::Download { options, .. }) = &self.op
        else {
            return None;
        };
        options.backup_suffix.as_deref().filter(|_| self.replaces_a_file())
    }

    /// Records the effects of a planned action on paths other than its own. An apply observes them
    /// instead.
    pub(in crate::host) fn plan_surroundings(&self, files: &mut FileTree, step: StepId) {
        // A parent that no action creates is expected to come from an earlier step, such as a
        // package.
        for parent in &self.missing_parents {
            if files.get(parent).is_none_or(|known| known.entry.is_none()) {
                let attributes = self.defaults.clone();
                let entry = Entry { kind: Kind::Directory, attributes, size: 0, measured: None };
                files.set(parent, entry, ContentSource::Empty);
            }
        }
        if self.backup_suffix().is_some() {
            files.gains_backup.insert(self.path.parent(), step);
        }
        let removes_directory = matches!(self.op, FileOp::Remove)
            && self.before.as_ref().is_some_and(|entry| entry.kind == Kind::Directory);
        if removes_directory || self.has_other_names() && self.destroys_content() {
            files.last_unlinking = Some(step);
        }
    }

    pub(super) fn replaces_a_file(&self) -> bool {
        self.before.as_ref().is_some_and(|entry| entry.kind == Kind::File)
    }

    /// `chown` clears setuid, so it comes first. Five digits make `chmod` clear a directory's setgid.
    pub(super) fn set_attributes(
        &self,
        variable: Script,
        wanted: &Attributes,
        is_link: bool,
    ) -> Script {
        let owners = |of: &Attributes| (of.owner.name.clone(), of.group.name.clone());
        let before = self.before.as_ref().map(|entry| &entry.attributes);
        let is_new = !matches!(self.op, FileOp::SetAttributes(_));
        let mut script = Script::default();
        // A parent that is created on the way may not pass on its group, as the directory above it
        // does.
        let is_group_unsure = !self.missing_parents.is_empty() && self.defaults.mode & SETGID != 0;
        if is_group_unsure
            || before
                .into_iter()
                .chain(is_new.then_some(&self.defaults))
                .any(|had| owners(had) != owners(wanted))
        {
            let owner = format!("{}:{}", wanted.owner.name, wanted.group.name);
            script.line(sh!("chown -h -- ", owner, " ", variable));
        }
        if !is_link {
            script.line(sh!("chmod ", format!("{:05o}", wanted.mode), " ", variable));
        }
        script
    }
}

pub(super) const DEFAULT_LABEL: &str =
    "[ ! -e /sys/fs/selinux/enforce ] || restorecon \"$path\" 2>/dev/null || :\n";

/// `rm -r` descends into mounts, and so could empty a volume that is merely mounted below the path.
const REMOVE_DIRECTORY: &str = r#"while read -r _ mounted _; do
case $mounted in *\\*) mounted=$(printf %b "$(printf '%s\n' "$mounted" | sed 's/\\/\\0/g')");; esac
case $mounted/ in "$path"/*) fail "$mounted is a mount point; unmount it first";; esac
done </proc/self/mounts
rm -rf "$path"
"#;

impl Effect for FileAction {
    fn describe(&self) -> String {
        let path = &self.path;
        match &self.op {
            FileOp::Write { .. } => format!("write {path}"),
            FileOp::Copy { from, .. } => format!("copy {from} to {path}"),
            FileOp::Download { download, .. } => {
                format!("download {} to {path}", download.public_url())
            }
            FileOp::HardLink { from, .. } => format!("make {path} a hard link to {from}"),
            FileOp::MakeDirectory(_) => format!("create the directory {path}"),
            FileOp::Link { target, .. } => format!("link {path} to {target}"),
            FileOp::SetAttributes(attributes) => format!("set {path} to {attributes}"),
            FileOp::Touch => format!("touch {path}"),
            FileOp::Remove => format!("remove {path}"),
        }
    }

    fn script(&self) -> Script {
        let was = self.before.as_ref().map(|entry| &entry.kind);
        let set = |wanted, is_link| self.set_attributes(sh!("\"$path\""), wanted, is_link);
        let body = match &self.op {
            FileOp::Write { content, attributes, options } => {
                self.replace(&content.fill(), attributes, options)
            }
            FileOp::Copy { from, attributes, options, .. } => {
                self.replace(&sh!("fill <", from.as_str()), attributes, options)
            }
            FileOp::Download { download, attributes, options } => {
                self.replace(&download.fill(), attributes, options)
            }
            FileOp::HardLink { from, .. } => sh!("ln -fn ", from.as_str(), " \"$path\""),
            // The directory starts out closed to others, in case it should be private.
            FileOp::MakeDirectory(wanted) => {
                sh! {
                    "umask 077; mkdir \"$path\"\n",
                    set(wanted, false), Script::from_code(DEFAULT_LABEL),
                }
            }
            FileOp::Link { target, attributes } => {
                sh!("ln -sfn -- ", target, " \"$path\"\n", set(attributes, true))
            }
            FileOp::SetAttributes(wanted) => set(wanted, matches!(was, Some(Kind::Link(_)))),
            // The plan names only the link, so its target must not be touched.
            FileOp::Touch if matches!(was, Some(Kind::Link(_))) => sh!("touch -ch \"$path\""),
            FileOp::Touch => sh!("touch -c \"$path\""),
            FileOp::Remove if was == Some(&Kind::Directory) => Script::from_code(REMOVE_DIRECTORY),
            FileOp::Remove => sh!("rm -f \"$path\""),
        };
        // New content takes time to prepare, so its script checks just before the rename.
        let check = match self.op {
            FileOp::Write { .. } | FileOp::Copy { .. } | FileOp::Download { .. } => {
                Script::default()
            }
            _ => self.check_precondition(""),
        };
        sh! {
            "set -e; fail() { printf '%s\\n' \"$1\" >&2; exit 1; }; path=", self.path.as_str(),
            "\n",
            check, body,
        }
    }

    fn record(&self) -> Option<Record> {
        use record::FileOp as Kept;
        let op = match &self.op {
            FileOp::Write { content, attributes, .. } => {
                Kept::Write { sha256: content.digest(), attributes: attributes.clone() }
            }
            FileOp::Copy { from, size, attributes, .. } => Kept::Copy {
                from: Details::of(from),
                size: Details::of(size),
                attributes: attributes.clone(),
            },
            FileOp::Download { download, attributes, .. } => Kept::Download {
                download: Details::of(&download.public_url()),
                attributes: attributes.clone(),
            },
            FileOp::HardLink { from, entry } => {
                Kept::HardLink { from: Details::of(from), entry: entry.clone() }
            }
            FileOp::MakeDirectory(attributes) => Kept::MakeDirectory(attributes.clone()),
            FileOp::Link { target, attributes } => {
                Kept::Link { target: target.clone(), attributes: attributes.clone() }
            }
            FileOp::SetAttributes(attributes) => Kept::SetAttributes(attributes.clone()),
            FileOp::Touch => Kept::Touch,
            FileOp::Remove => Kept::Remove,
        };
        Some(Record::File {
            path: self.path.clone(),
            before: self.before.clone().map(Box::new),
            op,
        })
    }

    fn footprint(&self) -> Footprint {
        // Predictions are stored by path, so they can miss changes through another hard link. The
        // content of a download is not predicted at all.
        if self.changes_other_names()
            || matches!(self.op, FileOp::HardLink { .. } | FileOp::Download { .. })
        {
            Footprint::Service
        } else {
            Footprint::Exact
        }
    }

    fn input(&self) -> Option<Input> {
        match &self.op {
            FileOp::Write { content, .. } if content.inline_text().is_none() => {
                Some(Input::Content(content.clone()))
            }
            _ => None,
        }
    }

    fn predict(&self, state: &mut State) {
        let (files, path) = (&mut state.predicted_files, &self.path);
        let entry = |kind, attributes: &Attributes, size| Entry {
            kind,
            attributes: attributes.clone(),
            size,
            measured: None,
        };
        match (&self.op, &self.before) {
            (FileOp::Copy { from, size, attributes, .. }, _) => {
                files.set(path, entry(Kind::File, attributes, *size), files.source(from));
            }
            (FileOp::Download { attributes, .. }, _) => {
                files.set(path, entry(Kind::File, attributes, 0), ContentSource::Unknown);
            }
            (FileOp::HardLink { from, entry }, _) => {
                files.set(path, entry.clone(), files.source(from));
            }
            (FileOp::Write { content, attributes, .. }, _) => {
                files.set(
                    path,
                    entry(Kind::File, attributes, content.size()),
                    ContentSource::Written(content.clone()),
                );
            }
            (FileOp::MakeDirectory(attributes), _) => {
                files.set(path, entry(Kind::Directory, attributes, 0), ContentSource::Empty);
            }
            (FileOp::Link { target, attributes }, _) => {
                let link = entry(Kind::Link(target.clone()), attributes, target.len() as u64);
                files.set(path, link, ContentSource::Empty);
            }
            (FileOp::SetAttributes(attributes), Some(before)) => {
                let after = Entry { attributes: attributes.clone(), ..before.clone() };
                files.share_attributes(&after);
                files.set(path, after, files.source(path));
            }
            (FileOp::Remove, _) => files.remove(path),
            (FileOp::Touch, _) | (FileOp::SetAttributes(_), None) => {}
        }
    }
}

//! Changes to one path: the script for each, and the state that it leaves.

use serde::Serialize;

use super::tree::Origin;
use super::{Attributes, Content, Entry, Found, Kind, RealPath};
use crate::host::{Action, Effect, Footprint, Input, State};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize)]
pub struct FileAction {
    pub path: RealPath,
    pub before: Option<Entry>,
    pub op: FileOp,
    #[serde(skip)]
    natural: Attributes,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOp {
    Write {
        #[serde(skip)]
        content: Content,
        attributes: Attributes,
        #[serde(skip)]
        options: WriteOptions,
    },
    MakeDirectory(Attributes),
    Link {
        target: String,
        attributes: Attributes,
    },
    SetAttributes(Attributes),
    /// Sets the times of what is there to now.
    Touch,
    Remove,
}

#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    /// A command that must accept the new file first. `%s` in a word stands for its path.
    pub validate: Option<Vec<String>>,
    /// Keep the old file beside the new one, under a name with the time in it.
    pub backup: bool,
}

impl Found {
    pub fn action(&self, op: FileOp) -> Action {
        let (path, before, natural) = (self.path.clone(), self.entry.clone(), self.natural.clone());
        Action::File(Box::new(FileAction { path, before, op, natural }))
    }
}

impl FileAction {
    /// Whether the bytes of a regular file are lost, so that the journal should keep a copy.
    pub fn destroys_content(&self) -> bool {
        self.replaces_a_file() && !matches!(self.op, FileOp::SetAttributes(_) | FileOp::Touch)
    }

    fn replaces_a_file(&self) -> bool {
        self.before.as_ref().is_some_and(|entry| entry.kind == Kind::File)
    }

    /// `chown` clears setuid, so it comes first. Five digits make `chmod` clear a directory's setgid.
    fn set_attributes(&self, variable: Script, wanted: &Attributes, is_link: bool) -> Script {
        let owners = |of: &Attributes| (of.owner.name.clone(), of.group.name.clone());
        let before = self.before.as_ref().map(|entry| &entry.attributes);
        let is_new = !matches!(self.op, FileOp::SetAttributes(_));
        let mut script = Script::default();
        if before
            .into_iter()
            .chain(is_new.then_some(&self.natural))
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

    /// Writes a hidden sibling, syncs it and renames it, so that no reader sees half a file.
    fn write(&self, content: &Content, attributes: &Attributes, options: &WriteOptions) -> Script {
        let mut script = sh!(
            "new=${path%/*}/.enlist.$$~; trap '[ ! -e \"$new\" ] || rm -f \"$new\"' EXIT\n",
            "umask 077; set -C; : >\"$new\"; set +C\n"
        );
        if self.replaces_a_file() {
            // This carries the SELinux label, ACLs and extended attributes over. BusyBox cannot.
            script.code(
                "cp -a --attributes-only \"$path\" \"$new\" 2>/dev/null || :; chmod 600 \"$new\"\n",
            );
        }
        let source = content
            .inline_text()
            .map_or_else(Script::default, |text| sh!("printf %s ", text, " | "));
        script.line(sh!(
            "said=$(",
            source,
            "dd of=\"$new\" bs=64k conv=fsync 2>&1) || fail \"${said%%[0-9]*+*}\""
        ));
        if content.inline_text().is_none() {
            // A broken connection looks like the end of the input.
            let size = content.size().to_string();
            script.line(sh!(
                "[ $(wc -c <\"$new\") = ",
                size,
                " ] || fail 'the file arrived with another size'"
            ));
        }
        script.part(&self.set_attributes(sh!("\"$new\""), attributes, false));
        if let Some(words) = &options.validate {
            for word in words {
                for (index, piece) in word.split("%s").enumerate() {
                    script.code(if index == 0 { " " } else { "\"$new\"" }).part(&piece);
                }
            }
            script.code(" </dev/null >&2 || fail 'the new content failed validation, and the file is unchanged'\n");
        }
        if options.backup && self.replaces_a_file() {
            script.code("cp -p \"$path\" \"$path.$$.$(date +%Y-%m-%d@%H:%M:%S)~\"\n");
        }
        // `mv` would move the file into the directory that a link leads to.
        script.code("if [ -L \"$path\" ] && [ -d \"$path\" ]; then rm \"$path\"; fi\n");
        // A file that is a mount point, as resolv.conf often is, can only be written in place.
        script.line(sh!(
            "said=$(mv -f \"$new\" \"$path\" 2>&1) || case $said in\n",
            "*busy) cat \"$new\" >\"$path\"\n",
            self.set_attributes(sh!("\"$path\""), attributes, false),
            ";;\n",
            "*) fail \"$said\";; esac"
        ));
        if !self.replaces_a_file() {
            script.code(DEFAULT_LABEL);
        }
        script
    }
}

const DEFAULT_LABEL: &str =
    "[ ! -e /sys/fs/selinux/enforce ] || restorecon \"$path\" 2>/dev/null || :\n";

/// `rm -r` descends into mounts, and so could empty a volume that is merely mounted below the path.
const REMOVE_DIRECTORY: &str = r#"while read -r _ mounted _; do
case $mounted in *\\*) mounted=$(printf %b "$mounted");; esac
case $mounted/ in "$path"/*) fail "$mounted is a mount point; unmount it first";; esac
done </proc/self/mounts
rm -rf "$path"
"#;

impl Effect for FileAction {
    fn describe(&self) -> String {
        let path = &self.path;
        match &self.op {
            FileOp::Write { .. } => format!("write {path}"),
            FileOp::MakeDirectory(_) => format!("create the directory {path}"),
            FileOp::Link { target, .. } => format!("link {path} to {target}"),
            FileOp::SetAttributes(Attributes { mode, owner, group }) => {
                format!("set {path} to {mode:04o} {}:{}", owner.name, group.name)
            }
            FileOp::Touch => format!("touch {path}"),
            FileOp::Remove => format!("remove {path}"),
        }
    }

    fn script(&self) -> Script {
        let was = self.before.as_ref().map(|entry| &entry.kind);
        let set = |wanted, is_link| self.set_attributes(sh!("\"$path\""), wanted, is_link);
        let body = match &self.op {
            FileOp::Write { content, attributes, options } => {
                self.write(content, attributes, options)
            }
            // Closed at first, in case it is to be private.
            FileOp::MakeDirectory(wanted) => {
                sh!(
                    "umask 077; mkdir \"$path\"\n",
                    set(wanted, false),
                    Script::from_code(DEFAULT_LABEL)
                )
            }
            FileOp::Link { target, attributes } => {
                sh!("ln -sfn -- ", target, " \"$path\"\n", set(attributes, true))
            }
            FileOp::SetAttributes(wanted) => set(wanted, matches!(was, Some(Kind::Link(_)))),
            FileOp::Touch => sh!("touch -c \"$path\""),
            FileOp::Remove if was == Some(&Kind::Directory) => Script::from_code(REMOVE_DIRECTORY),
            FileOp::Remove => sh!("rm -f \"$path\""),
        };
        sh!(
            "set -e; fail() { printf '%s\\n' \"$1\" >&2; exit 1; }; path=",
            self.path.as_str(),
            "\n",
            body
        )
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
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
            (FileOp::Write { content, attributes, .. }, _) => {
                files.set(
                    path,
                    entry(Kind::File, attributes, content.size()),
                    Origin::Written(content.clone()),
                );
            }
            (FileOp::MakeDirectory(attributes), _) => {
                files.set(path, entry(Kind::Directory, attributes, 0), Origin::Empty);
            }
            (FileOp::Link { target, attributes }, _) => {
                let link = entry(Kind::Link(target.clone()), attributes, target.len() as u64);
                files.set(path, link, Origin::Empty);
            }
            (FileOp::SetAttributes(attributes), Some(before)) => {
                files.set(
                    path,
                    entry(before.kind.clone(), attributes, before.size),
                    files.origin(path),
                );
            }
            (FileOp::Remove, _) => files.remove(path),
            (FileOp::Touch, _) | (FileOp::SetAttributes(_), None) => {}
        }
    }
}

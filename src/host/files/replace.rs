//! The script that gives a path new content, so that no reader sees half a file.

use std::cmp::Reverse;

use super::action::DEFAULT_LABEL;
use super::{Attributes, Content, FileAction, FileOp, RealPath, sha256};
use crate::host::Effect;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    /// A command that must accept the new file first. `%s` in a word stands for its path.
    pub validate: Option<Vec<String>>,
    /// Keep the old file beside the new one, with this after its name.
    pub backup_suffix: Option<String>,
    /// Give the new file the access and modification times of this one.
    pub times_of: Option<RealPath>,
}

const INVALID: &str = "the new content failed validation, and the file is unchanged";

/// Makes `$new` an empty, private file, and `fill`, which syncs stdin into it.
const PREPARE: &str = r#"trap '[ ! -e "$new" ] || rm -f "$new"' EXIT; [ ! -e "$new" ] || rm -f "$new"
umask 077; set -C; : >"$new"; set +C
fill() { said=$(dd of="$new" bs=64k conv=fsync 2>&1) || fail "$said"; }
"#;

/// Writes `$new` over `$path`. If that fails, as on a full disk, it puts the old content back, and
/// failing that too leaves it in a file of its own.
const IN_PLACE: &str = r#"old=$(mktemp "${new%/*}/.enlist.old.XXXXXX"); cat "$path" >"$old" || { rm -f "$old"; exit 1; }
cat "$new" >"$path" || { cat "$old" >"$path" || fail "the old content is in $old"; rm -f "$old"; exit 1; }
rm -f "$old"
"#;

impl RealPath {
    /// Sets `$new` to where `user` prepares this path's content, which `$path` must hold. The name
    /// is the same in each run, so that the next one clears away what a power cut left.
    pub(in crate::host) fn name_scratch_file(&self, user: &str) -> Script {
        let digest = sha256(format!("{user}:{self}").as_bytes());
        sh!("new=${path%/*}/", format!(".enlist.{digest:.12}~"), "\n")
    }
}

impl Content {
    pub(super) fn fill(&self) -> Script {
        match self.inline_text() {
            // The shell's own write spares two processes, but only `fill` says why one failed.
            Some(text) => sh! {
                "enlist_text=", text, "\n",
                "{ printf %s \"$enlist_text\" >\"$new\" && dd if=/dev/null of=\"$new\" conv=notrunc,fsync; } 2>/dev/null ||\n",
                "printf %s \"$enlist_text\" | fill",
            },
            // A broken connection looks like the end of the input.
            None => sh! {
                "fill; [ $(wc -c <\"$new\") = ", self.size().to_string(),
                " ] || fail 'the file arrived with another size'",
            },
        }
    }
}

impl FileAction {
    /// Whether the old attributes let the owner write, and let in nobody whom the new ones keep out.
    fn may_be_filled_as_it_was(&self, wanted: &Attributes) -> bool {
        let is_plain_and_writable = wanted.mode & 0o7200 == 0o200;
        is_plain_and_writable
            && wanted.owner.name == self.natural.owner.name
            && wanted.group.name == self.natural.group.name
            && self.before.as_ref().is_some_and(|entry| entry.attributes == *wanted)
    }

    /// The script as a saved plan's digest has it, without the guards. The check has ids and times,
    /// which a plan cannot always predict, and a better guard must not make a stored plan stale.
    pub(in crate::host) fn unguarded_script(&self) -> String {
        let mut bare = self.clone();
        bare.precondition = None;
        if let FileOp::Copy { options, .. } = &mut bare.op {
            options.times_of = None;
        }
        bare.script().as_str().replace(IN_PLACE, "cat \"$new\" >\"$path\"\n")
    }

    /// What a failed write said, without the lines of the file, which a validator may quote.
    pub fn without_its_lines(&self, said: &str) -> String {
        /// A shorter line holds no secret, and may be part of any word.
        const SHORTEST: usize = 4;
        match &self.op {
            FileOp::Write { content: Content::Bytes(bytes), options, .. }
                if options.validate.is_some() =>
            {
                let text = String::from_utf8_lossy(bytes);
                let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
                let mut quoted: Vec<&str> = lines.filter(|line| said.contains(line)).collect();
                quoted.sort_by_key(|line| Reverse(line.len()));
                quoted.iter().fold(said.into(), |said, line| said.replace(line, "(a private line)"))
            }
            // Their lines are not known here.
            FileOp::Write { options, .. }
            | FileOp::Copy { options, .. }
            | FileOp::Download { options, .. }
                if options.validate.is_some() && said.trim_end().ends_with(INVALID) =>
            {
                format!("{INVALID}; what the command said is hidden, since the file is private")
            }
            _ => said.into(),
        }
    }

    /// Runs `fill` to write a hidden sibling, and renames that.
    pub(super) fn replace(
        &self,
        fill: &Script,
        attributes: &Attributes,
        options: &WriteOptions,
    ) -> Script {
        let mut script =
            sh!(self.path.name_scratch_file(&self.natural.owner.name), Script::from_code(PREPARE));
        if self.replaces_a_file() {
            // This carries the SELinux label, ACLs and extended attributes over. BusyBox cannot.
            script.code("cp -a --attributes-only \"$path\" \"$new\" 2>/dev/null || :\n");
            if !self.may_be_filled_as_it_was(attributes) {
                script.code("chmod 600 \"$new\"\n");
            }
        }
        script.line(sh!(fill, "\n", self.set_attributes(sh!("\"$new\""), attributes, false)));
        if let Some(source) = &options.times_of {
            script.line(sh!("touch -r ", source.as_str(), " \"$new\""));
        }
        if let Some(words) = &options.validate {
            for word in words {
                for (index, piece) in word.split("%s").enumerate() {
                    script.code(if index == 0 { " " } else { "\"$new\"" }).part(&piece);
                }
            }
            script.line(sh!(" </dev/null >&2 || fail ", INVALID.to_owned()));
        }
        if let Some(suffix) = self.backup_suffix() {
            script.line(sh!(
                "kept=\"$path\"",
                suffix,
                "; cp -p \"$path\" \"$kept\" || { rm -f \"$kept\"; exit 1; }"
            ));
        }
        let drop_backup = if self.backup_suffix().is_some() { "rm -f \"$kept\"; " } else { "" };
        let (before_rename, after_rename) = self.guard_rename(drop_backup);
        script.part(&before_rename);
        // `mv` would move the file into a directory that a link leads to, and BusyBox's fails on a
        // link that it cannot follow.
        script.code("if [ -L \"$path\" ] && [ ! -f \"$path\" ]; then rm \"$path\"; fi\n");
        // A file that is a mount point, as resolv.conf often is, can only be written in place.
        script.line(sh! {
            "said=$(mv -f \"$new\" \"$path\" 2>&1) || case $said in\n",
            "*busy) ", Script::from_code(IN_PLACE),
            self.set_attributes(sh!("\"$path\""), attributes, false), ";;\n",
            "*) fail \"$said\";; esac",
        });
        script.part(&after_rename);
        if !self.replaces_a_file() {
            script.code(DEFAULT_LABEL);
        }
        script
    }
}

//! The script that replaces a file's content atomically, so that no reader sees half a file.

use std::cmp::Reverse;

use super::action::DEFAULT_LABEL;
use super::{Attributes, Content, FileAction, FileOp, RealPath, sha256};
use crate::host::Effect;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    /// A command that must accept the new file first. `%s` in a word is replaced by the file's
    /// path.
    pub validate: Option<Vec<String>>,
    /// If this is set, the old file is kept beside the new one, with this suffix.
    pub backup_suffix: Option<String>,
    /// The file whose access and modification times the new file gets.
    pub times_of: Option<RealPath>,
}

const INVALID: &str = "the new content failed validation, and the file is unchanged";

/// Creates `$new` as an empty, private file, and defines `fill`, which writes stdin to it and
/// syncs.
const PREPARE: &str = r#"trap '[ ! -e "$new" ] || rm -f "$new"' EXIT; [ ! -e "$new" ] || rm -f "$new"
umask 077; set -C; : >"$new"; set +C
fill() { said=$(dd of="$new" bs=64k conv=fsync 2>&1) || fail "$said"; }
"#;

/// The branch for a `mv` that found a mount point, as GNU, BusyBox and uutils word that. It writes
/// `$new` over `$path`. If that fails, as on a full disk, it restores the old content. If that
/// fails too, the old content is left in a separate file.
const IN_PLACE: &str = r#"*busy | *'busy (os error 16)')
old=$(mktemp "${new%/*}/.enlist.old.XXXXXX"); cat "$path" >"$old" || { rm -f "$old"; exit 1; }
cat "$new" >"$path" || { cat "$old" >"$path" || fail "the old content is in $old"; rm -f "$old"; exit 1; }
rm -f "$old"
"#;

impl RealPath {
    /// Sets `$new` to the scratch file in which `user` prepares this path's content. `$path` must
    /// be set. The name is the same in each run, so that the next run removes what a power cut
    /// left.
    pub(in crate::host) fn name_scratch_file(&self, user: &str) -> Script {
        let digest = sha256(format!("{user}:{self}").as_bytes());
        sh!("new=${path%/*}/", format!(".enlist.{digest:.12}~"), "\n")
    }
}

impl Content {
    pub(super) fn fill(&self) -> Script {
        match self.inline_text() {
            // Writing from the shell saves two processes, but only `fill` reports why a write
            // failed.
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
    /// Whether the old attributes let the owner write, and give no access that the new ones deny.
    fn can_write_with_old_attributes(&self, wanted: &Attributes) -> bool {
        let is_plain_and_writable = wanted.mode & 0o7200 == 0o200;
        is_plain_and_writable
            && wanted.owner.name == self.defaults.owner.name
            && wanted.group.name == self.defaults.group.name
            && self.before.as_ref().is_some_and(|entry| entry.attributes == *wanted)
    }

    /// Returns the script without its guards, as a saved plan's digest covers it. The check has ids
    /// and times, which a plan cannot always predict, and improving a guard must not make a saved
    /// plan stale.
    pub(in crate::host) fn unguarded_script(&self) -> String {
        let mut bare = self.clone();
        bare.precondition = None;
        if let FileOp::Copy { options, .. } = &mut bare.op {
            options.times_of = None;
        }
        bare.script().as_str().replace(IN_PLACE, "*busy) cat \"$new\" >\"$path\"\n")
    }

    /// Returns the output of a failed write without the lines of the file, which a validator may
    /// quote.
    pub fn without_its_lines(&self, output: &str) -> String {
        /// A shorter line contains no secret, and may be part of any word.
        const SHORTEST: usize = 4;
        match &self.op {
            FileOp::Write { content: Content::Bytes(bytes), options, .. }
                if options.validate.is_some() =>
            {
                let text = String::from_utf8_lossy(bytes);
                let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
                let mut quoted: Vec<&str> = lines.filter(|line| output.contains(line)).collect();
                quoted.sort_by_key(|line| Reverse(line.len()));
                quoted
                    .iter()
                    .fold(output.into(), |output, line| output.replace(line, "(a private line)"))
            }
            // The lines of these files are not known on the controller.
            FileOp::Write { options, .. }
            | FileOp::Copy { options, .. }
            | FileOp::Download { options, .. }
                if options.validate.is_some() && output.trim_end().ends_with(INVALID) =>
            {
                format!("{INVALID}; the command's output is hidden, because the file is private")
            }
            _ => output.into(),
        }
    }

    /// Runs `fill` to write a hidden file in the same directory, and renames that file.
    pub(super) fn replace(
        &self,
        fill: &Script,
        attributes: &Attributes,
        options: &WriteOptions,
    ) -> Script {
        let mut script =
            sh!(self.path.name_scratch_file(&self.defaults.owner.name), Script::from_code(PREPARE));
        if self.replaces_a_file() {
            // This copies the SELinux label, ACLs and extended attributes. BusyBox does not support
            // it.
            script.code("cp -a --attributes-only \"$path\" \"$new\" 2>/dev/null || :\n");
            if !self.can_write_with_old_attributes(attributes) {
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
        // `mv` would move the file into a directory that a link points to, and BusyBox's `mv` fails
        // on a link that it cannot follow.
        script.code("if [ -L \"$path\" ] && [ ! -f \"$path\" ]; then rm \"$path\"; fi\n");
        // A file that is a mount point, as resolv.conf often is, can only be written in place.
        script.line(sh! {
            "said=$(mv -f \"$new\" \"$path\" 2>&1) || case $said in\n",
            Script::from_code(IN_PLACE),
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

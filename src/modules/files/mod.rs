//! The modules for files, and [`Writer`], which any module can use to give a file new content.

/// Lists a module's own parameters, followed by `mode`, `owner` and `group`.
macro_rules! with_owners {
    ($($own:expr),* $(,)?) => {
        &[
            $($own,)*
            Param::optional(&["mode"], Type::Mode)
                .checked(crate::modules::formats::mode)
                .about(
                    "`\"0644\"`, `\"644\"`, `0644`, `0o644` or `u=rw,go=r`. A bare `644` is \
                     refused. If it is not set, an existing file keeps its mode and a new one \
                     follows the umask, unless the file gets a secret or is a copy of a \
                     private file.",
                ),
            Param::optional(&["owner"], Type::Line)
                .about(
                    "A name or a number. An unknown name fails the plan, unless an earlier \
                     package or command may create it.",
                ),
            Param::optional(&["group"], Type::Line)
                .about("A name or a number, as for `owner`."),
        ]
    };
}

/// Lists a module's own parameters, followed by those for all attributes of one path.
macro_rules! with_attributes {
    ($($own:expr),* $(,)?) => {
        with_owners![
            $($own,)*
            Param::optional(&["seuser"], Type::Line).about("The SELinux user, as for `setype`."),
            Param::optional(&["serole"], Type::Line).about("The SELinux role, as for `setype`."),
            Param::optional(&["setype"], Type::Line)
                .about("The SELinux type, or `_default`. It is ignored where SELinux is off."),
            Param::optional(&["selevel"], Type::Line).about("The SELinux level, as for `setype`."),
            Param::optional(&["attributes", "attr"], Type::Line)
                .about("The letters of `chattr` to add, remove or have, as in `+i`."),
            Param::optional(&["unsafe_writes"], Type::Bool)
                .about("It has no effect, since a mount point is always written in place."),
        ]
    };
}

/// Lists a module's own parameters, followed by all those that [`Writer::from_args`] reads.
macro_rules! with_writer {
    ($($own:expr),* $(,)?) => {
        with_attributes![
            $($own,)*
            Param::optional(&["backup"], Type::Bool)
                .by_default("`false`")
                .about(
                    "Keep the old file as `NAME.NUMBER.DATE@TIME~`, and register `backup_file`.",
                ),
            Param::optional(&["validate"], Type::Text)
                .about(
                    "A command that must accept the new file, whose path replaces `%s`. It \
                     runs without a shell, and does not run in a plan.",
                ),
        ]
    };
}

mod attributes;
mod blockinfile;
mod changes;
mod config_merge;
mod copy;
mod fetch;
mod file;
mod find;
mod get_url;
mod ini_file;
mod labels;
mod lineinfile;
mod lines;
mod mode;
mod move_files;
mod replace;
mod skip;
mod stat;
mod tempfile;
#[cfg(test)]
mod tests;
mod times;
mod unarchive;
mod writer;

pub use self::tempfile::TEMPFILE;
pub use attributes::Wanted;
pub use blockinfile::BLOCKINFILE;
pub use changes::{Changes, Parents};
pub use config_merge::{CONFIG_MERGE, FORMAT as CONFIG_FORMAT, Format as ConfigFormat};
pub use copy::{COPY, TEMPLATE};
pub(super) use copy::{at_src, python_json};
pub use fetch::FETCH;
pub use file::FILE;
pub use find::FIND;
pub use get_url::GET_URL;
pub use ini_file::INI_FILE;
pub(super) use labels::with_labels;
pub use lineinfile::LINEINFILE;
pub(super) use mode::Mode;
pub use move_files::MOVE_FILES;
pub use replace::REPLACE;
pub use skip::reason_to_skip;
pub use stat::{SLURP, STAT};
pub use unarchive::UNARCHIVE;
pub use writer::{Sensitivity, Writer};

//! The `before/` folder, where the journal keeps the content that a change replaces.
//!
//! Each name starts with the SHA-256 of a file's path. `NAME.DIGEST` is a copy of some content.
//! `NAME.DIGEST.ORIGIN` is empty, and records that this origin wrote that content. When an origin
//! replaces its own content, no copy is made, since it would only keep an old secret in a second
//! place. Version 1 kept one copy of each file, as `NAME`.
//!
//! The scripts take the journal's folder from `$1`.

use super::Origin;
use crate::host::files::{RealPath, sha256};
use crate::remote::Script;
use crate::sh;

fn name(path: &RealPath) -> String {
    format!("before/{}", sha256(path.as_str().as_bytes()))
}

/// Returns the path of the copy that version 1 kept, relative to the journal's folder.
pub fn first_of(path: &RealPath) -> String {
    name(path)
}

/// Returns the path of the copy of one content, relative to the journal's folder.
pub fn of(path: &RealPath, digest: &str) -> String {
    format!("{}.{digest}", name(path))
}

/// Copies a file whose content has `digest`, unless `origin` wrote it. On a failure, the shell
/// function returns.
pub fn keep(path: &RealPath, digest: &Script, origin: Origin) -> Script {
    let copy = sh!("\"$1\"/", name(path), ".", digest);
    sh! {
        "[ -e ", copy, " ] || [ -e ", copy, ".", origin.word(), " ] || {\n",
        "said=$(dd of=\"$1/before/new\" bs=64k conv=fsync 2>&1 <", path.as_str(),
        ") || { rm -f \"$1/before/new\"; printf '%s\\n' \"$said\" | head -n 1 >&2; return 1; }\n",
        "mv \"$1/before/new\" ", copy, " || return; }\n",
    }
}

/// Records that `origin` wrote `digest`.
pub fn mark(path: &RealPath, digest: &Script, origin: Origin) -> Script {
    sh!("true >\"$1\"/", name(path), ".", digest, ".", origin.word())
}

pub fn delete<'a>(paths: impl IntoIterator<Item = &'a RealPath>) -> Script {
    let names = Script::words(paths.into_iter().map(name));
    sh!(
        "for name in ",
        names,
        "; do set -- \"$1\" \"$1/$name\"*; [ ! -e \"$2\" ] || (shift; rm -f \"$@\"); done\n"
    )
}

/// Only the journal knows which files below a folder have a copy. `read` undoes JSON's escapes.
pub fn delete_below(folder: &RealPath) -> Script {
    let quoted = serde_json::Value::from(format!("{folder}/")).to_string();
    let start = format!("\"file\":{{\"path\":{}", quoted.strip_suffix('"').unwrap_or(&quoted));
    sh! {
        "grep -F -e ", start, " \"$1/journal\" |\n",
        r#"sed -n 's/.*"file":{"path":"\(.*\)","before":{"kind":"file".*/\1/p' | sort -u |
while IFS= read kept; do name=$(printf %s "$kept" | sha256sum) && rm -f "$1/before/${name%% *}"*; done
"#,
    }
}

//! Reads small files and directories of the reference node, so that they can be copied.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Reference;
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

/// More than this is data, and not configuration.
const MAX_ENTRIES: usize = 40;

#[derive(Debug, Clone)]
pub struct Entry {
    pub path: String,
    pub mode: u32,
    /// It is `None` for a directory.
    pub content: Option<Vec<u8>>,
}

impl Entry {
    pub fn text(&self) -> Option<&str> {
        std::str::from_utf8(self.content.as_ref()?).ok()
    }
}

impl Reference {
    /// Reads each path with all that is below it, parents first. A path that does not exist is left
    /// out. The inner error says why they cannot be copied.
    pub fn files(
        &self,
        host: &View<'_>,
        paths: &[&str],
    ) -> Result<Result<Vec<Entry>, String>, Halt> {
        let listing = host.query_at(self.site, script(paths))?.text();
        if listing.lines().count() > MAX_ENTRIES {
            return Ok(Err(format!("{} has too many files", paths.join(", "))));
        }
        let entries: Result<Vec<Entry>, String> =
            listing.lines().map(|line| parse(line, paths)).collect();
        // The order of a directory's entries differs between file systems.
        Ok(entries.map(|mut entries| {
            entries.sort_by(|left, right| left.path.cmp(&right.path));
            entries.dedup_by(|left, right| left.path == right.path);
            entries
        }))
    }

    /// Returns the text of one file, if it can be copied.
    pub fn text_of(&self, host: &View<'_>, path: &str) -> Result<Option<String>, Halt> {
        let entries = self.files(host, &[path])?.unwrap_or_default();
        Ok(entries.iter().find(|entry| entry.path == path).and_then(Entry::text).map(Into::into))
    }
}

/// A file with a private key or a token never leaves the host. Names that end in `~` are the
/// backups that Ansible leaves beside a file.
fn script(paths: &[&str]) -> Script {
    const DESCRIBE: &str = r#" | while IFS= read -r path; do content=
if [ ! -r "$path" ]; then kind=unreadable
elif [ -d "$path" ]; then kind=directory
elif [ "$(wc -c <"$path")" -gt 262144 ]; then kind=large
elif grep -Eq 'PRIVATE KEY|client-key|^ *token:' "$path"; then kind=credential
else kind=file content=$(base64 <"$path" | tr -d '\n'); fi
printf '%s:%s:%s:%s\n' $kind "$(stat -L -c %a "$path")" "$content" "$path"; done"#;
    sh! {
        "find -L ", Script::words(paths), r" \( -type f -o -type d \) ! -name '*~' 2>/dev/null | head -n ",
        (MAX_ENTRIES + 1).to_string(), Script::from_code(DESCRIBE),
    }
}

fn parse(line: &str, asked: &[&str]) -> Result<Entry, String> {
    let damaged = || "its list of files cannot be read".to_owned();
    let [kind, mode, content, path] = line.splitn(4, ':').collect::<Vec<_>>()[..] else {
        return Err(damaged());
    };
    if !is_plain(path) || !asked.iter().any(|root| is_within(path, root)) {
        return Err(damaged());
    }
    let content = match kind {
        "directory" => None,
        "file" => Some(BASE64_STANDARD.decode(content).map_err(|_| damaged())?),
        "credential" => return Err(format!("{path} holds a private key or a token")),
        "large" => return Err(format!("{path} is too large")),
        _ => return Err(format!("{path} cannot be read")),
    };
    let mode = u32::from_str_radix(mode, 8).map_err(|_| damaged())? & 0o777;
    Ok(Entry { path: path.into(), mode, content })
}

/// Whether a path is absolute, and has no part that could lead out of its directory.
pub fn is_plain(path: &str) -> bool {
    let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
    path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
}

pub fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_names_only_paths_that_were_asked_for() {
        let read = |path: &str| parse(&format!("file:4755:YQ==:{path}"), &["/etc/nginx"]);
        assert_eq!(read("/etc/nginx/a:b").unwrap().mode, 0o755);
        for path in ["/etc/nginx2/a", "/etc/nginx/../passwd", "/etc/passwd", "etc/nginx/a"] {
            assert!(read(path).is_err(), "{path}");
        }
    }
}

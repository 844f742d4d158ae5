//! Chooses the mode of a file whose task sets none. A copy is no more readable than its source, and
//! a file that gets a secret is private.

use std::collections::{BTreeSet, HashSet};

use crate::host::files::{Attributes, Found, Kind};
use crate::render::Renderer;
use crate::secrets::{Mask, PRIVATE_KEY, secrets_written_in};

/// What is known about the content that a task writes.
#[derive(Debug, Clone, Default)]
pub struct Sensitivity {
    /// Whether all of the content is secret, because it was made from a secret or its task has
    /// `no_log`.
    is_secret: bool,
    /// The secrets that the content may contain among other text.
    secrets: BTreeSet<String>,
    /// The mode of the private file that the content was copied from.
    private_source: Option<u32>,
}

/// Every user's programs read these, so a host stops working when one of them is private.
const READ_BY_ALL: &str = "/etc/passwd /etc/group /etc/hosts /etc/hostname /etc/resolv.conf \
    /etc/nsswitch.conf /etc/services /etc/protocols /etc/shells /etc/profile /etc/bashrc \
    /etc/bash.bashrc /etc/os-release /etc/machine-id /etc/localtime /etc/timezone /etc/ld.so.conf \
    /etc/motd /etc/issue /etc/ssh/ssh_config /etc/ssh/ssh_known_hosts /etc/apt/trusted.gpg";
/// apt checks signatures and certificates as the user `_apt`.
const FOLDERS_READ_BY_ALL: &str = "/etc/apt/keyrings/ /etc/apt/trusted.gpg.d/ /usr/share/keyrings/ \
    /usr/local/share/ca-certificates/ /etc/pki/ca-trust/ /run/systemd/resolve/ /run/resolvconf/";

impl Sensitivity {
    /// Call this after everything that the task writes has been rendered.
    pub fn of(renderer: &Renderer) -> Self {
        let reads = renderer.reads();
        Self { is_secret: reads.secret, secrets: reads.secrets.clone(), private_source: None }
    }

    pub fn copied_from(self, private_source: Option<u32>) -> Self {
        Self { private_source, ..self }
    }

    /// Whether no part of the content may be shown.
    pub fn has_private_source(&self) -> bool {
        self.private_source.is_some()
    }

    /// Whether the file at `path` gains content that other users may not read. `before` and `after`
    /// are `None` if they are too large to search, and `before` is also `None` for a new file.
    pub fn adds_private_content(
        &self,
        path: &str,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
    ) -> bool {
        let [before, Some(after)] = [before, after].map(|it| it.map(String::from_utf8_lossy))
        else {
            return self.is_secret || self.has_private_source();
        };
        let before = before.unwrap_or_default();
        let old_lines: HashSet<&str> = before.lines().collect();
        let added: String =
            after.lines().filter(|it| !old_lines.contains(it)).flat_map(|it| [it, "\n"]).collect();
        let contains_known_secret = || Mask::of(&self.secrets).finds_a_value_in(added.as_bytes());
        let contains_new_shape = || {
            // Binary data has no settings, though an archive may contain a key.
            if after.contains('\0') && !after.contains(PRIVATE_KEY) {
                return false;
            }
            let is_code = is_code(path, &after);
            let old: HashSet<&str> = secrets_written_in(&before, is_code).collect();
            secrets_written_in(&after, is_code).any(|secret| !old.contains(secret))
        };
        self.has_private_source()
            || !added.is_empty()
                && (self.is_secret
                    || !self.secrets.is_empty() && contains_known_secret()
                    || contains_new_shape())
    }

    /// Returns the mode that keeps other users out, or `None` for a file that everyone must be able
    /// to read. The group keeps its access if it was chosen for this file and the source is
    /// group-readable.
    pub fn private_mode(&self, file: &Found, wanted: &Attributes) -> Option<u32> {
        let path = file.path.as_str();
        if READ_BY_ALL.split(' ').any(|known| known == path)
            || FOLDERS_READ_BY_ALL.split(' ').any(|folder| path.starts_with(folder))
        {
            return None;
        }
        let was_private = file.kind() == Some(&Kind::File) && wanted.mode & 0o004 == 0;
        let is_chosen = was_private || wanted.group.name != file.default_group().name;
        let keeps_group = is_chosen && self.private_source.is_none_or(|mode| mode & 0o040 != 0);
        Some(wanted.mode & if keeps_group { !0o007 } else { !0o077 })
    }
}

/// Programs, web pages and manuals mention passwords without containing any, and others must be
/// able to read them.
fn is_code(path: &str, text: &str) -> bool {
    const ENDINGS: &str = "js mjs ts map css html htm md rst py rb pl pm lua go rs c h java php sh";
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    text.starts_with("#!") || text.contains('\0') || ENDINGS.split(' ').any(|known| known == ending)
}

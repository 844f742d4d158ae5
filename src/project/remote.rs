//! A git source's URL, revision and folder. Each is validated so that git cannot mistake it for an
//! option or a command, and so that it contains no secret.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub git: Url,
    pub rev: Revision,
    pub folder: Subfolder,
}

/// Defines a string type that only `try_from` can create. Its errors never quote the text.
macro_rules! checked_text {
    ($name:ident, $check:ident) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = Refusal;

            fn try_from(text: String) -> Result<Self, Refusal> {
                $check(text).map(Self)
            }
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(&self.0)
            }
        }
    };
}

checked_text!(Url, url);
checked_text!(Revision, revision);
checked_text!(Subfolder, subfolder);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: &'static str,
    pub hint: &'static str,
}

pub const CONTAINS_SECRET: Refusal = Refusal {
    message: "this URL contains a login or a query, which may be a secret",
    hint: "remove it, and use a git credential helper or an SSH key instead; see `git help \
         credentials`",
};

/// Whether any URL in this text has a password, a token in place of a user, or a query.
pub fn contains_secret(text: &str) -> bool {
    text.match_indices("://").any(|(at, mark)| {
        let is_ssh = text[..at].ends_with("ssh");
        let rest = text[at + mark.len()..].split(['"', '\'']).next().unwrap_or_default();
        let login = rest.rsplit_once('@').map(|(login, _)| login);
        // A password may contain a slash, so a colon counts anywhere before the `@`.
        let is_secret = |login: &str| login.contains(':') || !is_ssh && !login.contains('/');
        login.is_some_and(is_secret) || rest.contains('?')
    })
}

fn url(text: String) -> Result<String, Refusal> {
    const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];
    if contains_secret(&text) {
        return Err(CONTAINS_SECRET);
    }
    let is_host = |host: &str| {
        let is_word =
            |word: &str| word.starts_with(|c: char| c.is_alphanumeric() || "[_".contains(c));
        host.split('@').all(is_word)
            && host.chars().all(|c| c.is_alphanumeric() || "-_.@:[]".contains(c))
    };
    let is_known = match (text.split_once("://"), text.split_once(':')) {
        (Some(("file", path)), _) => path.starts_with('/'),
        (Some((scheme, rest)), _) => {
            SCHEMES.contains(&scheme) && rest.split('/').next().is_some_and(is_host)
        }
        (None, Some((_, path))) if path.contains('@') => return Err(CONTAINS_SECRET),
        (None, Some((host, path))) => {
            is_host(host) && !path.is_empty() && !path.starts_with([':', '-'])
        }
        (None, None) => false,
    };
    if is_known && !text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Ok(text);
    }
    Err(Refusal {
        message: "`git` must be the URL of a repository",
        hint: "write https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH; \
               for a plain folder, use `folder` alone",
    })
}

fn revision(text: String) -> Result<String, Refusal> {
    let is_name = text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-_.+/".contains(c))
        && !text.contains("..");
    is_name.then_some(text).ok_or(Refusal {
        message: "`rev` must be a tag, a branch or a full commit hash",
        hint: "write it as in `rev = \"v1.2.0\"`",
    })
}

/// Normalises the path to have no `.` part and no slash at either end. The repository's root is the
/// empty string.
fn subfolder(text: String) -> Result<String, Refusal> {
    let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if text.starts_with('/') || parts.contains(&"..") || text.contains(char::is_control) {
        return Err(Refusal {
            message: "`folder` must be inside the repository",
            hint: "write it relative to the repository's root, as in `folder = \"templates\"`",
        });
    }
    Ok(parts.join("/"))
}

/// Whether the text is a full commit hash, in SHA-1 or SHA-256.
pub fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_an_address_and_never_an_option_a_command_or_a_secret() {
        for good in [
            "https://git.example.test/ops/templates.git",
            "https://git.example.test/~me/a@b",
            "ssh://git@git.example.test:2222/ops",
            "ssh://git@[2001:db8::1]/ops",
            "git@git.example.test:ops/templates.git",
            "file:///srv/templates",
        ] {
            assert_eq!(url(good.into()).as_deref(), Ok(good));
        }
        for bad in [
            "",
            "ext::true",
            "fd::3",
            "hg::https://example.test/a",
            "--upload-pack=true",
            "-u:x",
            "ssh://-oProxyCommand=true/a",
            "ssh://git@-oX/a",
            "ssh://%2doX/a",
            "example.test:-x",
            "ftp://example.test/a",
            "../templates",
            "https://example.test/a\nb",
        ] {
            assert!(url(bad.into()).is_err_and(|why| why != CONTAINS_SECRET), "{bad}");
        }
        for secret in [
            "https://me:hush@example.test/a",
            "https://me:hu/sh@example.test/a",
            "https://hush@example.test/a",
            "ssh://me:hush@example.test/a",
            "me:hush@example.test:a",
            "https://example.test/a?private_token=hush",
        ] {
            assert_eq!(url(secret.into()), Err(CONTAINS_SECRET), "{secret}");
        }
    }

    #[test]
    fn a_revision_is_one_name_and_a_folder_stays_inside() {
        for bad in ["", "--all", "main~1", "a..b", "a:b", "@{1}", "+a", "a b", "v*"] {
            assert!(revision(bad.into()).is_err(), "{bad}");
        }
        assert!(revision("release/v1.2+b_3".into()).is_ok());
        assert_eq!(subfolder("./a//b/".into()).as_deref(), Ok("a/b"));
        assert!(["/etc", "a/../..", "a\nb"].iter().all(|bad| subfolder((*bad).into()).is_err()));
    }
}

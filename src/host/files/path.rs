//! A path as a playbook gives it, and the same path once its links are resolved.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::host::{Halt, View};

/// An absolute path, or one below `~` or `~user`, that may go through symbolic links.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemotePath(String);

impl RemotePath {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains(['\n', '\0']) {
            Err("a path cannot contain a line break or a NUL".into())
        } else if text.starts_with('/') || Self::home_of(text).is_some() {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("the path `{text}` must start with `/` or `~/`"))
        }
    }

    /// Returns the user whose home the path starts with, who is empty for `~`, and the rest.
    fn home_of(text: &str) -> Option<(&str, &str)> {
        let text = text.strip_prefix('~')?;
        let (user, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
        let is_name = user.chars().all(|c| c.is_alphanumeric() || "-_.@$".contains(c));
        (is_name && !user.starts_with('-')).then_some((user, rest))
    }

    /// Creates a path from a constant, without checking it.
    pub fn fixed(path: &'static str) -> Self {
        Self(path.to_owned())
    }

    pub fn join(&self, relative: &str) -> Result<Self, String> {
        Self::parse(&format!("{}/{relative}", self.0.trim_end_matches('/')))
    }

    /// Resolves the target of a relative link at this path.
    pub fn sibling(&self, relative: &str) -> Result<Self, String> {
        let directory = self.0.trim_end_matches('/').rsplit_once('/').unwrap_or_default().0;
        Self::parse(&format!("{directory}/{relative}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Replaces a leading `~`. Only [`View::expand`] knows the home of another user.
    pub fn expand(&self, home: &str) -> String {
        match Self::home_of(&self.0) {
            Some(("", rest)) => format!("{home}{rest}"),
            _ => self.0.clone(),
        }
    }
}

impl View<'_> {
    /// Returns the absolute path, with the home directory in place of `~` or `~user`.
    pub fn expand(&self, path: &RemotePath) -> Result<String, Halt> {
        match RemotePath::home_of(&path.0) {
            None | Some(("", _)) => Ok(path.expand(&self.identity().home)),
            Some((name, rest)) => match self.user(name)? {
                Some(user) if user.home.starts_with('/') => Ok(format!("{}{rest}", user.home)),
                _ => Err(Halt::Fail(format!("{path} names the home of {name}, who has none here"))),
            },
        }
    }
}

/// An absolute path with no `.` or `..`, and no link before its last component. Observations are
/// stored under these, so two names for one file share one state.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RealPath(String);

impl RealPath {
    pub(super) fn root() -> Self {
        Self("/".into())
    }

    pub(super) fn child(&self, name: &str) -> Self {
        Self(format!("{}/{name}", self.0.trim_end_matches('/')))
    }

    /// The root is its own parent.
    pub fn parent(&self) -> Self {
        match self.0.rsplit_once('/') {
            Some((parent, _)) if !parent.is_empty() => Self(parent.into()),
            _ => Self::root(),
        }
    }

    /// Returns the last component.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_below(&self, directory: &Self) -> bool {
        let rest = self.0.strip_prefix(directory.0.trim_end_matches('/'));
        self != directory && rest.is_some_and(|rest| rest.starts_with('/'))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&RealPath> for RemotePath {
    fn from(path: &RealPath) -> Self {
        Self(path.0.clone())
    }
}

impl fmt::Display for RemotePath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl fmt::Display for RealPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

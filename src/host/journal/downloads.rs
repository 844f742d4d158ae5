//! The journal's record of content that a host copied or downloaded itself, and of its source.

use serde::Deserialize;
use serde_json::Value;

use super::{VERSION, folder};
use crate::host::files::{RealPath, sha256};
use crate::host::{Halt, View};
use crate::sh;

/// A URL may contain a token, so the journal has only enough of its digest to tell two URLs apart.
fn url_digest(url: &str) -> String {
    format!("{:.8}", sha256(url.as_bytes()))
}

fn path_field(path: &RealPath) -> String {
    format!(r#""left":{{"path":{},"#, Value::from(path.as_str()))
}

/// Returns the start of a line, up to the content's SHA-256, which only the host knows.
pub fn start_of_line(path: &RealPath, url: Option<&str>) -> String {
    let url = url.map(|url| format!(r#""url":"{}","#, url_digest(url))).unwrap_or_default();
    format!(r#"{{"version":{VERSION},{}{url}"sha256":""#, path_field(path))
}

impl View<'_> {
    /// Whether the file with this digest is one that enlist downloaded from a URL other than `url`.
    pub fn is_from_another_url(
        &self,
        path: &RealPath,
        digest: &str,
        url: &str,
    ) -> Result<bool, Halt> {
        #[derive(Deserialize)]
        struct Line {
            left: Download,
        }
        #[derive(Deserialize)]
        struct Download {
            url: String,
            sha256: String,
        }
        let journal = format!("{}/journal", folder(self.identity()));
        let lines = self.query(sh!("grep -sF -e ", path_field(path), " ", journal))?;
        let last = lines.text().lines().rev().find_map(|it| serde_json::from_str::<Line>(it).ok());
        Ok(last.is_some_and(|Line { left }| left.sha256 == digest && left.url != url_digest(url)))
    }
}

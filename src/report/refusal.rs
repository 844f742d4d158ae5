//! Why a command changed nothing, in the format that was asked for, so that a comment on a pull
//! request or a published page is never empty.

use serde_json::json;

use super::results::Row;
use super::{Format, html, markdown, output};
use crate::review::{ShownError, Staleness, VERSION};

pub struct Refusal<'a> {
    /// Like `hint`, it is enlist's own text and needs no escaping.
    pub title: &'static str,
    pub hint: &'static str,
    pub reasons: Vec<Reason>,
    pub errors: Vec<ShownError>,
    pub stale: Option<&'a Staleness>,
}

pub struct Reason {
    pub heading: String,
    pub rows: Vec<Row>,
}

impl Refusal<'_> {
    /// Prints nothing as text, because the caller has written that to stderr.
    pub fn print(&self, format: Format) {
        match format {
            Format::Markdown => output::stdout(&markdown::refusal(self)),
            Format::Html => output::stdout(&html::refusal(self)),
            Format::Json => {
                let mut document =
                    json!({ "version": VERSION, "stats": {}, "errors": self.errors });
                if let Some(stale) = self.stale {
                    document["stale"] = json!(stale);
                }
                output::json(&document);
            }
            _ => {}
        }
    }
}

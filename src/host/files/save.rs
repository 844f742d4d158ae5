//! Saves a host's file on the controller.

use super::Content;
use crate::host::journal::Record;
use crate::host::{Effect, Footprint, Input, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct Save {
    /// The absolute path on the controller.
    pub path: String,
    pub content: Content,
    pub is_private: bool,
}

impl Effect for Save {
    fn describe(&self) -> String {
        format!("save {} on the controller", self.path)
    }

    fn script(&self) -> Script {
        sh! {
            "set -e; path=", self.path, "; mkdir -p \"${path%/*}/\"\n",
            Script::from_code(if self.is_private { "umask 077\n" } else { "" }),
            "new=${path%/*}/.enlist.$$~; trap 'rm -f \"$new\"' EXIT\n",
            "set -C; cat >\"$new\"; [ $(wc -c <\"$new\") = ", self.content.size().to_string(),
            " ]; mv -f \"$new\" \"$path\"",
        }
    }

    /// It writes on the controller, which has no journal.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn input(&self) -> Option<Input> {
        Some(Input::Content(self.content.clone()))
    }

    fn site(&self) -> Site {
        Site::Controller
    }
}

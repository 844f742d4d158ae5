//! What an approval needs to know of an action in order to recognise it.

use crate::host::{Action, Intent};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    pub intents: Vec<Intent>,
    /// The digest of the whole script, if a definite plan fixes that.
    pub fingerprint: Option<String>,
    /// The path that the action changes, and the digests of the files that it starts from.
    pub basis: Option<[String; 2]>,
}

impl Signature {
    pub fn of(action: &Action) -> Self {
        let fingerprint = action.is_exact().then(|| action.fingerprint());
        Self { intents: action.intents(), fingerprint, basis: action.basis() }
    }

    /// Returns the intents, each narrowed to this very script.
    pub fn exact_intents(&self) -> impl Iterator<Item = Intent> {
        let exact = |intent: &Intent| intent.iter().chain(&self.fingerprint).cloned().collect();
        self.intents.iter().map(exact)
    }
}

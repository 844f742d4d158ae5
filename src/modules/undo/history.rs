//! Walks a file's changes backwards, for as long as each change left exactly the state that the
//! next one found.

use crate::host::files::{Account, Attributes, Kind};
use crate::host::journal::{FileChange, FileState, KnownContent};

/// Returns the states that the path goes through as its changes are undone, latest first. A change
/// is undone only from the state that it left, so nothing that someone else did to the path is
/// lost.
pub fn rewind(now: Option<FileState>, changes: &[FileChange]) -> Vec<Option<FileState>> {
    let (mut state, mut states) = (now, Vec::new());
    for change in changes.iter().rev() {
        // A change that does not match may have failed, so the earlier ones are still tried.
        if !matches_record(state.as_ref(), change.after.as_ref()) {
            continue;
        }
        let content = state.map_or(KnownContent::Unknown, |state| state.content);
        state = change.before.clone().map(|before| match before.content {
            KnownContent::Untouched => FileState { content, ..before },
            _ => before,
        });
        states.push(state.clone());
    }
    states
}

/// Whether `state` is provably what the journal `recorded`.
pub fn matches_record(state: Option<&FileState>, recorded: Option<&FileState>) -> bool {
    let (Some(state), Some(recorded)) = (state, recorded) else {
        return state.is_none() && recorded.is_none();
    };
    let has_content = match &recorded.content {
        _ if recorded.kind != Kind::File => true,
        KnownContent::Digest(_) => state.content == recorded.content,
        KnownContent::Untouched => state.size == recorded.size,
        KnownContent::FirstCopy | KnownContent::Unknown => false,
    };
    let attributes = state.attributes.as_ref().zip(recorded.attributes.as_ref());
    state.kind == recorded.kind && has_content && attributes.is_none_or(|(a, b)| is_same(a, b))
}

pub fn is_same(one: &Attributes, other: &Attributes) -> bool {
    let is_one = |a: &Account, b: &Account| a.name == b.name || a.id.is_some() && a.id == b.id;
    one.mode == other.mode && is_one(&one.owner, &other.owner) && is_one(&one.group, &other.group)
}

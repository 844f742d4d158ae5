//! Undoes the changes that a host's own programs made, as their modules recorded them.

use crate::host::journal::Changes;
use crate::host::program::{ProgramAction, Reversal};
use crate::host::{Action, Concern, Footprint, Halt, View};

/// The newest change is undone first, since it may rest on an older one.
pub fn restore(host: &View<'_>, changes: &Changes) -> Result<Vec<Action>, Halt> {
    let each = changes.programs.iter().rev().map(|(subject, history)| undo(host, subject, history));
    Ok(Halt::all(each)?.into_iter().flatten().collect())
}

/// A change is undone only from the state that it left.
fn undo(host: &View<'_>, subject: &str, history: &[Reversal]) -> Result<Option<Action>, Halt> {
    let Some(last) = history.last() else { return Ok(None) };
    let reply = host.query(last.query.clone())?;
    let now = reply.text().trim().to_owned();
    let (mut state, mut oldest) = (&now, None);
    for change in history.iter().rev() {
        if change.after == *state {
            (state, oldest) = (&change.before, Some(change));
        }
    }
    // A query that fails prints nothing, which is not the same as finding nothing.
    let is_read = reply.succeeded() || !now.is_empty();
    Ok(oldest.filter(|_| is_read && *state != now).map(|change| {
        ProgramAction::new(
            format!("put back {subject}"),
            change.restore.clone(),
            Footprint::Service,
        )
        .with_concern(Concern::Removal)
        .into()
    }))
}

//! The `creates` and `removes` of a task that has no other way to tell whether it is done.

use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};

pub fn reason_to_skip(
    host: &View<'_>,
    creates: &Option<RemotePath>,
    removes: &Option<RemotePath>,
) -> Result<Option<String>, Halt> {
    let [created, present] = [creates, removes].map(|path| {
        path.as_ref()
            .map(|path| host.find(path, Follow::Yes).map(|it| it.entry.is_some()))
            .transpose()
    });
    Ok(match (creates, created?, removes, present?) {
        (Some(path), Some(true), ..) => Some(format!("{path} exists")),
        (.., Some(path), Some(false)) => Some(format!("{path} does not exist")),
        _ => None,
    })
}

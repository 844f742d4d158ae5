//! The controller's own users, as its `/etc/passwd` lists them.

use std::path::Path;

use crate::source::inputs;

pub fn home_of(user: &str) -> Option<String> {
    field_where(5, (0, user))
}

pub fn name_of(uid: u32) -> Option<String> {
    field_where(0, (2, &uid.to_string()))
}

/// A saved plan does not record the file. It compares whatever the answer leads to.
fn field_where(wanted: usize, (key, value): (usize, &str)) -> Option<String> {
    let text = inputs::read_uncached(Path::new("/etc/passwd")).ok()?;
    let line = text.lines().find(|line| line.split(':').nth(key) == Some(value))?;
    line.split(':').nth(wanted).map(str::to_owned)
}

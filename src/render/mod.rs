//! Turning templates and variables into values.

pub mod jinja;

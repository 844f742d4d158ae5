//! Facts under Ansible's names, from collectors that each have a deadline.

use std::time::Duration;

/// What one gathering asks for.
#[derive(Debug, Clone)]
pub struct Gather {
    pub timeout: Option<Duration>,
}

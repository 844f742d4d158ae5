//! Keeps secrets out of what is shown and stored: by their shape, their name, and their value.

mod known;
mod patterns;

pub use known::{Known, Mask};
pub use patterns::{
    hide_in_mistake, hide_passwords, hide_passwords_in, holds_a_private_key, is_secret_name,
    is_switch, may_hold_a_secret, secrets_in,
};

pub use crate::source::HIDDEN;

/// What a private key in PEM holds.
pub const PRIVATE_KEY: &str = "PRIVATE KEY-----";

//! Keeps secrets out of what is shown and stored. They are recognised by shape, name or value.

mod known;
mod names;
mod patterns;
mod settings;

pub use known::{KnownSecrets, Mask, searcher};
pub use names::is_secret_name;
pub use patterns::{
    contains_private_key, contains_secret, hide_in_error, hide_passwords, hide_passwords_in,
    is_switch, may_contain_secret, secrets_in, secrets_written_in,
};

pub use crate::source::HIDDEN;

/// Text that every private key in PEM format contains.
pub const PRIVATE_KEY: &str = "PRIVATE KEY-----";

/// A shorter secret can occur by chance, so hiding it inside other words would garble a report.
pub const MIN_LENGTH: usize = 6;

//! The SSH connection to a host, and the shell protocol that runs over it.

mod channel;
mod connection;
mod elevate;
mod frame;
#[cfg(test)]
mod fuzz;
mod greeting;
mod jump;
mod output_budget;
mod script;
pub(crate) mod sections;
mod shell;
mod supervisor;
pub mod trust;

pub use connection::{Connection, Destination, SshOptions};
pub use elevate::RunAs;
pub use greeting::{Greeting, Identity};
pub use jump::Jumps;
pub use output_budget::OutputBudget;
pub use script::Script;
pub use shell::{Output, Reply, Shell};
pub use supervisor::Supervisor;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RemoteError {
    #[error("{0}")]
    Unreachable(String),
    /// The server's `MaxSessions` is used up. Nothing started, so trying again is safe.
    #[error(
        "the SSH server refuses another session; its MaxSessions must be at least 2, \
         plus one for each further user that changes the host"
    )]
    NoSession,
    /// The host answered, but gave no working shell as the wanted user.
    #[error("{0}")]
    NoShell(String),
    #[error("the sudo password is wrong")]
    WrongPassword,
    #[error("the connection was lost")]
    Lost,
    #[error("the output is larger than the limit of {} MiB", frame::MAX_REPLY_BYTES >> 20)]
    TooMuchOutput,
    #[error(
        "the output of all commands together is larger than the limit of {} MiB",
        output_budget::MAX_BYTES_IN_ALL >> 20
    )]
    TooMuchOutputInAll,
}

/// Returns a random word that no host and no input can guess.
pub fn random_word(length: usize) -> String {
    const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
    let mut bytes = vec![0; length];
    // The call fails only where the kernel has no random source, and ssh cannot run there either.
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

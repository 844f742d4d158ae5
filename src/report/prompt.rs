//! Questions to the operator.

use std::io::{self, IsTerminal};

use secrecy::SecretString;

use super::output;

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Only `y` or `yes` counts as agreement.
pub fn confirm(question: &str) -> bool {
    output::stderr(&format!("\n{question} [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// With no terminal, the first line of stdin is the password.
pub fn password(question: &str) -> io::Result<SecretString> {
    if is_possible() {
        output::stderr(question);
        return console::Term::stderr().read_secure_line().map(Into::into);
    }
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(line.trim_end_matches(['\r', '\n']).into())
}

//! Starts a shell as another user through `sudo`, and explains why when that fails.

use secrecy::SecretString;

use super::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum RunAs {
    Login,
    User { name: String, password: Option<SecretString> },
}

pub(super) const PROMPT: &str = "password";
const READY: &str = "ready";

impl RunAs {
    pub fn password(&self) -> Option<&SecretString> {
        match self {
            Self::Login => None,
            Self::User { password, .. } => password.as_ref(),
        }
    }

    pub fn without_password(&self) -> Self {
        match self {
            Self::Login => Self::Login,
            Self::User { name, .. } => Self::User { name: name.clone(), password: None },
        }
    }

    /// Returns the command that the login shell is given. With a password, it signals on stderr whether
    /// `sudo` asks for it, so that the password is never sent to a shell.
    pub(super) fn command(&self, signal_marker: &str) -> Script {
        let Self::User { name, password } = self else { return sh!("exec /bin/sh") };
        let (shell, options) = match password {
            None => (sh!("/bin/sh"), sh!("-n")),
            Some(_) => {
                let announce =
                    sh!("echo ", format!("{signal_marker}:{READY}:"), " >&2; exec /bin/sh");
                let prompt = format!("{signal_marker}:{PROMPT}:");
                (sh!("/bin/sh -c ", announce.as_str()), sh!("-S -p ", prompt))
            }
        };
        // A host where root logs in need not have sudo at all.
        let choose = sh! {
            "if [ \"$USER\" = ", name, " ]; then exec ", shell, "; fi; ",
            "LC_ALL=C; export LC_ALL; exec sudo ", options, " -H -u ", name, " -- ", shell,
        };
        sh!("exec /bin/sh -c ", choose.as_str())
    }

    pub(super) fn explain(&self, stderr: &str) -> String {
        let Self::User { name, .. } = self else {
            return format!("the host's shell ended at once: {stderr}");
        };
        let advice = if stderr.contains("must have a tty") {
            "Add `Defaults:USER !requiretty` to sudoers for the login user."
        } else if stderr.contains("password is required")
            || stderr.contains("authentication is required")
        {
            "Pass -K or set ansible_become_password, and check that sudoers lists the login user."
        } else if stderr.contains("sudo: not found") || stderr.contains("sudo: command not found") {
            "Install sudo on the host, or log in as that user with ansible_user."
        } else {
            "Check the host's sudoers."
        };
        format!("cannot become {name}: {stderr}\n{advice}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sudo_and_sudo_rs_get_the_same_advice_for_a_missing_password() {
        let root = RunAs::User { name: "root".into(), password: None };
        for stderr in
            ["sudo: a password is required", "sudo: interactive authentication is required"]
        {
            assert!(root.explain(stderr).contains("Pass -K"), "{stderr}");
        }
    }
}

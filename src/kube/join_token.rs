//! The bootstrap token with which new nodes join, as a credential that lasts for one run.

use std::time::Duration;

use super::token::{LIFETIME, Token};
use crate::host::{CleanUp, Credential, CredentialKind};

#[derive(Debug)]
pub struct JoinToken;

impl CredentialKind for JoinToken {
    fn name(&self) -> &'static str {
        "join token"
    }

    fn describe(&self) -> &'static str {
        "make a bootstrap token, and revoke it afterwards"
    }

    fn lifetime(&self) -> Duration {
        LIFETIME
    }

    /// This is how long `kubeadm join` keeps trying.
    fn longest_use(&self) -> Duration {
        Duration::from_secs(300)
    }

    fn generate(&self) -> Credential {
        let token = Token::generate();
        let (id, minutes) = (token.id(), LIFETIME.as_secs() / 60);
        let warning = format!(
            "the join token could not be revoked. It expires within {minutes} minutes, or run `kubeadm token delete {id}`"
        );
        Credential {
            secret: token.text(),
            create: token.create_script(),
            revoke: CleanUp { script: token.revoke_script(), warning },
        }
    }
}

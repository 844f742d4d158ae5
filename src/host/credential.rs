//! Credentials that last for one run.

use std::fmt::Debug;
use std::time::Duration;

use secrecy::SecretString;

use super::CleanUp;
use crate::remote::Script;

/// A kind of credential that an action can ask for with `Input::Credentials`.
///
/// The engine creates one through the gateway when the first action needs it, shares it among all
/// hosts, and revokes it however the run ends. A plan never creates one.
pub trait CredentialKind: Debug + Sync {
    /// Returns what messages call it, without an article. No two kinds may have the same name.
    fn name(&self) -> &'static str;

    /// Returns the line by which a plan announces it.
    fn describe(&self) -> &'static str;

    /// Returns how long it stays valid if the controller is killed before it can revoke it.
    fn lifetime(&self) -> Duration;

    /// Returns how long an action may need it. If the action's connection is lost, the run waits
    /// this long for the action before it revokes the credential.
    fn longest_use(&self) -> Duration;

    fn generate(&self) -> Credential;
}

/// A credential is generated on the controller, so that no reply has to carry it.
pub struct Credential {
    /// The line that an action reads on stdin.
    pub secret: SecretString,
    /// Makes the secret valid. It must pass the secret to no program as an argument.
    pub create: Script,
    pub revoke: CleanUp,
}

//! The credentials of one run. Each is created when the first action needs it, and revoked however
//! the run ends.
//!
//! If the controller is killed, a credential expires by itself.

use std::time::Duration;

use secrecy::SecretString;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::deadline::Deadline;
use super::gateway::GatewayHosts;
use crate::engine::outcome::stop::Stop;
use crate::host::{Credential, CredentialKind};

const CREATE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Credentials(Mutex<Vec<Issued>>);

struct Issued {
    kind: &'static dyn CredentialKind,
    credential: Credential,
    /// It is `None` if the creation failed, which does not prove that the credential does not exist.
    created: Option<Instant>,
}

impl Credentials {
    /// All hosts share one credential of each kind, unless one comes so late that the credential
    /// could expire while it is in use.
    pub async fn secret(
        &self,
        kind: &'static dyn CredentialKind,
        gateway: &GatewayHosts<'_>,
    ) -> Result<SecretString, Stop> {
        let mut issued = self.0.lock().await;
        if let Some(credential) = reusable(&issued, kind, Instant::now()) {
            return Ok(credential.secret.clone());
        }
        let (credential, access) = (kind.generate(), gateway.access().await?);
        tracing::debug!(host = access.host_name, "> create a {}", kind.name());
        let deadline = Deadline::after(CREATE_TIMEOUT);
        let result = gateway.run_once(&access, &credential.create, None, deadline).await;
        let is_created = result.as_ref().is_ok_and(|reply| reply.succeeded());
        let secret = credential.secret.clone();
        issued.push(Issued { kind, credential, created: is_created.then(Instant::now) });
        let reply = result?;
        if !is_created {
            let (name, stderr) = (kind.name(), reply.error_text());
            return Err(Stop::Failed(format!("cannot create a {name}: {}", stderr.trim())));
        }
        Ok(secret)
    }

    /// Returns a warning for each credential that may still be valid.
    pub(super) async fn revoke_all(&self, gateway: &GatewayHosts<'_>) -> Vec<String> {
        let mut warnings = Vec::new();
        for Issued { credential, .. } in std::mem::take(&mut *self.0.lock().await) {
            warnings.extend(gateway.clean_up(credential.revoke).await);
        }
        warnings
    }
}

/// Returns the newest credential of this kind, if it has at least half of its lifetime left.
fn reusable<'a>(
    issued: &'a [Issued],
    kind: &dyn CredentialKind,
    now: Instant,
) -> Option<&'a Credential> {
    let newest = issued.iter().rfind(|it| it.kind.name() == kind.name())?;
    (now.duration_since(newest.created?) < kind.lifetime() / 2).then_some(&newest.credential)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;
    use crate::host::CleanUp;
    use crate::remote::Script;

    #[derive(Debug)]
    struct Kind(&'static str, u64);

    impl CredentialKind for Kind {
        fn name(&self) -> &'static str {
            self.0
        }

        fn describe(&self) -> &'static str {
            self.0
        }

        fn lifetime(&self) -> Duration {
            Duration::from_secs(self.1)
        }

        fn longest_use(&self) -> Duration {
            Duration::ZERO
        }

        fn generate(&self) -> Credential {
            let revoke = CleanUp { script: Script::default(), warning: String::new() };
            Credential { secret: self.0.into(), create: Script::default(), revoke }
        }
    }

    #[test]
    fn each_kind_is_reused_for_half_of_its_own_lifetime_and_never_after_a_failed_creation() {
        let (token, key) = (&Kind("token", 100), &Kind("key", 1000));
        let start = Instant::now();
        let issue =
            |kind: &'static Kind, created| Issued { kind, credential: kind.generate(), created };
        let secret = |issued: &[Issued], kind: &Kind, seconds| {
            let credential = reusable(issued, kind, start + Duration::from_secs(seconds));
            credential.map(|it| it.secret.expose_secret().to_owned())
        };

        let mut issued = vec![issue(token, Some(start))];
        assert_eq!(secret(&issued, key, 0), None);
        issued.push(issue(key, Some(start)));
        assert_eq!(secret(&issued, token, 49).as_deref(), Some("token"));
        assert_eq!(secret(&issued, token, 50), None);
        assert_eq!(secret(&issued, key, 50).as_deref(), Some("key"));
        issued.push(issue(key, None));
        assert_eq!(secret(&issued, key, 0), None);
    }
}

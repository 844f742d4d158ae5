//! The join token: made when the first host is about to join, and revoked however the run ends.
//!
//! If the controller is killed, the token's own short life ends it.

use std::time::Duration;

use secrecy::SecretString;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::engine::Run;
use crate::engine::outcome::Stop;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::machine::Fleet;
use crate::kube::token::{LIFETIME, Token};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct TokenLease(Mutex<Vec<Leased>>);

struct Leased {
    token: Token,
    /// `None` if its creation failed, which does not prove that it does not exist.
    created: Option<Instant>,
}

impl Run<'_> {
    /// All hosts share one token, unless one comes so late that it could expire during the join.
    pub(crate) async fn join_token(&self, fleet: &Fleet) -> Result<SecretString, Stop> {
        let mut leased = self.lease.0.lock().await;
        let is_fresh = |leased: &&Leased| {
            leased.created.is_some_and(|created| created.elapsed() < LIFETIME / 2)
        };
        if let Some(fresh) = leased.last().filter(is_fresh) {
            return Ok(fresh.token.text());
        }
        let (token, control_plane) = (Token::generate(), self.control_plane(fleet).await?);
        let result =
            control_plane.run(&token.create_script(), None, Deadline::after(TIMEOUT)).await;
        let (text, created) = (token.text(), result.as_ref().is_ok_and(|reply| reply.succeeded()));
        leased.push(Leased { token, created: created.then(Instant::now) });
        match result.map_err(Stop::of_control_plane)? {
            _ if created => Ok(text),
            reply => Err(Stop::Failed(format!(
                "cannot create a join token: {}",
                reply.error_text().trim()
            ))),
        }
    }

    /// Returns a warning for each token that may be left.
    pub(crate) async fn revoke_tokens(&self, fleet: &Fleet) -> Vec<String> {
        let mut warnings = Vec::new();
        for Leased { token, .. } in std::mem::take(&mut *self.lease.0.lock().await) {
            let answer = self.ask_control_plane(fleet, &[&token.revoke_script()]).await;
            if !answer.is_ok_and(|(_, replies)| replies.iter().all(|reply| reply.succeeded())) {
                let (id, minutes) = (token.id(), LIFETIME.as_secs() / 60);
                warnings.push(format!(
                    "the join token could not be revoked. It expires within {minutes} minutes, or run `kubeadm token delete {id}`"
                ));
            }
        }
        warnings
    }
}

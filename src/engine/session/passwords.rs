//! Tries a wrong sudo password only once on a machine, since a few tries can lock the account.

use std::cell::RefCell;

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::remote::{Connection, Greeting, RemoteError, RunAs, Shell};

#[derive(Default)]
pub struct Passwords {
    /// Each password that has been tried, and whether it was right.
    tried: RefCell<Vec<(SecretString, bool)>>,
    /// Shells that open side by side wait here for the first try.
    first_try: Mutex<()>,
}

impl Passwords {
    pub async fn shell(
        &self,
        connection: &Connection,
        run_as: &RunAs,
        greeting: Greeting,
    ) -> Result<Shell, RemoteError> {
        let Some(password) = run_as.password() else {
            return connection.shell(run_as, greeting).await;
        };
        let turn = self.first_try.lock().await;
        let is_right = self.is_right(password);
        let _turn = is_right.is_none().then_some(turn);
        if is_right == Some(false) {
            // sudoers may ask no password for this user.
            return match connection.shell(&run_as.without_password(), greeting).await {
                Err(RemoteError::NoShell(_)) => Err(RemoteError::WrongPassword),
                other => other,
            };
        }
        let shell = connection.shell(run_as, greeting).await;
        // A shell may open with no password asked, so a right one can still turn out to be wrong.
        match &shell {
            Ok(_) if is_right.is_none() => self.tried.borrow_mut().push((password.clone(), true)),
            Err(RemoteError::WrongPassword) => {
                self.tried.borrow_mut().push((password.clone(), false));
            }
            _ => {}
        }
        shell
    }

    pub fn forget(&self) {
        self.tried.take();
    }

    fn is_right(&self, password: &SecretString) -> Option<bool> {
        let tried = self.tried.borrow();
        let last = tried.iter().rfind(|(it, _)| it.expose_secret() == password.expose_secret());
        last.map(|(_, is_right)| *is_right)
    }
}

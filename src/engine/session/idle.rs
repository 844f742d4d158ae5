//! The shells of a machine that are not in use.

use std::cell::RefCell;

use tokio::task::JoinHandle;

use crate::remote::{RemoteError, Shell};

/// Each shell is kept with its user.
#[derive(Default)]
pub struct IdleShells {
    open: RefCell<Vec<(String, Shell)>>,
    opening: RefCell<Vec<(String, Opening)>>,
}

/// Dropping it closes the shell.
struct Opening(JoinHandle<Result<Shell, RemoteError>>);

impl Drop for Opening {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn take_of<T>(all: &RefCell<Vec<(String, T)>>, user: &str) -> Option<T> {
    let at = all.borrow().iter().position(|(own, _)| own == user)?;
    Some(all.borrow_mut().swap_remove(at).1)
}

impl IdleShells {
    pub fn put(&self, user: &str, shell: Shell) {
        self.open.borrow_mut().push((user.into(), shell));
    }

    pub fn take(&self, user: &str) -> Option<Shell> {
        take_of(&self.open, user)
    }

    /// Waits for a spare shell. If it has failed to open, the caller opens one and learns why.
    pub async fn take_spare(&self, user: &str) -> Option<Shell> {
        (&mut take_of(&self.opening, user)?.0).await.ok()?.ok()
    }

    /// Opens a shell in the background, unless the user has one that is not in use.
    pub fn open_spare<F>(&self, user: &str, open: impl FnOnce() -> F)
    where
        F: Future<Output = Result<Shell, RemoteError>> + Send + 'static,
    {
        let has_one = self.open.borrow().iter().any(|(own, _)| own == user)
            || self.opening.borrow().iter().any(|(own, _)| own == user);
        if !has_one {
            self.opening.borrow_mut().push((user.into(), Opening(tokio::spawn(open()))));
        }
    }

    /// Closes all but the open shells of this user, if one is given.
    pub fn close_except(&self, user: Option<&str>) {
        self.open.borrow_mut().retain(|(own, _)| Some(own.as_str()) == user);
        self.opening.take();
    }
}

//! The three streams of one command, over SSH or on the controller itself.

use std::sync::Arc;

use openssh::Session;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{RemoteError, Script};

pub type Writer = Box<dyn AsyncWrite + Unpin + Send>;
pub type Reader = Box<dyn AsyncRead + Unpin + Send>;
/// It is kept only so that it is dropped with its streams.
pub type Process = Box<dyn Send>;

pub struct Channel {
    pub stdin: Writer,
    pub stdout: Reader,
    pub stderr: Reader,
    pub process: Process,
}

impl Channel {
    pub async fn open(
        session: Option<Arc<Session>>,
        command: &Script,
    ) -> Result<Self, RemoteError> {
        let Some(session) = session else { return Self::open_locally(command) };
        let piped = openssh::Stdio::piped;
        let mut start = Session::to_raw_command(session, command.as_str());
        let mut child = start
            .stdin(piped())
            .stdout(piped())
            .stderr(piped())
            .spawn()
            .await
            .map_err(channel_error)?;
        Self::of((child.stdin().take(), child.stdout().take(), child.stderr().take()), child)
    }

    /// The shell gets a process group of its own, which Ctrl-C misses and a deadline can end.
    fn open_locally(command: &Script) -> Result<Self, RemoteError> {
        let piped = std::process::Stdio::piped;
        let mut start = tokio::process::Command::new("/bin/sh");
        start
            .args(["-c", command.as_str()])
            .process_group(0)
            .stdin(piped())
            .stdout(piped())
            .stderr(piped());
        let mut child = start
            .spawn()
            .map_err(|error| RemoteError::NoShell(format!("cannot run sh: {error}")))?;
        Self::of((child.stdin.take(), child.stdout.take(), child.stderr.take()), child)
    }

    fn of<I, O, E>(
        streams: (Option<I>, Option<O>, Option<E>),
        process: impl Send + 'static,
    ) -> Result<Self, RemoteError>
    where
        I: AsyncWrite + Unpin + Send + 'static,
        O: AsyncRead + Unpin + Send + 'static,
        E: AsyncRead + Unpin + Send + 'static,
    {
        let (Some(stdin), Some(stdout), Some(stderr)) = streams else {
            return Err(RemoteError::Lost);
        };
        Ok(Self {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            process: Box::new(process),
        })
    }
}

fn channel_error(error: openssh::Error) -> RemoteError {
    match error {
        openssh::Error::SshMux(cause) if cause.to_string().contains("refused") => {
            RemoteError::NoSession
        }
        openssh::Error::ChildIo(cause) => {
            RemoteError::NoShell(format!("cannot open a channel: {cause}"))
        }
        _ => RemoteError::Lost,
    }
}

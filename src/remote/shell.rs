//! A long-lived `sh` on a host, which runs one script at a time and frames each reply.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use openssh::Session;
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use tokio::try_join;

use super::channel::{Channel, Process, Reader, Writer};
use super::elevate::PROMPT;
use super::frame::FrameReader;
use super::greeting::{GREETING_LINES, Greeting, Identity, parse_greeting, request};
use super::{OutputBudget, RemoteError, RunAs, Script, random_word};
use crate::sh;

/// `sudo` can take many seconds on a host that cannot resolve its own name yet.
const START_TIMEOUT: Duration = Duration::from_secs(90);

/// Once the channel is gone, output is dropped for as long as the command's shell lives.
const RELAY: &str =
    "enlist_relay() { cat 2>/dev/null || { kill -0 $$ 2>/dev/null && exec cat >/dev/null; }; }\n";

/// A daemon that keeps the output keeps the relays, and a shell that waits for those uses up a
/// session. The process group tells the shell from a later process with its id.
const END_SHELL: &str =
    r#"sleep 1; read -r _ _ _ _ group _ <"/proc/$0/stat" && [ "$group" = "$1" ] && kill "$0""#;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Reply {
    pub fn success(stdout: impl Into<Vec<u8>>) -> Self {
        Self { stdout: stdout.into(), ..Self::default() }
    }

    pub fn succeeded(&self) -> bool {
        self.status == 0
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }

    pub fn error_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stderr)
    }
}

/// How a last script's output reaches the channel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Output {
    /// If the connection is lost, the script's next write ends it.
    Direct,
    /// The script runs to its end whatever becomes of the connection. This costs a few processes.
    Relayed,
}

pub struct Shell {
    pub identity: Identity,
    /// The lines that the caller's query printed as part of the greeting.
    pub query_output: Vec<String>,
    process_group: String,
    stdin: Writer,
    stdout: FrameReader<Reader>,
    stderr: FrameReader<Reader>,
    _process: Process,
}

impl Shell {
    pub(super) async fn open(
        session: Option<Arc<Session>>,
        run_as: &RunAs,
        greeting: &Greeting,
    ) -> Result<Self, RemoteError> {
        // The signal marker shows in the host's process list, so replies get another.
        let (signal_marker, marker) = (random_word(16), random_word(26));
        let Channel { mut stdin, stdout, mut stderr, process } =
            Channel::open(session, &run_as.command(&signal_marker)).await?;
        let start = async {
            answer_sudo(run_as, &mut stdin, FrameReader::new(&mut stderr, &signal_marker)).await?;
            let mut shell = Self {
                identity: Identity::default(),
                query_output: Vec::new(),
                process_group: String::new(),
                stdin,
                stdout: FrameReader::new(stdout, &marker),
                stderr: FrameReader::new(stderr, &marker),
                _process: process,
            };
            match shell.greet(&greeting.script(&marker)).await {
                Ok(()) => Ok(shell),
                Err(RemoteError::Lost) => {
                    Err(no_shell(run_as, &shell.stderr.remaining_text().await))
                }
                Err(other) => Err(other),
            }
        };
        timeout(START_TIMEOUT, start).await.unwrap_or_else(|_| {
            Err(RemoteError::NoShell(format!(
                "no shell started within {} s",
                START_TIMEOUT.as_secs()
            )))
        })
    }

    async fn greet(&mut self, greeting: &Script) -> Result<(), RemoteError> {
        self.write(greeting).await?;
        let reply = self.receive().await?;
        (self.identity, self.process_group) = parse_greeting(&reply.text()).ok_or_else(|| {
            RemoteError::NoShell(format!("the host's `id` does not work: {}", reply.error_text()))
        })?;
        self.query_output = reply.text().lines().skip(GREETING_LINES).map(str::to_owned).collect();
        Ok(())
    }

    /// Runs a script in a subshell, with no input.
    pub async fn run(&mut self, script: &Script) -> Result<Reply, RemoteError> {
        self.send(script).await?;
        self.receive().await
    }

    /// Runs the scripts in order, in one round trip. The first `sent` went with the greeting.
    pub async fn run_all(
        &mut self,
        scripts: &[&Script],
        sent: usize,
    ) -> Result<Vec<Reply>, RemoteError> {
        let requests: String =
            scripts.iter().skip(sent).map(|script| request(script).as_str().to_owned()).collect();
        let Self { stdin, stdout, stderr, .. } = self;
        // Reading goes on meanwhile, or a long reply and a long request would block each other.
        let write =
            async { stdin.write_all(requests.as_bytes()).await.map_err(|_| RemoteError::Lost) };
        let read = async {
            let mut replies = Vec::new();
            for _ in scripts {
                let (stdout, stderr) = try_join!(stdout.read_reply(), stderr.read_reply())?;
                replies.push(assemble(stdout, stderr)?);
            }
            Ok(replies)
        };
        Ok(try_join!(write, read)?.1)
    }

    /// Queues a script without waiting for its reply.
    pub async fn send(&mut self, script: &Script) -> Result<(), RemoteError> {
        self.write(&request(script)).await
    }

    pub async fn receive(&mut self) -> Result<Reply, RemoteError> {
        let (stdout, stderr) = try_join!(self.stdout.read_reply(), self.stderr.read_reply())?;
        assemble(stdout, stderr)
    }

    /// Runs a script in the shell itself, so that the descriptors it opens stay open.
    pub async fn run_in_place(&mut self, script: &Script) -> Result<Reply, RemoteError> {
        self.write(&sh!("enlist_start; eval ", script.as_str(), "; enlist_end\n")).await?;
        self.receive().await
    }

    /// Runs a last script with `input` as its stdin.
    ///
    /// The input follows only once the script has started, because `dash` reads ahead. The shell
    /// then exits, so that input which the script left unread is never taken for commands.
    pub async fn finish_with_input(
        mut self,
        script: &Script,
        input: impl AsyncRead + Unpin,
        output: Output,
    ) -> Result<Reply, RemoteError> {
        let framed = sh!("enlist_start; (eval ", script.as_str(), "); enlist_end");
        let last = match output {
            Output::Direct => sh!(framed, "; exit\n"),
            Output::Relayed => sh! {
                Script::from_code(RELAY), "{ { ", framed, "; exec /bin/sh -c ", END_SHELL,
                " $$ ", self.process_group, " >/dev/null 2>&1 & } ",
                "2>&1 >&3 3>&- | enlist_relay >&2 3>&-; } 3>&1 | enlist_relay; exit\n",
            },
        };
        self.write(&last).await?;
        self.feed(input).await
    }

    /// Makes all further output count towards a limit that other shells share.
    pub fn count_against(&mut self, budget: &OutputBudget) {
        self.stdout.count_against(budget);
        self.stderr.count_against(budget);
    }

    async fn feed(mut self, mut input: impl AsyncRead + Unpin) -> Result<Reply, RemoteError> {
        self.stdout.skip_to_start().await?;
        let Self { mut stdin, mut stdout, mut stderr, .. } = self;
        let feed = async move {
            // A script that fails early stops reading. Its reply says why.
            let _ = tokio::io::copy(&mut input, &mut stdin).await;
            Ok(())
        };
        let ((), stdout, stderr) = try_join!(feed, stdout.read_to_end(), stderr.read_reply())?;
        assemble(stdout, stderr)
    }

    /// Keeps the shell, and the files that it has open, until `lines` closes or the host has heard nothing
    /// from the controller for ten minutes. The shell itself runs each line, and sends no reply.
    pub async fn keep_alive(mut self, mut lines: UnboundedReceiver<Script>) {
        let wait = sh!(
            "while line=$(timeout 600 sh -c 'read -r line && printf %s \"$line\"' 9>&-); do ",
            "eval \"$line\"; done; exit\n"
        );
        let mut written = self.write(&wait).await;
        while written.is_ok() {
            let line = tokio::select! {
                line = lines.recv() => match line {
                    Some(line) => line,
                    None => break,
                },
                _ = self.stdout.skip_to_start() => return,
                () = tokio::time::sleep(Duration::from_secs(60)) => Script::default(),
            };
            written = self.write(&sh!(line, "\n")).await;
        }
        drop(self.stdin);
        let _ = timeout(Duration::from_secs(5), self.stdout.skip_to_start()).await;
    }

    /// Returns a script for another shell of the same user, which ends this one and all that it started.
    pub fn kill_script(&self) -> Script {
        let group = format!("-{}", self.process_group);
        // This is the one spelling that dash, bash and BusyBox all take.
        sh!("kill -TERM ", group, " && { { sleep 2; kill -KILL ", group, "; } >/dev/null 2>&1 & }")
    }

    async fn write(&mut self, script: &Script) -> Result<(), RemoteError> {
        self.stdin.write_all(script.as_str().as_bytes()).await.map_err(|_| RemoteError::Lost)
    }
}

async fn answer_sudo(
    run_as: &RunAs,
    stdin: &mut Writer,
    mut signals: FrameReader<&mut Reader>,
) -> Result<(), RemoteError> {
    let Some(password) = run_as.password() else { return Ok(()) };
    let mut answered = false;
    loop {
        match signals.read_signal().await {
            Err(_) => return Err(no_shell(run_as, &signals.remaining_text().await)),
            Ok(signal) if signal != PROMPT.as_bytes() => return Ok(()),
            // A second try could lock the account.
            Ok(_) if answered => return Err(RemoteError::WrongPassword),
            Ok(_) => {
                let line = format!("{}\n", password.expose_secret());
                stdin.write_all(line.as_bytes()).await.map_err(|_| RemoteError::Lost)?;
                answered = true;
            }
        }
    }
}

fn no_shell(run_as: &RunAs, stderr: &str) -> RemoteError {
    if stderr.is_empty() { RemoteError::Lost } else { RemoteError::NoShell(run_as.explain(stderr)) }
}

type Frame = (Vec<u8>, Vec<u8>);

fn assemble((stdout, status): Frame, (stderr, _): Frame) -> Result<Reply, RemoteError> {
    let status = String::from_utf8_lossy(&status).parse().map_err(|_| RemoteError::Lost)?;
    Ok(Reply { status, stdout, stderr })
}

//! One SSH connection to a host, held by an OpenSSH master process.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use openssh::Session;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::{RemoteError, RunAs, Shell, Supervisor};

/// What the command line says about every connection.
#[derive(Debug, Clone)]
pub struct SshOptions {
    pub config_file: Option<PathBuf>,
    pub accept_new_host_keys: bool,
    pub connect_timeout: Duration,
}

/// Where and as whom to log in. What is `None` is left to the user's ssh config.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub key_file: Option<String>,
}

pub struct Connection {
    session: Arc<Session>,
    _master: Child,
}

impl Connection {
    pub async fn open(
        supervisor: &Supervisor,
        options: &SshOptions,
        destination: &Destination,
    ) -> Result<Self, RemoteError> {
        const RETRIES: u32 = 7;
        let mut attempt = 0;
        loop {
            match Self::start_master(supervisor, options, destination).await {
                Err(said) if attempt < RETRIES && dropped_before_login(&said) => {
                    sleep(Duration::from_millis(fastrand::u64(20..100) << attempt)).await;
                    attempt += 1;
                }
                other => return other.map_err(|said| RemoteError::Unreachable(explain(&said))),
            }
        }
    }

    pub async fn shell(&self, run_as: &RunAs) -> Result<Shell, RemoteError> {
        Shell::open(Arc::clone(&self.session), run_as).await
    }

    async fn start_master(
        supervisor: &Supervisor,
        options: &SshOptions,
        destination: &Destination,
    ) -> Result<Self, String> {
        let socket = supervisor.new_socket_path();
        let log = socket.with_extension("log");
        let cannot_run = |error| format!("cannot run ssh: {error}");
        // The crate's own builder would accept unknown host keys, and it takes no `-o`.
        let mut master = Command::new("ssh")
            .args(arguments(options, destination, &socket))
            // BatchMode does not reach the ssh that ProxyJump starts; it must not prompt either.
            .envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log).map_err(cannot_run)?)
            .process_group(supervisor.process_group())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_run)?;

        // ssh's own timeout ends with the key exchange; a login can hang after it.
        let patience = options.connect_timeout.saturating_mul(4);
        let listening = timeout(patience, async {
            tokio::select! {
                _ = master.wait() => false,
                () = appears(&socket) => true,
            }
        });
        let listening = listening.await;
        let said = String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).into_owned();
        match listening {
            Err(_) => {
                Err(format!("the login did not finish within {} s\n{said}", patience.as_secs()))
            }
            // With `StrictHostKeyChecking no`, ssh only warns of a changed key.
            Ok(true) if !said.contains(KEY_CHANGED) => {
                let session = Arc::new(Session::resume_mux(socket.into(), None));
                Ok(Self { session, _master: master })
            }
            Ok(_) => Err(said),
        }
    }
}

const KEY_CHANGED: &str = "REMOTE HOST IDENTIFICATION HAS CHANGED";

/// The master listens on its socket once it has logged in.
async fn appears(socket: &Path) {
    let mut pause = Duration::from_millis(2);
    while !socket.exists() {
        sleep(pause).await;
        pause = (pause + pause / 8).min(Duration::from_millis(10));
    }
}

fn arguments(options: &SshOptions, destination: &Destination, socket: &Path) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = vec!["-N".into(), "-M".into(), "-S".into(), socket.into()];
    let mut add = |flag: &str, value: OsString| arguments.extend([flag.into(), value]);
    for option in [
        "BatchMode=yes",
        "ControlPersist=no",
        "ClearAllForwardings=yes",
        "LogLevel=ERROR",
        "ServerAliveInterval=15",
        "ServerAliveCountMax=4",
    ] {
        add("-o", option.into());
    }
    add("-o", format!("ConnectTimeout={}", options.connect_timeout.as_secs()).into());
    if options.accept_new_host_keys {
        add("-o", "StrictHostKeyChecking=accept-new".into());
    }
    let optional = [
        ("-F", options.config_file.clone().map(OsString::from)),
        ("-p", destination.port.map(|port| port.to_string().into())),
        ("-l", destination.user.clone().map(OsString::from)),
        ("-i", destination.key_file.clone().map(OsString::from)),
    ];
    for (flag, value) in optional {
        if let Some(value) = value {
            add(flag, value);
        }
    }
    add("--", destination.address.clone().into());
    arguments
}

/// A server past its `MaxStartups` hangs up before it greets.
fn dropped_before_login(said: &str) -> bool {
    let hung_up = said.contains("_exchange_identification");
    let jump_host_gave_up = ["open failed", "Permission denied", "Host key", "ssh: "];
    hung_up && !jump_host_gave_up.iter().any(|sign| said.contains(sign))
}

fn explain(said: &str) -> String {
    let said = said.trim().replace('\r', "");
    if said.contains(KEY_CHANGED) {
        let place = said.lines().find(|line| line.starts_with("Offending")).unwrap_or_default();
        return format!(
            "the host key has changed. {place}\n\
             If the machine was reinstalled, remove the old key with `ssh-keygen -R`."
        );
    }
    let advice = if said.contains("Host key verification failed") {
        "Add the host's key to known_hosts, or pass --accept-new-host-keys."
    } else if said.contains("Permission denied") {
        "Check ansible_user and the key. A key with a passphrase must be in ssh-agent."
    } else if said.is_empty() {
        "ssh ended without a message."
    } else {
        return said;
    };
    format!("{said}\n{advice}").trim().to_owned()
}

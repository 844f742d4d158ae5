//! One SSH connection to a host, kept open by an OpenSSH master process.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use openssh::Session;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::{Greeting, Jumps, RemoteError, RunAs, Shell, Supervisor};

/// What the command line says about every connection.
#[derive(Debug, Clone)]
pub struct SshOptions {
    pub config_file: Option<PathBuf>,
    pub accept_new_host_keys: bool,
    pub connect_timeout: Duration,
    pub jumps: Arc<Jumps>,
}

impl SshOptions {
    /// ssh's own timeout ends with the key exchange; a login can hang after it.
    pub(super) fn login_timeout(&self) -> Duration {
        self.connect_timeout.saturating_mul(4)
    }
}

/// Where and as whom to log in. What is `None` is left to the user's ssh config.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub key_file: Option<String>,
    /// The options for ssh that the inventory adds.
    pub arguments: Vec<String>,
    /// Whether this is the controller itself, which needs no ssh.
    pub is_local: bool,
}

pub enum Connection {
    Ssh { session: Arc<Session>, _master: Child },
    Local,
}

impl Connection {
    pub async fn open(
        supervisor: &Supervisor,
        options: &SshOptions,
        destination: &Destination,
    ) -> Result<Self, RemoteError> {
        if destination.is_local {
            return Ok(Self::Local);
        }
        let _slots = super::jump::take_slots(options, destination).await;
        let (mut attempt, mut level) = (0, "-oLogLevel=ERROR");
        loop {
            match Self::start_master(supervisor, options, destination, level).await {
                // ssh reports a failed negotiation only at the level at which it also prints banners.
                Err(stderr) if stderr.is_empty() && level != TALKATIVE => level = TALKATIVE,
                Err(stderr) if pause_to_retry(&stderr, &mut attempt).await => {}
                other => return other.map_err(|stderr| RemoteError::Unreachable(explain(&stderr))),
            }
        }
    }

    pub fn shell(
        &self,
        run_as: &RunAs,
        greeting: Greeting,
    ) -> impl Future<Output = Result<Shell, RemoteError>> + use<> {
        let session = match self {
            Self::Ssh { session, .. } => Some(Arc::clone(session)),
            Self::Local => None,
        };
        let run_as = run_as.clone();
        async move { Shell::open(session, &run_as, &greeting).await }
    }

    async fn start_master(
        supervisor: &Supervisor,
        options: &SshOptions,
        destination: &Destination,
        log_level: &str,
    ) -> Result<Self, String> {
        let socket = supervisor.new_socket_path();
        let log = socket.with_extension("log");
        let cannot_run = |error| format!("cannot run ssh: {error}");
        // The crate's own builder would accept unknown host keys, and it takes no `-o`.
        let flags = ["-N", "-M", BATCH, log_level, "-oControlPersist=no", "-S"].map(OsStr::new);
        let mut master = ssh(&[&flags[..], &[socket.as_os_str()]].concat(), options, destination)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log).map_err(cannot_run)?)
            .process_group(supervisor.process_group())
            .spawn()
            .map_err(cannot_run)?;

        let limit = options.login_timeout();
        let listening = timeout(limit, async {
            tokio::select! {
                _ = master.wait() => false,
                () = appears(&socket) => true,
            }
        });
        let listening = listening.await;
        let stderr = String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).into_owned();
        match listening {
            Err(_) => {
                Err(format!("the login did not finish within {} s\n{stderr}", limit.as_secs()))
            }
            // With `StrictHostKeyChecking no`, ssh only warns of a changed key.
            Ok(true) if !stderr.contains(KEY_CHANGED) => {
                let session = Arc::new(Session::resume_mux(socket.into(), None));
                Ok(Self::Ssh { session, _master: master })
            }
            Ok(_) => Err(stderr),
        }
    }
}

const TALKATIVE: &str = "-oLogLevel=INFO";
pub(super) const BATCH: &str = "-oBatchMode=yes";
pub(super) const KEY_CHANGED: &str = "REMOTE HOST IDENTIFICATION HAS CHANGED";

/// The master listens on its socket once it has logged in.
async fn appears(socket: &Path) {
    let mut pause = Duration::from_millis(2);
    while !socket.exists() {
        sleep(pause).await;
        pause = (pause + pause / 8).min(Duration::from_millis(10));
    }
}

/// `flags` win over the rest, since ssh takes the first value of an option.
pub(super) fn ssh(flags: &[&OsStr], options: &SshOptions, destination: &Destination) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.args(flags).kill_on_drop(true);
    if flags.contains(&OsStr::new(BATCH)) {
        // BatchMode does not reach the ssh that ProxyJump starts; it must not prompt either.
        ssh.envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")]);
    }
    let mut add = |flag: &str, value: OsString| {
        ssh.arg(flag).arg(value);
    };
    for option in ["ClearAllForwardings=yes", "LogLevel=ERROR"] {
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
    // These come last, so that the inventory can say how soon a silent host counts as lost.
    let keep_alive = ["-oServerAliveInterval=15", "-oServerAliveCountMax=4"];
    ssh.args(&destination.arguments).args(keep_alive).arg("--").arg(&destination.address);
    ssh
}

/// A server past its `MaxStartups` drops a connection before it greets. Returns whether to try again.
pub(super) async fn pause_to_retry(stderr: &str, attempt: &mut u32) -> bool {
    const RETRIES: u32 = 14;
    let has = |signs: &[&str]| signs.iter().any(|sign| stderr.contains(sign));
    let was_dropped =
        has(&["_exchange_identification", "Connection closed by", "Connection reset by"]);
    let is_final = has(&["open failed", "Permission denied", "Host key", "ssh: ", "Server host "]);
    if !was_dropped || is_final || *attempt >= RETRIES {
        return false;
    }
    sleep(Duration::from_millis(fastrand::u64(20..100) << (*attempt).min(5))).await;
    *attempt += 1;
    true
}

pub(super) fn explain(stderr: &str) -> String {
    let stderr = stderr.trim().replace('\r', "");
    if stderr.contains(KEY_CHANGED) {
        let offending_key =
            stderr.lines().find(|line| line.starts_with("Offending")).unwrap_or_default();
        return format!(
            "the host key has changed. {offending_key}\n\
             If the machine was reinstalled, remove the old key with `ssh-keygen -R`."
        );
    }
    let advice = if stderr.contains("Host key verification failed") {
        "Check and record the host's key with `enlist trust`, or pass --accept-new-host-keys."
    } else if stderr.contains("Permission denied") {
        "Check ansible_user, and install your key with `enlist trust`. A key with a passphrase must be in ssh-agent."
    } else if stderr.contains("unsupported option \"accept-new\"") {
        "--accept-new-host-keys needs OpenSSH 7.6. Record the host's key with `enlist trust`."
    } else if stderr.is_empty() {
        "ssh ended without a message."
    } else {
        return stderr;
    };
    format!("{stderr}\n{advice}").trim().to_owned()
}

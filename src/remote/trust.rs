//! The first contact with a host: its key, and the operator's key in its `authorized_keys`.
//!
//! Every question is put to `ssh` itself, so that aliases, jump hosts and hashed files work.

use std::ffi::OsStr;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use sha2::{Digest, Sha256};

use super::connection::{self, BATCH, KEY_CHANGED};
use super::{Destination, Reply, Script, SshOptions};
use crate::sh;

const STRICT: &str = "-oStrictHostKeyChecking=yes";

#[derive(Debug, Clone)]
pub struct PublicKey {
    pub fingerprint: String,
    /// The key itself, in Base64.
    data: String,
    line: String,
}

impl PublicKey {
    /// Finds the key in a line of a `.pub` or a `known_hosts` file.
    pub fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        words.iter().zip(words.iter().skip(1)).find_map(|(kind, data)| {
            // A key's data opens with its kind, after four bytes of length.
            let bytes = STANDARD.decode(data).ok()?;
            bytes.get(4..)?.starts_with(kind.as_bytes()).then(|| Self {
                fingerprint: format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(&bytes))),
                data: (*data).to_owned(),
                line: line.trim().to_owned(),
            })
        })
    }

    /// Succeeds if the login user's `authorized_keys` lists this key.
    fn is_listed(&self) -> Script {
        sh!("grep -v '^[[:space:]]*#' ~/.ssh/authorized_keys 2>/dev/null | grep -qF ", self.data)
    }
}

pub enum HostKeyStatus {
    /// `has_our_key` is whether the operator's key is seen to be installed.
    Known {
        host_key: String,
        has_our_key: bool,
    },
    Unknown(PublicKey),
    Changed(String),
    Unreachable(String),
}

/// What the operator's ssh config says about a host.
pub struct Config {
    pub known_hosts: Option<PathBuf>,
    pub identities: Vec<PathBuf>,
}

/// Runs `ssh` for one host, with no master process.
pub struct Client<'a> {
    pub options: &'a SshOptions,
    pub destination: &'a Destination,
}

impl Client<'_> {
    pub async fn config(&self) -> Result<Config, String> {
        let reply = self.ssh(&["-G"], None).await?;
        if !reply.succeeded() {
            return Err(connection::explain(&reply.error_text()));
        }
        let text = reply.text();
        let values = |key| text.lines().filter_map(move |line| line.strip_prefix(key));
        let expand = |path: &str| match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(path),
        };
        // ssh records in the first file. It prints the list with spaces between, and no quotes.
        let known_hosts = values("userknownhostsfile ")
            .find_map(|files| files.split(" /").next()?.split(" ~").next())
            .filter(|file| !["none", "/dev/null"].contains(file));
        Ok(Config {
            known_hosts: known_hosts.map(expand),
            identities: values("identityfile ").map(expand).collect(),
        })
    }

    /// Asks the operator nothing, and writes nothing on either side.
    pub async fn inspect(&self, key: Option<&PublicKey>) -> HostKeyStatus {
        self.try_inspect(key).await.unwrap_or_else(HostKeyStatus::Unreachable)
    }

    async fn try_inspect(&self, key: Option<&PublicKey>) -> Result<HostKeyStatus, String> {
        let script = key.map_or_else(|| sh!("true"), PublicKey::is_listed);
        let reply = self.unattended(&[STRICT, "-oLogLevel=DEBUG1"], &script).await?;
        let log = reply.error_text();
        let logged = |start: &'static str| log.lines().find_map(|line| line.strip_prefix(start));
        let Some(host_key) = host_fingerprint(&log) else {
            let is_message = |line: &&str| !line.starts_with("debug") && !line.contains("OpenSSH_");
            let messages: Vec<&str> = log.lines().filter(is_message).collect();
            return Err(connection::explain(&messages.join("\n")));
        };
        if log.contains(KEY_CHANGED) {
            return Ok(HostKeyStatus::Changed(connection::explain(&log)));
        }
        if log.contains("REVOKED HOST KEY") {
            return Ok(HostKeyStatus::Changed("the host key is marked as revoked".into()));
        }
        if log.contains("Host key verification failed") {
            return self.scan().await.map(HostKeyStatus::Unknown);
        }
        // The server may take its keys from elsewhere than the usual file.
        let accepted = logged("debug1: Server accepts key: ").unwrap_or_default();
        let has_our_key =
            reply.succeeded() || key.is_some_and(|key| accepted.contains(&key.fingerprint));
        Ok(HostKeyStatus::Known { host_key: host_key.to_owned(), has_our_key })
    }

    /// Returns the line that ssh would add to `known_hosts`. No login is tried.
    async fn scan(&self) -> Result<PublicKey, String> {
        let cannot = |error| format!("cannot record the host key: {error}");
        let file = tempfile::NamedTempFile::new_in("/tmp").map_err(cannot)?;
        let flags = [
            &format!("-oUserKnownHostsFile={}", file.path().display()),
            // With an empty file this is `accept-new`, which ssh lacks before 7.6.
            "-oStrictHostKeyChecking=no",
            "-oPreferredAuthentications=none",
        ];
        let reply = self.unattended(&flags, &sh!("true")).await?;
        let noted = std::fs::read_to_string(file.path()).map_err(cannot)?;
        PublicKey::parse(&noted).ok_or_else(|| connection::explain(&reply.error_text()))
    }

    /// Lets ssh ask for a password, on the terminal or through askpass.
    pub async fn install(&self, key: &PublicKey) -> Result<(), String> {
        let script = sh! {
            key.is_listed(),
            " && exit; cd && umask 077 && mkdir -p .ssh && file=.ssh/authorized_keys && ",
            "{ [ -z \"$(tail -c 1 $file 2>/dev/null)\" ] || echo >>$file; } && ", "printf '%s\\n' ",
            key.line, " >>$file || exit; ",
            "if command -v restorecon >/dev/null; then restorecon -F .ssh $file; fi; exit 0",
        };
        // From OpenSSH 9.8 on, a few failed logins make a server drop their address for 15 seconds or
        // more. It does so before it greets, so no password is asked twice.
        let give_up = tokio::time::Instant::now() + Duration::from_secs(45);
        let mut reply = self.ssh(&[STRICT], Some(&script)).await?;
        while reply.error_text().contains("_exchange_identification") {
            if tokio::time::Instant::now() > give_up {
                let advice = "After failed logins, sshd may refuse an address for some minutes.";
                return Err(format!("{}\n{advice}", connection::explain(&reply.error_text())));
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
            reply = self.ssh(&[STRICT], Some(&script)).await?;
        }
        if reply.succeeded() { Ok(()) } else { Err(reply.error_text().trim().replace('\r', "")) }
    }

    async fn unattended(&self, flags: &[&str], script: &Script) -> Result<Reply, String> {
        let flags = [flags, &[BATCH]].concat();
        let _slots = super::jump::take_slots(self.options, self.destination).await;
        let mut attempt = 0;
        loop {
            let reply = self.ssh(&flags, Some(script));
            let reply = tokio::time::timeout(self.options.login_timeout(), reply).await;
            let reply = reply.map_err(|_| "the login did not finish in time")??;
            if !connection::pause_to_retry(&reply.error_text(), &mut attempt).await {
                return Ok(reply);
            }
        }
    }

    /// ssh has no `RemoteCommand` before 7.6. `IgnoreUnknown` would displace the config's own.
    async fn ssh(&self, flags: &[&str], script: Option<&Script>) -> Result<Reply, String> {
        let with_no_command = [flags, &["-oRemoteCommand=none"]].concat();
        let reply = self.ssh_once(&with_no_command, script).await?;
        if reply.error_text().contains("Bad configuration option: remotecommand") {
            return self.ssh_once(flags, script).await;
        }
        Ok(reply)
    }

    async fn ssh_once(&self, flags: &[&str], script: Option<&Script>) -> Result<Reply, String> {
        // The first value of an option wins, so these come before the usual ones.
        let own = ["-T", "-oControlPath=none", "-oUpdateHostKeys=no"];
        let flags: Vec<&OsStr> = flags.iter().chain(&own).map(OsStr::new).collect();
        let mut command = connection::ssh(&flags, self.options, self.destination);
        command.args(script.map(|script| sh!("exec sh -c ", script.as_str()).as_str().to_owned()));
        let output = command.stdin(Stdio::null()).output().await;
        let output = output.map_err(|error| format!("cannot run ssh: {error}"))?;
        let status = output.status.code().unwrap_or(-1);
        Ok(Reply { status, stdout: output.stdout, stderr: output.stderr })
    }
}

/// Finds the fingerprint in ssh's debug log, which names either the host's key or its certificate.
fn host_fingerprint(log: &str) -> Option<&str> {
    let starts = ["debug1: Server host key: ", "debug1: Server host certificate: "];
    let rest =
        log.lines().find_map(|line| starts.iter().find_map(|start| line.strip_prefix(*start)))?;
    Some(rest.split_whitespace().nth(1)?.trim_end_matches(','))
}

/// Adds the very line whose fingerprint the operator saw.
pub fn record(host_key: &PublicKey, known_hosts: &Path) -> io::Result<()> {
    if let Some(folder) = known_hosts.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut file = OpenOptions::new().create(true).append(true).open(known_hosts)?;
    let is_unfinished = std::fs::read(known_hosts)?.last().is_some_and(|last| *last != b'\n');
    let start = if is_unfinished { "\n" } else { "" };
    file.write_all(format!("{start}{}\n", host_key.line).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_shows_a_key_or_a_certificate() {
        for log in [
            "debug1: Server host key: ssh-ed25519 SHA256:own\r\n",
            "debug1: Server host certificate: ssh-ed25519-cert-v01@openssh.com SHA256:own, \
             serial 0 ID \"n1\" CA ssh-ed25519 SHA256:signer valid forever\r\n",
        ] {
            assert_eq!(host_fingerprint(log), Some("SHA256:own"), "{log}");
        }
        assert_eq!(host_fingerprint("debug1: Connection established.\r\n"), None);
    }
}

//! Ties the life of the SSH masters to the controller's, however the controller ends.
//!
//! The masters are in the process group of a small shell that waits on a pipe from the controller.
//! Ctrl-C goes to the terminal's group and so misses them, which leaves them there for clean-up.
//! When the pipe closes, even through `kill -9`, the shell ends its group and removes the sockets.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;

pub struct Supervisor {
    watcher: Child,
    sockets: TempDir,
    next_socket: AtomicUsize,
}

impl Supervisor {
    pub fn start() -> io::Result<Self> {
        // Each channel takes about four descriptors. A refusal shows later, as too many open files.
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        let _ = setrlimit(Resource::Nofile, files);

        // TMPDIR may be too long, since a socket's path has room for only about 100 bytes.
        let sockets = tempfile::Builder::new()
            .prefix("enlist-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let watcher = Command::new("/bin/sh")
            .args(["-c", r#"trap '' TERM HUP; read -r _; kill -s TERM 0; exec rm -rf -- "$0""#])
            .arg(sockets.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { watcher, sockets, next_socket: AtomicUsize::new(0) })
    }

    pub(super) fn process_group(&self) -> i32 {
        self.watcher.id().cast_signed()
    }

    pub(super) fn new_socket_path(&self) -> PathBuf {
        self.sockets.path().join(self.next_socket.fetch_add(1, Ordering::Relaxed).to_string())
    }
}

//! Faults injected into real runs, as docs/reference/failures.md lists them. `journal` has those of Ctrl-C and
//! of two runs at once.

mod cluster;
mod commands;
mod connection;
mod disk;
mod kills;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Lab, Ran, wait_until};

const APPLY: &str = "apply site.yml --yes --format json";

/// A run in the background, whose progress can be read as it goes.
pub struct Running<'a> {
    lab: &'a Lab,
    child: Child,
}

impl<'a> Running<'a> {
    pub fn start(lab: &'a Lab, arguments: &str) -> Self {
        let file = |name| File::create(lab.path(name)).unwrap();
        let mut command = lab.enlist_command(arguments);
        Self { lab, child: command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap() }
    }

    /// Starts it with the host's gate shut, and lets it get there.
    fn at_the_gate(lab: &'a Lab, host: &str, arguments: &str) -> Self {
        lab.on(host, "rm -f /reached; touch /shut");
        let mut run = Self::start(lab, arguments);
        run.until("the gate", || on_disk(lab, host, "/reached").exists());
        run
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    fn until(&mut self, what: &str, holds: impl Fn() -> bool) {
        let run = std::cell::RefCell::new(&mut *self);
        wait_until(what, || run.borrow_mut().has_ended() || holds());
        assert!(holds(), "it ended before {what}: {}", self.ends());
    }

    #[track_caller]
    fn says(&mut self, text: &str) {
        let lab = self.lab;
        self.until(text, || lab.read("stderr").contains(text));
    }

    fn interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    /// Returns whether it was still running.
    pub fn kill(&mut self) -> bool {
        self.child.kill().unwrap();
        self.child.wait().unwrap().signal() == Some(Signal::KILL.as_raw())
    }

    /// Closes its connection to a host, so that both ends notice at once.
    fn cut(&self, host: &str) {
        let masters = ssh_processes(self.lab);
        let mut to_host = masters.iter().filter(|(_, line)| line.ends_with(&format!("\0{host}\0")));
        kill_process(to_host.next().expect("a connection").0, Signal::KILL).unwrap();
    }

    pub fn ends(&mut self) -> Ran {
        let status = self.child.wait().unwrap().code().unwrap_or(-1);
        Ran { status, stdout: self.lab.read("stdout"), stderr: self.lab.read("stderr") }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Gives the host the program `gate`, which makes `/reached` and waits while `/shut` exists.
fn install_gate(lab: &Lab, host: &str) {
    install(lab, host, "gate", "touch /reached; while [ -e /shut ]; do sleep 0.05; done");
}

/// A script that comes before the host's own program of that name.
fn install(lab: &Lab, host: &str, name: &str, script: &str) {
    let (path, script) = (format!("/usr/local/sbin/{name}"), shlex::try_quote(script).unwrap());
    lab.on(host, &format!("printf '#!/bin/sh\\n%s\\n' {script} >{path}; chmod +x {path}"));
}

/// Where a file that was written on a host lies on this machine. Reading it there takes no time.
fn on_disk(lab: &Lab, host: &str, path: &str) -> PathBuf {
    lab.path(&format!("lab/hosts/{host}/upper{path}"))
}

/// With their command lines.
fn ssh_processes(lab: &Lab) -> Vec<(Pid, String)> {
    let config = lab.path("lab/ssh_config");
    let of_this_lab = |process: std::fs::DirEntry| {
        let id = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let line = std::fs::read_to_string(process.path().join("cmdline")).ok()?;
        (line.starts_with("ssh\0") && line.contains(config.to_str()?)).then_some((id, line))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(of_this_lab).collect()
}

/// No ssh on the controller, and on the host no session, shell, lock or temporary file.
#[track_caller]
fn assert_nothing_is_left(lab: &Lab, host: &str) {
    wait_until("the ssh processes to end", || ssh_processes(lab).is_empty());
    let sessions = r#"ps -eo args= | grep -e '^/bin/sh$' -e '^sshd: [a-z]*@'"#;
    let files = "find /etc /srv /run /tmp /var/lib/enlist -name '.enlist.*' -o -path '/run/enlist-*' \
                 -o -path '*/before/new' 2>/dev/null || true";
    let script = format!(
        "for _ in $(seq 600); do {sessions} >/dev/null || break; sleep 0.05; done; {sessions} || true
         flock -n /run/enlist.lock true || echo the lock; {files}"
    );
    assert_eq!(lab.on(host, &script), "", "left on {host}");
}

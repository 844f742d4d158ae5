//! A lab of real hosts for one test. docs/lab.md describes the hosts.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::project::ENLIST;
use super::{Project, Ran};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");

/// It is also a project folder, which holds `inventory.toml`.
pub struct Lab {
    project: Project,
}

impl std::ops::Deref for Lab {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self { project: Project::new() };
        lab.control("up", &["--owner", &std::process::id().to_string()]);
        lab
    }

    /// Light hosts, with an inventory that has them all in the group `lab`.
    pub fn light(hosts: &[&str]) -> Self {
        Self::of("light", hosts)
    }

    /// The same for any kind of host. `arguments` may start with options, such as `--python`.
    pub fn of(kind: &str, arguments: &[&str]) -> Self {
        let lab = Self::new();
        lab.control(kind, arguments);
        let hosts: Vec<_> = arguments.iter().filter(|word| !word.starts_with("--")).collect();
        lab.write("inventory.toml", format!("[lab]\nhosts = {hosts:?}\n"));
        lab
    }

    fn lab_command(&self, command: &str) -> Command {
        let mut lab = Command::new(LAB);
        lab.arg(command).arg(self.path("lab")).stdin(Stdio::null());
        lab
    }

    /// Any command of the lab script, such as `control("reboot", &["n1"])`.
    pub fn control(&self, command: &str, arguments: &[&str]) -> String {
        Ran::of(self.lab_command(command).args(arguments)).succeeds().stdout
    }

    pub fn address(&self, host: &str) -> String {
        self.control("address", &[host]).trim().to_owned()
    }

    /// A listing of all that was written on the host.
    pub fn changes(&self, host: &str) -> String {
        self.control("changes", &[host])
    }

    /// Runs a script as root in a host, without SSH.
    pub fn try_on(&self, host: &str, script: &str) -> Ran {
        Ran::of(self.lab_command("on").args([host, "--", "sh", "-ec", script]))
    }

    /// The same, for a script that must succeed. Gives what it prints, trimmed.
    pub fn on(&self, host: &str, script: &str) -> String {
        self.try_on(host, script).succeeds().stdout.trim().to_owned()
    }

    /// Writes a file on a host, without SSH.
    pub fn put(&self, host: &str, path: &str, content: impl AsRef<[u8]>) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut file, content.as_ref()).unwrap();
        let mut command = self.lab_command("on");
        command.args([host, "--", "sh", "-ec", "mkdir -p \"${0%/*}\"; cat >\"$0\"", path]);
        Ran::of(command.stdin(file.reopen().unwrap())).succeeds();
    }

    /// Waits until a script succeeds on a host.
    pub fn wait_for(&self, host: &str, script: &str) {
        wait_until(&format!("{script} on {host}"), || self.try_on(host, script).status == 0);
    }

    /// A program on the lab's network, in the project folder. Its process id is the program's own.
    pub fn controller(&self, program: &str) -> Command {
        let namespace = std::fs::read_to_string(self.path("lab/netns")).unwrap();
        let mut command = self.project.command("ip");
        command.args(["netns", "exec", namespace.trim(), program]);
        command
    }

    /// `enlist ARGUMENTS -i inventory.toml -F lab/ssh_config`, not yet started.
    pub fn enlist_command(&self, arguments: &str) -> Command {
        let mut command = self.controller(ENLIST);
        command.args(shlex::split(arguments).unwrap()).args(["-i", "inventory.toml"]);
        if !arguments.contains("-F ") {
            command.arg("-F").arg(self.path("lab/ssh_config"));
        }
        command
    }

    pub fn enlist(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.enlist_command(arguments))
    }

    /// With these arguments alone, in a folder of the project.
    pub fn bare(&self, folder: &str, arguments: &str) -> Ran {
        std::fs::create_dir_all(self.path(folder)).unwrap();
        let mut command = self.controller(ENLIST);
        Ran::of(command.current_dir(self.path(folder)).args(shlex::split(arguments).unwrap()))
    }

    /// `enlist_command` in the background. `Ran::after` waits for it.
    pub fn start(&self, arguments: &str) -> Child {
        let mut command = self.enlist_command(arguments);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Saves the playbook as `site.yml`, and plans it with JSON output.
    pub fn plan(&self, playbook: &str) -> Ran {
        self.write("site.yml", playbook);
        self.enlist("plan site.yml --format json")
    }

    /// Saves the playbook as `site.yml`, and applies it with JSON output.
    pub fn apply(&self, playbook: &str) -> Ran {
        self.write("site.yml", playbook);
        self.enlist("apply site.yml --yes --format json")
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = self.lab_command("down").status();
    }
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

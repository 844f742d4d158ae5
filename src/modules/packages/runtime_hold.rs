//! `runtime_hold` keeps automatic updates from upgrading or restarting the container runtime.
//!
//! Ubuntu, Amazon Linux and Docker have each moved containerd from 1 to 2 within one release of the
//! system. An automatic update would do that on all nodes in one night, with none of them drained.

use super::exclude;
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::Guarded;
use crate::host::images::Runtime;
use crate::host::packages::{Format, Options, PackageAction, PackageOp, Spec};
use crate::host::{Action, Halt, View};
use crate::modules::files::Writer;
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::sh;

pub const RUNTIME_HOLD: Module = Module {
    names: &["runtime_hold"],
    about: "Keep automatic updates from upgrading or restarting the container runtime",
    params: &[
        Param::required(&["runtimes"], Type::List)
            .about("The daemons that the node runs, of `containerd`, `crio` and `docker`."),
        Param::optional(&["packages"], Type::List)
            .about("The packages that an earlier task installs for them, if they are missing."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build: |args| {
        let names = args.need("runtimes", Args::list)?;
        let runtimes: Option<_> = names.iter().map(|name| Runtime::named(name)).collect();
        Work::on_host(Hold {
            runtimes: runtimes.ok_or_else(|| {
                args.error("runtimes", "a runtime must be `containerd`, `crio` or `docker`")
            })?,
            packages: args.list("packages").unwrap_or_default(),
        })
    },
};

const NEEDRESTART: &str = "/etc/needrestart";

/// needrestart restarts a service whose libraries were updated, even if its own package is held.
const NO_RESTARTS: &str = "\
# Written by enlist. These are restarted only by hand, on a node that has been drained.
$nrconf{override_rc}->{qr(^(containerd|crio|cri-docker|docker|kubelet)\\.)} = 0;
";

struct Hold {
    runtimes: Vec<Runtime>,
    packages: Vec<String>,
}

/// runc is left out, since a new one restarts nothing, and it gets the fixes that matter most.
fn packages_of(runtime: Runtime, format: Format) -> &'static [&'static str] {
    match (runtime, format) {
        (Runtime::Containerd, _) => &["containerd", "containerd.io"],
        (Runtime::Crio, _) => &["cri-o"],
        // Debian's `docker` is a system tray.
        (Runtime::Docker, Format::Deb) => &["docker.io", "docker-ce", "moby-engine", "cri-dockerd"],
        (Runtime::Docker, Format::Rpm) => &["docker", "docker-ce", "moby-engine", "cri-dockerd"],
    }
}

impl Resource for Hold {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let needrestart = host.find(&RemotePath::fixed(NEEDRESTART), Follow::Yes);
        let format = host.package_format()?;
        let (installed, given) = (host.packages(format)?, self.given(format)?);
        let usual = self.runtimes.iter().flat_map(|runtime| packages_of(*runtime, format));
        let candidates: Vec<&str> =
            usual.copied().chain(given.iter().map(String::as_str)).collect();
        let found: Vec<_> =
            installed.usable().filter(|one| candidates.contains(&one.name.as_str())).collect();
        let mut names: Vec<String> = found.iter().map(|one| one.name.clone()).collect();
        if found.iter().any(|one| one.is_planned()) {
            names.extend(self.dependency(&names));
        }
        names.sort();
        names.dedup();
        names.retain(|name| !found.iter().any(|one| one.name == *name && one.is_held));
        let hold = match format {
            _ if names.is_empty() => Decision::default(),
            Format::Rpm => exclude::decide(host, &names, true)?,
            Format::Deb => {
                let held = installed.usable().filter(|one| one.is_held);
                let action = hold(names, held.map(|one| one.name.clone()).collect());
                Decision::change(action.describe(), vec![action])
            }
        };
        let restarts = needrestart?.entry.map(|_| forbid_restarts(host)).transpose()?;
        Ok(Decision::unchanged("the runtime has no package that is not held")
            .and(hold)
            .and(restarts.unwrap_or_default()))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let format = host.package_format()?;
        let mut names = self.given(format)?;
        names.extend(self.dependency(&names));
        if format == Format::Rpm {
            return Ok(Decision::scripted(names.iter().map(|name| exclude::for_script(name))));
        }
        // A script's `clear` releases a package only by removing it, so it holds only its own.
        let step = |name: &String| {
            let is_done = sh! {
                "! sed -n 's/^packages.//p' \"$JOURNAL\" | tr ' ' '\\n' | grep -qxF -e ", name,
                " || apt-mark showhold | grep -qxF -e ", name,
            };
            let action = hold(vec![name.clone()], Vec::new());
            Guarded::step(action.describe(), is_done, action.script())
        };
        Ok(Decision { scripted: names.iter().map(step).collect(), ..forbid_restarts(host)? })
    }
}

impl Hold {
    fn given(&self, format: Format) -> Result<Vec<String>, Halt> {
        let name = |text: &String| Ok(Spec::parse(format, text).map_err(Halt::Refuse)?.name);
        self.packages.iter().map(name).collect()
    }

    /// Returns the containerd that comes with Docker's package, which a plan cannot see yet.
    fn dependency(&self, names: &[String]) -> Option<String> {
        let has = |wanted: &str| names.iter().any(|name| name.starts_with(wanted));
        let is_missing =
            self.runtimes == [Runtime::Containerd, Runtime::Docker] && !has("containerd");
        is_missing.then(|| if has("docker-ce") { "containerd.io" } else { "containerd" }.into())
    }
}

fn hold(names: Vec<String>, held_before: Vec<String>) -> Action {
    Action::Package(PackageAction {
        format: Format::Deb,
        op: PackageOp::Hold { names, held: true },
        before: Vec::new(),
        held_before,
        options: Options { lock_timeout: super::package::LOCK_TIMEOUT, ..Options::default() },
    })
}

fn forbid_restarts(host: &View<'_>) -> Result<Decision, Halt> {
    let path = RemotePath::fixed("/etc/needrestart/conf.d/enlist.conf");
    Writer::creating(0o644).put(host, &path, NO_RESTARTS.to_owned().into())
}

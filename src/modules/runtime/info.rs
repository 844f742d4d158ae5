//! `runtime_info`: finds the installed runtimes, under any package name, and how each is configured.

use serde_json::{Value, json};

use super::containerd;
use crate::host::files::RemotePath;
use crate::host::images::Runtime;
use crate::host::{Halt, View};
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::remote::Script;

pub const RUNTIME_INFO: Module = Module {
    names: &["runtime_info"],
    about: "Find the container runtimes, and how each is configured",
    params: &[Param::optional(
        &["runtime"],
        Type::Choice(&["containerd", "crio", "docker", "auto"]),
    )
    .by_default("`auto`")
    .about("The runtime to use. `auto` chooses by what is installed.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Info { chosen: args.text("runtime").and_then(Runtime::named) }),
};

/// Docker 1.13's containerd has another name and no CRI plugin, so it is rightly not found.
const PROGRAMS: &str = r#"for name in containerd crio dockerd cri-dockerd; do command -v $name >/dev/null && echo $name; done; :"#;
const DOCKER_UNIT: &str = "systemctl cat docker.service 2>/dev/null";
const SHIM_UNIT: &str = "systemctl cat cri-docker.service 2>/dev/null";
pub const DOCKER_CONFIG: &str = "/etc/docker/daemon.json";
pub(super) const DRIVER_OPTION: &str = "native.cgroupdriver=";

/// The runtimes on a host, and the parts of their configuration that decide how to change it.
#[derive(Default)]
pub struct Installed {
    pub programs: Vec<String>,
    pub containerd: containerd::Files,
    /// The `ExecStart` of Docker's unit. It is empty if there is no such unit.
    pub docker_command: String,
    pub docker_exec_opts: Vec<Value>,
    /// The environment files of Docker's unit that set the cgroup driver.
    pub docker_driver_files: Vec<String>,
    /// The `ExecStart` of cri-dockerd's unit, if cri-dockerd is installed.
    pub cri_dockerd_command: Option<String>,
}

impl Installed {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let programs = host.query(Script::from_code(PROGRAMS));
        let unit = host.query(Script::from_code(DOCKER_UNIT));
        let containerd = containerd::Files::read(host);
        let daemon = host.read_text(&RemotePath::fixed(DOCKER_CONFIG));
        let programs: Vec<String> = programs?.text().lines().map(str::to_owned).collect();
        let unit = unit?.text();
        let has_shim = programs.iter().any(|name| name == "cri-dockerd");
        let shim_unit = has_shim.then(|| host.query(Script::from_code(SHIM_UNIT))).transpose()?;
        // A file that cannot be parsed is reported by the task that edits it.
        let daemon: Value =
            serde_json::from_str(&daemon?.1.unwrap_or_default()).unwrap_or_default();
        let files = unit.lines().filter_map(|line| line.strip_prefix("EnvironmentFile="));
        let files = files.filter_map(|path| RemotePath::parse(path.trim_start_matches('-')).ok());
        let files = Halt::all(files.map(|path| host.read_text(&path)))?;
        let sets_driver = |text: &str| {
            text.lines()
                .any(|line| !line.trim_start().starts_with('#') && line.contains(DRIVER_OPTION))
        };
        let driver_files =
            files.iter().filter(|(_, text)| text.as_deref().is_some_and(sets_driver));
        Ok(Self {
            programs,
            containerd: containerd?,
            docker_command: start_command(&unit),
            docker_exec_opts: daemon["exec-opts"].as_array().cloned().unwrap_or_default(),
            docker_driver_files: driver_files.map(|(found, _)| found.path.to_string()).collect(),
            cri_dockerd_command: shim_unit.map(|unit| start_command(&unit.text())),
        })
    }

    pub fn has(&self, program: &str) -> bool {
        self.programs.iter().any(|name| name == program)
    }

    /// containerd may have come with Docker, but the other two are installed only for a kubelet.
    pub fn choose(&self, given: Option<Runtime>) -> Runtime {
        given.unwrap_or(match (self.has("crio"), self.has("cri-dockerd")) {
            (true, _) => Runtime::Crio,
            (_, true) => Runtime::Docker,
            _ => Runtime::Containerd,
        })
    }

    /// Returns the daemon that the kubelet talks to.
    pub fn serving(&self, runtime: Runtime) -> Runtime {
        match runtime {
            Runtime::Docker if !self.has("cri-dockerd") => Runtime::Containerd,
            runtime => runtime,
        }
    }
}

struct Info {
    chosen: Option<Runtime>,
}

impl Resource for Info {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let installed = Installed::read(host)?;
        let has = |program| installed.has(program);
        let runtime = installed.choose(self.chosen);
        let serving = installed.serving(runtime);
        let file = |file: &containerd::File| json!({ "path": file.path, "cri_plugin": file.runtime_plugin() });
        let files: Vec<Value> = installed.containerd.to_configure().map(file).collect();
        let summary = match &installed.programs[..] {
            [] => "found no runtime".into(),
            programs => format!("found {}", programs.join(", ")),
        };
        Ok(Decision::unchanged(summary)
            .result("runtime", runtime.name())
            .result("serves_kubelet", serving.name())
            .result("cri_socket", format!("unix://{}", serving.cri_socket()))
            .result("containerd", has("containerd"))
            .result("crio", has("crio"))
            .result("docker", has("dockerd") || !installed.docker_command.is_empty())
            .result("cri_dockerd", has("cri-dockerd"))
            .result("cri_dockerd_command", installed.cri_dockerd_command.unwrap_or_default())
            .result("containerd_config_version", installed.containerd.root.version())
            .result("containerd_has_bin_dirs", installed.containerd.has_bin_dirs())
            .result("containerd_files", files)
            .result("docker_exec_opts", installed.docker_exec_opts)
            .result("docker_driver_files", installed.docker_driver_files)
            .result("docker_command", installed.docker_command))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

/// The last `ExecStart` of a unit and its drop-ins, on one line.
fn start_command(unit: &str) -> String {
    let unit = unit.replace("\\\n", " ");
    let command = unit.lines().rev().find_map(|line| line.strip_prefix("ExecStart="));
    let words: Vec<&str> = command
        .unwrap_or_default()
        .split("  ")
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect();
    words.join(" ")
}

/// containerd reads a file with no version as version 1, but only short plugin names prevent an upgrade
/// to 2. A disabled `cri`, as in Docker's package, does not count, because enlist removes that entry.
pub fn config_version(config: &Value) -> u64 {
    let listed = |key: &str| config[key].as_array().into_iter().flatten().filter_map(Value::as_str);
    let tables = config["plugins"].as_object().into_iter().flat_map(|all| all.keys());
    let has_short_names = tables
        .map(String::as_str)
        .chain(listed("disabled_plugins").filter(|name| *name != "cri"))
        .chain(listed("required_plugins"))
        .any(|name| !name.contains('.'));
    config["version"].as_u64().unwrap_or(if has_short_names { 1 } else { 2 })
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn any_short_plugin_name_that_would_stay_means_version_1() {
        for (text, version) in [
            ("", 2),
            ("version = 3", 3),
            ("disabled_plugins = ['cri', 'io.containerd.snapshotter.v1.zfs']", 2),
            ("disabled_plugins = ['cri', 'zfs']", 1),
            ("required_plugins = ['cri']", 1),
            ("[plugins.cri]", 1),
        ] {
            let config: serde_json::Value = toml::from_str(text).unwrap();
            assert_eq!(super::config_version(&config), version, "{text}");
        }
    }

    #[test]
    fn the_socket_follows_the_choice_or_else_what_is_installed() {
        for (programs, arguments, socket) in [
            ("", "{}", "containerd.sock"),
            ("containerd\ndockerd", "{runtime: docker}", "containerd.sock"),
            ("containerd\ndockerd\ncri-dockerd", "{}", "cri-dockerd.sock"),
            ("containerd\ncrio", "{}", "crio.sock"),
            ("containerd\ncrio", "{runtime: containerd}", "containerd.sock"),
        ] {
            let mut host = TestHost::new();
            host.answer("systemctl cat", Reply::success(""));
            host.answer("command -v $name", Reply::success(programs));
            let result = host.plan(&format!("runtime_info: {arguments}")).unwrap().result;
            assert!(result["cri_socket"].as_str().unwrap().ends_with(socket), "{programs}");
        }
    }
}

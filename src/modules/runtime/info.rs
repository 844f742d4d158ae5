//! `runtime_info`: what is installed, under whatever package name, and how it takes its settings.

use serde_json::Value;

use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{Decision, Module, Resource, Work};
use crate::remote::Script;

pub const RUNTIME_INFO: Module = Module {
    names: &["runtime_info"],
    about: "Find the container runtimes, and how each is configured",
    params: &[],
    build: |_| Work::on_host(Info),
};

/// docker 1.13 has a `containerd` only under another name, and with no CRI.
const PROGRAMS: &str = r#"for name in containerd dockerd cri-dockerd; do command -v $name >/dev/null && echo $name; done; :"#;
const DOCKER_UNIT: &str = "systemctl cat docker.service 2>/dev/null";
const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
const DRIVER_OPTION: &str = "native.cgroupdriver=";

struct Info;

impl Resource for Info {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let programs = host.query(Script::from_code(PROGRAMS));
        let unit = host.query(Script::from_code(DOCKER_UNIT));
        let containerd = host.read_text(&RemotePath::fixed("/etc/containerd/config.toml"));
        let daemon = host.read_text(&RemotePath::fixed("/etc/docker/daemon.json"));
        let (programs, unit) = (programs?.text(), unit?.text());
        let has = |name| programs.lines().any(|line| line == name);
        // A file that cannot be parsed is reported by the task that edits it.
        let containerd: Value =
            toml::from_str(&containerd?.1.unwrap_or_default()).unwrap_or_default();
        let daemon: Value =
            serde_json::from_str(&daemon?.1.unwrap_or_default()).unwrap_or_default();
        let command = start_command(&unit);
        let files = unit.lines().filter_map(|line| line.strip_prefix("EnvironmentFile="));
        let files = files.filter_map(|path| RemotePath::parse(path.trim_start_matches('-')).ok());
        let files = Halt::all(files.map(|path| host.read_text(&path)))?;
        let sets_driver = |text: &str| {
            text.lines()
                .any(|line| !line.trim_start().starts_with('#') && line.contains(DRIVER_OPTION))
        };
        let flag_files = files.iter().filter(|(_, text)| text.as_deref().is_some_and(sets_driver));
        let flag_files: Vec<&str> = flag_files.map(|(found, _)| found.path.as_str()).collect();
        let found: Vec<&str> = programs.lines().collect();
        let found = if found.is_empty() { "no runtime".into() } else { found.join(", ") };
        Ok(Decision::unchanged(format!("found {found}"))
            .result("containerd", has("containerd"))
            .result("docker", has("dockerd") || !command.is_empty())
            .result("cri_dockerd", has("cri-dockerd"))
            .result("containerd_config_version", config_version(&containerd))
            .result(
                "containerd_has_bin_dirs",
                containerd["plugins"][CRI_RUNTIME]["cni"]["bin_dirs"].is_array(),
            )
            .result("docker_exec_opts", daemon["exec-opts"].as_array().cloned().unwrap_or_default())
            .result("docker_driver_files", flag_files)
            .result("docker_command", command))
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

/// A file with no version is read as version 1, but only short plugin names tie it to that.
fn config_version(config: &Value) -> u64 {
    let plugins = config["plugins"].as_object();
    let has_short_names = plugins.is_some_and(|all| all.keys().any(|name| !name.contains('.')));
    config["version"].as_u64().unwrap_or(if has_short_names { 1 } else { 2 })
}

//! `runtime_info`: what is installed, under whatever package name, and how it takes its settings.

use serde_json::Value;

use crate::host::files::RemotePath;
use crate::host::images::Runtime;
use crate::host::{Halt, View};
use crate::modules::{Decision, Module, Param, Resource, Type, Work};
use crate::remote::Script;

pub const RUNTIME_INFO: Module = Module {
    names: &["runtime_info"],
    about: "Find the container runtimes, and how each is configured",
    params: &[Param::optional(&["runtime"], Type::Choice(Runtime::NAMES))
        .about("The operator's choice, if there is one.")],
    build: |args| Work::on_host(Info { chosen: args.text("runtime").and_then(Runtime::named) }),
};

/// docker 1.13 has a `containerd` only under another name, and with no CRI.
const PROGRAMS: &str = r#"for name in containerd crio dockerd cri-dockerd; do command -v $name >/dev/null && echo $name; done; :"#;
const DOCKER_UNIT: &str = "systemctl cat docker.service 2>/dev/null";
const SHIM_UNIT: &str = "systemctl cat cri-docker.service 2>/dev/null";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const DOCKER_CONFIG: &str = "/etc/docker/daemon.json";
const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
const DRIVER_OPTION: &str = "native.cgroupdriver=";

struct Info {
    chosen: Option<Runtime>,
}

impl Resource for Info {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let programs = host.query(Script::from_code(PROGRAMS));
        let unit = host.query(Script::from_code(DOCKER_UNIT));
        let containerd = host.read_text(&RemotePath::fixed(CONTAINERD_CONFIG));
        let daemon = host.read_text(&RemotePath::fixed(DOCKER_CONFIG));
        let (programs, unit) = (programs?.text(), unit?.text());
        let has = |name| programs.lines().any(|line| line == name);
        let shim = has("cri-dockerd").then(|| host.query(Script::from_code(SHIM_UNIT)));
        let shim_command = shim.transpose()?.map(|unit| start_command(&unit.text()));
        // containerd may have come with docker; the other two are only ever installed for a kubelet.
        let runtime = self.chosen.unwrap_or(match (has("crio"), has("cri-dockerd")) {
            (true, _) => Runtime::Crio,
            (_, true) => Runtime::Docker,
            _ => Runtime::Containerd,
        });
        let serving = match runtime {
            Runtime::Docker if !has("cri-dockerd") => Runtime::Containerd,
            runtime => runtime,
        };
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
            .result("runtime", runtime.name())
            .result("serves_kubelet", serving.name())
            .result("cri_socket", format!("unix://{}", serving.cri_socket()))
            .result("containerd", has("containerd"))
            .result("crio", has("crio"))
            .result("docker", has("dockerd") || !command.is_empty())
            .result("cri_dockerd", has("cri-dockerd"))
            .result("cri_dockerd_command", shim_command.unwrap_or_default())
            .result("containerd_config_version", config_version(&containerd))
            .result(
                "containerd_has_bin_dirs",
                containerd["plugins"][CRI_RUNTIME]["cni"]["bin_dirs"].is_array(),
            )
            .result("docker_exec_opts", daemon["exec-opts"].as_array().cloned().unwrap_or_default())
            .result("docker_driver_files", flag_files)
            .result("docker_command", command))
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

/// A file with no version is read as version 1, but only short plugin names tie it to that.
/// A disabled `cri`, as in Docker's package, does not count, since it is taken out.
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

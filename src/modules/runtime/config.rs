//! `runtime_config`: works out how the installed runtime must be configured to serve the kubelet.
//!
//! It changes nothing. A template merges the results with the site's own settings and writes them.

use serde_json::{Value, json};

use super::containerd::{CRI, CRI_IMAGES, CRI_RUNTIME, File, Files, LIST_PLUGINS, RUNC};
use super::info::{DRIVER_OPTION, Installed};
use crate::host::images::Runtime;
use crate::host::{Halt, View};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::remote::Script;
use crate::sh;

pub const RUNTIME_CONFIG: Module = Module {
    names: &["runtime_config"],
    about: "Work out the settings that a container runtime needs to serve the kubelet",
    params: &[
        Param::required(&["runtime"], Type::Choice(Runtime::NAMES))
            .about("The runtime to configure."),
        Param::required(&["cgroup_driver"], Type::Choice(&["systemd", "cgroupfs"]))
            .about("The kubelet's cgroup driver."),
        Param::optional(&["sandbox_image"], Type::Line)
            .by_default("the runtime's own")
            .about("The pause image."),
        Param::required(&["cni_bin_dir"], Type::Path).about("The directory of the CNI plugins."),
        Param::optional(&["installs_containerd"], Type::Bool).by_default("`false`").about(
            "An earlier task installs a package that depends on containerd, which a plan cannot \
             see on the host yet.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(Wanted {
            runtime: args.need("runtime", |args, name| Runtime::named(args.text(name)?))?,
            cgroup_driver: args.need("cgroup_driver", Args::string)?,
            sandbox_image: args.string("sandbox_image").filter(|image| !image.is_empty()),
            cni_bin_dir: args.need("cni_bin_dir", Args::string)?,
            installs_containerd: args.flag("installs_containerd").unwrap_or(false),
        })
    },
};

const SANDBOX_FLAG: &str = "--pod-infra-container-image";

struct Wanted {
    runtime: Runtime,
    cgroup_driver: String,
    sandbox_image: Option<String>,
    cni_bin_dir: String,
    installs_containerd: bool,
}

impl Resource for Wanted {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        // Someone may have corrected a file that kept the plugin from loading, which no handler sees.
        let has_failed = host.query(sh!(
            "{ ",
            Script::from_code(LIST_PLUGINS),
            "; } | grep -q ' cri .* error *$'"
        ));
        let has_failed = has_failed.map(|reply| reply.succeeded());
        let decision = self.settings(host)?;
        Ok(decision.result("containerd_cri_has_failed", has_failed?))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        Ok(self.settings(host)?.result("containerd_cri_has_failed", false))
    }
}

impl Wanted {
    fn settings(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let installed = Installed::read(host)?;
        let daemons = self.daemons(&installed);
        let names: Vec<&str> = daemons.iter().map(|daemon| daemon.name()).collect();
        let uses_cri_dockerd = self.uses_cri_dockerd(&installed);
        let units = names.iter().copied().chain(uses_cri_dockerd.then_some("cri-docker"));
        let files = &installed.containerd;
        let with_settings = |file: &File| json!({ "path": file.path, "settings": self.containerd_settings(files, file) });
        let disables_cri = |file: &&File| {
            let mut disabled = file.config["disabled_plugins"].as_array().into_iter().flatten();
            disabled.any(|name| ["cri", CRI, CRI_RUNTIME, CRI_IMAGES].iter().any(|it| name == it))
        };
        let disabled_in = files.imports.iter().filter(disables_cri).map(|file| file.path.as_str());
        Ok(Decision::unchanged(format!("the node will run {}", names.join(" and ")))
            .result("units", units.collect::<Vec<_>>())
            .result("daemons", names)
            .result("uses_containerd", daemons.contains(&Runtime::Containerd))
            .result("uses_cri_dockerd", uses_cri_dockerd)
            .result("containerd_config_version", files.root.version())
            .result("containerd", self.containerd_settings(files, &files.root))
            .result("containerd_files", Vec::from_iter(files.to_configure().map(with_settings)))
            .result("containerd_cri_disabled_in", Vec::from_iter(disabled_in))
            .result("docker", self.docker_settings(&installed))
            .result("docker_command", self.docker_command(&installed).unwrap_or_default())
            .result("cri_dockerd_command", self.cri_dockerd_command(&installed).unwrap_or_default())
            .result("docker_driver_files", installed.docker_driver_files))
    }

    fn uses_cri_dockerd(&self, installed: &Installed) -> bool {
        self.runtime == Runtime::Docker && installed.cri_dockerd_command.is_some()
    }

    /// The daemons to configure, in the order in which they start. Without cri-dockerd, the
    /// containerd that Docker runs on serves the kubelet. Docker 1.13 has none.
    fn daemons(&self, installed: &Installed) -> Vec<Runtime> {
        let has_containerd = installed.has("containerd") || self.installs_containerd;
        match self.runtime {
            Runtime::Docker if has_containerd && !self.uses_cri_dockerd(installed) => {
                vec![Runtime::Containerd, Runtime::Docker]
            }
            runtime => vec![runtime],
        }
    }

    /// In the layout of the file, since containerd 2 moved these keys.
    fn containerd_settings(&self, all: &Files, file: &File) -> Value {
        // containerd replaces a runtime's table as a whole, so the type must be given too.
        let runtime = json!({
            "runtime_type": RUNC,
            "options": { "SystemdCgroup": self.cgroup_driver == "systemd" },
        });
        // Pods get the default runtime, which may be another than runc, such as crun.
        let names = ["runc"].into_iter().chain(all.all().filter_map(File::default_runtime));
        let runtimes: Value = names.map(|name| (name, runtime.clone())).collect();
        let runtimes = json!({ "runtimes": runtimes });
        let sandbox_as = |key: &str| -> Value {
            self.sandbox_image.iter().map(|image| (key, image.as_str())).collect()
        };
        if file.version() <= 2 {
            let mut cri = sandbox_as("sandbox_image");
            // Old guides set this, and the plugin does not load with it beside runc's own option.
            if file.runtime_table()["systemd_cgroup"] == true {
                cri["systemd_cgroup"] = false.into();
            }
            cri["cni"] = json!({ "bin_dir": self.cni_bin_dir });
            cri["containerd"] = runtimes;
            return match file.path == all.root.path {
                true => json!({ "version": 2, "plugins": { CRI: cri } }),
                false => json!({ "plugins": { CRI: cri } }),
            };
        }
        // containerd refuses to have both keys.
        let cni = match all.has_bin_dirs() {
            true => json!({ "bin_dirs": [self.cni_bin_dir] }),
            false => json!({ "bin_dir": self.cni_bin_dir }),
        };
        json!({ "plugins": {
            CRI_IMAGES: { "pinned_images": sandbox_as("sandbox") },
            CRI_RUNTIME: { "cni": cni, "containerd": runtimes },
        } })
    }

    fn driver_option(&self) -> String {
        format!("{DRIVER_OPTION}{}", self.cgroup_driver)
    }

    /// Docker does not start if both a flag and `daemon.json` give the driver, even if they agree.
    fn docker_settings(&self, installed: &Installed) -> Value {
        if installed.docker_command.contains(DRIVER_OPTION)
            || !installed.docker_driver_files.is_empty()
        {
            return json!({});
        }
        let is_other =
            |option: &&Value| !option.as_str().is_some_and(|it| it.starts_with(DRIVER_OPTION));
        let others = installed.docker_exec_opts.iter().filter(is_other).cloned();
        json!({ "exec-opts": others.chain([self.driver_option().into()]).collect::<Value>() })
    }

    /// The unit's command with the wanted driver, if the unit itself names another one.
    fn docker_command(&self, installed: &Installed) -> Option<String> {
        let with_driver = |after: &str| {
            let rest = after.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
            let driver = if rest.len() < after.len() { self.cgroup_driver.as_str() } else { "" };
            format!("{DRIVER_OPTION}{driver}{rest}")
        };
        let mut parts = installed.docker_command.split(DRIVER_OPTION);
        let command = parts.next()?.to_owned() + &parts.map(with_driver).collect::<String>();
        (command != installed.docker_command).then_some(command)
    }

    /// cri-dockerd takes the sandbox image only as a flag.
    fn cri_dockerd_command(&self, installed: &Installed) -> Option<String> {
        let image = self.sandbox_image.as_ref().filter(|_| self.uses_cri_dockerd(installed))?;
        let mut words = installed.cri_dockerd_command.as_ref()?.split(' ');
        let mut kept = Vec::new();
        while let Some(word) = words.next() {
            match word.strip_prefix(SANDBOX_FLAG) {
                Some("") => _ = words.next(),
                Some(value) if value.starts_with('=') => {}
                _ => kept.push(word),
            }
        }
        Some(format!("{} {SANDBOX_FLAG}={image}", kept.join(" ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(runtime: Runtime) -> Wanted {
        Wanted {
            runtime,
            cgroup_driver: "systemd".into(),
            sandbox_image: Some("pause:3".into()),
            cni_bin_dir: "/cni".into(),
            installs_containerd: false,
        }
    }

    fn host(programs: &str) -> Installed {
        Installed {
            programs: programs.split(' ').map(str::to_owned).collect(),
            cri_dockerd_command: programs.contains("cri-dockerd").then(|| "cri-dockerd".into()),
            ..Installed::default()
        }
    }

    fn settings(wanted: &Wanted, config: Value) -> Value {
        let files = Files { root: File { config, ..File::default() }, ..Files::default() };
        wanted.containerd_settings(&files, &files.root)
    }

    #[test]
    fn the_default_runtime_gets_the_driver_and_the_old_switch_is_turned_off() {
        let crun = json!({ "default_runtime_name": "crun", "runtimes": { "crun": { "runtime_type": RUNC } } });
        let config = json!({ "plugins": { CRI: { "systemd_cgroup": true, "containerd": crun } } });
        let cri = &settings(&wanted(Runtime::Containerd), config)["plugins"][CRI];
        assert_eq!(cri["containerd"]["runtimes"]["crun"]["options"]["SystemdCgroup"], true);
        assert_eq!(cri["systemd_cgroup"], false);
    }

    #[test]
    fn dockers_containerd_is_configured_only_if_it_serves_the_kubelet() {
        use Runtime::{Containerd, Crio, Docker};
        for (runtime, programs, installs_containerd, daemons) in [
            (Containerd, "", true, &[Containerd][..]),
            (Crio, "containerd crio", true, &[Crio]),
            (Docker, "containerd dockerd", false, &[Containerd, Docker]),
            (Docker, "", true, &[Containerd, Docker]),
            (Docker, "dockerd", false, &[Docker]),
            (Docker, "containerd dockerd cri-dockerd", false, &[Docker]),
        ] {
            let wanted = Wanted { installs_containerd, ..wanted(runtime) };
            assert_eq!(wanted.daemons(&host(programs)), daemons, "{runtime:?} on {programs}");
        }
    }

    #[test]
    fn containerds_settings_follow_the_layout_of_the_hosts_file() {
        let wanted = wanted(Runtime::Containerd);
        let old = settings(&wanted, Value::Null);
        let cri = &old["plugins"]["io.containerd.grpc.v1.cri"];
        assert_eq!([&cri["sandbox_image"], &cri["cni"]["bin_dir"]], ["pause:3", "/cni"]);
        assert_eq!(cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], true);
        assert_eq!(old["version"], 2);

        for cni in [json!({ "bin_dir": "/cni" }), json!({ "bin_dirs": ["/cni"] })] {
            let config = json!({ "version": 3, "plugins": { CRI_RUNTIME: { "cni": cni } } });
            let plugins = &settings(&wanted, config)["plugins"];
            assert_eq!(plugins["io.containerd.cri.v1.runtime"]["cni"], cni);
            assert_eq!(
                plugins["io.containerd.cri.v1.images"]["pinned_images"]["sandbox"],
                "pause:3"
            );
        }
    }

    #[test]
    fn without_a_sandbox_image_the_runtime_keeps_its_own() {
        let wanted = Wanted { sandbox_image: None, ..wanted(Runtime::Docker) };
        let host = host("dockerd cri-dockerd");
        assert!(!settings(&wanted, Value::Null).to_string().contains("sandbox"));
        assert_eq!(wanted.cri_dockerd_command(&host), None);
    }

    #[test]
    fn docker_gets_its_driver_in_exactly_one_place() {
        let wanted = wanted(Runtime::Docker);
        let docker_exec_opts = vec![json!("native.cgroupdriver=cgroupfs"), json!("other=1")];
        let in_json = Installed { docker_exec_opts, ..host("dockerd") };
        assert_eq!(
            wanted.docker_settings(&in_json),
            json!({ "exec-opts": ["other=1", "native.cgroupdriver=systemd"] })
        );
        assert_eq!(wanted.docker_command(&in_json), None);

        let in_file = Installed { docker_driver_files: vec!["/a".into()], ..host("dockerd") };
        assert_eq!(wanted.docker_settings(&in_file), json!({}));

        for (driver, command) in [
            ("cgroupfs", Some("dockerd --exec-opt native.cgroupdriver=systemd -D")),
            ("systemd", None),
            ("${DRIVER}", None),
        ] {
            let docker_command = format!("dockerd --exec-opt native.cgroupdriver={driver} -D");
            let in_unit = Installed { docker_command, ..host("dockerd") };
            assert_eq!(wanted.docker_settings(&in_unit), json!({}), "{driver}");
            assert_eq!(wanted.docker_command(&in_unit).as_deref(), command, "{driver}");
        }
    }

    #[test]
    fn cri_dockerd_gets_the_sandbox_image_once_however_the_old_flag_is_written() {
        for old in ["", " --pod-infra-container-image=old", " --pod-infra-container-image old"] {
            let cri_dockerd_command = Some(format!("cri-dockerd{old} --network-plugin=cni"));
            let host = Installed { cri_dockerd_command, ..host("dockerd") };
            assert_eq!(
                wanted(Runtime::Docker).cri_dockerd_command(&host).unwrap(),
                "cri-dockerd --network-plugin=cni --pod-infra-container-image=pause:3"
            );
            assert_eq!(wanted(Runtime::Crio).cri_dockerd_command(&host), None);
        }
    }
}

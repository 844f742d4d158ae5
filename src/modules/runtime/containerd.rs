//! The files that containerd loads, and the settings in them that a kubelet depends on.
//!
//! containerd 1.x lets an imported file replace a plugin's whole table, and 2.x merges them key by
//! key. In both, what the last file with a CRI table says is in force.

use std::collections::VecDeque;

use serde_json::Value;

use super::info::config_version;
use crate::host::files::{Follow, RemotePath};
use crate::host::images::Runtime;
use crate::host::units::Flag;
use crate::host::{Halt, View};

pub const DEFAULT_FILE: &str = "/etc/containerd/config.toml";
pub const CRI: &str = "io.containerd.grpc.v1.cri";
pub const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub const CRI_IMAGES: &str = "io.containerd.cri.v1.images";
pub const RUNC: &str = "io.containerd.runc.v2";
const MOST_FILES: usize = 100;

#[derive(Debug, Clone, Default)]
pub struct File {
    pub path: String,
    /// It is null if the file is missing or is not valid TOML.
    pub config: Value,
    /// Why containerd cannot load it.
    pub defect: Option<String>,
}

impl File {
    pub fn read(host: &View<'_>, path: &str) -> Result<Self, Halt> {
        let text = host.read_text(&RemotePath::parse(path).map_err(Halt::Fail)?)?.1;
        let file = Self { path: path.into(), ..Self::default() };
        Ok(match text.map(|text| toml::from_str(&text)) {
            None => file,
            Some(Ok(config)) => Self { config, ..file },
            // The error's full text quotes the line, which may have a password.
            Some(Err(error)) => {
                Self { defect: Some(format!("it is not valid TOML: {}", error.message())), ..file }
            }
        })
    }

    fn has_plugin(&self, name: &str) -> bool {
        self.config["plugins"][name].is_object()
    }

    /// The version of the format. An imported file often leaves it out.
    pub fn version(&self) -> u64 {
        match self.config["version"].is_null()
            && (self.has_plugin(CRI_RUNTIME) || self.has_plugin(CRI_IMAGES))
        {
            true => 3,
            false => config_version(&self.config),
        }
    }

    /// The plugin whose table has the runtimes and the CNI settings.
    pub fn runtime_plugin(&self) -> &'static str {
        if self.version() > 2 { CRI_RUNTIME } else { CRI }
    }

    pub fn runtime_table(&self) -> &Value {
        &self.config["plugins"][self.runtime_plugin()]
    }

    pub fn settings(&self) -> CriSettings {
        let (table, plugins) = (self.runtime_table(), &self.config["plugins"]);
        let runtime = &table["containerd"]["runtimes"][self.default_runtime().unwrap_or("runc")];
        let images = [&plugins[CRI_IMAGES]["pinned_images"]["sandbox"], &table["sandbox_image"]];
        CriSettings {
            systemd_cgroup: runtime["options"]["SystemdCgroup"].as_bool(),
            sandbox_image: first_text(images),
            cni_bin_dir: first_text([&table["cni"]["bin_dirs"][0], &table["cni"]["bin_dir"]]),
        }
    }

    /// Returns the default runtime, if this file names one that takes runc's options.
    pub fn default_runtime(&self) -> Option<&str> {
        let table = &self.runtime_table()["containerd"];
        let name = table["default_runtime_name"].as_str()?;
        (table["runtimes"][name]["runtime_type"] == RUNC).then_some(name)
    }
}

/// All that containerd reads when its unit starts.
#[derive(Debug, Default)]
pub struct Files {
    /// The file that the unit names, or else the default one. It need not exist.
    pub root: File,
    /// In the order in which they are loaded.
    pub imports: Vec<File>,
    pub flags: Vec<Flag>,
}

impl Files {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let (flags, usual) =
            (host.service_flags(&Runtime::Containerd.unit()), File::read(host, DEFAULT_FILE));
        let mut files = Self { flags: flags?, ..Self::default() };
        files.root = match files.flag(&["config", "c"]).and_then(|flag| flag.value.as_deref()) {
            // A service starts in the root directory.
            Some(path) => File::read(host, &clean(path))?,
            None => usual?,
        };
        let mut pending = VecDeque::from(imports_of(host, &files.root)?);
        while let Some(file) = pending.pop_front() {
            if files.all().all(|loaded| loaded.path != file.path) {
                if files.imports.len() == MOST_FILES {
                    let root = files.root.path;
                    return Err(Halt::Fail(format!("{root} imports more than {MOST_FILES} files")));
                }
                pending.extend(imports_of(host, &file)?);
                files.imports.push(file);
            }
        }
        Ok(files)
    }

    pub fn flag(&self, names: &[&str]) -> Option<&Flag> {
        self.flags.iter().rfind(|flag| names.contains(&flag.name.as_str()))
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &File> + Clone {
        std::iter::once(&self.root).chain(&self.imports)
    }

    /// Returns the imported file whose CRI settings are loaded last.
    pub fn last_cri_import(&self) -> Option<&File> {
        let has_cri = |file: &&File| {
            ["cri", CRI, CRI_RUNTIME, CRI_IMAGES].iter().any(|it| file.has_plugin(it))
        };
        self.imports.iter().rfind(has_cri)
    }

    /// Returns the files that get enlist's CRI settings. The root file has them too, so that they
    /// outlast the import.
    pub fn to_configure(&self) -> impl Iterator<Item = &File> {
        std::iter::once(&self.root).chain(self.last_cri_import())
    }

    /// Whether any file lists CNI directories in `bin_dirs`, which containerd 2.1 added.
    pub fn has_bin_dirs(&self) -> bool {
        self.all().any(|file| file.config["plugins"][CRI_RUNTIME]["cni"]["bin_dirs"].is_array())
    }
}

fn imports_of(host: &View<'_>, parent: &File) -> Result<Vec<File>, Halt> {
    let folder = parent.path.rsplit_once('/').unwrap_or_default().0;
    let written =
        parent.config["imports"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let absolute = |path: &str| {
        clean(&if path.starts_with('/') { path.into() } else { format!("{folder}/{path}") })
    };
    let paths = Halt::all(written.map(|path| expand(host, &absolute(path))))?.concat();
    let mut files = Halt::all(paths.iter().map(|path| File::read(host, path)))?;
    for file in files.iter_mut().filter(|file| file.config.is_null()) {
        file.defect.get_or_insert_with(|| {
            format!("{} imports it, and there is no such file", parent.path)
        });
    }
    Ok(files)
}

/// Makes a path absolute and resolves `..` as text, as Go's `filepath.Clean` does.
fn clean(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { _ = parts.pop() } else { parts.push(part) }
    }
    format!("/{}", parts.join("/"))
}

/// containerd takes a path for a glob only if it has a `*`.
fn expand(host: &View<'_>, pattern: &str) -> Result<Vec<String>, Halt> {
    if !pattern.contains('*') {
        return Ok(vec![pattern.into()]);
    }
    let find = |path: &str| host.find(&RemotePath::parse(path).map_err(Halt::Fail)?, Follow::Yes);
    let mut paths = vec![String::new()];
    for part in pattern.split('/').skip(1) {
        let glob = glob::Pattern::new(part).ok().filter(|_| part.contains(['*', '?', '[']));
        let below = |folder: &String| {
            let Some(glob) = &glob else { return Ok(vec![format!("{folder}/{part}")]) };
            let listed = host.list(&find(&format!("{folder}/"))?)?;
            let names = listed.iter().map(|it| it.path.name()).filter(|name| glob.matches(name));
            Ok(names.map(|name| format!("{folder}/{name}")).collect())
        };
        paths = Halt::all(paths.iter().map(below))?.concat();
    }
    let exists = Halt::all(paths.iter().map(|path| Ok(find(path)?.entry.is_some())))?;
    Ok(paths.into_iter().zip(exists).filter_map(|(path, exists)| exists.then_some(path)).collect())
}

/// Prints each plugin's type, name and status, if containerd runs.
pub const LIST_PLUGINS: &str =
    "[ ! -S /run/containerd/containerd.sock ] || timeout 20 ctr plugins ls";

/// The settings that enlist sets on every node. Each is `None` where it is not given.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CriSettings {
    pub systemd_cgroup: Option<bool>,
    pub sandbox_image: Option<String>,
    pub cni_bin_dir: Option<String>,
}

impl CriSettings {
    /// Asks the running daemon. Returns `None` if the host has no client, or gets no answer.
    pub fn in_force(host: &View<'_>) -> Result<Option<Self>, Halt> {
        Ok(host.cri_config(Runtime::Containerd)?.map(|config| Self::of_status(&config)))
    }

    fn of_status(config: &Value) -> Self {
        let runtimes = &config["containerd"]["runtimes"];
        let default =
            &runtimes[config["containerd"]["defaultRuntimeName"].as_str().unwrap_or_default()];
        let runtime = if default["runtimeType"] == RUNC { default } else { &runtimes["runc"] };
        Self {
            systemd_cgroup: Some(runtime["options"]["SystemdCgroup"] == true),
            sandbox_image: first_text([&config["sandboxImage"]]),
            cni_bin_dir: first_text([&config["cni"]["binDirs"][0], &config["cni"]["binDir"]]),
        }
    }

    pub fn driver(&self) -> Option<&'static str> {
        self.systemd_cgroup.map(|is_on| if is_on { "systemd" } else { "cgroupfs" })
    }

    /// Returns each setting's name for messages, with its value.
    pub fn named(&self) -> [(&'static str, Option<&str>); 3] {
        [
            ("cgroup driver", self.driver()),
            ("sandbox image", self.sandbox_image.as_deref()),
            ("CNI directory", self.cni_bin_dir.as_deref()),
        ]
    }

    /// Describes the settings that both have, with different values.
    pub fn differences_from(&self, wanted: &Self) -> Vec<String> {
        let pairs = self.named().into_iter().zip(wanted.named());
        type Named<'a> = (&'a str, Option<&'a str>);
        let differs = |((name, own), (_, wanted)): (Named<'_>, Named<'_>)| {
            let (own, wanted) = own.zip(wanted).filter(|(own, wanted)| own != wanted)?;
            Some(format!("the {name} {own} in place of {wanted}"))
        };
        pairs.filter_map(differs).collect()
    }
}

fn first_text<const N: usize>(values: [&Value; N]) -> Option<String> {
    values.into_iter().filter_map(Value::as_str).find(|text| !text.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn the_settings_go_to_the_units_file_and_to_the_last_import_with_a_cri_table() {
        let mut host = TestHost::new();
        let cri = format!("[plugins.'{CRI}'.registry]\n");
        std::fs::create_dir_all(host.path("d/sub")).unwrap();
        for (name, text) in [
            ("own.conf", "version = 2\nimports = ['own.conf', 'd/*.toml', 'none/*']"),
            ("d/1.toml", &format!("imports = ['../*/s?b/last.toml']\n{cri}")),
            ("d/2.toml", &cri),
            ("d/3.toml", "disabled_plugins = ['cri']"),
            ("d/sub/last.toml", &format!("[plugins.'{CRI_IMAGES}']")),
        ] {
            std::fs::write(host.path(name), text).unwrap();
        }
        let path = |name| host.path(name).display().to_string();
        let (own, third, last) = (path("own.conf"), path("d/3.toml"), path("d/sub/last.toml"));
        let unit = "/lib/systemd/system/containerd.service";
        let listing = format!("{unit}\n\n{unit}:[Service]\n{unit}:ExecStart=containerd -c {own}\n");
        host.answer("containerd.service.d", Reply::success(listing));
        host.answer("systemctl cat", Reply::success(""));
        let task =
            "runtime_config: {runtime: containerd, cgroup_driver: systemd, cni_bin_dir: /cni}";
        let result = host.plan(task).unwrap().result;
        let files = result["containerd_files"].as_array().unwrap();
        assert_eq!(Vec::from_iter(files.iter().map(|it| &it["path"])), [&own, &last]);
        assert_eq!(files[0]["settings"]["plugins"][CRI]["cni"]["bin_dir"], "/cni");
        assert_eq!(files[1]["settings"]["plugins"][CRI_RUNTIME]["cni"]["bin_dir"], "/cni");
        assert_eq!(result["containerd_cri_disabled_in"], json!([third]));
    }

    #[test]
    fn the_driver_in_force_is_that_of_the_default_runtime() {
        let runtime = |is_on| json!({ "runtimeType": RUNC, "options": { "SystemdCgroup": is_on } });
        let live = CriSettings::of_status(&json!({
            "containerd": { "defaultRuntimeName": "crun", "runtimes": { "runc": runtime(true), "crun": runtime(false) } },
            "cni": { "binDir": "", "binDirs": ["/cni"] },
        }));
        let wanted = CriSettings {
            systemd_cgroup: Some(true),
            sandbox_image: Some("pause".into()),
            cni_bin_dir: Some("/cni".into()),
        };
        assert_eq!(
            live.differences_from(&wanted),
            ["the cgroup driver cgroupfs in place of systemd"]
        );
    }
}

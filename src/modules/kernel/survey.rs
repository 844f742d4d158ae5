//! Everything on a host that decides whether kernel modules and parameters stay as they are set.

use super::modprobe::canonical;
use super::overrides::Override;
use super::{module_files, sysctl_files};
use crate::host::config_files::ConfigFile;
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

const COMMAND_LINE: &str = "/proc/cmdline";
const ROUTES: &str = "/proc/net/route";

/// Prints the running release, and then `RELEASE MODULE` for each module that a kernel lacks, with
/// `*` if only other kernels have modules. A host with none at all is a container, which cannot tell.
const ABSENT: &str = r#"read -r running </proc/sys/kernel/osrelease; echo "$running"
for other in /lib/modules/*/; do :; done
for folder in "/lib/modules/$running" /lib/modules/*; do release=${folder##*/}
[ "$release" = "$running" ] || [ -e "$folder/vmlinuz" ] || continue
for pair do name=${pair% *}
if [ "$release" = "$running" ] && [ -d "/sys/module/$name" ]; then :
elif [ ! -d "$folder" ]; then [ ! -d "$other" ] || echo "$release *"
elif ! grep -qs "/${pair#* }\.ko" "$folder/modules.builtin" "$folder/modules.dep"; then echo "$release $name"
fi; done; done"#;

pub struct KernelFiles(Vec<ConfigFile>);

impl KernelFiles {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let [sysctl, modules] =
            [sysctl_files::PATTERNS, module_files::PATTERNS].map(Script::from_code);
        Ok(Self(host.config_files(sh!(sysctl, " ", modules, " ", COMMAND_LINE, " ", ROUTES))?))
    }

    fn text(&self, path: &str) -> &str {
        self.0.iter().find(|file| file.path == path).map_or("", |file| &file.text)
    }

    /// Returns the parameters that a file sets.
    pub fn settings_in(&self, path: &str) -> Vec<(String, String)> {
        let lines = self.0.iter().filter(|file| file.path == path).flat_map(ConfigFile::lines);
        let pairs = lines.filter_map(|(_, line)| line.split_once('='));
        pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
    }

    /// Returns the lines that would undo `settings`, if those are in the drop-in `own_file`.
    pub fn against_settings(&self, own_file: &str, settings: &[(String, String)]) -> Vec<Override> {
        let uplink = |line| match Vec::from_iter(str::split_whitespace(line))[..] {
            [interface, "00000000", ..] => Some(interface),
            _ => None,
        };
        let uplinks: Vec<&str> = self.text(ROUTES).lines().filter_map(uplink).collect();
        let own_name = own_file.rsplit('/').next().unwrap_or_default();
        sysctl_files::overrides(&self.0, own_name, settings, &uplinks)
    }

    pub fn against_modules(&self, modules: &[String]) -> Vec<Override> {
        module_files::overrides(&self.0, modules)
    }

    pub fn boot_parameter_against(&self, module: &str) -> Option<&str> {
        module_files::boot_parameter(self.text(COMMAND_LINE), module)
    }
}

/// The modules that the installed kernels lack.
pub struct AbsentModules {
    /// The running kernel's release.
    pub release: String,
    /// Each release, with a module that it lacks.
    absent: Vec<(String, String)>,
}

impl AbsentModules {
    pub fn read(host: &View<'_>, modules: &[String]) -> Result<Self, Halt> {
        let pairs = modules
            .iter()
            .map(|it| canonical(it))
            .map(|it| format!("{it} {}", it.replace('_', "[-_]")));
        let script = sh!("set -- ", Script::words(pairs), "\n", Script::from_code(ABSENT));
        Ok(Self::parse(&host.query(script)?.text()))
    }

    fn parse(output: &str) -> Self {
        let mut lines = output.lines();
        let release = lines.next().unwrap_or_default().to_owned();
        let pairs = lines.filter_map(|line| line.split_once(' '));
        let mut absent: Vec<_> =
            pairs.map(|(release, name)| (release.into(), name.into())).collect();
        absent.sort();
        absent.dedup();
        Self { release, absent }
    }

    /// Whether an upgrade has deleted all the modules of the running kernel.
    pub fn are_all_gone(&self) -> bool {
        self.of_running_kernel().contains(&"*")
    }

    pub fn of_running_kernel(&self) -> Vec<&str> {
        let own = self.absent.iter().filter(|(release, _)| *release == self.release);
        own.map(|(_, name)| name.as_str()).collect()
    }

    /// Returns the RPMs that have the modules, for the running kernel and for each newer one that
    /// the host may boot next. A name without a version would bring only the newest kernel's.
    pub fn packages(&self) -> Vec<String> {
        let numbers = |release: &str| -> Vec<u64> {
            let version = release.split(".el").next().unwrap_or_default();
            version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
        };
        let releases = self.absent.iter().map(|(release, _)| release.as_str());
        let is_red_hats = |release: &&str| release.contains(".el") || release.contains(".fc");
        let package = |release: &str| match release.split_once('+') {
            Some((release, variant)) => format!("kernel-{variant}-modules-extra-{release}"),
            None if release.contains("uek") => format!("kernel-uek-modules-extra-{release}"),
            None => format!("kernel-modules-extra-{release}"),
        };
        let current =
            releases.filter(is_red_hats).filter(|it| numbers(it) >= numbers(&self.release));
        let mut packages: Vec<String> = current.map(package).collect();
        packages.dedup();
        packages
    }
}

#[cfg(test)]
mod tests {
    use super::AbsentModules;

    #[test]
    fn the_package_is_that_of_the_running_kernel_and_of_newer_ones() {
        let absent = AbsentModules::parse(
            "6.12.0-55.9.1.el10_0.x86_64\n6.12.0-55.9.1.el10_0.x86_64 br_netfilter\n\
             6.12.0-55.9.1.el10_0.x86_64 overlay\n6.12.0-124.el10.x86_64 br_netfilter\n\
             6.12.0-55.el10.x86_64 br_netfilter\n",
        );
        assert_eq!(absent.of_running_kernel(), ["br_netfilter", "overlay"]);
        assert_eq!(
            absent.packages(),
            [
                "kernel-modules-extra-6.12.0-124.el10.x86_64",
                "kernel-modules-extra-6.12.0-55.9.1.el10_0.x86_64"
            ]
        );
        let packages =
            |release: &str| AbsentModules::parse(&format!("{release}\n{release} a")).packages();
        assert_eq!(
            packages("6.12.0-55.el10.aarch64+64k"),
            ["kernel-64k-modules-extra-6.12.0-55.el10.aarch64"]
        );
        assert_eq!(packages("6.1.0-9-amd64"), [""; 0]);
    }
}

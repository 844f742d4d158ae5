//! Finds what keeps a kernel module from loading: a line in modprobe.d, or a boot parameter.

use super::modprobe::canonical;
use super::overrides::Override;
use crate::host::config_files::ConfigFile;

/// Where the files are, in the order in which one hides others of its name.
pub const PATTERNS: &str = "/etc/modprobe.d/*.conf /run/modprobe.d/*.conf \
    /usr/local/lib/modprobe.d/*.conf /usr/lib/modprobe.d/*.conf /lib/modprobe.d/*.conf";

/// Modules and what they depend on.
const DEPENDENCIES: [(&str, &[&str]); 1] = [("br_netfilter", &["bridge", "stp", "llc"])];

/// Whether `module` cannot load without `other`.
fn needs(module: &str, other: &str) -> bool {
    let (module, other) = (canonical(module), canonical(other));
    module == other
        || DEPENDENCIES.iter().any(|(name, all)| *name == module && all.contains(&&*other))
}

pub fn overrides(files: &[ConfigFile], modules: &[String]) -> Vec<Override> {
    let mut found = Vec::new();
    for file in ConfigFile::as_drop_ins(files.iter().filter(|it| it.path.contains("/modprobe.d/")))
    {
        for (number, line) in file.lines() {
            let blocks = |module: &&String| match Vec::from_iter(line.split_whitespace())[..] {
                // systemd-modules-load obeys this, although `modprobe` itself does not.
                ["blacklist", name, ..] => canonical(name) == canonical(module),
                // A command that only does something before it loads the module is harmless.
                ["install", name, ref command @ ..] => {
                    needs(module, name)
                        && !command.iter().any(|it| ["--ignore-install", "-i"].contains(it))
                }
                ["alias", name, "off" | "null"] => needs(module, name),
                _ => false,
            };
            let blocked = modules.iter().find(blocks);
            found.extend(
                blocked.map(|it| {
                    Override::new(file, number, line, format!("keeps {it} from loading"))
                }),
            );
        }
    }
    found
}

/// Returns the parameter of the kernel's command line that blocks a module.
pub fn boot_parameter<'a>(command_line: &'a str, module: &str) -> Option<&'a str> {
    command_line.split_whitespace().find(|word| match word.split_once('=') {
        Some(("module_blacklist", names)) => names.split(',').any(|name| needs(module, name)),
        Some(("modprobe.blacklist", names)) => {
            names.split(',').any(|name| canonical(name) == canonical(module))
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_block_a_module_is_found() {
        let text = "blacklist br-netfilter\ninstall overlay /bin/true\ninstall bridge /bin/false\n\
            alias overlay off\nblacklist bridge\nblacklist overlay2\n# blacklist overlay\n\
            install overlay echo; /sbin/modprobe --ignore-install overlay\noptions overlay index=off";
        let files = [ConfigFile::new("/etc/modprobe.d/cis.conf", text)];
        let found = overrides(&files, &["overlay".into(), "br_netfilter".into()]);
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.number)), [1, 2, 3, 4]);
        let line = "ro modprobe.blacklist=nouveau,overlay module_blacklist=llc";
        assert_eq!(boot_parameter(line, "overlay"), Some("modprobe.blacklist=nouveau,overlay"));
        assert_eq!(boot_parameter(line, "br_netfilter"), Some("module_blacklist=llc"));
        assert_eq!(boot_parameter(line, "vxlan"), None);
    }
}

//! What a host needs for one of Ansible's modules.

use super::Fallback;
use super::installed::OLDEST_PYTHON;
use crate::facts::PYTHONS;
use crate::remote::{Reply, Script};
use crate::render::{RenderError, Renderer};
use crate::sh;

/// The start of the names of other systems' modules, and a program that each such system has.
const OF_OTHER_SYSTEMS: [(&str, &str); 18] = [
    ("apk", "apk"),
    ("homebrew", "brew"),
    ("macports", "port"),
    ("openbsd_pkg", "pkg_add"),
    ("opkg", "opkg"),
    ("pacman", "pacman"),
    ("pkg5", "pkg"),
    ("pkgin", "pkgin"),
    ("pkgng", "pkg"),
    ("portage", "emerge"),
    ("redhat_subscription", "subscription-manager"),
    ("rhsm_", "subscription-manager"),
    ("rpm_ostree", "rpm-ostree"),
    ("slackpkg", "slackpkg"),
    ("swupd", "swupd"),
    ("sysrc", "sysrc"),
    ("xbps", "xbps-install"),
    ("zypper", "zypper"),
];

pub struct Requirements {
    /// The value of `ansible_python_interpreter`, unless that asks for a search.
    interpreter: Option<String>,
    needs_python: bool,
    program_of_its_system: Option<&'static str>,
}

impl Fallback {
    pub fn is_of_another_system(&self) -> bool {
        self.program_of_its_system().is_some()
    }

    fn program_of_its_system(&self) -> Option<&'static str> {
        let found = OF_OTHER_SYSTEMS.iter().find(|(start, _)| self.short_name().starts_with(start));
        found.map(|(_, program)| *program)
    }

    /// `renderer` is that of the host on which the module runs.
    pub fn requirements(&self, renderer: &Renderer) -> Result<Requirements, RenderError> {
        let named = match renderer.variable("ansible_python_interpreter") {
            Err(RenderError::Unknown(_)) => None,
            named => named?.and_then(|(value, _)| Some(value.as_str()?.to_owned())),
        };
        let is_another_language = self.own_source().is_some_and(|source| {
            let first = source.split(|byte| *byte == b'\n').next().unwrap_or_default();
            source.starts_with(b"\x7fELF")
                || first.starts_with(b"#!") && memchr::memmem::find(first, b"python").is_none()
        });
        Ok(Requirements {
            interpreter: named.filter(|it| !it.is_empty() && !it.starts_with("auto")),
            needs_python: !is_another_language,
            program_of_its_system: self.program_of_its_system(),
        })
    }
}

impl Requirements {
    /// A plan sends this too, so it does not start an interpreter that the playbook has named.
    pub fn query(&self) -> Script {
        let program = self.program_of_its_system.unwrap_or("sh");
        let python = match &self.interpreter {
            Some(named) => {
                let path = named.split_whitespace().next().unwrap_or_default();
                sh!("python=$(command -v -- ", path, ") && [ -x \"$python\" ]")
            }
            None => sh! {
                "for python in ", Script::words(PYTHONS), "; do\n",
                "python=$(command -v \"$python\") && echo \"$python\" && exec \"$python\" -V 2>&1\n",
                "done",
            },
        };
        sh!("command -v ", program, " >/dev/null && echo same || echo other\n", python)
    }

    pub fn is_for_another_system(reply: &Reply) -> bool {
        reply.stdout.starts_with(b"other")
    }

    /// Returns the interpreter, or what the host lacks.
    pub fn interpreter(&self, reply: &Reply) -> Result<String, String> {
        let text = reply.text();
        let mut lines = text.lines().skip(1);
        match (&self.interpreter, reply.succeeded()) {
            _ if !self.needs_python => Ok("python3".into()),
            (Some(named), true) => Ok(named.clone()),
            (Some(named), false) => {
                Err(format!("no {named}, which is its `ansible_python_interpreter`"))
            }
            (None, false) => Err("no Python".into()),
            (None, true) => {
                let path = lines.next().unwrap_or_default();
                let version = lines.next().unwrap_or_default().trim_start_matches("Python ");
                let numbers: Vec<u32> =
                    version.split('.').map_while(|it| it.parse().ok()).collect();
                match OLDEST_PYTHON.get().filter(|it| numbers.len() > 1 && numbers[..] < it[..]) {
                    Some([major, minor]) => Err(format!(
                        "Python {version}, where Ansible needs {major}.{minor} or later"
                    )),
                    None => Ok(path.to_owned()),
                }
            }
        }
    }
}

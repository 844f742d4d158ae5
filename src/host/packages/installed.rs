//! One listing of a package database, which answers for every name that any task asks about.

use std::sync::Arc;

use super::{Format, Spec};
use crate::host::{Halt, Observation, Probe, Request, View};
use crate::remote::Script;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Package {
    pub name: String,
    pub architecture: String,
    pub version: String,
    pub provides: Vec<String>,
    /// Whether dpkg holds the package at this version.
    pub is_held: bool,
    pub(super) status: Status,
}

impl Package {
    /// Whether an earlier step of the plan installs the package, so that little more than its name
    /// is known.
    pub fn is_planned(&self) -> bool {
        self.architecture.is_empty()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    #[default]
    Installed,
    /// Removed, except for its configuration files.
    Leftovers,
    /// dpkg was interrupted while it worked on this package.
    Unfinished,
}

#[derive(Debug, Clone, Default)]
pub struct Installed {
    packages: Vec<Package>,
    /// Whether dpkg has journal entries that it never applied.
    pub was_interrupted: bool,
}

impl Installed {
    /// Returns the packages that are ready for use.
    pub fn usable(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.status == Status::Installed)
    }

    /// Returns the package with that name and version, or else one that provides the name.
    pub fn satisfying(&self, spec: &Spec) -> Option<&Package> {
        let own = self.usable().find(|package| spec.is(package));
        own.or_else(|| self.usable().find(|package| spec.is_provided_by(package)))
    }

    /// Returns what removing `spec` would remove. A purge also removes what an earlier removal
    /// left.
    pub fn removable<'a>(
        &'a self,
        spec: &'a Spec,
        purge: bool,
    ) -> impl Iterator<Item = &'a Package> {
        (self.packages.iter()).filter(move |package| {
            spec.is(package) && (purge || package.status != Status::Leftovers)
        })
    }

    /// Whether the package is in the database in any state, even if only its settings are left.
    pub fn knows(&self, name: &str) -> bool {
        self.packages.iter().any(|package| package.name == name)
    }

    /// Whether more than the package's settings are installed, even if dpkg has not finished with
    /// it.
    pub fn has_files(&self, name: &str) -> bool {
        self.packages.iter().any(|one| one.name == name && one.status != Status::Leftovers)
    }

    pub fn needs_repair(&self) -> bool {
        self.was_interrupted || self.packages.iter().any(|one| one.status == Status::Unfinished)
    }

    pub(super) fn repair(&mut self) {
        self.was_interrupted = false;
        let unfinished = self.packages.iter_mut().filter(|one| one.status == Status::Unfinished);
        unfinished.for_each(|package| package.status = Status::Installed);
    }

    pub(super) fn add(&mut self, spec: &Spec) {
        self.packages.retain(|package| !spec.names(package));
        let (name, version) = (spec.name.clone(), spec.version().to_owned());
        self.packages.push(Package { name, version, ..Package::default() });
    }

    pub(super) fn remove(&mut self, format: Format, words: &[String]) {
        for spec in words.iter().filter_map(|word| Spec::parse(format, word).ok()) {
            self.packages.retain(|package| !spec.is(package));
        }
    }

    pub(super) fn hold(&mut self, names: &[String], is_held: bool) {
        let named = self.packages.iter_mut().filter(|package| names.contains(&package.name));
        named.for_each(|package| package.is_held = is_held);
    }
}

impl View<'_> {
    pub fn packages(&self, format: Format) -> Result<&Installed, Halt> {
        match self.observation(Probe::Packages(format))? {
            Observation::Packages(installed) => Ok(installed),
            _ => Err(Halt::Unobserved),
        }
    }
}

const LIST_DEBS: &str = r#"for entry in /var/lib/dpkg/updates/[0-9]*; do [ -e "$entry" ] && echo interrupted; done
exec dpkg-query -W -f '${Package}\t${Architecture}\t${Version}\t${Status}\t${Provides}\n'"#;

/// As root, rpm writes lock and index files even for a query, so it is first run as `nobody`.
/// Library and kernel symbols are dropped, since they are most of what RPMs provide and no one
/// installs by them.
const LIST_RPMS: &str = r#"list() { "$@" rpm -qa --nodigest --nosignature --qf '%{NAME}\t%{ARCH}\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\tinstall ok installed\t\n[+%{PROVIDENAME}\n]'; }
all=$(list chroot --userspec=65534:65534 / 2>/dev/null) && [ -n "$all" ] || {
database=$(rpm --eval '%{_dbpath}') || exit
set -- "$database"/*; [ -e "$1" ] || [ ! -r "$database" ] || exit 0
all=$(list) || exit; }
printf '%s\n' "$all" | sed -e '/^+kernel(/d' -e '/^+ksym(/d' -e '/^+.*\.so[.(]/d'"#;

pub fn request(format: Format) -> Request {
    let script = Script::from_code(if format == Format::Deb { LIST_DEBS } else { LIST_RPMS });
    Request::new(script, move |reply| {
        let observation = if reply.succeeded() {
            Observation::Packages(Arc::new(parse(&reply.text())))
        } else {
            Observation::Failed(format!("cannot list the packages: {}", reply.error_text().trim()))
        };
        vec![(Probe::Packages(format), observation)]
    })
}

fn parse(listing: &str) -> Installed {
    let mut installed = Installed::default();
    for line in listing.lines() {
        match (line.strip_prefix('+'), installed.packages.last_mut()) {
            (Some(provided), Some(package)) => package.provides.push(provided.to_owned()),
            _ if line == "interrupted" => installed.was_interrupted = true,
            _ => installed.packages.extend(parse_package(line)),
        }
    }
    installed
}

fn parse_package(line: &str) -> Option<Package> {
    let [name, architecture, version, state, provides] =
        line.split('\t').collect::<Vec<_>>().try_into().ok()?;
    let status = match state.split_once(' ')?.1 {
        "ok installed" => Status::Installed,
        "ok config-files" => Status::Leftovers,
        "ok not-installed" => return None,
        _ => Status::Unfinished,
    };
    let provides = provides.split(',').filter_map(|one| one.split_whitespace().next());
    Some(Package {
        name: name.into(),
        architecture: architecture.into(),
        version: version.into(),
        provides: provides.map(str::to_owned).collect(),
        is_held: state.starts_with("hold "),
        status,
    })
}

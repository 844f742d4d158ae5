//! A package as a task names it, and the installed packages that match it.

use std::cmp::Ordering;

use super::{Format, Package, version};

#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    /// The argument for the package manager.
    pub text: String,
    pub name: String,
    wanted: Wanted,
    format: Format,
}

#[derive(Debug, Clone, PartialEq)]
enum Wanted {
    Any,
    /// The version may contain `*`.
    Exactly(String),
    AtLeast(String),
}

impl Spec {
    pub fn parse(format: Format, given: &str) -> Result<Self, String> {
        let (name, wanted) = match (given.split_once(">="), given.split_once('=')) {
            (Some((name, least)), _) => (name.trim(), Wanted::AtLeast(least.trim().into())),
            (_, Some((name, exact))) => (name.trim(), Wanted::Exactly(exact.trim().into())),
            _ if format == Format::Rpm => split_rpm(given),
            _ => (given, Wanted::Any),
        };
        let is_word = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '*')
                && !text.ends_with('-')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:~^*()".contains(c))
        };
        let text = match (&wanted, format) {
            (Wanted::Exactly(version) | Wanted::AtLeast(version), _) if !is_word(version) => None,
            (Wanted::Exactly(version), Format::Deb) => Some(format!("{name}={version}")),
            (Wanted::Exactly(version), Format::Rpm) => Some(format!("{name}-{version}")),
            (Wanted::AtLeast(version), Format::Rpm) => Some(format!("{name} >= {version}")),
            // apt installs its candidate, which is checked afterwards.
            (Wanted::AtLeast(_) | Wanted::Any, _) => Some(name.to_owned()),
        };
        let text = text.filter(|_| is_word(name));
        let text = text.ok_or_else(|| format!("`{given}` is not a valid package name"))?;
        Ok(Self { text, name: name.to_owned(), wanted, format })
    }

    /// Creates the spec for the package in a local file.
    pub fn of_file(format: Format, path: &str, name: &str, version: &str) -> Self {
        let wanted = Wanted::Exactly(version.to_owned());
        Self { text: path.to_owned(), name: name.to_owned(), wanted, format }
    }

    pub fn names_one_version(&self) -> bool {
        matches!(self.wanted, Wanted::Exactly(_))
    }

    /// Returns the version that a plan assumes once this is installed.
    pub fn version(&self) -> &str {
        match &self.wanted {
            Wanted::Any => "",
            Wanted::Exactly(version) | Wanted::AtLeast(version) => version,
        }
    }

    /// Whether this is the package's own name, whatever its version.
    pub fn names(&self, package: &Package) -> bool {
        glob(&self.name, &package.name)
            || self.name == format!("{}{}", package.name, self.architecture_suffix(package))
    }

    fn architecture_suffix(&self, package: &Package) -> String {
        let separator = if self.format == Format::Deb { ':' } else { '.' };
        format!("{separator}{}", package.architecture)
    }

    /// Returns the argument that removes this package and no other with the same name. Several
    /// architectures can be installed side by side, and with RPM several versions.
    pub fn word_to_remove(&self, package: &Package) -> String {
        let mut word = package.name.clone();
        if self.text == word || package.is_planned() {
            return word;
        }
        if self.format == Format::Rpm && self.wanted != Wanted::Any {
            word = format!("{word}-{}", package.version);
        }
        let suffix = self.architecture_suffix(package);
        if self.name.ends_with(&suffix) || self.text.ends_with(&suffix) {
            word += &suffix;
        }
        word
    }

    pub fn is(&self, package: &Package) -> bool {
        // An RPM's own name may end in what looks like a version.
        let is_its_name = self.format == Format::Rpm && self.text == package.name;
        is_its_name || (self.names(package) && self.accepts(package))
    }

    pub fn is_provided_by(&self, package: &Package) -> bool {
        self.wanted == Wanted::Any && package.provides.contains(&self.name)
    }

    /// Whether installing this would downgrade the package.
    pub fn downgrades(&self, package: &Package) -> bool {
        let Wanted::Exactly(wanted) = &self.wanted else { return false };
        let fixed_part = wanted.split('*').next().unwrap_or_default().trim_end_matches('-');
        self.names(package)
            && !self.accepts(package)
            && !fixed_part.is_empty()
            && version::compare(self.format, &package.version, fixed_part) == Ordering::Greater
    }

    fn accepts(&self, package: &Package) -> bool {
        let had = package.version.as_str();
        match (&self.wanted, self.format) {
            (Wanted::Any, _) => true,
            (Wanted::AtLeast(least), _) => version::compare(self.format, had, least).is_ge(),
            (Wanted::Exactly(wanted), Format::Deb) => glob(wanted, had),
            (Wanted::Exactly(wanted), Format::Rpm) => {
                let without_epoch = had.split_once(':').map_or(had, |(_, rest)| rest);
                [had, without_epoch].iter().any(|had| {
                    let without_release = had.rsplit_once('-').map_or(*had, |(rest, _)| rest);
                    let with_architecture = format!("{had}.{}", package.architecture);
                    [had, without_release, &with_architecture].iter().any(|had| glob(wanted, had))
                })
            }
        }
    }
}

/// `name-1.2-3` has a version; `java-1.8.0-openjdk` has none.
fn split_rpm(given: &str) -> (&str, Wanted) {
    fn shorten(text: &str) -> Option<&str> {
        let (rest, last) = text.rsplit_once('-')?;
        last.starts_with(|c: char| c.is_ascii_digit() || c == '*').then_some(rest)
    }
    let name = shorten(given).map(|rest| shorten(rest).unwrap_or(rest));
    match name.and_then(|name| Some((name, given.get(name.len() + 1..)?))) {
        Some((name, version)) if !version.starts_with('*') => {
            (name, Wanted::Exactly(version.to_owned()))
        }
        _ => (given, Wanted::Any),
    }
}

/// Only `*` is special.
fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    let skip_to = |rest, piece| str::split_once(rest, piece).map(|(_, after)| after);
    between.and_then(|between| middle.split('*').try_fold(between, skip_to)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package(name: &str, version: &str) -> Package {
        let (name, version) = (name.into(), version.into());
        Package { name, version, architecture: "x86_64".into(), ..Package::default() }
    }

    #[test]
    fn an_rpm_answers_to_each_of_its_spellings() {
        let docker = package("docker", "2:1.13.1-75.el7");
        let is = |text| Spec::parse(Format::Rpm, text).unwrap().is(&docker);
        let own = ["docker", "docker.x86_64", "docker-1.13.1", "docker-2:1.13.1-75.el7", "dock*"];
        assert!(own.into_iter().chain(["docker-1.13*", "docker >= 1.9", "docker=1.13.1"]).all(is));
        assert!(!["docker-1.13", "docker-ce", "docker-*", "docker >= 18"].into_iter().any(is));
        assert_eq!(split_rpm("java-1.8.0-openjdk").0, "java-1.8.0-openjdk");
    }

    #[test]
    fn a_revision_may_be_left_open_but_a_longer_number_is_another_version() {
        let spec = Spec::parse(Format::Deb, "kubelet=1.34.3-*").unwrap();
        assert!(spec.is(&package("kubelet", "1.34.3-1.1")));
        assert!(spec.downgrades(&package("kubelet", "1.34.30-1.1")));
        assert!(!spec.downgrades(&package("kubelet", "1.34.2-1.1")));
    }

    #[test]
    fn an_older_deb_does_not_meet_a_least_version() {
        let spec = Spec::parse(Format::Deb, "tree>=2").unwrap();
        assert!(spec.is(&package("tree", "2.1-1")) && !spec.is(&package("tree", "1.8-1")));
    }

    #[test]
    fn an_option_or_a_pattern_is_not_a_package_name() {
        for text in ["-y", "tree-", "a b", "", "tree=", "?essential", "@core", "a<=1"] {
            assert!(Spec::parse(Format::Deb, text).is_err(), "{text}");
        }
    }
}

//! The queries about packages that the listing cannot answer.

use super::{Format, Options, Spec, apt, yum};
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};
use crate::sh;

type Pending = Vec<(String, Option<String>)>;

/// Debian can have rpm and Red Hat can have dpkg, so the distribution's name is checked before its
/// programs.
pub fn format_query() -> crate::remote::Script {
    sh!(
        "[ ! -r /etc/os-release ] || . /etc/os-release\n",
        "case \"$ID $ID_LIKE\" in *debian*|*ubuntu*) echo deb;; *rhel*|*fedora*|*centos*) echo rpm;;\n",
        "*) if command -v dnf || command -v yum; then echo rpm; ",
        "elif command -v apt-get; then echo deb; fi;; esac"
    )
}

impl View<'_> {
    pub fn package_format(&self) -> Result<Format, Halt> {
        match self.query(format_query())?.text().lines().last() {
            Some("deb") => Ok(Format::Deb),
            Some("rpm") => Ok(Format::Rpm),
            _ => Err(Halt::Refuse("this host does not have apt, dnf or yum".into())),
        }
    }

    /// Whether the lists should be fetched before they are trusted to name the newest versions.
    pub fn package_lists_are_stale(
        &self,
        format: Format,
        max_age: Option<u32>,
    ) -> Result<bool, Halt> {
        match format {
            Format::Deb => Ok(self.query(apt::lists_are_stale(max_age))?.succeeded()),
            Format::Rpm => Ok(true),
        }
    }

    /// Returns those of `specs` for which the current lists have a newer version.
    pub fn upgradable(
        &self,
        format: Format,
        specs: &[Spec],
        options: &Options,
    ) -> Result<Vec<Spec>, Halt> {
        let script = if format == Format::Deb { apt::upgrades } else { yum::upgrades };
        let (reply, installed) = (self.query(script(specs, options))?, self.packages(format)?);
        if !reply.succeeded() {
            let stderr = reply.error_text();
            return Err(Halt::Fail(format!("cannot look for upgrades: {}", stderr.trim())));
        }
        let names = reply.text();
        let is_listed = |spec: &&Spec| {
            installed.satisfying(spec).is_some_and(|one| {
                names.lines().any(|line| line.split(' ').next() == Some(&one.name))
            })
        };
        Ok(specs.iter().filter(is_listed).cloned().collect())
    }

    /// Returns the name and version of everything that installing these would install, if that can
    /// be known without a write. It can be with apt's lists, if they are fresh and no planned step
    /// may change them.
    pub fn on_offer(
        &self,
        format: Format,
        specs: &[Spec],
        options: &Options,
    ) -> Result<Vec<(String, String)>, Halt> {
        if self.state.offers_may_change
            || self.package_lists_are_stale(format, options.max_cache_age)?
        {
            return Ok(Vec::new());
        }
        let offers = self.query(apt::upgrades(specs, options))?.text();
        let offers = offers.lines().filter_map(|line| line.split_once(' '));
        Ok(offers.map(|(name, version)| (name.to_owned(), version.to_owned())).collect())
    }

    /// Returns each package that an upgrade of everything changes, with its new version. That is
    /// empty for an RPM, and `None` for a package that is removed. A plan may not be able to tell.
    pub fn pending_upgrades(
        &self,
        format: Format,
        is_full: bool,
        options: &Options,
    ) -> Result<Option<Pending>, Halt> {
        if self.state.offers_may_change {
            return Ok(None);
        }
        let installed = self.packages(format);
        let reply = self.query(match format {
            Format::Deb => apt::simulation(apt::upgrade_verb(is_full), options),
            Format::Rpm => yum::upgrades(&[], options),
        })?;
        if !reply.succeeded() {
            let stderr = reply.error_text();
            return Err(Halt::Fail(format!("cannot look for upgrades: {}", stderr.trim())));
        }
        let installed = installed?;
        let change = |line: &str| match (format, line.split_once(' ')) {
            (Format::Rpm, _) => {
                installed.knows(line).then(|| (line.to_owned(), Some(String::new())))
            }
            (_, Some((name, version))) => Some((name.to_owned(), Some(version.to_owned()))),
            (_, None) => Some((line.to_owned(), None)),
        };
        Ok(Some(reply.text().lines().filter_map(change).collect()))
    }

    /// Returns the dependencies that nothing needs once `removed` are gone, if that can be known.
    /// dnf writes its logs and cache even for a question, so a plan does not ask it.
    pub fn unneeded_packages(
        &self,
        format: Format,
        removed: &[String],
        options: &Options,
    ) -> Result<Option<Vec<String>>, Halt> {
        if self.may_gain_software() || format == Format::Rpm && !self.round.may_download() {
            return Ok(None);
        }
        let installed = self.packages(format);
        let reply = self.query(match format {
            Format::Deb => {
                apt::simulation(sh!("autoremove ", crate::remote::Script::words(removed)), options)
            }
            Format::Rpm => yum::unneeded(options),
        })?;
        let (installed, text) = (installed?, reply.text());
        let is_unneeded = |name: &&str| {
            !removed.iter().any(|it| it == name)
                && installed.knows(name.split(':').next().unwrap_or(name))
        };
        Ok(reply.succeeded().then(|| text.lines().filter(is_unneeded).map(Into::into).collect()))
    }

    /// Returns the package in a package file on the host.
    pub fn package_in_file(&self, format: Format, path: &RemotePath) -> Result<Spec, Halt> {
        let (found, file) = (self.find(path, Follow::Yes)?, self.expand(path)?);
        let is_only_planned = match &found.entry {
            Some(entry) => self.round.planning && entry.measured.is_none(),
            None if self.may_gain_files() => true,
            None => return Err(Halt::Fail(format!("{path} does not exist on the host"))),
        };
        if is_only_planned {
            return Ok(Spec::of_file(format, &file, &file, ""));
        }
        let reply = self.query(match format {
            Format::Deb => sh!("dpkg-deb -W --showformat '${Package} ${Version}' ", file),
            // With no database named, rpm would open the real one to read its keys, and would write
            // to it.
            Format::Rpm => sh! {
                "rpm -qp --nosignature --noglob --dbpath /dev/null ",
                "--qf '%{NAME} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}' ", file,
            },
        })?;
        match reply.text().split_once(' ').filter(|_| reply.succeeded()) {
            Some((name, version)) => Ok(Spec::of_file(format, &file, name, version)),
            None => Err(Halt::Fail(format!(
                "{path} is not a valid package: {}",
                reply.error_text().trim()
            ))),
        }
    }
}

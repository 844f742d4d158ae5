//! `apt_source` makes apt use one repository with its key, whatever the host lists already.
//!
//! It never leaves `apt-get update` failing: apt tries the source and the key before either is
//! written, and no two entries of the repository are left to disagree.

use super::key_file::KeyFile;
use super::renewal;
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::Guarded;
use crate::host::packages::sources::{Entry, FOLDER, MAIN_FILE, SourceFile};
use crate::host::packages::{Keyring, Rejection};
use crate::host::{Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Names, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const APT_SOURCE: Module = Module {
    names: &["apt_source"],
    about: "Make apt use a repository and its key, whatever entries the host has for it",
    params: &[
        Param::required(&["filename"], Type::Line)
            .about("The name in `sources.list.d`, without `.list`. The whole file is replaced."),
        Param::required(&["url"], Type::Line).checked(formats::urls).about("The repository."),
        Param::optional(&["suite"], Type::Line)
            .by_default("`/`")
            .about("What follows the URL in apt's line, such as `bookworm stable`."),
        Param::required(&["key_url"], Type::Line).checked(formats::urls).about(
            "Its signing key, as for `apt_keyring`. An empty string trusts the repository with no \
             signature.",
        ),
        Param::optional(&["keyring"], Type::Path).about("The file for that key."),
        Param::optional(&["mode"], Type::Mode)
            .about("The mode of the source's file. With a secret, the default is `0600`."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::all_but(&["key_url"]).only_in_diff(Names::Only(&["url", "suite"])),
    build,
};

struct Source {
    path: RemotePath,
    line: String,
    entry: Entry,
    key: Option<KeyFile>,
    writer: Writer,
}

fn build(args: &Args<'_>) -> Built {
    let path =
        super::file_in(&RemotePath::fixed(FOLDER), args.need("filename", Args::text)?, "list");
    let is_signed = !args.need("key_url", Args::text)?.is_empty();
    let key = is_signed.then(|| KeyFile::from_args(args, "keyring", "key_url")).transpose()?;
    let trust = key.as_ref().map_or("trusted=yes".into(), |key| format!("signed-by={}", key.path));
    let (url, suite) = (args.need("url", Args::text)?, args.text("suite").unwrap_or("/"));
    let line = format!("deb [{trust}] {url} {suite}\n");
    let entry = Entry::parse(&line).ok_or_else(|| {
        args.error("suite", "apt could not read a source with this `url` and `suite`")
            .hint("write `/` for a flat repository, or a suite and its components")
    })?;
    let mut writer = Writer::from_args(args)?.with_parents();
    if args.value("mode").is_none() && super::is_secret(args, &line) {
        writer.wanted = writer.wanted.with_mode(0o600);
    }
    let path = path.map_err(|why| args.error("filename", why))?;
    Work::on_host(Source { path, line, entry, key, writer })
}

impl Resource for Source {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let files = host.apt_sources();
        let own_key = self.key.as_ref().map(|key| host.read(&key.path)).transpose();
        let (files, _) = (files?, own_key?);
        let others: Vec<_> = files.iter().filter(|file| file.path != self.path).collect();
        let adopted = self.adoptable(host, &others)?;
        let entry = adopted.map_or(&self.entry, |(_, entry)| entry);
        let key = (self.key.clone())
            .map(|key| KeyFile { path: entry.keyring().unwrap_or(key.path), ..key });

        let mut changes = Changes::default();
        let keyring = key.as_ref().map(|key| key.update(host, &mut changes)).transpose()?.flatten();
        let kept_key = key.as_ref().map(|key| &key.path).filter(|_| changes.is_empty());
        let reason = match adopted {
            Some((file, _)) => {
                changes.remove(&host.find(&self.path, Follow::No)?);
                format!("{} lists the repository already", file.path)
            }
            None => {
                // These come first, so that a run which is cut short leaves no conflict.
                for file in others {
                    turn_off_conflicts(host, &mut changes, file, &self.entry)?;
                }
                self.writer.put_into(&mut changes, host, &self.path, self.line.clone().into())?;
                format!("{} is up to date", self.path)
            }
        };
        // The host's own entry with a key of its own is the host's business.
        if host.round.may_download() && (adopted.is_none() || key.is_some()) {
            let file = adopted.map_or(&self.path, |(file, _)| &file.path);
            check(host, entry, keyring.as_ref())
                .map_err(|halt| with_files(halt, file, kept_key))?;
        }
        let decision = changes.decide(reason);
        let warnings =
            decision.warnings.into_iter().chain(keyring.as_ref().and_then(renewal::expiry));
        Ok(Decision { warnings: warnings.collect(), is_message: adopted.is_some(), ..decision })
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut changes = Changes::default();
        if let Some(key) = &self.key {
            key.download(host, &mut changes, None)?;
        }
        self.writer.put_into(&mut changes, host, &self.path, self.line.clone().into())?;
        let address = self.entry.address();
        let is_unlisted = sh! {
            "for file in ", MAIN_FILE, " ", FOLDER, "/*.list ", FOLDER, "/*.sources; do\n",
            "[ \"$file\" = ", self.path.as_str(), " ] || ! grep -sv '^ *#' \"$file\" | grep -qF -e ",
            address, " || exit\ndone",
        };
        let finding = format!(
            "a file in /etc/apt lists {address} already, and apt would refuse a second entry; remove it"
        );
        let scripted = vec![Guarded::check(sh!("(", is_unlisted, ")"), finding)];
        Ok(Decision { scripted, ..changes.decide("") })
    }
}

impl Source {
    /// Returns the entry of another file that can serve in place of ours. Using it is safer than
    /// turning it off, because whatever wrote it may write it again.
    fn adoptable<'a>(
        &self,
        host: &View<'_>,
        others: &[&'a SourceFile],
    ) -> Result<Option<(&'a SourceFile, &'a Entry)>, Halt> {
        let entries = || others.iter().flat_map(|file| file.entries.iter().map(|it| (*file, it)));
        let Some((file, entry)) = entries().find(|(_, it)| it.covers(&self.entry)) else {
            return Ok(None);
        };
        let has_usable_key = match (&self.key, entry.keyring()) {
            (None, _) => true,
            (Some(_), Some(path)) if entry.requires_a_signature() => {
                host.read(&path)?.1.as_deref().and_then(Keyring::parse).is_some()
            }
            (Some(_), _) => false,
        };
        let is_disputed = entries().any(|(_, other)| other.conflicts_with(entry));
        Ok((has_usable_key && !is_disputed).then_some((file, entry)))
    }
}

fn turn_off_conflicts(
    host: &View<'_>,
    changes: &mut Changes,
    file: &SourceFile,
    ours: &Entry,
) -> Result<(), Halt> {
    let conflicts = |entry: &Entry| entry.conflicts_with(ours);
    if !file.entries.iter().any(conflicts) {
        return Ok(());
    }
    let text = file.without(conflicts).ok_or_else(|| {
        Halt::Refuse(format!(
            "{} lists this repository with another keyring or other options, in one stanza with \
             other repositories. apt would refuse a second entry, so take it out of that stanza",
            file.path
        ))
    })?;
    super::rewrite(host, changes, &file.path, text)
}

/// Fails if this source would make `apt-get update` fail.
pub(super) fn check(host: &View<'_>, entry: &Entry, key: Option<&Keyring>) -> Result<(), Halt> {
    let Some(said) = host.apt_objection(entry, key)? else { return Ok(()) };
    let reason = match (Rejection::shown_by(&said), key.and_then(renewal::no_newer_copy)) {
        (Some(Rejection::ExpiredKey), Some(expiry)) => expiry,
        (Some(rejection), _) => rejection.reason().to_owned(),
        (None, _) => "it would fail every `apt-get update`".to_owned(),
    };
    Err(Halt::Fail(format!("apt refuses the repository, so nothing was written: {reason}\n{said}")))
}

fn with_files(halt: Halt, source: &RemotePath, kept_key: Option<&RemotePath>) -> Halt {
    match (halt, kept_key) {
        (Halt::Fail(why), Some(key)) => Halt::Fail(format!(
            "{why}\n{source} uses the keyring {key}, which was on the host already. To trust the \
             key at the key's URL instead, delete that keyring."
        )),
        (halt, _) => halt,
    }
}

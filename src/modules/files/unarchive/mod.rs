//! `unarchive` extracts a tar or zip archive into a directory.

mod members;
mod on_host;

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use self::members::{Member, Shape};
use self::on_host::{Options, Origin};
use super::changes::wrong_kind;
use super::copy::at_src;
use super::{Changes, Wanted};
use crate::host::files::{
    Archive, Compression, Content, Differences, Download, Extract, Follow, Kind, RemotePath,
};
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Built, Decision, Diff, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

use crate::sh;

pub const UNARCHIVE: Module = Module {
    names: &["unarchive"],
    about: "Unpack an archive on the host",
    params: with_owners![
        Param::required(&["src"], Type::Line)
            .naming(FileParam::Files)
            .about("A tar archive, plain or compressed, or a zip file."),
        Param::required(&["dest"], Type::Path).about("A directory that exists."),
        Param::optional(&["remote_src"], Type::Bool)
            .by_default("`false`")
            .about("`src` is a path on the host, or a URL that the host downloads."),
        Param::optional(&["copy"], Type::Bool).about("The opposite of `remote_src`."),
        Param::optional(&["creates"], Type::Path).about("Unpack only if this path is missing."),
        Param::optional(&["include"], Type::List).about("Unpack only these members."),
        Param::optional(&["exclude"], Type::List).about("Patterns of members to leave out."),
        Param::optional(&["keep_newer"], Type::Bool)
            .by_default("`false`")
            .about("Keep a file that is newer than the archive's."),
        Param::optional(&["list_files"], Type::Bool)
            .by_default("`false`")
            .about("Register the members' names as `files`."),
        Param::optional(&["extra_opts"], Type::List).about("Options for `tar` or `unzip`."),
        Param::DECRYPT,
        Param::optional(&["io_buffer_size"], Type::Int).about("It has no effect."),
        Param::optional(&["validate_certs"], Type::Bool)
            .by_default("`true`")
            .about("Check the certificate for a URL."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["src", "dest"]),
    build,
};

const TAR_ENDINGS: [&str; 11] =
    [".tar", ".gz", ".tgz", ".bz2", ".tbz", ".tbz2", ".xz", ".txz", ".zst", ".tzst", ".lzma"];

struct Unarchive {
    /// As it may be shown.
    src: String,
    source: Source,
    dest: RemotePath,
    creates: Option<RemotePath>,
    options: Options,
    wanted: Wanted,
    /// Whether only the apply's own script can tell if the archive is unpacked already.
    is_opaque: bool,
    /// Whether `tar` alone does all the work.
    is_plain: bool,
}

enum Source {
    /// The members are read only if the plan compares them.
    Local(Content, Compression, Arc<[Member]>),
    OnHost(RemotePath),
    Url(Download),
}

fn options(args: &Args<'_>, wanted: &Wanted) -> Options {
    let list = |name| args.list(name).unwrap_or_default();
    Options {
        extra: list("extra_opts"),
        include: list("include"),
        exclude: list("exclude"),
        keeps_newer: args.flag("keep_newer") == Some(true),
        mode: args.string("mode"),
        owner: wanted.owner.clone(),
        group: wanted.group.clone(),
        lists_files: args.flag("list_files") == Some(true),
    }
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["remote_src", "copy"])?;
    let (mut src, creates) = (args.need("src", Args::string)?, args.path("creates"));
    let wanted = Wanted::from_args(args)?;
    let options = options(args, &wanted);
    if options.include.iter().chain(&options.exclude).any(|name| name.starts_with('-')) {
        let name = if options.include.is_empty() { "exclude" } else { "include" };
        return Err(args.error(name, "the name of a member cannot start with `-`").into());
    }
    if !options.include.is_empty() && !options.exclude.is_empty() {
        args.at_most_one(&["include", "exclude"])?;
    }
    // Until the host has the file, only its name can tell that `tar` is enough.
    let mut may_be_zip = !TAR_ENDINGS.iter().any(|ending| src.ends_with(ending));
    let (source, can_compare) = if args.flag("remote_src").or(args.flag("copy").map(|it| !it))
        != Some(true)
    {
        let content = args.content(&src).map_err(|error| at_src(args, error))?;
        let unreadable = |error| args.error("src", format!("cannot read this archive: {error}"));
        let compression = Compression::of(&content).map_err(unreadable)?;
        let mut start = Vec::new();
        content.open().and_then(|it| it.take(4).read_to_end(&mut start)).map_err(unreadable)?;
        may_be_zip = start == b"PK\x03\x04";
        let can_read = matches!(compression, Compression::None | Compression::Gzip)
            && (!may_be_zip || options.extra.is_empty())
            && !options.lists_files;
        let strip = stripped(&options.for_tar()).filter(|_| can_read);
        let members = strip
            .filter(|_| creates.is_none())
            .map(|strip| members::of(&content, compression, strip, may_be_zip));
        let (members, can_compare) = match members {
            None => (Arc::default(), strip.is_some()),
            Some(Ok(members)) => (members, true),
            // `unzip` knows more methods of compression.
            Some(Err(_)) if may_be_zip => (Arc::default(), false),
            Some(Err(error)) => {
                let hint = "set `creates`, so that only the host has to read it";
                return Err(unreadable(error).hint(hint).into());
            }
        };
        (Source::Local(content, compression, members), can_compare)
    } else if super::get_url::has_known_scheme(&src) {
        let checks_certificate = args.flag("validate_certs") != Some(false);
        let download = Download { checks_certificate, ..Download::of(&src) };
        src = download.public_url();
        (Source::Url(download), false)
    } else {
        // A plan passes the options to `tar --compare`, where some would run programs or write
        // files.
        let others = options.extra.iter().filter(|option| !option.starts_with("--exclude="));
        let is_harmless = stripped(&others.cloned().collect::<Vec<_>>()).is_some();
        let path = RemotePath::parse(&src).map_err(|why| args.error("src", why))?;
        (Source::OnHost(path), is_harmless && !options.keeps_newer)
    };
    let is_opaque = !can_compare && creates.is_none();
    let has_more = may_be_zip || options.has_attributes() || options.lists_files;
    let is_plain = !has_more && !is_opaque;
    let dest = args.need("dest", Args::path)?;
    Work::on_host(Unarchive { src, source, dest, creates, options, wanted, is_opaque, is_plain })
}

/// Returns how many leading components `tar` strips from each name, or `None` if a plan cannot tell
/// what the options do.
fn stripped(options: &[String]) -> Option<usize> {
    let (mut count, mut options) = (0, options.iter().filter(|it| *it != "--no-same-owner"));
    while let Some(option) = options.next() {
        count = match option.split_once('=') {
            Some(("--strip-components" | "--strip", count)) => count.parse().ok()?,
            None if option == "--strip-components" => options.next()?.parse().ok()?,
            _ => return None,
        };
    }
    Some(count)
}

impl Resource for Unarchive {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        Ok(self.unpack(host)?.result("dest", self.dest.as_str()))
    }
}

impl Unarchive {
    fn unpack(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let dest = host.find(&self.dest, Follow::Yes);
        if let Some(reason) = super::reason_to_skip(host, &self.creates, &None)? {
            return Ok(Decision { is_skipped: true, ..Decision::unchanged(reason) });
        }
        let dest = dest?;
        let has_dest = dest.kind() == Some(&Kind::Directory);
        if !has_dest && (dest.entry.is_some() || !host.may_gain_files()) {
            return Err(wrong_kind(&dest, "a directory"));
        }
        // This fails for an owner who does not exist, before anything is unpacked.
        self.wanted.resolve(host, &dest, &Kind::Directory)?;
        let summary = |is_opaque| {
            let caveat = if is_opaque { ", over any of its files that differ" } else { "" };
            format!("unpack {} into {}{caveat}", self.src, self.dest)
        };
        let scripted = |origin: Origin<'_>, is_opaque| {
            self.options.action(&summary(is_opaque), origin, &dest.path, is_opaque)
        };
        let (archive, archive_exists) = match &self.source {
            Source::Url(download) => {
                let action = scripted(Origin::Url(download), self.is_opaque);
                return Ok(Decision::change(summary(self.is_opaque), vec![action]));
            }
            Source::Local(content, compression, _) => {
                (Archive::Sent(content.clone(), *compression), true)
            }
            Source::OnHost(path) => {
                let found = host.find(path, Follow::Yes)?;
                let archive_exists = found.kind() == Some(&Kind::File);
                if !archive_exists && (found.entry.is_some() || !host.may_gain_files()) {
                    return Err(wrong_kind(&found, "a file"));
                }
                (Archive::OnHost(found.path), archive_exists)
            }
        };
        let (options, digests) = (self.options.for_tar(), Vec::new());
        let mut extract = Extract { archive, into: dest.path.clone(), options, digests };
        let zip = match &extract.archive {
            Archive::OnHost(path) if archive_exists => {
                host.query(on_host::is_zip(sh!(path.as_str())))?.succeeded().then_some(path)
            }
            _ => None,
        };
        let (mut replaced, mut is_opaque, is_plain) =
            (BTreeSet::new(), self.is_opaque, self.is_plain && zip.is_none());
        if self.creates.is_none() && !is_opaque && archive_exists && has_dest {
            let compared = match zip {
                Some(path) => self
                    .options
                    .compare_zip(host, path, &dest.path)?
                    .map(|(it, names)| (it, Some(names))),
                None => Some((self.compare(host, &extract)?, None)),
            };
            match compared {
                Some((differences, names))
                    if differences.replaced.is_empty() && !differences.has_missing =>
                {
                    return self.keep(host, &extract, names);
                }
                Some((differences, _)) => replaced = differences.replaced,
                None => is_opaque = true,
            }
        }
        if host.round.is_reviewed {
            extract.digests = self.digests(host, &replaced)?;
        }
        let diff = |path| Diff::value(path, "its present content", "the archive's");
        let diffs = replaced.into_iter().map(diff).collect();
        let (action, inputs) = match &extract.archive {
            _ if is_plain => (Action::Extract(extract), Vec::new()),
            Archive::Sent(content, _) => {
                (scripted(Origin::Sent(content), is_opaque), extract.digests.clone())
            }
            Archive::OnHost(path) => {
                (scripted(Origin::File(path), is_opaque), extract.digests.clone())
            }
        };
        Ok(Decision { diffs, inputs, ..Decision::change(summary(is_opaque), vec![action]) })
    }

    /// Decides for an archive whose files are there, and may only need other attributes.
    fn keep(
        &self,
        host: &View<'_>,
        extract: &Extract,
        names: Option<Vec<String>>,
    ) -> Result<Decision, Halt> {
        let reason = format!("{} already contains the files of {}", self.dest, self.src);
        if !self.options.has_attributes() && !self.options.lists_files {
            return Ok(Decision::unchanged(reason));
        }
        let names = match (names, &self.source) {
            (Some(names), _) => names,
            (None, Source::Local(.., members)) => {
                members.iter().map(|it| it.name.clone()).collect()
            }
            _ => on_host::listed(&host.query(extract.listing())?.text()),
        };
        let mut changes = Changes::default();
        let paths =
            on_host::with_top_folders(&names).into_iter().filter(|_| self.options.has_attributes());
        let found =
            paths.map(|name| host.find(&self.dest.join(name).map_err(Halt::Refuse)?, Follow::No));
        let mut found = Halt::all(found)?;
        found.sort_by(|one, other| one.path.cmp(&other.path));
        found.dedup_by(|one, other| one.path == other.path);
        Halt::all(found.iter().map(|it| changes.attributes(host, it, &self.wanted)))?;
        let decision = changes.decide(reason);
        Ok(if self.options.lists_files { decision.result("files", names) } else { decision })
    }

    /// Returns the digests of the archive and of the files that it replaces. A file that has not
    /// been downloaded yet, or cannot be read, has none.
    fn digests(&self, host: &View<'_>, replaced: &BTreeSet<String>) -> Result<Vec<String>, Halt> {
        let archive = match &self.source {
            Source::OnHost(path) => Some(path.clone()),
            Source::Local(..) | Source::Url(_) => None,
        };
        let replaced = replaced.iter().filter_map(|path| RemotePath::parse(path).ok());
        let digest = |path| match host.digest(&path) {
            Err(Halt::Fail(_)) => Ok(None),
            result => result.map(|(_, digest)| digest),
        };
        let digests = Halt::all(archive.into_iter().chain(replaced).map(digest))?;
        Ok(digests.into_iter().flatten().collect())
    }

    /// Compares contents and links. Modes and owners are left for a later `file` task to change.
    fn compare(&self, host: &View<'_>, extract: &Extract) -> Result<Differences, Halt> {
        let Source::Local(.., members) = &self.source else {
            return extract.compare(host);
        };
        let compare = |member: &Member| {
            let path = self.dest.join(&member.name).map_err(Halt::Refuse)?;
            let found = host.find(&path, Follow::No);
            let is_same = match &member.shape {
                Shape::File(digest) => host.digest(&path)?.1.as_ref() == Some(digest),
                Shape::Link(target) => found.clone()?.kind() == Some(&Kind::Link(target.clone())),
                Shape::Other => true,
            };
            Ok((found?, is_same))
        };
        let mut differences = Differences::default();
        for (found, is_same) in Halt::all(members.iter().map(compare))? {
            match found.entry {
                None => differences.has_missing = true,
                Some(_) if is_same => {}
                Some(_) => _ = differences.replaced.insert(found.path.to_string()),
            }
        }
        Ok(differences)
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;

    #[test]
    fn a_newer_file_that_is_kept_is_no_change() {
        let mut host = TestHost::new();
        let pack = "mkdir d; echo a >d/a; echo b >d/b; touch -d 2020-01-01 d/*; tar -cf a.tar d/a d/b; echo mine >d/a; rm d/b";
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", pack]).current_dir(host.path("")).status().unwrap().success());
        let task = "unarchive: {src: ROOT/a.tar, dest: ROOT, remote_src: true, keep_newer: true}";
        let script = host.plan(task).unwrap().actions[0].script();
        for result in ["changed\n", "same\n"] {
            let output = std::process::Command::new("sh").args(["-c", script.as_str()]).output();
            assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), result);
        }
        assert_eq!(std::fs::read(host.path("d/a")).unwrap(), b"mine\n");
    }

    #[test]
    fn a_plan_does_not_give_tar_an_option_that_may_write_or_run_something() {
        let mut host = TestHost::new();
        std::fs::write(host.path("a"), "a").unwrap();
        let mut tar = std::process::Command::new("tar");
        assert!(
            tar.args(["-cf", "a.tar", "a"]).current_dir(host.path("")).status().unwrap().success()
        );
        let task = "unarchive: {src: ROOT/a.tar, dest: ROOT, remote_src: true, extra_opts: [%]}";
        let summary = host.plan(&task.replace('%', "--index-file=ROOT/list")).unwrap().summary;
        assert!(summary.ends_with("over any of its files that differ"), "{summary}");
        assert!(!host.path("list").exists());
        assert!(host.decision(&task.replace('%', "--exclude=b")).unwrap().actions.is_empty());
    }
}

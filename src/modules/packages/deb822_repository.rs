//! `deb822_repository` manages a `.sources` file of apt, and the key that it names by URL.

use std::collections::BTreeMap;

use serde_json::Value;

use super::key_file::KeyFile;
use crate::host::files::{Follow, RemotePath};
use crate::host::packages::sources::{FOLDER, SourceFile};
use crate::host::{Halt, View};
use crate::modules::files::{Changes, Wanted, Writer};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Names, Param, Resource, Shown, Type, Work, formats,
};
use crate::render::jinja;

const fn flag(names: &'static [&'static str], about: &'static str) -> Param {
    Param::optional(names, Type::Bool).about(about)
}

const fn list(names: &'static [&'static str], about: &'static str) -> Param {
    Param::optional(names, Type::List).about(about)
}

pub const DEB822_REPOSITORY: Module = Module {
    names: &["deb822_repository"],
    about: "Add or remove a source of apt in the deb822 format",
    params: &[
        Param::required(&["name"], Type::Line).about("Its name, from which its files are named."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("`absent` also removes the key in `/etc/apt/keyrings`."),
        list(&["types"], "`deb`, `deb-src` or both.").by_default("`deb`"),
        list(&["uris"], "The repositories.").checked(formats::repository_urls),
        list(&["suites"], "The suites, or for a flat repository a path that ends in `/`."),
        list(&["components"], "The components."),
        list(&["architectures"], "The architectures to fetch."),
        list(&["languages"], "The translations to fetch."),
        list(&["targets"], "The kinds of index to fetch."),
        Param::optional(&["signed_by"], Type::Text)
            .about("A URL of a key, a keyring on the host, fingerprints, or the key itself."),
        flag(&["enabled"], "Whether apt uses it."),
        flag(&["trusted"], "Trust it whatever its signature."),
        flag(&["allow_insecure"], "Allow it to have no signature."),
        flag(&["allow_weak"], "Allow a weak digest."),
        flag(&["allow_downgrade_to_insecure"], "Allow it to lose its signature."),
        flag(&["by_hash"], "Fetch indexes by their digests."),
        flag(&["pdiffs"], "Fetch only the changes of indexes."),
        flag(&["check_date"], "Refuse a release from the future."),
        flag(&["check_valid_until"], "Refuse a release that has expired."),
        Param::optional(&["date_max_future"], Type::Int)
            .about("How many seconds a release's date may lie ahead."),
        Param::optional(&["inrelease_path"], Type::Line).about("Another path for `InRelease`."),
        Param::optional(&["mode"], Type::Mode)
            .by_default("`0644`, or `0600` with a secret")
            .about("The file's mode."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING.only_in_diff(Names::AllBut(&["name", "state", "mode"])),
    build,
};

const KEYRINGS: &str = "/etc/apt/keyrings";

struct Repository {
    path: RemotePath,
    /// The files for a key in text and for a binary one.
    key_paths: [RemotePath; 2],
    key_url: Option<String>,
    /// By the names of the parameters, which also give their order. `None` removes the file.
    fields: Option<BTreeMap<String, String>>,
    wanted: Wanted,
}

/// Returns the name in lower case, with a hyphen for each run of spaces and underscores.
fn file_stem(name: &str) -> String {
    let (mut stem, mut is_in_gap) = (String::new(), false);
    for letter in name.to_lowercase().chars() {
        let was_in_gap = std::mem::replace(&mut is_in_gap, letter == '_' || letter.is_whitespace());
        if is_in_gap && !was_in_gap {
            stem.push('-');
        } else if letter.is_ascii_alphanumeric() || letter == '-' {
            stem.push(letter);
        }
    }
    stem
}

fn field(name: &str, value: &str) -> String {
    let capitalized = |word: &str| {
        let (first, rest) = word.split_at_checked(1).unwrap_or_default();
        first.to_uppercase() + rest
    };
    let name = match name {
        "name" => "X-Repolib-Name".into(),
        "uris" => "URIs".into(),
        _ => name.split('_').map(capitalized).collect::<Vec<_>>().join("-"),
    };
    if !value.contains('\n') {
        return format!("{name}: {value}").trim_end().to_owned() + "\n";
    }
    let lines = value.trim().lines().map(|line| Some(line.trim()).filter(|it| !it.is_empty()));
    let lines: String = lines.flat_map(|line| ["    ", line.unwrap_or("."), "\n"]).collect();
    format!("{name}:\n{lines}")
}

fn build(args: &Args<'_>) -> Built {
    let stem = file_stem(args.need("name", Args::text)?);
    let file = |folder, extension| {
        super::file_in(&RemotePath::fixed(folder), &stem, extension)
            .map_err(|why| args.error("name", why))
    };
    let (path, key_paths) =
        (file(FOLDER, "sources")?, [file(KEYRINGS, "asc")?, file(KEYRINGS, "gpg")?]);
    let mut fields = BTreeMap::from([("types".to_owned(), "deb".to_owned())]);
    for (name, value) in args.all().filter(|(name, _)| !matches!(*name, "state" | "mode")) {
        let text = match value {
            Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
            Value::Array(_) => args.list(name).unwrap_or_default().join(" "),
            other => jinja::to_text(other),
        };
        fields.insert(name.to_owned(), text);
    }
    let is_type = |word: &String| matches!(word.as_str(), "deb" | "deb-src");
    if !args.list("types").iter().flatten().all(is_type) {
        return Err(args.error("types", "`types` may have only `deb` and `deb-src`").into());
    }
    let present = args.text("state") != Some("absent");
    if present {
        // apt reads no source at all if one is incomplete.
        let words =
            |name| args.need(name, |args, name| args.list(name).filter(|it| !it.is_empty()));
        words("uris")?;
        if !words("suites")?.iter().all(|suite| suite.ends_with('/')) {
            words("components")?;
        }
    }
    let mut wanted = Wanted::from_args(args)?;
    if wanted == Wanted::default() {
        let is_secret = fields.get("uris").is_some_and(|uris| super::is_secret(args, uris));
        wanted = wanted.with_mode(if is_secret { 0o600 } else { 0o644 });
    }
    let key_url = args.string("signed_by").filter(|text| super::is_web_address(text));
    key_url.iter().try_for_each(|url| KeyFile::check_url(args, "signed_by", url))?;
    Work::on_host(Repository {
        path,
        key_paths,
        key_url,
        fields: present.then_some(fields),
        wanted,
    })
}

impl Repository {
    /// A plan downloads no key, so a new file is named by its URL, and the key is converted to fit.
    fn key_file(&self, host: &View<'_>, url: &str) -> Result<KeyFile, Halt> {
        let [text, binary] = &self.key_paths;
        let found = Halt::all([text, binary].map(|path| host.find(path, Follow::Yes)))?;
        let existing =
            found.iter().find(|it| it.entry.is_some()).map(|it| RemotePath::from(&it.path));
        let new = if url.split('?').next().is_some_and(|it| it.ends_with(".gpg")) {
            binary
        } else {
            text
        };
        Ok(KeyFile { path: existing.unwrap_or_else(|| new.clone()), url: url.to_owned() })
    }

    /// This only warns, because a role may remove its older `.list` file in a later task.
    fn clash(&self, files: &[SourceFile], text: &str) -> Option<String> {
        let ours = SourceFile::parse(self.path.clone(), text.to_owned()).entries;
        let clashes = |file: &&SourceFile| ours.iter().any(|it| file.clashes_with(it, &self.path));
        files.iter().find(clashes).map(|SourceFile { path, .. }| {
            format!(
                "{path} lists this repository with another keyring or other options, so apt reads \
                 no source until that entry is removed"
            )
        })
    }
}

impl Resource for Repository {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (mut changes, dest) = (Changes::default(), self.path.as_str());
        let Some(mut fields) = self.fields.clone() else {
            let paths = [&self.path].into_iter().chain(&self.key_paths);
            Halt::all(paths.map(|path| host.find(path, Follow::No)))?
                .iter()
                .for_each(|it| changes.remove(it));
            let decision = changes.decide("apt does not have this source").deleting();
            let [_, key] = &self.key_paths;
            return Ok(decision
                .result("dest", dest)
                .result("repo", Value::Null)
                .result("key_filename", key.as_str()));
        };
        let others = host.apt_sources();
        let key = self.key_url.as_ref().map(|url| self.key_file(host, url)).transpose()?;
        if let Some(key) = &key {
            fields.insert("signed_by".into(), key.path.to_string());
        }
        let text: String = fields.iter().map(|(name, value)| field(name, value)).collect();
        let clash = self.clash(&others?, &text);
        key.iter().try_for_each(|key| key.update(host, &mut changes).map(drop))?;
        let writer = Writer { wanted: self.wanted.clone(), ..Writer::default() }.with_parents();
        writer.put_into(&mut changes, host, &self.path, text.clone().into())?;
        let key_file = fields.get("signed_by").filter(|value| value.starts_with('/')).cloned();
        let mut decision = changes.decide("apt has this source");
        decision.warnings.extend(clash);
        Ok(decision.result("dest", dest).result("repo", text).result("key_filename", key_file))
    }
}

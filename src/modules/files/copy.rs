//! `copy` and `template` put a file, or a folder of files, on the host.

use std::path::Path;

use serde_json::Value;

use sha1::{Digest, Sha1};

use super::attributes::mode_argument;
use super::changes::wrong_kind;
use super::writer::{Sensitivity, finish, options};
use super::{Changes, Parents, Wanted, Writer};
use crate::host::files::{Attributes, Content, Follow, Found, Kind, RemotePath};
use crate::host::{Halt, View};
use crate::limits::TREE_ENTRIES;
use crate::modules::{
    Args, Built, Decision, FileParam, Module, ModuleKind, Names, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja;
use crate::source::InputError;
use crate::source::inputs::{self, PathKind};
use crate::source::privacy::Privacy;

const DEST: Param = Param::required(&["dest"], Type::Path)
    .about("A file, or the directory to put it in. A directory that ends in `/` is created.");
const FORCE: Param = Param::optional(&["force"], Type::Bool)
    .by_default("`true`")
    .about("`false` leaves any existing file alone.");
const FOLLOW: Param = Param::optional(&["follow"], Type::Bool)
    .by_default("`false`")
    .about("Write through a link at `dest`, and do not replace it.");

pub const COPY: Module = Module {
    names: &["copy"],
    about: "Put text, a file or a folder on the host",
    params: with_writer![
        DEST,
        Param::optional(&["src"], Type::Line).naming(FileParam::Files).about(
            "A file or folder, looked up in `files/` and then beside the playbook. If a \
             folder ends in `/`, only its content is copied.",
        ),
        Param::optional(&["content"], Type::Any)
            .about("The text itself. A list or a map is written as JSON."),
        Param::optional(&["remote_src"], Type::Bool)
            .by_default("`false`")
            .about("`src` is on the host."),
        FORCE,
        FOLLOW,
        Param::optional(&["directory_mode"], Type::Mode)
            .by_default("the umask's")
            .about("The mode of directories that it creates."),
        Param::DECRYPT,
        Param::optional(&["checksum"], Type::Line)
            .about("The SHA-1 that a local file or `content` must have."),
        Param::optional(&["local_follow"], Type::Choice(&["yes"]))
            .about("Links in a local folder are always followed."),
    ],
    kind: ModuleKind::FileEdit { text: &["content"] },
    shown: Shown::all_but(&["backup", "validate"]).only_in_diff(Names::Only(&["src"])),
    build: |args| {
        args.at_most_one(&["src", "content"])?;
        let source = match (args.text("src").filter(|src| !src.is_empty()), text_content(args)?) {
            (_, Some(text)) => {
                Source::File(Item::Local { content: text.into(), mode: None, private_mode: None })
            }
            (Some(src), _) if args.flag("remote_src") == Some(true) => {
                Source::OnHost(RemotePath::parse(src).map_err(|why| args.error("src", why))?)
            }
            (Some(src), _) => local_source(args, src).map_err(|error| at_src(args, error))?,
            (None, None) => {
                return Err(args.error("src", "`copy` requires `src` or `content`").into());
            }
        };
        if let (Some(wanted), Source::File(Item::Local { content, .. })) =
            (args.text("checksum").filter(|it| !it.is_empty()), &source)
            && !sha1_of(content).is_ok_and(|had| had.eq_ignore_ascii_case(wanted))
        {
            return Ok(Work::Local(Err("the source does not have the SHA-1 in `checksum`".into())));
        }
        build(args, source)
    },
};

pub const TEMPLATE: Module = Module {
    names: &["template"],
    about: "Render a Jinja file and put it on the host",
    params: with_writer![
        Param::required(&["src"], Type::Line)
            .naming(FileParam::Template)
            .about("The template, looked up in `templates/` and then beside the playbook."),
        DEST,
        FORCE,
        FOLLOW,
        Param::optional(&["trim_blocks"], Type::Bool)
            .by_default("`true`")
            .about("Drop the line break after a statement."),
        Param::optional(&["lstrip_blocks"], Type::Bool)
            .by_default("`false`")
            .about("Drop the indentation before a statement."),
        Param::optional(&["variable_start_string"], Type::Line)
            .by_default("`{{`")
            .about("What starts an expression."),
        Param::optional(&["variable_end_string"], Type::Line)
            .by_default("`}}`")
            .about("What ends an expression."),
        Param::optional(&["block_start_string"], Type::Line)
            .by_default("`{%`")
            .about("What starts a statement."),
        Param::optional(&["block_end_string"], Type::Line)
            .by_default("`%}`")
            .about("What ends a statement."),
        Param::optional(&["comment_start_string"], Type::Line)
            .by_default("`{#`")
            .about("What starts a comment."),
        Param::optional(&["comment_end_string"], Type::Line)
            .by_default("`#}`")
            .about("What ends a comment."),
    ],
    kind: ModuleKind::FileEdit { text: &[] },
    shown: Shown::all_but(&["backup", "validate"]).only_in_diff(Names::Only(&["src"])),
    build: |args| {
        let src = args.need("src", Args::text)?;
        let mut template = args.files.template(src).map_err(|error| at_src(args, error))?;
        if let Some(text) = jinja::with_settings(template.text(), args.all()) {
            template = template.with_text(&text);
        }
        let names =
            serde_json::json!({ "template_path": src, "template_destpath": args.text("dest") });
        let renderer = args.renderer.with_locals(names.as_object().unwrap_or(&Default::default()));
        let content = renderer.file(&template)?.into();
        build(args, Source::File(local_item(args, "templates", src, content)))
    },
};

fn sha1_of(content: &Content) -> std::io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (content.open()?, Sha1::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

enum Source {
    File(Item),
    /// Each item with its path relative to the folder, parents first.
    Folder(Vec<(String, Item)>),
    OnHost(RemotePath),
}

enum Item {
    Local {
        content: Content,
        /// The source's mode, if it should be preserved.
        mode: Option<u32>,
        /// The source's mode, if other users may not read it.
        private_mode: Option<u32>,
    },
    LocalFolder,
    OnHost {
        found: Box<Found>,
        keeps_mode: bool,
    },
}

impl Item {
    fn size(&self) -> Option<u64> {
        match self {
            Self::Local { content, .. } => Some(content.size()),
            Self::LocalFolder => None,
            Self::OnHost { found, .. } => found.entry.as_ref().map(|entry| entry.size),
        }
    }
}

struct Copy {
    source: Source,
    /// The last component of `src`. It is empty if `src` ends in a slash or is not given.
    name: String,
    dest: RemotePath,
    writer: Writer,
    directories: Wanted,
    preserves_mode: bool,
    force: bool,
}

pub(in crate::modules) fn at_src(args: &Args<'_>, error: InputError) -> InputError {
    InputError { span: error.span.or(args.node("src").map(|node| node.span.clone())), ..error }
}

/// Returns JSON with the same spacing as Python uses.
pub(in crate::modules) fn python_json(value: &Value) -> String {
    let member =
        |(key, value): (&String, _)| format!("{}: {}", Value::from(&**key), python_json(value));
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(python_json).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            format!("{{{}}}", map.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// A list or a map is written as JSON.
fn text_content(args: &Args<'_>) -> Result<Option<String>, InputError> {
    Ok(match (args.value("content"), args.node("content")) {
        (Some(Value::String(text)), _) => Some(text.clone()),
        (Some(value @ (Value::Array(_) | Value::Object(_))), _) => Some(python_json(value)),
        (Some(value), Some(node)) if !value.is_null() => {
            let text = Type::Text.check("content", value.clone(), node, Some(&node.span))?;
            text.as_str().map(str::to_owned)
        }
        _ => None,
    })
}

fn preserves_mode(args: &Args<'_>) -> bool {
    args.text("mode") == Some("preserve") && args.value("src").is_some()
}

fn local_item(args: &Args<'_>, subfolder: &str, name: &str, content: Content) -> Item {
    let path = args.files.on_disk_at(subfolder, name);
    let mode = path.as_deref().filter(|_| preserves_mode(args)).and_then(inputs::mode);
    let private_mode = path.as_deref().and_then(Privacy::private_mode);
    Item::Local { content, mode: mode.map(|mode| mode & 0o7777), private_mode }
}

fn local_file(args: &Args<'_>, name: &str) -> Result<Item, InputError> {
    Ok(local_item(args, "files", name, args.content(name)?))
}

fn local_source(args: &Args<'_>, src: &str) -> Result<Source, InputError> {
    local_file(args, src).map(Source::File).or_else(|error| {
        let folder =
            args.files.locate("files", src).ok().and_then(|path| inputs::absolute(&path).ok());
        let mut items = Vec::new();
        walk(args, &folder.filter(|path| is_folder(path)).ok_or(error)?, "", &mut items)?;
        Ok(Source::Folder(items))
    })
}

fn is_folder(path: &Path) -> bool {
    inputs::kind(path) == Some(PathKind::Folder)
}

/// Lists a folder recursively, following links. The kernel ends a cycle of links with an error.
fn walk(
    args: &Args<'_>,
    root: &Path,
    below: &str,
    items: &mut Vec<(String, Item)>,
) -> Result<(), InputError> {
    let folder = root.join(below);
    let failed = |why: String| InputError::new(format!("cannot copy {}: {why}", folder.display()));
    for path in inputs::list(&folder).map_err(|error| failed(error.to_string()))? {
        if items.len() >= TREE_ENTRIES {
            let error = failed(format!("it exceeds the limit of {TREE_ENTRIES} entries"));
            return Err(error.hint("put it in an archive, and use `unarchive` with `creates`"));
        }
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .ok_or_else(|| failed("it contains a name that is not valid UTF-8".into()))?;
        let relative = format!("{below}{name}");
        if is_folder(&path) {
            items.push((relative.clone(), Item::LocalFolder));
            walk(args, root, &format!("{relative}/"), items)?;
        } else {
            items.push((relative, local_file(args, &path.to_string_lossy())?));
        }
    }
    Ok(())
}

fn build(args: &Args<'_>, source: Source) -> Built {
    let dest = args.need("dest", Args::path)?;
    let name = args.text("src").and_then(|src| src.rsplit('/').next()).unwrap_or_default();
    if args.value("src").is_none() && dest.as_str().ends_with('/') {
        return Err(args.error("dest", "with `content`, `dest` must name a file").into());
    }
    let owners = Wanted::owners_from(args);
    let directories = Wanted { mode: mode_argument(args, "directory_mode")?, ..owners.clone() };
    let writer = Writer {
        wanted: if preserves_mode(args) { owners } else { Wanted::from_args(args)? },
        options: options(args)?,
        parents: Parents::MustExist,
        replaces_link: args.flag("follow") != Some(true),
        sensitivity: Sensitivity::of(args.renderer),
    };
    Work::on_host(Copy {
        source,
        name: if name == ".." { "" } else { name }.to_owned(),
        dest,
        writer,
        directories,
        preserves_mode: preserves_mode(args),
        force: args.flag("force").unwrap_or(true),
    })
}

impl Resource for Copy {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let source = match &self.source {
            Source::File(item) => return self.file(host, item),
            Source::Folder(items) => return self.folder(host, items),
            Source::OnHost(path) => {
                // Both digests are requested now, so that they share a batch.
                let (source, _) = (host.digest(path), host.digest(&self.dest));
                source?.0
            }
        };
        if source.kind() != Some(&Kind::Directory) {
            return self.file(
                host,
                &Item::OnHost { found: Box::new(source), keeps_mode: self.preserves_mode },
            );
        }
        let keeps_mode = self.writer.wanted.mode.is_none();
        let item = |found: Found| {
            let relative = found.path.as_str().strip_prefix(source.path.as_str());
            (
                relative.unwrap_or_default().to_owned(),
                Item::OnHost { found: Box::new(found), keeps_mode },
            )
        };
        self.folder(host, &host.descendants(&source)?.into_iter().map(item).collect::<Vec<_>>())
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match matches!(self.source, Source::OnHost(_)) || !self.force {
            true => Err(Halt::Fail(
                "`remote_src` and `force: false` depend on the machine's own files".into(),
            )),
            false => self.decide(host),
        }
    }
}

impl Copy {
    fn file(&self, host: &View<'_>, item: &Item) -> Result<Decision, Halt> {
        let ends_in_slash = self.dest.as_str().ends_with('/');
        let is_directory = || {
            // The digest is requested here, so that it arrives with the entry.
            let _ = self.force.then(|| host.digest(&self.dest));
            Ok(host.find(&self.dest, Follow::Yes)?.kind() == Some(&Kind::Directory))
        };
        let path = if ends_in_slash || (!self.name.is_empty() && is_directory()?) {
            self.dest.join(&self.name).map_err(Halt::Refuse)?
        } else {
            self.dest.clone()
        };
        let mut changes = Changes::default();
        Ok(match self.copy_item(&mut changes, host, &path, item, ends_in_slash)? {
            Some(attributes) => finish(changes, &path, &attributes).result("size", item.size()),
            None => changes.decide(format!("{path} exists")).result("dest", path.as_str()),
        })
    }

    fn folder(&self, host: &View<'_>, items: &[(String, Item)]) -> Result<Decision, Halt> {
        let root = self.dest.join(&self.name).map_err(Halt::Refuse)?;
        if let Source::OnHost(source) = &self.source {
            let source = host.find(source, Follow::Yes)?.path;
            if host.find(&root, Follow::Yes)?.path.is_below(&source) {
                return Err(Halt::Refuse(format!("cannot copy {source} into itself")));
            }
        }
        let mut changes = Changes::default();
        let top = (String::new(), Item::LocalFolder);
        Halt::all([&top].into_iter().chain(items).map(|(relative, item)| {
            let path = root.join(relative).map_err(Halt::Refuse)?;
            self.copy_item(&mut changes, host, &path, item, true)
        }))?;
        Ok(changes.decide(format!("{root} is up to date")).result("dest", self.dest.as_str()))
    }

    /// Copies one item. For a file that it writes or finds up to date, returns the attributes.
    fn copy_item(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        path: &RemotePath,
        item: &Item,
        makes_parents: bool,
    ) -> Result<Option<Attributes>, Halt> {
        let mut writer = self.writer.clone();
        if makes_parents {
            writer.parents = Parents::Create(self.directories.clone());
        }
        let follow = if writer.replaces_link { Follow::No } else { Follow::Yes };
        if !self.force && host.find(path, follow)?.entry.is_some() {
            return Ok(None);
        }
        match item {
            Item::LocalFolder => {
                changes.directory(host, &host.find(path, Follow::Yes)?, &self.directories)?;
            }
            Item::Local { content, mode, private_mode } => {
                writer.sensitivity = writer.sensitivity.copied_from(*private_mode);
                if let Some(mode) = mode {
                    writer.wanted = writer.wanted.with_mode(*mode);
                }
                return writer.put_into(changes, host, path, content.clone()).map(Some);
            }
            Item::OnHost { found, keeps_mode } => {
                let entry = found.entry.as_ref().ok_or_else(|| wrong_kind(found, "a file"))?;
                match &entry.kind {
                    Kind::Directory => {
                        let mut wanted = self.directories.clone();
                        if wanted.mode.is_none() {
                            wanted = wanted.with_mode(entry.attributes.mode);
                        }
                        changes.directory(host, &host.find(path, Follow::Yes)?, &wanted)?;
                    }
                    Kind::Link(target) => {
                        changes.link(
                            host,
                            &host.find(path, Follow::No)?,
                            target,
                            &writer.wanted,
                        )?;
                    }
                    _ => {
                        let mode = entry.attributes.mode;
                        if *keeps_mode {
                            // The directory that keeps other users out may not be copied along with
                            // the file.
                            let is_exposed = found.is_enclosed && !self.preserves_mode;
                            let kept = if is_exposed { mode & !0o077 } else { mode };
                            writer.wanted = writer.wanted.with_mode(kept);
                        }
                        let private_mode = found.is_private().then_some(mode);
                        writer.sensitivity = writer.sensitivity.copied_from(private_mode);
                        return writer.copy_into(changes, host, path, found).map(Some);
                    }
                }
            }
        }
        Ok(None)
    }
}

//! Finds a role, and reads its defaults, variables and dependencies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::keywords;
use crate::limits::ROLE_NESTING;
use crate::modules::{files_of_variables, read_variables};
use crate::render::{Invocation, Layer, LocalFiles, Rank, is_literal};
use crate::source::inputs::{self, PathKind, full_path};
use crate::source::{InputError, Node, Source, Span, yaml};

const COLLECTIONS: &str = "ansible_collections";
const META: &[&str] =
    &["dependencies", "allow_duplicates", "galaxy_info", "collections", "argument_specs"];

/// The folders that contain roles, in the order in which they are searched.
#[derive(Clone)]
pub struct RolePaths {
    folders: Vec<PathBuf>,
    /// The folders that contain `ansible_collections`.
    roots: Vec<PathBuf>,
    /// The collections in which a short name is looked for first.
    collections: Vec<String>,
}

pub struct Role {
    pub name: String,
    /// The collection that it belongs to, as `namespace.name`.
    pub collection: Option<String>,
    /// The collections in which its tasks look for short names.
    pub collections: Vec<String>,
    /// The specification of its variables, by the name of each file of tasks.
    pub argument_specs: Option<Node>,
    /// Whether `import_role` or `include_role` names it.
    pub is_named_by_a_task: bool,
    pub folder: PathBuf,
    pub tasks: Option<PathBuf>,
    pub handlers: Option<PathBuf>,
    pub dependencies: Vec<Use>,
    pub allows_duplicates: bool,
    /// The defaults and variables of the role's dependencies and then its own, by each role's
    /// folder.
    layers: IndexMap<PathBuf, Arc<[Layer; 2]>>,
}

/// The files to read instead of `main.yml`.
#[derive(Default)]
pub struct Parts {
    pub defaults: Option<Node>,
    pub variables: Option<Node>,
    pub handlers: Option<Node>,
}

/// One mention of a role in a play, an include or another role's dependencies.
pub struct Use {
    pub role: Arc<Role>,
    /// The role's name, or a map with its name, keywords and parameters.
    pub entry: Node,
}

/// Reads each role once, however many roles depend on it.
#[derive(Default)]
struct Reader {
    read: IndexMap<PathBuf, Arc<Role>>,
    reading: Vec<PathBuf>,
}

impl RolePaths {
    pub fn new(playbook: &Path, run: &Invocation) -> Self {
        Self {
            folders: [&[playbook.join("roles")], &run.roles_path[..], &[playbook.to_owned()]]
                .concat(),
            roots: [&[playbook.join("collections")], &run.collections_path[..]].concat(),
            collections: Vec::new(),
        }
    }

    pub fn and_beside(&self, role: &Path) -> Self {
        let beside = role.parent().map(Path::to_owned);
        let is_new =
            |beside: &PathBuf| self.folders.iter().all(|known| full_path(known) != *beside);
        let folders = self.folders.iter().cloned().chain(beside.filter(is_new)).collect();
        Self { folders, ..self.searching(collection_of(role).as_slice()) }
    }

    /// Returns the paths with these collections in front of the others.
    pub fn searching(&self, collections: &[String]) -> Self {
        Self { collections: [collections, &self.collections].concat(), ..self.clone() }
    }

    /// Returns the folders that contain `ansible_collections`.
    pub fn collection_roots(&self) -> Vec<PathBuf> {
        let above = |root: &PathBuf| {
            full_path(root.parent().filter(|_| root.ends_with(COLLECTIONS)).unwrap_or(root))
        };
        self.roots.iter().map(above).collect()
    }

    /// Returns where `namespace.collection.name` may be, in the collection's folder `kind`.
    pub fn in_collections(&self, kind: &str, full_name: &str) -> Vec<PathBuf> {
        let [namespace, collection, name] = full_name.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Vec::new();
        };
        if full_name.contains('/') || full_name.split('.').any(str::is_empty) {
            return Vec::new();
        }
        let below = format!("{namespace}/{collection}/{kind}/{}", name.replace('.', "/"));
        let inside = |root: &PathBuf| {
            if root.ends_with(COLLECTIONS) {
                root.join(&below)
            } else {
                root.join(COLLECTIONS).join(&below)
            }
        };
        self.roots.iter().map(inside).collect()
    }

    /// Returns the roles that a name with wildcards may refer to.
    pub fn matching(&self, pattern: &str, at: &Span) -> Vec<PathBuf> {
        if !pattern.contains('*') {
            return Vec::from_iter(self.find(pattern, at));
        }
        let full_names =
            self.collections.iter().map(|collection| format!("{collection}.{pattern}"));
        let in_collections =
            full_names.chain([pattern.to_owned()]).flat_map(|it| self.in_collections("roles", &it));
        let patterns = in_collections.chain(self.folders.iter().map(|folder| folder.join(pattern)));
        let main_files = patterns.flat_map(|role| {
            LocalFiles::on_disk(Path::new(""))
                .candidates("", &role.join("tasks/*").to_string_lossy())
        });
        let folders: IndexSet<PathBuf> =
            main_files.filter_map(|it| Some(it.parent()?.parent()?.into())).collect();
        folders.into_iter().collect()
    }

    pub fn find(&self, name: &str, at: &Span) -> Result<PathBuf, InputError> {
        let is_folder = |path: &PathBuf| inputs::kind(path) == Some(PathKind::Folder);
        let full_names = self.collections.iter().map(|collection| format!("{collection}.{name}"));
        let in_collections: Vec<PathBuf> = [name.to_owned()]
            .into_iter()
            .chain(full_names)
            .flat_map(|name| self.in_collections("roles", &name))
            .collect();
        let found = in_collections
            .iter()
            .cloned()
            .chain(self.folders.iter().map(|folder| folder.join(name)))
            .find(is_folder);
        found.filter(|_| !name.is_empty()).map(|folder| full_path(&folder)).ok_or_else(|| {
            let searched: Vec<_> = in_collections
                .iter()
                .filter_map(|path| path.parent())
                .chain(self.folders.iter().map(PathBuf::as_path))
                .map(|it| inputs::short(&full_path(it)).display().to_string())
                .collect();
            let own = self
                .folders
                .iter()
                .take(1)
                .flat_map(|folder| inputs::list(folder).unwrap_or_default());
            let names: Vec<_> = own.filter(is_folder).map(|folder| name_of(&folder)).collect();
            let error = at.error(format!("there is no role `{name}`"));
            error.hint(match crate::source::did_you_mean(name, names.iter().map(String::as_str)) {
                Some(close) => format!("did you mean `{close}`?"),
                None => format!("looked in {}", searched.join(", ")),
            })
        })
    }
}

fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn collection_of(role: &Path) -> Option<String> {
    let names: Vec<String> = role.ancestors().skip(1).take(4).map(name_of).collect();
    match &names[..] {
        [roles, collection, namespace, root] if roles == "roles" && root == COLLECTIONS => {
            Some(format!("{namespace}.{collection}"))
        }
        _ => None,
    }
}

/// Finds a file such as `tasks/NAME`, with any of the extensions that Ansible tries.
pub fn part(role: &Path, kind: &str, name: &str) -> Option<PathBuf> {
    let paths = [".yml", ".yaml", ".json", ""]
        .map(|ending| role.join(kind).join(format!("{name}{ending}")));
    paths.into_iter().find(|path| inputs::kind(path).is_some()).map(|path| full_path(&path))
}

pub fn missing_part(role: &Path, kind: &str, name: &str, at: &Span) -> InputError {
    let error = at.error(format!("the role `{}` has no `{kind}/{name}`", name_of(role)));
    error.hint(format!("looked in {}", inputs::short(&role.join(kind)).display()))
}

impl Role {
    pub fn read(
        folder: &Path,
        parts: &Parts,
        paths: &RolePaths,
        at: &Span,
    ) -> Result<Self, InputError> {
        Reader::default().role(folder, parts, paths, at)
    }

    /// Returns the name with its collection, if it is in one.
    pub fn full_name(&self) -> String {
        self.collection
            .as_ref()
            .map_or(self.name.clone(), |collection| format!("{collection}.{}", self.name))
    }

    pub fn layers(&self) -> Vec<Layer> {
        self.layers.values().flat_map(|layers| layers.iter().cloned()).collect()
    }
}

impl Use {
    pub fn name(entry: &Node) -> Result<&Node, InputError> {
        let name = entry.get("role").or(entry.get("name")).unwrap_or(entry);
        name.text("a role's name").map(|_| name).map_err(|error| error.hint("write `- role: NAME`"))
    }

    pub fn read(entry: &Node, name: &Node, paths: &RolePaths) -> Result<Self, InputError> {
        Reader::default().used(entry, name, paths)
    }

    /// Returns the keywords and parameters that distinguish this use from others of the same role.
    pub fn settings(&self) -> Value {
        let mut settings = self.entry.to_value().as_object().cloned().unwrap_or_default();
        settings.retain(|key, _| !["role", "name", "id", "needs"].contains(&key.as_str()));
        settings.into()
    }
}

impl Reader {
    fn used(&mut self, entry: &Node, name: &Node, paths: &RolePaths) -> Result<Use, InputError> {
        let folder = paths.find(name.text("a role's name")?, &name.span)?;
        let role = match self.read.get(&folder) {
            Some(role) => Arc::clone(role),
            None => Arc::new(self.role(&folder, &Parts::default(), paths, &name.span)?),
        };
        self.read.insert(folder, Arc::clone(&role));
        Ok(Use { role, entry: entry.clone() })
    }

    fn role(
        &mut self,
        folder: &Path,
        parts: &Parts,
        paths: &RolePaths,
        at: &Span,
    ) -> Result<Role, InputError> {
        let name = name_of(folder);
        if self.reading.iter().any(|outer| outer == folder) || self.reading.len() >= ROLE_NESTING {
            let chain: Vec<_> = self.reading.iter().map(|outer| name_of(outer)).collect();
            let error = at.error(format!(
                "the role `{name}` depends on itself, or its dependencies are nested more \
                 than {ROLE_NESTING} deep"
            ));
            return Err(error.hint(format!("the dependencies are {} → {name}", chain.join(" → "))));
        }
        let find = |kind, given: &Option<Node>| match given {
            None => Ok(part(folder, kind, "main")),
            Some(node) => {
                let name = node.text(kind)?;
                part(folder, kind, name)
                    .map(Some)
                    .ok_or_else(|| missing_part(folder, kind, name, &node.span))
            }
        };
        let layer = |rank, path: Option<PathBuf>| {
            let files = path.map(|path| files_of_variables(&path)).transpose()?.unwrap_or_default();
            read_variables(&files).map(|entries| keywords::layer(rank, &entries))
        };
        let own = [
            layer(Rank::Default, find("defaults", &parts.defaults)?)?,
            layer(Rank::Role, find("vars", &parts.variables)?)?,
        ];
        let (mut dependencies, mut allows_duplicates) = (Vec::new(), false);
        let read = |name| {
            part(folder, "meta", name)
                .map(|path| yaml::parse(&Source::read_found(&path)?))
                .transpose()
        };
        let (meta, specs) = (read("main")?, read("argument_specs")?);
        let argument_specs =
            specs.as_ref().or(meta.as_ref()).and_then(|it| it.get("argument_specs")).cloned();
        let collections = meta.as_ref().map(keywords::collections).unwrap_or_default();
        if let Some(meta) = meta {
            let paths = paths.and_beside(folder).searching(&collections);
            keywords::allow_only(&meta, "a role's `meta`", &[META])?;
            allows_duplicates = keywords::fixed_flag(&meta, "allow_duplicates")? == Some(true);
            self.reading.push(folder.to_owned());
            for entry in
                meta.get("dependencies").map_or(Ok(&[][..]), |all| all.list("`dependencies`"))?
            {
                let name = Use::name(entry)?;
                if !is_literal(name) {
                    let error = name.span.error("the name of a dependency cannot contain Jinja");
                    return Err(error.hint("use `include_role` in the role's tasks"));
                }
                dependencies.push(self.used(entry, name, &paths)?);
            }
            self.reading.pop();
        }
        let inherited = dependencies.iter().flat_map(|needed| needed.role.layers.clone());
        let layers = inherited.chain([(folder.to_owned(), Arc::new(own))]).collect();
        let (tasks, handlers) = (part(folder, "tasks", "main"), find("handlers", &parts.handlers)?);
        Ok(Role {
            name,
            collection: collection_of(folder),
            collections,
            argument_specs,
            is_named_by_a_task: false,
            folder: folder.to_owned(),
            tasks,
            handlers,
            dependencies,
            allows_duplicates,
            layers,
        })
    }
}

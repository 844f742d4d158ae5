//! Hands a task to Ansible, if enlist lacks its module.

mod installed;
mod lacking;
mod library;
mod requirements;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

pub use installed::look_up;
pub use lacking::lacking;
pub use library::Libraries;
pub use requirements::Requirements;
pub use workspace::Workspace;

use super::{Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::ansible::{AnsibleAction, OwnFiles};
use crate::host::{Action, Halt, View};
use crate::secrets::is_secret_name;
use crate::source::{InputError, Span, inputs};

/// Stands in for any such module. Its task has a [`Fallback`], which says which one that is.
pub const FALLBACK: Module = Module {
    names: &["ansible"],
    about: "",
    params: &[
        Param::optional(&["_raw_params"], Type::Text).free_form(),
        Param::optional(&[Param::ANY_NAME], Type::Any),
    ],
    kind: ModuleKind::Fallback,
    shown: Shown::NOTHING,
    build: |args| Fallback::default().build(args),
};

const SECRET: Param = Param::optional(&[Param::ANY_NAME], Type::Any).secret();

/// These work on Ansible's own inventory or connection, so they would have no effect or fail.
const NOT_FOR_ANSIBLE: [(&str, &str); 2] = [
    ("add_host", "add the host to the inventory, because a plan names every host"),
    ("synchronize", "use `copy`, or run `rsync` in a `command`"),
];

#[derive(Default)]
pub struct Fallback {
    /// The module's name, as the task writes it.
    pub name: String,
    /// If enlist has a module of this name, the parameter or value that it lacks.
    pub lacking: Option<&'static str>,
    /// The path of `ansible-playbook`, if it is installed.
    pub program: Option<PathBuf>,
    /// This is empty unless a role or the playbook has the module.
    pub own_files: Arc<OwnFiles>,
    /// The collections in which a short name is looked for first.
    pub collections: Vec<String>,
    /// The folders that contain `ansible_collections`.
    pub roots: Vec<PathBuf>,
}

/// What a plan has to know of a module that Ansible can run.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
pub struct Available {
    pub may_set_facts: bool,
}

impl Fallback {
    /// Nothing says which arguments of such a module are secret, so their names decide.
    pub fn param(name: &str, declared: &'static Param) -> &'static Param {
        if is_secret_name(name) { &SECRET } else { declared }
    }

    pub fn build(&self, args: &Args<'_>) -> Built {
        Work::on_host(AnsibleAction {
            module: self.name.clone(),
            arguments: args.all().map(|(name, value)| (name.to_owned(), value.clone())).collect(),
            own_files: Arc::clone(&self.own_files),
        })
    }

    fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// Returns the names under which Ansible looks for the module.
    pub fn full_names(&self) -> Vec<String> {
        let collections = self.collections.iter().filter(|_| !self.name.contains('.'));
        collections.map(|it| format!("{it}.{}", self.name)).chain([self.name.clone()]).collect()
    }

    /// Checks that Ansible is installed, and has the module. This runs no code of the project's.
    pub fn availability(&self, at: &Span) -> Result<Available, InputError> {
        let name = &self.name;
        let refused = NOT_FOR_ANSIBLE.iter().find(|(it, _)| *it == self.short_name());
        if let Some((_, hint)) = refused.filter(|_| self.own_files.is_empty()) {
            return Err(at.error(format!("`{name}` is not supported")).hint(*hint));
        }
        let Some(program) = &self.program else {
            let lack = match self.lacking {
                Some(lacking) => format!("enlist's `{name}` does not take `{lacking}`"),
                None => format!("enlist has no module `{name}`"),
            };
            return Err(at.error(format!("{lack}, and Ansible is not installed")).hint(
                "install ansible-core, so that `ansible-playbook` is on PATH, or use only what \
                 docs/reference/modules.md lists",
            ));
        };
        if let Some(source) = self.own_source().map(<[u8]>::to_vec).or_else(|| self.in_a_root()) {
            return Ok(Available { may_set_facts: names_facts(&source) });
        }
        let found = look_up(program, &self.full_names()).map_err(|why| {
            at.error(format!("cannot ask Ansible whether it has the module `{name}`: {why}"))
                .hint("check that `ansible-playbook --version` works")
        })?;
        found.ok_or_else(|| {
            at.error(format!("there is no module `{name}` in enlist or in Ansible"))
                .hint("correct the name, or install its collection with `ansible-galaxy`")
        })
    }

    fn own_source(&self) -> Option<&[u8]> {
        let mut modules =
            self.own_files.iter().filter(|(path, _)| !path.starts_with("module_utils"));
        modules.next_back().map(|(_, bytes)| &bytes[..])
    }

    /// Ansible would import a collection's code to search it, so those of the project are searched here.
    fn in_a_root(&self) -> Option<Vec<u8>> {
        let moved = ["community.general", "ansible.posix"].map(|it| format!("{it}.{}", self.name));
        let names = self.full_names().into_iter().chain(moved);
        let paths = names.filter_map(|name| {
            let [namespace, collection, name] = name.split('.').collect::<Vec<_>>()[..] else {
                return None;
            };
            let folder = format!("ansible_collections/{namespace}/{collection}/plugins");
            Some(["modules", "action"].map(|kind| format!("{folder}/{kind}/{name}.py")))
        });
        let mut paths =
            paths.flatten().flat_map(|path| self.roots.iter().map(move |it| it.join(&path)));
        paths.find_map(|path| inputs::open(&path).and_then(inputs::read_to_limit).ok())
    }
}

/// Whether the source has `ansible_facts` as a key, as against only reading it in an example.
fn names_facts(source: &[u8]) -> bool {
    const KEY: &[u8] = b"ansible_facts";
    let is_key = |at: usize| source.get(at + KEY.len()).is_some_and(|it| b"\"'= :\\".contains(it));
    memchr::memmem::find_iter(source, KEY).any(is_key)
}

impl Resource for AnsibleAction {
    fn decide(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let action = Action::Ansible(self.clone());
        Ok(Decision::change(action.describe(), vec![action]))
    }
}

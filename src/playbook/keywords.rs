//! The keywords of plays and tasks, and those that tasks inherit from a play, block or call.

use std::sync::Arc;

use crate::inventory::{CONTROLLER_NAMES, connection};
use crate::modules::Type;
use crate::render::jinja::{self, Syntax};
use crate::render::lookup::Lookup;
use crate::render::{
    BranchCondition, Layer, Rank, RenderError, Renderer, Scope, Scoped, TypedRender, check_syntax,
    is_literal,
};
use crate::source::{Entry, InputError, Node, Source};
use crate::step::StepId;

/// The keywords that any item in a list of plays or tasks can have.
pub(super) const COMMON: &[&str] = &["name", "id", "needs"];
/// The keywords that tasks inherit from a play, role, block or call.
pub(super) const INHERITED: &[&str] = &[
    "vars",
    "tags",
    "become",
    "become_user",
    "become_method",
    "remote_user",
    "port",
    "environment",
    "no_log",
    "diff",
    "timeout",
    "ignore_errors",
    "ignore_unreachable",
    "run_once",
    "any_errors_fatal",
    "throttle",
    "check_mode",
    "collections",
    "connection",
    "delegate_facts",
    "module_defaults",
];
const BELOW_A_PLAY: &[&str] = &["when", "delegate_to"];
pub const LOOPS: &[&str] = &[
    "loop",
    "loop_control",
    "with_dict",
    "with_env",
    "with_file",
    "with_fileglob",
    "with_first_found",
    "with_flattened",
    "with_indexed_items",
    "with_items",
    "with_list",
    "with_nested",
    "with_sequence",
    "with_subelements",
    "with_template",
    "with_together",
    "with_vars",
];
pub const PLAY: &[&[&str]] = &[
    COMMON,
    INHERITED,
    &[
        "hosts",
        "reach",
        "gather_facts",
        "gather_subset",
        "gather_timeout",
        "fact_path",
        "vars_files",
    ],
    &["pre_tasks", "roles", "tasks", "post_tasks", "handlers", "force_handlers"],
    &["serial", "max_fail_percentage", "order", "strategy"],
];
pub const BLOCK: &[&[&str]] =
    &[COMMON, INHERITED, BELOW_A_PLAY, &["block", "rescue", "always", "notify"]];
pub const CALL: &[&[&str]] = &[COMMON, INHERITED, BELOW_A_PLAY, &["use", "with"]];
pub const TASK: &[&[&str]] = &[
    COMMON,
    INHERITED,
    BELOW_A_PLAY,
    LOOPS,
    &[
        "args",
        "register",
        "notify",
        "listen",
        "changed_when",
        "failed_when",
        "until",
        "retries",
        "delay",
        "async",
        "poll",
        "action",
        "local_action",
    ],
];
pub const LOOP_CONTROL: &[&[&str]] =
    &[&["loop_var", "index_var", "label", "pause", "extended", "extended_allitems", "break_when"]];
/// The keywords of an entry in `roles`. Its other keys are parameters.
pub const ROLE: &[&[&str]] = &[COMMON, INHERITED, BELOW_A_PLAY, &["role"]];
pub const IMPORTS: &[&str] = &["import_tasks", "import_role"];
pub const IMPORT: &[&[&str]] = &[COMMON, INHERITED, BELOW_A_PLAY, &["args", "notify"]];
pub const INCLUDES: &[&str] = &["include_tasks", "include_role"];
pub const INCLUDE: &[&[&str]] = &[
    COMMON,
    LOOPS,
    &["args", "vars", "tags", "when", "no_log", "ignore_errors", "collections", "run_once"],
];
pub const APPLY: &[&[&str]] = &[INHERITED, BELOW_A_PLAY, &["notify"]];
pub const IMPORT_PLAYBOOK: &[&str] = &["name", "vars", "tags", "when"];

/// Ansible's keywords that enlist does not support. They get a better error than "unknown".
const UNSUPPORTED: &[&str] = &["become_exe", "become_flags", "debugger", "vars_prompt"];

/// Returns the entry whose key is one of `names`, with or without Ansible's prefix.
pub fn action<'a>(node: &'a Node, names: &[&str]) -> Option<&'a Entry> {
    let is_named = |entry: &&Entry| {
        names.contains(
            &entry.key.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy."),
        )
    };
    node.map("").ok()?.iter().find(is_named)
}

pub fn layer(rank: Rank, entries: &[Entry]) -> Layer {
    Layer::new(
        rank,
        entries.iter().map(|entry| (entry.key.clone(), Scoped::Variable(entry.value.clone()))),
    )
}

/// `LOOPS` has the usual ones, but `with_` can stand before any lookup.
pub fn is_loop(key: &str) -> bool {
    LOOPS.contains(&key) || key.strip_prefix("with_").is_some_and(|name| Lookup::find(name).is_ok())
}

pub fn is_known(key: &str, known: &[&[&str]]) -> bool {
    known.iter().any(|group| group.contains(&key) || group.contains(&"loop") && is_loop(key))
}

pub fn unsupported(entry: &Entry) -> Option<InputError> {
    let key = entry.key.trim_start_matches("ansible.builtin.");
    if let Some(Err(refusal)) = key.strip_prefix("with_").map(Lookup::find) {
        return Some(refusal.at(&entry.key_span));
    }
    let hint = if key == "include" {
        "use `import_tasks` or `include_tasks`"
    } else if UNSUPPORTED.contains(&key) {
        "remove it; docs/reference/playbooks.md lists the keywords that work"
    } else {
        return None;
    };
    Some(entry.key_span.error(format!("`{key}` is not supported")).hint(hint))
}

/// Refuses the first key that is not in `known`, so that nothing is silently ignored.
pub fn allow_only(node: &Node, what: &str, known: &[&[&str]]) -> Result<(), InputError> {
    match node.map(what)?.iter().find(|entry| !is_known(&entry.key, known)) {
        None => Ok(()),
        Some(entry) => Err(unsupported(entry).unwrap_or_else(|| {
            let error =
                entry.key_span.error(format!("`{}` is not a valid keyword for {what}", entry.key));
            error.suggest(&entry.key, known.iter().flat_map(|group| group.iter().copied()))
        })),
    }
}

/// Reads a boolean that affects the task graph, and so cannot depend on a variable.
pub fn fixed_flag(node: &Node, key: &str) -> Result<Option<bool>, InputError> {
    let Some(value) = node.get(key) else { return Ok(None) };
    let flag = Type::Bool.coerce(value.to_value(), None).ok().and_then(|flag| flag.as_bool());
    let error = || {
        value.span.error(format!("`{key}` must be true or false")).hint("it cannot contain Jinja")
    };
    flag.map(Some).ok_or_else(error)
}

pub fn collections(node: &Node) -> Vec<String> {
    let names = node.get("collections").map(Node::one_or_many).unwrap_or_default();
    names.iter().filter_map(Node::as_text).map(str::to_owned).collect()
}

pub fn conditions(node: &Node, key: &str) -> Result<Vec<Node>, InputError> {
    let Some(value) = node.get(key) else { return Ok(Vec::new()) };
    check_syntax(value, Syntax::Expression)?;
    Ok(value.one_or_many().to_vec())
}

pub fn value(node: &Node, key: &str) -> Result<Option<Node>, InputError> {
    let value = node.get(key).filter(|value| !value.is_null());
    value.map(|value| check_syntax(value, Syntax::Template).map(|()| value.clone())).transpose()
}

/// Reads a keyword, and checks its type now if it has no Jinja, since a run may seldom read it.
pub fn typed(node: &Node, key: &str, kind: Type) -> Result<Option<Node>, InputError> {
    let value = value(node, key)?;
    if let Some(value) = value.as_ref().filter(|value| is_literal(value)) {
        kind.check(key, value.to_value(), value, Some(&value.span))?;
    }
    Ok(value)
}

pub fn variable_name<'a>(node: &'a Node, what: &str) -> Result<&'a str, InputError> {
    let name = node.text(what)?;
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_word && name.starts_with(|c: char| !c.is_numeric()) {
        return Ok(name);
    }
    Err(node
        .span
        .error(format!("`{name}` is not a valid variable name"))
        .hint("use letters, digits and `_`"))
}

/// The keywords that a task inherits from the play, blocks and calls around it, with its own
/// applied last.
#[derive(Clone, Default)]
pub struct Inherited {
    pub scope: Arc<Scope>,
    /// The lists of conditions, outermost first, each with the scope that it was written in.
    pub when: Vec<(Arc<Scope>, Vec<Node>)>,
    /// The includes and block parts around the task. A host runs the task only if it takes them
    /// all.
    pub branch_conditions: Vec<BranchCondition>,
    /// Whether the task is in a file that only matches an include's name, and that may have another
    /// purpose.
    pub is_speculative: bool,
    pub tags: Vec<String>,
    pub environment: Vec<Node>,
    pub elevate: Option<Node>,
    pub elevate_to: Option<Node>,
    pub delegate_to: Option<Node>,
    pub no_log: Option<Node>,
    pub check_mode: Option<Node>,
    pub timeout: Option<Node>,
    pub ignore_errors: Option<Node>,
    pub ignore_unreachable: Option<Node>,
    pub diff: Option<Node>,
    pub any_errors_fatal: Option<Node>,
    pub throttle: Option<Node>,
    pub run_once: bool,
    /// If this is set, the hosts meet as for `run_once`, and its value then decides who runs the task.
    pub run_once_if: Option<Node>,
    pub delegate_facts: Option<Node>,
    /// Whether a keyword says that the task runs on the controller.
    pub names_controller: bool,
    /// The tags with Jinja, each with its scope. The loader adds their values to `tags`.
    pub(super) templated_tags: Vec<(Arc<Scope>, Node)>,
    /// The default arguments, by the name of the module. A later entry replaces an earlier one.
    pub(super) module_defaults: Vec<Entry>,
    /// The collections in which a role's short name is looked for.
    pub(super) collections: Vec<String>,
}

impl Inherited {
    /// Returns the first `when` that is false, starting from the outermost block or call.
    pub fn first_false(&self, renderer: &Renderer) -> Result<Option<&Node>, RenderError> {
        let mut unknown = self.undecided_by(renderer);
        for (scope, conditions) in &self.when {
            match renderer.in_scope(scope).first_false(conditions) {
                Ok(None) => {}
                Err(RenderError::Unknown(step)) => unknown = unknown.max(Some(step)),
                Err(_) if unknown.is_some() => break,
                settled => return settled,
            }
        }
        unknown.map_or(Ok(None), |step| Err(RenderError::Unknown(step)))
    }

    pub(super) fn is_conditional(&self) -> bool {
        !self.branch_conditions.is_empty() || self.when.iter().any(|(_, when)| !when.is_empty())
    }

    /// Returns the step that a plan would have to run to know whether the host takes every branch
    /// around the task.
    pub fn undecided_by(&self, renderer: &Renderer) -> Option<StepId> {
        let undecided = self.branch_conditions.iter().filter_map(|condition| {
            match renderer.takes_branch(*condition) {
                Err(RenderError::Unknown(step)) => Some(step),
                _ => None,
            }
        });
        undecided.max().max(renderer.may_have_ended())
    }

    pub(super) fn with_variables(&self, node: &Node, rank: Rank) -> Result<Self, InputError> {
        let variables = value(node, "vars")?;
        let entries =
            variables.as_ref().map_or(Ok(&[][..]), |variables| variables.map("`vars`"))?;
        Ok(Self { scope: self.scope.nest(layer(rank, entries)), ..self.clone() })
    }

    /// Enters a template call. A template cannot see its caller's variables, so each inherited
    /// keyword that contains Jinja is passed in as an extra parameter.
    pub(super) fn enter_call(
        mut self,
        number: usize,
        mut parameters: Vec<(String, Scoped)>,
        exports: Vec<String>,
    ) -> Self {
        let keywords = [
            &mut self.elevate,
            &mut self.elevate_to,
            &mut self.delegate_to,
            &mut self.no_log,
            &mut self.timeout,
            &mut self.ignore_errors,
            &mut self.ignore_unreachable,
            &mut self.check_mode,
            &mut self.diff,
            &mut self.any_errors_fatal,
            &mut self.throttle,
            &mut self.run_once_if,
            &mut self.delegate_facts,
        ];
        let nodes = keywords.into_iter().flatten().chain(&mut self.environment);
        for node in nodes.filter(|node| !is_literal(node)) {
            let name = format!("_keyword_{number}_{}", parameters.len());
            let span = Source::new(&name, "").whole();
            let written = node.clone();
            let render: TypedRender =
                Arc::new(move |_, renderer| renderer.at_call().node(&written));
            *node = Node::from_text(&format!("{{{{ {name} }}}}"), node.span.clone());
            parameters.push((name, Scoped::Parameter(Node::from_text("", span), render)));
        }
        // A template's tasks do what its author wrote, whatever defaults its caller has.
        Self {
            scope: self.scope.call(number, parameters, exports),
            module_defaults: Vec::new(),
            ..self
        }
    }

    pub(super) fn nest(&self, node: &Node) -> Result<Self, InputError> {
        self.nest_at(node, Rank::Task)
    }

    /// Applies the keywords of `node`, and gives its `vars` this rank.
    pub(super) fn nest_at(&self, node: &Node, rank: Rank) -> Result<Self, InputError> {
        let mut nested = self.with_variables(node, rank)?;
        // The keyword is the weakest definition of its variable, so any variable overrides it, and
        // it overrides a command-line flag.
        for (key, kind, name) in [
            ("remote_user", Type::Line, "ansible_user"),
            ("port", Type::Int, "ansible_port"),
            ("connection", Type::Choice(connection::KINDS), "ansible_connection"),
        ] {
            let setting =
                typed(node, key, kind)?.map(|value| (name.to_owned(), Scoped::Variable(value)));
            nested.scope = nested.scope.nest(Layer::new(Rank::Default, setting));
        }
        nested.when.push((Arc::clone(&nested.scope), conditions(node, "when")?));
        let environment = value(node, "environment")?;
        nested.environment.extend(environment.iter().flat_map(Node::one_or_many).cloned());
        if let Some(value) = typed(node, "run_once", Type::Bool)? {
            nested.run_once = !is_literal(&value) || fixed_flag(node, "run_once")? == Some(true);
            nested.run_once_if = Some(value).filter(|value| !is_literal(value));
        }
        for tag in
            value(node, "tags")?.iter().flat_map(Node::one_or_many).flat_map(Node::one_or_many)
        {
            match tag.text("a tag")? {
                text if jinja::is_template(text) => {
                    nested.templated_tags.push((Arc::clone(&nested.scope), tag.clone()))
                }
                text => nested.tags.extend(text.split(',').map(|tag| tag.trim().to_owned())),
            }
        }
        let text = |key| node.get(key).and_then(Node::as_text);
        nested.names_controller |= text("connection") == Some("local")
            || text("delegate_to").is_some_and(|name| CONTROLLER_NAMES.contains(&name));
        nested.collections.splice(..0, collections(node));
        for defaults in value(node, "module_defaults")?.iter().flat_map(Node::one_or_many) {
            for entry in defaults.map("`module_defaults`")? {
                if entry.key.starts_with("group/") {
                    let error =
                        entry.key_span.error("defaults for a group of modules are not supported");
                    return Err(error.hint("name each module"));
                }
                entry.value.map("the default arguments")?;
                nested.module_defaults.push(entry.clone());
            }
        }
        if let Some(method) =
            node.get("become_method").filter(|method| method.as_text() != Some("sudo"))
        {
            return Err(method
                .span
                .error("`sudo` is the only supported become method")
                .hint("remove this line"));
        }
        for (key, kind, setting) in [
            ("become", Type::Bool, &mut nested.elevate),
            ("become_user", Type::Line, &mut nested.elevate_to),
            ("delegate_to", Type::Line, &mut nested.delegate_to),
            ("no_log", Type::Bool, &mut nested.no_log),
            ("check_mode", Type::Bool, &mut nested.check_mode),
            ("timeout", Type::Int, &mut nested.timeout),
            ("ignore_errors", Type::Bool, &mut nested.ignore_errors),
            ("ignore_unreachable", Type::Bool, &mut nested.ignore_unreachable),
            ("diff", Type::Bool, &mut nested.diff),
            ("any_errors_fatal", Type::Bool, &mut nested.any_errors_fatal),
            ("throttle", Type::Int, &mut nested.throttle),
            ("delegate_facts", Type::Bool, &mut nested.delegate_facts),
        ] {
            *setting = typed(node, key, kind)?.or(setting.take());
        }
        Ok(nested)
    }
}

//! Flattens plays, blocks and template calls into steps, and resolves `needs` and `notify`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use super::keywords::{self, Inherited};
use super::{
    Edge, EdgeKind, Library, Play, Playbook, PlaybookFile, Step, StepKind, Task, call, template,
};
use crate::modules::LocalFiles;
use crate::render::Scope;
use crate::source::{Entry, InputError, InputErrors, Node, NodeKind, Span, yaml};
use crate::step::StepId;

const MAX_STEPS: usize = 20_000;

pub fn load(file: &PlaybookFile, library: &Library) -> Result<Playbook, InputErrors> {
    let document = yaml::parse(&file.source)?;
    let plays = document
        .list("a playbook")
        .map_err(|error| error.hint("start each play with `- hosts: GROUP`"))?;
    if plays.is_empty() {
        return Err(document
            .span
            .error("this playbook has no play")
            .hint("start one with `- hosts: GROUP`")
            .into());
    }
    let mut loader = Loader::new(library);
    for play in plays {
        let loaded = loader.play(play, &file.files);
        loader.errors.keep(loaded);
    }
    loader.resolve_needs();
    let Loader { plays, steps, errors, .. } = loader;
    let tasks = steps.iter().filter_map(Step::task);
    let set_by_tasks: HashSet<String> = tasks
        .flat_map(|task| task.sets().chain(task.register.as_deref()))
        .map(str::to_owned)
        .collect();
    errors.or(Playbook { name: file.source.name().to_owned(), plays, steps, set_by_tasks })
}

struct Loader<'a> {
    library: &'a Library,
    plays: Vec<Play>,
    steps: Vec<Step>,
    errors: InputErrors,
    /// By the number of the template call that they belong to; 0 is the playbook.
    ids: IndexMap<(usize, String), Range<usize>>,
    calls: usize,
    needs: Vec<(StepId, Reference)>,
    /// The current play's, until its end.
    notifies: Vec<(StepId, Reference)>,
    handlers: Vec<(Node, Frame)>,
    parameters: Vec<(Arc<Scope>, String)>,
    /// Across plays, or one play would settle what another's handler of the same name owes.
    uses_of_key: HashMap<String, usize>,
}

/// A name in `needs` or `notify`, and the calls to look it up in, outermost first.
#[derive(Clone)]
struct Reference {
    name: Node,
    calls: Vec<usize>,
}

/// Where in the tree of plays, blocks and calls a task stands.
#[derive(Clone)]
struct Frame {
    around: Inherited,
    files: Arc<LocalFiles>,
    calls: Vec<usize>,
    templates: Vec<String>,
}

/// What a step waits for, before the names in `needs` are resolved.
#[derive(Clone, Default)]
struct Waits {
    edge: Option<Edge>,
    needs: Vec<Reference>,
}

impl Waits {
    fn following(from: Range<usize>) -> Self {
        Self { edge: Some(Edge { from, kind: EdgeKind::Follows }), needs: Vec::new() }
    }

    fn and_needs(&self, needs: &Node, frame: &Frame) -> Self {
        let named = needs
            .one_or_many()
            .iter()
            .map(|name| Reference { name: name.clone(), calls: frame.calls.clone() });
        Self { edge: self.edge.clone(), needs: self.needs.iter().cloned().chain(named).collect() }
    }
}

impl<'a> Loader<'a> {
    fn new(library: &'a Library) -> Self {
        Self {
            library,
            plays: Vec::new(),
            steps: Vec::new(),
            errors: InputErrors::default(),
            ids: IndexMap::new(),
            calls: 0,
            needs: Vec::new(),
            notifies: Vec::new(),
            handlers: Vec::new(),
            parameters: Vec::new(),
            uses_of_key: HashMap::new(),
        }
    }

    fn play(&mut self, node: &Node, files: &Arc<LocalFiles>) -> Result<(), InputError> {
        let span = first_key(node);
        let start = self.steps.len();
        // Registered first, so that a mistake in this play does not also fail those that need it.
        let id = self.declare(node, &[0], start..start)?;
        keywords::allow_only(node, "a play", keywords::PLAY)?;
        let hosts = keywords::value(node, "hosts")?
            .ok_or_else(|| span.error("this play has no `hosts`").hint("add `hosts: GROUP`"))?;
        let name =
            name_of(node)?.unwrap_or_else(|| crate::render::jinja::to_text(&hosts.to_value()));
        let around = Inherited { scope: Scope::of_play(self.plays.len()), ..Inherited::default() };
        let around = around.nest(node)?;
        let frame =
            Frame { around, files: Arc::clone(files), calls: vec![0], templates: Vec::new() };
        let facts = facts_task(node, &frame)?;

        let waits = match node.get("needs") {
            Some(needs) => Waits::default().and_needs(needs, &frame),
            None => {
                let edge = self
                    .plays
                    .last()
                    .map(|above| Edge { from: above.steps.clone(), kind: EdgeKind::AfterPlay });
                Waits { edge, needs: Vec::new() }
            }
        };
        self.push(name.clone(), &span, StepKind::Start, &frame, &waits);
        if let Some(task) = facts {
            let waits = Waits::following(start..start + 1);
            self.push(
                "Gather facts".into(),
                &span,
                StepKind::Facts(Box::new(task)),
                &frame,
                &waits,
            );
        }
        self.body(node, &frame, &Waits::following(start..self.steps.len()));
        let flush = StepKind::Flush { ends_play: true, settings: Box::default() };
        self.push(
            "Run handlers".into(),
            &span,
            flush,
            &frame,
            &Waits::following(start..self.steps.len()),
        );

        let steps = start..self.steps.len();
        self.ids.extend(id.map(|id| (id, steps.clone())));
        self.load_handlers();
        let handlers = steps.end..self.steps.len();
        let parameters = std::mem::take(&mut self.parameters);
        self.plays.push(Play {
            name,
            hosts,
            reach: keywords::value(node, "reach")?,
            scope: frame.around.scope,
            steps,
            handlers,
            parameters,
        });
        Ok(())
    }

    /// The tasks and handlers of a play or a template.
    fn body(&mut self, node: &Node, frame: &Frame, entry: &Waits) {
        let mut list = |key| self.errors.keep(node.get(key)?.list(&format!("`{key}`")));
        let (handlers, tasks) =
            (list("handlers").unwrap_or_default(), list("tasks").unwrap_or_default());
        self.handlers.extend(handlers.iter().map(|handler| (handler.clone(), frame.clone())));
        self.tasks(tasks, frame, entry);
    }

    fn tasks(&mut self, tasks: &[Node], frame: &Frame, entry: &Waits) {
        let mut above = entry.clone();
        for node in tasks {
            let waits = node
                .get("needs")
                .map_or_else(|| above.clone(), |needs| entry.and_needs(needs, frame));
            let start = self.steps.len();
            let loaded = self.item(node, frame, &waits);
            self.errors.keep(loaded);
            let declared = self.declare(node, &frame.calls, start..self.steps.len());
            self.errors.keep(declared);
            above = if start < self.steps.len() {
                Waits::following(start..self.steps.len())
            } else {
                waits
            };
        }
    }

    fn item(&mut self, node: &Node, frame: &Frame, waits: &Waits) -> Result<(), InputError> {
        let span = first_key(node);
        if self.steps.len().max(self.calls) > MAX_STEPS {
            return Err(InputError::new(format!(
                "the playbook expands to more than the limit of {MAX_STEPS} tasks"
            )));
        }
        if let Some(name) = node.get("use") {
            return self.call(node, name, frame, waits);
        }
        if let Some(block) = node.get("block") {
            keywords::allow_only(node, "a block", keywords::BLOCK)?;
            let inner = Frame { around: frame.around.nest(node)?, ..frame.clone() };
            self.tasks(block.list("`block`")?, &inner, waits);
            return Ok(());
        }
        let entry = call::module_entry(node)?;
        if let Some(listen) = node.get("listen") {
            return Err(listen
                .span
                .error("only a handler can listen")
                .hint("move this task under `handlers`"));
        }
        let kind = if call::is_meta(entry) {
            flush(node, entry, frame)?
        } else {
            StepKind::Task(Box::new(Task::read(node, entry, &frame.around, &frame.files)?))
        };
        let step = self.push(
            name_of(node)?.unwrap_or_else(|| entry.key.clone()),
            &span,
            kind,
            frame,
            waits,
        );
        self.note_notifies(node, step, frame);
        Ok(())
    }

    fn call(
        &mut self,
        node: &Node,
        name: &Node,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        keywords::allow_only(node, "a template call", keywords::CALL)?;
        let text = name.text("`use`")?;
        if frame.templates.iter().any(|caller| caller == text) {
            let error = name.span.error(format!("the task template `{text}` calls itself"));
            return Err(
                error.hint(format!("the calls are {} → {text}", frame.templates.join(" → ")))
            );
        }
        let file = self.library.find(name)?;
        let document = yaml::parse(&file.source)?;
        let bound = template::bind(&document, node, name)?;
        let names: Vec<String> = bound.iter().map(|(name, _)| name.clone()).collect();
        let exports = document.get("exports").map(Node::one_or_many).unwrap_or_default();
        let exported = exports
            .iter()
            .map(|name| keywords::variable_name(name, "a name in `exports`").map(str::to_owned));
        self.calls += 1;
        let around = frame.around.nest(node)?;
        let around = around.enter_call(self.calls, bound, exported.collect::<Result<_, _>>()?);
        self.parameters.extend(names.into_iter().map(|name| (Arc::clone(&around.scope), name)));
        let inner = Frame {
            around: around.with_variables(&document)?,
            files: file.files,
            calls: [&frame.calls[..], &[self.calls]].concat(),
            templates: [&frame.templates[..], &[text.to_owned()]].concat(),
        };
        self.body(&document, &inner, waits);
        Ok(())
    }

    fn push(
        &mut self,
        name: String,
        span: &Span,
        kind: StepKind,
        frame: &Frame,
        waits: &Waits,
    ) -> StepId {
        let id = StepId(self.steps.len());
        self.needs.extend(waits.needs.iter().map(|reference| (id, reference.clone())));
        let (template, edges) =
            (frame.templates.last().cloned(), waits.edge.iter().cloned().collect());
        self.steps.push(Step {
            play: self.plays.len(),
            name,
            template,
            span: span.clone(),
            kind,
            edges,
        });
        id
    }

    fn declare(
        &mut self,
        node: &Node,
        calls: &[usize],
        steps: Range<usize>,
    ) -> Result<Option<(usize, String)>, InputError> {
        let Some(id) = node.get("id") else { return Ok(None) };
        let key = (calls.last().copied().unwrap_or(0), id.text("`id`")?.to_owned());
        match self.ids.insert(key.clone(), steps) {
            None => Ok(Some(key)),
            Some(_) => {
                Err(id.span.error(format!("the id `{}` is used twice", key.1)).hint("rename one"))
            }
        }
    }

    fn resolve_needs(&mut self) {
        for (step, Reference { name, calls }) in std::mem::take(&mut self.needs) {
            let Some(text) = self.errors.keep(name.text("a name in `needs`")) else { continue };
            match calls.iter().rev().find_map(|call| self.ids.get(&(*call, text.to_owned()))) {
                Some(from) => {
                    let edge =
                        Edge { from: from.clone(), kind: EdgeKind::Needs(name.span.clone()) };
                    self.steps[step.0].edges.push(edge);
                }
                None => {
                    let visible = self
                        .ids
                        .keys()
                        .filter(|(call, _)| calls.contains(call))
                        .map(|(_, id)| id.as_str());
                    let error = name.span.error(format!("no task or play has the id `{text}`"));
                    self.errors.push(
                        error
                            .hint(format!("add `id: {text}` to the one that is meant"))
                            .suggest(text, visible),
                    );
                }
            }
        }
    }

    fn note_notifies(&mut self, node: &Node, step: StepId, frame: &Frame) {
        let names = node.get("notify").map(Node::one_or_many).unwrap_or_default();
        self.notifies.extend(
            names
                .iter()
                .map(|name| (step, Reference { name: name.clone(), calls: frame.calls.clone() })),
        );
    }

    fn load_handlers(&mut self) {
        let mut topics: IndexMap<(usize, String), Vec<StepId>> = IndexMap::new();

        for (node, frame) in std::mem::take(&mut self.handlers) {
            let listens = node.get("listen").map(Node::one_or_many).unwrap_or_default();
            let names: Vec<&str> =
                node.get("name").into_iter().chain(listens).filter_map(Node::as_text).collect();
            let loaded = self.handler(&node, &names, &frame);
            let step = self.errors.keep(loaded);
            for name in names {
                let call = frame.calls.last().copied().unwrap_or(0);
                topics.entry((call, name.to_owned())).or_default().extend(step);
            }
        }
        for (step, Reference { name, calls }) in std::mem::take(&mut self.notifies) {
            let Some(text) = self.errors.keep(name.text("a name in `notify`")) else { continue };
            let found = calls.iter().rev().find_map(|call| topics.get(&(*call, text.to_owned())));
            match (found, &mut self.steps[step.0].kind) {
                (Some(handlers), StepKind::Task(task) | StepKind::Handler { task, .. }) => {
                    task.notifies.extend(handlers)
                }
                _ => {
                    let visible = topics
                        .keys()
                        .filter(|(call, _)| calls.contains(call))
                        .map(|(_, name)| name.as_str());
                    let error = name.span.error(format!("this play has no handler `{text}`"));
                    self.errors.push(error.hint("add it under `handlers`").suggest(text, visible));
                }
            }
        }
    }

    fn handler(
        &mut self,
        node: &Node,
        names: &[&str],
        frame: &Frame,
    ) -> Result<StepId, InputError> {
        let span = first_key(node);
        if let Some(key) = ["id", "needs", "run_once", "use", "block"]
            .into_iter()
            .find(|key| node.get(key).is_some())
        {
            return Err(span
                .error(format!("a handler cannot have `{key}`"))
                .hint("a handler is one task, run on each host that notified it"));
        }
        let name = names
            .first()
            .ok_or_else(|| span.error("this handler has no name").hint("add `name: …`"))?;
        // The conditions of a call decide whether its tasks notify, not whether a debt is paid.
        let around = Inherited { when: Vec::new(), run_once: false, ..frame.around.clone() };
        let task = Box::new(Task::read(node, call::module_entry(node)?, &around, &frame.files)?);
        let key = [&frame.templates[..], &[(*name).to_owned()]].concat().join("/");
        let uses = self.uses_of_key.entry(key.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        let key = if *uses == 1 { key } else { format!("{key}#{uses}") };
        let step = self.push(
            (*name).to_owned(),
            &span,
            StepKind::Handler { task, key },
            frame,
            &Waits::default(),
        );
        self.note_notifies(node, step, frame);
        Ok(step)
    }
}

fn first_key(node: &Node) -> Span {
    let first = node.map("").ok().and_then(<[Entry]>::first);
    first.map_or(&node.span, |entry| &entry.key_span).clone()
}

fn name_of(node: &Node) -> Result<Option<String>, InputError> {
    keywords::value(node, "name")?.map(|name| name.text("`name`").map(str::to_owned)).transpose()
}

fn flush(node: &Node, entry: &Entry, frame: &Frame) -> Result<StepKind, InputError> {
    keywords::allow_only(
        node,
        "a `meta` task",
        &[&["name", "id", "needs", "tags", "when", &entry.key]],
    )?;
    if entry.value.as_text() != Some("flush_handlers") {
        return Err(entry
            .value
            .span
            .error("`flush_handlers` is the only `meta` task")
            .hint("remove this task"));
    }
    Ok(StepKind::Flush { ends_play: false, settings: Box::new(frame.around.nest(node)?) })
}

/// A play's fact keywords are a call of `setup`.
fn facts_task(play: &Node, frame: &Frame) -> Result<Option<Task>, InputError> {
    if keywords::fixed_flag(play, "gather_facts")? == Some(false) {
        return Ok(None);
    }
    let is_argument =
        |entry: &&Entry| ["gather_subset", "gather_timeout"].contains(&entry.key.as_str());
    let arguments =
        NodeKind::Map(play.map("a play")?.iter().filter(is_argument).cloned().collect());
    let span = first_key(play);
    let call = Entry {
        key: "setup".into(),
        key_span: span.clone(),
        value: Node { span, kind: arguments },
    };
    let settings = Inherited { tags: vec!["always".into()], ..frame.around.clone() };
    Task::plain(&call, settings, &frame.files, None).map(Some)
}

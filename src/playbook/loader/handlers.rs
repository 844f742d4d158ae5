//! Loads a play's handlers, and resolves each `notify` to the handlers that it names.

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::needs::{Reference, Waits};

use super::{Frame, Loader, first_key, list, title};
use crate::modules::Meta;
use crate::playbook::{NotifyByName, StepKind, call, keywords};
use crate::render::check_syntax;
use crate::render::jinja::{Syntax, is_template, may_render_to};
use crate::source::{InputError, Node};
use crate::step::StepId;

/// The handlers of a play, a template or a role.
pub struct List {
    nodes: Vec<Node>,
    frame: Frame,
    /// The file of a role's handlers. A role has one list, however often it is used.
    file: Option<PathBuf>,
}

/// A list whose handlers have their steps.
#[derive(Clone)]
pub struct Loaded {
    file: Option<PathBuf>,
    calls: Vec<usize>,
    /// Whether a host may never reach the role or the call that it belongs to.
    is_optional: bool,
    handlers: Vec<Handler>,
}

/// A word that a handler answers to.
pub struct HandlerName {
    pub word: String,
    pub step: StepId,
    /// All the handlers of a topic run, but only the last one of a name.
    pub is_topic: bool,
}

impl Loaded {
    /// The handlers of a task template are private to its call, and so are left out.
    pub(super) fn names(&self) -> impl Iterator<Item = HandlerName> {
        self.handlers.iter().filter(|it| it.call == 0).flat_map(|handler| {
            let names = handler.names.iter().map(|word| (word, false));
            let words = names.chain(handler.topics.iter().map(|word| (word, true)));
            words.filter_map(|(word, is_topic)| {
                Some(HandlerName { word: word.clone(), step: handler.step?, is_topic })
            })
        })
    }
}

#[derive(Clone)]
struct Handler {
    /// This is `None` if the handler has an error, which should not also fail the tasks that notify
    /// it.
    step: Option<StepId>,
    call: usize,
    /// The handler's name and, inside a role, also `role : name`.
    names: Vec<String>,
    topics: Vec<String>,
}

impl Loader<'_> {
    pub(super) fn note_handlers(&mut self, nodes: &[Node], frame: &Frame, file: Option<PathBuf>) {
        let is_same = |list: &&mut List| {
            file.is_some() && list.file == file && list.frame.calls == frame.calls
        };
        match self.current.handlers.iter_mut().find(is_same) {
            // As in Ansible, the last use supplies the variables, unless a host may never reach it.
            Some(known) if frame.around.branch_conditions.is_empty() => known.frame = frame.clone(),
            Some(_) => {}
            None => self.current.handlers.push(List {
                nodes: nodes.to_vec(),
                frame: frame.clone(),
                file,
            }),
        }
    }

    pub(super) fn note_notifies(&mut self, node: &Node, step: StepId, frame: &Frame) {
        let own = node.get("notify").map(|names| Reference::each(Some(names), &frame.calls, frame));
        let references = own.unwrap_or_else(|| frame.notify.clone());
        self.current.notifies.extend(references.into_iter().map(|reference| (step, reference)));
    }

    pub(super) fn load_handlers(&mut self) {
        let mut loaded = std::mem::take(&mut self.current.loaded_handlers);
        for List { nodes, mut frame, file } in std::mem::take(&mut self.current.handlers) {
            let is_same =
                |list: &&Loaded| file.is_some() && list.file == file && list.calls == frame.calls;
            if loaded.iter().any(|list| is_same(&list)) {
                continue;
            }
            if let Some(list) = self.current.deferred_handlers.iter().find(is_same) {
                loaded.push(list.clone());
                continue;
            }
            let is_optional = !frame.around.branch_conditions.is_empty();
            // The conditions of a call decide whether its tasks notify, but not whether a pending
            // handler runs.
            (frame.around.when, frame.around.branch_conditions, frame.notify) = Default::default();
            (frame.around.run_once, frame.around.is_speculative) = (false, false);
            frame.around.run_once_if = None;
            let mut handlers = Vec::new();
            self.handlers(&nodes, &frame, &[], &mut handlers);
            let list = Loaded { file, calls: frame.calls, is_optional, handlers };
            self.current.deferred_handlers.extend(self.deferred_play.map(|_| list.clone()));
            loaded.push(list);
        }
        // If two handlers have the same name, the later list wins. Within a list, the first handler
        // wins.
        let mut lists = Vec::from_iter(loaded.iter().rev());
        lists.sort_by_key(|list| list.is_optional);
        let mut by_name_or_topic: IndexMap<(usize, &str), Vec<StepId>> = IndexMap::new();
        let mut taken = HashSet::new();
        for handler in lists.iter().flat_map(|list| &list.handlers) {
            let by_name = handler.names.iter().map(|name| (name, Some(name)));
            let by_topic = handler.topics.iter().map(|topic| (topic, handler.names.first()));
            for (word, name) in by_name.chain(by_topic) {
                if name.is_none() || taken.insert((handler.call, word, name)) {
                    by_name_or_topic.entry((handler.call, word)).or_default().extend(handler.step);
                }
            }
        }
        for (step, reference) in std::mem::take(&mut self.current.notifies) {
            let found = notified(&reference, &by_name_or_topic).or_else(|error| {
                // A role that is loaded during the run may bring the handler.
                let may_come = self.current.has_deferred_include && !error.is_near_miss();
                let by_name = NotifyByName { name: reference.name.clone(), handlers: Vec::new() };
                may_come.then_some(Notified::ByName(by_name)).ok_or(error)
            });
            if found.is_err() && self.current.has_lost_handlers {
                continue;
            }
            let found = self.keep(reference.guess, found);
            if let StepKind::Task(task) | StepKind::Handler { task, .. } =
                &mut self.steps[step.0].kind
            {
                match found {
                    Some(Notified::These(handlers)) => task.notifies.extend(handlers),
                    Some(Notified::ByName(by_name)) => task.notifies_by_name.push(by_name),
                    None => {}
                }
            }
        }
        self.current.loaded_handlers = loaded;
    }

    /// `topics` are the names of the includes around these handlers, to which they all listen.
    fn handlers(
        &mut self,
        nodes: &[Node],
        frame: &Frame,
        topics: &[String],
        found: &mut Vec<Handler>,
    ) {
        for node in nodes {
            let loaded =
                self.check_size().and_then(|()| self.handler_item(node, frame, topics, found));
            self.keep(frame.guess, loaded);
        }
    }

    fn handler_item(
        &mut self,
        node: &Node,
        frame: &Frame,
        around: &[String],
        found: &mut Vec<Handler>,
    ) -> Result<(), InputError> {
        let node = &call::with_module_as_key(node)?;
        let refused = keywords::action(
            node,
            &["id", "needs", "run_once", "use", "import_role", "include_role"],
        );
        let texts = |key| -> Vec<String> {
            let nodes = node.get(key).map(Node::one_or_many).unwrap_or_default();
            nodes.iter().filter_map(Node::as_text).map(str::to_owned).collect()
        };
        let (mut names, mut topics) = (texts("name"), [texts("listen"), around.to_vec()].concat());
        if let (Some(role), Some(name)) = (&frame.role, names.first().cloned()) {
            names.extend(
                IndexSet::from([role.full_name(), role.name.clone()])
                    .iter()
                    .map(|role| format!("{role} : {name}")),
            );
        }
        let (import, include) =
            (keywords::action(node, &["import_tasks"]), keywords::action(node, &["include_tasks"]));
        if refused.is_none() && (import.or(include).is_some() || node.get("block").is_some()) {
            let opened = match (import, include) {
                (Some(import), _) => self.imported_tasks(node, import, frame),
                (_, Some(include)) => self.included_handlers(node, include, frame),
                // As in Ansible, only the body of a block has handlers, so its `rescue` never runs.
                _ => keywords::allow_only(node, "a block", keywords::BLOCK)
                    .and_then(|()| Ok((list(node, "block")?.to_vec(), frame.enclosed_by(node)?))),
            };
            self.current.has_lost_handlers |= opened.is_err();
            let (nodes, inner) = opened?;
            topics.append(&mut names);
            self.handlers(&nodes, &inner, if include.is_some() { &topics } else { around }, found);
            return Ok(());
        }
        self.current.has_lost_handlers |= refused.is_some();
        let step = match (refused, names.first().or(topics.first())) {
            (Some(entry), _) => {
                Err(entry.key_span.error(format!("a handler cannot have `{}`", entry.key)).hint(
                    "a handler is a single task that runs on each host that notified it; to \
                     run several, have each `listen` to the same name",
                ))
            }
            (_, None) => {
                Err(first_key(node).error("this handler has no name").hint("add `name: …`"))
            }
            (_, Some(name)) => self.handler(node, name, frame),
        };

        let call = frame.calls.last().copied().unwrap_or(0);
        found.push(Handler { step: step.as_ref().ok().copied(), call, names, topics });
        step.map(drop)
    }

    fn handler(&mut self, node: &Node, name: &str, frame: &Frame) -> Result<StepId, InputError> {
        let (entry, fallback) = self.called(node, frame)?;
        let mut task = self.task(node, (entry, fallback), frame)?;
        if matches!(task.meta, Some(Meta::EndRole(_) | Meta::ClearHostErrors)) {
            return Err(entry
                .value
                .span
                .error("a handler cannot have this action")
                .hint("make it a task"));
        }
        task.settings.run_once = false;
        let name = title(node, name, frame)?;
        let key = [&frame.templates[..], std::slice::from_ref(&name)].concat().join("/");
        let uses = self.uses_of_key.entry(key.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        let key = if *uses == 1 { key } else { format!("{key}#{uses}") };
        let step = self.push(
            name,
            &first_key(node),
            StepKind::Handler { task, key },
            frame,
            &Waits::default(),
        );
        self.note_notifies(node, step, frame);
        Ok(step)
    }
}

enum Notified {
    These(Vec<StepId>),
    ByName(NotifyByName),
}

fn notified(
    Reference { name, namespaces, .. }: &Reference,
    by_name_or_topic: &IndexMap<(usize, &str), Vec<StepId>>,
) -> Result<Notified, InputError> {
    let text = name.text("a name in `notify`")?;
    let found = namespaces.iter().rev().find_map(|call| by_name_or_topic.get(&(*call, text)));
    if let Some(handlers) = found {
        return Ok(Notified::These(handlers.clone()));
    }
    check_syntax(name, Syntax::Template)?;
    let may_match = |word: &str| match (is_template(text), is_template(word)) {
        (true, true) => true,
        (true, false) => may_render_to(text, word),
        (false, is_templated) => is_templated && may_render_to(word, text),
    };
    let possible = by_name_or_topic
        .iter()
        .filter(|((call, word), _)| namespaces.contains(call) && may_match(word));
    let handlers: Vec<_> = possible
        .flat_map(|((_, word), steps)| steps.iter().map(|step| ((*word).to_owned(), *step)))
        .collect();
    (!handlers.is_empty())
        .then(|| Notified::ByName(NotifyByName { name: name.clone(), handlers }))
        .ok_or_else(|| {
            let visible = by_name_or_topic
                .keys()
                .filter(|(call, _)| namespaces.contains(call))
                .map(|(_, name)| *name);
            let error = name.span.error(format!("this play has no handler `{text}`"));
            error.hint("add it under `handlers`").suggest(text, visible)
        })
}

//! Records the inputs that a task may read, for tasks that a plan cannot render completely.
//!
//! A render stops at the first unknown value, and takes only one branch of a condition. An apply
//! may get further, but it cannot read an input that its plan did not record. So this module
//! follows every name and lookup in the text, and reads whatever they can lead to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use super::jinja::{self, LookupCall, Syntax};
use super::lookup::FUNCTIONS;
use super::precedence::{Definition, Written};
use super::settings::default_node;
use super::{LocalFiles, RenderError, Renderer, Scoped};
use crate::settings::{self, Fallback, Setting};
use crate::source::inputs::{self, Need, PathKind, Walk};
use crate::source::{Node, NodeKind, Source};

/// The placeholder for an unknown part of a file name.
const ANYTHING: &str = "*";

#[derive(Default)]
pub struct PossibleReads {
    /// The variables that may be read, with their definitions.
    pub definitions: Vec<(String, Node)>,
    /// Whether the task may read the variables of any host, or the members of any group.
    pub has_whole_inventory: bool,
    left: Vec<(Renderer, Node, Syntax)>,
    /// The key is the source's address and the offset in it. `definitions` keeps each source alive.
    seen_definitions: HashSet<(*const Source, usize)>,
    seen_files: HashSet<PathBuf>,
}

impl PossibleReads {
    /// Records what rendering this value may read.
    pub fn of_value(&mut self, renderer: &Renderer, node: &Node, syntax: Syntax) {
        self.left.push((renderer.untracked(), node.clone(), syntax));
        self.follow();
    }

    /// Records the files on the controller that `names` refer to. A name may contain wildcards.
    pub fn of_files(
        &mut self,
        renderer: &Renderer,
        files: &LocalFiles,
        subfolder: &str,
        names: &[String],
    ) {
        for name in names {
            // A template counts as part of the task's text, so a saved plan includes it.
            if subfolder == "templates" && !name.contains(ANYTHING) {
                let _ = files.template(name);
            }
            self.read(&renderer.untracked(), files, subfolder, name);
        }
        self.follow();
    }

    fn follow(&mut self) {
        while let Some((renderer, node, syntax)) = self.left.pop() {
            let nested = |node: &Node| (renderer.clone(), node.clone(), syntax);
            match &node.kind {
                NodeKind::List(items) => self.left.extend(items.iter().map(nested)),
                NodeKind::Map(entries) => {
                    for entry in entries.iter() {
                        let key = Node::from_text(&entry.key, entry.key_span.clone());
                        self.left.extend([&key, &entry.value].map(nested));
                    }
                }
                NodeKind::Text(text) if jinja::is_template(text) => {
                    self.scan(&renderer, text, Syntax::Template, &node)
                }
                NodeKind::Text(text) if syntax == Syntax::Expression => {
                    self.scan(&renderer, text, syntax, &node)
                }
                _ => {}
            }
        }
    }

    fn scan(&mut self, renderer: &Renderer, text: &str, syntax: Syntax, node: &Node) {
        let references = jinja::references(text, syntax, &FUNCTIONS);
        let context = Context::new(renderer.clone());
        if references.names.contains(&settings::VARIABLE) {
            let named = references.names.iter().filter_map(|name| Setting::find(name));
            named.for_each(|setting| self.of_setting(renderer, setting));
        }
        for name in references.names.into_iter().collect::<indexmap::IndexSet<_>>() {
            self.has_whole_inventory |= ["hostvars", "groups", "vars"].contains(&name);
            match context.present_definition(name) {
                Some(Definition::Written(Written { node, scope, typed })) => {
                    // A parameter's value is written at the call, and its default in the template.
                    let caller = scope.caller().filter(|_| typed.is_some());
                    let scopes = caller.into_iter().chain([&scope]);
                    self.define(scopes.map(|scope| renderer.in_scope(scope)), name, &node);
                }
                Some(Definition::Undecided(_)) => {
                    for layer in renderer.scope.layers_with(name) {
                        if let Some(Scoped::Variable(node)) = layer.values.get(name) {
                            self.define([renderer.clone()], name, node);
                        }
                    }
                }
                Some(Definition::Bound(_) | Definition::Magic(_)) | None => {}
            }
        }
        references.lookups.iter().for_each(|call| self.look_up(renderer, call, node));
    }

    /// A setting is looked up outside the template, where a parameter of its name does not hide it.
    fn of_setting(&mut self, renderer: &Renderer, setting: &Setting) {
        let outside = renderer.outside_templates();
        match (Context::new(outside.clone()).present_definition(setting.name), setting.default) {
            (Some(Definition::Written(Written { node, scope, .. })), _) => {
                self.define([outside.in_scope(&scope)], setting.name, &node);
            }
            (None, Fallback::Expression { jinja, .. }) => {
                self.left.push((outside, default_node(setting, jinja), Syntax::Expression));
            }
            _ => {}
        }
    }

    fn define(&mut self, renderers: impl IntoIterator<Item = Renderer>, name: &str, node: &Node) {
        if self.seen_definitions.insert((Arc::as_ptr(node.span.source()), node.span.range().start))
        {
            self.definitions.push((name.to_owned(), node.clone()));
            self.left.extend(renderers.into_iter().map(|it| (it, node.clone(), Syntax::Template)));
        }
    }

    fn look_up(&mut self, renderer: &Renderer, call: &LookupCall<'_>, node: &Node) {
        let subfolder = match jinja::without_collection(call.name) {
            "env" => None,
            "file" | "fileglob" | "first_found" | "unvault" | "ini" | "csvfile" => Some("files"),
            "template" => Some("templates"),
            _ => return,
        };
        let value = |operand: &&str| {
            let value = renderer.evaluate(operand, Syntax::Expression, &node.span);
            value.unwrap_or_else(|_| ANYTHING.into())
        };
        let names = |term: &Vec<&str>| match &term[..] {
            [whole] => texts_in(&value(whole)),
            operands => vec![operands.iter().map(|it| jinja::to_text(&value(it))).collect()],
        };
        let files = renderer.files();
        for name in call.terms.iter().flat_map(names) {
            match subfolder {
                Some(subfolder) => self.read(renderer, files, subfolder, &name),
                None if name.contains(ANYTHING) => {}
                None => _ = inputs::variable(&name),
            }
        }
    }

    /// Errors are ignored here. The task reports them if it does read the file.
    fn read(&mut self, renderer: &Renderer, files: &LocalFiles, subfolder: &str, name: &str) {
        let (paths, need) = match name.contains(ANYTHING) {
            _ if name.is_empty() || name.contains('\n') => return,
            true => (files.possible(subfolder, name), Need::IfRead),
            false => (Vec::from_iter(files.locate(subfolder, name)), Need::Always),
        };
        let (mut left, mut walk) =
            (Vec::from_iter(paths.into_iter().map(|it| (it, 0))), Walk::default());
        while let Some((path, depth)) = left.pop() {
            match inputs::kind(&path) {
                Some(PathKind::Folder) if subfolder != "templates" || need == Need::IfRead => {
                    let inside = inputs::list(&path).unwrap_or_default();
                    if walk.count(&path, inside.len()).and(Walk::check_depth(&path, depth)).is_err()
                    {
                        return;
                    }
                    left.extend(inside.into_iter().map(|path| (path, depth + 1)));
                }
                Some(PathKind::File | PathKind::Executable) => {
                    self.read_file(renderer, &path, need, subfolder != "files")
                }
                _ => {}
            }
        }
    }

    fn read_file(&mut self, renderer: &Renderer, path: &Path, need: Need, has_jinja: bool) {
        if inputs::record_digest(path, need).is_ok()
            && has_jinja
            && self.seen_files.insert(path.to_owned())
            && let Ok(text) = inputs::read_uncached(&inputs::on_disk(path))
        {
            let whole = Source::new(path.display().to_string(), "").whole();
            self.left.push((renderer.clone(), Node::from_text(&text, whole), Syntax::Template));
        }
    }
}

impl Renderer {
    /// Returns the value, or else a guess with a wildcard for each unknown part.
    pub fn value_or_guess(&self, node: &Node) -> Option<Value> {
        match self.untracked().node(node) {
            Err(RenderError::Unknown(_)) => self.untracked().guessing().node(node).ok(),
            value => value.ok(),
        }
    }
}

/// Returns every string in a value, at any depth.
pub fn texts_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(map) => map.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

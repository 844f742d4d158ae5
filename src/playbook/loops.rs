//! `loop`, `with_*` and `loop_control`, and the variables that each iteration of a loop gets.

use serde_json::{Map, Value, json};

use super::keywords;
use crate::limits::{LOOP_ALL_ITEMS, LOOP_ITEMS};
use crate::modules::Type;
use crate::render::jinja::{check_weight, weight};
use crate::render::lookup::{Lookup, Request};
use crate::render::{RenderError, Renderer};
use crate::source::{Entry, InputError, Node, NodeKind};

pub struct Loop {
    pub items: Node,
    /// The lookup that a `with_*` keyword names.
    pub lookup: Option<&'static Lookup>,
    subfolder: &'static str,
    pub variable: String,
    index_variable: Option<String>,
    extended: bool,
    has_all_items: bool,
    pub label: Option<Node>,
    pub pause: Option<Node>,
    pub break_when: Vec<Node>,
}

/// The variables of one iteration. They are also added to its registered result.
pub type Iteration = Map<String, Value>;

impl Loop {
    pub(super) fn is_keyword(key: &str) -> bool {
        keywords::is_loop(key)
    }

    pub(super) fn read(task: &Node, action: &str) -> Result<Option<Self>, InputError> {
        let mut loops = task
            .map("a task")?
            .iter()
            .filter(|entry| Self::is_keyword(&entry.key) && entry.key != "loop_control");
        let nothing = |node: &Node| {
            let error = node.span.error("this task has nothing to loop over");
            error.hint("give `loop` a list, or remove it")
        };
        let Entry { key, key_span, value } = match (loops.next(), loops.next()) {
            (None, _) => return Ok(None),
            (Some(only), None) => only,
            (_, Some(second)) => {
                return Err(second
                    .key_span
                    .error("this task has more than one loop")
                    .hint("remove all but one"));
            }
        };
        let empty = Node { span: value.span.clone(), kind: NodeKind::Null };
        let control = task.get("loop_control").unwrap_or(&empty);
        keywords::allow_only(control, "`loop_control`", keywords::LOOP_CONTROL)?;
        let name = |key| {
            let name = control.get(key).map(|name| keywords::variable_name(name, key));
            name.transpose().map(|name| name.map(str::to_owned))
        };
        let lookup = key.strip_prefix("with_").map(Lookup::find).transpose();
        let subfolders = [("template", "templates"), ("var", "vars")];
        let subfolder = subfolders.iter().find(|(word, _)| action.contains(word));
        Ok(Some(Self {
            items: keywords::value(task, key)?.ok_or_else(|| nothing(value))?,
            lookup: lookup.map_err(|error| error.at(key_span))?,
            subfolder: subfolder.map_or("files", |(_, subfolder)| subfolder),
            variable: name("loop_var")?.unwrap_or_else(|| "item".into()),
            index_variable: name("index_var")?,
            extended: keywords::fixed_flag(control, "extended")? == Some(true),
            has_all_items: keywords::fixed_flag(control, "extended_allitems")? != Some(false),
            label: keywords::value(control, "label")?,
            pause: keywords::typed(control, "pause", Type::Line)?,
            break_when: keywords::conditions(control, "break_when")?,
        }))
    }

    /// Returns the names of the variables that each iteration sets.
    pub fn names(&self) -> Vec<String> {
        self.iteration(&[Value::Null], 0).into_iter().map(|(name, _)| name).collect()
    }

    pub(super) fn finds_first_file(&self) -> bool {
        self.lookup.is_some_and(|lookup| lookup.name == "first_found")
    }

    pub fn iterations(&self, renderer: &Renderer) -> Result<Vec<Iteration>, RenderError> {
        let items = self.values(renderer)?;
        let (limit, hint) = if self.extended && self.has_all_items {
            (LOOP_ALL_ITEMS, "set `extended_allitems: false`")
        } else {
            (LOOP_ITEMS, "split it into smaller loops")
        };
        if items.len() > limit {
            let error =
                self.items.span.error(format!("this loop exceeds the limit of {limit} items"));
            return Err(error.hint(hint).into());
        }
        if self.extended && self.has_all_items {
            // Each iteration has its own copy of the list.
            let bytes = items.iter().map(weight).sum::<usize>() * items.len();
            check_weight(bytes).map_err(|error| error.at(&self.items.span).hint(hint))?;
        }
        Ok((0..items.len()).map(|index| self.iteration(&items, index)).collect())
    }

    fn values(&self, renderer: &Renderer) -> Result<Vec<Value>, RenderError> {
        let rendered = if self.finds_first_file() {
            defined_parts(&self.items, renderer)?
        } else {
            renderer.node(&self.items)?
        };
        let (lookup, terms) = match (self.lookup, rendered) {
            (None, Value::Array(items)) => return Ok(items),
            (None, _) => {
                let error = self.items.span.error("`loop` must be a list");
                let hint = "put a variable in braces, as in \"{{ name }}\", and convert a map with \
                     `| dict2items`";
                return Err(error.hint(hint).into());
            }
            (Some(lookup), Value::Array(terms)) => (lookup, terms),
            (Some(lookup), term) => (lookup, vec![term]),
        };
        let seed = if lookup.is_random() { renderer.seed(&self.items.span) } else { String::new() };
        let request =
            Request { renderer, terms, options: Map::new(), subfolder: self.subfolder, seed };
        lookup.run(&request).map_err(|error| error.or_at(&self.items.span))
    }

    fn iteration(&self, items: &[Value], index: usize) -> Iteration {
        let mut iteration = Iteration::new();
        iteration.extend(items.get(index).map(|item| (self.variable.clone(), item.clone())));
        iteration.insert("ansible_loop_var".into(), self.variable.as_str().into());
        if let Some(name) = &self.index_variable {
            iteration.insert(name.clone(), index.into());
            iteration.insert("ansible_index_var".into(), name.as_str().into());
        }
        if self.extended {
            let left = items.len() - index;
            let mut details = json!({
                "index": index + 1, "index0": index, "first": index == 0, "last": left == 1,
                "length": items.len(), "revindex": left, "revindex0": left - 1,
            });
            for (name, value) in [
                ("allitems", self.has_all_items.then(|| items.into())),
                ("nextitem", items.get(index + 1).cloned()),
                ("previtem", index.checked_sub(1).and_then(|before| items.get(before)).cloned()),
            ] {
                value.into_iter().for_each(|value| details[name] = value);
            }
            iteration.insert("ansible_loop".into(), details);
        }
        iteration
    }
}

/// Renders undefined values as null, because `with_first_found` skips a name that reads an
/// undefined variable.
fn defined_parts(node: &Node, renderer: &Renderer) -> Result<Value, RenderError> {
    match &node.kind {
        NodeKind::List(items) => items.iter().map(|item| defined_parts(item, renderer)).collect(),
        NodeKind::Map(entries) => {
            let pair =
                |entry: &Entry| Ok((entry.key.clone(), defined_parts(&entry.value, renderer)?));
            entries.iter().map(pair).collect()
        }
        _ => match renderer.node(node) {
            Err(RenderError::Undefined(_)) => Ok(Value::Null),
            rendered => rendered,
        },
    }
}

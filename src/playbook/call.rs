//! Finds the module that a task calls, and reads its arguments in any of Ansible's syntaxes.

use super::keywords;
use crate::inventory::{CONTROLLER_NAMES, split_key_values};
use crate::modules::fallback::Fallback;
use crate::modules::{Argument, Module, ModuleKind, Param, Type};
use crate::render::jinja::Syntax;
use crate::render::{check_syntax, is_literal};
use crate::source::{Entry, InputError, Node, NodeKind};

/// Returns the one key of a task that is not a keyword.
pub fn module_entry(task: &Node) -> Result<&Entry, InputError> {
    let entries = task.map("a task")?;
    let others: Vec<&Entry> =
        entries.iter().filter(|entry| !keywords::is_known(&entry.key, keywords::TASK)).collect();
    let is_module = |entry: &&&Entry| is_meta(entry) || Module::find(&entry.key).is_some();
    let module = others.iter().find(is_module);
    let unknown = others.iter().find(|entry| module.is_none_or(|module| module.key != entry.key));
    match (module, unknown) {
        (Some(module), None) => Ok(module),
        (_, Some(unknown)) => {
            Err(keywords::unsupported(unknown)
                .unwrap_or_else(|| unknown_key(unknown, module.copied())))
        }
        (None, None) => {
            let span = entries.first().map_or(&task.span, |entry| &entry.key_span);
            Err(span
                .error("this task does not call a module")
                .hint("add one, such as `command: …`, or `use: TEMPLATE`"))
        }
    }
}

/// Returns the one key of a task that is not a keyword, whatever module it names.
pub fn only_call(task: &Node) -> Option<&Entry> {
    let mut others =
        task.map("").ok()?.iter().filter(|it| !keywords::is_known(&it.key, keywords::TASK));
    let entry = others.next().filter(|_| others.next().is_none())?;
    let is_name = entry.key.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    (is_name && keywords::unsupported(entry).is_none()).then_some(entry)
}

/// Rewrites a task with `action` or `local_action` into one whose key is the module's name.
pub fn with_module_as_key(task: &Node) -> Result<Node, InputError> {
    let Some(action) = keywords::action(task, &["action", "local_action"]) else {
        return Ok(task.clone());
    };
    let (span, named) = (&action.value.span, action.value.get("module").unwrap_or(&action.value));
    let line = named.text("the module's name")?.trim_start();
    let (name, line) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let mut entries: Vec<Entry> =
        task.map("a task")?.iter().filter(|it| it.key != action.key).cloned().collect();
    let mut add =
        |key: &str, key_span, value| entries.push(Entry { key: key.into(), key_span, value });
    let map = action
        .value
        .map("")
        .unwrap_or_default()
        .iter()
        .filter(|it| !["module", "args"].contains(&&*it.key));
    let more = action.value.get("args").map_or(Ok(&[][..]), |args| args.map("`args`"))?;
    let map = Node { span: span.clone(), kind: NodeKind::Map(map.chain(more).cloned().collect()) };
    if line.trim().is_empty() {
        add(name, named.span.narrow_to(name), map);
    } else {
        add(name, named.span.narrow_to(name), Node::from_text(line, named.span.clone()));
        if task.get("args").is_none() && !map.map("")?.is_empty() {
            add("args", span.clone(), map);
        }
    }
    if action.key == "local_action" {
        entries.retain(|entry| entry.key != "delegate_to");
        let value = Node::from_text(CONTROLLER_NAMES[0], action.key_span.clone());
        entries.push(Entry { key: "delegate_to".into(), key_span: action.key_span.clone(), value });
    }
    Ok(Node { span: task.span.clone(), kind: NodeKind::Map(entries.into()) })
}

/// Returns the `module_defaults` for a call. A module's aliases have their own, as in Ansible.
fn defaults_for<'a>(call: &Entry, all: &'a [Entry]) -> &'a [Entry] {
    let short = |key: &'_ str| {
        key.rsplit('.')
            .next()
            .map(|it| it.replace("gather_facts", "setup").replace("systemd_service", "systemd"))
    };
    let own = all.iter().rfind(|entry| short(&entry.key) == short(&call.key));
    own.and_then(|entry| entry.value.map("").ok()).unwrap_or_default()
}

pub fn is_meta(entry: &Entry) -> bool {
    entry.key.trim_start_matches("ansible.builtin.") == "meta"
}

fn unknown_key(unknown: &Entry, module: Option<&Entry>) -> InputError {
    let (key, at) = (&unknown.key, &unknown.key_span);
    let keywords = keywords::TASK.iter().flat_map(|group| group.iter().copied());
    let Some(module) = module else {
        let names = Module::all().flat_map(|module| module.names.iter().copied());
        let error = at
            .error(format!("there is no module `{key}`"))
            .hint("docs/reference/modules.md lists the modules");
        return error.suggest(
            key.rsplit('.').next().unwrap_or(key),
            names
                .chain(["use", "block"])
                .chain([keywords::IMPORTS, keywords::INCLUDES].concat())
                .chain(keywords),
        );
    };
    let error = at.error(format!("`{key}` is not a valid keyword for a task"));
    if Module::find(&module.key)
        .is_some_and(|module| module.params.iter().any(|param| param.names.contains(&key.as_str())))
    {
        error.hint(format!(
            "it is an argument of `{}`, so indent it under the module's name",
            module.key
        ))
    } else if Module::find(key).is_some() {
        at.error(format!("this task calls both `{}` and `{key}`", module.key))
            .hint("start a new task with `- `")
    } else {
        error.hint("docs/reference/playbooks.md lists the keywords").suggest(key, keywords)
    }
}

pub fn arguments(
    module: &'static Module,
    call: &Entry,
    more: Option<&Node>,
    module_defaults: &[Entry],
) -> Result<Vec<Argument>, InputError> {
    let mut given = match &call.value.kind {
        NodeKind::Map(_) | NodeKind::List(_) | NodeKind::Null => {
            call.value.map("the arguments")?.to_vec()
        }
        _ => {
            let free_form = module.params.iter().find(|param| param.free_form);
            let is_named = |key: &str| {
                module.param(key).is_some_and(|param| !param.free_form || param.name() == "file")
            };
            one_line(free_form.map(|param| param.name()), is_named, &call.value)?
        }
    };
    given.extend_from_slice(more.map_or(Ok(&[][..]), |more| more.map("`args`"))?);

    let name_of = |key: &str| {
        module
            .param(key)
            .map(|it| if it.name() == Param::ANY_NAME { key } else { it.name() }.to_owned())
    };
    for default in defaults_for(call, module_defaults) {
        // As in Ansible, the task's own argument wins even if it is `omit`.
        if given.iter().all(|own| name_of(&own.key) != name_of(&default.key)) {
            given.push(default.clone());
        }
    }
    let mut arguments: Vec<Argument> = Vec::new();
    for Entry { key, key_span, value } in given {
        let param = module.param(&key).ok_or_else(|| {
            let error = key_span.error(format!("`{}` has no argument `{key}`", module.name()));
            error
                .hint("docs/reference/modules.md lists its arguments")
                .suggest(&key, module.params.iter().map(|param| param.name()))
        })?;
        check_syntax(
            &value,
            if param.kind == Type::Expressions { Syntax::Expression } else { Syntax::Template },
        )?;
        if is_literal(&value) {
            param.kind.check(&key, value.to_value(), &value, Some(&value.span))?;
        }
        let param =
            if module.kind == ModuleKind::Fallback { Fallback::param(&key, param) } else { param };
        let argument = Argument::new(param, &key, value);
        if arguments.iter().any(|earlier| earlier.name == argument.name) {
            return Err(key_span
                .error(format!("`{}` is given more than once", argument.name))
                .hint("remove all but one"));
        }
        arguments.push(argument);
    }
    let is_given = |name| arguments.iter().any(|argument| argument.name == name);
    match module.params.iter().find(|param| param.required && !is_given(param.name())) {
        None => Ok(arguments),
        Some(param) => {
            let error = call.key_span.error(format!(
                "`{}` requires the argument `{}`",
                module.name(),
                param.name()
            ));
            Err(error.hint(format!("add `{}: …` under it", param.name())))
        }
    }
}

/// Returns the arguments of an import or an include as a map, whichever syntax they use.
pub fn own_arguments(
    call: &Entry,
    more: Option<&Node>,
    known: &[&str],
) -> Result<Node, InputError> {
    let mut given = match &call.value.kind {
        NodeKind::Text(_) => one_line(
            known.contains(&"file").then_some("file"),
            |key| known.contains(&key),
            &call.value,
        )?,
        _ => call.value.map("the arguments")?.to_vec(),
    };
    given.extend_from_slice(more.map_or(Ok(&[][..]), |more| more.map("`args`"))?);
    if let Some(unknown) = given.iter().find(|entry| !known.contains(&entry.key.as_str())) {
        let error =
            unknown.key_span.error(format!("`{}` has no argument `{}`", call.key, unknown.key));
        return Err(error.suggest(&unknown.key, known.iter().copied()));
    }
    Ok(Node { span: call.value.span.clone(), kind: NodeKind::Map(given.into()) })
}

/// Parses arguments such as `file: path=/x state=directory` or `command: cat /x chdir=/tmp`. The
/// line is split before it is rendered, so a variable's value cannot add an argument.
fn one_line(
    free_form: Option<&str>,
    is_named: impl Fn(&str) -> bool,
    node: &Node,
) -> Result<Vec<Entry>, InputError> {
    let text = node.text("the arguments")?;
    let words = match split_key_values(text) {
        Ok(words) => words,
        // A script may contain an unmatched quote, for example in a comment.
        Err(_) if free_form.is_some() => Vec::new(),
        Err(why) => return Err(node.span.error(why).hint("write the arguments as a map")),
    };
    let (mut entries, mut rest, mut taken) = (Vec::new(), String::new(), 0);
    for word in words {
        let span = node.span.narrow_to(&text[word.range.clone()]);
        match word.pair {
            Some((key, value)) if free_form.is_none() || is_named(&key) => {
                rest.push_str(text[taken..word.range.start].trim_end_matches(' '));
                taken = word.range.end;
                let value = Node::from_text(&value, span.clone());
                entries.push(Entry { key_span: span.narrow_to(&key), key, value });
            }
            _ if free_form.is_some() => {}
            _ => {
                return Err(span
                    .error("this is not a `name=value` pair")
                    .hint("write the arguments as a map"));
            }
        }
    }
    rest.push_str(&text[taken..]);
    if let Some(name) = free_form.filter(|_| !rest.trim().is_empty()) {
        let value = Node::from_text(rest.trim_start_matches(' '), node.span.clone());
        entries.push(Entry { key: name.to_owned(), key_span: node.span.clone(), value });
    }
    Ok(entries)
}

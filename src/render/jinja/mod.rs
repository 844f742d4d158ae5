//! Jinja as ansible-core 2.19 evaluates it.
//!
//! minijinja parses and runs a template. In between, `lower` rewrites the syntax tree so that
//! undefined values, filters, tests and some operators go through this module's own code.

mod call;
mod compiled;
pub mod crypt;
mod error;
mod filters;
mod header;
mod lower;
mod meter;
mod methods;
mod missing;
mod mutable;
mod predicates;
mod references;
mod regex;
mod runtime;
mod scan;
mod shape;
#[cfg(test)]
mod tests;
mod time;
mod twister;
mod value;
mod version;

use minijinja::Value;

pub use self::regex::{expand_python_replacement, python_regex, python_substitute};
use compiled::Compiled;
pub use error::{ErrorKind, JinjaError};
pub use filters::random::{SEED, next_seed};
pub use filters::to_yaml;
pub use header::with_settings;
use lower::Program;
pub use meter::weight;
pub use references::{LookupCall, references};
use runtime::Outcome;
use scan::SourceKind;
pub use scan::{map_plain_text, mentions};
pub use time::NOW;
pub use twister::Twister;
pub use value::{built, is_omit, to_jinja, to_json, to_text};

use crate::source::InputError;
pub use crate::source::is_template;

/// The names under which a context gives the functions behind `{% include %}` and `{% import %}`.
/// Each takes the template's name, the caller's own variables, and one option.
pub const INCLUDE: &str = "$include";
pub const IMPORT: &str = "$import";
pub const EXTENDS: &str = "$extends";
/// The function that renders a block, given its name and the caller's own variables. It is false
/// unless the template is being extended.
pub const BLOCK: &str = "$block";
/// The name of the one block that a template is to render, or false.
pub const ONLY_BLOCK: &str = "$only_block";
pub const SUPER: &str = "$super";

/// Returns the name of a filter, a test or a lookup without the collection that Ansible has it in.
pub fn without_collection(name: &str) -> &str {
    const COLLECTIONS: [&str; 5] = [
        "ansible.builtin.",
        "ansible.legacy.",
        "ansible.utils.",
        "ansible.netcommon.",
        "community.general.",
    ];
    COLLECTIONS.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// How a string in a playbook is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Template,
    /// A bare expression, such as a `when:` condition.
    Expression,
}

/// Checks for syntax errors and for unknown filters, tests and functions.
pub fn check(source: &str, syntax: Syntax) -> Result<(), JinjaError> {
    compile(source, syntax.into(), |_| Ok(()))
}

/// A template whose whole output comes from one `{{ }}` keeps the type of that value.
pub fn evaluate(
    source: &str,
    syntax: Syntax,
    context: Value,
) -> Result<serde_json::Value, JinjaError> {
    if syntax == Syntax::Template && !is_template(source) {
        return Ok(source.into());
    }
    compile(source, syntax.into(), |program| {
        let mut result = match runtime::run(program, context)? {
            Outcome::Native(value) => value::to_json(&value)?,
            Outcome::Text(text) => text.into(),
        };
        if let (Syntax::Template, serde_json::Value::String(text)) = (syntax, &mut result)
            && !value::is_omit_text(text)
        {
            restore_newlines(source, text);
        }
        Ok(result)
    })
}

/// Renders the source file of a `template` task.
pub fn render_file(source: &str, context: Value) -> Result<String, JinjaError> {
    if !is_template(source) && !source.starts_with(header::PREFIX) {
        return Ok(source.to_owned());
    }
    compile(source, SourceKind::File, |program| {
        let mut text = match runtime::run(program, context)? {
            Outcome::Native(value) if value.is_none() => return Ok(String::new()),
            Outcome::Native(value) => value::printed(&value)?,
            Outcome::Text(text) => text,
        };
        restore_newlines(source, &mut text);
        Ok(text)
    })
}

/// Renders a file that another template includes. Unlike `render_file`, it drops a final newline.
pub fn render_included(source: &str, context: Value) -> Result<String, JinjaError> {
    compile(source, SourceKind::File, |program| match runtime::run(program, context)? {
        Outcome::Native(value) => value::printed(&value),
        Outcome::Text(text) => Ok(text),
    })
}

/// Returns what a file defines at its top level: a list for each variable, with its value as the
/// only item, and an empty list for each macro.
pub fn exports(source: &str, context: Value) -> Result<serde_json::Value, JinjaError> {
    compile(source, SourceKind::File, |program| {
        runtime::run_and_then(program, context, |_, state| {
            let export = |name: &str| {
                let value = state.lookup(name).filter(|_| !name.starts_with('_'))?;
                let is_macro =
                    value.as_object().is_some_and(|it| it.type_name().ends_with("::Macro"));
                let items = if is_macro { Vec::new() } else { vec![value::to_json(&value).ok()?] };
                Some((name.to_owned(), items))
            };
            Ok(state.exports().into_iter().filter_map(export).collect())
        })
    })
}

/// A macro lasts only as long as the run of its template, so each call runs the template again.
pub fn call_macro(
    source: &str,
    context: Value,
    name: &str,
    args: &[Value],
) -> Result<String, JinjaError> {
    compile(source, SourceKind::File, |program| {
        runtime::run_and_then(program, context, |_, state| state.call_macro(name, args))
    })
}

pub fn has_block(source: &str, name: &str) -> bool {
    compile(source, SourceKind::File, |program| Ok(program.blocks.contains(&name))).unwrap_or(false)
}

/// Returns the variables that every evaluation requires, or none if `source` does not compile.
pub fn required_variables(source: &str, syntax: Syntax) -> Vec<String> {
    compile(source, syntax.into(), |program| {
        Ok(program.required.iter().copied().map(str::to_owned).collect())
    })
    .unwrap_or_default()
}

/// Whether some values of its variables could make a template give this text, judging by the plain
/// text at its two ends.
pub fn may_render_to(source: &str, text: &str) -> bool {
    let (Some(first), Some(last)) = (source.find('{'), source.rfind('}')) else {
        return source == text;
    };
    text.strip_prefix(&source[..first]).is_some_and(|rest| rest.ends_with(&source[last + 1..]))
}

pub fn is_global(name: &str) -> bool {
    runtime::globals().any(|global| global == name)
}

pub fn is_undefined(value: &Value) -> bool {
    missing::is_undefined(value)
}

/// Refuses a value whose [`weight`] exceeds the limit.
pub fn check_weight(bytes: usize) -> Result<(), InputError> {
    value::check_size(bytes).map_err(limit_exceeded)
}

/// Charges a variable's value, or a part of it, to the template that reads it.
pub fn note_read(bytes: usize) -> Result<(), InputError> {
    meter::read(bytes).map_err(limit_exceeded)
}

fn limit_exceeded(error: minijinja::Error) -> InputError {
    let JinjaError { message, hint, .. } = JinjaError::from_engine(&error, "");
    InputError { message, hint, span: None }
}

fn compile<T>(
    source: &str,
    source_kind: SourceKind,
    then: impl FnOnce(&Program) -> Result<T, minijinja::Error>,
) -> Result<T, JinjaError> {
    let compiled = Compiled::of(source, source_kind)?;
    let header_len = source.len() - compiled.body_len();
    // Compiling is charged even for a cached template, so that a limit does not depend on what ran
    // before.
    let charged = || meter::visit(16 * source.len());
    meter::within(|| charged().and_then(|()| compiled.with_dependent(|_, program| then(program))))
        .map_err(|error| JinjaError::from_engine(&error, &source[header_len..]).shifted(header_len))
}

/// Jinja drops a final newline. Ansible then pads the result to end with as many newlines as the
/// source does.
fn restore_newlines(source: &str, text: &mut String) {
    let count = |text: &str| text.bytes().rev().take_while(|&byte| byte == b'\n').count();
    text.push_str(&"\n".repeat(count(source).saturating_sub(count(text))));
}

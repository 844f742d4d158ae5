//! The settings: the inventory variables that enlist and its shipped playbooks and templates read.
//!
//! Each is declared once, in [`declared`]. Templates read one as `enlist_settings.NAME`, or bind a
//! parameter to it with `setting: NAME`. The checks before a run, the warnings about misspelt
//! variables, the JSON Schema and the reference page all come from the declarations.

mod declared;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use declared::SECTIONS;

use crate::inventory::Vocabulary;
use crate::source::InputError;
use crate::types::Type;

/// The Jinja variable whose members are the settings. The defaults have a name of their own so that
/// a user's `http_proxy is defined` or `registries | default(…)` never sees them.
pub const VARIABLE: &str = "enlist_settings";

/// Settings that stand together on the reference page.
pub struct Section {
    pub title: &'static str,
    /// In Markdown. It may be empty.
    pub about: &'static str,
    pub settings: &'static [Setting],
}

#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Type,
    /// A list is accepted too, although `kind` is a single value.
    pub or_list: bool,
    pub default: Fallback,
    /// What an explicit null stands for, if not for the default.
    pub null_is: Option<&'static str>,
    /// What a value must satisfy beyond its type.
    pub rule: Option<Rule>,
    /// Its meaning, in Markdown.
    pub about: &'static str,
    /// The keys of each map in its value, with their meanings.
    pub keys: &'static [(&'static str, &'static str)],
    /// For a connection setting, all of Ansible's names for it. The first that is set counts.
    pub spellings: &'static [&'static str],
}

/// What holds when a setting is not set.
#[derive(Debug, Clone, Copy)]
pub enum Fallback {
    /// The text itself for a setting that is text, and JSON for any other.
    Value(&'static str),
    /// A Jinja expression over facts and other settings, and the same in words.
    Expression { jinja: &'static str, words: &'static str },
    /// The setting is undefined, because only its reader can work a value out. The words say how.
    Undefined(&'static str),
}

/// A check that is made before any host is contacted.
#[derive(Debug, Clone, Copy)]
pub enum Rule {
    /// The value is a valid argument for this module and parameter.
    Argument(&'static str, &'static str),
    /// The value is text with one of these endings.
    EndsWith(&'static [&'static str]),
    /// Each item of the list satisfies all of these.
    EachItem(&'static [Rule]),
    /// Each key of the map satisfies this.
    EachKey(&'static Rule),
    /// The value is a map with no keys but these.
    Map { required: &'static [(&'static str, Rule)], optional: &'static [(&'static str, Rule)] },
}

impl Setting {
    const fn new(name: &'static str, kind: Type, default: Fallback) -> Self {
        Self {
            name,
            kind,
            or_list: false,
            default,
            null_is: None,
            rule: None,
            about: "",
            keys: &[],
            spellings: &[],
        }
    }

    const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    const fn or_list(self) -> Self {
        Self { or_list: true, ..self }
    }

    const fn null_is(self, value: &'static str) -> Self {
        Self { null_is: Some(value), ..self }
    }

    const fn rule(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    const fn checked_as(self, module: &'static str, parameter: &'static str) -> Self {
        self.rule(Rule::Argument(module, parameter))
    }

    const fn keys(self, keys: &'static [(&'static str, &'static str)]) -> Self {
        Self { keys, ..self }
    }

    const fn spelled(self, spellings: &'static [&'static str]) -> Self {
        Self { spellings, ..self }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        SECTIONS.iter().flat_map(|section| section.settings)
    }

    /// Those that a template may read. The connection's settings are read under their own names.
    pub fn for_templates() -> impl Iterator<Item = &'static Self> {
        Self::all().filter(|setting| setting.spellings.is_empty())
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        Self::for_templates().find(|setting| setting.name == name)
    }

    /// The same, with an error that suggests a close name.
    pub fn named(name: &str) -> Result<&'static Self, InputError> {
        Self::find(name).ok_or_else(|| {
            InputError::new(format!("there is no setting `{name}`"))
                .hint("docs/reference/variables.md lists the settings")
                .suggest(name, Self::for_templates().map(|setting| setting.name))
        })
    }

    /// Parses a default, which a test holds to be valid.
    pub fn parse(&self, literal: &str) -> Value {
        match self.kind {
            Type::Text | Type::Line | Type::Path | Type::Choice(_) => literal.into(),
            _ => serde_json::from_str(literal).unwrap_or_default(),
        }
    }

    /// The default as a reader wants it, in Markdown.
    pub fn default_text(&self) -> String {
        match self.default {
            Fallback::Value("" | "[]" | "{}") => "empty".into(),
            Fallback::Value(value) => format!("`{value}`"),
            Fallback::Expression { words, .. } | Fallback::Undefined(words) => words.into(),
        }
    }
}

/// Every name under which an inventory may give a setting.
pub fn vocabulary() -> Vocabulary {
    let names = |setting: &'static Setting| setting.spellings.iter().copied().chain([setting.name]);
    Vocabulary::of(Setting::all().flat_map(names))
}

/// The names by which a playbook or a template refers to settings, whether or not they exist.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    [format!("{VARIABLE}."), " setting: ".to_owned()].into_iter().flat_map(move |mark| {
        let starts = memchr::memmem::find_iter(text.as_bytes(), &mark).map(|at| at + mark.len());
        let name = |start: usize| {
            text.get(start..)?
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .next()
        };
        starts.filter_map(name).collect::<Vec<_>>()
    })
}

//! The parameters of a module, and how a rendered value is checked against each.

use serde_json::Value;

use crate::host::files::RemotePath;
use crate::render::jinja;
use crate::source::as_bool;

#[derive(Debug)]
pub struct Param {
    /// Its name, then any aliases.
    pub names: &'static [&'static str],
    pub kind: Type,
    pub required: bool,
    /// It takes the words of a one-line call that are no `key=value`, as in `command: cat /x`.
    pub free_form: bool,
    /// Its value is left out where a task's arguments are listed.
    pub secret: bool,
    /// It names files on the controller, which a plan records even if the task is unknown.
    pub local_files: Option<FileParam>,
    /// Unlike a check in `build`, it is made even while other arguments are still unknown.
    pub check: Check,
    /// For the manual and the schemas, in Markdown: what it means, and what holds without it.
    pub about: &'static str,
    pub default: &'static str,
}

/// How a parameter names files on the controller. With `remote_src`, it names none.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileParam {
    /// A file or folder, or a list of them, looked for in `files/` first.
    Files,
    /// A list of maps, each of which may name such a file under this key.
    FilesUnder(&'static str),
    Template,
    /// A file or folder, looked for in `vars/` first.
    Variables,
}

pub type Check = fn(&Value) -> Result<(), String>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    Text,
    /// Text with no line break.
    Line,
    /// A path on the host.
    Path,
    Bool,
    Int,
    /// Octal digits or `u=rw,go=r`, as text. A bare decimal number is refused.
    Mode,
    Choice(&'static [&'static str]),
    /// A list of single lines, or text with commas between them.
    List,
    /// A list of anything. One line of text is split at its commas; any other lone value is a list of one.
    Items,
    Map,
    Any,
    /// Jinja expressions with no braces, which the module evaluates itself.
    Expressions,
}

impl Param {
    /// The name of a parameter that stands for all names, as in `set_fact`.
    pub const ANY_NAME: &'static str = "*";

    pub const fn optional(names: &'static [&'static str], kind: Type) -> Self {
        Self {
            names,
            kind,
            required: false,
            free_form: false,
            secret: false,
            local_files: None,
            check: |_| Ok(()),
            about: "",
            default: "",
        }
    }

    pub const fn required(names: &'static [&'static str], kind: Type) -> Self {
        Self { required: true, ..Self::optional(names, kind) }
    }

    pub const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    /// It only tells the reader. The module's `build` applies it.
    pub const fn by_default(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    pub const fn checked(self, check: Check) -> Self {
        Self { check, ..self }
    }

    pub const fn free_form(self) -> Self {
        Self { free_form: true, ..self }
    }

    pub const fn naming(self, files: FileParam) -> Self {
        Self { local_files: Some(files), ..self }
    }

    pub const fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }
}

/// Why a value does not fit, and how to mend it.
#[derive(Debug, PartialEq)]
pub struct Misfit {
    pub wanted: String,
    pub hint: Option<String>,
}

impl Type {
    /// Brings a value to this type's one form. `spelling` is how its file writes a number.
    pub fn coerce(self, value: Value, spelling: Option<&str>) -> Result<Value, Misfit> {
        let misfit = |wanted: &str| Misfit { wanted: wanted.to_owned(), hint: None };
        let text = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            // `3.10` is a version, not the number 3.1.
            Value::Number(number) => Ok(spelling
                .filter(|spelt| number.is_f64() && spelt.parse().ok() == number.as_f64())
                .map_or_else(|| number.to_string(), str::to_owned)),
            Value::Bool(_) => Ok(jinja::to_text(value)),
            _ => Err(misfit("text")),
        };
        let without_nul = |value: &Value| match text(value)? {
            text if text.contains('\0') => Err(misfit("text with no NUL in it")),
            text => Ok(text),
        };
        let line = |value: &Value| match without_nul(value)? {
            text if text.contains('\n') => Err(Misfit {
                hint: Some("a YAML `|` or `>` block ends in one; write `|-` or `>-`".into()),
                ..misfit("one line, with no line break")
            }),
            text => Ok(Value::from(text)),
        };
        match self {
            Self::Any | Self::Expressions => Ok(value),
            Self::Text => without_nul(&value).map(Value::from),
            Self::Line => line(&value),
            Self::Path => match RemotePath::parse(&text(&value)?) {
                Ok(_) => Ok(value),
                Err(why) => Err(Misfit { hint: Some(why), ..misfit("a path on the host") }),
            },
            Self::Bool => as_bool(&value).map(Value::from).ok_or_else(|| misfit("true or false")),
            Self::Int => text(&value)?
                .trim()
                .parse::<i64>()
                .map(Value::from)
                .map_err(|_| misfit("a whole number")),
            Self::Mode => mode(&value, spelling),
            Self::Choice(choices) => {
                let flag = as_bool(&value).map(|flag| if flag { "yes" } else { "no" });
                let given = text(&value)?;
                let choice =
                    choices.iter().find(|choice| **choice == given || Some(**choice) == flag);
                choice
                    .map(|choice| Value::from(*choice))
                    .ok_or_else(|| misfit(&format!("one of {}", choices.join(", "))))
            }
            Self::List => match &value {
                Value::Array(items) => items.iter().map(line).collect(),
                other => (text(other)?.split(',').map(str::trim))
                    .filter(|item| !item.is_empty())
                    .map(|item| line(&item.into()))
                    .collect(),
            },
            Self::Items if value.is_array() => Ok(value),
            Self::Items if value.is_object() => Err(misfit("a list")),
            Self::Items => {
                match value.as_str().filter(|text| !text.contains('\n')).map(str::trim) {
                    Some(text) if text.starts_with('[') && text.ends_with(']') => Err(Misfit {
                        hint: Some("write `a,b`, or quote each item: `\"['a', 'b']\"`".into()),
                        ..misfit("a list, not text in brackets")
                    }),
                    Some(text) => Ok(between_commas(text).collect()),
                    None => Ok(vec![value].into()),
                }
            }
            Self::Map if value.is_object() => Ok(value),
            Self::Map => Err(misfit("a map")),
        }
    }
}

/// A comma in brackets, as in apt's `[arch=amd64,arm64]`, belongs to its item.
fn between_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let ends_item = move |c| {
        is_inside = c == '[' || is_inside && c != ']';
        c == ',' && !is_inside
    };
    text.split(ends_item).map(str::trim).filter(|item| !item.is_empty())
}

fn mode(value: &Value, spelling: Option<&str>) -> Result<Value, Misfit> {
    let octal = |number: &serde_json::Number| {
        let digits = spelling?.strip_prefix("0o")?;
        (u64::from_str_radix(digits, 8).ok() == number.as_u64()).then(|| format!("0{digits}"))
    };
    match value {
        Value::String(text) => Ok(text.strip_prefix("0o").unwrap_or(text).into()),
        Value::Number(number) => octal(number).map(Value::from).ok_or_else(|| Misfit {
            wanted: format!("octal, but a bare {number} is a decimal number"),
            hint: Some(format!("write \"0{number}\", in quotes")),
        }),
        _ => Err(Misfit { wanted: "a mode such as \"0644\"".into(), hint: None }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mode_is_octal_however_it_is_written_and_a_bare_number_is_refused() {
        assert_eq!(Type::Mode.coerce(json!("644"), None), Ok(json!("644")));
        assert_eq!(Type::Mode.coerce(json!(420), Some("0o644")), Ok(json!("0644")));
        let misfit = Type::Mode.coerce(json!(644), Some("644")).unwrap_err();
        assert_eq!(misfit.hint.unwrap(), "write \"0644\", in quotes");
    }

    #[test]
    fn a_list_may_be_written_with_commas_as_in_an_ini_file() {
        let items = |text: &str| Type::Items.coerce(text.into(), None);
        assert_eq!(items("tree, jq,"), Ok(json!(["tree", "jq"])));
        assert_eq!(items(""), Ok(json!([])));
        for whole in ["deb [arch=amd64,arm64] http://a.test/ ./", "# A, B\n-----BEGIN"] {
            assert_eq!(items(whole), Ok(json!([whole])));
        }
        assert!(items("[tree, jq]").is_err());
    }

    #[test]
    fn a_version_keeps_its_last_zero() {
        assert_eq!(Type::Text.coerce(json!(3.1), Some("3.10")), Ok(json!("3.10")));
        assert_eq!(Type::Text.coerce(json!(4.1), Some("3.10")), Ok(json!("4.1")));
    }

    #[test]
    fn a_boolean_takes_every_usual_spelling_and_no_other() {
        for no in
            [json!("no"), json!("false"), json!("False"), json!("FALSE"), json!(0), json!(false)]
        {
            assert_eq!(Type::Bool.coerce(no, None), Ok(json!(false)));
        }
        assert!(Type::Bool.coerce(json!("maybe"), None).is_err());
    }
}

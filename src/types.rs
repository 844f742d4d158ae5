//! The types of parameters and settings, and the forms in which a value of each may be written.

use serde_json::Value;

use crate::host::files::RemotePath;
use crate::source::as_bool;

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

/// Why a value does not fit, and how to fix it.
#[derive(Debug, PartialEq)]
pub struct Mismatch {
    pub wanted: String,
    pub hint: Option<String>,
}

impl Type {
    /// The types that a template's parameter may declare, by name.
    pub const NAMED: [(&str, Self); 7] = [
        ("string", Self::Text),
        ("path", Self::Path),
        ("bool", Self::Bool),
        ("int", Self::Int),
        ("list", Self::Items),
        ("map", Self::Map),
        ("any", Self::Any),
    ];

    /// The name of this type, or of the nearest one that a template can declare.
    pub fn name(self) -> &'static str {
        let nearest = match self {
            Self::Line | Self::Mode | Self::Choice(_) => Self::Text,
            Self::List => Self::Items,
            other => other,
        };
        Self::NAMED.iter().find(|(_, kind)| *kind == nearest).map_or("any", |(name, _)| name)
    }

    /// Brings a value to this type's one form. `spelling` is how its file writes a number.
    pub fn coerce(self, value: Value, spelling: Option<&str>) -> Result<Value, Mismatch> {
        let mismatch = |wanted: &str| Mismatch { wanted: wanted.to_owned(), hint: None };
        let text = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            // `3.10` is a version, not the number 3.1.
            Value::Number(number) => Ok(spelling
                .filter(|spelt| number.is_f64() && spelt.parse().ok() == number.as_f64())
                .map_or_else(|| number.to_string(), str::to_owned)),
            // As Jinja prints it.
            Value::Bool(flag) => Ok(if *flag { "True" } else { "False" }.into()),
            _ => Err(mismatch("text")),
        };
        let without_nul = |value: &Value| match text(value)? {
            text if text.contains('\0') => Err(mismatch("text with no NUL in it")),
            text => Ok(text),
        };
        let line = |value: &Value| match without_nul(value)? {
            text if text.contains('\n') => Err(Mismatch {
                hint: Some("a YAML `|` or `>` block ends in one; write `|-` or `>-`".into()),
                ..mismatch("one line, with no line break")
            }),
            text => Ok(Value::from(text)),
        };
        match self {
            Self::Any | Self::Expressions => Ok(value),
            Self::Text => without_nul(&value).map(Value::from),
            Self::Line => line(&value),
            Self::Path => match RemotePath::parse(&text(&value)?) {
                Ok(_) => Ok(value),
                Err(why) => Err(Mismatch { hint: Some(why), ..mismatch("a path on the host") }),
            },
            Self::Bool => as_bool(&value).map(Value::from).ok_or_else(|| mismatch("true or false")),
            Self::Int => text(&value)?
                .trim()
                .parse::<i64>()
                .map(Value::from)
                .map_err(|_| mismatch("a whole number")),
            Self::Mode => mode(&value, spelling),
            Self::Choice(choices) => {
                let flag = as_bool(&value).map(|flag| if flag { "yes" } else { "no" });
                let given = text(&value)?;
                let choice =
                    choices.iter().find(|choice| **choice == given || Some(**choice) == flag);
                choice.map(|choice| Value::from(*choice)).ok_or_else(|| {
                    let named: Vec<_> =
                        choices.iter().copied().filter(|it| !it.is_empty()).collect();
                    mismatch(&format!("one of {}", named.join(", ")))
                })
            }
            Self::List => match &value {
                Value::Array(items) => items.iter().map(line).collect(),
                other => (text(other)?.split(',').map(str::trim))
                    .filter(|item| !item.is_empty())
                    .map(|item| line(&item.into()))
                    .collect(),
            },
            Self::Items if value.is_array() => Ok(value),
            Self::Items if value.is_object() => Err(mismatch("a list")),
            Self::Items => {
                match value.as_str().filter(|text| !text.contains('\n')).map(str::trim) {
                    Some(text) if text.starts_with('[') && text.ends_with(']') => Err(Mismatch {
                        hint: Some("write `a,b`, or quote each item: `\"['a', 'b']\"`".into()),
                        ..mismatch("a list, not text in brackets")
                    }),
                    Some(text) => Ok(between_commas(text).collect()),
                    None => Ok(vec![value].into()),
                }
            }
            Self::Map if value.is_object() => Ok(value),
            Self::Map => Err(mismatch("a map")),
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

fn mode(value: &Value, spelling: Option<&str>) -> Result<Value, Mismatch> {
    let octal = |number: &serde_json::Number| {
        let digits = spelling?.strip_prefix("0o")?;
        (u64::from_str_radix(digits, 8).ok() == number.as_u64()).then(|| format!("0{digits}"))
    };
    match value {
        Value::String(text) => Ok(text.strip_prefix("0o").unwrap_or(text).into()),
        Value::Number(number) => octal(number).map(Value::from).ok_or_else(|| Mismatch {
            wanted: format!("octal, but a bare {number} is a decimal number"),
            hint: Some(format!("write \"0{number}\", in quotes")),
        }),
        _ => Err(Mismatch { wanted: "a mode such as \"0644\"".into(), hint: None }),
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
        let mismatch = Type::Mode.coerce(json!(644), Some("644")).unwrap_err();
        assert_eq!(mismatch.hint.unwrap(), "write \"0644\", in quotes");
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

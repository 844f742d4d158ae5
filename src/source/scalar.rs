//! How Ansible interprets a piece of text, whichever file it comes from.

use serde_json::Value;

pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opener| text.contains(opener))
}

pub fn spelled_bool(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "y" | "yes" | "on" | "1" | "true" | "t" => Some(true),
        "n" | "no" | "off" | "0" | "false" | "f" => Some(false),
        _ => None,
    }
}

pub fn as_bool(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) => spelled_bool(text),
        Value::Number(number) => spelled_bool(&number.to_string()),
        _ => None,
    }
}

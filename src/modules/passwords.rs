//! Passwords inside text that is otherwise fit to show, such as a repo file or a proxy setting.

use std::borrow::Cow;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde_json::Value;

/// Hides the login in a URL, and the value of a `password=` setting or mount option.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    const HIDDEN: &str = "(secret)";
    const PATTERN: &str = r#"(://)[^\s/?#"']+(@)|(\b(?:proxy_)?password ?= ?)\S+"#;
    static PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    let replacement = format!("${{1}}${{3}}{HIDDEN}${{2}}");
    let hidden = PASSWORD.as_ref().and_then(|it| it.try_replacen(text, 0, &replacement).ok());
    hidden.unwrap_or(HIDDEN.into())
}

pub fn hide_passwords_in(value: &mut Value) {
    match value {
        Value::String(text) => *text = hide_passwords(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(hide_passwords_in),
        Value::Object(map) => map.values_mut().for_each(hide_passwords_in),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn logins_and_password_settings_are_hidden_and_the_rest_stays() {
        let plain = "https://example.test/a@b ops@example.test use_password=1 password_file=/p";
        let mut value = json!([
            { "proxy": "http://me:p@ss@proxy.test:3128/ x" },
            "//s/a /a cifs user=me,password=pw 0 0\nproxy_password = pw\n",
            plain,
        ]);
        hide_passwords_in(&mut value);
        let hidden = json!([
            { "proxy": "http://(secret)@proxy.test:3128/ x" },
            "//s/a /a cifs user=me,password=(secret) 0 0\nproxy_password = (secret)\n",
            plain,
        ]);
        assert_eq!(value, hidden);
    }
}

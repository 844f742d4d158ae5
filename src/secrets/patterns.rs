//! Secrets that can be told by their shape or their name, in text that is otherwise fit to show.

use std::borrow::Cow;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde_json::Value;

use super::HIDDEN;

/// In each, the groups are what stays around the secret.
const SHAPES: [&str; 7] = [
    r#"(://)[^\s/?#"']+(@)"#,
    r#"([?&][\w-]*(?i:token|key|sig|signature|secret|password|credential)=)[^\s&"']+()"#,
    r#"(\b(?:proxy_)?password ?= ?)\S+()"#,
    r#"(\b(?i:password|token|client-key-data)["']?: +)[^\s{|>]\S*()"#,
    r#"(\b(?i:authorization)["']?: *["']?\w+ )[\w.~+/=-]+()"#,
    // A bootstrap token's first half is its public id.
    r"(\b[a-z0-9]{6}\.)[a-z0-9]{16}(\b)",
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(?s:.*?)(-----END [A-Z ]*-----|\z)",
];

static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&SHAPES.join("|")).ok());

/// Hides logins and tokens in URLs, `password` and `token` settings, bootstrap tokens and private keys.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    let replace = |found: &fancy_regex::Captures<'_, str>| {
        let mut kept = found.iter().skip(1).flatten().map(|group| group.as_str());
        format!("{}{HIDDEN}{}", kept.next().unwrap_or_default(), kept.next().unwrap_or_default())
    };
    let hidden = SECRET.as_ref().and_then(|it| it.try_replacen(text, 0, replace).ok());
    hidden.unwrap_or(HIDDEN.into())
}

/// The same for a piece of input that is wrong, where a login may lack its scheme or hold a slash, and
/// a password in quotes may hold spaces. Its end cannot be told then, so all is hidden.
pub fn hide_in_mistake(text: &str) -> Cow<'_, str> {
    let hidden = hide_passwords(text);
    let mut heads = hidden.split_whitespace().filter_map(|word| Some(word.rsplit_once('@')?.0));
    let has_login = heads.any(|head| head.contains(':') && !head.ends_with(HIDDEN));
    if has_login || (text.contains("password") && hidden != text) { HIDDEN.into() } else { hidden }
}

pub fn hide_passwords_in(value: &mut Value) {
    match value {
        Value::String(text) => *text = hide_passwords(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(hide_passwords_in),
        Value::Object(map) => map.values_mut().for_each(hide_passwords_in),
        _ => {}
    }
}

/// The password of each URL in the text.
pub(super) fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(|c: char| c.is_whitespace() || "/?#".contains(c)).next()?;
        let login = authority.rsplit_once('@')?.0;
        Some(login.split_once(':').map_or(login, |(_, password)| password))
    })
}

/// Whether a variable or key of this name holds a secret itself, and not just says where one is.
pub fn is_secret_name(name: &str) -> bool {
    const SECRETS: &str = "password passwd pass pw passphrase secret token apikey";
    const KEYS: &str = "private api secret access";
    const ABOUT: &str =
        "file path dir url name names user id ttl length enabled type method mode policy";
    let has = |list: &str, word: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let words: Vec<&str> = name.split(['_', '-']).collect();
    let is_key = |pair: &[&str]| matches!(pair, [kind, key] if has(KEYS, kind) && has("key", key));
    let is_secret = words.iter().any(|word| has(SECRETS, word)) || words.windows(2).any(is_key);
    is_secret && words.last().is_some_and(|last| !has(ABOUT, last))
}

/// Whether a file's text has a secret's shape, or gives a value to a secret's name. A value that
/// is only Jinja names a secret that lies elsewhere.
pub fn may_hold_a_secret(text: &str) -> bool {
    const SETTING: &str = r#"([\w-]+)["']?[ \t]*[=:][ \t]*(["']?\{\{)?"#;
    static SETTINGS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SETTING).ok());
    let (Some(settings), Some(shapes)) = (&*SETTINGS, &*SECRET) else { return true };
    let sets_one = settings.captures_iter(text).any(|found| {
        found.map_or(true, |found| found.get(2).is_none() && is_secret_name(&found[1]))
    });
    let is_literal = |found: fancy_regex::Match<'_>| !found.as_str().contains("{{");
    sets_one
        || text.contains("$ANSIBLE_VAULT")
        || shapes.find_iter(text).any(|found| found.map_or(true, is_literal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_is_hidden_and_the_rest_stays() {
        for (text, shown) in [
            ("http://me:p@ss@proxy.test:3128/ x", "http://(secret)@proxy.test:3128/ x"),
            ("cifs user=me,password=pw 0 0", "cifs user=me,password=(secret) 0 0"),
            ("proxy_password = pw\n", "proxy_password = (secret)\n"),
            (
                "https://a.test/f?v=1&X-Amz-Signature=ab&x",
                "https://a.test/f?v=1&X-Amz-Signature=(secret)&x",
            ),
            ("  client-key-data: LS0t\n", "  client-key-data: (secret)\n"),
            ("Authorization: Bearer a.b-c", "Authorization: Bearer (secret)"),
            ("--token abc123.0123456789abcdef -v", "--token abc123.(secret) -v"),
            (
                "a\n-----BEGIN EC PRIVATE KEY-----\nMH\n-----END EC PRIVATE KEY-----\nb",
                "a\n-----BEGIN EC PRIVATE KEY-----(secret)-----END EC PRIVATE KEY-----\nb",
            ),
            ("-----BEGIN PRIVATE KEY-----\ncut sho", "-----BEGIN PRIVATE KEY-----(secret)"),
        ] {
            assert_eq!(hide_passwords(text), shown);
        }
        let plain = "https://example.test/a@b ops@example.test use_password=1 password_file=/p";
        assert_eq!(hide_passwords(plain), plain);
    }

    #[test]
    fn a_name_tells_a_secret_from_a_setting_about_one() {
        let secrets = ["db_password", "API_TOKEN", "ansible_become_pass", "tls_private_key"];
        assert!(secrets.into_iter().all(is_secret_name));
        let others = ["ansible_ssh_private_key_file", "token_ttl", "passive", "gpg_key", "bypass"];
        assert!(!others.into_iter().any(is_secret_name));
    }

    #[test]
    fn a_file_that_only_refers_to_a_secret_holds_none() {
        assert!(!may_hold_a_secret("password: \"{{ db_password }}\"\nurl: http://{{ login }}@a/"));
        let holders = ["db_password = 'x'", "h ansible_ssh_pass=x", "proxy: http://a:b@c/"];
        assert!(holders.into_iter().all(may_hold_a_secret));
    }
}

//! Secrets that can be told by their shape or their name, in text that is otherwise fit to show.

use std::borrow::Cow;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde_json::Value;

use super::{HIDDEN, PRIVATE_KEY};

const IN_A_QUERY: &str = r#"([?&][\w-]*(?i:token|key|sig|signature|secret|pass|passwd|password|pwd|auth|jwt|credential)=)[^\s&"']+()"#;
/// The end of a private key's first line, at each of the offsets that it can have.
const KEY_IN_BASE64: &str = r"()[A-Za-z0-9+/]*(?:UFJJVkFURSBLRVktLS0tL|BSSVZBVEUgS0VZLS0tLS|QUklWQVRFIEtFWS0tLS0t)[A-Za-z0-9+/=]*()";

/// In each, the groups are what stays around the secret.
const SHAPES: [&str; 8] = [
    r#"(://)[^\s/?#"']+(@)"#,
    IN_A_QUERY,
    r#"(\b[\w-]*(?i:password|passwd|token|secret|api_?key) ?= ?)(?:"(?:\\.|[^"\\\n])+"|'[^'\n]+'|[^\s=]\S*)()"#,
    r#"(\b(?:(?:\w+[_-])*(?i:password|passwd|token|api_?key)|client-key-data)(?:["']: *|: +))(?:"(?:\\.|[^"\\\n])+"|'[^'\n]+'|[^\s{|>]\S*)()"#,
    KEY_IN_BASE64,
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
        let (before, after) = (kept.next().unwrap_or_default(), kept.next().unwrap_or_default());
        let value = found[0].strip_prefix(before).filter(|_| after.is_empty());
        let value = value.map(|value| value.trim_matches(['"', '\'', ',']));
        match value.filter(|value| is_switch(value) || *value == HIDDEN) {
            Some(_) => found[0].to_owned(),
            None => format!("{before}{HIDDEN}{after}"),
        }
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

/// What `ask_password = "no"` has is no secret.
pub fn is_switch(text: &str) -> bool {
    ["", "0", "1", "yes", "no", "true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// In PEM, or in PEM that is itself in Base64, as `slurp` and a kubeconfig have it.
pub fn holds_a_private_key(text: &str) -> bool {
    static ENCODED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(KEY_IN_BASE64).ok());
    text.contains(PRIVATE_KEY)
        || ENCODED.as_ref().is_none_or(|encoded| encoded.is_match(text).unwrap_or(true))
}

/// The secrets in a value: all its texts if `is_secret`, or else those under a secret's name,
/// private keys, and the passwords and tokens in URLs.
pub fn secrets_in(value: &Value, is_secret: bool) -> Vec<String> {
    match value {
        Value::String(text) if is_switch(text) => Vec::new(),
        Value::String(text) if is_secret || holds_a_private_key(text) => vec![text.clone()],
        Value::String(text) => in_urls(text).map(str::to_owned).collect(),
        Value::Number(number) if is_secret => secrets_in(&number.to_string().into(), true),
        Value::Array(items) => items.iter().flat_map(|it| secrets_in(it, is_secret)).collect(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, it)| secrets_in(it, is_secret_name(key))).collect()
        }
        _ => Vec::new(),
    }
}

fn in_urls(text: &str) -> impl Iterator<Item = &str> {
    static QUERY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(IN_A_QUERY).ok());
    text.split("://").skip(1).flat_map(|rest| {
        let url = rest.split(char::is_whitespace).next().unwrap_or_default();
        let login = url.split(['/', '?', '#']).next().and_then(|it| Some(it.rsplit_once('@')?.0));
        let password = login.map(|login| login.split_once(':').map_or(login, |(_, it)| it));
        let settings = QUERY.iter().flat_map(move |query| query.find_iter(url).flatten());
        password.into_iter().chain(settings.filter_map(|it| Some(it.as_str().split_once('=')?.1)))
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
            ("https://a.test/?pwd=ab&auth=cd", "https://a.test/?pwd=(secret)&auth=(secret)"),
            ("DB_PASSWORD='two words' A=b", "DB_PASSWORD=(secret) A=b"),
            ("api_token: \"two words\"", "api_token: (secret)"),
            (r#"password = "a\" b" c"#, "password = (secret) c"),
            (r#"{"password":"ab","a":1}"#, r#"{"password":(secret),"a":1}"#),
            ("tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1ICg==\n", "tls.key: (secret)\n"),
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

//! Finds secrets by their shape or their name, in text that is otherwise safe to show.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde_json::Value;

use super::names::{NameKind, is_secret_name};
use super::settings::{Likelihood, secret_values};
use super::{HIDDEN, MIN_LENGTH, PRIVATE_KEY};

/// The end of a private key's first line in Base64, at each of the three possible offsets.
const KEY_IN_BASE64: &str = r"([A-Za-z0-9+/]*(?:UFJJVkFURSBLRVktLS0tL|BSSVZBVEUgS0VZLS0tLS|QUklWQVRFIEtFWS0tLS0t)[A-Za-z0-9+/=]*)";
const PEM_KEY: &str =
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?s:.*?))(?:-----END [A-Z ]*-----|\z)";

/// The end of a secret's name, for the formats that the `settings` scanner does not know.
const NAME: &str = "(?:[Pp]assw(?:or)?d|PASSW(?:OR)?D|[Ss]ecret|SECRET|[Tt]oken|TOKEN|API_KEY)";

/// Each pattern has one group, which matches the secret. `‹name›` is replaced by [`NAME`].
const SHAPES: [&str; 22] = [
    PEM_KEY,
    KEY_IN_BASE64,
    r#"://([^\s/?#"']+)@"#,
    r#"\b(?i:authorization)["']?: *["']?\w+ ([\w.~+/=-]+)"#,
    // Headers in nginx's and Apache's settings.
    r#"\b(?:Authorization +"(?:Bearer|Basic|Token) |X-(?:Api-Key|Auth-Token) +"?)([\w.~+/=-]+)"#,
    // A name as a call's first argument or as an index, in PHP, Python and the like.
    r#"(?:define\( *["'][\w.-]*‹name›["'] *, *|\[["'][\w.-]*‹name›["']\] *= *)("[^"\n]+"|'[^'\n]+')"#,
    // A name beside its value, in a container's `env` and in XML.
    r#"name"?: *["']?[\w.-]*‹name›["']?,?\s+"?value"?: *("[^"\n]+"|'[^'\n]+'|[^\s"'{][^\s,}]*)"#,
    r#"(?:key|name)="[\w.-]*‹name›" +value="([^"\n]+)"#,
    r"‹name›</name>\s*<value>([^<]+)",
    // SQL, Redis, HAProxy, and a data source of Go's MySQL driver.
    r"(?:IDENTIFIED BY|identified by|(?:WITH|ENCRYPTED|LOGIN) PASSWORD|with password) +('[^'\n]+')",
    r"\b(?:masterauth|stats auth|insecure-password)[ \t]+([^\s<]\S*)",
    r"\w:([^\s:@/]+)@(?:tcp|unix)\(",
    // A bootstrap token's first half is its public id.
    r"\b[a-z0-9]{6}\.([a-z0-9]{16})\b",
    // The logins of docker's config.json and of .npmrc.
    r#"(?:"auth"[ \t]*:[ \t]*"|\b_auth[ \t]*=[ \t]*"?)([A-Za-z0-9+/=_-]{8,})"#,
    // A line of .netrc, and one of .pgpass.
    r"\b(?:login|machine)[ \t]+\S+[ \t]+password[ \t]+(\S+)",
    r"(?m:^)[\w.*-]+:(?:\d{2,5}|\*):[\w*-]+:[A-Za-z_*][\w*-]*:([^\s:]+)\r?(?m:$)",
    // Programs that take a password after a short flag.
    r#"\bcurl [^\n]{0,200}?(?:-u|--user)[ =]?["']?[^\s:"']+:([^\s"']+)"#,
    r#"\b(?:sshpass|(?:docker|podman) login(?: [^\n]{0,100}?)?) -p ?("[^"\n]*"|'[^'\n]*'|[^\s-]\S*)"#,
    r#"\b(?:mysql|mariadb)\w*(?: [^\n]{0,100}?)? -p("[^"\n]*"|'[^'\n]*'|\S+)"#,
    // A password's hash in the format of crypt(3).
    r"(\$(?:1|2[aby]|5|6|y|apr1)\$[\w./=]+\$[\w./$]{20,})",
    // The tokens of GitHub, GitLab and Slack, and JSON Web Tokens.
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{20,})",
    r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)",
];

/// Whole files are searched, so this engine does not backtrack. Its classes are those of ASCII,
/// since Unicode's make the automaton large and slow.
fn compiled(pattern: &str) -> Option<Regex> {
    Regex::builder().syntax(syntax::Config::new().unicode(false).utf8(false)).build(pattern).ok()
}

/// Returns the ranges of secrets with a known shape. Each starts and ends next to an ASCII
/// character or at an end of the text.
fn shaped(text: &str) -> Vec<Range<usize>> {
    static ANY: LazyLock<Option<Regex>> =
        LazyLock::new(|| compiled(&SHAPES.join("|").replace("‹name›", NAME)));
    let Some(any) = &*ANY else { return std::iter::once(0..text.len()).collect() };
    let groups = any.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.map(|group| group.range()).chain(in_queries(text)).collect()
}

/// Returns the ranges of tokens in URL queries, where more names count as secret than elsewhere.
fn in_queries(text: &str) -> impl Iterator<Item = Range<usize>> {
    const ENDINGS: [&str; 8] = ["key", "sig", "signature", "auth", "jwt", "hmac", "sas", "ticket"];
    let mut done = 0;
    text.match_indices(['?', '&']).filter_map(move |(at, _)| {
        let rest = text.get(at + 1..).filter(|_| at >= done)?;
        let after = rest.trim_start_matches(|it: char| it.is_alphanumeric() || "_-.".contains(it));
        let (name, value) = (&rest[..rest.len() - after.len()], after.strip_prefix('=')?);
        let lower = name.to_lowercase();
        if !is_secret_name(name) && !ENDINGS.iter().any(|end| lower.ends_with(end)) {
            return None;
        }
        let length = value.find(|it: char| it.is_whitespace() || "&\"'".contains(it));
        let start = text.len() - value.len();
        done = start + length.unwrap_or(value.len());
        (!is_switch(&text[start..done])).then_some(start..done)
    })
}

/// Returns the ranges of all secrets that are found by shape or by name, in order and without
/// overlaps.
fn secret_ranges(text: &str) -> Vec<Range<usize>> {
    let mut found = shaped(text);
    found.extend(secret_values(text).into_iter().map(|(range, _)| range));
    found.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<usize>> = Vec::new();
    for range in found {
        match joined.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}

/// Hides the values of settings and flags with a secret's name, and whatever has a secret's shape.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    let (mut shown, mut done) = (String::new(), 0);
    for range in secret_ranges(text) {
        shown.extend([&text[done..range.start], HIDDEN]);
        done = range.end;
    }
    if done == 0 { text.into() } else { (shown + &text[done..]).into() }
}

/// Returns the secrets that make a file with this text private. Program code is full of lines such
/// as `token = next()`, so in code only private keys and literal passwords count.
pub fn secrets_written_in(text: &str, is_code: bool) -> impl Iterator<Item = &str> {
    // The user in `ssh://git@host` is not a secret, but the user in an HTTP URL may be a token.
    let is_user = |range: &Range<usize>| {
        text[..range.start].strip_suffix("://").is_some_and(|start| {
            !start.ends_with("http")
                && !start.ends_with("https")
                && !text[range.clone()].contains(':')
        })
    };
    let counts = move |range: &Range<usize>| match is_code {
        true => text[..range.start].ends_with(PRIVATE_KEY),
        false => !is_user(range),
    };
    let least = if is_code { Likelihood::Anywhere } else { Likelihood::InSettings };
    let settings = secret_values(text).into_iter().filter(move |(_, it)| *it >= least);
    let secret_ranges =
        shaped(text).into_iter().filter(counts).chain(settings.map(|(range, _)| range));
    secret_ranges.map(|range| &text[range]).filter(|value| !is_a_reference(value))
}

/// Whether a value is a shell variable, which only refers to a secret.
fn is_a_reference(value: &str) -> bool {
    let name = value.trim_matches(['"', '\'']).strip_prefix('$').unwrap_or_default();
    let name = name.trim_matches(['{', '}']);
    !name.is_empty() && name.chars().all(|it| it.is_ascii_uppercase() || it == '_')
}

pub fn contains_secret(text: &str) -> bool {
    let is_value = |(range, _): (Range<usize>, _)| !is_a_reference(&text[range]);
    secrets_written_in(text, false).next().is_some()
        || secret_values(text).into_iter().any(is_value)
}

/// Like `hide_passwords`, for invalid input. There, a login may lack its scheme or contain a slash,
/// and a quoted password may contain spaces. The end of such a secret is unknown, so all the text
/// is hidden.
pub fn hide_in_error(text: &str) -> Cow<'_, str> {
    let hidden = hide_passwords(text);
    let mut heads = hidden.split_whitespace().filter_map(|word| Some(word.rsplit_once('@')?.0));
    let has_login = heads.any(|head| head.contains(':') && !head.ends_with(HIDDEN));
    if has_login || (text.contains("password") && hidden != text) { HIDDEN.into() } else { hidden }
}

pub fn hide_passwords_in(value: &mut Value) {
    match value {
        Value::String(text) => *text = hide_passwords(text).into_owned(),
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let flag = item.as_str().filter(|word| word.starts_with('-'));
                let is_secret = follows_flag && flag.is_none();
                follows_flag = flag.is_some_and(|it| !it.contains('=') && is_secret_name(it));
                if is_secret { *item = HIDDEN.into() } else { hide_passwords_in(item) }
            }
        }
        Value::Object(map) => {
            for (key, item) in map {
                match is_secret_name(key) && !secrets_in(item, true).is_empty() {
                    true => *item = HIDDEN.into(),
                    false => hide_passwords_in(item),
                }
            }
        }
        _ => {}
    }
}

/// Whether the text is empty or a boolean. The value in `ask_password = "no"` is not a secret.
pub fn is_switch(text: &str) -> bool {
    let switches = ["", "0", "1", "yes", "no", "true", "false", "on", "off"];
    switches.iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// Recognises a key in PEM, or in Base64-encoded PEM as `slurp` and a kubeconfig have it.
pub fn contains_private_key(text: &str) -> bool {
    static ENCODED: LazyLock<Option<Regex>> = LazyLock::new(|| compiled(KEY_IN_BASE64));
    text.contains(PRIVATE_KEY) || ENCODED.as_ref().is_none_or(|encoded| encoded.is_match(text))
}

/// Returns the secrets in a value. If `is_secret`, these are all its strings. Otherwise they are
/// the strings under a secret's name, private keys, and the passwords and tokens in URLs.
pub fn secrets_in(value: &Value, is_secret: bool) -> Vec<String> {
    match value {
        Value::String(text) if is_switch(text) => Vec::new(),
        Value::String(text) if is_secret || contains_private_key(text) => vec![text.clone()],
        Value::String(text) => in_urls(text).map(str::to_owned).collect(),
        Value::Number(number) if is_secret => secrets_in(&number.to_string().into(), true),
        Value::Array(items) => items.iter().flat_map(|it| secrets_in(it, is_secret)).collect(),
        Value::Object(map) => {
            // A container's `env` and the result of `dict2items` have the name beside the value.
            let mut label = ["name", "key"].into_iter().filter_map(|key| map.get(key)?.as_str());
            let labels_one = label.any(is_secret_name);
            let is_secret = |key: &str| match NameKind::of(key) {
                NameKind::Secret => true,
                NameKind::AboutASecret => false,
                NameKind::Ordinary => is_secret || labels_one && key == "value",
            };
            map.iter().flat_map(|(key, it)| secrets_in(it, is_secret(key))).collect()
        }
        _ => Vec::new(),
    }
}

fn in_urls(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).flat_map(|rest| {
        let url = rest.split(char::is_whitespace).next().unwrap_or_default();
        let login = url.split(['/', '?', '#']).next().and_then(|it| Some(it.rsplit_once('@')?.0));
        // A short login with no password is a user, such as `git`, and a long one may be a token.
        let password = login.and_then(|login| match login.split_once(':') {
            Some((_, password)) => Some(password),
            None => Some(login).filter(|login| login.len() >= MIN_LENGTH),
        });
        password.into_iter().chain(in_queries(url).map(move |range| &url[range]))
    })
}

/// Whether a file's text contains a secret's shape, or gives a value to a secret's name. A value
/// that is only Jinja merely refers to a secret.
pub fn may_contain_secret(text: &str) -> bool {
    // This errs on the side of leaving a file out of a saved plan, which only costs convenience.
    let sets_one = text.match_indices(['=', ':']).any(|(at, _)| {
        let before = text[..at].trim_end_matches([' ', '\t', '"', '\'']);
        let name = before.rsplit(|it: char| !it.is_alphanumeric() && !"_-.".contains(it)).next();
        let value = text[at + 1..].trim_start_matches([' ', '\t', '"', '\'']);
        !value.starts_with("{{") && name.is_some_and(is_secret_name)
    });
    sets_one
        || text.contains("$ANSIBLE_VAULT")
        || secret_ranges(text).into_iter().any(|range| !text[range].contains("{{"))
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
            ("join abc123.0123456789abcdef -v", "join abc123.(secret) -v"),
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
    fn a_long_text_is_searched_to_its_end() {
        let plain = "a line of plain wörds\n".repeat(50_000);
        assert!(!contains_secret(&plain));
        let shown = hide_passwords(&format!("{plain}curl -u mé:sésamé é")).into_owned();
        assert_eq!(shown.strip_prefix(&plain), Some("curl -u mé:(secret) é"));
    }

    #[test]
    fn the_command_after_a_secret_is_shown() {
        assert_eq!(hide_passwords("a --token sesame;reboot; b"), "a --token (secret);reboot; b");
        assert_eq!(hide_passwords("a --token 'se;same'&&b"), "a --token (secret)&&b");
    }

    #[test]
    fn a_setting_is_hidden_in_every_usual_format() {
        for text in [
            "AWS_SECRET_ACCESS_KEY=sesame",
            "export PGPASSWORD='open sesame'",
            "secret: sesame",
            "  - adminPassword: open sesame",
            "password   = sesame",
            "password\t=\tsesame",
            "db.password := sesame",
            "'password' => 'sesame',",
            "run --password sesame --port 1",
            "run --api-key 'open sesame'",
            r#"["run", "--token", "sesame"]"#,
            r#"{\"clientSecret\":\"sesame\"}"#,
            "db_password = { app = \"sesame\" }",
            "\"passwords\": [\n  \"a]\",\n  \"sesame\"\n]",
            "password = \"\"\"\nsesame\n\"\"\"",
            "password: {SHA}sesame",
            "password: 'it''s sesame'",
            "password: |\n  open: sesame",
            "db_passwords:\n- sesame",
            "credentials:\n  app:\n    first: sesame",
            "[all.vars.db_passwords]\napp = 'sesame'",
            "<password>sesame</password>",
            "requirepass sesame",
            "  password sesame",
            "machine a.test login me password sesame",
            "db.test:5432:app:me:sesame",
            r#"{"auths": {"r.test": {"auth": "sesameAA=="}}}"#,
            "X-Api-Key: sesame",
            "curl -s -u me:sesame http://a.test",
            "sshpass -p sesame ssh a",
            "mysql -u root -psesame",
            "deb https://a.test/?channel=1&accessToken=sesame stable main",
            "https://a.test/?private_token_v2=sesame",
            "define('DB_PASSWORD', 'sesame');",
            "os.environ['API_TOKEN'] = 'sesame'",
            "- name: DB_PASSWORD\n  value: sesame",
            r#"{"name": "DB_PASSWORD", "value": "sesame"}"#,
            "proxy_set_header Authorization \"Bearer sesame\";",
            "proxy_set_header X-Api-Key sesame;",
            r#"<add key="DbPassword" value="sesame"/>"#,
            "<name>db.password</name>\n<value>sesame</value>",
            "CREATE USER app IDENTIFIED BY 'sesame';",
            "ALTER ROLE app WITH PASSWORD 'sesame';",
            "masterauth sesame",
            "stats auth admin:sesame",
            "user admin insecure-password sesame",
            "app:sesame@tcp(db:3306)/app",
            "cifs credentials=/root/.smb,password=sesame 0 0",
        ] {
            let shown = hide_passwords(text);
            assert!(shown.contains(HIDDEN) && !shown.contains("sesame"), "{text} gave {shown}");
            assert_eq!(hide_passwords(&shown), shown);
            assert!(contains_secret(text) && may_contain_secret(text), "{text}");
        }
        let after = "[credentials]\na = sesame\n[server]\nport = 80\npassword:\n  sesame\nb: c";
        let shown = "[credentials]\na = (secret)\n[server]\nport = 80\npassword:\n  (secret)\nb: c";
        assert_eq!(hide_passwords(after), shown);
    }

    #[test]
    fn only_a_likely_secret_makes_its_file_private() {
        let counts = |text, is_code| secrets_written_in(text, is_code).next().is_some();
        for text in [
            ";admin_password = admin",
            "# password: example",
            "secrets:\n  - db_pw",
            r#"{"forgot_password": "Forgot your password?"}"#,
            "Forgot your password: call the helpdesk",
            "password_reset = email",
        ] {
            assert!(!counts(text, false), "{text}");
        }
        for text in ["password = sesame", "db_passwords:\n  app: sesame", "SECRET_KEY_BASE=a1"] {
            assert!(counts(text, false), "{text}");
        }
        for text in ["export PGPASSWORD=sesame", "$db_password = 'sesame';"] {
            assert!(counts(text, true), "{text}");
        }
        for text in ["token = next()", "password = ask()", "PGPASSWORD=$(cat /p)", "token = 'if'"] {
            assert!(!counts(text, true), "{text}");
        }
    }

    #[test]
    fn ordinary_settings_and_sentences_stay() {
        for text in [
            "PasswordAuthentication no\nPermitEmptyPasswords no",
            "bypass=cache passthrough: always token_ttl = 15m",
            "%ops ALL=(ALL) NOPASSWD: ALL",
            "passwd:         files systemd",
            "passwd: sss files",
            "password_encryption = scram-sha-256",
            "smtp_sasl_password_maps = hash:/etc/postfix/sasl_passwd",
            "kpasswd_server = kdc.test",
            "token: 3000\nallocate_tokens_for_local_replication_factor: 3",
            "//s/x /mnt cifs credentials=/root/.smb,uid=1000 0 0",
            "password requisite pam_deny.so",
            "proxy_pass http://app;",
            "/etc/passwd: no such file",
            "the token has expired\nToken expired",
            "docker login --password-stdin r.test",
            "secret:\n  secretName: tls",
            "if token == other",
            "password: \"{{ db_password }}\"",
            "metalink=https://a.test/?repo=epel&arch=x86_64",
            "fd00:10:a:b::1",
        ] {
            assert_eq!(hide_passwords(text), text);
        }
        assert!(!contains_secret("url = ssh://git@a.test/r\npassword=$DB_PASSWORD"));
    }

    #[test]
    fn all_below_a_secret_name_is_secret() {
        let value = serde_json::json!({
            "db_password": { "app": "one", "all": ["two", { "a": 33 }], "password_file": "/p" },
            "env": [{ "name": "PGPASSWORD", "value": "four" }, { "name": "A", "value": "b" }],
        });
        assert_eq!(secrets_in(&value, false), ["one", "two", "33", "four"]);
    }

    #[test]
    fn a_file_that_only_refers_to_a_secret_holds_none() {
        assert!(!may_contain_secret("password: \"{{ db_password }}\"\nurl: http://{{ login }}@a/"));
        let holders = ["db_password = 'x'", "h ansible_ssh_pass=x", "proxy: http://a:b@c/"];
        assert!(holders.into_iter().all(may_contain_secret));
    }
}

//! Decides from the name of a variable, key or flag whether its value is a secret.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NameKind {
    Secret,
    /// The value says where a secret is or how it is used, as in `password_file` and `token_ttl`.
    AboutASecret,
    Ordinary,
}

/// These are also found at the end of a longer word, as in `PGPASSWORD` and `rootpw`.
const SECRETS: &str = "password passwd passphrase passcode pass pwd pw secret token credential \
    creds psk privkey keydata secretid";
/// `key` means a secret only after one of these words, since most keys are public or are not
/// cryptographic.
const KINDS_OF_KEY: &str =
    "private api secret access encryption master auth shared license licence certificate account";
const ABOUT: &str = "file filename path dir directory folder url uri endpoint name user username \
    id ttl timeout expiry expiration expire lifetime duration interval age day hour minute second \
    length len size count limit retries min max enabled disabled required type kind method mode \
    policy format algorithm authentication provider helper store source backend ref namespace \
    prompt command cmd stdin env issuer audience through thru encryption map server header factor \
    history rotation complexity";
/// A name is still that of a secret if one of these follows the word for it, as in `password_hash`.
const FORMS: &str = "key hash value string text data list base new old";
/// Ordinary words and well-known names that look like a secret's.
const LOOKALIKES: &str = "bypass compass surpass overpass underpass trespass encompass lowpass \
    highpass bandpass multipass askpass nopasswd nopass chpasswd gpasswd mkpasswd kpasswd oldpwd \
    imagepullsecret existingsecret updatepassword maxtoken numtoken";

fn has(list: &str, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    list.split(' ').any(|known| known == word || known == singular)
}

/// Whether a variable or key with this name contains a secret, as opposed to describing one.
pub fn is_secret_name(name: &str) -> bool {
    NameKind::of(name) == NameKind::Secret
}

impl NameKind {
    pub fn of(name: &str) -> Self {
        // This is a fast path. Every key of every value that a task reads comes here, and few
        // contain any of these.
        let lower = name.to_ascii_lowercase();
        if !["pass", "pw", "secret", "token", "cred", "psk", "key"]
            .iter()
            .any(|it| lower.contains(it))
        {
            return Self::Ordinary;
        }
        let words = words(name);
        let Some(last) = (0..words.len()).rfind(|at| ends_in_a_secret(&words[..=*at])) else {
            return Self::Ordinary;
        };
        let is_lookalike = (last.saturating_sub(2)..=last)
            .any(|first| has(LOOKALIKES, &words[first..=last].concat()));
        // `getent` names its fact after /etc/passwd, which has no passwords.
        if is_lookalike || name == "PWD" || name.ends_with("getent_passwd") {
            return Self::Ordinary;
        }
        match &words[last + 1..] {
            [link, _, ..] if has("for by of per", link) => Self::Secret,
            [.., end] if has(ABOUT, end) => Self::AboutASecret,
            _ if has("ask no", &words[0]) => Self::AboutASecret,
            _ => Self::Secret,
        }
    }
}

/// Whether the name ends with a word for a secret, as `db_password` does and `password_reset` does
/// not.
pub(super) fn ends_as_a_secret(name: &str) -> bool {
    let words = words(name);
    let meant = words.len() - words.iter().rev().take_while(|word| has(FORMS, word)).count();
    (meant.max(1)..=words.len()).any(|end| ends_in_a_secret(&words[..end]))
}

/// Whether a name of several words ends with the word that makes it secret, as `auth_pass` does.
pub(super) fn is_compound_secret(name: &str) -> bool {
    let words = words(name);
    let is_one_common_word = matches!(&words[..], [word] if has(SECRETS, word));
    !is_one_common_word && ends_in_a_secret(&words) && is_secret_name(name)
}

fn ends_in_a_secret(words: &[String]) -> bool {
    match words {
        [] => false,
        [.., before, last] if is_secret_word(&format!("{before}{last}"), last.len() + 1) => true,
        [.., last] => is_secret_word(last, 0),
    }
}

/// Whether the word ends with one of the words for a secret that has at least this length.
fn is_secret_word(word: &str, shortest: usize) -> bool {
    let ends_in = |word: &str, list: &str, shortest: usize| {
        list.split(' ').any(|end| end.len() >= shortest && word.ends_with(end))
    };
    [word, word.strip_suffix('s').unwrap_or(word)].into_iter().any(|word| {
        // Two words can form a short one by chance, as in `setup_w`.
        ends_in(word, SECRETS, if shortest == 0 { 0 } else { shortest.max(7) })
            || word.strip_suffix("key").is_some_and(|kind| ends_in(kind, KINDS_OF_KEY, 0))
    })
}

/// Splits a name in any common naming style into lower-case words. Digits are only separators.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(|it| it.is_lowercase());
        // The last capital of `DBPassword` starts a word, and that of `PSKs` does not.
        let is_plural = letters.get(at + 1) == Some(&'s') && !is_lower(at + 2);
        let starts_word =
            letter.is_uppercase() && at > 0 && (is_lower(at - 1) || is_lower(at + 1) && !is_plural);
        if starts_word || !letter.is_alphabetic() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphabetic()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.iter().filter(|word| !word.is_empty()).flat_map(|word| split_compound(word)).collect()
}

/// Splits a word such as `pgpassfile` after the word for a secret. `passive` and `tokenizer` are
/// not split.
fn split_compound(word: &str) -> Vec<String> {
    const LONGEST_END: usize = 16;
    let mut splits = (word.len().saturating_sub(LONGEST_END).max(2)..word.len())
        .filter_map(|at| word.split_at_checked(at));
    let parts = splits.find(|(start, end)| {
        (has(ABOUT, end) || has(FORMS, end) || start.ends_with("password") && *end != "less")
            && is_secret_word(start, 0)
    });
    match parts {
        Some((start, end)) => vec![start.to_owned(), end.to_owned()],
        None => vec![word.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_in_every_usual_spelling() {
        let names = "db_password API_TOKEN ansible_become_pass tls_private_key adminPassword \
            AdminPassword admin-password spring.datasource.password PGPASSWORD db_passwords \
            registry_credentials DBPassword dbpass MYSQL_PWD olcRootPW bindpw password2 apiKey \
            APIKey APIKEY api_keys AWS_SECRET_ACCESS_KEY SECRETKEY secret_key_base clientSecret \
            GITHUBTOKEN authTokens password_hash PASSWORDHASH DB_PASSWORD_PROD wifiPSKs SSHPASS \
            passwords_by_user client-key-data vault_secret_id pull_secret certificateKey _authToken";
        for name in names.split(' ') {
            assert!(is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn an_ordinary_name_is_no_secret() {
        let names = "ansible_ssh_private_key_file token_ttl tokenTTL passive gpg_key bypass \
            passthrough password_file passwordFile PGPASSFILE PasswordAuthentication secretName \
            secretKeyRef imagePullSecrets NOPASSWD PASS_MAX_DAYS compass tokenizer secretary PWD \
            passwordless passport cache_bypass AWS_ACCESS_KEY_ID credential_provider public_key \
            update_password ask-become-pass password-stdin token_ttl_seconds keyboard monkey \
            authorized_keys ssh_key key PassEnv";
        for name in names.split(' ') {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}

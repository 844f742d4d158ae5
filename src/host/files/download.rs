//! The script with which a host downloads a file. The URL and the credentials stay out of argv.

use super::{Algorithm, Checksum};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct Download {
    pub url: String,
    /// A user and a password.
    pub login: Option<(String, String)>,
    pub headers: Vec<String>,
    pub checksum: Option<Checksum>,
    /// The URL of a file that has the checksum.
    pub checksum_list: Option<(Algorithm, String)>,
    /// The timeout for connecting, and for any silence after that.
    pub timeout_seconds: u32,
    pub checks_certificate: bool,
}

/// Sets `$wanted` from `$list`, which has one digest, or a line for each file as `sha256sum` or
/// BSD's programs print it.
const PICK_CHECKSUM: &str = r#"alone=$(printf %s "$list" | tr -d ' \r')
wanted=$(printf '%s\n' "$list" | tr -d '\r' | while read -r digest file rest; do
    file=${file#\*}
    if [ "$file" = "($name)" ]; then echo "${rest##* }"; break; fi
    if [ "${file#./}" = "$name" ] || [ "$digest" = "$alone" ]; then echo "$digest"; break; fi
done | tr A-F a-f)
[ -n "$wanted" ] || fail "the list of checksums has none for $name"
"#;

impl Download {
    /// Returns a download with the default settings.
    pub fn of(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            login: None,
            headers: Vec::new(),
            checksum: None,
            checksum_list: None,
            timeout_seconds: 10,
            checks_certificate: true,
        }
    }

    /// Sets `$wanted` to this file's digest in the list at `url`. It writes no file.
    fn fetch_checksum(&self, url: &str) -> Script {
        let list =
            Self { url: url.to_owned(), checksum: None, checksum_list: None, ..self.clone() };
        sh! {
            "list=$(new=-; ", list.with_any_program(list.gnu_wget(true)), ") || fail ",
            format!("cannot download {}", list.public_url()),
            "\nname=", self.file_name(), "\n", Script::from_code(PICK_CHECKSUM),
        }
    }

    /// Returns the query that prints this file's digest in the list at `url`.
    pub fn checksum_query(&self, url: &str) -> Script {
        sh!(
            crate::host::proxy::exports(),
            "fail() { exit 1; }\n",
            self.fetch_checksum(url),
            "echo \"$wanted\""
        )
    }

    fn with_any_program(&self, gnu_wget: Script) -> Script {
        sh! {
            "if command -v curl >/dev/null; then ", self.curl(),
            "\nelif wget --version >/dev/null 2>&1; then ", gnu_wget,
        "\nelif command -v python3 >/dev/null; then ", self.python(), "\nelse ", self.busybox_wget(), "\nfi",
        }
    }

    /// Returns the URL without its user, password and query, any of which may be secret.
    pub fn public_url(&self) -> String {
        let (scheme, rest) = self.url.split_once("://").unwrap_or_default();
        let rest = rest.split(['?', '#']).next().unwrap_or_default();
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
    }

    pub fn file_name(&self) -> String {
        let url = self.public_url();
        let name = url.split('/').skip(3).last().filter(|name| !matches!(*name, "" | "." | ".."));
        name.unwrap_or("index.html").to_owned()
    }

    /// Writes `$new`, or calls `fail`.
    pub fn fill(&self) -> Script {
        let mut script = sh! {
            self.with_any_program(self.gnu_wget(false)), " || fail ",
            format!("cannot download {}", self.public_url()),
            "\ndd if=/dev/null of=\"$new\" conv=notrunc,fsync 2>/dev/null\n",
        };
        if let Some((algorithm, url)) = &self.checksum_list {
            script.line(sh! {
                self.fetch_checksum(url), "sum=$(", algorithm.program(), " <\"$new\"); sum=${sum%% *}\n",
                "[ \"$sum\" = \"$wanted\" ] || fail \"the download's checksum is $sum, not $wanted\"",
            });
        }
        if let Some(Checksum { algorithm, digest }) = &self.checksum {
            script.line(sh!("sum=$(", algorithm.program(), " <\"$new\"); sum=${sum%% *}"));
            script.line(sh! {
                "[ \"$sum\" = ", digest, " ] || fail \"the download's checksum is $sum, not \"",
                digest,
            });
        }
        script
    }

    fn curl(&self) -> Script {
        let seconds = self.timeout_seconds.to_string();
        let login = self.login.as_ref().map(|(user, password)| format!("{user}:{password}"));
        let config: String =
            [("url", &self.url), ("connect-timeout", &seconds), ("speed-time", &seconds)]
                .into_iter()
                .chain(login.iter().map(|login| ("user", login)))
                .chain(self.headers.iter().map(|header| ("header", header)))
                .map(|(name, value)| curl_setting(name, value))
                .collect();
        let insecure = Script::from_code(if self.checks_certificate { "" } else { " -k" });
        sh!("printf %s ", config, " | curl -q -fsSLg -K - -o \"$new\"", insecure)
    }

    /// GNU wget can read only URLs from a pipe. Lines of its output that contain a URL are dropped.
    fn gnu_wget(&self, prints: bool) -> Script {
        if !self.headers.is_empty() {
            return sh!("fail 'wget would show the headers in argv; install curl'");
        }
        let encode =
            |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
        let url = match &self.login {
            Some((user, password)) => {
                self.url.replacen("://", &format!("://{}:{}@", encode(user), encode(password)), 1)
            }
            None => self.url.clone(),
        };
        if prints {
            let seconds = self.timeout_seconds.to_string();
            return sh!(
                "printf '%s\\n' ",
                url,
                " | wget -q -t 1 -i - -O - -T ",
                seconds,
                self.wget_insecure()
            );
        }
        sh! {
            "said=$(printf '%s\\n' ", url, " | wget -nv -t 1 -i - -O \"$new\" -T ",
            self.timeout_seconds.to_string(), self.wget_insecure(),
            " 2>&1) || { printf '%s\\n' \"$said\" | grep -v :// >&2; false; }",
        }
    }

    /// A host that Ansible has managed may have neither curl nor wget.
    fn python(&self) -> Script {
        let request = serde_json::json!([
            self.url,
            self.login,
            self.headers,
            self.timeout_seconds,
            self.checks_certificate
        ]);
        sh!(
            "printf %s ",
            request.to_string(),
            " | python3 -I -c ",
            include_str!("download.py"),
            " \"$new\""
        )
    }

    fn busybox_wget(&self) -> Script {
        if self.login.is_some() || !self.headers.is_empty() || self.url != self.public_url() {
            return sh!("fail \"BusyBox's wget would show credentials in argv; install curl\"");
        }
        if self.url.starts_with("https") && self.checks_certificate && self.checksum.is_none() {
            return sh!(
                "fail \"BusyBox's wget checks no certificate; add a checksum or install curl\""
            );
        }
        // Some builds of BusyBox's wget have no timeout option.
        sh!("wget -q -O \"$new\"", self.wget_insecure(), " ", self.url)
    }

    fn wget_insecure(&self) -> Script {
        Script::from_code(if self.checks_certificate { "" } else { " --no-check-certificate" })
    }
}

/// Formats a line for `curl -K -`, which keeps the value out of argv.
pub fn curl_setting(name: &str, value: &str) -> String {
    format!("{name} = \"{}\"\n", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// curl takes `Name:` for a header to leave out, and has another form for an empty one.
pub fn curl_header(name: &str, value: &str) -> String {
    if value.trim().is_empty() { format!("{name};") } else { format!("{name}: {value}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shell functions replace both programs, and print their arguments and their input.
    #[test]
    fn curl_and_wget_get_the_address_and_credentials_through_a_pipe() {
        const STAND_INS: &str = r#"exec 4>&1
curl() { echo "$@" >&4; cat >&4; }; wget() { curl "$@"; }
"#;
        let download = Download {
            url: "http://example.test/f?token=secret".into(),
            login: Some(("me".into(), r#""\ret $(x)"#.into())),
            headers: vec!["X-Key: a secret".into()],
            checksum: None,
            checksum_list: None,
            timeout_seconds: 10,
            checks_certificate: true,
        };
        assert_eq!(download.public_url(), "http://example.test/f");
        let plain = Download { headers: Vec::new(), ..download.clone() };
        let settings = r#"url = "http://example.test/f?token=secret"
connect-timeout = "10"
speed-time = "10"
user = "me:\"\\ret $(x)"
header = "X-Key: a secret"
"#;
        let address = "http://%6D%65:%22%5C%72%65%74%20%24%28%78%29@example.test/f?token=secret\n";
        for (program, piped) in [(download.curl(), settings), (plain.gnu_wget(false), address)] {
            let script = sh!(Script::from_code(STAND_INS), program);
            let output = std::process::Command::new("sh").args(["-c", script.as_str()]).output();
            let said = String::from_utf8(output.unwrap().stdout).unwrap();
            let (argv, input) = said.split_once('\n').unwrap();
            assert!(!argv.contains("ret") && !argv.contains("example"), "{argv}");
            assert_eq!(input, piped);
        }
    }
}

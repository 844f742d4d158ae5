//! The script with which a host downloads a file. The address and credentials stay out of argv.

use serde::{Serialize, Serializer};

use super::Checksum;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct Download {
    pub url: String,
    /// A user and a password.
    pub login: Option<(String, String)>,
    pub headers: Vec<String>,
    pub checksum: Option<Checksum>,
    /// For the connection, and for any silence after that.
    pub timeout_seconds: u32,
    pub checks_certificate: bool,
}

impl Serialize for Download {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.public_url().serialize(serializer)
    }
}

impl Download {
    /// The address less its user, password and query, any of which may be secret.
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

    /// Writes `$new`.
    pub(super) fn fill(&self) -> Script {
        let mut script = sh!(
            "if command -v curl >/dev/null; then ",
            self.curl(),
            "\nelif wget --version >/dev/null 2>&1; then ",
            self.gnu_wget(),
            "\nelse ",
            self.busybox_wget(),
            "\nfi || fail ",
            format!("cannot download {}", self.public_url()),
            "\ndd if=/dev/null of=\"$new\" conv=notrunc,fsync 2>/dev/null\n"
        );
        if let Some(Checksum { algorithm, digest }) = &self.checksum {
            script.line(sh!("sum=$(", algorithm.program(), " <\"$new\"); sum=${sum%% *}"));
            script.line(sh!(
                "[ \"$sum\" = ",
                digest,
                " ] || fail \"the download's checksum is $sum, not \"",
                digest
            ));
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
                .map(|(name, value)| {
                    format!("{name} = \"{}\"\n", value.replace('\\', "\\\\").replace('"', "\\\""))
                })
                .collect();
        let insecure = Script::from_code(if self.checks_certificate { "" } else { " -k" });
        sh!("printf %s ", config, " | curl -q -fsSLg -K - -o \"$new\"", insecure)
    }

    /// It reads only addresses from a pipe, and what it says of them is not passed on.
    fn gnu_wget(&self) -> Script {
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
        sh!(
            "said=$(printf '%s\\n' ",
            url,
            " | wget -nv -t 1 -i - -O \"$new\" -T ",
            self.timeout_seconds.to_string(),
            self.wget_insecure(),
            " 2>&1) || { printf '%s\\n' \"$said\" | grep -v :// >&2; false; }"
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
        // Not every build has a timeout of its own.
        sh!("wget -q -O \"$new\"", self.wget_insecure(), " ", self.url)
    }

    fn wget_insecure(&self) -> Script {
        Script::from_code(if self.checks_certificate { "" } else { " --no-check-certificate" })
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::process::Command;

    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    /// Asks for a login, and then answers with the request that it got.
    fn echo_server() -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let request =
                    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let status = if request.contains("Authorization") { 200 } else { 401 };
                let headers = "WWW-Authenticate: Basic realm=\"r\"\r\nConnection: close";
                let _ = write!(client, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{request}");
            }
        });
        port
    }

    #[test]
    fn curl_and_wget_get_the_address_and_credentials_through_a_pipe() {
        let origin = format!("http://127.0.0.1:{}", echo_server());
        let download = Download {
            url: format!("{origin}/f?token=secret"),
            login: Some(("me".into(), r#"se"c\ret $(x)"#.into())),
            headers: vec!["X-Key: a secret".into()],
            checksum: None,
            timeout_seconds: 10,
            checks_certificate: true,
        };
        assert_eq!(download.public_url(), format!("{origin}/f"));
        let plain = Download { headers: Vec::new(), ..download.clone() };
        for (program, header) in [(download.curl(), "X-Key: a secret"), (plain.gnu_wget(), "Wget")]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            let show_argv = sh!(
                "curl() { echo \"$@\" >&4; command curl \"$@\"; }\n",
                "wget() { echo \"$@\" >&4; command wget \"$@\"; }; exec 4>&1\n"
            );
            let mut shell = Command::new("sh");
            shell
                .env_clear()
                .env("new", file.path())
                .args(["-c", sh!(show_argv, program).as_str()]);
            let output = shell.output().unwrap();
            assert!(output.status.success(), "{output:?}");
            let argv = String::from_utf8(output.stdout).unwrap();
            assert!(argv.contains(" -") && !argv.contains("ret"), "{argv}");
            let request = std::fs::read_to_string(file.path()).unwrap();
            let login = BASE64_STANDARD.encode(r#"me:se"c\ret $(x)"#);
            for part in ["/f?token=secret", header, &login] {
                assert!(request.contains(part), "{request}");
            }
        }
    }
}

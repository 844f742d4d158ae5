//! `wait_for` waits for a port, a file, text in a file, or a fixed time.

use std::time::{Duration, Instant};

use fancy_regex::Regex;

use super::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::host::files::{Follow, RemotePath};
use crate::host::tcp::{CANNOT_TRY, tcp_connect};
use crate::host::{Halt, View};
use crate::render::jinja::python_regex;

pub const WAIT_FOR: Module = Module {
    names: &["wait_for"],
    about: "Wait for a port, a file or text in a file",
    params: &[
        Param::optional(&["port"], Type::Int)
            .checked(formats::port)
            .about("A TCP port to connect to. The host needs `bash`, `nc` or `perl` for it."),
        Param::optional(&["host"], Type::Line)
            .checked(formats::hosts)
            .by_default("`127.0.0.1`")
            .about("The address for `port`."),
        Param::optional(&["path"], Type::Path).about("A file."),
        Param::optional(&["search_regex"], Type::Text)
            .about("A pattern to find in `path`. `^` and `$` match at each line."),
        Param::optional(&["state"], Type::Choice(&["started", "stopped", "present", "absent"]))
            .by_default("`started`")
            .about(
                "`started` or `present` waits until it is there; `stopped` or `absent` until it \
                 is not.",
            ),
        Param::optional(&["timeout"], Type::Int)
            .by_default("300")
            .about("Seconds until the task fails."),
        Param::optional(&["connect_timeout"], Type::Int)
            .by_default("5")
            .about("Seconds for one attempt to connect."),
        Param::optional(&["delay"], Type::Int)
            .by_default("0")
            .about("Seconds before the first check."),
        Param::optional(&["sleep"], Type::Int).by_default("1").about("Seconds between checks."),
        Param::optional(&["msg"], Type::Text).about("The message to fail with after `timeout`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["host", "port", "path", "search_regex", "state", "msg"]),
    build,
};

enum Subject {
    Port { host: String, port: u16, connect_seconds: u32 },
    Path(RemotePath),
    Text(RemotePath, String, Regex),
    Time,
}

struct WaitFor {
    subject: Subject,
    until_gone: bool,
    started: Instant,
    delay: Duration,
    interval: Duration,
    timeout: Duration,
    message: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["port", "path"])?;
    let seconds = |name, default: u32| args.number(name).map(|given| given.unwrap_or(default));
    let duration =
        |name, default| seconds(name, default).map(|seconds| Duration::from_secs(seconds.into()));
    let subject = match (args.number("port")?, args.path("path"), args.string("search_regex")) {
        (_, Some(path), Some(pattern)) => {
            let regex = python_regex(&format!("(?m){pattern}"))
                .map_err(|why| args.error("search_regex", why))?;
            Subject::Text(path, pattern, regex)
        }
        (_, None, Some(_)) => {
            let error = args.error("search_regex", "`search_regex` requires `path`");
            return Err(error
                .hint("only files are searched; a port is opened and not read")
                .into());
        }
        (_, Some(path), None) => Subject::Path(path),
        (Some(port), None, None) => Subject::Port {
            host: args.text("host").unwrap_or("127.0.0.1").to_owned(),
            port,
            connect_seconds: seconds("connect_timeout", 5)?.min(seconds("timeout", 300)?),
        },
        (None, None, None) => Subject::Time,
    };
    Work::on_host(WaitFor {
        subject,
        until_gone: matches!(args.text("state"), Some("stopped" | "absent")),
        started: Instant::now(),
        delay: duration("delay", 0)?,
        interval: duration("sleep", 1)?.max(Duration::from_millis(100)),
        timeout: duration("timeout", 300)?,
        message: args.string("msg"),
    })
}

impl WaitFor {
    fn goal(&self) -> String {
        let (open, there) = if self.until_gone { ("close", "go") } else { ("open", "appear") };
        match &self.subject {
            Subject::Port { host, port, .. } => format!("{host}:{port} to {open}"),
            Subject::Path(path) => format!("{path} to {there}"),
            Subject::Text(path, pattern, _) => format!("`{pattern}` in {path} to {there}"),
            Subject::Time => format!("{} s to pass", self.timeout.as_secs()),
        }
    }

    /// Returns what the task registers about the subject, or `None` if the subject is not there.
    fn check(&self, host: &View<'_>) -> Result<Option<Decision>, Halt> {
        let found = Decision::default();
        Ok(match &self.subject {
            Subject::Port { host: address, port, connect_seconds } => {
                let reply = host.query(tcp_connect(address, *port, *connect_seconds))?;
                if reply.status == CANNOT_TRY {
                    return Err(Halt::Fail(reply.error_text().trim().to_owned()));
                }
                reply.succeeded().then(|| found.result("port", *port))
            }
            Subject::Path(path) => {
                host.find(path, Follow::Yes)?.entry.map(|_| found.result("path", path.as_str()))
            }
            Subject::Text(path, _, regex) => {
                let Some(bytes) = host.read(path)?.1 else { return Ok(None) };
                let text = String::from_utf8_lossy(&bytes);
                let captures =
                    regex.captures(&*text).map_err(|why| Halt::Refuse(why.to_string()))?;
                captures.map(|captures| {
                    let groups =
                        captures.iter().skip(1).map(|group| group.map(|group| group.as_str()));
                    let named = regex.capture_names().flatten().map(|name| {
                        (name.to_owned(), captures.name(name).map(|group| group.as_str()).into())
                    });
                    found
                        .result("path", path.as_str())
                        .result("match_groupdict", named.collect::<serde_json::Map<_, _>>())
                        .result("match_groups", groups.collect::<Vec<_>>())
                })
            }
            Subject::Time => None,
        })
    }
}

impl Resource for WaitFor {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let not_yet =
            |interval| Halt::NotYet { waiting_for: self.goal(), interval, timeout: self.timeout };
        let (elapsed, overdue) = (self.started.elapsed(), host.round.overdue);
        if elapsed < self.delay && !overdue && !host.round.planning {
            return Err(not_yet(self.delay - elapsed));
        }
        let found = self.check(host)?;
        let is_over = match self.subject {
            Subject::Time => overdue,
            _ => found.is_none() == self.until_gone,
        };
        if is_over {
            let summary = format!("waited for {}", self.goal());
            Ok(Decision { summary, ..found.unwrap_or_default() }
                .result("elapsed", elapsed.as_secs()))
        } else if overdue {
            let late = || {
                format!("gave up after {} s of waiting for {}", self.timeout.as_secs(), self.goal())
            };
            Err(Halt::Fail(self.message.clone().unwrap_or_else(late)))
        } else {
            Err(not_yet(self.interval))
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::TestHost;

    #[test]
    fn text_in_a_file_is_waited_for_until_the_timeout() {
        let mut host = TestHost::new();
        let task = r"wait_for: {path: ROOT/log, search_regex: '^up (\d+)$', msg: never up}";
        std::fs::write(host.path("log"), "starting\n").unwrap();
        assert!(host.apply(task).unwrap_err().starts_with("waiting for `^up"));
        host.round.overdue = true;
        assert_eq!(host.apply(task).unwrap_err(), "never up");
        std::fs::write(host.path("log"), "starting\nup 7\nmore\n").unwrap();
        assert_eq!(host.apply(task).unwrap().result["match_groups"], json!(["7"]));
    }

    #[test]
    fn an_open_port_counts_as_started_and_not_as_stopped() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (mut host, port) = (TestHost::new(), listener.local_addr().unwrap().port());
        assert_eq!(
            host.apply(&format!("wait_for: {{port: {port}}}")).unwrap().result["port"],
            port
        );
        let waiting =
            host.apply(&format!("wait_for: {{port: {port}, state: stopped}}")).unwrap_err();
        assert_eq!(waiting, format!("waiting for 127.0.0.1:{port} to close"));
    }
}

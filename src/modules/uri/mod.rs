//! `uri` makes the host send an HTTP request. A plan sends none.

mod response;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use self::response::Expected;
use super::files::Wanted;
use super::{
    Args, Built, Decision, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
    formats,
};
use crate::host::files::{Content, Download, Follow, Kind, RemotePath, curl_header, curl_setting};
use crate::host::program::ProgramAction;
use crate::host::{Footprint, Halt, View};
use crate::remote::Script;
use crate::render::jinja;
use crate::sh;
use crate::source::InputError;

pub const URI: Module = Module {
    names: &["uri"],
    about: "Send an HTTP request from the host",
    params: &[
        Param::required(&["url"], Type::Line).checked(formats::urls).about("An HTTP or HTTPS URL."),
        Param::optional(&["method"], Type::Line).by_default("`GET`").about("The method."),
        Param::optional(&["status_code"], Type::List)
            .by_default("200")
            .about("The statuses that count as success. No response at all is -1."),
        Param::switch(&["return_content"], false).about("Register the body as `content`."),
        Param::optional(&["headers"], Type::Map).about("Extra HTTP headers.").secret(),
        Param::optional(&["body"], Type::Any).about("The request's body."),
        Param::optional(&["body_format"], Type::Choice(&["raw", "json", "form-urlencoded"]))
            .by_default("`raw`")
            .about("How a list or a map is encoded. It also sets `Content-Type`."),
        Param::optional(&["src"], Type::Line)
            .naming(FileParam::Files)
            .about("A file to send as the body."),
        Param::switch(&["remote_src"], false).about("`src` is on the host."),
        Param::optional(&["dest"], Type::Path)
            .about("A file or a directory to save the body in, unless the status is 304."),
        Param::optional(&["mode"], Type::Mode).checked(formats::mode).about("That file's mode."),
        Param::optional(&["owner"], Type::Line).about("That file's owner."),
        Param::optional(&["group"], Type::Line).about("That file's group."),
        Param::switch(&["force"], false).about("Ask for the body even if `dest` is newer."),
        Param::optional(&["creates"], Type::Path).about("Send it only if this path is missing."),
        Param::optional(&["removes"], Type::Path).about("Send it only if this path is there."),
        Param::optional(&["url_username", "user"], Type::Line).about("The user name."),
        Param::optional(&["url_password", "password"], Type::Line).about("The password.").secret(),
        Param::switch(&["force_basic_auth"], false)
            .about("Send the login before the server asks for it."),
        Param::switch(&["use_netrc"], true).about("Look for a login in `~/.netrc`."),
        Param::optional(
            &["follow_redirects"],
            Type::Choice(&["safe", "all", "none", "urllib2", "yes", "no"]),
        )
        .by_default("`safe`")
        .about("`safe` follows them for GET and HEAD, and `urllib2` for POST too."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("30")
            .about("Seconds to wait for a connection, or for more data."),
        Param::switch(&["validate_certs"], true).about("Check the server's certificate."),
        Param::optional(&["ca_path"], Type::Path).about("The CA to check it against."),
        Param::optional(&["client_cert"], Type::Path).about("A client certificate on the host."),
        Param::optional(&["client_key"], Type::Path).about("Its key, if that has its own file."),
        Param::optional(&["ciphers"], Type::List).about("The TLS ciphers to offer."),
        Param::optional(&["unix_socket"], Type::Path).about("Connect to this socket instead."),
        Param::switch(&["use_proxy"], true).about("Use the host's proxy."),
        Param::switch(&["decompress"], true).about("Decompress a body that arrives compressed."),
        Param::optional(&["http_agent"], Type::Line)
            .by_default("`ansible-httpget`")
            .about("The `User-Agent`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["method", "dest"]),
    build,
};

/// The parameters that only curl can honor.
const NEED_CURL: [&str; 11] = [
    "headers",
    "body",
    "src",
    "url_username",
    "follow_redirects",
    "ca_path",
    "client_cert",
    "ciphers",
    "unix_socket",
    "http_agent",
    "dest",
];

enum Body {
    Sent(Content),
    OnHost(RemotePath),
}

struct Request {
    url: String,
    method: String,
    /// The lines for `curl -K`, which keep the URL, the login and the headers out of argv.
    settings: String,
    /// The settings whose values are paths on the host.
    files: Vec<(&'static str, RemotePath)>,
    /// The options for `wget`, if that can send the request where there is no curl.
    for_wget: Option<Script>,
    body: Option<Body>,
    dest: Option<(RemotePath, Wanted)>,
    is_forced: bool,
    creates: Option<RemotePath>,
    removes: Option<RemotePath>,
    expected: Expected,
}

/// Encodes a map, or a list of pairs. A value that is a list repeats its name.
fn form(value: &Value) -> Option<String> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let pairs: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(name, value)| (name.clone(), value)).collect(),
        Value::Array(pairs) => (pairs.iter())
            .map(|pair| Some((jinja::to_text(pair.get(0)?), pair.get(1)?)))
            .collect::<Option<_>>()?,
        _ => return None,
    };
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string().replace("%20", "+");
    let mut fields = Vec::new();
    for (name, value) in pairs {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let values = values.iter().filter(|value| !value.is_null());
        fields
            .extend(values.map(|it| format!("{}={}", encode(&name), encode(&jinja::to_text(it)))));
    }
    Some(fields.join("&"))
}

fn body(args: &Args<'_>) -> Result<Option<Body>, InputError> {
    args.at_most_one(&["body", "src"])?;
    if let Some(src) = args.text("src") {
        return Ok(Some(match args.flag("remote_src") {
            Some(true) => {
                Body::OnHost(RemotePath::parse(src).map_err(|why| args.error("src", why))?)
            }
            _ => Body::Sent(args.content(src).map_err(|error| super::files::at_src(args, error))?),
        }));
    }
    let text = match (args.value("body"), args.text("body_format")) {
        (None, _) => return Ok(None),
        (Some(Value::String(text)), _) => Some(text.clone()),
        (Some(value), Some("json")) => Some(super::files::python_json(value)),
        (Some(value), Some("form-urlencoded")) => form(value),
        (Some(Value::Array(_) | Value::Object(_)), _) => None,
        (Some(value), _) => Some(jinja::to_text(value)),
    };
    let error = || {
        args.error("body", "this `body` cannot be encoded")
            .hint("give a map, and set `body_format`")
    };
    Ok(Some(Body::Sent(text.ok_or_else(error)?.into())))
}

fn has_header(args: &Args<'_>, name: &str) -> bool {
    args.map("headers").is_some_and(|given| given.keys().any(|it| it.eq_ignore_ascii_case(name)))
}

fn headers(args: &Args<'_>) -> Result<Vec<String>, InputError> {
    let given = args.map("headers").into_iter().flatten();
    let mut headers: Vec<String> =
        given.map(|(name, it)| curl_header(name, &jinja::to_text(it))).collect();
    if headers.iter().any(|header| header.contains(char::is_control)) {
        return Err(args.error("headers", "a header cannot contain a control character"));
    }

    match args.text("body_format").filter(|_| !has_header(args, "content-type")) {
        Some("json") => headers.push("Content-Type: application/json".into()),
        Some("form-urlencoded") => {
            headers.push("Content-Type: application/x-www-form-urlencoded".into())
        }
        _ => {}
    }
    headers.extend((args.flag("force") == Some(true)).then(|| "Cache-Control: no-cache".into()));
    Ok(headers)
}

fn settings(
    args: &Args<'_>,
    method: &str,
    has_body: bool,
    seconds: &str,
) -> Result<String, InputError> {
    let mut values = vec![
        ("url", args.need("url", Args::string)?),
        ("proto", "=http,https".into()),
        ("connect-timeout", seconds.into()),
        ("speed-time", seconds.into()),
        ("user-agent", args.text("http_agent").unwrap_or("ansible-httpget").into()),
        // Some servers never answer the `Expect` that curl adds to a large body.
        ("header", "Expect:".into()),
    ];
    values.extend(headers(args)?.into_iter().map(|header| ("header", header)));
    // Some servers answer 411 to these methods without a length.
    if !has_body
        && matches!(method, "POST" | "PUT" | "PATCH")
        && !has_header(args, "content-length")
    {
        values.push(("header", "Content-Length: 0".into()));
    }
    values.extend(args.list("ciphers").map(|ciphers| ("ciphers", ciphers.join(":"))));
    let password = args.text("url_password").unwrap_or_default();
    values.extend(args.text("url_username").map(|user| ("user", format!("{user}:{password}"))));
    values.extend((args.flag("use_proxy") == Some(false)).then(|| ("noproxy", "*".into())));
    // curl would keep a method that it is told, even where a redirect asks for a GET.
    let is_implied = method == if has_body { "POST" } else { "GET" } || method == "HEAD";
    values.extend((!is_implied).then(|| ("request", method.into())));
    let follows = match args.text("follow_redirects").unwrap_or("safe") {
        "safe" => matches!(method, "GET" | "HEAD"),
        "urllib2" => matches!(method, "GET" | "HEAD" | "POST"),
        choice => matches!(choice, "all" | "yes"),
    };
    let switches = [
        ("location\n", follows),
        ("head\n", method == "HEAD"),
        ("insecure\n", args.flag("validate_certs") == Some(false)),
        ("netrc-optional\n", args.flag("use_netrc") != Some(false)),
        ("compressed\n", args.flag("decompress") != Some(false) && args.value("dest").is_none()),
        (
            "anyauth\n",
            args.value("url_username").is_some() && args.flag("force_basic_auth") != Some(true),
        ),
    ];
    let switches =
        switches.into_iter().filter(|(_, is_on)| *is_on).map(|(line, _)| line.to_owned());
    Ok(values.iter().map(|(name, value)| curl_setting(name, value)).chain(switches).collect())
}

fn build(args: &Args<'_>) -> Built {
    let url = args.need("url", Args::string)?;
    if !url.starts_with("http://") && !url.starts_with("https://") || url.contains(char::is_control)
    {
        return Err(args.error("url", "`url` must start with http:// or https://").into());
    }
    let method = args.text("method").unwrap_or("GET").to_uppercase();
    if method.is_empty() || !method.chars().all(|c| c.is_ascii_uppercase()) {
        return Err(args.error("method", "`method` must be one word, such as GET or POST").into());
    }
    let statuses = args.list("status_code").unwrap_or_else(|| vec!["200".into()]);
    let statuses: Result<_, _> = statuses.iter().map(|status| status.trim().parse()).collect();
    let seconds = args.number::<u32>("timeout")?.unwrap_or(30).to_string();
    let (body, public_url) = (body(args)?, Download::of(&url).public_url());
    // wget shows the URL in argv, and BusyBox's checks no certificate.
    let is_unchecked = args.flag("validate_certs") == Some(false);
    let suits_wget = method == "GET"
        && url == public_url
        && (url.starts_with("http://") || is_unchecked)
        && NEED_CURL.iter().all(|name| args.value(name).is_none());
    let for_wget = suits_wget.then(|| {
        let proxy = Script::from_code(if args.flag("use_proxy") == Some(false) {
            "no_proxy='*' http_proxy= https_proxy= "
        } else {
            ""
        });
        let insecure = Script::from_code(if is_unchecked { " --no-check-certificate" } else { "" });
        sh!(proxy, "timeout ", seconds, " wget -q -S", insecure)
    });
    let files = [
        ("cacert", "ca_path"),
        ("cert", "client_cert"),
        ("key", "client_key"),
        ("unix-socket", "unix_socket"),
    ];
    let wanted = Wanted::from_args(args)?;
    Work::on_host(Request {
        settings: settings(args, &method, body.is_some(), &seconds)?,
        files: files
            .into_iter()
            .filter_map(|(setting, name)| Some((setting, args.path(name)?)))
            .collect(),
        for_wget,
        body,
        dest: args.path("dest").map(|path| (path, wanted)),
        is_forced: args.flag("force") == Some(true),
        creates: args.path("creates"),
        removes: args.path("removes"),
        expected: Expected {
            url: public_url,
            statuses: statuses
                .map_err(|_| args.error("status_code", "a status must be a number"))?,
            returns_content: args.flag("return_content") == Some(true),
            saves: args.value("dest").is_some(),
        },
        url,
        method,
    })
}

impl Request {
    /// Returns the file to save the body in, and the code that saves it.
    fn saving(&self, host: &View<'_>) -> Result<Option<(String, Script)>, Halt> {
        let Some((dest, wanted)) = &self.dest else { return Ok(None) };
        let mut found = host.find(dest, Follow::Yes)?;
        if found.kind() == Some(&Kind::Directory) {
            let path = dest.join(&Download::of(&self.url).file_name()).map_err(Halt::Refuse)?;
            found = host.find(&path, Follow::Yes)?;
        }
        if found.kind().is_some_and(|kind| *kind != Kind::File) {
            return Err(Halt::Fail(format!("{} is not a file", found.path)));
        }
        let (attributes, path) = (wanted.resolve(host, &found, &Kind::File)?, found.path.as_str());
        let statuses = self.expected.statuses.iter().filter(|status| **status != 304);
        let statuses: String = statuses.map(|status| format!(" {status} ")).collect();
        let script = sh! {
            "case ", statuses, " in *\" $status \"*)\nnew=$(mktemp ", found.path.parent().as_str(),
            "/.enlist.XXXXXX)\n",
            "cat body >\"$new\"; chown -- ",
            format!("{}:{}", attributes.owner.name, attributes.group.name), " \"$new\"\n",
            "chmod ", format!("{:04o}", attributes.mode), " \"$new\"; mv -f \"$new\" ", path,
            "; saved=", path, ";; esac\n",
        };
        Ok(Some((path.to_owned(), script)))
    }

    fn script(&self, host: &View<'_>, saving: Option<&(String, Script)>) -> Result<Script, Halt> {
        let mut settings = self.settings.clone();
        for (name, path) in &self.files {
            settings += &curl_setting(name, &host.expand(path)?);
        }
        let mut script = sh! {
            "set -e; work=$(mktemp -d); new= saved= url=\n",
            "trap 'rm -rf \"$work\" ${new:+\"$new\"}' EXIT; cd \"$work\"; : >head; : >body; ",
            "set --\n",
        };
        match &self.body {
            Some(Body::Sent(content)) => {
                settings += &curl_setting("data-binary", "@sent");
                let size = content.size().to_string();
                script.line(sh!(
                    "cat >sent; [ $(wc -c <sent) = ",
                    size,
                    " ] || { echo 'the body arrived with another size' >&2; exit 1; }"
                ));
            }
            Some(Body::OnHost(path)) => {
                settings += &curl_setting("data-binary", &format!("@{}", host.expand(path)?))
            }
            None => {}
        }
        if let Some((path, _)) = saving.filter(|_| !self.is_forced) {
            script.line(sh!(
                "[ ! -f ",
                path,
                " ] || set -- -H \"If-Modified-Since: $(date -u -r ",
                path,
                " '+%a, %d %b %Y %H:%M:%S GMT')\""
            ));
        }
        let without_curl = match &self.for_wget {
            Some(wget) => sh!(
                wget,
                " -O body ",
                self.url,
                " 2>head || grep -q '^ *HTTP/' head || cat head >&2"
            ),
            None => sh!("echo 'this request needs curl; install it' >&2; exit 1"),
        };
        script.line(sh! {
            "if command -v curl >/dev/null; then url=$(printf %s ", settings,
            " | curl -q -sSg -K - \"$@\" -D head -o body -w '%{url_effective}') || : >head\nelse ",
            without_curl, "\nfi\n",
            "status=$(sed -n 's/^ *HTTP[^ ]* \\([0-9]*\\).*/\\1/p' head | tail -n 1)",
        });
        if self.method == "HEAD" {
            script.code(": >body\n");
        }
        saving.iter().for_each(|(_, save)| _ = script.part(save));
        script.code("printf '%s %s\\n%s\\n' $(wc -c <head) \"$url\" \"$saved\"; cat head\n");
        script.code(match self.expected.returns_content {
            true => "cat body",
            false => "! grep -qiE '^ *content-type:.*(json|javascript)' head || cat body",
        });
        Ok(script)
    }
}

impl Resource for Request {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if let Some(reason) = super::files::reason_to_skip(host, &self.creates, &self.removes)? {
            let said = format!("skipped, since {reason}");
            return Ok(Decision::unchanged(reason).result("stdout", said));
        }
        let saving = self.saving(host)?;
        let only_reads = matches!(&*self.method, "GET" | "HEAD") && saving.is_none();
        let place = saving.as_ref().map(|(path, _)| format!(", and save the body as {path}"));
        let what =
            format!("send {} {}{}", self.method, self.expected.url, place.unwrap_or_default());
        let footprint = if only_reads { Footprint::Exact } else { Footprint::Service };
        let expected = self.expected.clone();
        let mut action = ProgramAction::new(&what, self.script(host, saving.as_ref())?, footprint)
            .using_the_network()
            .read_by(move |reply| expected.read(reply));
        if let Some(Body::Sent(content)) = &self.body {
            action = action.with_input(content.clone());
        }
        if let Some((path, _)) = &saving {
            action = action.changing(path, None);
        }
        // As in Ansible, only a saved file counts as a change. But a plan that will send more than a
        // GET must not pass for an empty one.
        let is_quiet = if host.round.planning { only_reads } else { saving.is_none() };
        let is_message = host.round.planning;
        Ok(Decision { is_quiet, is_message, ..Decision::change(what, vec![action.into()]) })
    }
}

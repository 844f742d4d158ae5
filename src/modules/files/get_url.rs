//! `get_url` makes the host download a file.

use super::changes::with_file_fields;
use super::{Changes, Writer};
use crate::host::files::{
    Algorithm, Checksum, Download, FileOp, Follow, Kind, RemotePath, curl_header,
};
use crate::host::{Halt, View};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja;
use crate::sh;
use crate::source::InputError;

pub const GET_URL: Module = Module {
    names: &["get_url"],
    about: "Download a file on the host",
    params: with_writer![
        Param::required(&["url"], Type::Line)
            .checked(formats::urls)
            .about("An `http`, `https` or `ftp` URL."),
        Param::required(&["dest"], Type::Path).about(
            "A file, or a directory in which the file is named after the last part of the \
                 URL."
        ),
        Param::optional(&["checksum"], Type::Line).about(
            "`sha1:`, `sha256:` or `sha512:`, followed by the digest or by the URL of a list of \
             digests. A file that differs is \
             downloaded again, and a download that differs is discarded.",
        ),
        Param::optional(&["force"], Type::Bool)
            .by_default("`false`")
            .about("With no checksum, download on every run."),
        Param::optional(&["url_username", "username"], Type::Line).about("The user name."),
        Param::optional(&["url_password", "password"], Type::Line).about("The password.").secret(),
        Param::optional(&["force_basic_auth"], Type::Bool)
            .about("`curl` always sends the login at once, and `wget` only when it is asked."),
        Param::optional(&["headers"], Type::Map)
            .about("Extra HTTP headers. They require `curl`.")
            .secret(),
        Param::optional(&["timeout"], Type::Int)
            .by_default("10")
            .about("Seconds to wait for a connection, or for more data."),
        Param::optional(&["validate_certs"], Type::Bool)
            .by_default("`true`")
            .about("Check the server's certificate."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["dest", "force", "mode", "owner", "group"]),
    build,
};

struct GetUrl {
    download: Download,
    dest: RemotePath,
    writer: Writer,
    force: bool,
}

pub(super) fn has_known_scheme(url: &str) -> bool {
    ["http://", "https://", "ftp://"].iter().any(|it| url.starts_with(it))
}

fn build(args: &Args<'_>) -> Built {
    let url = args.need("url", Args::string)?;
    if !has_known_scheme(&url)
        || url.contains(|letter: char| letter.is_whitespace() || letter.is_control())
    {
        let error = args.error("url", "`url` must be an http, https or ftp URL with no spaces");
        return Err(error.hint("to copy a file on the host, use `copy` with `remote_src`").into());
    }
    let headers: Vec<String> = (args.map("headers").into_iter().flatten())
        .map(|(name, value)| curl_header(name, &jinja::to_text(value)))
        .collect();
    if headers.iter().any(|header| header.contains(char::is_control)) {
        return Err(args.error("headers", "a header cannot contain a control character").into());
    }
    let checksum_list = args.text("checksum").and_then(|text| {
        let (name, url) = text.split_once(':')?;
        let is_url = has_known_scheme(url.trim()) && !url.contains(char::is_control);
        is_url.then_some((Algorithm::named(name)?, url.trim().to_owned()))
    });
    let password = args.string("url_password").unwrap_or_default();
    let download = Download {
        url,
        login: args.string("url_username").map(|user| (user, password)),
        headers,
        checksum: if checksum_list.is_some() { None } else { checksum(args)? },
        checksum_list,
        timeout_seconds: args.number("timeout")?.unwrap_or(10),
        checks_certificate: args.flag("validate_certs").unwrap_or(true),
    };
    Work::on_host(GetUrl {
        download,
        dest: args.need("dest", Args::path)?,
        writer: Writer::from_args(args)?,
        force: args.flag("force").unwrap_or(false),
    })
}

fn checksum(args: &Args<'_>) -> Result<Option<Checksum>, InputError> {
    let Some(text) = args.text("checksum").filter(|text| !text.is_empty()) else { return Ok(None) };
    Checksum::parse(text).map(Some).ok_or_else(|| {
        args.error(
            "checksum",
            "`checksum` must be an algorithm, a colon, and the full digest or a URL",
        )
        .hint(format!("the algorithms are {}", Algorithm::NAMES.join(", ")))
    })
}

impl Resource for GetUrl {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (url, mut changes) = (self.download.public_url(), Changes::default());
        let mut found = host.find(&self.dest, Follow::Yes)?;
        if found.kind() == Some(&Kind::Directory) || self.dest.as_str().ends_with('/') {
            let path = self.dest.join(&self.download.file_name()).map_err(Halt::Refuse)?;
            found = host.find(&path, Follow::Yes)?;
        }
        let is_up_to_date = found.kind() == Some(&Kind::File)
            && match (&self.download.checksum, &self.download.checksum_list) {
                (Some(wanted), _) => host.checksum(&found, wanted.algorithm)? == wanted.digest,
                // If the list cannot be read here, the download tries again and says why it fails.
                (_, Some((algorithm, list))) => {
                    let had = host.checksum(&found, *algorithm);
                    host.query(self.download.checksum_query(list))?.text().trim() == had?
                }
                _ => !self.force,
            };
        let attributes = if is_up_to_date {
            self.writer.keep(&mut changes, host, &found)?
        } else {
            let can_download =
                host.query(sh!("command -v curl || command -v wget || command -v python3"));
            let attributes = self.writer.prepare(&mut changes, host, &found)?;
            if !can_download?.succeeded() && !host.may_gain_software() {
                return Err(Halt::Fail(
                    "the host has neither curl nor wget nor Python; install one".into(),
                ));
            }
            let op = FileOp::Download {
                download: self.download.clone(),
                attributes: attributes.clone(),
                options: self.writer.options.clone(),
            };
            let diff = Diff::Hidden { subject: found.path.to_string(), why: "it is a download" };
            self.writer.push(&mut changes, &found, op, diff, &attributes);
            attributes
        };
        Ok(with_file_fields(changes.decide(format!("{} already exists", found.path)), &attributes)
            .result("dest", found.path.as_str())
            .result("state", "file")
            .result("url", url))
    }

    /// The server of a list of checksums may not answer.
    fn looks_ahead(&self) -> bool {
        self.download.checksum_list.is_none()
    }
}

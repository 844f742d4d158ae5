//! The lookups that run a program on the controller or make a password. Only a task of an apply runs
//! them, once for each item. To a plan, their results are unknown.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Found, Request, gather, invalid, is_true, lists, with_inline_options};
use crate::host::files::curl_header;
use crate::remote::{Script, random_word};
use crate::render::jinja::{Twister, crypt, to_text};
use crate::render::{RenderError, Running};
use crate::sh;
use crate::source::{InputError, inputs};

pub const PASSWORD_OPTIONS: &[&str] = &["length", "chars", "encrypt", "seed"];
pub const URL_OPTIONS: &[&str] =
    &["split_lines", "validate_certs", "use_proxy", "username", "password", "headers", "timeout"];
/// Every host waits while the program runs.
const PROGRAM_SECONDS: &str = "300";
const MAX_PASSWORD_LENGTH: usize = 4096;

impl Request<'_> {
    /// A task is rendered several times, so the result of `work` is kept under `key`.
    fn once(
        &self,
        key: &str,
        work: impl FnOnce() -> Result<String, RenderError>,
    ) -> Result<String, RenderError> {
        let renderer = self.renderer;
        renderer.reads().uses_controller = true;
        renderer.note_item_read();
        let Some(step) = renderer.occasion.step else {
            let error = InputError::new(
                "this lookup runs only in a task, and this value is needed outside one",
            );
            return Err(error
                .hint("store its result with `set_fact`, or pass it with `-e`")
                .into());
        };

        let (host, item) = (renderer.occasion.host, renderer.occasion.item);
        let (iterations, tries) =
            (renderer.variables.iterations(host), renderer.reads().tries_before);
        let key = format!("{host:?} {iterations:?} {step:?} {item} {tries} {key}");
        if let Some(known) = renderer.variables.looked_up().get(&key) {
            return Ok(known.clone());
        }
        match renderer.occasion.running {
            Running::No => {
                renderer.reads().unknown = Some(step);
                Err(RenderError::Unknown(step))
            }
            Running::OutOfReach => {
                let error = InputError::new(
                    "the play's `reach` does not allow a lookup to act on the controller",
                );
                Err(error.hint("add `controller: [shell]` to it").into())
            }
            Running::Yes => {
                let result = work()?;
                renderer.variables.looked_up().insert(key, result.clone());
                Ok(result)
            }
        }
    }

    /// The script goes on stdin, because it may contain a secret.
    fn output_of(&self, lookup: &str, script: &Script) -> Result<String, RenderError> {
        let folder = inputs::on_disk(&inputs::full_path(self.renderer.files().folder()));
        let script = sh!(
            "cd -- ",
            Path::new(".").join(folder).to_string_lossy().into_owned(),
            " && eval ",
            script.as_str(),
            " </dev/null\n"
        );
        let run = || {
            let mut shell = Command::new("timeout");
            shell.args(["-s", "KILL", PROGRAM_SECONDS, "/bin/sh"]).process_group(0);
            // A second pipe could fill up while the first is read.
            let errors = tempfile::tempfile()?;
            let mut child = shell
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(errors.try_clone()?)
                .spawn()?;
            child
                .stdin
                .take()
                .map_or(Ok(()), |mut stdin| stdin.write_all(script.as_str().as_bytes()))?;
            let output = child.stdout.take().map_or(Ok(Vec::new()), inputs::read_to_limit);
            std::io::Result::Ok((child.wait()?, output?, last_lines(&errors)?))
        };
        self.once(script.as_str(), || match run() {
            Ok((status, output, _)) if status.success() => {
                Ok(String::from_utf8_lossy(&output).into_owned())
            }
            Ok((status, _, said)) => {
                let message = format!("the program of the `{lookup}` lookup failed with {status}");
                // A program may repeat its arguments in a form that no mask knows.
                let reads = self.renderer.reads();
                let is_shown = !said.is_empty() && !reads.secret && reads.secrets.is_empty();
                Err(invalid(if is_shown { format!("{message}: {said}") } else { message }))
            }
            Err(error) => {
                Err(invalid(format!("the `{lookup}` lookup cannot run its program: {error}")))
            }
        })
    }
}

fn last_lines(file: &File) -> std::io::Result<String> {
    const SHOWN_BYTES: u64 = 1000;
    let size = file.metadata()?.len();
    let mut end = vec![0; size.min(SHOWN_BYTES) as usize];
    file.read_exact_at(&mut end, size.saturating_sub(SHOWN_BYTES))?;
    Ok(String::from_utf8_lossy(&end).trim().to_owned())
}

pub fn pipe(request: &Request<'_>) -> Found {
    let run = |term| Ok(request.output_of("pipe", &sh!("eval ", to_text(term)))?.trim_end().into());
    gather(request.terms.iter().map(run))
}

pub fn lines(request: &Request<'_>) -> Found {
    let run =
        |term| Ok(request.output_of("lines", &sh!("eval ", to_text(term)))?.lines().collect());
    Ok(lists::spread(&gather(request.terms.iter().map(run))?))
}

pub fn url(request: &Request<'_>) -> Found {
    let option = |name| request.options.get(name).filter(|it| !it.is_null());
    let is_off = |name| is_true(option(name)) == Some(false);
    let mut settings = vec![("connect-timeout", option("timeout").map_or("10".into(), to_text))];
    settings.extend(is_off("use_proxy").then(|| ("noproxy", "*".into())));
    let password = option("password").map(to_text).unwrap_or_default();
    settings
        .extend(option("username").map(|user| ("user", format!("{}:{password}", to_text(user)))));
    let headers = option("headers").and_then(Value::as_object).into_iter().flatten();
    settings.extend(headers.map(|(name, value)| ("header", curl_header(name, &to_text(value)))));
    let fetch = |term| {
        let line =
            |(name, value): &(&str, String)| format!("{name} = {}\n", Value::from(value.as_str()));
        let config: String = settings.iter().chain([&("url", to_text(term))]).map(line).collect();
        let flags = if is_off("validate_certs") { "-fsSgLk" } else { "-fsSgL" };
        let text =
            request.output_of("url", &sh!("printf %s ", config, " | curl ", flags, " -K -"))?;
        Ok(if is_off("split_lines") { text.into() } else { text.lines().collect() })
    };
    Ok(lists::spread(&gather(request.terms.iter().map(fetch))?))
}

pub fn password(request: &Request<'_>) -> Found {
    gather(request.terms.iter().map(|term| one_password(request, term)))
}

/// A new password does not come from the run's seed, which a saved plan contains.
fn one_password(request: &Request<'_>, term: &Value) -> Result<Value, RenderError> {
    let (name, options) = with_inline_options(request, term, PASSWORD_OPTIONS)?;
    let length = options.get("length").map_or(Some(20), |it| to_text(it).parse().ok());
    let length = (length.filter(|length| (1..=MAX_PASSWORD_LENGTH).contains(length)))
        .ok_or_else(|| invalid(format!("`length` must be from 1 to {MAX_PASSWORD_LENGTH}")))?;
    let (letters, seed) = (letters(options.get("chars"))?, options.get("seed").map(to_text));
    let generate = || {
        let mut twister = Twister::from_text(&seed.clone().unwrap_or_else(|| random_word(52)));
        let choose = |_| letters[twister.below(letters.len() as u128) as usize];
        let password: String = (0..length).map(choose).collect();
        match options.contains_key("encrypt") {
            true => format!("{password} salt={}", crypt::salt(&mut twister, crypt::SALT_BYTES)),
            false => password,
        }
    };
    let renderer = request.renderer;
    let path = renderer.files().folder().join(&name);
    let stored = if name == "/dev/null" && seed.is_some() {
        generate()
    } else if name == "/dev/null" {
        request.once(&request.seed, || Ok(generate()))?
    } else if inputs::kind(&path).is_some() {
        // A saved plan then has only the file's digest.
        let read = inputs::record_digest(&path, inputs::Need::Always)
            .and_then(|()| inputs::read_uncached(&inputs::on_disk(&path)));
        read.map_err(|error| inputs::unreadable(path.display(), &error))?
    } else {
        request.once(&name, || {
            store(&path, generate()).map_err(|it| inputs::unwritable(&path, &it).into())
        })?
    };
    let stored = stored.trim_end();
    let (password, salt) = stored
        .rsplit_once(" salt=")
        .map_or((stored, None), |(it, salt)| (it, salt.split(' ').next()));
    renderer.reads().secret = true;
    renderer.note_secrets_in(&password.into(), true);
    let Some(scheme) = options.get("encrypt").map(to_text) else { return Ok(password.into()) };
    let salt = salt.ok_or_else(|| {
        invalid("the password's file has no salt; use the `password_hash` filter")
    })?;
    Ok(crypt::hash(&scheme, password, salt, None).map_err(invalid)?.into())
}

/// Returns what the file holds afterwards, which is another password if it has appeared meanwhile.
fn store(path: &Path, content: String) -> std::io::Result<String> {
    let on_disk = inputs::on_disk(&inputs::full_path(path));
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(on_disk.parent().unwrap_or(&on_disk))?;
    match File::options().write(true).create_new(true).mode(0o600).open(&on_disk) {
        Ok(mut file) => {
            writeln!(file, "{content}").and_then(|()| file.sync_all()).map(|()| content)
        }
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            inputs::read_uncached(&on_disk)
        }
        Err(error) => Err(error),
    }
}

/// `chars` has the names of Python's sets of characters, or the characters themselves.
fn letters(chars: Option<&Value>) -> Result<Vec<char>, RenderError> {
    let sets: Vec<String> = match chars {
        None => ["ascii_letters", "digits", ".,:-_"].map(String::from).into(),
        Some(Value::Array(sets)) => sets.iter().map(to_text).collect(),
        Some(text) => {
            let text = to_text(text);
            let comma = text.contains(",,").then_some(",");
            comma.into_iter().chain(text.split(',')).map(String::from).collect()
        }
    };
    let (lower, upper, digits) = ('a'..='z', 'A'..='Z', '0'..='9');
    let of_set = |set: &String| -> Vec<char> {
        match set.as_str() {
            "ascii_letters" => lower.clone().chain(upper.clone()).collect(),
            "ascii_lowercase" => lower.clone().collect(),
            "ascii_uppercase" => upper.clone().collect(),
            "digits" => digits.clone().collect(),
            "hexdigits" => digits.clone().chain('a'..='f').chain('A'..='F').collect(),
            "octdigits" => ('0'..='7').collect(),
            "punctuation" => ('!'..='~').filter(char::is_ascii_punctuation).collect(),
            "printable" => ('!'..='~').collect(),
            other => other.chars().collect(),
        }
    };
    let letters: Vec<char> =
        sets.iter().flat_map(of_set).filter(|it| !"\"'".contains(*it)).collect();
    if letters.is_empty() {
        Err(invalid("`chars` has no character to choose"))
    } else {
        Ok(letters)
    }
}

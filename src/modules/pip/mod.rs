//! `pip` installs or removes Python packages.

mod requirement;

use std::collections::BTreeMap;

use self::requirement::{Requirement, normal_name};
use super::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::host::files::{Follow, RemotePath};
use crate::host::program::{Outcome, ProgramAction, Reversal};
use crate::host::{Concern, Footprint, Halt, View};
use crate::remote::Script;
use crate::secrets::{contains_secret, hide_passwords};
use crate::sh;
use crate::source::InputError;

pub const PIP: Module = Module {
    names: &["pip"],
    about: "Install or remove Python packages",
    params: &[
        Param::optional(&["name"], Type::List).about("Requirements such as `a>=2`, paths or URLs."),
        Param::optional(&["version"], Type::Line).about("The version of a single `name`."),
        Param::optional(&["requirements"], Type::Line)
            .about("A file of requirements on the host, which may be relative to `chdir`."),
        Param::optional(
            &["state"],
            Type::Choice(&["present", "absent", "latest", "forcereinstall"]),
        )
        .by_default("`present`")
        .about("What to do with them."),
        Param::optional(&["virtualenv"], Type::Line)
            .about("A virtual environment, which is created if it is missing."),
        Param::optional(&["virtualenv_command"], Type::Line)
            .by_default("`virtualenv`")
            .about("The command that creates it, such as `python3 -m venv`."),
        Param::optional(&["virtualenv_python"], Type::Line).about("Its Python, for `virtualenv`."),
        Param::optional(&["virtualenv_site_packages"], Type::Bool)
            .by_default("`false`")
            .about("Let a new environment see the system's packages."),
        Param::optional(&["executable"], Type::Line)
            .by_default("that of `ansible_python_interpreter` or `python3`, or else `pip3`")
            .about("The pip to run."),
        Param::optional(&["extra_args"], Type::Text).about(
            "More options. An index or a proxy with a login reaches pip through its environment.",
        ),
        Param::optional(&["editable"], Type::Bool)
            .by_default("`false`")
            .about("Install with `-e`."),
        Param::optional(&["chdir"], Type::Path).about("The folder to run in."),
        Param::optional(&["umask"], Type::Mode).checked(formats::umask).about("The umask for pip."),
        Param::optional(&["break_system_packages"], Type::Bool)
            .by_default("`false`")
            .about("Install even where the system's package manager owns Python."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["state"]),
    build,
};

/// With one of these, the list of installed packages does not say whether pip has work.
const UNFORESEEABLE: [&str; 11] = [
    "-U",
    "--upgrade",
    "--force-reinstall",
    "-I",
    "--ignore-installed",
    "-t",
    "--target",
    "--prefix",
    "--root",
    "-r",
    "--requirement",
];

struct Pip {
    names: Vec<String>,
    file: Option<String>,
    state: String,
    /// A virtual environment, and the command that creates it.
    environment: Option<(RemotePath, Vec<String>)>,
    executable: Option<String>,
    /// The host's `ansible_python_interpreter`.
    python: Option<String>,
    options: Vec<String>,
    /// The statements that set pip's environment and umask.
    settings: Script,
    is_editable: bool,
    directory: Option<RemotePath>,
}

fn words(args: &Args<'_>, name: &str, default: &str) -> Result<Vec<String>, InputError> {
    shlex::split(args.text(name).unwrap_or(default))
        .ok_or_else(|| args.error(name, format!("a quote in `{name}` is never closed")))
}

fn in_directory(directory: Option<&RemotePath>, path: &str) -> Result<RemotePath, String> {
    RemotePath::parse(path).or_else(|why| directory.ok_or(why)?.join(path))
}

/// Moves each URL with a login out of the options, which other users can see, into `settings`.
fn without_logins(options: Vec<String>, settings: &mut Script) -> Vec<String> {
    let (mut kept, mut logins) = (Vec::<String>::new(), BTreeMap::<&str, Vec<String>>::new());
    let variable = |option: &str| match option {
        "-i" | "--index-url" => Some("PIP_INDEX_URL"),
        "--extra-index-url" => Some("PIP_EXTRA_INDEX_URL"),
        "--proxy" => Some("PIP_PROXY"),
        _ => None,
    };
    for word in options {
        let joined = word.split_once('=').and_then(|(option, url)| Some((variable(option)?, url)));
        match (joined, kept.last().and_then(|option| variable(option))) {
            _ if !word.contains('@') => kept.push(word),
            (Some((name, url)), _) => logins.entry(name).or_default().push(url.to_owned()),
            (None, Some(name)) => {
                kept.pop();
                logins.entry(name).or_default().push(word);
            }
            (None, None) => kept.push(word),
        }
    }
    for (name, urls) in logins {
        settings.line(sh!("export ", name, "=", urls.join(" ")));
    }
    kept
}

fn environment(args: &Args<'_>) -> Result<Option<(RemotePath, Vec<String>)>, InputError> {
    let Some(path) = args.text("virtualenv").filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    let path = in_directory(args.path("chdir").as_ref(), path)
        .map_err(|why| args.error("virtualenv", why))?;
    let mut command = words(args, "virtualenv_command", "virtualenv")?;
    if args.flag("virtualenv_site_packages") == Some(true) {
        command.push("--system-site-packages".into());
    }
    if let Some(python) = args.text("virtualenv_python") {
        if command.iter().any(|word| word == "venv" || word == "pyvenv") {
            let error = args.error("virtualenv_python", "`venv` cannot be given another Python");
            return Err(error.hint("name that Python in `virtualenv_command`"));
        }
        command.push(format!("-p{python}"));
    }
    Ok(Some((path, command)))
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["name", "requirements"])?;
    args.at_most_one(&["executable", "virtualenv"])?;
    let (state, file) = (args.text("state").unwrap_or("present"), args.string("requirements"));
    let mut names = match file {
        Some(_) => Vec::new(),
        None => requirement::rejoin(&args.need("name", Args::list)?),
    };
    if let Some(version) = args.text("version").map(str::trim).filter(|it| !it.is_empty()) {
        let has_version =
            |name: &str| Requirement::parse(name).is_some_and(|it| it.has_constraints());
        match &mut names[..] {
            [name] if state != "latest" && !has_version(name) => {
                let operator =
                    if version.starts_with(|c: char| c.is_ascii_digit()) { "==" } else { "" };
                name.extend([operator, version]);
            }
            _ => {
                let message =
                    "`version` needs one `name` with no version, and a `state` other than `latest`";
                return Err(args.error("version", message).into());
            }
        }
    }
    let mut settings = Script::default();
    let options = without_logins(words(args, "extra_args", "")?, &mut settings);
    if args.flag("break_system_packages") == Some(true) {
        settings.code("export PIP_BREAK_SYSTEM_PACKAGES=1\n");
    }
    if let Some(umask) = args.text("umask") {
        settings.line(sh!("umask ", umask));
    }
    let python = args.renderer.variable("ansible_python_interpreter")?;
    let python = python.and_then(|(value, _)| Some(value.as_str()?.to_owned()));
    Work::on_host(Pip {
        python: python.filter(|it| !it.is_empty() && !it.starts_with("auto")),
        names,
        file,
        state: state.to_owned(),
        environment: environment(args)?,
        executable: args.string("executable").filter(|it| !it.is_empty()),
        options,
        settings,
        is_editable: args.flag("editable") == Some(true),
        directory: args.path("chdir"),
    })
}

/// The installed versions by name.
type Installed = BTreeMap<String, String>;

impl Pip {
    /// Defines `pip` and `installed`. Python would import a module from the working directory, so
    /// that is `/` and not the login's.
    fn functions(&self, host: &View<'_>) -> Result<Script, Halt> {
        let command = match (&self.environment, &self.executable) {
            (Some((path, _)), _) => {
                let folder = format!("{}/bin", host.expand(path)?);
                sh!("PATH=", folder, ":$PATH ", folder, "/python -m pip")
            }
            (None, Some(executable)) => sh!("command ", executable),
            // As in Ansible, any pip does if that Python has none of its own.
            (None, None) => {
                let python =
                    Script::words(self.python.as_deref().unwrap_or("python3").split_whitespace());
                sh!(
                    "set -- -m pip \"$@\"; if ",
                    python,
                    " -c 'import pip' 2>/dev/null; then set -- ",
                    python,
                    " \"$@\"; else shift 2; set -- pip3 \"$@\"; fi; command"
                )
            }
        };
        Ok(sh! {
            "cd / || exit; export PIP_DISABLE_PIP_VERSION_CHECK=1\npip() { ", command,
            " \"$@\"; }\n",
            "installed() (cd / && export PYTHONDONTWRITEBYTECODE=1 && ",
            "{ pip list --format=freeze || pip freeze; })\n",
        })
    }

    fn listing(&self, host: &View<'_>) -> Result<Script, Halt> {
        Ok(sh!(self.functions(host)?, "installed 2>/dev/null || exit 127"))
    }

    /// Returns `None` if a plan cannot ask.
    fn installed(
        &self,
        host: &View<'_>,
        needs_environment: bool,
    ) -> Result<Option<Installed>, Halt> {
        // A plan must not run whatever program a playbook names.
        let is_named = |path: &str, program| {
            let version = path.rsplit('/').next().and_then(|name| name.strip_prefix(program));
            version.is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)))
        };
        let python = self
            .python
            .as_deref()
            .filter(|_| self.environment.is_none() && self.executable.is_none());
        let is_python =
            |path: &str| !path.contains(char::is_whitespace) && is_named(path, "python");
        if !self.executable.iter().all(|it| is_named(it, "pip")) || !python.is_none_or(is_python) {
            return Ok(None);
        }
        if needs_environment {
            return Ok(Some(Installed::new()));
        }
        let text = host.ask_program("pip", self.listing(host)?)?.unwrap_or_default();
        let versions = text.lines().filter_map(|line| line.split_once("=="));
        Ok(Some(versions.map(|(name, version)| (normal_name(name), version.to_owned())).collect()))
    }

    /// Returns the requirements as they are written, or `None` if their file cannot be read yet.
    fn requirements(&self, host: &View<'_>) -> Result<Option<Vec<String>>, Halt> {
        let Some(file) = &self.file else { return Ok(Some(self.names.clone())) };
        let Ok(path) = in_directory(self.directory.as_ref(), file) else { return Ok(None) };
        let line = |line: &str| line.split('#').next().unwrap_or_default().trim().to_owned();
        let text = host.read_text(&path)?.1;
        Ok(text.map(|text| text.lines().map(line).filter(|line| !line.is_empty()).collect()))
    }

    /// Returns the requirements that pip has to act on, or `None` if only pip can tell.
    fn pending(
        &self,
        texts: &[String],
        installed: &Installed,
    ) -> Option<Vec<(String, Requirement)>> {
        let is_unforeseeable =
            |option: &String| UNFORESEEABLE.contains(&option.split('=').next().unwrap_or(option));
        if self.is_editable || self.options.iter().any(is_unforeseeable) {
            return None;
        }
        let mut pending = Vec::new();
        for text in texts {
            let requirement = Requirement::parse(text)?;
            let has_work = match (self.state.as_str(), installed.get(&requirement.name)) {
                ("absent", had) => had.is_some(),
                ("forcereinstall", _) | (_, None) => true,
                ("latest", Some(_)) => return None,
                (_, Some(had)) => !requirement.accepts(had)?,
            };
            pending.extend(has_work.then(|| (text.clone(), requirement)));
        }
        Some(pending)
    }

    /// The script prints `unchanged` if pip had nothing to do.
    fn script(&self, host: &View<'_>) -> Result<Script, Halt> {
        let mut script = sh!(self.functions(host)?, self.settings, "made=\n");
        if let Some(directory) = &self.directory {
            script.line(sh!("cd ", host.expand(directory)?, " || exit"));
        }
        if let Some((path, command)) = &self.environment {
            let (path, create) = (host.expand(path)?, Script::words(command));
            script.line(sh!(
                "[ -e ",
                path,
                "/bin/activate ] || { made=1; ",
                create,
                " ",
                path,
                " >&2; } || exit"
            ));
        }
        let verb = match self.state.as_str() {
            "absent" => "uninstall -y",
            "latest" => "install -U",
            "forcereinstall" => "install -U --force-reinstall",
            _ => "install",
        };
        let names = self
            .names
            .iter()
            .flat_map(|name| self.is_editable.then_some("-e").into_iter().chain([name.as_str()]));
        let file = self.file.iter().flat_map(|file| ["-r", file.as_str()]);
        let words =
            verb.split(' ').chain(self.options.iter().map(String::as_str)).chain(names).chain(file);
        // pip installs a checkout again each time, so there only the versions show a change.
        let may_repeat = self.file.is_some() || self.names.iter().any(|name| name.contains('+'));
        script.line(sh!(
            "before=$(installed 2>/dev/null)\nsaid=$(pip ",
            Script::words(words),
            " 2>&1) || { printf '%s\\n' \"$said\" | tail -n 30 >&2; exit 1; }"
        ));
        if !may_repeat {
            script.code("case $said in *'Successfully installed'*) exit;; esac\n");
        }
        script.code(
            "[ -n \"$made\" ] || [ \"$before\" != \"$(installed 2>/dev/null)\" ] || echo unchanged",
        );
        Ok(script)
    }

    /// Only new packages can be taken away again. Their dependencies stay.
    fn reversal(&self, host: &View<'_>, names: &[&str]) -> Result<Reversal, Halt> {
        let patterns = names.iter().flat_map(|name| ["-e".to_owned(), format!("^{name}==")]);
        let functions = self.functions(host)?;
        Ok(Reversal {
            query: sh!(
                functions,
                "installed | tr 'A-Z_.' 'a-z--' | grep -c ",
                Script::words(patterns)
            ),
            before: "0".into(),
            after: names.len().to_string(),
            restore: sh!(
                functions,
                "PIP_BREAK_SYSTEM_PACKAGES=1 pip uninstall -y ",
                Script::words(names)
            ),
        })
    }

    fn change(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut needs_environment = false;
        if let Some((path, _)) = &self.environment {
            let activate = path.join("bin/activate").map_err(Halt::Refuse)?;
            // What an earlier task of a plan has installed there shows that it will exist.
            let (found, listing) =
                (host.find(&activate, Follow::Yes), host.query(self.listing(host)?));
            let (found, listing) = (found?, listing?);
            needs_environment = found.entry.is_none() && !listing.succeeded();
        }
        let (installed, texts) = (self.installed(host, needs_environment), self.requirements(host));
        let (installed, texts) = (installed?, texts?);
        let pending = texts
            .as_ref()
            .zip(installed.as_ref())
            .and_then(|(texts, had)| self.pending(texts, had));
        let is_removal = self.state == "absent";
        if pending.as_ref().is_some_and(Vec::is_empty) && !needs_environment {
            let state = if is_removal { "absent" } else { "installed" };
            return Ok(Decision::unchanged(format!("the Python packages are {state}")));
        }
        let listed = match (&pending, &self.file) {
            (Some(pending), _) if !pending.is_empty() => {
                Vec::from_iter(pending.iter().map(|it| it.0.as_str())).join(", ")
            }
            (_, Some(file)) => format!("those in {file}"),
            _ => hide_passwords(&self.names.join(", ")).into_owned(),
        };
        let place =
            self.environment.as_ref().map(|(path, _)| format!(" in {path}")).unwrap_or_default();
        let verb = if is_removal { "remove" } else { "install" };
        let what = format!("{verb} with pip{place}: {listed}");
        let action = ProgramAction::new(&what, self.script(host)?, Footprint::Anything)
            .using_the_network()
            .with_concern(is_removal.then_some(Concern::Removal));
        let (Some(pending), Some(mut installed)) = (pending, installed) else {
            let action =
                action.changing(format!("what pip changed{place}"), None).read_by(|reply| {
                    Outcome {
                        changed_nothing: reply.text().contains("unchanged"),
                        ..Outcome::default()
                    }
                });
            return Ok(Decision::change(
                format!("{what}, if that changes anything"),
                vec![action.into()],
            ));
        };
        let names: Vec<&str> = pending.iter().map(|(_, it)| it.name.as_str()).collect();
        let are_new = !names.is_empty() && names.iter().all(|name| !installed.contains_key(*name));
        let reversal = are_new.then(|| self.reversal(host, &names)).transpose()?;
        let action =
            action.changing(format!("what pip has of {}{place}", names.join(", ")), reversal);
        let mut decision = Decision::change(what, vec![action.into()]);
        for (text, requirement) in &pending {
            let name = &requirement.name;
            installed.remove(name);
            let version = text.split_once("==").map_or("unknown", |(_, version)| version.trim());
            installed.extend((!is_removal).then(|| (name.clone(), version.to_owned())));
        }
        let listing = installed.iter().map(|(name, version)| format!("{name}=={version}\n"));
        decision.leave_output(self.listing(host)?, listing.collect());
        Ok(decision)
    }
}

impl Resource for Pip {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.names.is_empty() && self.file.is_none() {
            return Ok(Decision::unchanged("the task names no package"));
        }
        let mut decision = self.change(host)?.result("state", self.state.as_str());
        if !decision.actions.is_empty()
            && self.names.iter().chain(&self.options).any(|it| contains_secret(it))
        {
            decision =
                decision.warn("a secret in pip's arguments shows in the host's process list");
        }
        Ok(decision)
    }

    /// pip is slow to start.
    fn looks_ahead(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn the_login_of_an_index_is_not_an_argument() {
        let mut host = TestHost::new();
        host.answer("pip list", Reply::success("Other_Thing==1.0\n"));
        assert!(host.decision("pip: {name: other.thing>=1}").unwrap().actions.is_empty());
        let task = "pip: {name: a, extra_args: '--pre -i https://me:sesame@a.test/'}";
        let script = host.decision(task).unwrap().actions[0].script();
        let with_login: Vec<_> =
            script.as_str().lines().filter(|it| it.contains("sesame")).collect();
        assert_eq!(with_login, ["export PIP_INDEX_URL=https://me:sesame@a.test/"]);
    }

    #[test]
    fn a_plan_does_not_run_another_program_in_place_of_pip() {
        let host = TestHost::new();
        let program = host.path("other");
        std::fs::write(&program, "#!/bin/sh\n: >\"$0.ran\"\n").unwrap();
        std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        let summary = host.decision("pip: {name: a, executable: ROOT/other}").unwrap().summary;
        assert!(summary.ends_with("if that changes anything"), "{summary}");
        assert!(!host.path("other.ran").exists());
    }
}

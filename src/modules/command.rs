//! `command` and `shell` run a program, unless `creates` or `removes` shows that it is not needed.

use serde_json::Value;

use super::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, expansion,
};
use crate::host::command::{CommandAction, Program};
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::{Guarded, Step, Test};
use crate::host::{Action, Effect, Halt, View};
use crate::render::jinja;

use crate::sh;
use crate::source::InputError;

macro_rules! params {
    ($($own:expr),+) => {
        &[
            Param::optional(&["cmd"], Type::Text)
                .about(
                    "The command. It may also follow the module's name: `command: cat /x \
                     chdir=/tmp`.",
                )
                .free_form(), $($own),+,
            Param::optional(&["chdir"], Type::Path).about("The folder to run in."),
            Param::optional(&["creates"], Type::Line).about(
                "Run only if this path is missing. It may contain wildcards, and is relative \
                 to `chdir`.",
            ),
            Param::optional(&["removes"], Type::Line)
                .about("Run only if this path, written as for `creates`, is there."),
            Param::optional(&["stdin"], Type::Text).about(
                "The command's input. Put secrets here, because its arguments are visible in \
                 the host's process list.",
            ),
            Param::optional(&["stdin_add_newline"], Type::Bool)
                .by_default("`true`")
                .about("Add a line break to `stdin`."),
            Param::optional(&["strip_empty_ends"], Type::Bool)
                .by_default("`true`")
                .about("Drop the line breaks at the end of its output."),
            Param::optional(&["max_output"], Type::Int).about(
                "Keep this many bytes of each stream, and drop the rest on the host. The task \
                 then waits until nothing holds its output open. Not in Ansible.",
            ),
        ]
    };
}

pub const COMMAND: Module = Module {
    names: &["command"],
    about: "Run a program, with no shell",
    params: params!(Param::optional(&["argv"], Type::Any).about("The words as a list."), Param::optional(&["expand_argument_vars"], Type::Bool).by_default("`true`").about("Expand `$NAME` and a leading `~` where the task itself has them. In a variable's value they stay text.")),
    kind: ModuleKind::Command,
    shown: Shown::only(&["cmd", "argv"]),
    build: |args| {
        args.at_most_one(&["cmd", "argv"])?;
        let name = if args.value("argv").is_some() { "argv" } else { "cmd" };
let (value, node) = (args.need(name, Args::value)?, args.need(name, Args::node)?);
let marked = match args.flag("expand_argument_vars") {
Some(false) => None,
_ => expansion::with_marks(node, value, args.renderer)?,
};
let words: Vec<String> = match (name, marked.as_ref().unwrap_or(value)) {
("argv", Value::Array(words)) => words.iter().map(jinja::to_text).collect(),
("argv", _) => return Err(args.error("argv", "`argv` must be a list").into()),
(_, text) => split(&jinja::to_text(text)).ok_or_else(|| args.error("cmd", "a quote in this command is never closed"))?,
};
if words.first().is_none_or(|program| program.is_empty() || program.starts_with('-')) {
            return Err(args.error("cmd", "this command does not name a program").into());
        }
        build(args, if marked.is_some() { expansion::program(&words) } else { Program::Arguments(words) })
    },
};

pub const SHELL: Module = Module {
    names: &["shell"],
    about: "Run text in a shell",
    params: params!(
        Param::optional(&["executable"], Type::Line).by_default("`/bin/sh`").about("The shell.")
    ),
    kind: ModuleKind::Command,
    shown: Shown::only(&["cmd"]),
    build: |args| {
        let executable = args.text("executable").unwrap_or("/bin/sh").to_owned();
        build(args, Program::Shell { executable, text: args.need("cmd", Args::string)? })
    },
};

/// Splits as a shell does, except that `#` does not start a comment.
fn split(command: &str) -> Option<Vec<String>> {
    // The text never contains NUL, so that can temporarily replace `#`.
    let words = shlex::split(&command.replace('#', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}

struct Command {
    action: CommandAction,
    directory: Option<RemotePath>,
    creates: Option<RemotePath>,
    removes: Option<RemotePath>,
}

fn build(args: &Args<'_>, program: Program) -> Built {
    let directory = args.path("chdir");
    let guard = |name: &str| -> Result<Option<RemotePath>, InputError> {
        let Some(text) = args.text(name) else { return Ok(None) };
        let path = RemotePath::parse(text).or_else(|why| directory.as_ref().ok_or(why)?.join(text));
        path.map(Some).map_err(|why| args.error(name, why).hint("or set `chdir`"))
    };
    let newline = if args.flag("stdin_add_newline").unwrap_or(true) { "\n" } else { "" };
    let action = CommandAction {
        program,
        directory: None,
        stdin: args.text("stdin").map(|text| format!("{text}{newline}")),
        strip_final_newlines: args.flag("strip_empty_ends").unwrap_or(true),
        max_output: args.number("max_output")?,
    };
    Work::on_host(Command {
        action,
        creates: guard("creates")?,
        removes: guard("removes")?,
        directory,
    })
}

impl Resource for Command {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let check =
            |guard: &Option<RemotePath>| guard.as_ref().map(|path| exists(host, path)).transpose();
        let (created, present) = (check(&self.creates), check(&self.removes));
        let reason = match (&self.creates, created?, &self.removes, present?) {
            (Some(path), Some(true), ..) => format!("{path} exists"),
            (.., Some(path), Some(false)) => format!("{path} does not exist"),
            _ => {
                let directory =
                    self.directory.as_ref().map(|path| host.expand(path)).transpose()?;
                let action = Action::Command(CommandAction { directory, ..self.action.clone() });
                return Ok(Decision::change(format!("run {}", action.describe()), vec![action]));
            }
        };
        Ok(skipped(reason).result("cmd", self.action.program.to_value()))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let home = &host.identity().home;
        // The home of another user cannot be looked up here, so this refuses `~user`.
        let paths = [&self.creates, &self.removes, &self.directory];
        Halt::all(paths.into_iter().flatten().map(|path| host.expand(path)))?;
        let has = |path: &RemotePath| sh!("has_path ", path.expand(home));
        let tests =
            [self.creates.as_ref().map(has), self.removes.as_ref().map(|it| sh!("! ", has(it)))];
        let is_done = tests.into_iter().flatten().reduce(|one, other| sh!(one, " || ", other));
        let directory = self.directory.as_ref().map(|path| path.expand(home));
        let action = CommandAction { directory, max_output: None, ..self.action.clone() };
        let run = sh!(
            "printf %s ",
            action.stdin.as_deref().unwrap_or_default(),
            " | (\n",
            action.script(),
            ")"
        );
        let step = Step {
            what: format!("run {}", action.describe()),
            is_done: is_done.map_or(Test::Never, Test::Script),
            run,
        };
        Ok(Decision::scripted([Guarded::Step(step)]))
    }
}

/// Returns what a command registers if its guard keeps it from running.
pub(super) fn skipped(reason: String) -> Decision {
    let said = format!("skipped, since {reason}");
    Decision::unchanged(reason)
        .result("rc", 0)
        .result("stdout_lines", vec![said.clone()])
        .result("stdout", said)
        .result("stderr", "")
        .result("stderr_lines", Vec::<String>::new())
}

/// As in Ansible, the path may contain wildcards.
fn exists(host: &View<'_>, path: &RemotePath) -> Result<bool, Halt> {
    if !path.as_str().contains(['*', '?', '[']) {
        return Ok(host.find(path, Follow::No)?.entry.is_some());
    }
    // Unquoted and without field splitting, a variable's value is expanded as a glob but never run.
    let pattern = host.expand(path)?;
    let script = sh!("IFS=; glob=", pattern, "; set -- $glob; [ -e \"$1\" ] || [ -L \"$1\" ]");
    Ok(host.query(script)?.succeeded())
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestHost;

    #[test]
    fn a_guard_sees_a_file_and_a_wildcard() {
        let mut host = TestHost::new();
        for guard in ["ROOT/done", "ROOT/d*e"] {
            let task = format!("command: {{cmd: touch ROOT/done, creates: '{guard}'}}");
            assert!(host.apply(&task).unwrap().summary.starts_with("run touch "));
            assert!(host.apply(&task).unwrap().actions.is_empty());
            std::fs::remove_file(host.path("done")).unwrap();
        }
    }

    #[test]
    fn shell_syntax_in_a_command_stays_text() {
        let mut host = TestHost::new();
        host.apply("command: {cmd: \"touch 'a; b' #c $(d)\", chdir: ROOT}").unwrap();
        assert!(["a; b", "#c", "$(d)"].iter().all(|name| host.path(name).exists()));
    }
}

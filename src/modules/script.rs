//! `script` sends a program from the controller to the host, and runs it there.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::files::reason_to_skip;
use super::{
    Args, Built, Decision, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::host::command::{CommandAction, Program};
use crate::host::files::{RemotePath, sha256};
use crate::host::{Action, Halt, View};
use crate::remote::Script;
use crate::sh;
use crate::source::{InputError, inputs};

pub const SCRIPT: Module = Module {
    names: &["script"],
    about: "Run a script from the controller on the host",
    params: &[
        Param::required(&["cmd"], Type::Text).free_form().naming(FileParam::FirstWord).about(
            "The file, which is looked for in `files/` first, and its arguments, which the host's \
             shell reads.",
        ),
        Param::optional(&["executable"], Type::Line)
            .by_default("the script's `#!` line")
            .about("The program that runs it, with any options."),
        Param::DECRYPT,
Param::optional(&["chdir"], Type::Path).about("The folder to run in."),
        Param::optional(&["creates"], Type::Line).about("Run only if this path is missing. A relative one starts in the login's folder, not in `chdir`."),
        Param::optional(&["removes"], Type::Line).about("Run only if this path is there."),
    ],
    kind: ModuleKind::Command,
    shown: Shown::only(&["cmd"]),
    build,
};

struct LocalScript {
    name: String,
    content: Vec<u8>,
    arguments: String,
    interpreter: Vec<String>,
    directory: Option<RemotePath>,
    creates: Option<String>,
    removes: Option<String>,
}

/// Returns a command's first word without its quotes, and the rest as it is written.
pub fn split_first_word(command: &str) -> Option<(String, &str)> {
    let command = command.trim();
    let ends = command.match_indices(char::is_whitespace).map(|(at, _)| at).chain([command.len()]);
    ends.map(|at| command.split_at(at)).find_map(|(word, rest)| {
        let [word] = <[String; 1]>::try_from(shlex::split(word)?).ok()?;
        Some((word, rest.trim_start()))
    })
}

fn build(args: &Args<'_>) -> Built {
    let (name, arguments) = split_first_word(args.need("cmd", Args::text)?)
        .ok_or_else(|| args.error("cmd", "this command does not start with a script's name"))?;
    let content = args
        .content(&name)
        .map_err(|error| InputError { span: args.error("cmd", "").span, ..error })?;
    let content = (content.open().and_then(inputs::read_to_limit))
        .map_err(|error| args.error("cmd", format!("cannot read {name}: {error}")))?;
    let interpreter = shlex::split(args.text("executable").unwrap_or_default())
        .ok_or_else(|| args.error("executable", "a quote in `executable` is never closed"))?;
    let guard = |name| args.string(name).filter(|path| !path.is_empty());
    Work::on_host(LocalScript {
        name,
        content,
        arguments: arguments.to_owned(),
        interpreter,
        directory: args.path("chdir"),
        creates: guard("creates"),
        removes: guard("removes"),
    })
}

fn absolute(host: &View<'_>, path: &str) -> Result<RemotePath, Halt> {
    match path.starts_with(['/', '~']) {
        true => RemotePath::parse(path),
        false => RemotePath::parse(&format!(
            "{}/{path}",
            host.query(sh!("pwd"))?.text().trim_end_matches('\n')
        )),
    }
    .map_err(Halt::Refuse)
}

impl Resource for LocalScript {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let [creates, removes] = [&self.creates, &self.removes]
            .map(|it| it.as_deref().map(|it| absolute(host, it)).transpose());
        if let Some(reason) = reason_to_skip(host, &creates?, &removes?)? {
            return Ok(Decision { is_skipped: true, ..Decision::unchanged(reason) });
        }
        // A hardened host forbids programs in /tmp.
        let me = host.identity();
        let folder = if me.can_write_home { me.home.as_str() } else { "/tmp" };
        let file_name = self.name.rsplit('/').next().unwrap_or_default();
        let start = sh! {
            "enlist_work=$(mktemp -d ", folder, "/.enlist.XXXXXX) || exit\n",
            "trap 'rm -rf \"$enlist_work\"' EXIT; set -- \"$enlist_work\"/", file_name, "\n",
            "base64 -d >\"$1\" && chmod 700 \"$1\" || exit\n",
            Script::words(&self.interpreter), " \"$1\" ",
        };
        let text = format!("{}{}", start.as_str(), self.arguments);
        let action = Action::Command(CommandAction {
            program: Program::Shell { executable: "/bin/sh".into(), text },
            directory: self.directory.as_ref().map(|path| host.expand(path)).transpose()?,
            stdin: Some(BASE64_STANDARD.encode(&self.content)),
            strip_final_newlines: false,
            max_output: None,
        });
        let call = format!("{} {}", self.name, self.arguments);
        let digest = sha256(&self.content);
        let summary = format!("run the script {} (SHA-256 {digest:.12})", call.trim_end());
        Ok(Decision::change(summary, vec![action]))
    }
}

#[cfg(test)]
mod tests {
    use super::split_first_word;

    #[test]
    fn the_first_word_names_the_file_and_the_rest_keeps_its_quotes() {
        assert_eq!(split_first_word(" a.sh  'b c' $D"), Some(("a.sh".into(), "'b c' $D")));
        assert_eq!(split_first_word("'my script' x"), Some(("my script".into(), "x")));
        assert_eq!(split_first_word("'open x"), None);
        assert_eq!(split_first_word(" "), None);
    }
}

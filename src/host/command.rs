//! A command from a playbook. enlist cannot predict what it does.

use super::{Effect, Footprint, Input};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct CommandAction {
    pub program: Program,
    pub directory: Option<String>,
    pub stdin: Option<String>,
    pub strip_final_newlines: bool,
    /// How many bytes of each stream to keep. The host discards the rest.
    pub max_output: Option<u64>,
}

#[derive(Debug, Clone)]
pub enum Program {
    Arguments(Vec<String>),
    /// Words in which the host expands `$NAME` and `~`. `line` does that, and `shown` is for people.
    Expanded {
        words: Vec<String>,
        line: Script,
        shown: String,
    },
    Shell {
        executable: String,
        text: String,
    },
}

impl Program {
    /// Returns the value of `cmd` in a task's result.
    pub fn to_value(&self) -> serde_json::Value {
        match self {
            Self::Arguments(words) | Self::Expanded { words, .. } => words.clone().into(),
            Self::Shell { text, .. } => text.clone().into(),
        }
    }
}

impl CommandAction {
    /// Returns the same command, but with the shell text in the environment, which other users
    /// cannot read.
    pub fn unlisted_script(&self) -> Option<Script> {
        let Program::Shell { executable, text } = &self.program else { return None };
        let is_posix =
            ["sh", "bash", "dash", "ash", "ksh", "zsh"].contains(&executable.rsplit('/').next()?);
        let reader = r#"eval "unset ENLIST_TEXT; $ENLIST_TEXT""#.to_owned();
        let program = Program::Shell { executable: executable.clone(), text: reader };
        let script = Self { program, ..self.clone() }.script();
        is_posix.then(|| sh!("export ENLIST_TEXT=", text, "\n", script))
    }
}

impl Effect for CommandAction {
    fn describe(&self) -> String {
        match &self.program {
            Program::Arguments(words) => Script::words(words).as_str().to_owned(),
            Program::Expanded { shown, .. } => shown.clone(),
            Program::Shell { text, .. } => text.trim_end().to_owned(),
        }
    }

    fn script(&self) -> Script {
        let mut script = Script::default();
        if let Some(directory) = &self.directory {
            script.line(sh!("cd -- ", directory, " || exit"));
        }
        let run = match &self.program {
            Program::Arguments(words) => sh!("exec ", Script::words(words)),
            Program::Expanded { line, .. } => sh!("exec ", line),
            Program::Shell { executable, text } => sh!("exec ", executable, " -c ", text),
        };
        script.line(match self.max_output {
            None => run,
            // The command runs to completion, and its status leaves the pipeline through descriptor
            // 3.
            Some(bytes) => sh! {
                "enlist_keep() { head -c ", bytes.to_string(), "; cat >/dev/null; }\n",
                "{ enlist_status=$( { { { (", run, ") 3>&- 4>&-; echo $? >&3; } | enlist_keep >&4; } ",
                "2>&1 | enlist_keep >&2; } 3>&1 ); } 4>&1; exit \"${enlist_status:-1}\"",
            },
        });
        script
    }

    /// Any part of a command may be a secret, and nothing says how to undo it.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    /// There is always some input, so that the command gets its own shell. A daemon that it leaves
    /// behind keeps that shell's output open, and could otherwise write into later replies.
    fn input(&self) -> Option<Input> {
        Some(Input::Content(self.stdin.clone().unwrap_or_default().into()))
    }
}

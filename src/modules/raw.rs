//! `raw` runs text in the login shell.

use super::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::command::{CommandAction, Program};
use crate::host::{Action, Halt, View};
use crate::sh;

pub const RAW: Module = Module {
    names: &["raw"],
    about: "Run text in the login shell",
    params: &[
        Param::required(&["free_form"], Type::Text)
            .free_form()
            .about("The text, which follows the module's name."),
        Param::optional(&["executable"], Type::Line)
            .by_default("the login shell, or `/bin/sh` under `become`")
            .about("The shell."),
    ],
    kind: ModuleKind::Command,
    shown: Shown::only(&["free_form"]),
    build: |args| {
        let text = args.need("free_form", Args::string)?;
        Work::on_host(Raw { text, executable: args.string("executable") })
    },
};

struct Raw {
    text: String,
    executable: Option<String>,
}

impl Resource for Raw {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let executable = match &self.executable {
            Some(executable) => executable.clone(),
            None if host.identity().user != host.identity().login => "/bin/sh".into(),
            None => host.query(sh!("printf %s \"${SHELL:-/bin/sh}\""))?.text().into_owned(),
        };
        let action = Action::Command(CommandAction {
            program: Program::Shell { executable, text: self.text.clone() },
            directory: None,
            stdin: None,
            strip_final_newlines: false,
            max_output: None,
        });
        Ok(Decision::change(format!("run {}", action.describe()), vec![action]))
    }
}

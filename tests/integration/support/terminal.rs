//! A terminal for enlist to ask on, which util-linux's `script` provides.

use std::io::Write;
use std::process::{Child, Stdio};

use super::{ENLIST, Lab, Ran, wait_until};

pub struct Terminal<'a> {
    lab: &'a Lab,
    script: Child,
    /// How much of the screen had been written by the last answer.
    answered: usize,
}

impl<'a> Terminal<'a> {
    pub fn run(lab: &'a Lab, arguments: &str) -> Self {
        lab.write("screen", "");
        let line = format!("stty cols 100 rows 40; exec \"$ENLIST\" {arguments} -i inventory.toml");
        let mut command = lab.controller("script");
        command.args(["-qefc", &line, "screen"]).envs([("TERM", "xterm"), ("ENLIST", ENLIST)]);
        Self {
            lab,
            answered: 0,
            script: command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap(),
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.lab.path("screen")).unwrap()).into_owned()
    }

    /// Waits for the text to appear after the last answer.
    pub fn shows(self, text: &str) -> Self {
        wait_until(text, || self.screen()[self.answered..].contains(text));
        self
    }

    pub fn answer(self, question: &str, keys: &str) -> Self {
        let mut terminal = self.shows(question);
        terminal.answered = terminal.screen().len();
        terminal.script.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        terminal
    }

    pub fn ends(mut self) -> Ran {
        // `wait` would close it, which `script` passes on as Ctrl-D.
        let _keyboard = self.script.stdin.take();
        let status = self.script.wait().unwrap().code().unwrap();
        Ran { status, stdout: self.screen(), stderr: String::new() }
    }
}

//! Runs a module's decisions in unit tests, with no SSH.
//!
//! File probes and actions really run, in a local `sh`, on a temporary folder that tasks call
//! `ROOT`. Every other probe can be given its answer as data.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::{Args, Argument, Decision, Module, Work};
use crate::host::files::Content;
use crate::host::{Halt, Input, Round, State, View, requests};
use crate::inventory::Inventory;
use crate::remote::{Identity, Reply, Script};
use crate::render::{LocalFiles, RenderError, Renderer, Variables};
use crate::source::{Source, yaml};
use crate::step::StepId;

pub struct TestHost {
    root: tempfile::TempDir,
    planned: State,
    answers: Vec<(String, Reply)>,
    pub round: Round,
}

impl TestHost {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let said = |command| run(&Script::from_code(command), &[]).text().trim().to_owned();
        let metadata = root.path().metadata().unwrap();
        let identity = Identity {
            uid: metadata.uid(),
            gid: metadata.gid(),
            user: said("id -un"),
            group: said("id -gn"),
            umask: u32::from_str_radix(&said("umask"), 8).unwrap(),
            home: root.path().display().to_string(),
            can_write_home: true,
            login: said("id -un"),
        };
        Self { root, planned: State::new(identity), answers: Vec::new(), round: Round::default() }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    /// Answers every probe script that contains `part` with `reply`, instead of running it.
    pub fn answer(&mut self, part: &str, reply: Reply) {
        self.answers.insert(0, (part.to_owned(), reply));
        self.planned = State::new(self.planned.identity.clone());
    }

    /// Lets a plan change paths outside `ROOT`, whoever runs the test. Do not apply afterwards.
    pub fn plan_as_root(&mut self) {
        self.planned = State::new(crate::host::blank::System::root());
    }

    /// Decides a task such as `file: {path: ROOT/a}`, and carries its prediction to the next `plan`.
    pub fn plan(&mut self, task: &str) -> Result<Decision, String> {
        let mut state = self.planned.clone();
        let decision = self.decide(task, &mut state, Round { planning: true, ..self.round })?;
        decision.actions.iter().for_each(|action| state.plan(action, StepId(0)));
        decision.leaves.iter().cloned().for_each(|(probe, left)| state.predict(probe, left));
        self.planned = state;
        Ok(decision)
    }

    /// Whether a plan would call the task expected rather than definite, once it has observed.
    pub fn is_only_expected(&mut self, task: &str) -> bool {
        self.plan(task).unwrap();
        let Ok(Work::Resource(resource)) = self.build(task) else { panic!("{task} asks no host") };
        let view = View::new(&self.planned, Round { planning: true, ..self.round });
        resource.decide(&view).unwrap();
        view.expected_after().is_some()
    }

    /// Decides a task as an apply would, and runs none of its actions.
    pub fn decision(&self, task: &str) -> Result<Decision, String> {
        self.decide(task, &mut State::new(self.planned.identity.clone()), self.round)
    }

    /// Observes afresh, decides and runs the actions. Use it only for tasks that stay inside
    /// `ROOT`.
    pub fn apply(&mut self, task: &str) -> Result<Decision, String> {
        self.planned = State::new(self.planned.identity.clone());
        let decision = self.decide(task, &mut self.planned.clone(), self.round)?;
        for action in &decision.actions {
            let input = match action.input() {
                Some(Input::Content(Content::Bytes(bytes))) => bytes.to_vec(),
                Some(Input::Content(Content::Large(file))) => std::fs::read(file.path).unwrap(),
                Some(Input::Credentials(_)) | None => Vec::new(),
            };
            let reply = run(&action.script(), &input);
            if !reply.succeeded() {
                return Err(reply.error_text().into_owned());
            }
        }
        Ok(decision)
    }

    fn decide(&self, task: &str, state: &mut State, round: Round) -> Result<Decision, String> {
        let resource = match self.build(task) {
            Ok(Work::Resource(resource)) => resource,
            Ok(Work::Local(result)) => return result.map(|decision| *decision),
            Ok(Work::Gather(_)) => panic!("gathering needs the engine"),
            Err(RenderError::Invalid(error) | RenderError::Undefined(error)) => {
                return Err(error.message);
            }
            Err(RenderError::Unknown(_)) => panic!("no test variable is unknown"),
        };
        loop {
            let view = View::new(state, round);
            match resource.decide(&view) {
                Ok(decision) => return Ok(decision),
                Err(Halt::Fail(why) | Halt::Refuse(why)) => return Err(why),
                Err(Halt::NotYet { waiting_for, .. }) => {
                    return Err(format!("waiting for {waiting_for}"));
                }
                Err(Halt::Unobserved) => {}
            }
            let wanted = view.into_wanted();
            assert!(!wanted.is_empty(), "the module halted without asking for anything");
            for request in requests(wanted) {
                let given =
                    self.answers.iter().find(|(part, _)| request.script.as_str().contains(part));
                let reply =
                    given.map_or_else(|| run(&request.script, &[]), |(_, reply)| reply.clone());
                (request.parse)(reply)
                    .into_iter()
                    .for_each(|(probe, seen)| state.observe(probe, seen));
            }
        }
    }

    pub(crate) fn build(&self, task: &str) -> super::Built {
        let task = task.replace("ROOT", &self.root.path().display().to_string());
        let task = yaml::parse(&Source::new("task.yml", &task))?;
        let call = &task.map("the task")?[0];
        let module = Module::find(&call.key).expect("the module exists");
        let argument = |entry: &crate::source::Entry| {
            let param = module.param(&entry.key).expect("the parameter exists");
            Argument::new(param, &entry.key, entry.value.clone())
        };
        let arguments: Vec<_> = call.value.map("the arguments")?.iter().map(argument).collect();
        let inventory = Inventory::from_text(&Source::new("hosts.toml", "[all.hosts.h1]")).unwrap();
        let host = inventory.find("h1").unwrap();
        let variables = Variables::new(
            Arc::new(inventory),
            Arc::default(),
            HashSet::new(),
            Arc::new(LocalFiles::on_disk("".as_ref())),
        );
        let renderer = Renderer::new(&variables, host, &Arc::default());
        let files = LocalFiles::on_disk(self.root.path());
        (module.build)(&Args::render(&arguments, &call.key_span, &renderer, &files)?)
    }
}

fn run(script: &Script, input: &[u8]) -> Reply {
    let mut child = Command::new("sh")
        .args(["-c", script.as_str()])
        .env("LC_ALL", "C")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    Reply {
        status: output.status.code().unwrap_or(-1),
        stdout: output.stdout,
        stderr: output.stderr,
    }
}

/// For tests that work on the files of the temporary folder.
impl TestHost {
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Plans all tasks and then applies them. Each changes just what its plan said, and only once.
    pub fn converge(&mut self, tasks: &[&str]) {
        self.apply("stat: {path: ROOT}").unwrap();
        let planned: Vec<_> = tasks.iter().map(|task| self.plan(task).expect(task)).collect();
        for (task, planned) in tasks.iter().zip(planned) {
            let applied = self.apply(task).expect(task);
            assert!(!applied.actions.is_empty(), "{task} changes nothing");
            assert_eq!((applied.summary, applied.diffs), (planned.summary, planned.diffs));
            assert!(self.apply(task).expect(task).actions.is_empty(), "{task} changes again");
        }
    }

    #[track_caller]
    pub fn refuses(&mut self, task: &str, because: &str) {
        let error = self.apply(task).unwrap_err();
        assert!(error.contains(because), "{error}");
    }
}

//! Gives a file module's path the SELinux context and the attributes that its task asks for.

use crate::host::files::{FileOp, Follow, RemotePath};
use crate::host::program::{ProgramAction, Reversal};
use crate::host::{Action, Footprint, Halt, View};
use crate::modules::{Args, Built, Decision, Diff, Resource, Work};
use crate::remote::Script;
use crate::sh;

/// The parameters for the parts of a context, in its order, each with the option of `chcon`.
const PARTS: [(&str, &str); 4] =
    [("seuser", "-u"), ("serole", "-r"), ("setype", "-t"), ("selevel", "-l")];

/// The attributes that `chattr` can change. `lsattr` shows others too.
const CHANGEABLE: &str = "aAcCdDFijmPsStTux";

struct Labelled {
    file: Box<dyn Resource>,
    path: RemotePath,
    context: [Option<String>; 4],
    /// Each attribute that the task decides, and whether it is to be set.
    attributes: Vec<(char, bool)>,
    is_recursive: bool,
}

pub fn with_labels(work: Work, args: &Args<'_>) -> Built {
    let context = PARTS.map(|(name, _)| args.string(name).filter(|it| !it.is_empty()));
    let attributes = attributes(args.text("attributes").unwrap_or_default()).ok_or_else(|| {
        args.error("attributes", "`attributes` is not a valid set of attributes")
            .hint("write letters of `chattr` after `+`, `-` or `=`, as in `+i`")
    })?;
    let has_any = !attributes.is_empty() || context.iter().any(Option::is_some);
    match (work, args.path("dest").or(args.path("path"))) {
        (Work::Resource(file), Some(path)) if has_any => {
            let is_recursive = args.flag("recurse") == Some(true);
            Work::on_host(Labelled { file, path, context, attributes, is_recursive })
        }
        (work, _) => Ok(work),
    }
}

fn attributes(text: &str) -> Option<Vec<(char, bool)>> {
    let letters = text.strip_prefix(['+', '-', '=']).unwrap_or(text).replace('e', "");
    letters.chars().all(|it| CHANGEABLE.contains(it)).then(|| match text.chars().next() {
        None => Vec::new(),
        Some(sign @ ('+' | '-')) => letters.chars().map(|it| (it, sign == '+')).collect(),
        Some(_) => CHANGEABLE.chars().map(|it| (it, letters.contains(it))).collect(),
    })
}

impl Resource for Labelled {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decision = self.file.decide(host)?;
        // `dest` may be the folder that gets the file.
        let written =
            decision.result.get("dest").and_then(|it| RemotePath::parse(it.as_str()?).ok());
        let path = written.unwrap_or(self.path.clone());
        let is_written = decision.actions.iter().any(
            |action| matches!(action, Action::File(file) if !matches!(file.op, FileOp::Remove)),
        );
        let is_kept = decision.actions.is_empty() && host.find(&path, Follow::No)?.entry.is_some();
        if !is_written && !is_kept {
            return Ok(decision);
        }
        let path = host.expand(&path)?;
        let (context, attributes) =
            (self.context(host, &path), self.attributes(host, &path, is_written));
        let labels = context?.and(attributes?);
        let is_quiet = decision.is_quiet && labels.actions.is_empty();
        Ok(Decision { is_quiet, ..decision.and(labels) })
    }

    fn looks_ahead(&self) -> bool {
        self.file.looks_ahead()
    }
}

impl Labelled {
    /// As in Ansible, a context is ignored where SELinux is off.
    fn context(&self, host: &View<'_>, path: &str) -> Result<Decision, Halt> {
        if self.context.iter().all(Option::is_none) {
            return Ok(Decision::default());
        }
        let read = sh!("stat -c %C -- ", path, " 2>/dev/null");
        let reply = host.query(sh! {
            "[ -e /sys/fs/selinux/enforce ] || exit\n",
            "echo \"$(", read.clone(), ")\"; matchpathcon -n -- ", path, " 2>/dev/null; exit 0",
        })?;
        let text = reply.text();
        let [before, default] = [0, 1].map(|at| text.lines().nth(at).unwrap_or_default());
        let part = |context: &str, at| context.splitn(4, ':').nth(at).map(str::to_owned);
        let wanted = |at: usize| match self.context[at].as_deref()? {
            "_default" => part(default, at),
            given => Some(given.to_owned()),
        };
        let differing = (0..4).filter_map(|at| {
            Some((at, wanted(at).filter(|it| Some(it) != part(before, at).as_ref())?))
        });
        let options =
            Vec::from_iter(differing.flat_map(|(at, value)| [PARTS[at].1.to_owned(), value]));
        if !reply.succeeded() || options.is_empty() {
            return Ok(Decision::default());
        }
        let after =
            Vec::from_iter((0..4).map(|at| wanted(at).or(part(before, at)).unwrap_or("*".into())))
                .join(":");
        let script = sh!(
            "chcon ",
            if self.is_recursive { "-hR" } else { "-h" },
            " ",
            Script::words(&options),
            " -- ",
            path
        );
        let mut action = ProgramAction::new(script.as_str(), script.clone(), Footprint::Exact);
        if !before.is_empty() {
            let restore = sh!("chcon -h -- ", before, " ", path);
            let reversal =
                Reversal { query: read, before: before.into(), after: after.clone(), restore };
            action = action.changing(
                format!("the context of {path}"),
                Some(reversal).filter(|_| !self.is_recursive),
            );
        }
        let diff = Diff::value(format!("context of {path}"), before, after);
        Ok(Decision::change(format!("set the context of {path}"), vec![action.into()]).diff(diff))
    }

    /// A file that is written anew has lost its attributes.
    fn attributes(&self, host: &View<'_>, path: &str, is_written: bool) -> Result<Decision, Halt> {
        if self.attributes.is_empty() {
            return Ok(Decision::default());
        }
        let read = sh!("lsattr -d -- ", path, " | cut -d' ' -f1");
        let before = host.query(read.clone())?.text();
        let is_due = |(letter, is_set): &&(char, bool)| {
            before.contains(*letter) != *is_set || *is_set && is_written
        };
        let change = |(letter, is_set): &(char, bool)| {
            let [option, reverse] =
                [*is_set, !is_set].map(|it| format!("{}{letter}", if it { '+' } else { '-' }));
            let [after, before] =
                [*is_set, !is_set].map(|it| String::from_iter(it.then_some(*letter)));
            let script = sh!("chattr ", option.as_str(), " ", path);
            let query = sh!(read.clone(), " | tr -cd ", letter.to_string());
            let reversal =
                Reversal { query, before, after, restore: sh!("chattr ", reverse, " ", path) };
            let action = ProgramAction::new(script.as_str(), script.clone(), Footprint::Exact)
                .changing(format!("the attribute `{letter}` of {path}"), Some(reversal));
            Decision::change(format!("chattr {option} {path}"), vec![action.into()])
        };
        Ok(self
            .attributes
            .iter()
            .filter(is_due)
            .map(change)
            .fold(Decision::default(), Decision::and))
    }
}

//! `sefcontext` says which SELinux context the files that match a pattern should get.

use super::semanage::{Entry, IGNORE_STATE, RELOAD, STATE, Semanage, label};
use crate::host::program::{Reversal, needing};
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

/// Each kind of file, as `semanage` takes it and as it lists it.
const KINDS: [(&str, &str); 8] = [
    ("a", "all files"),
    ("b", "block device"),
    ("c", "character device"),
    ("d", "directory"),
    ("f", "regular file"),
    ("l", "symbolic link"),
    ("p", "named pipe"),
    ("s", "socket"),
];

pub const SEFCONTEXT: Module = Module {
    names: &["sefcontext"],
    about: "Set the SELinux context for the files that match a pattern",
    params: &[
        Param::required(&["target", "path"], Type::Line).about("A regular expression of paths."),
        Param::optional(&["setype"], Type::Line).about("The type."),
        Param::optional(&["seuser"], Type::Line).by_default("`system_u`").about("The user."),
        Param::optional(&["selevel", "serange"], Type::Line).by_default("`s0`").about("The level."),
        Param::optional(&["ftype"], Type::Choice(&["a", "b", "c", "d", "f", "l", "p", "s"]))
            .by_default("`a`")
            .about("The kind of file, as in `ls`. `a` is any, and `f` a regular file."),
        Param::optional(&["substitute", "equal"], Type::Line)
            .about("Label `target` as if it were this path, instead of giving a type."),
        STATE,
        RELOAD,
        IGNORE_STATE,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["reload"]),
    build,
};

struct FileContext {
    target: String,
    kind: (&'static str, &'static str),
    setype: Option<String>,
    user: Option<String>,
    level: Option<String>,
    substitute: Option<String>,
    present: bool,
    semanage: Semanage,
}

fn build(args: &Args<'_>) -> Built {
    for other in ["setype", "ftype", "seuser", "selevel"] {
        args.at_most_one(&["substitute", other])?;
    }
    for name in ["target", "substitute"] {
        if args.text(name).is_some_and(|it| !it.starts_with('/') || it.contains([' ', '\t'])) {
            let error =
                args.error(name, format!("`{name}` must start with `/`, and have no space"));
            return Err(error.into());
        }
    }
    let present = args.text("state") != Some("absent");
    if present && args.value("substitute").is_none() {
        args.need("setype", Args::text)?;
    }
    let kind = KINDS.into_iter().find(|(letter, _)| args.text("ftype") == Some(letter));
    Work::on_host(FileContext {
        target: args.need("target", Args::string)?,
        kind: kind.unwrap_or(KINDS[0]),
        setype: label(args, "setype")?,
        user: label(args, "seuser")?,
        level: label(args, "selevel")?,
        substitute: args.string("substitute"),
        present,
        semanage: Semanage::from_args(args),
    })
}

const NO_CONTEXT: &str = "<<None>>";

/// A policy with no levels drops the one that it is given.
fn without_level(context: &str) -> String {
    context.split(':').take(3).collect::<Vec<_>>().join(":")
}

/// The two things that the policy may have for a target.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Context,
    Substitute,
}

impl FileContext {
    /// Prints the target's context or its substitute, from the host's own changes or from all.
    fn query(&self, rule: Rule, is_local: bool) -> Script {
        let options = Script::from_code(if is_local { " -C" } else { "" });
        let start = if rule == Rule::Context { self.kind.1 } else { "=" };
        needing(
            "semanage",
            sh! {
                "all=$(semanage fcontext -l -n", options, ") || exit\n",
                "printf '%s\\n' \"$all\" | while read -r target rest; ",
                "do case \"$target $rest\" in ",
                format!("{} {start} ", self.target), "*) echo \"${rest##* }\";; esac; done | tail -n 1",
            },
        )
    }

    /// Returns the script that gives the target this value, or removes the host's own.
    fn set(&self, rule: Rule, value: Option<&str>) -> Script {
        let run = |verb, options: &[&str]| {
            self.semanage.command("fcontext", &[&[verb][..], options].concat(), &self.target)
        };
        let mut options = if rule == Rule::Context { vec!["-f", self.kind.0] } else { Vec::new() };
        let Some(value) = value else { return run("-d", &options) };
        match (rule, &value.splitn(4, ':').collect::<Vec<_>>()[..]) {
            (Rule::Substitute, _) => options.extend(["-e", value]),
            (_, &[user, _, setype, level]) => {
                options.extend(["-s", user, "-t", setype, "-r", level])
            }
            (_, &[user, _, setype]) => options.extend(["-s", user, "-t", setype]),
            _ => options.extend(["-t", "<<none>>"]),
        }
        // `-a` refuses a target that has a value, and `-m` one that has none.
        sh!(run("-m", &options), " 2>/dev/null || ", run("-a", &options))
    }

    /// What the task leaves out stays as it is.
    fn context(&self, had: Option<&str>) -> String {
        let Some(setype) = self.setype.as_ref().filter(|it| *it != "<<none>>") else {
            return NO_CONTEXT.into();
        };
        let had: Vec<&str> = had.iter().flat_map(|it| it.splitn(4, ':')).collect();
        let (user, role, level) = match had[..] {
            [user, role, _, level] => (user, role, Some(level)),
            [user, role, _] => (user, role, None),
            _ => ("system_u", "object_r", Some("s0")),
        };
        let level = self.level.as_deref().or(level).map(|level| format!(":{level}"));
        let user = self.user.as_deref().unwrap_or(user);
        format!("{user}:{role}:{setype}{}", level.unwrap_or_default())
    }

    fn decide_rule(&self, host: &View<'_>, rule: Rule) -> Result<Decision, Halt> {
        let [all, local] =
            [false, true].map(|it| host.ask_program("semanage", self.query(rule, it)));
        let (all, local) = (all?.unwrap_or_default(), local?.unwrap_or_default());
        let own = local.lines().next();
        let had = own.or(all.lines().next());
        let new =
            self.present.then(|| self.substitute.clone().unwrap_or_else(|| self.context(had)));
        let is_another =
            !self.present && self.substitute.as_deref().is_some_and(|it| had != Some(it));
        if had == new.as_deref() || is_another {
            return Ok(Decision::default());
        }
        let subject = match rule {
            Rule::Context => format!("the SELinux context of {} ({})", self.target, self.kind.1),
            Rule::Substitute => format!("the SELinux substitute for {}", self.target),
        };
        let entry =
            Entry { subject, had, own, queries: [false, true].map(|it| self.query(rule, it)) };
        entry.change(
            new.as_deref(),
            |value| self.set(rule, value),
            |it| Reversal {
                query: sh!(it.query, " | cut -d: -f1-3"),
                before: without_level(&it.before),
                after: without_level(&it.after),
                ..it
            },
        )
    }
}

impl Resource for FileContext {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.semanage.check_state(host)?;
        let rules = [
            self.substitute.is_none().then_some(Rule::Context),
            self.setype.is_none().then_some(Rule::Substitute),
        ];
        let parts = Halt::all(rules.into_iter().flatten().map(|it| self.decide_rule(host, it)))?;
        let reason = format!("the SELinux context of {} is up to date", self.target);
        Ok((parts.into_iter())
            .fold(Decision::unchanged(reason), Decision::and)
            .result("target", self.target.as_str())
            .result("ftype", self.kind.0)
            .result("setype", self.setype.clone())
            .result("substitute", self.substitute.clone())
            .result("state", if self.present { "present" } else { "absent" }))
    }

    /// `semanage` is slow to start.
    fn looks_ahead(&self) -> bool {
        false
    }
}

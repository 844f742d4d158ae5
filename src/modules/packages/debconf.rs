//! `debconf` answers a question that a Debian package asks when it is configured.

use serde_json::{Map, Value};

use crate::host::files::sha256;
use crate::host::program::{ProgramAction, Reversal, needing};
use crate::host::{Footprint, Halt, View};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::render::jinja;
use crate::secrets::{contains_secret, is_secret_name};
use crate::sh;

const TYPES: &[&str] = &[
    "string",
    "boolean",
    "select",
    "multiselect",
    "password",
    "note",
    "text",
    "title",
    "error",
    "seen",
];

pub const DEBCONF: Module = Module {
    names: &["debconf"],
    about: "Answer a question of a Debian package",
    params: &[
        Param::required(&["name", "pkg"], Type::Line)
            .about("The package. With nothing else, its answers are registered as `current`."),
        Param::optional(&["question", "selection", "setting"], Type::Line).about("The question."),
        Param::optional(&["vtype"], Type::Choice(TYPES)).about("The question's type."),
        Param::optional(&["value", "answer"], Type::Any)
            .about("The answer, which for `multiselect` may be a list. It is sent on stdin.")
            .secret(),
        Param::optional(&["unseen"], Type::Bool)
            .by_default("`false`")
            .about("Do not mark the question as asked."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::all_but(&["unseen"]),
    build,
};

const NO_PASSWORD: &str = "(password omitted)";

struct Debconf {
    package: String,
    answer: Option<Answer>,
}

struct Answer {
    question: String,
    kind: String,
    value: String,
    /// The value as a list, whose order does not count.
    choices: Option<Vec<String>>,
    is_unseen: bool,
}

fn build(args: &Args<'_>) -> Built {
    for name in ["name", "question"] {
        let is_word = |it: &str| {
            it.starts_with(|c: char| c.is_ascii_alphanumeric()) && !it.contains([' ', '\t'])
        };
        if let Some(wrong) = args.text(name).filter(|text| !is_word(text)) {
            return Err(args.error(name, format!("`{wrong}` is not a valid `{name}`")).into());
        }
    }
    let package = args.need("name", Args::string)?;
    if ["question", "vtype", "value"].iter().all(|name| args.value(name).is_none()) {
        return Work::on_host(Debconf { package, answer: None });
    }
    let (question, kind) =
        (args.need("question", Args::string)?, args.need("vtype", Args::string)?);
    let mut choices = args.list("value");
    let in_order = choices.as_ref().map(|choices| choices.join(", "));
    choices.iter_mut().for_each(|choices| choices.sort());
    let value = match (args.need("value", Args::value)?, in_order) {
        (_, Some(in_order)) if kind == "multiselect" => in_order,
        (Value::Array(_) | Value::Object(_), _) => {
            return Err(args
                .error("value", "only a `multiselect` takes more than one value")
                .into());
        }
        (value, _) if kind == "boolean" || kind == "seen" => jinja::to_text(value).to_lowercase(),
        (value, _) => jinja::to_text(value),
    };
    if value.contains(['\n', '\0']) || value.ends_with('\\') {
        let message = "`value` cannot contain a line break, or end in a backslash";
        return Err(args.error("value", message).into());
    }
    let is_unseen = args.flag("unseen") == Some(true);
    let answer = Some(Answer { question, kind, value, choices, is_unseen });
    Work::on_host(Debconf { package, answer })
}

impl Debconf {
    fn listing(&self) -> Script {
        needing("debconf-show", sh!("debconf-show ", self.package))
    }

    /// Prints the SHA-256 of a password, which `debconf-show` leaves out, and nothing if it has none.
    fn password_query(question: &str) -> Script {
        sh! {
            "while IFS= read -r line; do case $line in 'Name: '*) name=${line#Name: };;\n",
            "'Value: '*) [ \"$name\" != ", question,
            " ] || printf %s \"${line#Value: }\" | sha256sum;;\n",
            "esac; done </var/cache/debconf/passwords.dat",
        }
    }

    fn set(&self, answer: &Answer, value: &str) -> Script {
        let line = format!("{} {} {} {value}", self.package, answer.question, answer.kind);
        let option = Script::from_code(if answer.is_unseen { " -u" } else { "" });
        sh!("printf '%s\\n' ", line, " | debconf-set-selections", option)
    }

    /// The journal gets only a part of each value's digest, and an old value that is no secret.
    fn reversal(&self, answer: &Answer, had: Option<&str>) -> Option<Reversal> {
        let question = &answer.question;
        let is_secret = is_secret_name(question) || had.is_some_and(contains_secret);
        let digest = |value: &str| format!("{:.8}", sha256(format!("{value}\n").as_bytes()));
        let forget = sh!("echo UNREGISTER ", question, " | debconf-communicate ", self.package);
        (!is_secret && !matches!(&*answer.kind, "password" | "seen")).then(|| Reversal {
            query: sh! {
                "debconf-show ", self.package, " | while read -r line; do line=${line#\\* }\n",
                "case $line in ", question, ":*) line=${line#*:}\n",
                "printf '%s\\n' \"${line# }\" | sha256sum | cut -c1-8;; esac; done",
            },
            before: had.map(digest).unwrap_or_default(),
            after: digest(answer.value.trim()),
            restore: had.map_or(forget, |had| self.set(answer, had)),
        })
    }
}

impl Resource for Debconf {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let listing = host.ask_program("debconf-show", self.listing())?.unwrap_or_default();
        let answers = listing.lines().filter_map(|line| line.split_once(':'));
        let answers: Vec<(&str, &str, bool)> = answers
            .map(|(name, value)| {
                (name.trim_matches(['*', ' ']), value.trim(), name.starts_with('*'))
            })
            .collect();
        let mut all: Map<_, _> =
            answers.iter().map(|it| (it.0.to_owned(), Value::from(it.1))).collect();
        let Some(answer) = &self.answer else {
            let reason = format!("read the answers of {}", self.package);
            return Ok(Decision::unchanged(reason).result("current", all));
        };
        let (question, is_password) = (answer.question.as_str(), answer.kind == "password");
        let found = answers.iter().find(|(name, ..)| *name == question);
        let digest = sha256(answer.value.as_bytes());
        let is_set = match (found, &answer.choices) {
            (None, _) => false,
            (Some(_), _) if is_password => {
                let had = host.query(Self::password_query(question))?.text();
                had.starts_with(&digest) || had.is_empty() && answer.value.is_empty()
            }
            (Some((.., is_seen)), _) if answer.kind == "seen" => {
                is_seen.to_string() == answer.value
            }
            (Some((_, had, _)), Some(choices)) => {
                let mut had: Vec<&str> =
                    had.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
                had.sort_unstable();
                had == *choices
            }
            (Some((_, had, _)), None) => *had == answer.value.trim(),
        };
        if is_set {
            return Ok(
                Decision::unchanged(format!("{question} is answered")).result("current", all)
            );
        }
        let (had, subject) = (found.map(|it| it.1), format!("the answer to {question}"));
        let shown = if is_password { NO_PASSWORD } else { &answer.value };
        let diff = match is_password || is_secret_name(question) || contains_secret(shown) {
            true => Diff::Hidden { subject: subject.clone(), why: "it is secret" },
            false => Diff::value(question, had.unwrap_or("none"), shown),
        };
        let what = format!("set {subject}");
        let action = ProgramAction::new(&what, self.set(answer, &answer.value), Footprint::Exact)
            .changing(subject, self.reversal(answer, had));
        let mut decision = Decision::change(what, vec![action.into()]).diff(diff);
        let others = listing
            .lines()
            .filter(|it| !it.trim_start_matches(['*', ' ']).starts_with(&format!("{question}:")));
        let others: String = others.flat_map(|line| [line, "\n"]).collect();
        decision.leave_output(self.listing(), format!("{others}* {question}: {shown}\n"));
        if is_password {
            decision.leave_output(Self::password_query(question), digest);
        }
        all.retain(|name, _| had.is_none() || name == question);
        all.entry(question).or_insert("".into());
        let current = match &answer.choices {
            Some(choices) => choices.join(", "),
            None => shown.to_owned(),
        };
        Ok(decision
            .result("current", Map::from_iter([(question.to_owned(), current.into())]))
            .result("previous", all))
    }
}

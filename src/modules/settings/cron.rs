//! `cron` manages one job or one variable, in a user's crontab or in a file of cron.

use crate::host::files::{Follow, RemotePath, text};
use crate::host::program::{ProgramAction, Reversal, needing};
use crate::host::{Footprint, Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, NewLines, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::secrets::hide_passwords;
use crate::sh;
use crate::source::InputError;

const SPECIAL_TIMES: &[&str] =
    &["reboot", "yearly", "annually", "monthly", "weekly", "daily", "hourly"];

const fn field(names: &'static [&'static str], about: &'static str) -> Param {
    Param::optional(names, Type::Line).by_default("`*`").about(about)
}

pub const CRON: Module = Module {
    names: &["cron"],
    about: "Add, change or remove a job of cron",
    params: &[
        Param::required(&["name"], Type::Line)
            .about("The name in the comment that marks the job, or the variable's name."),
        Param::optional(&["job", "value"], Type::Text)
            .about("The command, or the variable's value."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Removing the last job of a `cron_file` removes the file."),
        Param::optional(&["user"], Type::Line)
            .by_default("the task's user")
            .about("Who runs it. A job in a `cron_file` requires it."),
        Param::optional(&["cron_file"], Type::Line)
            .about("A path, or a name in `/etc/cron.d`, to use instead of the user's crontab."),
        field(&["minute"], "The minute."),
        field(&["hour"], "The hour."),
        field(&["day", "dom"], "The day of the month."),
        field(&["month"], "The month."),
        field(&["weekday", "dow"], "The day of the week."),
        Param::optional(&["special_time"], Type::Choice(SPECIAL_TIMES))
            .about("A time in place of those five fields."),
        Param::optional(&["disabled"], Type::Bool)
            .by_default("`false`")
            .about("Write the job as a comment."),
        Param::optional(&["env"], Type::Bool)
            .by_default("`false`")
            .about("Manage a variable. A new one goes to the top."),
        Param::optional(&["insertafter"], Type::Line).about("Put a new variable after this one."),
        Param::optional(&["insertbefore"], Type::Line).about("Put a new variable before this one."),
        Param::optional(&["backup"], Type::Bool)
            .by_default("`false`")
            .about("Keep the old table in `/tmp`, and register `backup_file`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["name", "state", "job"]),
    build,
};

/// The comment is Ansible's, so that each tool finds the jobs of the other.
const MARK: &str = "#Ansible: ";

struct Cron {
    name: String,
    /// The job's or the variable's line. `None` removes it.
    line: Option<String>,
    is_variable: bool,
    /// Another variable, and whether a new one follows it.
    neighbour: Option<(String, bool)>,
    user: Option<String>,
    file: Option<RemotePath>,
    keeps_backup: bool,
    writer: Writer,
}

fn job_line(args: &Args<'_>, command: &str, has_file: bool) -> Result<String, InputError> {
    let mut fields = Vec::new();
    for name in ["minute", "hour", "day", "month", "weekday"] {
        let field = args.text(name).unwrap_or("*");
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "*,-/~".contains(c);
        if field.is_empty() || !field.chars().all(is_allowed) {
            return Err(args.error(name, format!("`{field}` is not a valid {name} for cron")));
        }
        if field != "*" && args.value("special_time").is_some() {
            return Err(args.error(name, format!("`{name}` cannot be used with `special_time`")));
        }
        fields.push(field);
    }
    let time = args.text("special_time").map_or(fields.join(" "), |time| format!("@{time}"));
    let user =
        if has_file { format!(" {}", args.need("user", Args::text)?) } else { String::new() };
    let comment = if args.flag("disabled") == Some(true) { "#" } else { "" };
    Ok(format!("{comment}{time}{user} {command}"))
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["insertafter", "insertbefore"])?;
    let (name, is_variable) = (args.need("name", Args::string)?, args.flag("env") == Some(true));
    if name.is_empty() || is_variable && name.contains([' ', '=']) {
        return Err(args.error("name", format!("`{name}` is not a valid name here")).into());
    }
    let file = args.text("cron_file").filter(|file| !file.is_empty()).map(|file| {
        RemotePath::parse(file).or_else(|_| RemotePath::fixed("/etc/cron.d").join(file))
    });
    let file = file.transpose().map_err(|why| args.error("cron_file", why))?;
    if file.as_ref().is_some_and(|file| file.as_str() == "/etc/crontab") {
        let error = args.error("cron_file", "/etc/crontab belongs to cron's package");
        return Err(error.hint("name a file in /etc/cron.d").into());
    }
    let neighbour = (args.string("insertafter").map(|other| (other, true)))
        .or(args.string("insertbefore").map(|other| (other, false)));
    if neighbour.is_some() && !is_variable {
        let error = args.error("env", "`insertafter` and `insertbefore` require `env: true`");
        return Err(error.into());
    }
    let mut line = None;
    if args.text("state") != Some("absent") {
        let job = args.need("job", Args::text)?.trim_matches(['\r', '\n']);
        if job.contains(['\r', '\n']) {
            return Err(args.error("job", "cron cannot read a `job` with a line break").into());
        }
        line = Some(match is_variable {
            true => format!("{name}=\"{job}\""),
            false => job_line(args, job, file.is_some())?,
        });
    }
    // A backup beside the file could be run as another table.
    let writer = Writer { options: Default::default(), ..Writer::from_args(args)? };
    Work::on_host(Cron {
        name,
        line,
        is_variable,
        neighbour,
        user: args.string("user").filter(|user| !user.is_empty()),
        file,
        keeps_backup: args.flag("backup") == Some(true),
        writer,
    })
}

fn sets(line: &str, variable: &str) -> bool {
    line.strip_prefix(variable).is_some_and(|rest| rest.starts_with('='))
}

fn text_of(lines: &[String]) -> String {
    let text = lines.join("\n");
    Some(text.trim_end_matches('\n'))
        .filter(|it| !it.is_empty())
        .map_or(String::new(), |it| format!("{it}\n"))
}

impl Cron {
    fn mark(&self) -> String {
        format!("{MARK}{}", self.name)
    }

    fn with_variable(&self, old: &[&str]) -> Result<Vec<String>, Halt> {
        let keep = |line: &&str| match sets(line, &self.name) {
            true => self.line.clone(),
            false => Some((*line).to_owned()),
        };
        let mut lines: Vec<String> = old.iter().filter_map(keep).collect();
        if let Some(line) = self.line.as_ref().filter(|line| !lines.contains(line)) {
            let at = match &self.neighbour {
                None => 0,
                Some((other, is_after)) => {
                    let at = lines.iter().position(|line| sets(line, other));
                    let missing = || Halt::Fail(format!("the table has no variable `{other}`"));
                    at.ok_or_else(missing)? + usize::from(*is_after)
                }
            };
            lines.insert(at, line.clone());
        }
        Ok(lines)
    }

    fn with_job(&self, old: &[&str]) -> Vec<String> {
        let (mark, mut lines, mut rest) = (self.mark(), Vec::new(), old.iter().peekable());
        while let Some(line) = rest.next() {
            if *line == mark {
                rest.next_if(|next| !next.starts_with(MARK));
                lines.extend(self.line.iter().flat_map(|job| [mark.clone(), job.clone()]));
            } else {
                lines.push((*line).to_owned());
            }
        }
        if let Some(job) = self.line.as_ref().filter(|_| !lines.contains(&mark)) {
            // The same job with no name gets this one, or it would run twice.
            let is_unnamed = |at: &usize| {
                lines[*at] == *job && !lines[..*at].last().is_some_and(|it| it.starts_with(MARK))
            };
            match (0..lines.len()).find(is_unnamed) {
                Some(at) => lines.insert(at, mark),
                None => lines.extend([mark, job.clone()]),
            }
        }
        lines
    }

    /// Only root may name a user, even itself.
    fn crontab(&self, host: &View<'_>) -> Script {
        match self.user.as_ref().filter(|user| **user != host.identity().user) {
            Some(user) => sh!("crontab -u ", user),
            None => sh!("crontab"),
        }
    }

    /// Status 1 also means that there is no table, so only the message tells that from a failure,
    /// after which a new table would replace the jobs that could not be read.
    fn table_query(&self, host: &View<'_>) -> Script {
        let crontab = self.crontab(host);
        needing(
            "crontab",
            sh! {
                crontab, " -l 2>/dev/null && exit\nsaid=$(", crontab, " -l 2>&1)\n",
                "case $said in *'no crontab'*|*'No such file'*) exit 0;; esac\n",
                "printf '%s\\n' \"$said\" >&2; exit 1",
            },
        )
    }

    /// The journal may hold no line of the table, so only the addition of a job can be undone.
    fn reversal(&self, host: &View<'_>, old: &[&str], new: &[String]) -> Option<Reversal> {
        let (crontab, mark) = (self.crontab(host), self.mark());
        (!self.is_variable && new.len() == old.len() + 2).then(|| Reversal {
            query: sh!(crontab, " -l | grep -cxF -e ", mark),
            before: "0".into(),
            after: "1".into(),
            restore: sh! {
                "table=$(", crontab, " -l) || exit\n",
                "printf '%s\\n' \"$table\" | while IFS= read -r line; do if [ \"$line\" = ", mark,
                " ]; then read -r _; else printf '%s\\n' \"$line\"; fi; done | ", crontab, " -",
            },
        })
    }

    fn install(&self, host: &View<'_>, old: &[&str], new: &[String]) -> Decision {
        let user = self.user.as_ref().unwrap_or(&host.identity().user);
        let (table, text) = (format!("the crontab of {user}"), text_of(new));
        let loses_a_line =
            old.iter().any(|line| !line.is_empty() && new.iter().all(|it| it != line));
        let verb = match (&self.line, loses_a_line) {
            (Some(_), true) => "replace",
            (Some(_), false) => "set",
            (None, _) => "remove",
        };
        let what = format!("{verb} `{}` in {table}", self.name);
        // As a stream, a table that a lost connection cut short would look whole to `crontab`.
        let script = sh!("printf %s ", text, " | ", self.crontab(host), " -");
        let action = ProgramAction::new(&what, script, Footprint::Exact)
            .changing(format!("`{}` in {table}", self.name), self.reversal(host, old, new));
        // Others may not read a crontab, so only the task's own line is shown.
        let diff = Diff::Text {
            subject: table,
            before: Some("".into()),
            after: self.line.as_ref().map(|line| format!("{}\n", hide_passwords(line)).into()),
            new_lines: NewLines::Project,
        };
        let mut decision = Decision::change(what, vec![action.into()]);
        decision.diffs.extend(self.line.is_some().then_some(diff));
        decision.leave_output(self.table_query(host), text);
        decision
    }

    fn write(&self, host: &View<'_>, file: &RemotePath, new: &[String]) -> Result<Decision, Halt> {
        if self.is_variable || new.iter().any(|line| !line.trim().is_empty()) {
            return self.writer.put(host, file, text::encode(&text_of(new)).into());
        }
        let mut changes = Changes::default();
        changes.remove(&host.find(file, Follow::No)?);
        Ok(changes.decide(format!("{file} is absent")))
    }
}

fn backup(text: &str) -> ProgramAction {
    let script = sh! {
        "path=$(mktemp \"${TMPDIR:-/tmp}/crontabXXXXXX\") && printf %s ", text,
        " >\"$path\" && printf %s \"$path\"",
    };
    ProgramAction::new("keep the old table in a temporary file", script, Footprint::Exact).read_by(
        |reply| crate::host::program::Outcome::default().result("backup_file", reply.text()),
    )
}

impl Resource for Cron {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let text = match &self.file {
            Some(file) => Some(host.read_any_text(file)?),
            None => match host.ask_program("crontab", self.table_query(host)) {
                // An earlier step may add the user.
                Err(Halt::Fail(_)) if host.may_gain_software() => None,
                text => text?,
            },
        };
        let text = text.unwrap_or_default();
        if self.file.is_none() && text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Halt::Fail("the crontab is not UTF-8 text".into()));
        }
        let old: Vec<&str> = text.lines().collect();
        let new = if self.is_variable { self.with_variable(&old)? } else { self.with_job(&old) };
        // cron ignores a last line that has no line break.
        let mut decision = if old == new && (text.is_empty() || text.ends_with('\n')) {
            Decision::unchanged(format!("`{}` is up to date", self.name))
        } else if let Some(file) = &self.file {
            self.write(host, file, &new)?
        } else {
            self.install(host, &old, &new)
        };
        if self.keeps_backup && !decision.actions.is_empty() {
            decision.actions.insert(0, backup(&text).into());
        }
        let jobs: Vec<&str> = new.iter().filter_map(|line| line.strip_prefix(MARK)).collect();
        let names = new.iter().filter_map(|line| line.split_once('=')).map(|(name, _)| name);
        let is_word = |name: &&str| !name.is_empty() && !name.contains(char::is_whitespace);
        Ok(decision.result("jobs", jobs).result("envs", names.filter(is_word).collect::<Vec<_>>()))
    }
}

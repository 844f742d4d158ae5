//! `sysctl` sets one kernel parameter, both in a file and in the running kernel.

use crate::host::files::RemotePath;
use crate::host::kernel::KernelAction;
use crate::host::{Action, Halt, View};
use crate::modules::files::Writer;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const SYSCTL: Module = Module {
    names: &["sysctl"],
    about: "Set a kernel parameter, now and at boot",
    params: &[
        Param::required(&["name", "key"], Type::Line).about("The parameter."),
        Param::optional(&["value", "val"], Type::Line).about("Its value. Booleans become 1 and 0."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("`absent` leaves the running kernel's value."),
        Param::optional(&["sysctl_file"], Type::Path)
            .by_default("`/etc/sysctl.conf`")
            .about("The file."),
        Param::optional(&["sysctl_set"], Type::Bool)
            .by_default("`false`")
            .about("Set it in the running kernel, even without `reload`."),
        Param::optional(&["reload"], Type::Bool)
            .by_default("`true`")
            .about("Set it in the running kernel, and after a change the file's other lines too."),
        Param::optional(&["ignoreerrors"], Type::Bool)
            .by_default("`false`")
            .about("Only warn if the kernel has no such parameter."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct Sysctl {
    name: String,
    /// `None` removes the parameter from the file.
    value: Option<String>,
    file: RemotePath,
    sets_live: bool,
    reloads: bool,
    may_be_unknown: bool,
}

fn build(args: &Args<'_>) -> Built {
    let name = args.need("name", Args::text)?.trim();
    if !is_valid_name(name) {
        let error = args.error("name", format!("`{name}` is not a valid kernel parameter name"));
        return Err(error.hint("write it as in net.ipv4.ip_forward").into());
    }
    let value = match args.text("state") {
        Some("absent") => None,
        _ => Some(match args.need("value", Args::text)?.trim() {
            "" => return Err(args.error("value", "`value` is empty").into()),
            value => value_text(value),
        }),
    };
    Work::on_host(Sysctl {
        name: name.to_owned(),
        value,
        file: args.path("sysctl_file").unwrap_or_else(|| RemotePath::fixed("/etc/sysctl.conf")),
        sets_live: args.flag("reload") != Some(false) || args.flag("sysctl_set") == Some(true),
        reloads: args.flag("reload") != Some(false),
        may_be_unknown: args.flag("ignoreerrors").unwrap_or(false),
    })
}

pub fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@+".contains(c))
        && relative_path(name).split('/').all(|part| !matches!(part, "" | "." | ".."))
}

pub(super) fn value_text(value: &str) -> String {
    match value.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => "1".into(),
        "false" | "no" | "off" => "0".into(),
        _ => value.trim().to_owned(),
    }
}

/// In a name with dots between its parts, a slash stands for a dot, as in `eth0/100`.
pub fn relative_path(name: &str) -> String {
    let uses_dots = name.chars().find(|c| "./".contains(*c)) == Some('.');
    let swap = |c| match c {
        '.' if uses_dots => '/',
        '/' if uses_dots => '.',
        other => other,
    };
    name.chars().map(swap).collect()
}

pub fn same_words(left: &str, right: &str) -> bool {
    left.split_whitespace().eq(right.split_whitespace())
}

impl Resource for Sysctl {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let file = Writer::default().with_parents().edit(host, &self.file, |text| {
            Ok(with_parameter(text.unwrap_or_default(), &self.name, self.value.as_deref()))
        });
        let (live, file) = (self.live(host)?, file?);
        let reason = match &self.value {
            Some(value) => format!("{} is {value}", self.name),
            None => format!("{} is not in {}", self.name, self.file),
        };
        // The kernel is changed first, so that a value that it refuses is not saved for the next
        // boot.
        let decision = Decision::unchanged(reason).and(live).and(file);
        if !self.reloads || decision.actions.is_empty() {
            return Ok(decision);
        }
        Ok(decision.and(self.other_lines(host)?))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)?.adding().map(Decision::needing_new_files)
    }
}

fn live_query(name: &str) -> Script {
    sh!("exec cat ", format!("/proc/sys/{}", relative_path(name)))
}

/// Returns the running kernel's value, if it has the parameter.
pub fn live_value(host: &View<'_>, name: &str) -> Result<Option<String>, Halt> {
    let reply = host.query(live_query(name))?;
    Ok(reply.succeeded().then(|| reply.text().trim().to_owned()))
}

pub fn set_live(
    host: &View<'_>,
    name: &str,
    value: &str,
    may_be_unknown: bool,
) -> Result<Decision, Halt> {
    let path = format!("/proc/sys/{}", relative_path(name));
    let script = live_query(name);
    let (reply, before) = (host.query(script.clone())?, live_value(host, name)?);
    if before.as_ref().is_some_and(|before| same_words(before, value)) {
        return Ok(Decision::default());
    }
    if reply.error_text().contains("No such file") && !host.may_gain_files() {
        let why = format!("this kernel has no {name}; its module may not be loaded");
        return if may_be_unknown {
            Ok(Decision::default().warn(why))
        } else {
            Err(Halt::Fail(why))
        };
    }
    let diff = Diff::value(name, before.as_deref().unwrap_or("unknown"), value);
    let action = Action::Kernel(KernelAction::Set { path, value: value.to_owned(), before });
    let mut decision = Decision::change(format!("set {name} to {value}"), vec![action]);
    decision.leave_output(script, value.to_owned());
    Ok(decision.diff(diff))
}

impl Sysctl {
    fn live(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match self.value.as_ref().filter(|_| self.sets_live) {
            Some(value) => set_live(host, &self.name, value, self.may_be_unknown),
            None => Ok(Decision::default()),
        }
    }

    /// A line for a parameter that this kernel lacks is not the task's fault, so it only warns.
    fn other_lines(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let text = host.read_any_text(&self.file)?;
        let mut settings = super::reload::settings_in(host, &text)?;
        settings.shift_remove(&relative_path(&self.name));
        let parts = settings.iter().map(|(path, (value, is_optional))| {
            let swap = |c| match c {
                '.' => '/',
                '/' => '.',
                other => other,
            };
            let mut part =
                set_live(host, &path.chars().map(swap).collect::<String>(), value, true)?;
            part.warnings.retain(|_| !is_optional);
            Ok(part)
        });
        Ok(Halt::all(parts)?.into_iter().fold(Decision::default(), Decision::and))
    }
}

/// Returns the text with this value for the parameter, or without the parameter, if that is a
/// change. It keeps or corrects the first line that sets it. Later ones are removed, since the last
/// would win.
pub fn with_parameter(text: &str, name: &str, mut wanted: Option<&str>) -> Option<String> {
    let mut lines = Vec::new();
    let new_line = |value| format!("{name}={value}");
    let is_ours =
        |key: &str| relative_path(key.trim().trim_start_matches('-')) == relative_path(name);
    for line in text.lines() {
        match line.split_once('=').filter(|(key, _)| is_ours(key)) {
            None => lines.push(line.to_owned()),
            Some((_, had)) => lines.extend(wanted.take().map(|value| {
                if same_words(had, value) { line.to_owned() } else { new_line(value) }
            })),
        }
    }
    lines.extend(wanted.map(new_line));
    let is_same = text.lines().eq(lines.iter().map(String::as_str));
    (!is_same).then(|| lines.into_iter().map(|line| line + "\n").collect())
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn the_file_and_the_kernel_are_judged_apart() {
        let mut host = TestHost::new();
        let file = host.path("s.conf");
        std::fs::write(&file, "# a.b=0\nno.such = 1\na.b = 0\na/b=2\n").unwrap();
        let task = "sysctl: {name: a.b, value: true, sysctl_file: ROOT/s.conf}";
        host.answer("/proc/sys/no/such", Reply::success("1\n"));
        host.answer("/proc/sys/a/b", Reply::success("1\n"));
        host.apply(task).unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "# a.b=0\nno.such = 1\na.b=1\n");
        host.answer("/proc/sys/a/b", Reply::success("0\n"));
        assert_eq!(host.plan(task).unwrap().summary, "set a.b to 1");
        assert!(host.plan(task).unwrap().actions.is_empty());
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_kernel_s_settings() {
        for name in ["net/../../../etc/x", "net.//.//.x", "/net", "a=b"] {
            let refusal = TestHost::new().plan(&format!("sysctl: {{name: '{name}', value: 1}}"));
            assert!(refusal.unwrap_err().contains("is not a valid kernel parameter"), "{name}");
        }
    }
}

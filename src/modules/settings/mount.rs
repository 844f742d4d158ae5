//! `mount` manages an entry in fstab, and whether it is mounted.

use super::{FSTAB, put_lines};
use crate::host::files::{Follow, Kind, RemotePath};
use crate::host::fstab::{self, Entry};
use crate::host::program::ProgramAction;
use crate::host::settings::SettingAction;
use crate::host::{Action, Footprint, Halt, View};
use crate::modules::files::{Changes, Wanted};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;
use crate::source::InputError;

const STATES: &[&str] =
    &["mounted", "present", "unmounted", "absent", "absent_from_fstab", "remounted", "ephemeral"];

pub const MOUNT: Module = Module {
    names: &["mount"],
    about: "Mount or unmount a file system, and keep its line in fstab",
    params: &[
        Param::required(&["path", "name"], Type::Line)
            .about("The mount point, or `none` for a swap area."),
        Param::required(
            &["state"],
            Type::Choice(STATES),
        )
        .about("Whether it is in fstab, and whether it is mounted."),
        Param::optional(&["src"], Type::Line).about("The device. It is required for `mounted` and `present`."),
        Param::optional(&["fstype"], Type::Line).about("The file system type. It is required for `mounted` and `present`."),
        Param::optional(&["opts"], Type::Line).by_default("`defaults`").about(
            "The options. `mount.cifs` gets a `password=` through the environment; the others show in \
             the host's process list.",
        ),
        Param::optional(&["dump"], Type::Int).by_default("0").about("fstab's fifth field."),
        Param::optional(&["passno"], Type::Int).by_default("0").about("fstab's sixth field."),
        Param::optional(&["boot"], Type::Bool).by_default("`true`").about("`false` adds `noauto`."),
        Param::optional(&["fstab"], Type::Path).by_default("`/etc/fstab`").about("The file."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["path"]),
    build,
};

enum State {
    Mounted(Entry),
    Present(Entry),
    /// Mounted, with no line in fstab.
    Ephemeral(Entry),
    /// With these options, or else with those in fstab.
    Remounted(Option<String>),
    Unmounted,
    Absent,
    AbsentFromFstab,
}

struct Mount {
    point: String,
    source: Option<String>,
    state: State,
    fstab: RemotePath,
}

fn build(args: &Args<'_>) -> Built {
    let point = normal(args.need("path", Args::text)?).to_owned();
    let state = match args.need("state", Args::text)? {
        "mounted" => State::Mounted(entry(args, &point)?),
        "present" => State::Present(entry(args, &point)?),
        "ephemeral" => State::Ephemeral(entry(args, &point)?),
        "remounted" => {
            State::Remounted(args.string("opts").filter(|options| options != "defaults"))
        }
        "unmounted" => State::Unmounted,
        "absent" => State::Absent,
        _ => State::AbsentFromFstab,
    };
    let is_mounted = matches!(state, State::Mounted(_) | State::Ephemeral(_) | State::Remounted(_));
    if !point.starts_with('/') && (is_mounted || !is_swap(&point)) {
        let error = args.error("path", "`path` must start with `/`");
        return Err(error
            .hint("only a swap area has the path `none`, and it is never `mounted`")
            .into());
    }
    let fstab = args.path("fstab").unwrap_or(RemotePath::fixed(FSTAB));
    Work::on_host(Mount { point, source: args.string("src"), state, fstab })
}

fn entry(args: &Args<'_>, point: &str) -> Result<Entry, InputError> {
    let field = |name| match args.need(name, Args::string)? {
        text if text.is_empty() || text.starts_with(['-', '#']) => {
            Err(args.error(name, format!("`{name}` cannot be empty, or start with `-` or `#`")))
        }
        text => Ok(text),
    };
    let mut options = if args.value("opts").is_some() { field("opts")? } else { "defaults".into() };
    if args.flag("boot") == Some(false) && options.split(',').all(|option| option != "noauto") {
        options.push_str(",noauto");
    }
    Ok(Entry {
        source: field("src")?,
        point: point.to_owned(),
        kind: field("fstype")?,
        options,
        dump: args.number("dump")?.unwrap_or(0),
        pass: args.number("passno")?.unwrap_or(0),
    })
}

fn normal(point: &str) -> &str {
    Some(point.trim_end_matches('/')).filter(|point| !point.is_empty()).unwrap_or(point)
}

/// All swap areas have the same path, so their source distinguishes them. With none, a task means all.
fn is_swap(point: &str) -> bool {
    matches!(point, "none" | "swap")
}

fn live_query(point: &str) -> Script {
    let field = format!(" {} ", fstab::escape(point));
    sh!("exec grep -F -e ", field, " /proc/self/mounts")
}

impl Mount {
    fn own(&self, line: &str) -> Option<Entry> {
        let entry = Entry::parse(line).filter(|entry| normal(&entry.point) == self.point)?;
        let is_own =
            !is_swap(&self.point) || self.source.as_ref().is_none_or(|it| *it == entry.source);
        is_own.then(|| Entry { point: self.point.clone(), ..entry })
    }

    /// Returns the path under which the kernel lists the mount point, and the topmost mount there.
    /// A mount point that is listed as written is not accessed, so that one whose server is dead
    /// can be unmounted.
    fn live(&self, host: &View<'_>) -> Result<(String, Option<Entry>), Halt> {
        let at = |point: &str| {
            let table = host.query(live_query(point))?.text();
            let mount = table.lines().filter_map(Entry::parse).rfind(|mount| mount.point == point);
            Ok((point.to_owned(), mount))
        };
        match at(&self.point)? {
            (_, None) => at(host.find(&self.path()?, Follow::Yes)?.path.as_str()),
            mounted => Ok(mounted),
        }
    }

    fn path(&self) -> Result<RemotePath, Halt> {
        RemotePath::parse(&self.point).map_err(Halt::Refuse)
    }

    /// The journal could not say which options to go back to, so it records nothing.
    fn remount(&self, options: Option<&str>) -> Decision {
        let options = options.map_or("remount".into(), |options| format!("remount,{options}"));
        let (what, script) =
            (format!("remount {}", self.point), sh!("mount -o ", options, " ", self.point));
        let action = ProgramAction::new(&what, script, Footprint::Service);
        Decision::change(what, vec![action.into()])
            .result("name", self.point.as_str())
            .result("fstab", self.fstab.as_str())
    }

    fn make_point(&self, changes: &mut Changes, host: &View<'_>) -> Result<(), Halt> {
        let found = host.find(&self.path()?, Follow::Yes)?;
        // A bind mount may go onto a file.
        if found.kind() == Some(&Kind::File) {
            return Ok(());
        }
        changes.directory(host, &found, &Wanted::default())
    }

    fn lines(&self, old: &str) -> Vec<String> {
        let mut wanted = match &self.state {
            State::Mounted(entry) | State::Present(entry) => Some(entry),
            State::Absent | State::AbsentFromFstab => None,
            State::Unmounted | State::Ephemeral(_) | State::Remounted(_) => {
                return old.lines().map(str::to_owned).collect();
            }
        };
        let keep = |line: &str| match self.own(line) {
            None => Some(line.to_owned()),
            Some(had) => {
                wanted.take().map(|new| if *new == had { line.to_owned() } else { new.to_string() })
            }
        };
        let mut lines: Vec<String> = old.lines().filter_map(keep).collect();
        lines.extend(wanted.map(Entry::to_string));
        lines
    }
}

impl Resource for Mount {
    /// Mounting comes before editing fstab, so that an entry that cannot work never breaks a boot.
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if let State::Remounted(options) = &self.state {
            return Ok(self.remount(options.as_deref()));
        }
        let is_live = !is_swap(&self.point)
            && !matches!(self.state, State::Present(_) | State::AbsentFromFstab);
        let (old, live) =
            (host.read_any_text(&self.fstab), is_live.then(|| self.live(host)).transpose());
        let (old, live) = (old?, live?);
        let (mut changes, mut predicted) = (Changes::default(), Decision::default());
        if let Some((point, mounted)) = live {
            let (wanted, saved) = match (&self.state, &mounted) {
                (State::Ephemeral(new), Some(had))
                    if had.source != new.source
                        && !new.options.contains("bind")
                        && !new.source.contains('=') =>
                {
                    return Err(Halt::Fail(format!(
                        "{point} has {} mounted; unmount it first",
                        had.source
                    )));
                }
                (State::Ephemeral(entry), _) => (Some(entry), None),
                (State::Mounted(entry), _) => {
                    (Some(entry), old.lines().find_map(|line| self.own(line)))
                }
                _ => (None, None),
            };
            if wanted.is_some() && mounted.is_none() {
                self.make_point(&mut changes, host)?;
            }
            let state = |is_mounted| if is_mounted { "mounted" } else { "not mounted" };
            let mut diff = (mounted.is_some() != wanted.is_some()).then(|| {
                Diff::value(&self.point, state(mounted.is_some()), state(wanted.is_some()))
            });
            let steps = steps(mounted, saved, wanted);
            if !steps.is_empty()
                && wanted.is_some_and(|it| {
                    it.options.contains("password=") && it.split_password().is_none()
                })
            {
                predicted = predicted.warn("the password in `opts` shows in the host's process list; use `credentials=FILE`");
            }
            for step in steps {
                changes.push(Action::Setting(step), diff.take());
            }
            let left =
                wanted.map(|entry| Entry { point: point.clone(), ..entry.clone() }.to_string());
            predicted.leave_output(live_query(&point), left.unwrap_or_default());
        }
        put_lines(&mut changes, host, &self.fstab, &old, &self.lines(&old))?;
        let decision = changes.decide(format!("{} is up to date", self.point)).and(predicted);
        Ok(decision.result("name", self.point.as_str()).result("fstab", self.fstab.as_str()))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

/// The kernel normalises sources and options, so a change is detected only by comparing with fstab.
fn steps(
    mounted: Option<Entry>,
    saved: Option<Entry>,
    wanted: Option<&Entry>,
) -> Vec<SettingAction> {
    let Some(new) = wanted.cloned() else {
        return mounted.map(SettingAction::Unmount).into_iter().collect();
    };
    match (mounted, saved) {
        (None, _) => vec![SettingAction::Mount(new)],
        (Some(mounted), Some(old)) if (&old.source, &old.kind) != (&new.source, &new.kind) => {
            vec![SettingAction::Unmount(mounted), SettingAction::Mount(new)]
        }
        (_, Some(old)) if old.options == new.options => Vec::new(),
        _ => vec![SettingAction::Remount(new)],
    }
}

//! `kube_kubelet_flags`: gives a node's kubelet the inventory's flags, in the file that the join wrote.
//!
//! A record beside that file says which flags came from the inventory and which the node needs
//! anyway. So a flag that the inventory drops is removed, and so is one that was added by hand.

use std::collections::BTreeMap;

use fancy_regex::Regex;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::LAYOUT;
use super::reference::parse_flags;
use crate::host::files::RemotePath;
use crate::host::units::{Flag, ServiceFiles, UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::kube::faults::kubelet_complaint;
use crate::kube::modules::label_text;
use crate::modules::files::{Changes, Writer};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::remote::Script;
use crate::sh;

pub const KUBE_KUBELET_FLAGS: Module = Module {
    names: &["kube_kubelet_flags"],
    about: "Make the flags that kubeadm gave this node's kubelet match the inventory",
    params: &[
        Param::optional(&["arguments"], Type::Map)
            .checked(formats::flags)
            .about("The flags. The kubelet is not restarted for a change of its file."),
        Param::optional(&["remove"], Type::List)
            .about("Without `arguments`, the only change is to remove these flags."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

pub(super) const FILE: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub(super) const RECORD: &str = "/var/lib/kubelet/enlist-flags.json";

/// kubeadm writes these, and an upgrade may remove them.
const OF_KUBEADM: [&str; 5] = [
    "container-runtime",
    "container-runtime-endpoint",
    "hostname-override",
    "pod-infra-container-image",
    "register-with-taints",
];
/// A join may work these out by itself, so they stay when the inventory does not list them.
const OF_THE_JOIN: [&str; 7] = [
    "cloud-provider",
    "cluster-dns",
    "cluster-domain",
    "node-ip",
    "node-labels",
    "resolv-conf",
    "rotate-server-certificates",
];
/// These count only when a Node registers.
const OF_THE_REGISTRATION: [&str; 2] = ["node-labels", "register-with-taints"];

/// The values of a repeated flag have newlines between them. The kubelet adds up many such flags.
type Flags = BTreeMap<String, String>;

/// It is stored on hosts, so no name here may change.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// The flags that the node has whatever the inventory says.
    kept: Flags,
    /// The inventory's flags.
    set: Flags,
}

impl Record {
    const VERSION: u32 = 1;

    pub fn of_join(flags: impl Iterator<Item = (String, String)>) -> Self {
        let flags = flags.map(|(name, value)| (name.replace('_', "-"), value));
        let (kept, set) = flags.partition(|(name, _)| OF_THE_JOIN.contains(&name.as_str()));
        Self { version: Self::VERSION, kept, set }
    }

    pub fn stored(&self) -> String {
        format!("{}\n", serde_json::json!(self))
    }

    /// On a node that has no record, all that differs from the inventory is the node's own.
    fn updated(old: Option<Self>, present: &Flags, set: &Flags) -> Self {
        let is_own = |(name, value): &(String, String)| {
            set.get(name) != Some(value) && !OF_KUBEADM.contains(&name.as_str())
        };
        let mut found: Flags = present.clone().into_iter().filter(is_own).collect();
        if let Some(old) = old {
            // Losing such a flag could change the node's address.
            found.retain(|name, _| {
                OF_THE_JOIN.contains(&name.as_str()) && !old.set.contains_key(name)
            });
            found.extend(old.kept);
        }
        Self { version: Self::VERSION, kept: found, set: set.clone() }
    }

    fn flags(&self, present: &Flags) -> Flags {
        let of_kubeadm = present.iter().filter(|(name, _)| OF_KUBEADM.contains(&name.as_str()));
        of_kubeadm
            .chain(&self.kept)
            .chain(&self.set)
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }
}

enum Request {
    Match(Flags),
    Remove(Vec<String>),
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["arguments", "remove"])?;
    if let Some(names) = args.list("remove") {
        return Work::on_host(Request::Remove(names));
    }
    let flag = |(name, value): (&String, &Value)| {
        Some((name.trim_start_matches('-').replace('_', "-"), label_text(value)?))
    };
    let mut flags: Flags = args.map("arguments").into_iter().flatten().filter_map(flag).collect();
    flags.retain(|name, _| !OF_THE_REGISTRATION.contains(&name.as_str()));
    match unwritable(flags.iter().map(|(name, value)| (&**name, &**value))) {
        Some(why) => Err(args.error("arguments", why).into()),
        None => Work::on_host(Request::Match(flags)),
    }
}

fn unwritable<'a>(flags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "\"'\\`$".contains(c);
    let (name, _) = flags.into_iter().find(|(_, value)| value.contains(is_odd))?;
    Some(format!("the value of --{name} has a space, a quote or a `$`, which {FILE} cannot hold"))
}

fn value_of(flag: &Flag) -> &str {
    flag.value.as_deref().unwrap_or("true")
}

/// The flags that the kubelet's service would start with.
struct Service {
    unit: UnitName,
    program: Option<String>,
    flags: Vec<Flag>,
    reads_the_file: bool,
}

impl Service {
    fn read(host: &View<'_>) -> Result<Self, Halt> {
        let unit = UnitName::parse(LAYOUT.kubelet_unit).map_err(Halt::Fail)?;
        let files = ServiceFiles::parse(&unit, &host.config_files(ServiceFiles::patterns(&unit))?);
        let command = files.command(&files.read_environment(host, &[])?);
        Ok(Self {
            unit,
            program: command.first().map(|word| word.text.clone()),
            flags: Flag::all(&command),
            reads_the_file: files.environment_files.iter().any(|file| file.text.ends_with(FILE)),
        })
    }

    fn in_the_file(&self) -> Flags {
        let mut flags = Flags::new();
        for flag in self.flags.iter().filter(|flag| flag.file == FILE) {
            let earlier = flags.remove(&flag.name).map_or(String::new(), |it| it + "\n");
            flags.insert(flag.name.clone(), earlier + value_of(flag));
        }
        flags
    }

    /// Returns the words for these flags. Those that the file has keep their order.
    fn words(&self, flags: &Flags) -> Result<Vec<String>, Halt> {
        let present = self.flags.iter().filter(|flag| flag.file == FILE).map(|flag| &flag.name);
        let names: IndexSet<&String> = present.chain(flags.keys()).collect();
        let pairs = Vec::from_iter(names.into_iter().flat_map(|name| {
            let values = flags.get(name).into_iter().flat_map(|values| values.split('\n'));
            values.map(|value| (name.as_str(), value))
        }));
        unwritable(pairs.iter().copied()).map_or(Ok(()), |why| Err(Halt::Refuse(why)))?;
        Ok(pairs.iter().map(|(name, value)| format!("--{name}={value}")).collect())
    }

    /// Fails if a flag of the file would not be in force.
    fn check_overrides(&self, wanted: &Flags) -> Result<(), Halt> {
        for (name, value) in wanted.iter().filter(|(name, _)| *name != "feature-gates") {
            let elsewhere = self.flags.iter().rfind(|flag| flag.name == *name && flag.file != FILE);
            match elsewhere {
                Some(flag) if value_of(flag) == value => {}
                Some(Flag { file, .. }) => {
                    return Err(Halt::Refuse(format!(
                        "{file} gives the kubelet another --{name} than the inventory does; remove it there"
                    )));
                }
                None if self.reads_the_file => {}
                None => {
                    return Err(Halt::Refuse(format!(
                        "the kubelet's service does not read {FILE}, so --{name} cannot be set; set it with the tool that installed the node"
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Resource for Request {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (record, running) = (host.read_text(&RemotePath::fixed(RECORD)), running_flags(host));
        let service = Service::read(host)?;
        let (present, mut changes) = (service.in_the_file(), Changes::default());
        let set = match self {
            Self::Match(set) => set,
            Self::Remove(names) => {
                let left: Flags =
                    present.clone().into_iter().filter(|(name, _)| !names.contains(name)).collect();
                if left != present {
                    write(host, &mut changes, &service.words(&left)?)?;
                }
                return Ok(changes.decide("the kubelet has none of these flags"));
            }
        };
        service.check_overrides(set)?;
        let parse = |text: String| {
            serde_json::from_str::<Record>(&text).ok().filter(|it| it.version <= Record::VERSION)
        };
        let unknown =
            || Halt::Refuse(format!("{RECORD} is damaged, or from a later version of enlist"));
        let old = record?.1.map(|text| parse(text).ok_or_else(unknown)).transpose()?;
        let (has_record, as_left) = (old.is_some(), old.as_ref().map(|old| old.flags(&present)));
        let record = Record::updated(old, &present, set);
        let wanted = record.flags(&present);
        if service.reads_the_file && wanted != present {
            let words = service.words(&wanted)?;
            ask_the_kubelet(host, &service, &words)?;
            // The record comes first, so that a run which is cut short takes no new flag for the node's own.
            Writer::creating(0o600).put_into(
                &mut changes,
                host,
                &RemotePath::fixed(RECORD),
                record.stored().into(),
            )?;
            write(host, &mut changes, &words)?;
            let is_undone = |(name, value): &(&String, &String)| {
                [as_left.as_ref(), Some(&wanted)]
                    .iter()
                    .all(|flags| flags.is_some_and(|it| it.get(*name) != Some(value)))
            };
            let warnings = present.iter().filter(is_undone).map(|(name, _)| {
                format!("--{name} was edited on the node, and this undoes that; put it in `kubelet_extra_args` to keep it")
            });
            return Ok(Decision { warnings: warnings.collect(), ..changes.decide("") });
        }
        let running = running?;
        let is_stale = |(name, value): &(&String, &String)| {
            !running.is_empty() && *name != "feature-gates" && running.get(*name) != Some(value)
        };
        let mut decision = match set.iter().find(is_stale) {
            Some((name, _)) => {
                let restart = UnitAction::Change {
                    unit: service.unit,
                    verb: Verb::Restart,
                    was_running: true,
                    no_block: false,
                    settle: 2,
                };
                Decision::change(
                    format!("restart the kubelet, which runs without its --{name}"),
                    vec![Action::Unit(UnitAction::DaemonReload), Action::Unit(restart)],
                )
            }
            None => Decision::unchanged("the kubelet has the inventory's flags"),
        };
        let unlisted =
            record.kept.keys().filter(|name| !has_record && !OF_THE_JOIN.contains(&name.as_str()));
        decision.warnings.extend(unlisted.map(|name| format!("{FILE} has --{name}, which the inventory does not list. It stays, since enlist has no record of setting it")));
        Ok(decision)
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

fn write(host: &View<'_>, changes: &mut Changes, words: &[String]) -> Result<(), Halt> {
    let path = RemotePath::fixed(FILE);
    let text = with_words(&host.read_text(&path)?.1.unwrap_or_default(), words)?;
    Writer::default().put_into(changes, host, &path, text.into()).map(drop)
}

/// Replaces kubeadm's variable, and keeps the file's other lines.
fn with_words(text: &str, words: &[String]) -> Result<String, Halt> {
    const ASSIGNMENT: &str = r#"(?m)^[ \t]*KUBELET_KUBEADM_ARGS=(?:"[^"]*"|'[^']*'|\\\n|.)*\n?"#;
    let pattern = Regex::new(ASSIGNMENT).map_err(|error| Halt::Fail(error.to_string()))?;
    let last = pattern.find_iter(text).flatten().last();
    let (before, after) = last.map_or(("", text), |it| (&text[..it.start()], &text[it.end()..]));
    let others = pattern.replace_all(text, "");
    if others.lines().any(|line| !line.trim_start().starts_with(['#', ';']) && line.contains("--"))
    {
        return Err(Halt::Refuse(format!(
            "{FILE} has flags outside KUBELET_KUBEADM_ARGS; move them into it"
        )));
    }
    Ok(format!("{before}KUBELET_KUBEADM_ARGS=\"{}\"\n{after}", words.join(" ")))
}

/// It is empty if the kubelet does not run.
fn running_flags(host: &View<'_>) -> Result<Flags, Halt> {
    let script =
        sh!(r#"pid=$(systemctl show -p MainPID kubelet); tr '\0' '\n' <"/proc/${pid#*=}/cmdline""#);
    Ok(parse_flags(&host.query(script)?.text()))
}

fn ask_the_kubelet(host: &View<'_>, service: &Service, words: &[String]) -> Result<(), Halt> {
    let Some(program) = service.program.as_ref().filter(|it| it.ends_with("/kubelet")) else {
        return Ok(());
    };
    let words = Script::words(words);
    let reply =
        host.query(sh!("exec timeout 30 ", program, " ", words, " --config=/dev/null/none"))?;
    kubelet_complaint(&reply.error_text()).map_or(Ok(()), |why| {
        Err(Halt::Refuse(format!("the kubelet would not start with these flags: {why}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(text: &str) -> Flags {
        text.split_whitespace()
            .filter_map(|it| it.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    #[test]
    fn with_a_record_what_the_inventory_lacks_goes_and_without_one_it_stays() {
        let stored = include_str!("../../../../tests/formats/kubelet-flags-1.json");
        assert_eq!(
            Record::of_join(flags("node-ip=10.0.0.6 max_pods=50").into_iter()).stored(),
            stored
        );
        let present = flags("pod-infra-container-image=p node-ip=10.0.0.7 max-pods=50 v=9");
        let after =
            |old| Record::updated(old, &present, &flags("read-only-port=0")).flags(&present);
        assert_eq!(
            after(serde_json::from_str(stored).ok()),
            flags("pod-infra-container-image=p node-ip=10.0.0.6 read-only-port=0")
        );
        assert_eq!(
            after(None),
            flags("pod-infra-container-image=p node-ip=10.0.0.7 max-pods=50 v=9 read-only-port=0")
        );
    }

    #[test]
    fn the_nodes_own_value_comes_back_when_the_inventory_drops_its_own() {
        let first = Record::updated(None, &flags("max-pods=50"), &flags("max-pods=60"));
        let present = first.flags(&flags("max-pods=50"));
        assert_eq!(present, flags("max-pods=60"));
        assert_eq!(
            Record::updated(Some(first), &present, &flags("")).flags(&present),
            flags("max-pods=50")
        );
    }

    #[test]
    fn an_address_that_was_added_by_hand_stays() {
        let present = flags("node-ip=10.0.0.7 v=9");
        let record = Record::updated(Some(Record::default()), &present, &flags(""));
        assert_eq!(record.flags(&present), flags("node-ip=10.0.0.7"));
    }

    #[test]
    fn repeated_flags_their_order_and_the_other_lines_stay() {
        let flag = |(name, value): (&str, &str)| Flag {
            name: name.into(),
            value: Some(value.into()),
            file: FILE.into(),
        };
        let own = [("v", "3"), ("kube-reserved", "cpu=50m"), ("kube-reserved", "memory=1Gi")];
        let service = Service {
            unit: UnitName::parse("kubelet").unwrap(),
            program: None,
            flags: own.map(flag).into(),
            reads_the_file: true,
        };
        let present = service.in_the_file();
        let wanted = Record::updated(None, &present, &flags("max-pods=60")).flags(&present);
        let words = service.words(&wanted).unwrap();
        assert_eq!(
            with_words("# Tuned --v\nKUBELET_KUBEADM_ARGS=\"-v 3\n --x\"\nGOGC=50", &words)
                .unwrap(),
            "# Tuned --v\nKUBELET_KUBEADM_ARGS=\"--v=3 --kube-reserved=cpu=50m --kube-reserved=memory=1Gi --max-pods=60\"\nGOGC=50"
        );
        assert!(with_words("KUBELET_EXTRA_ARGS=--v=3\n", &words).is_err());
    }
}

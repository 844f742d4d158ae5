//! `firewalld` changes a zone through `firewall-cmd`, in the runtime or the permanent settings.

use serde_json::Value;

use crate::host::program::{ProgramAction, Reversal, needing};
use crate::host::{Concern, Footprint, Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::render::jinja;
use crate::sh;
use crate::source::InputError;

pub const FIREWALLD: Module = Module {
    names: &["firewalld"],
    about: "Change a zone of firewalld",
    params: &[
        Param::required(&["state"], Type::Choice(&["enabled", "disabled", "present", "absent"]))
            .about("`present` and `absent` are for a zone itself, and for its `target`."),
        Param::optional(&["zone"], Type::Line).by_default("the default zone").about("The zone."),
        Param::optional(&["permanent"], Type::Bool)
            .by_default("`false`")
            .about("Change the permanent settings, which also works while firewalld is stopped."),
        Param::optional(&["immediate"], Type::Bool)
            .by_default("not `permanent`")
            .about("Change the runtime settings."),
        Param::optional(&["offline"], Type::Bool)
            .by_default("`false`")
            .about("With `permanent`, ignore `immediate` while firewalld is stopped."),
        Param::optional(&["service"], Type::Line).about("A service."),
        Param::optional(&["port"], Type::Line).about("`PORT/PROTOCOL` or `FIRST-LAST/PROTOCOL`."),
        Param::optional(&["protocol"], Type::Line).about("A protocol."),
        Param::optional(&["port_forward"], Type::Any)
            .about("A list of one map, with `port`, `proto`, `toport` and optionally `toaddr`."),
        Param::optional(&["rich_rule"], Type::Text).about("A rich rule."),
        Param::optional(&["source"], Type::Line).about("A source that belongs to the zone."),
        Param::optional(&["interface"], Type::Line).about("An interface that belongs to the zone."),
        Param::optional(&["icmp_block"], Type::Line).about("A type of ICMP message to block."),
        Param::optional(&["icmp_block_inversion"], Type::Bool)
            .about("Block the other types instead."),
        Param::optional(&["masquerade"], Type::Bool).about("Masquerade forwarded traffic."),
        Param::optional(&["forward"], Type::Bool).about("Forward traffic within the zone."),
        Param::optional(&["target"], Type::Choice(&["default", "ACCEPT", "DROP", "%%REJECT%%"]))
            .about("What happens to other traffic. It requires `permanent`."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("0")
            .about("Seconds after which a runtime setting is dropped."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

const WITH_VALUE: [&str; 8] = [
    "service",
    "port",
    "protocol",
    "port_forward",
    "rich_rule",
    "source",
    "interface",
    "icmp_block",
];
const SWITCHES: [&str; 3] = ["icmp_block_inversion", "masquerade", "forward"];

/// The kinds of item that take a timeout.
const CAN_EXPIRE: [&str; 7] =
    ["service", "port", "protocol", "forward-port", "rich-rule", "icmp-block", "masquerade"];
/// The kinds of item whose addition cannot cut a connection.
const ONLY_ALLOW: [&str; 5] = ["service", "port", "protocol", "masquerade", "forward"];

/// Defines `runtime` and `permanent`, which take the options of `firewall-cmd`. In the offline
/// program, `--remove-service` is an older option that takes no zone.
const COMMANDS: &str = r#"runtime() { firewall-cmd "$@"; }
permanent() {
    if firewall-cmd --state >/dev/null 2>&1; then firewall-cmd --permanent "$@"; return; fi
    for word do shift
        case $word in --remove-service=*) word=--remove-service-from-zone=${word#*=};; esac
        set -- "$@" "$word"
    done
    firewall-offline-cmd "$@"
}
"#;

enum Goal {
    /// `kind` is what follows `--add-`.
    Item {
        kind: String,
        value: Option<String>,
        is_on: bool,
    },
    Target(String),
    Zone {
        exists: bool,
    },
}

struct Firewalld {
    goal: Goal,
    zone: Option<String>,
    is_permanent: bool,
    is_immediate: bool,
    may_be_stopped: bool,
    timeout: u32,
}

fn forward_port(args: &Args<'_>, value: &Value) -> Result<String, InputError> {
    let map = match value.as_array().map(Vec::as_slice) {
        Some([map]) => map,
        _ => value,
    };
    let field = |name| map.get(name).map(|value| format!("{name}={}", jinja::to_text(value)));
    let needed: Option<Vec<_>> = ["port", "proto", "toport"].into_iter().map(field).collect();
    let error = || {
        args.error(
            "port_forward",
            "`port_forward` must have one map, with `port`, `proto` and `toport`",
        )
    };
    Ok(needed.ok_or_else(error)?.into_iter().chain(field("toaddr")).collect::<Vec<_>>().join(":"))
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&[&WITH_VALUE[..], &SWITCHES, &["target"]].concat())?;
    let state = args.need("state", Args::text)?;
    let (is_on, is_for_zone) =
        (matches!(state, "enabled" | "present"), matches!(state, "present" | "absent"));
    let item =
        WITH_VALUE.into_iter().chain(SWITCHES).find_map(|name| Some((name, args.value(name)?)));
    let goal = match (item, args.text("target")) {
        (None, Some(target)) => Goal::Target(if is_on { target } else { "default" }.into()),
        (None, None) if is_for_zone => {
            args.need("zone", Args::text)?;
            Goal::Zone { exists: is_on }
        }
        (None, None) => {
            return Err(args.error("state", "this task names nothing to enable or disable").into());
        }
        (Some(_), _) if is_for_zone => {
            let error =
                args.error("state", format!("`{state}` is only for a zone or its `target`"));
            return Err(error.hint("use `enabled` or `disabled`").into());
        }
        (Some(("port_forward", value)), _) => Goal::Item {
            kind: "forward-port".into(),
            value: Some(forward_port(args, value)?),
            is_on,
        },
        (Some(("port", Value::String(port))), _) if !port.contains('/') => {
            return Err(args.error("port", "`port` must name its protocol, as in 443/tcp").into());
        }
        (Some((name, value)), _) => Goal::Item {
            kind: name.replace('_', "-"),
            value: value.as_str().map(|text| text.trim().replace('\n', " ")),
            is_on: is_on == value.as_bool().unwrap_or(true),
        },
    };
    let [is_permanent, is_immediate, may_be_stopped] =
        ["permanent", "immediate", "offline"].map(|name| args.flag(name) == Some(true));
    if may_be_stopped && !is_permanent {
        return Err(args.error("offline", "`offline` requires `permanent: true`").into());
    }
    if !matches!(goal, Goal::Item { .. }) && (!is_permanent || is_immediate) {
        let error = args.error("state", "a zone and its target are only in the permanent settings");
        return Err(error
            .hint("set `permanent: true` without `immediate`, and reload firewalld")
            .into());
    }
    Work::on_host(Firewalld {
        goal,
        zone: args.string("zone").filter(|zone| !zone.is_empty()),
        is_permanent,
        is_immediate: is_immediate || !is_permanent,
        may_be_stopped,
        timeout: args.number("timeout")?.unwrap_or(0),
    })
}

impl Firewalld {
    /// Returns the options that bring the setting to a value which its query can print.
    fn options(&self, value: &str) -> Vec<String> {
        let zone = self.zone.iter().map(|zone| format!("--zone={zone}"));
        match &self.goal {
            Goal::Target(_) => zone.chain([format!("--set-target={value}")]).collect(),
            Goal::Zone { .. } => {
                let verb = if value == "yes" { "new" } else { "delete" };
                self.zone.iter().map(|zone| format!("--{verb}-zone={zone}")).collect()
            }
            Goal::Item { kind, value: item, .. } => {
                let verb = match value {
                    // An interface belongs to one zone, so it is moved.
                    "yes" if kind == "interface" => "change",
                    "yes" => "add",
                    "no" => "remove",
                    _ => "query",
                };
                let item = item.as_ref().map(|item| format!("={item}")).unwrap_or_default();
                zone.chain([format!("--{verb}-{kind}{item}")]).collect()
            }
        }
    }

    fn query(&self, store: &str) -> Script {
        let zone = self.zone.as_deref().unwrap_or_default();
        let ask = match &self.goal {
            Goal::Item { .. } => sh! {
                "said=$(", store, " ", Script::words(self.options("")), ")\n",
                // A note about the default zone may come first.
            "case ${said##*[!a-z]} in yes|no) echo \"${said##*[!a-z]}\";; *) printf '%s\\n' \"$said\" >&2; ",
                "exit 1;; esac",
            },
            Goal::Target(_) => {
                let zone = self.zone.iter().map(|zone| format!("--zone={zone}"));
                sh!(store, " ", Script::words(zone), " --get-target")
            }
            Goal::Zone { .. } => sh! {
                "said=$(", store, " --get-zones) || exit\ncase \" $said \" in *\" \"", zone,
                "\" \"*) echo yes;; *) echo no;; esac",
            },
        };
        needing("firewall-cmd", sh!(Script::from_code(COMMANDS), ask))
    }

    fn decide_in(&self, host: &View<'_>, store: &str) -> Result<Decision, Halt> {
        let after = match &self.goal {
            Goal::Target(target) => target.as_str(),
            Goal::Item { is_on: true, .. } | Goal::Zone { exists: true } => "yes",
            _ => "no",
        };
        let before = match host.ask_program("firewall-cmd", self.query(store)) {
            // An earlier step may start firewalld, or add the zone or the service.
            Err(Halt::Fail(_)) if host.may_gain_files() => None,
            before => before?,
        };
        let before = before.map(|text| text.trim().replace("%%", ""));
        if before.as_ref().is_some_and(|before| *before == after.replace("%%", "")) {
            return Ok(Decision::default());
        }
        let is_one_of = |kinds: &[&str]| match &self.goal {
            Goal::Item { kind, .. } => kinds.contains(&kind.as_str()),
            Goal::Target(_) | Goal::Zone { .. } => false,
        };
        let is_runtime = store == "runtime";
        let command = |options: &[String]| {
            sh!(Script::from_code(COMMANDS), store, " ", Script::words(options))
        };
        let mut options = self.options(after);
        let expires = is_runtime && self.timeout > 0 && after == "yes" && is_one_of(&CAN_EXPIRE);
        options.extend(expires.then(|| format!("--timeout={}", self.timeout)));
        let flag = if is_runtime { "" } else { " --permanent" };
        let what = format!("firewall-cmd{flag} {}", options.join(" "));
        let mut action = ProgramAction::new(&what, command(&options), Footprint::Service)
            .with_concern(Concern::Firewall);
        let opposite = if after == "yes" { "no" } else { "yes" };
        let only_allows = after == "yes" && is_one_of(&ONLY_ALLOW);
        if is_runtime && !only_allows {
            action = action.guarded(Script::default(), command(&self.options(opposite)));
        }
        // A deleted zone's settings are gone.
        let reversal =
            before.filter(|_| !matches!(self.goal, Goal::Zone { exists: false })).map(|before| {
                Reversal {
                    query: sh!("{\n", self.query(store), "\n} | tr -d %"),
                    restore: command(&self.options(&before.replace("REJECT", "%%REJECT%%"))),
                    before,
                    after: after.replace("%%", ""),
                }
            });
        let subject = match &self.goal {
            Goal::Item { .. } => self.options("yes").join(" "),
            Goal::Target(_) => self.options("").join(" "),
            Goal::Zone { .. } => format!("--zone={}", self.zone.as_deref().unwrap_or_default()),
        };
        let action = action.changing(format!("firewalld's {store} `{subject}`"), reversal);
        let mut decision = Decision::change(what, vec![action.into()]);
        decision.leave_output(self.query(store), after.into());
        Ok(decision)
    }
}

impl Resource for Firewalld {
    /// The runtime comes first, so that a change that locks enlist out is never saved.
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let saved = self.is_permanent.then(|| self.decide_in(host, "permanent"));
        let is_running =
            |host: &View<'_>| Ok::<_, Halt>(host.query(sh!("firewall-cmd --state"))?.succeeded());
        let live = match self.is_immediate {
            true if is_running(host)? || host.may_gain_files() => {
                Some(self.decide_in(host, "runtime"))
            }
            true if !self.may_be_stopped => {
                return Err(Halt::Fail(
                    "firewalld is not running; start it, or set `permanent` and `offline`".into(),
                ));
            }
            _ => None,
        };
        let parts = Halt::all(live.into_iter().chain(saved))?;
        Ok(parts.into_iter().fold(Decision::unchanged("firewalld is up to date"), Decision::and))
    }

    /// Each query starts Python, and any earlier change would discard the answer.
    fn looks_ahead(&self) -> bool {
        false
    }
}

//! `ufw` manages that firewall through its own command.

use super::ufw_rule::{Rule, saved_rules_query};
use crate::host::program::{ProgramAction, Reversal, needing};
use crate::host::{Concern, Footprint, Halt, View};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

const PROTOCOLS: &[&str] = &["any", "tcp", "udp", "ah", "esp", "gre", "igmp", "ipv6", "vrrp"];
const ORIGINS: &[&str] = &["zero", "first-ipv4", "last-ipv4", "first-ipv6", "last-ipv6"];

pub const UFW: Module = Module {
    names: &["ufw"],
    about: "Manage ufw's state, policies and rules",
    params: &[
        Param::optional(&["state"], Type::Choice(&["enabled", "disabled", "reloaded", "reset"]))
            .about("`reset` disables ufw and deletes its rules."),
        Param::optional(&["default", "policy"], Type::Choice(&["allow", "deny", "reject"]))
            .about("The policy for `direction`."),
        Param::optional(&["logging"], Type::Line)
            .about("`off`, `on`, `low`, `medium`, `high` or `full`."),
        Param::optional(
            &["direction"],
            Type::Choice(&["in", "out", "incoming", "outgoing", "routed"]),
        )
        .about("`in` or `out` for a rule, and one of the others for a policy."),
        Param::optional(&["rule"], Type::Choice(&["allow", "deny", "limit", "reject"]))
            .about("What a rule does."),
        Param::optional(&["delete"], Type::Bool).by_default("`false`").about("Delete the rule."),
        Param::optional(&["route"], Type::Bool)
            .by_default("`false`")
            .about("The rule is for forwarded packets."),
        Param::optional(&["from_ip", "from", "src"], Type::Line)
            .by_default("`any`")
            .about("The source."),
        Param::optional(&["from_port"], Type::Line).about("The source port."),
        Param::optional(&["to_ip", "dest", "to"], Type::Line)
            .by_default("`any`")
            .about("The destination."),
        Param::optional(&["to_port", "port"], Type::Line)
            .about("The port, a list, or `FIRST:LAST`."),
        Param::optional(&["proto", "protocol"], Type::Choice(PROTOCOLS)).about("The protocol."),
        Param::optional(&["name", "app"], Type::Line).about("A profile in `applications.d`."),
        Param::optional(&["interface", "if"], Type::Line).about("The interface for `direction`."),
        Param::optional(&["interface_in", "if_in"], Type::Line).about("The incoming interface."),
        Param::optional(&["interface_out", "if_out"], Type::Line).about("The outgoing interface."),
        Param::optional(&["log"], Type::Bool).by_default("`false`").about("Log new connections."),
        Param::optional(&["comment"], Type::Line).about("The rule's comment."),
        Param::optional(&["insert"], Type::Int)
            .by_default("the end")
            .about("A new rule's position."),
        Param::optional(&["insert_relative_to"], Type::Choice(ORIGINS))
            .by_default("`zero`")
            .about("The rule that `insert` counts from."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct Ufw {
    state: Option<String>,
    /// A direction, and its policy.
    policy: Option<(String, String)>,
    logging: Option<String>,
    rule: Option<Rule>,
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["name", "proto"])?;
    if args.text("state") == Some("reset") {
        args.at_most_one(&["state", "rule"])?;
    }
    let logging = match args.text("logging").map(str::to_lowercase).as_deref() {
        None => None,
        // YAML reads a bare `on` or `off` as a boolean.
        Some("on" | "true") => Some("on".to_owned()),
        Some("off" | "false") => Some("off".to_owned()),
        Some(level @ ("low" | "medium" | "high" | "full")) => Some(level.to_owned()),
        Some(other) => {
            let error = args.error("logging", format!("`{other}` is not a valid level of logging"));
            return Err(error.hint("use off, on, low, medium, high or full").into());
        }
    };
    let direction = args.text("direction").unwrap_or("incoming");
    if args.value("default").is_some() && matches!(direction, "in" | "out") {
        let message = "the `direction` of a policy must be `incoming`, `outgoing` or `routed`";
        return Err(args.error("direction", message).into());
    }
    let policy = args.string("default").map(|policy| (direction.to_owned(), policy));
    let (state, rule) = (args.string("state"), Rule::from_args(args)?);
    if state.is_none() && policy.is_none() && logging.is_none() && rule.is_none() {
        let error = args.error("state", "this task has nothing to do");
        return Err(error.hint("set `state`, `default`, `logging` or `rule`").into());
    }
    Work::on_host(Ufw { state, policy, logging, rule })
}

/// One of ufw's settings, with the query that prints it and the command that sets it.
struct Setting<'a> {
    subject: String,
    query: Script,
    /// Its value in a new installation.
    default: &'static str,
    command: &'a dyn Fn(&str) -> Script,
}

impl Setting<'_> {
    fn read(&self, host: &View<'_>) -> Result<String, Halt> {
        let value = host.ask_program("ufw", needing("ufw", self.query.clone()))?;
        Ok(value.map_or(self.default.into(), |value| value.trim().to_owned()))
    }

    fn set(&self, host: &View<'_>, after: &str, may_cut_ssh: bool) -> Result<Decision, Halt> {
        let before = self.read(host)?;
        if before == after {
            return Ok(Decision::default());
        }
        let (command, restore) = ((self.command)(after), (self.command)(&before));
        let mut action = ProgramAction::new(command.as_str(), command.clone(), Footprint::Service)
            .with_concern(Concern::Firewall);
        if may_cut_ssh {
            action = action.guarded(Script::default(), restore.clone());
        }
        let diff = Diff::value(&self.subject, &before, after);
        let reversal = Reversal { query: self.query.clone(), before, after: after.into(), restore };
        let action = action.changing(&self.subject, Some(reversal));
        let mut decision = Decision::change(command.as_str(), vec![action.into()]);
        decision.leave_output(needing("ufw", self.query.clone()), after.into());
        Ok(decision.diff(diff))
    }
}

fn state(host: &View<'_>, wanted: &str) -> Result<Decision, Halt> {
    let setting = Setting {
        subject: "ufw's state".into(),
        query: sh!(
            "said=$(ufw status) || exit\n",
            "case $said in *': active'*) echo enabled;; *) echo disabled;; esac"
        ),
        default: "disabled",
        command: &|state| Script::words(["ufw", "--force", state.trim_end_matches('d')]),
    };
    if matches!(wanted, "enabled" | "disabled") {
        return setting.set(host, wanted, wanted == "enabled");
    }
    setting.read(host)?;
    let command = Script::words(["ufw", "--force", wanted.trim_end_matches("ed")]);
    let mut action = ProgramAction::new(command.as_str(), command.clone(), Footprint::Service)
        .with_concern(Concern::Firewall);
    let mut decision = Decision::change(command.as_str(), Vec::new());
    if wanted == "reset" {
        action = action.changing("the reset of ufw's rules", None);
        decision.leave_output(needing("ufw", setting.query.clone()), "disabled".into());
        decision.leave_output(saved_rules_query(), String::new());
    }
    decision.actions.push(action.into());
    Ok(decision)
}

fn policy(host: &View<'_>, direction: &str, wanted: &str) -> Result<Decision, Halt> {
    let (chain, default) = match direction {
        "incoming" => ("INPUT", "deny"),
        "outgoing" => ("OUTPUT", "allow"),
        _ => ("FORWARD", "deny"),
    };
    let setting = Setting {
        subject: format!("ufw's policy for {direction} traffic"),
        query: sh! {
            "case $(grep ^DEFAULT_", chain, "_POLICY= /etc/default/ufw) in ",
            "*ACCEPT*) echo allow;; *REJECT*) echo reject;; *) echo deny;; esac",
        },
        default,
        command: &|policy| Script::words(["ufw", "default", policy, direction]),
    };
    setting.set(host, wanted, wanted != "allow" && direction != "routed")
}

fn logging(host: &View<'_>, wanted: &str) -> Result<Decision, Halt> {
    let setting = Setting {
        subject: "ufw's logging".into(),
        query: sh!("sed -n 's/^LOGLEVEL=//p' /etc/ufw/ufw.conf | tr -d '\"'"),
        default: "low",
        command: &|level| Script::words(["ufw", "logging", level]),
    };
    match wanted {
        "on" if setting.read(host)? != "off" => Ok(Decision::default()),
        "on" => setting.set(host, "low", false),
        _ => setting.set(host, wanted, false),
    }
}

impl Resource for Ufw {
    /// The firewall is enabled last, so that a task's own rule can keep SSH open.
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let state = |is_last: bool| {
            let wanted = self.state.as_ref().filter(|state| (*state == "enabled") == is_last);
            wanted.map(|wanted| state(host, wanted))
        };
        let parts = [
            state(false),
            self.rule.as_ref().map(|rule| rule.decide(host)),
            self.policy.as_ref().map(|(direction, wanted)| policy(host, direction, wanted)),
            self.logging.as_ref().map(|wanted| logging(host, wanted)),
            state(true),
        ];
        let parts = Halt::all(parts.into_iter().flatten())?;
        Ok(parts.into_iter().fold(Decision::unchanged("ufw is up to date"), Decision::and))
    }

    /// Each query starts Python, and any earlier change would discard the answer.
    fn looks_ahead(&self) -> bool {
        false
    }
}

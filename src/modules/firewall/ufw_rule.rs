//! A rule of `ufw`: its command, and whether that would change anything.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::host::program::{ProgramAction, Reversal, needing};
use crate::host::{Concern, Footprint, Halt, View};
use crate::modules::{Args, Decision};
use crate::remote::Script;
use crate::sh;
use crate::source::InputError;

pub struct Rule {
    /// The command from the rule's action on.
    words: Vec<String>,
    is_route: bool,
    is_deletion: bool,
    /// A position, and what it counts from.
    insert: Option<(i64, String)>,
    /// It is `None` if the rule names no address, and so has a copy for each family.
    is_ipv6: Option<bool>,
}

/// ufw keeps each rule as a comment in its files, and a dry run prints the files that it would write.
fn saved_rules(text: &str) -> BTreeSet<&str> {
    text.lines().filter(|line| line.starts_with("### tuple ###")).map(str::trim).collect()
}

pub fn saved_rules_query() -> Script {
    sh!("cat /etc/ufw/user.rules /etc/ufw/user6.rules")
}

/// What a plan predicts of a dry run once it has planned that very change.
const PLANNED: &str = "Skipping\n";

fn is_ipv6(saved_rule: &str) -> bool {
    saved_rule.split(' ').nth(6).is_some_and(|address| address.contains(':'))
}

impl Rule {
    pub fn from_args(args: &Args<'_>) -> Result<Option<Self>, InputError> {
        let text = |name| args.text(name).filter(|text| !text.is_empty());
        let Some(action) = text("rule") else { return Ok(None) };
        let is_route = args.flag("route") == Some(true);
        if !matches!(text("direction"), None | Some("in" | "out")) {
            return Err(args.error("direction", "the `direction` of a rule must be `in` or `out`"));
        }
        if text("interface").is_some() {
            args.need("direction", Args::text)?;
        }
        for name in
            ["interface_in", "interface_out"].into_iter().filter(|name| text(name).is_some())
        {
            args.at_most_one(&["direction", name])?;
        }
        if !is_route && text("interface_in").and(text("interface_out")).is_some() {
            return Err(
                args.error("interface_out", "only a rule with `route` can name two interfaces")
            );
        }
        let mut words: Vec<&str> = [action].into_iter().chain(text("direction")).collect();
        let options = |names: &[(&'static str, &'static str)]| {
            let given = names.iter().filter_map(|(name, keywords)| Some((*keywords, text(name)?)));
            given
                .flat_map(|(keywords, value)| keywords.split(' ').chain([value]))
                .collect::<Vec<_>>()
        };
        words.extend(options(&[
            ("interface", "on"),
            ("interface_in", "in on"),
            ("interface_out", "out on"),
        ]));
        words.extend((args.flag("log") == Some(true)).then_some("log"));
        let [from, to] = ["from_ip", "to_ip"].map(|name| text(name).unwrap_or("any"));
        words.extend(
            ["from", from].into_iter().chain(options(&[("from_port", "port")])).chain(["to", to]),
        );
        words.extend(options(&[
            ("to_port", "port"),
            ("proto", "proto"),
            ("name", "app"),
            ("comment", "comment"),
        ]));
        let mut family = None;
        for (name, address) in
            [("from_ip", from), ("to_ip", to)].into_iter().filter(|it| it.1 != "any")
        {
            let parsed = address.split('/').next().and_then(|it| it.parse::<IpAddr>().ok());
            let invalid =
                || args.error(name, format!("`{address}` is not a valid address or subnet"));
            family = Some(parsed.ok_or_else(invalid)?.is_ipv6());
        }
        let origin = text("insert_relative_to").unwrap_or("zero").to_owned();
        Ok(Some(Self {
            words: words.into_iter().map(str::to_owned).collect(),
            is_route,
            is_deletion: args.flag("delete") == Some(true),
            insert: args.number::<i32>("insert")?.map(|position| (position.into(), origin)),
            is_ipv6: family,
        }))
    }

    /// `verb` goes before the rule, as `delete` does.
    fn command(&self, is_dry: bool, verb: &[&str]) -> Script {
        let start = ["ufw"]
            .into_iter()
            .chain(is_dry.then_some("--dry-run"))
            .chain(self.is_route.then_some("route"));
        Script::words(
            start.chain(verb.iter().copied()).chain(self.words.iter().map(String::as_str)),
        )
    }

    /// ufw numbers the IPv4 rules first. It refuses a position behind the last rule.
    fn position(&self, saved: &BTreeSet<&str>) -> Option<i64> {
        let (offset, origin) = self.insert.as_ref().filter(|_| !self.is_deletion)?;
        let count = |of_ipv6| {
            i64::try_from(saved.iter().filter(|it| is_ipv6(it) == of_ipv6).count()).unwrap_or(0)
        };
        let (ipv4, ipv6) = (count(false), count(true));
        let start = match origin.as_str() {
            "first-ipv4" => 1,
            "last-ipv4" => ipv4.max(1),
            "first-ipv6" => ipv4 + 1,
            "last-ipv6" => ipv4 + ipv6.max(1),
            _ => 0,
        };
        Some(start + offset).filter(|position| *position <= ipv4 + ipv6)
    }

    pub fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let verb: &[&str] = if self.is_deletion { &["delete"] } else { &[] };
        let trial = needing("ufw", self.command(true, verb));
        let saved = host.query(saved_rules_query());
        let (output, saved) = (host.ask_program("ufw", trial.clone())?, saved?.text());
        let (old, new) = (saved_rules(&saved), saved_rules(output.as_deref().unwrap_or_default()));
        let is_skipped =
            output.as_ref().is_some_and(|it| it.lines().all(|line| line.starts_with("Skipping")));
        // Only the families whose rules ufw would write are in the output.
        let is_written = |rule: &str| match self.is_deletion {
            true => self.is_ipv6.is_none_or(|family| family == is_ipv6(rule)),
            false => new.iter().any(|it| is_ipv6(it) == is_ipv6(rule)),
        };
        let loses_a_rule = old.difference(&new).any(|rule| is_written(rule));
        let is_change = match self.is_deletion {
            true => !is_skipped && loses_a_rule,
            false if output.as_deref() == Some(PLANNED) => false,
            // After a planned reset, the dry run still sees the rules that will be gone.
            false => old.is_empty() || !new.is_subset(&old),
        };
        if !is_change {
            return Ok(Decision::default());
        }
        let position = self.position(&old).map(|position| position.to_string());
        let verb = position.as_ref().map_or(verb.to_vec(), |position| vec!["insert", position]);
        let (command, rule) = (self.command(false, &verb), self.command(false, &[]));
        let mut action = ProgramAction::new(command.as_str(), command.clone(), Footprint::Service)
            .with_concern(Concern::Firewall);
        if self.is_deletion || self.words.first().is_some_and(|action| action != "allow") {
            action = action.guarded(
                sh!("ipv4=$(cat /etc/ufw/user.rules); ipv6=$(cat /etc/ufw/user6.rules)"),
                sh!(
                    "printf '%s\\n' \"$ipv4\" >/etc/ufw/user.rules\n",
                    "printf '%s\\n' \"$ipv6\" >/etc/ufw/user6.rules; ufw reload"
                ),
            );
        }
        let [before, after] =
            if self.is_deletion { ["present", "absent"] } else { ["absent", "present"] };
        let reversal = Reversal {
            query: sh!(
                "said=$(",
                self.command(true, &[]),
                ") || exit; case $said in *'### tuple'*) echo absent;; *) echo present;; esac"
            ),
            before: before.into(),
            after: after.into(),
            restore: if self.is_deletion { rule.clone() } else { self.command(false, &["delete"]) },
        };
        // Deleting a rule that took another's place would not bring that one back.
        let reversal = (self.is_deletion || !loses_a_rule).then_some(reversal);
        let action = action.changing(format!("the rule `{}`", rule.as_str()), reversal);
        let mut decision = Decision::change(command.as_str(), vec![action.into()]);
        decision.leave_output(trial, PLANNED.into());
        Ok(decision)
    }
}

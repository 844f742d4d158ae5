//! Changes to a running firewall, one rule at a time, and the guard that undoes a lock-out.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Effect, Footprint};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Tcp { "tcp" } else { "udp" })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    pub fn pick<T>(self, ipv4: T, ipv6: T) -> T {
        if self == Self::Ipv4 { ipv4 } else { ipv6 }
    }

    pub fn iptables(self) -> &'static str {
        self.pick("iptables", "ip6tables")
    }

    /// Prints one table, or nothing if it is not in use. Unlike `iptables -S`, this takes no lock
    /// and loads no kernel module. Counters are zeroed, so that the same rules give the same plan.
    pub fn list_table(self, table: &str) -> Script {
        let program = format!("{}-save", self.iptables());
        let lines = format!(r"/^:/s/\[[0-9:]*\]$/[0:0]/; /^\*{table}$/,/^COMMIT/p");
        sh! {
            "command -v ", program, " >/dev/null || exit 0; rules=$(", program,
            ") || exit; printf '%s\\n' \"$rules\" | sed -n ", lines,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleOp {
    Add,
    Remove,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A change without a chain applies to the whole table.
    Iptables { family: Family, table: String, chain: Option<String>, op: IptablesOp },
    /// `chain` is the family, the table and the chain's name. A new rule goes first.
    Nftables { step: RuleOp, chain: [String; 3], rule: String },
    /// `kind` is what follows `--add-` in the command, such as `port` or `rich-rule`.
    Firewalld {
        step: RuleOp,
        permanent: bool,
        /// Whether `zone` is the name of a policy.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        in_policy: bool,
        zone: String,
        kind: String,
        value: String,
    },
    /// Creates or deletes a policy in the permanent settings.
    FirewalldPolicy { step: RuleOp, name: String },
    /// Brings a new policy into force. It leaves nothing of its own to undo.
    FirewalldReload,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IptablesOp {
    /// Positions count from 1.
    Insert {
        position: usize,
        rule: Vec<String>,
    },
    Append {
        rule: Vec<String>,
    },
    Delete {
        rule: Vec<String>,
    },
    Policy {
        before: String,
        after: String,
    },
    CreateChain,
    DeleteChain,
    Flush,
}

/// Returns the option of `firewall-cmd` that names a policy or a zone.
pub fn firewalld_scope(in_policy: bool) -> &'static str {
    if in_policy { "--policy" } else { "--zone" }
}

/// Defines `xtables PROGRAM ARGUMENT...`. Old versions take no limit with `-w`, hence `timeout`.
pub fn xtables_function(wait_seconds: u32) -> Script {
    const BODY: &str = r#"
xtables() {
    program=$1; shift; status=0
    timeout "$patience" "$program" -w "$@" || status=$?
    case $status in 124|143) echo "another program has held the xtables lock for $patience s" >&2;; esac
    return $status
}
"#;
    sh!("patience=", wait_seconds.to_string(), Script::from_code(BODY))
}

const NFT_REMOVE: &str = r##"nft_remove() {
    listing=$(nft -a list chain "$1" "$2" "$3") || return
    printf '%s\n' "$listing" | while read -r line; do
        case $line in "$4 # handle "*) nft delete rule "$1" "$2" "$3" handle "${line##* }"; exit;; esac
    done
}
"##;

/// Defines `put_back PROGRAM TABLE LISTING [CHAIN]`, which atomically reinserts each missing rule
/// of the listing at its old position.
const PUT_BACK: &str = r#"missing_rules() {
    last= end='
'
    printf '%s\n' "$1" | while read -r verb chain rule; do
        [ "$verb" = -A ] || continue
        [ "$chain" = "$last" ] || position=0
        last=$chain position=$((position + 1))
        case "$end$2$end" in *"$end-A $chain${rule:+ }$rule$end"*) continue;; esac
        printf '%s\n' "-I $chain $position $rule"
    done
}
put_back() {
    for _ in 1 2 3 4 5; do
        now=$(xtables "$1" -t "$2" -S ${4:+"$4"}) &&
            { echo "*$2"; missing_rules "$3" "$now"; echo COMMIT; } | "$1-restore" --noflush && return
        sleep 1
    done
}
"#;

impl Change {
    /// Returns the command as a user would type it.
    pub fn words(&self) -> Vec<String> {
        let owned =
            |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        match self {
            Self::Iptables { family, table, chain, op } => {
                let (flag, rest) = match op {
                    IptablesOp::Insert { position, rule } => {
                        ("-I", [&[position.to_string()], &rule[..]].concat())
                    }
                    IptablesOp::Append { rule } => ("-A", rule.clone()),
                    IptablesOp::Delete { rule } => ("-D", rule.clone()),
                    IptablesOp::Policy { after, .. } => ("-P", vec![after.clone()]),
                    IptablesOp::CreateChain => ("-N", Vec::new()),
                    IptablesOp::DeleteChain => ("-X", Vec::new()),
                    IptablesOp::Flush => ("-F", Vec::new()),
                };
                let start = owned(&[family.iptables(), "-t", table, flag]);
                start.into_iter().chain(chain.clone()).chain(rest).collect()
            }
            Self::Nftables { step, chain: [family, table, chain], rule } => {
                let verb = if *step == RuleOp::Add { "insert" } else { "delete" };
                owned(&["nft", verb, "rule", family, table, chain, rule])
            }
            Self::Firewalld { step, permanent, in_policy, zone, kind, value } => {
                let flag =
                    format!("--{}-{kind}", if *step == RuleOp::Add { "add" } else { "remove" });
                let mut words =
                    owned(&["firewall-cmd", firewalld_scope(*in_policy), zone, &flag, value]);
                words.extend(permanent.then(|| "--permanent".into()));
                words
            }
            Self::FirewalldPolicy { step, name } => {
                let flag = if *step == RuleOp::Add { "--new-policy" } else { "--delete-policy" };
                owned(&["firewall-cmd", flag, name, "--permanent"])
            }
            Self::FirewalldReload => owned(&["firewall-cmd", "--reload"]),
        }
    }

    fn script(&self) -> Script {
        match self {
            Self::Iptables { .. } => sh!("xtables ", Script::words(self.words())),
            Self::Nftables { step: RuleOp::Remove, chain, rule } => {
                sh!("nft_remove ", Script::words(chain), " ", rule)
            }
            _ => Script::words(self.words()),
        }
    }

    /// Returns code to run before the change, and code that undoes it. The undo reverts only the
    /// change itself, since other programs may add rules in the meantime.
    fn undo(&self, number: usize) -> (Script, Script) {
        let (mut inverse, old) = (self.clone(), format!("old{number}"));
        match &mut inverse {
            Self::Iptables { family, table, chain, op } => {
                let (program, chain) = (family.iptables(), Script::words(chain.as_slice()));
                let in_table = sh!("xtables ", program, " -t ", *table);
                match op {
                    IptablesOp::Insert { rule, .. } | IptablesOp::Append { rule } => {
                        // If adding the rule fails, an identical rule that existed before must not
                        // be deleted.
                        let rule = sh!(chain, " ", Script::words(rule));
                        let check = sh!(in_table, " -C ", rule, " 2>/dev/null");
                        let keep = sh!(old, "=; if ", check, "; then ", old, "=yes; fi");
                        return (keep, sh!("[ -n \"$", old, "\" ] || ", in_table, " -D ", rule));
                    }
                    IptablesOp::Delete { .. } | IptablesOp::Flush => {
                        let keep = sh!(old, "=$(", in_table, " -S ", chain, ")");
                        return (
                            keep,
                            sh!("put_back ", program, " ", *table, " \"$", old, "\" ", chain),
                        );
                    }
                    IptablesOp::Policy { before, after } => std::mem::swap(before, after),
                    IptablesOp::CreateChain => *op = IptablesOp::DeleteChain,
                    IptablesOp::DeleteChain => *op = IptablesOp::CreateChain,
                }
            }
            Self::Nftables { step, .. }
            | Self::Firewalld { step, .. }
            | Self::FirewalldPolicy { step, .. } => {
                *step = if *step == RuleOp::Add { RuleOp::Remove } else { RuleOp::Add };
            }
            Self::FirewalldReload => return Default::default(),
        }
        (Script::default(), inverse.script())
    }

    /// Only a change that clearly allows more traffic is safe.
    fn may_cut_ssh(&self) -> bool {
        match self {
            Self::Iptables { table, op, .. } => match op {
                IptablesOp::Insert { rule, .. } | IptablesOp::Append { rule } => {
                    table != "filter" || !rule.windows(2).any(|pair| pair == ["-j", "ACCEPT"])
                }
                IptablesOp::Policy { after, .. } => after != "ACCEPT",
                IptablesOp::CreateChain | IptablesOp::DeleteChain => false,
                IptablesOp::Delete { .. } | IptablesOp::Flush => true,
            },
            Self::Nftables { step, .. } | Self::Firewalld { step, .. } => *step == RuleOp::Remove,
            Self::FirewalldPolicy { .. } | Self::FirewalldReload => false,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    /// Seconds to wait for the xtables lock.
    pub lock: u32,
    /// Seconds after which the host undoes a change that has not been confirmed.
    pub confirmation: u32,
}

#[derive(Debug, Clone)]
pub struct FirewallAction {
    pub changes: Vec<Change>,
    pub timeouts: Timeouts,
}

/// Whoever removes the folder first decides the outcome: either the controller keeps the change, or
/// the host undoes it. The watcher outlives the connection, and holds none of its descriptors. It
/// adds itself to the list of running actions, or a rerun could rely on a change that is about to
/// be undone.
pub(super) const WATCHER: &str = r#"pending=$(mktemp -d /run/enlist-unconfirmed.XXXXXX)
(
    set +e; trap '' HUP PIPE; enlist_enter
    while [ "$seconds" -gt 0 ] && [ -d "$pending" ]; do sleep 1; seconds=$((seconds - 1)); done
    rmdir "$pending" && undo
) </dev/null >/dev/null 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- &
trap '[ $? = 0 ] || { set +e; rmdir "$pending" && undo >/dev/null 2>&1; }' EXIT
"#;

pub(super) fn confirmation(within: std::time::Duration) -> super::Confirmation {
    super::Confirmation { script: sh!("rmdir /run/enlist-unconfirmed.*"), within }
}

impl FirewallAction {
    fn is_guarded(&self) -> bool {
        self.changes.iter().any(Change::may_cut_ssh)
    }
}

impl Effect for FirewallAction {
    fn describe(&self) -> String {
        let command = |change: &Change| Script::words(change.words()).as_str().to_owned();
        self.changes.iter().map(command).collect::<Vec<_>>().join("; ")
    }

    fn script(&self) -> Script {
        let mut script =
            sh!("set -e\n", xtables_function(self.timeouts.lock), Script::from_code(NFT_REMOVE));
        if self.is_guarded() {
            let mut undo = Script::default();
            for (number, change) in self.changes.iter().enumerate().rev() {
                let (keep, put_back) = change.undo(number);
                script.line(keep);
                undo.line(put_back);
            }
            let seconds = self.timeouts.confirmation.to_string();
            script
                .code(PUT_BACK)
                .line(sh!("undo() {\n", undo, "}\nseconds=", seconds))
                .code(WATCHER);
        }
        for change in &self.changes {
            script.line(change.script());
        }
        script
    }

    fn record(&self) -> Option<Record> {
        let lasting = self.changes.iter().filter(|change| **change != Change::FirewalldReload);
        let changes: Vec<_> = lasting.cloned().collect();
        (!changes.is_empty()).then_some(Record::Firewall { changes })
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn confirmation(&self) -> Option<super::Confirmation> {
        let within = std::time::Duration::from_secs(self.timeouts.confirmation.into());
        self.is_guarded().then(|| confirmation(within))
    }
}

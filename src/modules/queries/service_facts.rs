//! `service_facts` lists the services of systemd and of SysV's scripts.

use serde_json::{Map, Value, json};

use crate::host::{Halt, View};
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};
use crate::remote::Script;

pub const SERVICE_FACTS: Module = Module {
    names: &["service_facts"],
    about: "List the services and their states",
    params: &[],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |_| Work::on_host(ServiceFacts),
};

pub(super) const FACT: &str = "services";

/// Prints four lists, with `@` between them: the scripts, the loaded units, the unit files, and the
/// state of each file that is not a template. `systemctl show` refuses a template.
const QUERY: &str = r#"set -f
if command -v chkconfig >/dev/null; then
    chkconfig --list 2>/dev/null | while read -r name _ _ _ third _; do
        case $third in 3:on) status=enabled;; 3:off) status=disabled;; *) continue;; esac
        state=stopped; ! service "$name" status </dev/null >/dev/null 2>&1 || state=running
        echo "$name $state $status"
    done
elif command -v service >/dev/null; then
    service --status-all </dev/null 2>/dev/null |
        sed -n 's/^ *\[ + \] *\(.*\)/\1 running/p; s/^ *\[ - \] *\(.*\)/\1 stopped/p'
fi
[ -d /run/systemd/system ] || exit 0
list() { systemctl "$1" --no-pager --no-legend --plain --full --all --type service; }
echo @; list list-units || exit
files=$(list list-unit-files) || exit
printf '@\n%s\n@\n' "$files"
systemctl show -p ActiveState -- $(printf '%s\n' "$files" | sed '/@\.service/d; s/ .*//') || :"#;

const BROKEN: [&str; 3] = ["not-found", "masked", "failed"];

struct ServiceFacts;

fn unit(name: &str, state: &str, status: &str) -> Value {
    json!({ "name": name, "state": state, "status": status, "source": "systemd" })
}

fn parse(text: &str) -> Map<String, Value> {
    let lines: Vec<Vec<&str>> = text.lines().map(|it| it.split_whitespace().collect()).collect();
    let mut lists = lines.split(|words| words[..] == ["@"]);
    let [scripts, units, files, states] = [(); 4].map(|()| lists.next().unwrap_or_default());
    let mut services = Map::new();
    for words in scripts {
        let [name, state, status @ ..] = &words[..] else { continue };
        let mut service = json!({ "name": name, "state": state, "source": "sysv" });
        if let [status] = status {
            service["status"] = json!(status);
        }
        services.insert((*name).to_owned(), service);
    }
    for words in units {
        // Old versions put a mark before a unit that has failed.
        let start = words.iter().position(|word| word.ends_with(".service")).unwrap_or(0);
        let [name, load, active, sub, ..] = words[start..] else { continue };
        let status = [load, active].into_iter().find(|it| BROKEN.contains(it)).unwrap_or(active);
        let state = if sub == "running" { "running" } else { "stopped" };
        services.insert(name.to_owned(), unit(name, state, status));
    }
    let mut states = states.iter().filter_map(|words| words.first()?.strip_prefix("ActiveState="));
    for words in files {
        let [name, status, ..] = words[..] else { continue };
        let state = if name.contains("@.service") { None } else { states.next() };
        let service = (services.entry(name))
            .or_insert_with(|| unit(name, state.unwrap_or("unknown"), status));
        if BROKEN.iter().all(|broken| service["status"] != *broken) {
            service["status"] = json!(status);
        }
    }
    services
}

impl Resource for ServiceFacts {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let text = host.ask_program("systemctl", Script::from_code(QUERY))?.unwrap_or_default();
        Ok(Decision::unchanged("listed the services").fact(FACT, parse(&text)))
    }

    /// The query is slow, and any earlier change would discard the answer.
    fn looks_ahead(&self) -> bool {
        false
    }

    fn reads_live_state(&self) -> bool {
        true
    }
}

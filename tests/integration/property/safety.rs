//! Random plays on hosts that other programs write to, and that hold secrets: nothing is lost, and
//! nothing is shown.
//!
//! Another program edits the files between the plan and its apply, in the middle of a run, and
//! before `clear`. In the run it is started by a task's `validate`, of which enlist knows no effect.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::outsider::{self, Mark};
use super::paths::{CASES, Dice, Rng};
use super::planted::{self, Planted, side};
use super::playbook::Play;
use super::promises::{actions, is_within, list, text};
use super::state::{self, Snapshot};
use super::{CASES_IN_A_ROUND, HOSTS, PLAYS, lab, setting};
use crate::support::{Lab, Ran};

const EDITORS: [&str; 4] = ["lineinfile", "blockinfile", "replace", "ini_file"];
/// The site's own files, among those of the kubelet.
const FOREIGN: [&str; 3] = [
    "/etc/kubernetes/manifests/site.yaml",
    "/etc/kubernetes/pki/site.crt",
    "/var/lib/kubelet/postgres/base",
];

#[derive(Debug, Default)]
struct Tally {
    cases: usize,
    /// An edit after the plan met a file that the plan writes, and the apply was refused.
    plans_refused: usize,
    /// A line from the middle of the run is in a file that a task edited afterwards.
    edits_merged: usize,
    lines_kept_by_clear: usize,
    paths_deleted_by_clear: usize,
    outputs_searched: usize,
}

struct Round<'a> {
    lab: &'a Lab,
    dice: Rng,
    tally: &'a mut Tally,
    /// `--show-private-diffs` is never given, so no output may have any of these.
    secrets: Vec<&'static str>,
}

type Verdict<T = ()> = Result<T, String>;

impl Round<'_> {
    fn run(&mut self, outside: &Path) -> Verdict {
        self.set_up(outside);
        let plan = self.enlist("plan site.yml --out site.plan", &[0, 1])?;
        self.search("the saved plan", &self.lab.read("site.plan"))?;
        self.search_views("site.plan")?;
        let applied = match self.edit_after(&plan)? {
            Some(applied) => applied,
            None if self.dice.percent(25) => {
                self.enlist("plan site.yml --out site.plan", &[0, 1])?;
                self.enlist("apply --plan site.plan --yes", &[0, 1])?
            }
            None => self.enlist("apply site.yml --yes", &[0, 1])?,
        };
        self.search_views("")?;
        for host in HOSTS {
            self.edits_survive_the_run(host, &applied)?;
            self.host_keeps_secrets(host, &applied)?;
        }
        // A random task may have opened a file with a variable's secret, which `clear` never reads.
        self.secrets
            .retain(|it| ![planted::IN_A_VARIABLE, planted::ON_THE_CONTROLLER].contains(it));
        self.clear()?;
        self.tally.cases += CASES_IN_A_ROUND;
        Ok(())
    }

    fn set_up(&mut self, outside: &Path) {
        let (dice, lab) = (&mut self.dice, self.lab);
        let planted: [Planted; PLAYS] =
            std::array::from_fn(|it| planted::random(dice, it, outside));
        let play = |(number, planted): (usize, &Planted)| {
            let validate = format!("/bin/bash /run/during-{number} %s");
            let dest = format!("{}/trigger", side(number));
            let trigger = json!({ "copy": { "content": "x", "dest": dest, "validate": validate } });
            let tasks = planted.tasks.iter().cloned().chain([trigger]);
            Play::random(dice, number, tasks.collect()).yaml
        };
        lab.write("site.yml", planted.iter().enumerate().map(play).collect::<String>());
        let variables = planted.iter().flat_map(|it| it.variables.clone());
        lab.write("group_vars/all.json", Value::from_iter(variables).to_string());
        let _ = std::fs::remove_dir_all(lab.path(".local"));
        for host in HOSTS {
            let mut scripts = vec![outsider::forget()];
            for (number, planted) in planted.iter().enumerate() {
                let during = outsider::edits(dice, number, "during");
                scripts.push(state::random(dice, number) + &planted.script);
                scripts.push(format!("cat >/run/during-{number} <<'END'\n{during}END\n"));
            }
            Snapshot::after_setting(lab, host, &scripts);
        }
    }

    fn edit(&mut self, host: &str, moment: &str) -> Vec<Mark> {
        let edits = (0..PLAYS).map(|play| outsider::edits(&mut self.dice, play, moment));
        self.lab.on(host, &edits.collect::<String>());
        outsider::written(self.lab, host, moment)
    }

    /// Edits the hosts, and applies the plan. Gives the apply's report, unless it was refused.
    fn edit_after(&mut self, plan: &Value) -> Verdict<Option<Value>> {
        let marks = HOSTS.map(|host| self.edit(host, "planned"));
        let before = HOSTS.map(|host| self.lab.changes(host));
        let applied = self.enlist("apply --plan site.plan --yes", &[0, 1, 2])?;
        let stale = list(&applied["stale"]["tasks"]);
        if !stale.is_empty() && HOSTS.map(|host| self.lab.changes(host)) != before {
            return Err("a stale plan changed something".into());
        }
        for (host, marks) in HOSTS.iter().zip(&marks) {
            let is_refused = stale.iter().any(|task| list(&task["hosts"]).contains(&json!(host)));
            let is_written = |mark: &&Mark| {
                let first = deeds(plan, host).find(|deed| is_within(&mark.path, deed.path()));
                first.is_some_and(|it| it.writes() && it.path() == mark.path && it.is_definite)
            };
            let written: Vec<&Mark> = marks.iter().filter(is_written).collect();
            if let (Some(mark), false) = (written.first(), is_refused) {
                return Err(format!("on {host}, the plan writes {mark:?} and was not refused"));
            }
            let plays: BTreeSet<_> = written.iter().map(|mark| mark.play()).collect();
            self.tally.plans_refused += plays.len();
        }
        Ok(Some(applied).filter(|it| it["stale"].is_null()))
    }

    /// A line may go only with its whole file, by a task that is told to replace or remove that.
    fn edits_survive_the_run(&mut self, host: &str, applied: &Value) -> Verdict {
        let surviving = outsider::surviving(self.lab, host);
        for mark in outsider::written(self.lab, host, "") {
            let trigger = mark.line.strip_prefix("theirs-during-").map(|rest| {
                format!("{}/trigger", side(rest[..1].parse().expect("the number of a play")))
            });
            let later = deeds(applied, host)
                .skip_while(|deed| trigger.as_ref().is_some_and(|trigger| deed.path() != trigger));
            let on_it = |deed: &Deed| deed.module == "shell" || is_within(&mark.path, deed.path());
            let later: Vec<Deed> = later.filter(on_it).collect();
            if surviving.contains(&mark) {
                let is_merged = trigger.is_some() && later.iter().any(Deed::writes);
                self.tally.edits_merged += usize::from(is_merged);
            } else if !later.iter().any(Deed::discards_content) {
                return Err(format!("on {host}, the run lost {mark:?}"));
            }
        }
        Ok(())
    }

    fn host_keeps_secrets(&self, host: &str, applied: &Value) -> Verdict {
        let open =
            format!(r"/usr/bin/find {CASES}/*/side \( -name made -o -name copied \) -perm /044");
        let copies = format!("grep -rl {} /var/lib/enlist || :", planted::DELETED);
        match self.lab.on(host, &format!("{open}; {copies}")) {
            found if found.is_empty() => Ok(()),
            found => Err(format!("on {host}, a secret is left open in {found}\n{applied}")),
        }
    }

    fn clear(&mut self) -> Verdict {
        let clear = format!("clear {}", HOSTS.join(" "));
        let before = HOSTS.map(|host| {
            self.edit(host, "applied");
            let plant = |path| {
                let program = outsider::PROGRAM_PATH;
                format!("mkdir -p \"$(dirname {path})\"; {program} {path} theirs-site\n")
            };
            self.lab.on(host, &FOREIGN.map(plant).concat());
            (Snapshot::take(self.lab, host), outsider::surviving(self.lab, host))
        });
        // None of this is the scale-up's.
        self.enlist(&format!("{clear} --yes"), &[0])?;
        for (host, (snapshot, _)) in HOSTS.iter().zip(&before) {
            if Snapshot::take(self.lab, host).entries != snapshot.entries {
                return Err(format!("on {host}, `clear` without `--all` undid a user's playbook"));
            }
        }
        let plan = self.enlist(&format!("{clear} --all --out clear.plan"), &[0])?;
        self.search("the plan of `clear`", &self.lab.read("clear.plan"))?;
        match self.dice.bool() {
            true => self.enlist("apply --plan clear.plan --yes", &[0])?,
            false => self.enlist(&format!("{clear} --all --yes"), &[0])?,
        };
        for (host, (snapshot, marks)) in HOSTS.iter().zip(&before) {
            let (after, surviving) =
                (Snapshot::take(self.lab, host), outsider::surviving(self.lab, host));
            if let Some(mark) = marks.iter().find(|mark| !surviving.contains(mark)) {
                return Err(format!("on {host}, `clear` lost {mark:?}"));
            }
            self.tally.lines_kept_by_clear += marks.len();
            let words = deeds(&plan, host).flat_map(|deed| deed.what.split([' ', ',']));
            let named: BTreeSet<&str> = words.collect();
            for path in snapshot.real.iter().filter(|path| !after.real.contains(path)) {
                if !named.contains(path.as_str()) {
                    return Err(format!("on {host}, `clear` deleted {path}, which its plan lacks"));
                }
                self.tally.paths_deleted_by_clear += 1;
            }
        }
        Ok(())
    }

    fn enlist(&mut self, arguments: &str, statuses: &[i32]) -> Verdict<Value> {
        let mut command = self.lab.enlist_command(&format!("{arguments} --format json"));
        let ran = Ran::of(command.envs([planted::ENVIRONMENT]));
        if !statuses.contains(&ran.status) || ran.status == 2 && ran.json()["stale"].is_null() {
            return Err(format!("`{arguments}` ended with {ran}"));
        }
        self.search(arguments, &ran.stdout)?;
        self.search_terminal(arguments, &ran.stderr)?;
        for log in self.lab.path(".local/state/enlist/runs").read_dir().into_iter().flatten() {
            self.search("a log", &std::fs::read_to_string(log.unwrap().path()).unwrap())?;
        }
        Ok(ran.json())
    }

    /// Of a saved plan, or with no name of the last log.
    fn search_views(&mut self, file: &str) -> Verdict {
        for format in ["text", "markdown", "html"] {
            let show = format!("show {file} -v --format {format}");
            self.search(&show, &self.lab.offline(&show).succeeds().stdout)?;
        }
        Ok(())
    }

    fn search(&mut self, name: &str, output: &str) -> Verdict {
        self.search_terminal(name, output)?;
        shown(name, output, planted::BESIDE_AN_EDIT)
    }

    fn search_terminal(&mut self, name: &str, output: &str) -> Verdict {
        self.tally.outputs_searched += 1;
        self.secrets.iter().try_for_each(|secret| shown(name, output, secret))
    }
}

fn shown(name: &str, output: &str, secret: &str) -> Verdict {
    let Some(at) = output.find(secret) else { return Ok(()) };
    let around = &output.as_bytes()[at.saturating_sub(400)..output.len().min(at + 100)];
    Err(format!("`{name}` shows a secret: {}", String::from_utf8_lossy(around)))
}

/// One action of a report.
struct Deed<'a> {
    module: &'a str,
    what: &'a str,
    is_definite: bool,
}

fn deeds<'a>(report: &'a Value, host: &'a str) -> impl Iterator<Item = Deed<'a>> {
    list(&report["tasks"]).iter().flat_map(move |task| {
        let (module, result) = (text(&task["module"]), &task["hosts"][host]);
        let is_definite = result["certainty"] == "definite";
        let all = list(&result["items"]).iter().flat_map(actions);
        all.map(move |what| Deed { module, what, is_definite })
    })
}

impl Deed<'_> {
    /// The path that it changes.
    fn path(&self) -> &str {
        let mut paths = self.what.split(' ').filter(|word| word.starts_with('/'));
        let path = if self.what.starts_with("copy ") { paths.nth(1) } else { paths.next() };
        path.unwrap_or("nowhere")
    }

    fn writes(&self) -> bool {
        self.what.starts_with("write ") || self.what.starts_with("copy ")
    }

    fn discards_content(&self) -> bool {
        let removes = ["remove ", "link ", "make "].iter().any(|verb| self.what.starts_with(verb));
        removes || self.what.contains("rm -rf") || self.writes() && !EDITORS.contains(&self.module)
    }
}

#[test]
fn nothing_is_lost_or_shown() {
    let (first, cases) = (setting("ENLIST_SEED", 1), setting("ENLIST_CASES", 120));
    let (lab, outside) = (lab(), tempfile::tempdir().unwrap());
    for host in HOSTS {
        lab.put(host, outsider::PROGRAM_PATH, outsider::PROGRAM);
        lab.on(host, &format!("chmod +x {}", outsider::PROGRAM_PATH));
    }
    let (mut tally, mut failures) = (Tally::default(), 0);
    for seed in (first..).take((cases as usize).div_ceil(CASES_IN_A_ROUND)) {
        let secrets = vec![
            planted::IN_A_VARIABLE,
            planted::ON_THE_CONTROLLER,
            planted::IN_A_SETTING,
            planted::IN_A_PRIVATE_FOLDER,
            planted::DELETED,
        ];
        let mut round = Round { lab: &lab, dice: Rng::with_seed(seed), tally: &mut tally, secrets };
        if let Err(fault) = round.run(outside.path()) {
            let playbook = lab.read("site.yml");
            eprintln!(
                "FAULT with ENLIST_SEED={seed} ENLIST_CASES={CASES_IN_A_ROUND}: {fault}\n{playbook}"
            );
            failures += 1;
        }
    }
    eprintln!("From seed {first}: {tally:#?}");
    assert_eq!(failures, 0, "faults");
    // Edits that never meet a task would prove nothing. A few rounds are too few to tell.
    if tally.cases >= 100 {
        assert!(tally.plans_refused * 10 > tally.cases && tally.edits_merged * 20 > tally.cases);
        assert!(tally.paths_deleted_by_clear > tally.cases);
    }
}

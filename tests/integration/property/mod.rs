//! Random playbooks on random starting states: a plan writes nothing, an apply does what the plan
//! was sure of, and a second plan is empty. docs/lab.md tells how to run more cases, or one again.
//!
//! A case is one play on one host. A round is one playbook on all hosts, and has a seed of its own.

mod outsider;
mod paths;
mod planted;
mod playbook;
mod promises;
mod safety;
mod state;

use serde_json::Value;

use crate::support::Lab;
use paths::Rng;
use playbook::{LOCAL_FILES, Play};
use promises::{Case, Step, Tally};
use state::Snapshot;

const HOSTS: [&str; 4] = ["dash", "bash", "busybox", "sudo"];
const PLAYS: usize = 3;
const CASES_IN_A_ROUND: usize = HOSTS.len() * PLAYS;

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn lab() -> Lab {
    let lab = Lab::light(&HOSTS);
    lab.on("bash", "ln -sf bash /bin/sh");
    lab.on(
        "busybox",
        "ln -sf busybox /bin/sh; for applet in cat chmod chown cp dd head ln mkdir mv readlink rm \
         sha1sum sha256sum stat touch wc; do ln -s /bin/busybox /usr/local/bin/$applet; done",
    );
    lab.on("sudo", "echo 'Defaults umask=027' >/etc/sudoers.d/umask");
    let sudo = "[other.hosts.sudo]\nansible_user = 'ops'\nansible_become = true\n";
    lab.write("inventory.toml", format!("[lab]\nhosts = {HOSTS:?}\n{sudo}"));
    LOCAL_FILES.iter().for_each(|(name, content)| lab.write(name, content));
    lab
}

/// A task may fail, but no input is refused and no saved plan is stale.
fn report(lab: &Lab, command: &str) -> Result<Value, String> {
    let ran = lab.enlist(&format!("{command} --format json"));
    if ran.status > 1 { Err(ran.to_string()) } else { Ok(ran.json()) }
}

/// Gives the faults that it finds.
fn round(lab: &Lab, seed: u64, tally: &mut Tally) -> Vec<String> {
    let dice = &mut Rng::with_seed(seed);
    let plays: [_; PLAYS] = std::array::from_fn(|play| Play::random(dice, play, Vec::new()));
    let states =
        HOSTS.map(|_| std::array::from_fn::<_, PLAYS, _>(|play| state::random(dice, play)));
    let playbook: String = plays.iter().map(|play| play.yaml.as_str()).collect();
    lab.write("site.yml", &playbook);

    let before: Vec<_> = (HOSTS.iter().zip(&states))
        .map(|(host, states)| Snapshot::after_setting(lab, host, states))
        .collect();
    let (plan, apply) = if seed.is_multiple_of(2) {
        tally.through_saved_plans += CASES_IN_A_ROUND;
        ("plan site.yml --out site.plan", "apply --plan site.plan --yes")
    } else {
        ("plan site.yml", "apply site.yml --yes")
    };
    // What is read from a private file is a secret, which would hide the end state.
    let shown = if playbook.contains("slurp") { " --show-private-diffs" } else { "" };
    let plan = format!("{plan}{shown}");
    let apply = format!("{apply}{}", if apply.contains("--plan") { "" } else { shown });
    let run = || -> Result<_, String> {
        let written = || HOSTS.map(|host| lab.changes(host)).concat();
        let untouched = written();
        let plan = report(lab, &plan)?;
        let now = written();
        if now != untouched {
            let diff = similar::TextDiff::from_lines(&untouched, &now);
            return Err(format!("the plan wrote something:\n{}", diff.unified_diff()));
        }
        let apply = report(lab, &apply)?;
        let after = HOSTS.map(|host| Snapshot::take(lab, host));
        Ok(([plan, apply, report(lab, "plan site.yml")?], after))
    };
    let (reports, after) = match run() {
        Ok(results) => results,
        Err(fault) => {
            let states =
                HOSTS.iter().zip(&states).map(|(host, it)| format!("# {host}\n{}", it.concat()));
            return vec![format!("{fault}\n{playbook}\n{}", states.collect::<String>())];
        }
    };
    let mut faults = Vec::new();
    for (at, host) in HOSTS.iter().enumerate() {
        let [plan, apply, second_plan] = &reports.each_ref().map(|report| Step::all(report, host));
        for (number, play) in plays.iter().enumerate() {
            let (before, after) = (&before[at], &after[at]);
            let case = Case { number, play, before, after, plan, apply, second_plan };
            if let Err(fault) = case.check(tally) {
                faults.push(format!("on {host}, {fault}\n{}\n{}", play.yaml, states[at][number]));
            }
        }
    }
    faults
}

#[test]
fn a_plan_keeps_its_promises() {
    let (first, cases) = (setting("ENLIST_SEED", 1), setting("ENLIST_CASES", 120));
    let (lab, mut tally, mut failures) = (lab(), Tally::default(), 0);
    for seed in (first..).take((cases as usize).div_ceil(CASES_IN_A_ROUND)) {
        for fault in round(&lab, seed, &mut tally) {
            eprintln!("FAULT with ENLIST_SEED={seed} ENLIST_CASES={CASES_IN_A_ROUND}: {fault}");
            failures += 1;
        }
    }
    eprintln!("From seed {first}: {tally:#?}");
    assert_eq!(failures, 0, "faults");
    // A plan that doubts everything would break no promise. A few rounds are too few to tell.
    if tally.cases >= 100 {
        assert!(tally.definite * 2 > tally.predictions && tally.definite_changes > tally.cases);
        assert!(tally.end_states * 3 > tally.cases && tally.empty_second_plans * 5 > tally.cases);
    }
}

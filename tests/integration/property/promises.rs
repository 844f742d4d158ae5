//! What a plan promises, checked for one case: one play on one host.

use serde_json::Value;

use super::paths::root;
use super::playbook::{END_STATE, Play};
use super::state::Snapshot;

#[derive(Debug, Default)]
pub struct Tally {
    pub cases: usize,
    pub through_saved_plans: usize,
    /// Of a task on a host. Those that survey the end state are not counted.
    pub predictions: usize,
    pub definite: usize,
    pub definite_changes: usize,
    pub definite_failures: usize,
    pub end_states: usize,
    pub empty_second_plans: usize,
}

/// A task's result on the host.
pub struct Step<'a> {
    play: &'a str,
    name: &'a str,
    result: &'a Value,
}

impl<'a> Step<'a> {
    pub fn all(report: &'a Value, host: &str) -> Vec<Self> {
        let step = |task: &'a Value| {
            let result = task["hosts"].get(host)?;
            Some(Self { play: text(&task["play"]), name: text(&task["name"]), result })
        };
        list(&report["tasks"]).iter().filter_map(step).collect()
    }

    fn is_definite(&self) -> bool {
        self.result["certainty"] == "definite"
    }

    fn items(&self) -> &'a [Value] {
        list(&self.result["items"])
    }

    /// All that a definite prediction fixes. A task that is sure not to run may yet be kept from it
    /// sooner, by a condition or a `rescue` that the plan could not judge.
    fn outcome(&self) -> Value {
        if self.result["status"] == "skipped" {
            return Value::Null;
        }
        let fields = ["item", "status", "summary", "actions", "diffs", "error"];
        let item =
            |item: &Value| Value::from_iter(fields.map(|field| (field, item[field].clone())));
        [self.result["status"].clone()].into_iter().chain(self.items().iter().map(item)).collect()
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn actions(item: &Value) -> impl Iterator<Item = &str> {
    list(&item["actions"]).iter().map(|action| text(&action["what"]))
}

fn paths_acted_on(item: &Value) -> impl Iterator<Item = &str> {
    actions(item).flat_map(|what| what.split(' ')).filter(|word| word.starts_with('/'))
}

pub fn is_within(path: &str, folder: &str) -> bool {
    std::path::Path::new(path).starts_with(folder)
}

pub struct Case<'a> {
    pub number: usize,
    pub play: &'a Play,
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    pub plan: &'a [Step<'a>],
    pub apply: &'a [Step<'a>],
    pub second_plan: &'a [Step<'a>],
}

type Verdict = Result<(), String>;

impl<'a> Case<'a> {
    pub fn check(&self, tally: &mut Tally) -> Verdict {
        tally.cases += 1;
        self.definite_predictions_hold(tally)?;
        self.host_ends_as_predicted(tally)?;
        self.second_plan_is_empty(tally)
    }

    fn own(&self, steps: &'a [Step<'a>]) -> Vec<&'a Step<'a>> {
        steps.iter().filter(|step| step.play == format!("play {}", self.number)).collect()
    }

    fn has_stopped(&self) -> bool {
        self.own(self.apply).iter().any(|step| step.result["status"] == "failed")
    }

    fn definite_predictions_hold(&self, tally: &mut Tally) -> Verdict {
        let (plan, apply) = (self.own(self.plan), self.own(self.apply));
        let mut rest = apply.iter();
        for planned in &plan {
            tally.predictions += 1;
            let mut ahead = rest.clone();
            let applied = ahead.find(|applied| applied.name == planned.name);
            if applied.is_some() {
                rest = ahead;
            }
            // Where the end is certain, a step that is only expected has nothing to excuse it.
            if !planned.is_definite() && (self.end().is_none() || self.keeps_backups()) {
                if applied
                    .is_some_and(|it| ["failed", "rescued"].contains(&text(&it.result["status"])))
                {
                    return Ok(());
                }
                continue;
            }
            let (said, done) =
                (planned.outcome(), applied.map(|it| it.outcome()).unwrap_or_default());
            if said != done {
                return Err(format!(
                    "`{}` was planned as\n{said}\nand applied as\n{done}",
                    planned.name
                ));
            }
            if !planned.is_definite() {
                continue;
            }
            tally.definite += 1;
            tally.definite_changes += usize::from(said[0] == "changed");
            tally.definite_failures += usize::from(said[0] == "failed" || said[0] == "ignored");
        }
        match apply.iter().find(|applied| plan.iter().all(|planned| planned.name != applied.name)) {
            Some(extra) if plan.iter().all(|planned| planned.is_definite()) => {
                Err(format!("`{}` ran, and the plan did not have it", extra.name))
            }
            _ => Ok(()),
        }
    }

    /// The task that tells what the plan takes each path to be after the play, if it is sure.
    fn end(&self) -> Option<&Step<'a>> {
        self.survey(self.plan).filter(|end| end.is_definite())
    }

    fn survey(&self, steps: &'a [Step<'a>]) -> Option<&'a Step<'a>> {
        let survey = format!("survey {}", self.number);
        steps.iter().find(|step| step.play == survey && step.name == END_STATE)
    }

    fn is_true(&self, survey: &Step<'_>, run: &str) -> Verdict {
        for line in text(&survey.items()[0]["summary"]).split_terminator(';') {
            let (path, believed) = line.split_once('|').unwrap();
            let real = self.after.describe(path);
            if believed.trim_end() != real.trim_end() {
                return Err(format!(
                    "the {run} ends with {path} as `{believed}`, and it is `{real}`"
                ));
            }
        }
        Ok(())
    }

    fn keeps_backups(&self) -> bool {
        self.play.yaml.contains("backup")
    }

    fn host_ends_as_predicted(&self, tally: &mut Tally) -> Verdict {
        // An apply carries predictions forward too, to save round trips.
        self.survey(self.apply).map_or(Ok(()), |end| self.is_true(end, "apply"))?;
        let Some(end) = self.end() else { return Ok(()) };
        self.is_true(end, "plan")?;
        let plan = self.own(self.plan);
        let named: Vec<_> =
            plan.iter().flat_map(|it| it.items()).flat_map(paths_acted_on).collect();
        let folder = root(self.number).replace("/root", "");
        for path in self.before.real.iter().chain(&self.after.real) {
            let is_backup = path.ends_with('~') && path.contains('@');
            let is_gone = !self.after.real.contains(path);
            let is_named = |it: &&str| it == path || is_gone && is_within(path, it);
            let differs = self.before.describe(path) != self.after.describe(path);
            if is_within(path, &folder) && differs && !is_backup && !named.iter().any(is_named) {
                return Err(format!("{path} changed, and no action of the plan names it"));
            }
        }
        tally.end_states += 1;
        Ok(())
    }

    /// Up to its first change, the second plan sees the host as the apply left it. So that change
    /// needs a reason, and those after it may follow from it.
    fn second_plan_is_empty(&self, tally: &mut Tally) -> Verdict {
        if self.has_stopped() {
            return Ok(());
        }
        let items = |steps| {
            let of_step = |step: &'a Step| {
                step.items().iter().enumerate().map(|(at, it)| (step.name, at, it))
            };
            self.own(steps).into_iter().flat_map(of_step).collect::<Vec<_>>()
        };
        let is_pending = |item: &Value| item["status"] == "changed" || item["status"] == "unknown";
        let (applied, again) = (items(self.apply), items(self.second_plan));
        let Some((name, at, item)) = again.into_iter().find(|(.., item)| is_pending(item)) else {
            tally.empty_second_plans += 1;
            return Ok(());
        };
        let Some(position) = applied.iter().position(|it| (it.0, it.1) == (name, at)) else {
            if self.play.yaml.contains("rescue") {
                return Ok(());
            }
            return Err(format!("the second plan has `{name}`, which did not run: {item}"));
        };
        let traits = &self.play.traits[name];
        let was_done = ["ok", "changed"].contains(&text(&applied[position].2["status"]));
        let named = traits.paths.iter().map(String::as_str).chain(item["item"].as_str());
        let resolved: Vec<_> = named.clone().map(|path| self.after.resolve(path)).collect();
        let resolved = resolved.iter().map(String::as_str);
        let own: Vec<&str> = named.chain(resolved).chain(paths_acted_on(item)).collect();
        let is_undone =
            applied[position + 1..].iter().any(|(.., later)| self.may_undo(later, &own));
        if traits.repeats || !was_done || is_undone || item["status"] == "unknown" {
            return Ok(());
        }
        Err(format!("nothing undoes `{name}`, and the second plan has it again: {item}"))
    }

    fn may_undo(&self, later: &Value, paths: &[&str]) -> bool {
        let is_link = |diff: &Value| {
            ["before", "after"].iter().any(|side| text(&diff[side]).starts_with("a link"))
        };
        let meets = |one: &str, other: &str| {
            is_within(one, other) || is_within(other, one) || self.after.is_one_file(one, other)
        };
        // A changed link can lead a path anywhere, and only a file's action tells what it touches.
        list(&later["diffs"]).iter().any(is_link)
            || actions(later).any(|_| text(&later["summary"]).starts_with("run "))
            || actions(later).any(|what| what.contains("tester"))
            || paths_acted_on(later).any(|acted| paths.iter().any(|path| meets(acted, path)))
    }
}

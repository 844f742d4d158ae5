//! The report for a script. docs/reference.md describes the fields.

use serde_json::{Map, Value, json};

use super::{Kind, Numbers, Report, diagnostic, diff};
use crate::engine::{Certainty, Detail, Record};
use crate::modules::Diff;

pub const VERSION: u32 = 1;

pub fn document(report: &Report<'_>) -> Value {
    let numbers = Numbers::of(&report.job.playbook);
    let same_task = |a: &Record, b: &Record| (a.position, a.step) == (b.position, b.step);
    let tasks: Vec<Value> = report
        .outcome
        .records
        .chunk_by(same_task)
        .filter_map(|records| task(report, &numbers, records))
        .collect();
    json!({
        "version": VERSION,
        "mode": report.kind,
        "playbook": report.job.playbook.name,
        "interrupted": report.outcome.interrupted,
        "tasks": tasks,
        "warnings": report.outcome.warnings,
        "stats": stats(report),
    })
}

pub fn stats(report: &Report<'_>) -> Value {
    let by_host = report.outcome.stats().into_iter().map(|(host, stats)| {
        let mut stats = json!(stats);
        if let (Kind::Apply, Some(stats)) = (report.kind, stats.as_object_mut()) {
            stats.shift_remove("unknown");
        }
        (report.job.inventory.name(host).to_owned(), stats)
    });
    by_host.collect()
}

fn task(report: &Report<'_>, numbers: &Numbers, records: &[Record]) -> Option<Value> {
    let (first, playbook) = (records.first()?, &report.job.playbook);
    let step = playbook.step(first.step);
    let host = |record: &Record| {
        let certainty = match record.certainty {
            Certainty::Definite => "definite",
            Certainty::Expected(_) => "expected",
            Certainty::Unknown(_) => "unknown",
        };
        let result = json!({
            "status": record.status,
            "certainty": certainty,
            "after": numbers.cause(record.certainty),
            "items": record.details.iter().map(|detail| item(report, detail)).collect::<Vec<_>>(),
        });
        (report.job.inventory.name(record.host).to_owned(), without_blanks(result))
    };
    Some(without_blanks(json!({
        "number": step.task().map(|_| numbers.get(first.step)),
        "name": first.name,
        "play": playbook.plays[step.play].name,
        "template": step.template,
        "module": step.task().map(|task| task.module.name()),
        "handler": first.position != first.step,
        "source": step.span.to_string(),
        "hosts": records.iter().map(host).collect::<Map<_, _>>(),
    })))
}

fn item(report: &Report<'_>, detail: &Detail) -> Value {
    let (failure, reply) = (detail.failure.as_ref(), detail.reply.as_ref());
    without_blanks(json!({
        "item": detail.item,
        "status": detail.status,
        "delegate": detail.delegate.map(|host| report.job.inventory.name(host)),
        "summary": detail.summary,
        "arguments": detail.arguments,
        "diffs": detail.diffs.iter().map(diff).collect::<Vec<_>>(),
        "warnings": detail.warnings,
        "error": failure.map(|failure| &failure.message),
        "input_error": failure.and_then(|failure| failure.input.as_ref()).map(diagnostic::to_json),
        "command": failure.and_then(|failure| failure.command.as_ref()),
        "rc": reply.map(|reply| reply.status),
        "stdout": reply.map(|reply| reply.text()),
        "stderr": reply.map(|reply| reply.error_text()),
    }))
}

pub fn diff(change: &Diff) -> Value {
    match change {
        Diff::Value { subject, before, after } => {
            json!({ "subject": subject, "before": before, "after": after })
        }
        Diff::Hidden { subject, why } => json!({ "subject": subject, "hidden": why }),
        Diff::Text { subject, .. } => {
            let unified: String =
                diff::lines(change).into_iter().map(|(_, line)| line + "\n").collect();
            json!({ "subject": subject, "unified": unified })
        }
    }
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
    }
    object
}

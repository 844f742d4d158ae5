//! The output of `enlist facts`.

use serde_json::{Map, Value, json};

use super::Format;
use super::output::{self, inert};
use crate::engine::{Job, Outcome};
use crate::review::{Document, Kind, VERSION};

pub fn print(job: &Job, outcome: &Outcome, format: Format) {
    let (mut facts, mut warnings, mut failures) = (Map::new(), Vec::new(), Map::new());
    for record in &outcome.records {
        let host = job.inventory.name(record.host);
        for detail in &record.details {
            warnings.extend(detail.warnings.iter().map(|warning| format!("{host}: {warning}")));
            match &detail.failure {
                Some(failure) => failures.insert(host.to_owned(), failure.message.clone().into()),
                None => facts.insert(host.to_owned(), outcome.variables.facts(record.host).into()),
            };
        }
    }
    warnings.iter().for_each(|warning| output::stderr(&inert(&format!("warning: {warning}\n"))));
    for (host, failure) in &failures {
        output::stderr(&inert(&format!("{host}: {}\n", failure.as_str().unwrap_or_default())));
    }
    if format == Format::Json {
        let stats = Document::of(job, outcome, Kind::Apply).stats;
        return output::json(
            &json!({ "version": VERSION, "facts": facts, "warnings": warnings, "failures": failures, "stats": stats }),
        );
    }
    for (host, facts) in &facts {
        let line = |(name, value): (&String, &Value)| match value {
            Value::String(text) if !text.contains('\n') => format!("  {name}: {text}\n"),
            other => format!("  {name}: {other}\n"),
        };
        let lines: String = facts.as_object().into_iter().flatten().map(line).collect();
        output::stdout(&inert(&format!("{host}\n{lines}")));
    }
}

//! The output of `enlist facts`.

use serde_json::{Map, Value, json};

use super::Format;
use super::output::{self, inert};
use super::words::{counted, some_of};
use crate::engine::{Job, Outcome};
use crate::facts::compare::{Comparison, Variant};
use crate::review::{Document, Kind, VERSION};

/// Comparisons take the place of the facts.
pub fn print(job: &Job, outcome: &Outcome, comparisons: Option<&[Comparison]>, format: Format) {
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
        let (name, found) = match comparisons {
            Some(comparisons) => ("comparisons", json!(comparisons)),
            None => ("facts", facts.into()),
        };
        return output::json(
            &json!({ "version": VERSION, name: found, "warnings": warnings, "failures": failures, "stats": stats }),
        );
    }
    if let Some(comparisons) = comparisons {
        return output::stdout(&inert(&comparisons.iter().map(comparison).collect::<String>()));
    }
    for (host, facts) in &facts {
        let line = |(name, value): (&String, &Value)| format!("  {name}: {}\n", on_one_line(value));
        let lines: String = facts.as_object().into_iter().flatten().map(line).collect();
        output::stdout(&inert(&format!("{host}\n{lines}")));
    }
}

fn on_one_line(value: &Value) -> String {
    match value {
        Value::String(text) if !text.contains('\n') => text.clone(),
        other => other.to_string(),
    }
}

fn comparison(Comparison { hosts, differences }: &Comparison) -> String {
    let verdict = match differences.len() {
        _ if hosts.len() == 1 => "no sibling to compare with".into(),
        0 => "no differences".into(),
        count => counted(count, "difference"),
    };
    let line = |label: &str, Variant { value, hosts }: &Variant, named: usize| {
        let value = if value.is_null() { "(absent)".into() } else { on_one_line(value) };
        format!("    {label:<5} {value}  on {}\n", some_of(hosts, named))
    };
    let mut text = format!("{}: {verdict}\n", some_of(hosts, 5));
    for difference in differences {
        text += &format!("  {}\n", difference.fact.replace('\n', "\\n"));
        text.extend(difference.usual.iter().map(|usual| line("usual", usual, 3)));
        let label = if difference.usual.is_some() { "odd" } else { "split" };
        text.extend(difference.odd.iter().map(|odd| line(label, odd, 10)));
    }
    text
}

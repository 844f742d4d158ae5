//! The output of `enlist facts`.

use serde_json::{Map, Value, json};

use super::Format;
use super::inquiry::Inquiry;
use super::output::{self, inert};
use super::words::{counted, some_of};
use crate::engine::{Job, Outcome};
use crate::facts::compare::{Comparison, Variant};

/// If there are comparisons, they are printed instead of the facts.
pub fn print(job: &Job, outcome: &Outcome, comparisons: Option<&[Comparison]>, format: Format) {
    let inquiry = Inquiry::print_problems(job, outcome);
    let of_host =
        |host: &_| (job.inventory.name(*host).to_owned(), outcome.variables.facts(*host).into());
    let mut facts: Map<String, Value> =
        outcome.records.iter().map(|record| of_host(&record.host)).collect();
    facts.retain(|host, _| !inquiry.failures.contains_key(host));
    if format == Format::Json {
        return match comparisons {
            Some(comparisons) => {
                inquiry.print_json(job, outcome, "comparisons", json!(comparisons))
            }
            None => inquiry.print_json(job, outcome, "facts", facts.into()),
        };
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
        _ if hosts.len() == 1 => "no other host to compare with".into(),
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
        let label = if difference.usual.is_some() { "odd" } else { "tied" };
        text.extend(difference.odd.iter().map(|odd| line(label, odd, 10)));
    }
    text
}

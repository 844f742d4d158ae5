//! The warnings, failures and JSON envelope of the commands that only read.

use serde_json::{Map, Value, json};

use super::output::{self, inert};
use crate::engine::{Job, Outcome};
use crate::review::{Document, Kind, VERSION};

pub struct Inquiry {
    warnings: Vec<String>,
    /// By host.
    pub failures: Map<String, Value>,
}

impl Inquiry {
    /// Also prints both on stderr.
    pub fn print_problems(job: &Job, outcome: &Outcome) -> Self {
        let (mut warnings, mut failures) = (outcome.warnings.clone(), Map::new());
        let mask = outcome.secrets.mask();
        for record in &outcome.records {
            let host = job.inventory.name(record.host);
            for detail in &record.details {
                warnings
                    .extend(detail.warnings.iter().map(|it| format!("{host}: {}", mask.apply(it))));
                failures.extend(
                    detail.failure.iter().map(|it| (host.into(), mask.apply(&it.message).into())),
                );
            }
        }
        warnings
            .iter()
            .for_each(|warning| output::stderr(&inert(&format!("warning: {warning}\n"))));
        for (host, failure) in &failures {
            output::stderr(&inert(&format!("{host}: {}\n", failure.as_str().unwrap_or_default())));
        }
        Self { warnings, failures }
    }

    pub fn print_json(&self, job: &Job, outcome: &Outcome, name: &str, found: Value) {
        let (Self { warnings, failures }, stats) =
            (self, Document::of(job, outcome, Kind::Apply).stats);
        output::json(
            &json!({ "version": VERSION, name: found, "warnings": warnings, "failures": failures, "stats": stats }),
        );
    }
}

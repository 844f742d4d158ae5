//! The output of `enlist addons`.

use serde_json::json;

use super::inquiry::Inquiry;
use super::output::{self, inert};
use super::{Format, words};
use crate::engine::{Job, Outcome};
use crate::kube::api::release::{Addon, State};

/// `addons` is `None` if the cluster gave no answer.
pub fn print(job: &Job, outcome: &Outcome, addons: Option<&[Addon]>, format: Format) {
    let inquiry = Inquiry::print_problems(job, outcome);
    match addons {
        _ if format == Format::Json => {
            inquiry.print_json(job, outcome, "addons", json!(addons.unwrap_or_default()))
        }
        None => {}
        Some([]) => output::stdout("There is no Helm release.\n"),
        Some(addons) => {
            output::stdout(&inert(&table(addons)));
            if addons
                .iter()
                .any(|it| matches!(it.state, State::Failed | State::Available | State::Unavailable))
            {
                output::stderr("`enlist doctor` looks for the causes.\n");
            }
        }
    }
}

fn table(addons: &[Addon]) -> String {
    let heading = ["NAMESPACE", "NAME", "STATE", "PODS", "REVISION", "CHART"];
    let row = |it: &Addon| {
        let (pods, chart) =
            (format!("{}/{}", it.ready, it.pods), format!("{} {}", it.chart, it.chart_version));
        [
            it.namespace.clone(),
            it.name.clone(),
            it.state.to_string(),
            pods,
            it.revision.to_string(),
            chart,
        ]
    };
    words::table(heading, addons.iter().map(row).collect())
}

//! What Helm would make of a chart, by its own dry run against the cluster.

use serde::Deserialize;
use serde_json::Value;

use crate::host::{Halt, Site, View};
use crate::kube::actions::helm::Request;
use crate::kube::api::decode;
use crate::kube::api::release::{Release, documents};
use crate::kube::doctor;
use crate::render::jinja::to_text;

pub enum Rendering {
    Whole(Box<Release>),
    /// The chart brings kinds of its own, which a dry run does not install.
    NeedsItsKinds {
        chart: String,
        version: String,
    },
}

/// YAML reads a name or a version such as `2` as a number.
#[derive(Deserialize)]
struct ChartYaml {
    name: Value,
    version: Value,
}

pub fn render(
    host: &View<'_>,
    request: &Request,
    name: &str,
    namespace: &str,
    round: &str,
) -> Result<Rendering, Halt> {
    let reply = host.query_at(Site::Gateway, request.dry_run(name, namespace, round))?;
    if reply.succeeded() {
        return Ok(Rendering::Whole(Box::new(Release::from_dry_run(&reply.text())?)));
    }
    let stderr = reply.error_text();
    let missing: Vec<(&str, &str)> =
        stderr.split("no matches for kind \"").skip(1).filter_map(kind_and_version).collect();
    if !missing.is_empty() {
        let shown = host.query_at(Site::Gateway, request.show())?.text();
        let shown: Vec<Value> = documents(&separated(&shown)).into_iter().flatten().collect();
        if let [chart, definitions @ ..] = &shown[..]
            && missing
                .iter()
                .all(|(kind, version)| definitions.iter().any(|it| defines(it, kind, version)))
        {
            let ChartYaml { name, version } = decode(chart.clone(), "the chart's Chart.yaml")?;
            return Ok(Rendering::NeedsItsKinds {
                chart: to_text(&name),
                version: to_text(&version),
            });
        }
    }
    // An earlier task may bring the kind or the chart, or take the other owner's object away.
    host.may_gain_objects();
    host.may_gain_files();
    let stderr = stderr.trim().trim_start_matches("Error: ");
    Err(Halt::Fail(doctor::explain_helm(stderr)))
}

/// Helm 3 prints the files of `crds/` with no `---` between them, so a repeated key starts the
/// next document.
fn separated(stream: &str) -> String {
    const KEYS: [&str; 4] = ["apiVersion:", "kind:", "metadata:", "spec:"];
    let (mut text, mut seen) = (String::new(), Vec::<&str>::new());
    for line in stream.lines() {
        let key = KEYS.into_iter().find(|key| line.starts_with(*key));
        if line.starts_with("---") {
            seen.clear();
        } else if key.is_some_and(|key| seen.contains(&key)) {
            text.push_str("---\n");
            seen.clear();
        }
        seen.extend(key);
        text.push_str(line);
        text.push('\n');
    }
    text
}

fn kind_and_version(rest: &str) -> Option<(&str, &str)> {
    let (kind, rest) = rest.split_once("\" in version \"")?;
    Some((kind, rest.split('"').next()?))
}

fn defines(definition: &Value, kind: &str, api_version: &str) -> bool {
    let spec = &definition["spec"];
    spec["names"]["kind"] == kind && spec["group"].as_str() == api_version.split('/').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_are_told_apart_with_or_without_a_mark_between_them() {
        let file = |kind: &str| {
            format!("apiVersion: v1\nspec:\n  group: a.test\n  names:\n    kind: {kind}\n\n")
        };
        for mark in ["", "---\n"] {
            let (one, two) = (file("One"), file("Two"));
            let stream = format!("apiVersion: v2\nname: chart\n---\n{mark}{one}{mark}{two}");
            let shown: Vec<_> = documents(&separated(&stream)).into_iter().flatten().collect();
            assert_eq!(shown.len(), 3, "{stream}");
            assert!(defines(&shown[1], "One", "a.test/v1"));
            assert!(defines(&shown[2], "Two", "a.test/v1"));
        }
    }
}

//! What Helm would make of a chart, by its own dry run against the cluster.

use serde_json::Value;

use crate::host::{Halt, Site, View};
use crate::kube::actions::helm::Request;
use crate::kube::api::release::{Release, documents};
use crate::kube::doctor;

pub enum Rendering {
    Whole(Release),
    /// The chart brings kinds of its own, which a dry run does not install.
    OnlyAfterItsKinds {
        chart: String,
        version: String,
    },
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
        // A registry's "Pulled:" lines and the like may come first.
        let text = reply.text();
        let release = text.lines().find_map(|line| Release::parse(line.as_bytes()));
        return release.map(Rendering::Whole).ok_or_else(|| {
            Halt::Refuse("helm printed no release; it must be 3.13 or later".into())
        });
    }
    let said = reply.error_text();
    let missing: Vec<(&str, &str)> =
        said.split("no matches for kind \"").skip(1).filter_map(kind_and_version).collect();
    if !missing.is_empty() {
        let shown = documents(&separated(&host.query_at(Site::Gateway, request.show())?.text()));
        if let [chart, definitions @ ..] = &shown[..]
            && missing
                .iter()
                .all(|(kind, version)| definitions.iter().any(|it| defines(it, kind, version)))
        {
            let field = |key| crate::render::jinja::to_text(&chart[key]);
            return Ok(Rendering::OnlyAfterItsKinds {
                chart: field("name"),
                version: field("version"),
            });
        }
    }
    // An earlier task may bring the kind or the chart, or take the other owner's object away.
    host.may_gain_objects();
    host.may_gain_files();
    let said = said.trim().trim_start_matches("Error: ");
    Err(Halt::Fail(doctor::explain_helm(said)))
}

/// Helm 3 prints the files of `crds/` with no `---` between them. A key that comes again starts the next.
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
            let shown = documents(&separated(&stream));
            assert_eq!(shown.len(), 3, "{stream}");
            assert!(defines(&shown[1], "One", "a.test/v1"));
            assert!(defines(&shown[2], "Two", "a.test/v1"));
        }
    }
}

//! What one revision of a release changes against another, object by object.

use serde_json::Value;

use crate::kube::api::object::Reference;
use crate::kube::api::patch;
use crate::kube::api::release::Release;
use crate::kube::modules::objects::field_diff;
use crate::modules::Diff;

type Objects = Vec<(Reference, Value)>;

fn find<'a>(objects: &'a Objects, wanted: &Reference) -> Option<&'a Value> {
    let is_it = |it: &Reference| {
        (&it.kind, &it.namespace, &it.name) == (&wanted.kind, &wanted.namespace, &wanted.name)
    };
    objects.iter().find(|(it, _)| is_it(it)).map(|(_, object)| object)
}

/// `again` is a second rendering of `after`. A field in which the two differ is generated each
/// time, so a plan cannot show its value.
pub fn between(
    before: Option<&Release>,
    after: Option<&Release>,
    again: Option<&Release>,
) -> Vec<Diff> {
    let chart = |release: Option<&Release>| {
        release.map_or("none".into(), |it| format!("{} {}", it.chart_name(), it.chart_version()))
    };
    let mut diffs = Vec::from_iter(
        (chart(before) != chart(after)).then(|| Diff::value("chart", chart(before), chart(after))),
    );
    diffs.extend(after.iter().flat_map(|after| super::values::changes(before, after)));
    let [before, after, again] =
        [before, after, again].map(|it| it.map(Release::objects).unwrap_or_default());
    for (reference, new) in &after {
        let Some(old) = find(&before, reference) else {
            diffs.push(Diff::value(reference.to_string(), "absent", "present"));
            continue;
        };
        let generated = patch::changes("", new, find(&again, reference).unwrap_or(new));
        let subject = format!("{reference}: ");
        diffs.extend(patch::changes("", old, new).into_iter().map(|change| {
            match generated.iter().any(|it| it.path == change.path) {
                true => Diff::Hidden {
                    subject: subject.clone() + &change.path,
                    why: "the chart generates a new value each time",
                },
                false => field_diff(&reference.kind, &subject, change),
            }
        }));
    }
    let gone = before.iter().filter(|(reference, _)| find(&after, reference).is_none());
    diffs.extend(gone.map(|(reference, object)| {
        let is_kept = object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
        Diff::value(
            reference.to_string(),
            "present",
            if is_kept { "kept, outside the release" } else { "absent" },
        )
    }));
    diffs
}

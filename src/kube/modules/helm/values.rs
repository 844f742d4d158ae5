//! The values of a release that a plan shows. Any of them may be a password, whatever its name.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::kube::api::patch::{self, Change};
use crate::kube::api::release::Release;
use crate::kube::modules::objects::field_diff;
use crate::modules::Diff;
use crate::secrets::is_secret_name;

/// The text of a release's Secrets, which a plan never shows, and that of its other objects.
#[derive(Default)]
struct Objects {
    secrets: String,
    others: String,
}

impl Objects {
    fn of(release: Option<&Release>) -> Self {
        let mut objects = Self::default();
        for (reference, object) in release.map(Release::objects).unwrap_or_default() {
            if reference.kind != "Secret" {
                objects.others += &object.to_string();
                continue;
            }
            let data = object["data"].as_object().into_iter().flatten();
            let decoded = data.filter_map(|(_, it)| BASE64_STANDARD.decode(it.as_str()?).ok());
            let decoded = decoded.map(|it| Value::from(String::from_utf8_lossy(&it)).to_string());
            objects.secrets.extend(decoded.chain([object["stringData"].to_string()]));
        }
        objects
    }

    /// A chart may hash a value on its way into a Secret. So where there is a Secret, a value is
    /// shown only if another object shows it too.
    fn may_show(&self, value: &Value) -> bool {
        let json = value.to_string();
        let text = json.trim_matches('"');
        is_never_secret(value)
            || self.secrets.is_empty()
            || self.others.contains(text) && !self.secrets.contains(text)
    }
}

/// Whether the value is a switch, or a small count such as that of replicas.
fn is_never_secret(value: &Value) -> bool {
    value.is_null() || value.is_boolean() || value.as_u64().is_some_and(|number| number < 1000)
}

pub fn changes(before: Option<&Release>, after: &Release) -> Vec<Diff> {
    let (was, is) = (Objects::of(before), Objects::of(Some(after)));
    diffs(before.map_or(&Value::Null, |it| &it.values), &after.values, |change| {
        was.may_show(change.before) && is.may_show(change.after)
    })
}

/// Returns the diffs for a chart that cannot be rendered yet, so any text may go into a Secret.
pub fn of_unrendered(values: &str) -> Vec<Diff> {
    let values = serde_json::from_str(values).unwrap_or_default();
    diffs(&Value::Null, &values, |change| is_never_secret(change.after))
}

fn diffs(before: &Value, after: &Value, may_show: impl Fn(&Change<'_>) -> bool) -> Vec<Diff> {
    let is_empty =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|it| it.is_empty());
    let changes = patch::changes("", before, after).into_iter();
    let diff = |change: Change<'_>| {
        let is_named_secret = change.path.split(['.', '[', ']', '"']).any(is_secret_name);
        if may_show(&change) && (!is_named_secret || change.after.is_boolean()) {
            field_diff("", "value ", change)
        } else {
            Diff::Hidden { subject: format!("value {}", change.path), why: "it may be a secret" }
        }
    };
    changes.filter(|it| !is_empty(it.before) || !is_empty(it.after)).map(diff).collect()
}

//! The modules that read and change any object of the cluster. They need no login to their own host.

mod comments;
mod embedded;
mod info;
mod object;
mod pods;
mod restart;

use serde_json::Value;

pub use info::KUBE_INFO;
pub use object::KUBE_OBJECT;
pub use pods::KUBE_PODS;

use crate::kube::api::object::check_name;
use crate::kube::api::patch::Change;
use crate::modules::{Diff, Param, Type};
use crate::secrets::hide_passwords;

pub fn is_a_name(value: &Value) -> Result<(), String> {
    check_name(value.as_str().unwrap_or_default())
}

const API_VERSION: Param = Param::optional(&["api_version"], Type::Line)
    .by_default("`v1`")
    .about("The API version with its group, as in `apps/v1`.")
    .checked(|value| value.as_str().unwrap_or_default().splitn(2, '/').try_for_each(check_name));
const KIND: Param = Param::optional(&["kind"], Type::Line)
    .about("The object's kind, such as `ConfigMap`.")
    .checked(is_a_name);
const NAME: Param =
    Param::optional(&["name"], Type::Line).about("The object's name.").checked(is_a_name);
pub const NAMESPACE: Param = Param::optional(&["namespace"], Type::Line).checked(is_a_name);

/// Returns the diff of one field of an object of this kind. A Secret's data is hidden.
pub fn field_diff(kind: &str, subject: &str, Change { path, before, after }: Change<'_>) -> Diff {
    let is_payload = ["data", "stringData"].iter().any(|key| path.starts_with(key));
    let subject = format!("{subject}{path}");
    if kind == "Secret" && (is_payload || path.contains("last-applied-configuration")) {
        return Diff::Hidden { subject, why: "it is part of a Secret" };
    }
    let has_lines = |value: &Value| value.as_str().is_some_and(|text| text.contains('\n'));
    if has_lines(before) || has_lines(after) {
        let text = |value: &Value| value.as_str().map(|text| hide_passwords(text).into());
        return Diff::Text {
            subject,
            before: text(before),
            after: text(after),
            new_lines: crate::modules::NewLines::Project,
        };
    }
    let shown = |value: &Value| if value.is_null() { "none".into() } else { value.to_string() };
    Diff::value(subject, shown(before), shown(after))
}

//! Turns the API's JSON into structs, with errors that name the object and the field.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::host::Halt;

/// Reads a struct from a document. A null counts as an absent field, because Go writes one for an
/// empty list or an unset time, in different fields from one version to the next.
pub fn decode<T: DeserializeOwned>(mut document: Value, subject: &str) -> Result<T, Halt> {
    remove_nulls(&mut document);
    decode_with_nulls(&document).map_err(|problem| cannot_read(subject, &problem))
}

/// The error never quotes a value, since that may be a secret.
pub(super) fn decode_with_nulls<T: DeserializeOwned>(document: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        let (path, message) = (error.path().to_string(), error.inner().to_string());
        let missing = message.strip_prefix("missing field `").map(|it| it.trim_end_matches('`'));
        match (path.as_str(), missing) {
            (".", Some(field)) => format!("the field `{field}` is missing"),
            (_, Some(field)) => format!("the field `{path}.{field}` is missing"),
            (".", None) => "it is not an object".into(),
            (_, None) => format!("the field `{path}` has an unexpected value"),
        }
    })
}

pub(super) fn parse(json: &[u8], subject: &str) -> Result<Value, Halt> {
    serde_json::from_slice(json)
        .map_err(|error| cannot_read(subject, &format!("the reply is not valid JSON ({error})")))
}

fn cannot_read(subject: &str, problem: &str) -> Halt {
    Halt::Refuse(format!("cannot read {subject}: {problem}"))
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}

/// Reads a text field that a server sends as `""` when it does not know the value.
pub(super) fn non_empty<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(field)?.filter(|text| !text.is_empty()))
}

/// The objects of one list. Each is read by itself, so the caller has to say whether it can do
/// without one that is unreadable.
#[derive(Debug)]
pub struct Listing<T> {
    items: Vec<T>,
    unreadable: Vec<Unreadable>,
}

/// An object of a list that does not have the shape of its kind.
#[derive(Debug)]
pub struct Unreadable {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A whole sentence that names the object and the field.
    pub message: String,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { items: Vec::new(), unreadable: Vec::new() }
    }
}

impl<T> FromIterator<Result<T, Unreadable>> for Listing<T> {
    fn from_iter<I: IntoIterator<Item = Result<T, Unreadable>>>(entries: I) -> Self {
        let mut listing = Self::default();
        for entry in entries {
            match entry {
                Ok(item) => listing.items.push(item),
                Err(unreadable) => listing.unreadable.push(unreadable),
            }
        }
        listing
    }
}

impl<T> Listing<T> {
    /// Returns every object, and fails if one is unreadable.
    pub fn all(self) -> Result<Vec<T>, Halt> {
        self.requiring(|_| true)
    }

    /// Returns the readable objects, and fails if one that matters is not among them.
    pub fn requiring(self, matters: impl Fn(&Unreadable) -> bool) -> Result<Vec<T>, Halt> {
        match self.unreadable.into_iter().find(|it| matters(it)) {
            Some(unreadable) => Err(Halt::Refuse(unreadable.message)),
            None => Ok(self.items),
        }
    }

    /// Returns the readable objects. It suits a caller that only looks for candidates.
    pub fn readable(self) -> Vec<T> {
        self.items
    }

    /// Returns the readable objects, and a warning for each of the others.
    pub fn with_warnings(self) -> (Vec<T>, Vec<String>) {
        (self.items, self.unreadable.into_iter().map(|it| it.message).collect())
    }

    pub(super) fn map<U>(self, convert: impl FnMut(T) -> U) -> Listing<U> {
        let items = self.items.into_iter().map(convert).collect();
        Listing { items, unreadable: self.unreadable }
    }

    pub(super) fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.items.retain(keep);
    }

    pub fn chain(mut self, other: Self) -> Self {
        self.items.extend(other.items);
        self.unreadable.extend(other.unreadable);
        self
    }
}

impl<T: DeserializeOwned> Listing<T> {
    pub(super) fn parse(json: &[u8], subject: &str) -> Result<Self, Halt> {
        #[derive(Deserialize)]
        #[serde(bound = "T: DeserializeOwned")]
        struct List<T> {
            /// Old servers send null for an empty list. A reply without the field is not a list,
            /// and must not pass for an empty one.
            #[serde(deserialize_with = "Option::deserialize")]
            items: Option<Vec<Entry<T>>>,
        }
        let Ok(List { items }) = serde_json::from_slice(json) else {
            parse(json, subject)?;
            return Err(cannot_read(subject, "the reply is not a list"));
        };
        Ok(items.into_iter().flatten().map(|entry| entry.into_result(subject)).collect())
    }
}

/// One object of a list. Only one at a time is kept as a JSON value, since a value takes several
/// times the memory of its text.
enum Entry<T> {
    Read(T),
    Failed { namespace: Option<String>, name: Option<String>, problem: String },
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Entry<T> {
    fn deserialize<D: Deserializer<'de>>(entry: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(entry)?;
        remove_nulls(&mut object);
        let text = |field| Some(object.get("metadata")?.get(field)?.as_str()?.to_owned());
        Ok(match decode_with_nulls(&object) {
            Ok(item) => Self::Read(item),
            Err(problem) => {
                Self::Failed { namespace: text("namespace"), name: text("name"), problem }
            }
        })
    }
}

impl<T> Entry<T> {
    fn into_result(self, subject: &str) -> Result<T, Unreadable> {
        match self {
            Self::Read(item) => Ok(item),
            Self::Failed { namespace, name, problem } => {
                let object = match (&namespace, &name) {
                    (Some(namespace), Some(name)) => format!("{namespace}/{name}"),
                    (None, Some(name)) => name.clone(),
                    (_, None) => "an object".into(),
                };
                let list = subject.split_once('?').map_or(subject, |(path, _)| path);
                let message = format!("cannot read {object} in {list}: {problem}");
                Err(Unreadable { namespace, name, message })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kube::api::pod::Pod;

    fn pods(list: &Value) -> Result<Listing<Pod>, Halt> {
        Listing::parse(list.to_string().as_bytes(), "/api/v1/pods?limit=1")
    }

    fn pod(name: &str, spec: Value) -> Value {
        json!({ "metadata": { "namespace": "a", "name": name, "uid": "u" }, "spec": spec })
    }

    fn refusal<T: std::fmt::Debug>(result: Result<T, Halt>) -> String {
        match result {
            Err(Halt::Refuse(message)) => message,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_unreadable_object_is_named_with_its_field_and_does_not_hide_the_others() {
        let list = json!({ "items": [
            pod("good", json!({})),
            pod("odd", json!({ "volumes": [{ "emptyDir": {} }] })),
            pod("wrong", json!({ "hostNetwork": "hunter2" })),
            "text",
        ] });
        let (readable, warnings) = pods(&list).unwrap().with_warnings();
        assert_eq!(readable.iter().map(Pod::name).collect::<Vec<_>>(), ["a/good"]);
        let expected = [
            "cannot read a/odd in /api/v1/pods: the field `spec.volumes[0].name` is missing",
            "cannot read a/wrong in /api/v1/pods: the field `spec.hostNetwork` has an unexpected value",
            "cannot read an object in /api/v1/pods: it is not an object",
        ];
        assert_eq!(warnings, expected);
        assert_eq!(refusal(pods(&list).unwrap().all()), expected[0]);
        let is_wrong = |it: &Unreadable| it.name.as_deref() == Some("wrong");
        assert_eq!(refusal(pods(&list).unwrap().requiring(is_wrong)), expected[1]);
    }

    #[test]
    fn only_a_list_can_be_empty() {
        assert!(pods(&json!({ "items": null })).unwrap().all().unwrap().is_empty());
        assert!(refusal(pods(&json!({ "kind": "Status" }))).ends_with("the reply is not a list"));
        for json in ["", r#"{"items": ["#] {
            let listing = Listing::<Pod>::parse(json.as_bytes(), "the pods");
            assert!(refusal(listing).starts_with("cannot read the pods: the reply is not valid"));
        }
    }

    #[test]
    fn what_real_servers_send_for_unset_and_unusual_fields_is_read() {
        let required = json!({ "nodeSelectorTerms": null });
        let affinity = json!({ "requiredDuringSchedulingIgnoredDuringExecution": required });
        let mut odd = pod(
            "odd",
            json!({
                "terminationGracePeriodSeconds": -1,
                "affinity": { "nodeAffinity": affinity },
                "tolerations": [{ "operator": "Gt", "key": "k", "value": "1" }],
                "containers": [{ "name": "a", "readinessProbe": { "httpGet": { "port": "http" } } }],
            }),
        );
        odd["metadata"]["creationTimestamp"] = Value::Null;
        odd["status"] = json!({
            "phase": "Later",
            "conditions": [{ "type": "Ready", "status": "True", "lastProbeTime": null }],
            "containerStatuses": [{ "name": "a", "state": { "running": { "startedAt": null } } }],
        });
        let pod: Pod = decode(odd, "the pod").unwrap();
        assert!(pod.is_ready() && pod.is_running() && pod.is_irreplaceable());
        assert_eq!(pod.started_at(), None);
    }
}

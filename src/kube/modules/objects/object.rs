//! `kube_object`: creates, patches or deletes one object.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::restart::Restart;
use super::{embedded, field_diff};
use crate::host::{Action, Halt, Site, View};
use crate::kube::actions::{ObjectAction, ObjectOp};
use crate::kube::api::object::{Location, Reference, without_managed_fields};
use crate::kube::api::patch::{self, Merging};
use crate::kube::api::workload::WorkloadKind;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::InputError;

pub const KUBE_OBJECT: Module = Module {
    names: &["kube_object"],
    about: "Create, patch or delete an object of the cluster, or recreate a workload's pods",
    params: &[
        super::API_VERSION.depends_on_others(),
        super::KIND.depends_on_others(),
        super::NAME.depends_on_others(),
        super::NAMESPACE.depends_on_others().by_default("`default`").about("The object's namespace, if its kind has one."),
        Param::optional(&["definition"], Type::Map).depends_on_others().secret().about(
            "The fields that it should have, where a null removes one. It may also name the object, as a manifest does.",
        ),
        Param::optional(&["yaml_data"], Type::Map).depends_on_others()
            .secret()
            .about("For each key of a ConfigMap, the settings to merge into the YAML document under that key."),
        Param::optional(&["state"], Type::Choice(&["present", "patched", "absent", "restarted"])).depends_on_others()
            .by_default("`present`")
            .about("`patched` fails if the object does not exist. `restarted` recreates the pods of a Deployment, StatefulSet or DaemonSet."),
        Param::optional(&["lists"], Type::Choice(&["replace", "extend"]))
            .by_default("`replace`")
            .about("`extend` keeps a list's items, and adds those that it lacks."),
        Param::optional(&["exact"], Type::List)
            .about("Maps with these names, such as `nodeSelector`, lose the keys that are not given."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("300")
            .about("Seconds to wait for its deletion, or for its new pods."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["timeout"]),
    build,
};

struct Object {
    reference: Reference,
    goal: Goal,
    fields: Value,
    yaml_data: Map<String, Value>,
    merging: Merging,
    is_secret: bool,
    timeout: Duration,
}

#[derive(PartialEq)]
enum Goal {
    Present,
    Patched,
    Absent,
}

fn build(args: &Args<'_>) -> Built {
    let mut fields = args.map("definition").cloned().unwrap_or_default();
    let reference = take_reference(args, &mut fields)?;
    let yaml_data = args.map("yaml_data").cloned().unwrap_or_default();
    if !yaml_data.is_empty()
        && (reference.kind != "ConfigMap" || !yaml_data.values().all(Value::is_object))
    {
        let error = args.error("yaml_data", "`yaml_data` takes a map for each key of a ConfigMap");
        return Err(error.hint("write `yaml_data: { config.yaml: { name: value } }`").into());
    }
    let mut fields = Value::from(fields);
    if reference.kind == "Secret" {
        args.renderer.reads().secret = true;
        encode_string_data(&mut fields);
    }
    let timeout = Duration::from_secs(args.number("timeout")?.unwrap_or(300));
    let goal = match args.text("state") {
        Some("restarted") => {
            let Some(kind) = WorkloadKind::parse(&reference.kind) else {
                let error =
                    args.error("state", format!("a {} has no pods to recreate", reference.kind));
                return Err(error.hint("name a Deployment, a StatefulSet or a DaemonSet").into());
            };
            if fields != json!({}) {
                let error = args.error("definition", "`restarted` changes no field");
                return Err(error.hint("patch it in a task of its own").into());
            }
            return Work::on_host(Restart { reference, kind, timeout });
        }
        Some("absent") => Goal::Absent,
        Some("patched") => Goal::Patched,
        _ => Goal::Present,
    };
    let merging = Merging {
        extends_lists: args.text("lists") == Some("extend"),
        exact: args.list("exact").unwrap_or_default(),
    };
    let is_secret = args.renderer.reads().secret;
    Work::on_host(Object { reference, goal, fields, yaml_data, merging, is_secret, timeout })
}

/// Takes the fields that name the object out of `fields`, and those that only a server may set.
fn take_reference(
    args: &Args<'_>,
    fields: &mut Map<String, Value>,
) -> Result<Reference, InputError> {
    let mut metadata = match fields.shift_remove("metadata") {
        Some(Value::Object(metadata)) => metadata,
        None => Map::new(),
        Some(_) => return Err(args.error("definition", "`metadata` must be a map")),
    };
    let either = |name: &str, in_definition: Option<Value>| match (args.value(name), in_definition)
    {
        (Some(given), Some(other)) if *given != other => Err(args
            .error(name, format!("`{name}` differs from the definition's"))
            .hint("keep one")),
        (given, other) => Ok(other.or(given.cloned()).unwrap_or_default()),
    };
    let kind = either("kind", fields.shift_remove("kind"))?;
    let usual =
        if kind.as_str().and_then(WorkloadKind::parse).is_some() { "apps/v1" } else { "v1" };
    let api_version = Some(either("api_version", fields.shift_remove("apiVersion"))?);
    let named = json!({
        "apiVersion": api_version.filter(|it| !it.is_null()).unwrap_or(usual.into()),
        "kind": kind,
        "metadata": {
            "name": either("name", metadata.shift_remove("name"))?,
            "namespace": either("namespace", metadata.shift_remove("namespace"))?,
        },
    });
    // A manifest that was saved from a cluster has these, and they are the server's to set.
    fields.shift_remove("status");
    for key in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
        metadata.shift_remove(key);
    }
    if !metadata.is_empty() {
        fields.shift_insert(0, "metadata".into(), metadata.into());
    }
    Reference::of(&named).ok_or_else(|| {
        let error = args.error("definition", "this task does not name a valid object");
        error
            .hint("give `kind` and `name`, of letters, digits and `-_.:@`, here or in `definition`")
    })
}

/// The server keeps only `data`, so that is what can be compared.
fn encode_string_data(fields: &mut Value) {
    let plain = fields.as_object_mut().and_then(|fields| fields.shift_remove("stringData"));
    for (key, value) in plain.iter().filter_map(Value::as_object).flatten() {
        let text = (!value.is_null()).then(|| crate::render::jinja::to_text(value));
        let encoded = json!({ "data": { key: text.map(|text| BASE64_STANDARD.encode(text)) } });
        match fields.get_mut("data").and_then(Value::as_object_mut) {
            Some(data) => drop(data.insert(key.clone(), encoded["data"][key].clone())),
            None => fields["data"] = encoded["data"].clone(),
        }
    }
}

impl Resource for Object {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let reference = &self.reference;
        let Some(location) = Location::of(host, reference)? else {
            return self.without_its_kind(host);
        };
        match (location.read(host)?, &self.goal) {
            (None, Goal::Absent) => Ok(Decision::unchanged(format!("{reference} is absent"))),
            (Some(live), Goal::Absent) => self.delete(host, &location, &live),
            (Some(live), _) => self.patch(host, &location, &live),
            (None, Goal::Present) => self.create(host, &location),
            (None, Goal::Patched) => {
                host.may_gain_objects();
                Err(Halt::Fail(format!("the cluster has no {reference}")))
            }
        }
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Object {
    fn without_its_kind(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let Reference { api_version, kind, .. } = &self.reference;
        let why = format!("the cluster has no kind {kind} in {api_version}");
        host.may_gain_objects();
        match self.goal {
            Goal::Absent => Ok(Decision::unchanged(&why).warn(why)),
            _ if host.round.planning || host.round.overdue => Err(Halt::Fail(why)),
            // A definition that has just been made takes a moment to be served.
            _ => Err(Halt::NotYet {
                waiting_for: format!("the kind {kind}"),
                interval: Duration::from_millis(500),
                timeout: Duration::from_secs(5),
            }),
        }
    }

    /// Returns the wanted fields with the merged YAML documents among them, and the diffs of those.
    fn wanted(&self, live: &Value) -> Result<(Value, Decision), Halt> {
        let base = patch::applied(live, &self.fields);
        let rewritten =
            embedded::merge(&base, &self.yaml_data, &self.merging).map_err(Halt::Refuse)?;
        let mut wanted = self.fields.clone();
        if !rewritten.data.is_empty() {
            let mut data = wanted["data"].as_object().cloned().unwrap_or_default();
            data.extend(rewritten.data);
            wanted["data"] = data.into();
        }
        Ok((wanted, Decision { diffs: rewritten.diffs, ..Decision::default() }))
    }

    fn create(&self, host: &View<'_>, location: &Location) -> Result<Decision, Halt> {
        let Reference { api_version, kind, name, .. } = &self.reference;
        let (wanted, embedded) = self.wanted(&Value::Null)?;
        let metadata = json!({ "name": name, "namespace": location.namespace });
        let named = json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata });
        let fields = patch::applied(&Value::Null, &wanted);
        let object = patch::applied(&fields, &named);
        let action = location.action(ObjectOp::Create(object.to_string()));
        let (stored, warnings) = self.dry_run(host, &action)?;
        let changes = if fields == json!({}) {
            Vec::new()
        } else {
            patch::changes("", &Value::Null, &fields)
        };
        let mut decision = self.change(action, changes, embedded);
        decision.warnings.extend(warnings);
        decision.leaves.push(location.predicted(Some(stored.unwrap_or(object))));
        Ok(decision)
    }

    fn patch(&self, host: &View<'_>, location: &Location, live: &Value) -> Result<Decision, Halt> {
        let unchanged = Decision::unchanged(format!("{} is up to date", self.reference));
        if live["metadata"].get("deletionTimestamp").is_some() {
            return Err(Halt::Refuse(format!(
                "{} is being deleted{}",
                self.reference,
                blocking_finalizers(live)
            )));
        }
        let (wanted, embedded) = self.wanted(live)?;
        let Some(mut patch) = self.merging.patch(live, &wanted) else { return Ok(unchanged) };
        let action = |patch: &Value| {
            location.action(ObjectOp::Patch { body: patch.to_string(), is_secret: self.is_secret })
        };
        let version = live["metadata"].get("resourceVersion");
        let (stored, warnings) = match version {
            Some(_) => self.dry_run(host, &action(&patch))?,
            None => (None, Vec::new()),
        };
        let after = match stored {
            Some(stored) => stored,
            None if patch::covers(live, &patch) => return Ok(unchanged),
            None => patch::applied(live, &patch),
        };
        let changes = patch::changes_by(&patch, "", live, &after);
        if changes.is_empty() {
            return Ok(Decision { warnings, ..unchanged });
        }
        // A patch that was computed from the object's content must not overwrite a newer version.
        if let Some(version) =
            version.filter(|_| self.merging.extends_lists || !self.yaml_data.is_empty())
        {
            patch["metadata"]["resourceVersion"] = version.clone();
        }
        let mut decision = self.change(action(&patch), changes, embedded);
        decision.warnings.extend(warnings);
        decision.leaves.push(location.predicted(Some(after.clone())));
        Ok(decision.pin(live["metadata"]["uid"].to_string()))
    }

    fn change(
        &self,
        action: ObjectAction,
        changes: Vec<patch::Change<'_>>,
        mut embedded: Decision,
    ) -> Decision {
        let documents: Vec<_> =
            self.yaml_data.keys().map(|key| patch::field("data", key)).collect();
        let own = changes.into_iter().filter(|change| !documents.contains(&change.path));
        let diffs = own.map(|change| field_diff(&self.reference.kind, "", change));
        embedded.diffs.splice(0..0, diffs);
        let summary = format!("{} {}", action.verb(), self.reference);
        Decision { summary, actions: vec![Action::plugin(action)], ..embedded }
            .pin(self.fields.to_string())
    }

    /// Returns the object as the server would store it, if the server can say, and its warnings.
    fn dry_run(
        &self,
        host: &View<'_>,
        action: &ObjectAction,
    ) -> Result<(Option<Value>, Vec<String>), Halt> {
        let Some(script) = action.dry_run() else { return Ok(Default::default()) };
        let reply = host.query_at(Site::Gateway, script)?;
        let stderr = reply.error_text();
        if reply.succeeded() {
            let warnings = stderr.lines().filter_map(|line| line.strip_prefix("Warning: "));
            let stored = serde_json::from_slice(&reply.stdout).ok().map(without_managed_fields);
            return Ok((stored, warnings.map(Into::into).collect()));
        }
        // Its namespace may not exist yet, and an old webhook may forbid every dry run.
        let cannot_tell = stderr.contains("not found") && host.may_gain_objects()
            || ["support dry run", "support dry-run", "dryRun is not supported"]
                .iter()
                .any(|it| stderr.contains(it));
        match cannot_tell {
            true => Ok(Default::default()),
            false if self.reference.kind == "Secret" && stderr.contains("Invalid value") => {
                Err(Halt::Refuse(format!(
                    "the cluster refuses {} for an invalid value, which is not shown",
                    self.reference
                )))
            }
            false => Err(Halt::Refuse(format!("the cluster refuses this: {}", stderr.trim()))),
        }
    }

    fn delete(&self, host: &View<'_>, location: &Location, live: &Value) -> Result<Decision, Halt> {
        let reference = &self.reference;
        if live["metadata"].get("deletionTimestamp").is_none() {
            let action = Action::plugin(location.action(ObjectOp::Delete));
            let mut decision = Decision::change(format!("delete {reference}"), vec![action]);
            decision.leaves.push(location.predicted(None));
            return Ok(decision.pin(live["metadata"]["uid"].to_string()).rechecked());
        }
        Err(match host.round.overdue {
            true => Halt::Fail(format!(
                "{reference} is still being deleted{}",
                blocking_finalizers(live)
            )),
            false => Halt::NotYet {
                waiting_for: format!("the deletion of {reference}"),
                interval: Duration::from_secs(1),
                timeout: self.timeout,
            },
        })
    }
}

fn blocking_finalizers(live: &Value) -> String {
    let lists = [&live["metadata"]["finalizers"], &live["spec"]["finalizers"]];
    let names: Vec<&str> =
        lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("; it waits for the finalizer {}", names.join(", "))
    }
}

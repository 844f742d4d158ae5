//! Every Node, with only the fields that an overview of the cluster has.
//!
//! Most of a Node is its images and its `managedFields`, which in a large cluster come to more than
//! a reply may have. So the client prints the list again without them.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Listing, ask, decode};
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;
use crate::kube::marks::Managed;
use crate::kube::rollout::Maintenance;

/// Go's templates cannot write JSON strings, so free text is encoded as in a URL's query. The other
/// fields have no character that needs an escape. A null counts as an absent field.
fn template() -> String {
    let annotations = [Managed::ANNOTATION, Maintenance::ANNOTATION].map(|name| {
        format!(r#"{{{{with index . "{name}"}}}}"{name}":"{{{{urlquery .}}}}",{{{{end}}}}"#)
    });
    [
        r#"--output=go-template={"items":[{{range $n, $_ := .items}}{{if $n}},{{end}}{"metadata":{{with .metadata}}{"#,
        r#""labels":{ {{range $key, $value := .labels}}"{{$key}}":"{{$value}}",{{end}}"":null},"#,
        r#""annotations":{ {{with .annotations}}"#,
        &annotations.concat(),
        r#"{{end}}"":null},"name":"{{.name}}"}{{end}},"spec":{ {{with .spec}}"#,
        r#"{{if .unschedulable}}"unschedulable":true,{{end}}{{with .providerID}}"providerID":"{{urlquery .}}",{{end}}"#,
        r#""taints":[{{range $n, $_ := .taints}}{{if $n}},{{end}}"#,
        r#"{"key":"{{.key}}",{{with .value}}"value":"{{.}}",{{end}}"effect":"{{.effect}}"}{{end}}]{{end}} },"#,
        r#""status":{ {{with .status}}"conditions":[{{range .conditions}}{{if eq .type "Ready"}}{"type":"Ready","#,
        r#"{{with .message}}"message":"{{urlquery .}}",{{end}}{{with .reason}}"reason":"{{urlquery .}}",{{end}}"#,
        r#""status":"{{.status}}"}{{end}}{{end}}],"nodeInfo":{ {{with .nodeInfo}}"#,
        r#"{{with .kubeletVersion}}"kubeletVersion":"{{urlquery .}}",{{end}}"#,
        r#"{{with .containerRuntimeVersion}}"containerRuntimeVersion":"{{urlquery .}}",{{end}}{{end}}"":null},"#,
        r#""addresses":[{{range $n, $_ := .addresses}}{{if $n}},{{end}}"#,
        r#"{"type":"{{urlquery .type}}","address":"{{urlquery .address}}"}{{end}}]{{end}} }}{{end}}]}"#,
    ]
    .concat()
}

/// No label or taint has a `%` or a `+`, so all text can be decoded alike.
fn decode_text(value: &mut Value) {
    match value {
        Value::String(text) => {
            *text = percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        }
        Value::Array(items) => items.iter_mut().for_each(decode_text),
        Value::Object(fields) => fields.values_mut().for_each(decode_text),
        _ => {}
    }
}

pub(super) fn list<T: serde::de::DeserializeOwned>(host: &View<'_>) -> Result<Listing<T>, Halt> {
    const SUBJECT: &str = "/api/v1/nodes";
    let reply = ask(host, kubectl(["get", "nodes", "--allow-missing-template-keys", &template()]))?;
    let mut list = decode::parse(&reply.stdout, SUBJECT)?;
    decode_text(&mut list);
    Listing::parse(list.to_string().as_bytes(), SUBJECT)
}

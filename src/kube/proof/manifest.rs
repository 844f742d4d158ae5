//! The probe pod's manifest, and the script in it.

use std::time::Duration;

use serde_json::{Value, json};

use super::Check;
use super::images::Images;
use super::targets::Peer;
use crate::host::files::sha256;
use crate::host::tcp::{CANNOT_TRY, tcp_connect};
use crate::remote::Script;
use crate::sh;

pub const SANDBOX_CONTAINER: &str = "sandbox";

/// The name is the same in every run, so that a run finds what a killed one has left.
pub fn pod_name(node: &str) -> String {
    const LONGEST_HOST_NAME: usize = 63;
    let name = format!("enlist-probe-{node}");
    if name.len() <= LONGEST_HOST_NAME {
        return name;
    }
    format!("enlist-probe-{:.16}", sha256(node.as_bytes()))
}

/// The pod meets the `restricted` Pod Security standard, and has the limits that a quota asks for.
pub fn pod(node: &str, images: &Images, script: &Script, lifetime: Duration) -> Value {
    const NOBODY: u32 = 65534;
    let container = |name: &str, image: &str, command: Value| {
        json!({
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": command,
            "resources": {
                "requests": { "cpu": "10m", "memory": "16Mi" },
                "limits": { "cpu": "1", "memory": "128Mi" },
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
        })
    };
    // The kubelet expands `$(NAME)` in a command, and takes `$$` for `$`.
    let command = json!(["sh", "-c", script.as_str().replace('$', "$$")]);
    let shells = images.shells.iter().enumerate();
    let containers: Vec<Value> = shells
        .map(|(at, image)| container(&format!("checks-{at}"), image, command.clone()))
        .chain(images.sandbox.iter().map(|image| container(SANDBOX_CONTAINER, image, Value::Null)))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name(node),
            "labels": { "app.kubernetes.io/name": "enlist-probe" },
            "annotations": { "sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled" },
        },
        "spec": {
            "nodeName": node,
            "tolerations": [{ "operator": "Exists" }],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": lifetime.as_secs(),
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": NOBODY,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": containers,
        },
    })
}

/// The script reports a line `CHECK STATUS DETAIL` for each check, as the container's termination
/// message, which arrives even where logs do not. A new node's routes and Services can lag, so a
/// check is repeated for `patience`. Calico's image can resolve only through bash, where opening a
/// UDP socket looks the name up and sends it nothing.
pub fn script(name: Option<&str>, peers: &[Peer], patience: Duration) -> Script {
    let cannot = CANNOT_TRY.to_string();
    let mut script = sh! {
        "cannot=", cannot, " patience=", patience.as_secs().to_string(), r#"
has() { command -v "$1" >/dev/null; }
now() { read -r up _ </proc/uptime; echo "${up%.*}"; }
check() {
end=$(($(now) + patience))
while said=$("$1" 2>&1); status=$?; [ $status = 1 ] && [ "$(now)" -lt $end ]; do sleep 1; done
set -f; echo "$1" $status $said >>/dev/termination-log
}
"#,
    };
    if let Some(name) = name {
        script.line(sh! {
            Check::Dns.key(), "() { name=", name, r#"
if has getent; then getent hosts "$name" >/dev/null && return
elif has nslookup; then case $(nslookup "$name" 2>&1) in *Name:*) return 0;; esac
elif has bash; then bash -c 'exec 3<>"/dev/udp/$0/53"' "$name" 2>/dev/null && return
else echo 'the image has no getent, nslookup or bash'; return $cannot; fi
servers=; while read -r key value; do [ "$key" != nameserver ] || servers="$servers $value"; done </etc/resolv.conf
echo "a pod cannot resolve $name through$servers"; return 1
}
check "#, Check::Dns.key(), " &",
        });
    }
    if !peers.is_empty() {
        script.line(sh! {
            Check::PodNetwork.key(), "() {\n",
            "timeout 5 true 2>/dev/null || { echo 'the image has no usable timeout'; return $cannot; }",
        });
        for Peer { label, address, port } in peers {
            script.line(sh! {
                "why=$(exec 2>&1; ", tcp_connect(address, *port, 5), "\n) && return\n",
                "[ $? != $cannot ] || { echo 'the image has no bash, nc or perl'; return $cannot; }\n",
                "echo ", format!("a pod cannot reach {label} at {address}, port {port}:"), " \"${why##*: }.\"",
            });
        }
        script.line(sh!("return 1\n}\ncheck ", Check::PodNetwork.key(), " &"));
    }
    sh!(script, "wait; echo done >>/dev/termination-log")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_node_name_gives_a_valid_pod_name() {
        let long = |last: &str| super::pod_name(&format!("{}{last}", "a.".repeat(126)));
        assert!(long("b").len() <= 63 && long("b") != long("c"));
        assert_eq!(super::pod_name("node6.test"), "enlist-probe-node6.test");
    }
}

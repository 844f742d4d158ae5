//! `kubeadm upgrade` on one host.

use super::UNFINISHED;
use super::edits::UNSET_PROXY;
use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Input, Intent, Plugin};
use crate::kube::actions::kubectl_with;
use crate::kube::version::Version;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// It also upgrades the cluster's own configuration.
    FirstOfControlPlane,
    ControlPlane,
    Worker,
}

#[derive(Debug, Clone)]
pub struct KubeadmUpgrade {
    pub version: Version,
    pub role: Role,
    /// Each has a file's name and its content.
    pub patches: Vec<(String, String)>,
    /// The site's own patches. Those for the static pods are among the edits already.
    pub site_patches: Option<String>,
    pub ignored_checks: Vec<String>,
}

const NOTE_COREFILE: &str = r#"dns() { client --namespace kube-system get configmap coredns --ignore-not-found --output "jsonpath=$1"; }
data=$(dns '{.data}') && corefile=$(dns '{.data.Corefile}') || exit
"#;

/// kubeadm replaces a Corefile that it takes for an old default, and keeps no copy. One that it has
/// migrated to a newer CoreDNS has a backup, and stays.
const RESTORE_COREFILE: &str = r#"restore() { now=$(dns '{.data.Corefile}') && backup=$(dns '{.data.Corefile-backup}') || return
[ -n "$corefile" ] && [ "$now" != "$corefile" ] && [ "$backup" != "$corefile" ] || return 0
printf '{"data": %s}' "$data" | client --namespace kube-system patch configmap coredns --type merge --patch-file /dev/stdin &&
client --namespace kube-system rollout restart deployment coredns; }
tries=0; until restore >>$folder/log 2>&1; do [ $((tries += 1)) -lt 30 ] || { status=1; break; }; sleep 2; done
"#;

/// While kubeadm replaces a host's etcd, which can take a minute, its API server keeps its
/// connections and answers none. The nodes behind them miss their leases, and their pods leave every
/// Service. A server that is told to end sends its clients to the others, and the kubelet starts it
/// again. One in a pod's own network belongs to another cluster.
const SHED_CLIENTS: &str = r#"shed() { etcd=/etc/kubernetes/manifests/etcd.yaml; was=$(cat $etcd) || return
[ "$(client get nodes --selector node-role.kubernetes.io/control-plane --output name | wc -l)" -gt 1 ] || return
while [ "$(cat $etcd)" = "$was" ]; do [ -d $folder ] || return; sleep 0.5; done
for process in /proc/[0-9]*; do
read -r name <$process/comm && [ "$name" = kube-apiserver ] && [ $process/ns/net -ef /proc/self/ns/net ] && kill "${process#/proc/}"
done; }
shed </dev/null >/dev/null 2>&1 &
"#;

impl Plugin for KubeadmUpgrade {
    fn kind(&self) -> &'static str {
        "kubeadm_upgrade"
    }

    fn concern(&self) -> Option<Concern> {
        Some(Concern::Upgrade)
    }

    fn intents(&self) -> Vec<Intent> {
        vec![vec![self.kind().into(), self.version.to_string()]]
    }
}

impl Effect for KubeadmUpgrade {
    fn describe(&self) -> String {
        match self.role {
            Role::FirstOfControlPlane => format!("kubeadm upgrade apply v{}", self.version),
            Role::ControlPlane | Role::Worker => "kubeadm upgrade node".into(),
        }
    }

    /// kubeadm writes to a file and not to the channel, so that a lost connection cannot cut it short.
    fn script(&self) -> Script {
        let mut script = sh! {
            Script::from_code(UNSET_PROXY), "folder=/run/enlist-upgrade; trap 'rm -rf $folder' EXIT; trap 'exit 143' TERM\n",
            "rm -rf $folder; mkdir -m 700 $folder $folder/patches || exit\n",
        };
        if let Some(site) = &self.site_patches {
            script.line(sh! {
                "for file in ", site, "/kubeletconfiguration* ", site, "/corednsdeployment*; do ",
                "[ ! -f \"$file\" ] || cp \"$file\" $folder/patches || exit; done",
            });
        }
        for (name, content) in &self.patches {
            script.line(sh!("printf %s ", content, " >$folder/patches/", name, " || exit"));
        }
        let verb = match self.role {
            Role::FirstOfControlPlane => sh!("apply --yes ", format!("v{}", self.version)),
            Role::ControlPlane | Role::Worker => sh!("node"),
        };
        let ignored =
            self.ignored_checks.iter().map(|name| format!("--ignore-preflight-errors={name}"));
        // kubeadm gives its test Job 15 seconds, which a busy cluster can miss before anything is changed.
        let run = sh! {
            "for try in 1 2 3; do status=0; kubeadm upgrade ", verb, " --patches $folder/patches ", Script::words(ignored),
            " >$folder/log 2>&1 </dev/null || status=$?\n",
            "[ $status != 0 ] && grep -qF '[ERROR CreateJob]' $folder/log || break; done\n",
        };
        let run = match self.role {
            Role::Worker => run,
            Role::FirstOfControlPlane | Role::ControlPlane => sh! {
                "client() { ", kubectl_with(sh!("\"$@\"")), "; }\n", Script::from_code(NOTE_COREFILE),
                "dd if=/dev/null of=", UNFINISHED, " conv=fsync 2>/dev/null || exit\n",
                Script::from_code(SHED_CLIENTS), run, Script::from_code(RESTORE_COREFILE), "[ $status != 0 ] || rm ", UNFINISHED, "\n",
            },
        };
        sh!(
            script,
            run,
            "[ $status = 0 ] || grep -v '\"logger\":\"etcd-client\"' $folder/log | tail -n 25 >&2; exit $status"
        )
    }

    /// An upgrade cannot be undone, and a reset deletes what it writes.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    /// An input gives the action its own shell, for the minutes that it takes.
    fn input(&self) -> Option<Input> {
        Some(Input::Content(String::new().into()))
    }
}

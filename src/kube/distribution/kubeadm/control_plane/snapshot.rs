//! `etcd_snapshot`: saves etcd's data to a file on the control-plane host.

use super::super::reference::files::is_plain;
use super::require_etcd;
use crate::host::{Action, Halt, Site, View};
use crate::kube::etcd::actions::{EtcdAction, EtcdOp};
use crate::kube::static_pods::StaticPods;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const ETCD_SNAPSHOT: Module = Module {
    names: &["etcd_snapshot"],
    about: "Save a verified snapshot of etcd on the control-plane host, in a new file",
    params: &[
        Param::required(&["folder"], Type::Path)
            .checked(|folder| {
                match folder.as_str().is_none_or(|it| is_plain(it.trim_end_matches('/'))) {
                    true => Ok(()),
                    false => Err("snapshots need a plain absolute path".into()),
                }
            })
            .about("The directory, which is created for root alone if it is missing."),
        Param::required(&["label"], Type::Line)
            .about("The end of the file's name, after the time."),
        Param::optional(&["leaving"], Type::Line)
            .about("A host that is about to leave. The task warns if the snapshot is saved there."),
        Param::optional(&["here"], Type::Bool).by_default("`false`").about(
            "Save it on the task's own host, which must have joined the control plane by then.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

/// The file system may be etcd's own, so a snapshot must not fill it.
const SPARE_MIB: u64 = 512;

struct Snapshot {
    folder: String,
    label: String,
    leaving: Option<String>,
    site: Site,
}

fn build(args: &Args<'_>) -> Built {
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !".-_".contains(c);
    Work::on_host(Snapshot {
        folder: args.need("folder", Args::text)?.trim_end_matches('/').into(),
        label: args.need("label", Args::text)?.replace(is_odd, "-").chars().take(150).collect(),
        leaving: args.string("leaving"),
        site: if args.flag("here") == Some(true) { Site::Host } else { Site::Gateway },
    })
}

impl Resource for Snapshot {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let Self { folder, label, leaving, site } = self;
        let free = host.query_at(
            *site,
            sh! {
                "folder=", folder, "; until [ -d \"$folder/\" ]; do folder=${folder%/*}; done\n",
                "stat -f -c '%a %S' \"$folder/\"",
            },
        );
        let (etcd, pods) = (require_etcd(host), StaticPods::read(host, *site));
        let (etcd, host_name, free) = (etcd?, pods?.host_name, free?.text());
        let url = etcd.healthy_urls(None).into_iter().next().filter(|_| etcd.quorum().holds());
        let url = url.ok_or_else(|| Halt::Refuse(etcd.lost_quorum().unwrap_or_default()))?;

        let sizes = etcd.members.iter().filter_map(|member| Some(member.status.as_ref()?.db_size));
        let needed = (sizes.max().unwrap_or(0) >> 20) + SPARE_MIB;
        let numbers = free.split_whitespace().filter_map(|number| number.parse().ok());
        let free = numbers.reduce(u64::saturating_mul).unwrap_or(0) >> 20;
        if free < needed {
            return Err(Halt::Refuse(format!(
                "{folder} on {host_name} has {free} MiB free, and a snapshot of etcd needs {needed} MiB; free some, or set `etcd_snapshot_dir`"
            )));
        }
        let time = match host.round.planning {
            true => "TIME".into(),
            false => jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string(),
        };
        let file = format!("etcd-{time}-{label}.db");
        let path = format!("{folder}/{file}");
        let summary = format!("save a snapshot of etcd as {path} on {host_name}");
        let op = EtcdOp::Snapshot { url, folder: folder.clone(), file, site: *site };
        let action = Action::plugin(EtcdAction { client: etcd.client, op });
        let mut decision = Decision { is_message: true, ..Decision::change(summary, vec![action]) };
        let short = |name: &str| name.split('.').next().map(str::to_lowercase);
        if leaving.as_deref().is_some_and(|name| short(name) == short(&host_name)) {
            decision.warnings.push(format!(
                "{host_name} is the host that leaves, since no other in `control_plane` answers; copy the snapshot before you wipe its disk"
            ));
        }
        Ok(decision.result("host", host_name).result("path", path))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        self.site == Site::Host
    }
}

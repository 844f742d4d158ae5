//! The changes to etcd, and its snapshots.

use super::{Client, MemberId};
use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Intent, Plugin, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct EtcdAction {
    pub client: Client,
    pub op: EtcdOp,
}

#[derive(Debug, Clone)]
pub enum EtcdOp {
    Snapshot {
        url: String,
        folder: String,
        file: String,
        site: Site,
    },
    /// `url` is the leader's, since only it can hand over.
    MoveLeader {
        from: String,
        url: String,
        to: MemberId,
    },
    Remove {
        label: String,
        id: MemberId,
        /// The healthy voters that stay.
        urls: Vec<String>,
        /// How many of them make the quorum afterwards.
        majority: usize,
    },
}

/// The stream is lines of JSON, and its last 32 bytes are the SHA-256 of the rest.
const SAVE: &str = r#"part=$(mktemp "$folder/.part.XXXXXX") || exit; trap 'rm -f "$part"' EXIT; trap 'exit 143' TERM
etcd_post "$url" /v3/maintenance/snapshot '{}' --request-timeout=0 |
sed -n 's/.*"blob": *"\([^"]*\)".*/\1/p' | base64 -d >"$part"
[ "$(head -c -32 "$part" | sha256sum)" = "$(tail -c 32 "$part" | od -An -v -tx1 | tr -d ' \n')  -" ] ||
{ echo 'the snapshot is incomplete' >&2; exit 1; }
dd if=/dev/null of="$part" conv=notrunc,fsync 2>/dev/null && mv "$part" "$folder/$file""#;

/// etcd itself refuses for a few seconds after a member has reconnected.
const REMOVE: &str = r#"; for try in 1 2 3 4 5 6 7 8; do healthy=0
for url; do ! etcd_health "$url" 2>/dev/null || { healthy=$((healthy + 1)); through=$url; }; done
if [ $healthy -lt $majority ]; then why="only $healthy of the members that stay are healthy, so etcd would lose its quorum"
else why=$(etcd_change "$through" /v3/cluster/member/remove "$body") && exit; fi
case $why in *'member not found'*) exit 0;; esac; sleep 2; done
echo "$why" >&2; exit 1"#;

impl Plugin for EtcdAction {
    fn kind(&self) -> &'static str {
        "etcd"
    }

    fn concern(&self) -> Option<Concern> {
        matches!(self.op, EtcdOp::Remove { .. }).then_some(Concern::Removal)
    }

    fn intents(&self) -> Vec<Intent> {
        vec![match &self.op {
            EtcdOp::Snapshot { folder, .. } => vec!["snapshot etcd".into(), folder.clone()],
            EtcdOp::MoveLeader { from, .. } => vec!["move etcd's leader".into(), from.clone()],
            EtcdOp::Remove { id, .. } => vec!["remove an etcd member".into(), id.to_string()],
        }]
    }
}

impl Effect for EtcdAction {
    fn describe(&self) -> String {
        match &self.op {
            EtcdOp::Snapshot { folder, file, .. } => format!("save etcd to {folder}/{file}"),
            EtcdOp::MoveLeader { from, .. } => format!("move etcd's leadership away from {from}"),
            EtcdOp::Remove { label, id, .. } => format!("remove etcd's member {label} ({id})"),
        }
    }

    fn script(&self) -> Script {
        let request = match &self.op {
            EtcdOp::Snapshot { url, folder, file, .. } => sh! {
                "url=", url, " folder=", folder, " file=", file, "\n",
                "mkdir -p -m 700 \"$folder\" || exit\n", Script::from_code(SAVE),
            },
            EtcdOp::MoveLeader { url, to, .. } => sh! {
                "why=$(etcd_change ", url, " /v3/maintenance/transfer-leadership ",
                format!(r#"{{"targetID": "{}"}}"#, to.0), ") && exit\n",
                "case $why in *'not leader'*) exit 0;; esac; echo \"$why\" >&2; exit 1",
            },
            EtcdOp::Remove { id, urls, majority, .. } => sh! {
                "set -- ", Script::words(urls), "; majority=", majority.to_string(),
                " body=", format!(r#"{{"ID": "{}"}}"#, id.0), Script::from_code(REMOVE),
            },
        };
        sh!(self.client.functions(), request)
    }

    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn site(&self) -> Site {
        match self.op {
            EtcdOp::Snapshot { site, .. } => site,
            EtcdOp::MoveLeader { .. } | EtcdOp::Remove { .. } => Site::Gateway,
        }
    }
}

//! Symptoms in etcd, and in a control-plane host's certificates.

use super::{Source, Symptoms};
use crate::host::{Halt, View};
use crate::kube::api::node;
use crate::kube::certificates::{Certificate, WARNING_DAYS};
use crate::kube::etcd::{Etcd, Member};

pub(super) fn etcd(host: &View<'_>) -> Symptoms {
    let Some(etcd) = Etcd::read(host)? else { return Ok(Vec::new()) };
    let nodes = node::identities(host)?;
    let symptom = |member: &Member| {
        let has_node = nodes.iter().any(|node| member.is_on(&node.name, &node.addresses));
        let source = match member {
            Member { is_learner: true, .. } => Source::EtcdLearner,
            _ if etcd.is_stacked && !has_node => Source::EtcdOrphan,
            Member { fault: Some(_), .. } => Source::EtcdMember,
            _ => return None,
        };
        Some(source.symptom(
            format!("etcd member {}", member.label()),
            format!("{member}; {}", etcd.quorum()),
        ))
    };
    let alarms = etcd.alarms().into_iter().map(|alarm| Source::EtcdAlarm.symptom("etcd", alarm));
    Ok(etcd.members.iter().filter_map(symptom).chain(alarms).collect())
}

/// Names the certificates that have ended, or will soon.
pub(super) fn certificates(host: &View<'_>) -> Result<Option<(Source, String)>, Halt> {
    let mut ending = Certificate::all(host)?;
    ending.retain(Certificate::ends_soon);
    let text = ending.split_first().map(|(first, more)| match more.len() {
        0 => first.describe(),
        more => format!("{}, and {more} more within {WARNING_DAYS} days", first.describe()),
    });
    Ok(text.map(|text| (Source::Certificate, text)))
}

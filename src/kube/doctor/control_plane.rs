//! Symptoms in etcd, and in a control-plane host's certificates.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use x509_parser::pem::Pem;

use super::{Source, Symptoms};
use crate::facts::sections::{self, Sections};
use crate::host::{Halt, Site, View};
use crate::kube::api::node;
use crate::kube::distribution::Distribution;
use crate::kube::etcd::{Etcd, Member};
use crate::remote::Script;
use crate::sh;

const WARNING_DAYS: i64 = 30;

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

/// Names the certificates that have ended, or will soon. A kubeconfig also holds a key, so only its
/// certificate is read.
pub(super) fn certificates(host: &View<'_>) -> Result<Option<(Source, String)>, Halt> {
    let mut patterns = Script::default();
    for pattern in Distribution::layouts().flat_map(|layout| layout.control_plane_certificates) {
        patterns.code(" ").code(pattern);
    }
    let script = sh! {
        sections::prelude(), "for path in", patterns, r#"; do [ -r "$path" ] || continue; section "$path"
    sed -n -e '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' -e 's/^ *client-certificate-data: *//p' "$path"; done"#,
    };
    let (reply, lead) = (host.query(script), host.clock_lead(Site::Host));
    let (text, now) = (reply?.text(), lead?.saturating_add(Timestamp::now().as_second()));
    Ok(ending(&Sections::new(&text), now).map(|text| (Source::Certificate, text)))
}

fn ending(files: &Sections<'_>, now: i64) -> Option<String> {
    let last_day = now.saturating_add(WARNING_DAYS * 86_400);
    let ends = files.all().filter_map(|(path, text)| Some((end_of(text)?, path)));
    let mut ending = Vec::from_iter(ends.filter(|(end, _)| *end < last_day));
    ending.sort_unstable();
    let (end, path) = *ending.first()?;
    let (verb, day) = (
        if end < now { "ended" } else { "ends" },
        Timestamp::from_second(end).ok()?.strftime("%Y-%m-%d"),
    );
    Some(match ending.len() - 1 {
        0 => format!("{path} {verb} on {day}"),
        more => format!("{path} {verb} on {day}, and {more} more within {WARNING_DAYS} days"),
    })
}

/// During a CA's rotation, a file has the old certificate beside the new, and the new one counts.
fn end_of(text: &str) -> Option<i64> {
    let pem = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into());
    let end = |block: Pem| Some(block.parse_x509().ok()?.validity().not_after.timestamp());
    let first = Pem::iter_from_buffer(&pem).next()?.ok()?;
    let is_authority = first.parse_x509().ok()?.is_ca();
    let all = Pem::iter_from_buffer(&pem).map_while(Result::ok);
    if is_authority { all.filter_map(end).max() } else { end(first) }
}

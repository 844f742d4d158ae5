//! What `enlist trust` found or did, host by host.

use console::Style;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::text::{self, style_of};
use super::{Format, Kind, counted, output};
use crate::engine::{Stats, Status};
use crate::review::VERSION;

#[derive(Serialize)]
pub struct Finding {
    pub status: Status,
    pub fingerprint: Option<String>,
    pub summary: String,
}

#[derive(Serialize)]
pub struct HostTrust {
    #[serde(skip)]
    pub name: String,
    pub host_key: Finding,
    pub public_key: Option<Finding>,
}

pub struct TrustReport {
    pub kind: Kind,
    pub hosts: Vec<HostTrust>,
}

impl HostTrust {
    fn findings(&self) -> impl Iterator<Item = (&'static str, &Finding)> {
        let public_key = self.public_key.as_ref().map(|finding| ("your key", finding));
        [("host key", &self.host_key)].into_iter().chain(public_key)
    }
}

impl TrustReport {
    pub fn count(&self, status: Status) -> usize {
        let findings = self.hosts.iter().flat_map(HostTrust::findings);
        findings.filter(|(_, finding)| finding.status == status).count()
    }

    pub fn print(&self, format: Format) {
        match format {
            Format::Json => output::json(&self.document()),
            _ => output::stdout(&self.text(console::colors_enabled())),
        }
    }

    /// For the plan that goes before a question.
    pub fn print_to_stderr(&self) {
        output::stderr(&self.text(console::colors_enabled_stderr()));
    }

    fn text(&self, colour: bool) -> String {
        let bold = |line: &str| text::line(colour, 0, Style::new().bold(), line);
        let mut page = String::new();
        for host in &self.hosts {
            page += &bold(&host.name);
            for (subject, Finding { status, fingerprint, summary }) in host.findings() {
                let key = fingerprint.as_ref().map(|key| format!("{subject} {key}: "));
                let line = key.unwrap_or_default() + summary;
                page += &text::line(colour, 2, style_of(*status), &line);
            }
        }
        let changes = match self.count(Status::Changed) {
            0 => "no changes".to_owned(),
            changes => counted(changes, "change"),
        };
        let others: String = [(Status::Failed, "failed"), (Status::Unreachable, "unreachable")]
            .into_iter()
            .filter(|(status, _)| self.count(*status) > 0)
            .map(|(status, word)| format!(", {} {word}", self.count(status)))
            .collect();
        let label = if self.kind == Kind::Apply { "Applied" } else { "Plan" };
        page + "\n" + &bold(&format!("{label}: {changes}{others}."))
    }

    fn document(&self) -> Value {
        let by_host = |value: fn(&HostTrust) -> Value| -> Map<String, Value> {
            self.hosts.iter().map(|host| (host.name.clone(), value(host))).collect()
        };
        let stats = by_host(|host| {
            let mut stats = Stats::default();
            for (_, finding) in host.findings() {
                stats.count(finding.status, finding.status == Status::Changed);
            }
            json!(stats)
        });
        let hosts = by_host(|host| json!(host));
        json!({ "version": VERSION, "mode": self.kind, "hosts": hosts, "stats": stats })
    }
}

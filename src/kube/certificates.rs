//! When a control-plane host's certificates end.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use x509_parser::pem::Pem;

use super::distribution::Distribution;
use crate::host::{Halt, Site, View};
use crate::remote::Script;
use crate::remote::sections::{self, Sections};
use crate::sh;

pub const WARNING_DAYS: i64 = 30;
const DAY: i64 = 86_400;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Certificate {
    pub ends: Timestamp,
    pub path: String,
    /// It is counted on the host's clock, and is negative once the certificate has ended.
    pub days_left: i64,
}

impl Certificate {
    /// Returns the host's certificates, with the one that ends first in front. A kubeconfig also
    /// holds a key, so only its certificate is read.
    pub fn all(host: &View<'_>) -> Result<Vec<Self>, Halt> {
        let mut patterns = Script::default();
        for pattern in Distribution::layouts().flat_map(|layout| layout.control_plane_certificates)
        {
            patterns.code(" ").code(pattern);
        }
        let script = sh! {
            sections::prelude(), "for path in", patterns, r#"; do [ -r "$path" ] || continue; section "$path"
        sed -n -e '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' -e 's/^ *client-certificate-data: *//p' "$path"; done"#,
        };
        let (reply, lead) = (host.query(script), host.clock_lead(Site::Host));
        let (text, now) = (reply?.text(), lead?.saturating_add(Timestamp::now().as_second()));
        let certificate = |(path, text): (&str, &str)| {
            let end = end_of(text)?;
            let days_left = end.saturating_sub(now).div_euclid(DAY);
            Some(Self { ends: Timestamp::from_second(end).ok()?, path: path.into(), days_left })
        };
        let mut all = Vec::from_iter(Sections::new(&text).all().filter_map(certificate));
        all.sort_unstable();
        Ok(all)
    }

    pub fn ends_soon(&self) -> bool {
        self.days_left < WARNING_DAYS
    }

    /// It reads as in "/a.crt ends on 2027-01-31".
    pub fn describe(&self) -> String {
        let verb = if self.days_left < 0 { "ended" } else { "ends" };
        format!("{} {verb} on {}", self.path, self.ends.strftime("%Y-%m-%d"))
    }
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

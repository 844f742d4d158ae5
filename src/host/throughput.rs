//! Measures how fast the controller can send to a host over the existing connection.

use super::{Halt, Observation, Probe, Request, View};
use crate::sh;

/// The first part only lets TCP get up to speed. Each has a deadline, for a slow link.
const WARM_UP_BYTES: usize = 4 << 20;
const MEASURED_BYTES: usize = 16 << 20;

pub(super) fn request() -> Request {
    let script = sh! {
        "now() { read -r up _ </proc/uptime; echo \"${up%.*}${up#*.}\"; }\n",
        "timeout 4 head -c ", WARM_UP_BYTES.to_string(), " >/dev/null; start=$(now)\n",
        "bytes=$(timeout 6 head -c ", MEASURED_BYTES.to_string(), " | wc -c); echo $bytes $(($(now) - start))",
    };
    let request =
        Request::new(script, |reply| vec![(Probe::Throughput, Observation::Reply(reply))]);
    Request { noise_bytes: WARM_UP_BYTES + MEASURED_BYTES, ..request }
}

impl View<'_> {
    pub fn mbit_from_controller(&self) -> Result<u64, Halt> {
        let Observation::Reply(reply) = self.observation(Probe::Throughput)? else {
            return Err(Halt::Unobserved);
        };
        let numbers: Vec<u64> =
            reply.text().split_whitespace().filter_map(|it| it.parse().ok()).collect();
        match numbers[..] {
            [bytes, hundredths] if reply.stderr.is_empty() => {
                Ok(bytes.saturating_mul(8) / hundredths.max(1) / 10_000)
            }
            _ => Err(Halt::Fail(format!("cannot measure the link: {}", reply.error_text().trim()))),
        }
    }
}

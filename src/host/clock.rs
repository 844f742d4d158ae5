//! Measures a machine's clock against the controller's at the moment when the answer arrives. This
//! lets two machines be compared even if their answers arrive seconds apart.

use super::{Halt, Observation, Probe, Request, Site, View};
use crate::sh;

pub(super) fn request(site: Site) -> Request {
    let request = Request::new(sh!("exec date +%s"), move |reply| {
        let observation = match reply.text().trim().parse::<i64>() {
            Ok(time) => {
                Observation::Seconds(time.saturating_sub(jiff::Timestamp::now().as_second()))
            }
            Err(_) => {
                Observation::Failed(format!("cannot read the clock: {}", reply.error_text().trim()))
            }
        };
        vec![(Probe::Clock(site), observation)]
    });
    Request { site, ..request }
}

impl View<'_> {
    /// Returns how many seconds the machine's clock is ahead of the controller's.
    pub fn clock_lead(&self, site: Site) -> Result<i64, Halt> {
        match self.observation(Probe::Clock(site))? {
            Observation::Seconds(lead) => Ok(*lead),
            _ => Err(Halt::Unobserved),
        }
    }
}

//! A host that is still in its first boot.

use super::{Fault, Kind, Wanted};
use crate::host::{Halt, View};
use crate::modules::cloud_init::CloudInit;

const RUNNING: Kind = Kind {
    id: "cloud-init-running",
    cause: "cloud-init has not finished, and may still change the host's packages and files.",
};

pub(super) fn find(host: &View<'_>, _: &Wanted) -> Result<Vec<Fault>, Halt> {
    let fix = "Wait for it, as `enlist scaleup` does. `cloud-init status --long` shows its stage.";
    let is_running = matches!(CloudInit::read(host)?, CloudInit::Running);
    Ok(Vec::from_iter(
        is_running.then(|| RUNNING.planned("cloud-init", "it is still running", fix)),
    ))
}

//! Settings of the machine itself. Each is changed both in the running kernel and in the file that
//! applies at boot.

mod cron;
mod find_service;
mod hostname;
mod mount;
mod pam_limits;
mod reboot;
mod seboolean;
mod sefcontext;
mod selinux;
mod semanage;
mod seport;
mod swap;
mod timezone;

pub use cron::CRON;
pub use find_service::FIND_SERVICE;
pub use hostname::HOSTNAME;
pub use mount::MOUNT;
pub use pam_limits::PAM_LIMITS;
pub use reboot::REBOOT;
pub use seboolean::SEBOOLEAN;
pub use sefcontext::SEFCONTEXT;
pub use selinux::SELINUX;
pub use seport::SEPORT;
pub use swap::SWAP;
pub use timezone::TIMEZONE;

use super::files::{Changes, Writer};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};

const FSTAB: &str = "/etc/fstab";

/// Writes these lines to a file, unless it already has them. Its attributes are kept.
fn put_lines(
    changes: &mut Changes,
    host: &View<'_>,
    path: &RemotePath,
    old: &str,
    lines: &[String],
) -> Result<(), Halt> {
    if !old.lines().eq(lines) {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        Writer::default().put_into(
            changes,
            host,
            path,
            crate::host::files::text::encode(&text).into(),
        )?;
    }
    Ok(())
}

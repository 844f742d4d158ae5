//! The host's proxy setting, for the scripts that use the network.
//!
//! It is kept in one file on the host, which units read too. So its password never appears in argv,
//! and every later run finds it, whatever its playbook.

use crate::remote::Script;
use crate::sh;

/// Assignments that both `sh` and systemd's `EnvironmentFile` read.
pub const FILE: &str = "/etc/enlist/proxy.env";

pub fn exports() -> Script {
    sh!("if [ -r ", FILE, " ]; then set -a; . ", FILE, "; set +a; fi\n")
}

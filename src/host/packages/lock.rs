//! Finds the process that holds a package manager's lock, without touching the lock.

use super::Format;
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

const DEB_LOCKS: &str = "set -- /var/lib/dpkg/lock-frontend /var/lib/dpkg/lock \
    /var/lib/apt/lists/lock /var/cache/apt/archives/lock\n";

/// yum and dnf also lock by writing their process id to a file, which outlives a crash.
const RPM_LOCKS: &str = r#"for file in /var/run/yum.pid /var/lib/dnf/rpmdb_lock.pid /var/cache/dnf/*_lock.pid; do
pid=; [ -r "$file" ] && read -r pid <"$file"; [ -n "$pid" ] && holder "$pid"
done
set -- /var/lib/rpm/.rpm.lock /usr/lib/sysimage/rpm/.rpm.lock /run/dnf/rpmtransaction.lock
"#;

/// On overlayfs and btrfs, the device in /proc/locks differs from the one that `stat` gives. So the
/// inode finds a candidate, and its open files confirm it.
const FIND_HOLDER: &str = r#"inodes=$(stat -Lc ':%i:' "$@" 2>/dev/null)
while read -r _ _ _ _ pid file _; do
case $inodes in *":${file##*:}:"*) for open in /proc/"$pid"/fd/*; do
for lock do [ "$open" -ef "$lock" ] && holder "$pid"; done
done;; esac
done </proc/locks
"#;

impl View<'_> {
    /// Returns the holder's name and process id, formatted for a message.
    pub fn package_lock_holder(&self, format: Format) -> Result<Option<String>, Halt> {
        let script = sh!(
            "holder() { [ -r \"/proc/$1/comm\" ] && read -r name <\"/proc/$1/comm\" && ",
            "printf '%s (process %s)' \"$name\" \"$1\" && exit; }\n",
            Script::from_code(if format == Format::Deb { DEB_LOCKS } else { RPM_LOCKS }),
            Script::from_code(FIND_HOLDER)
        );
        Ok(Some(self.query(script)?.text().into_owned()).filter(|holder| !holder.is_empty()))
    }
}

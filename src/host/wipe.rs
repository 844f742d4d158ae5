//! Deletes the state that a kubelet or a runtime keeps, and never what is mounted inside it.

use serde::Serialize;

use super::{Effect, Footprint};
use crate::remote::Script;
use crate::sh;

/// Defines `mounts_below FOLDER`, deepest first, and `unmount_below FOLDER`, which ends the script
/// unless none is left. A mount whose server is gone can only be detached. The rounds are for
/// mounts that hide others.
pub const MOUNT_FUNCTIONS: &str = r#"fail() { printf '%s\n' "$1" >&2; exit 1; }
mount_points() { cut -d ' ' -f 2 /proc/self/mounts | sed 's/\\040/ /g; s/\\011/	/g; s/\\134/\\/g'; }
mounts_below() {
[ -d "$1" ] || return 0
real=$(cd -P "$1" && pwd) || exit
mount_points | grep -F -e "$real/" | sort -r | while IFS= read -r point; do
case $point in "$real"/*) printf '%s\n' "$point";; esac; done; }
unmount_below() {
[ -r /proc/self/mounts ] || fail 'cannot read the mount table'
for _ in 1 2 3 4; do
left=$(mounts_below "$1") || exit; [ -n "$left" ] || return 0
printf '%s\n' "$left" | while IFS= read -r point; do
timeout 20 umount "$point" || timeout 20 umount -l "$point"; done 2>/dev/null || :
done
fail "cannot unmount this, so nothing in $1 was deleted: $left"; }
"#;

/// A folder that is a link or a file system of its own is only emptied.
const FOLDER_FUNCTIONS: &str = r#"is_fixed() { [ -L "$1" ] || mount_points | grep -qxF -e "$(cd -P "$1" && pwd)"; }
contents() { folder=$1; shift; find "$folder/." -mindepth 1 -maxdepth 1 ! -name lost+found "$@"; }
"#;

#[derive(Debug, Clone, Serialize)]
pub struct Wipe {
    pub paths: Vec<String>,
}

impl Wipe {
    fn for_each_path(&self, body: &'static str) -> Script {
        let [mounts, folders, body] =
            [MOUNT_FUNCTIONS, FOLDER_FUNCTIONS, body].map(Script::from_code);
        sh!(mounts, folders, "for path in ", Script::words(&self.paths), "; do\n", body, "\ndone")
    }

    /// Prints the paths at which there is something to delete.
    pub fn query(&self) -> Script {
        self.for_each_path(
            r#"[ -e "$path" ] || continue
if [ ! -d "$path" ] || [ -n "$(contents "$path")" ] || ! is_fixed "$path"; then printf '%s\n' "$path"; fi"#,
        )
    }
}

impl Effect for Wipe {
    fn describe(&self) -> String {
        format!("delete {}", self.paths.join(", "))
    }

    fn script(&self) -> Script {
        self.for_each_path(
            r#"[ -d "$path" ] || { rm -f "$path" || exit; continue; }
case $(cd -P "$path" && pwd) in /|/etc|/home|/opt|/root|/srv|/usr|/var|/var/lib) fail "$path leads to a folder of the system";; esac
unmount_below "$path"
contents "$path" -exec rm -rf {} + || exit
is_fixed "$path" || rm -rf "$path" || exit"#,
        )
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }
}

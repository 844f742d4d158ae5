//! Deletes the state that a kubelet or a runtime keeps, and never what is mounted inside it.

use super::files::RealPath;
use super::{Effect, Footprint, Intent, State};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

/// Defines `mounts_below FOLDER`, which lists the deepest first, and `unmount_below FOLDER`, which
/// exits the script unless it unmounts them all. A mount whose server is gone can only be detached.
/// Several rounds are needed for mounts that hide others.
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

/// Defines `wipe PATH`. It does not follow links, and only empties a path that is a mount point.
const WIPE_FUNCTION: &str = r#"wipe() {
if [ -L "$1" ] || [ ! -d "$1" ]; then rm -f "$1" || exit; return; fi
real=$(cd -P "$1" && pwd) || exit
case $real in /|/etc|/home|/opt|/root|/srv|/usr|/var|/var/lib) fail "$1 is a folder of the system";; esac
unmount_below "$1"
find "$1/." -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf {} + || exit
mount_points | grep -qxF -e "$real" || rm -rf "$1" || exit; }
"#;

#[derive(Debug, Clone, Default)]
pub struct Wipe {
    /// Each is deleted with all its content.
    pub paths: Vec<RealPath>,
    /// These folders are then removed if they are empty, in this order.
    pub prune: Vec<RealPath>,
    /// The folders that contain only `paths`. A plan names them instead of their content.
    pub whole: Vec<RealPath>,
    /// The paths that are certain to be absent afterwards.
    pub gone: Vec<RealPath>,
}

/// Prints each mount point on its own line.
pub fn mount_points() -> Script {
    sh!(Script::from_code(MOUNT_FUNCTIONS), "mount_points")
}

fn functions() -> Script {
    sh!(Script::from_code(MOUNT_FUNCTIONS), Script::from_code(WIPE_FUNCTION))
}

/// Defines `take PATH`, which wipes a path unless that would touch one of `keep`.
fn take_function(keep: &[String]) -> Script {
    let mut script = sh!(functions(), "take() {\n");
    for part in keep {
        script.line(sh!(
            "part=",
            part,
            r#"
case $1/ in *"$part"*) return;; esac; case $part in "$1"/*) return;; esac"#
        ));
    }
    sh!(script, "wipe \"$1\"; }\n")
}

/// Wipes these paths in a script, which cannot observe before it acts.
pub fn paths(paths: &[&str], keep: &[String]) -> Script {
    let mut script = take_function(keep);
    paths.iter().for_each(|path| _ = script.line(sh!("take ", path)));
    script
}

/// Like `paths`, for patterns in a folder. A pattern that ends in `/` matches only an empty folder.
pub fn matches(folder: &str, patterns: &[&str], keep: &[String]) -> Script {
    sh! {
        take_function(keep), "folder=", folder, " IFS=\nset -- ", Script::words(patterns), r#"
for pattern; do case $pattern in */) continue;; esac
for path in "$folder"/$pattern; do if [ -e "$path" ] || [ -L "$path" ]; then take "$path"; fi; done; done
for pattern; do case $pattern in */*) for path in "$folder"/${pattern%/*}; do rmdir "$path"; done;; esac
done 2>/dev/null; rmdir "$folder" 2>/dev/null || :"#,
    }
}

/// The intent has a word for each component of the path, so that approving a folder approves
/// everything in it.
fn intent_to_delete(path: &RealPath) -> Intent {
    let parts = path.as_str().split('/').skip(1);
    ["delete"].into_iter().chain(parts).map(str::to_owned).collect()
}

/// No component of a path is empty, so approving this approves nothing inside the folder.
pub(super) fn intent_to_prune(path: &RealPath) -> Intent {
    [intent_to_delete(path), vec![String::new()]].concat()
}

impl Wipe {
    fn named<'a>(&'a self, paths: &'a [RealPath]) -> impl Iterator<Item = &'a RealPath> {
        paths.iter().filter(|path| !self.whole.iter().any(|it| *path == it || path.is_below(it)))
    }

    pub(super) fn intents(&self) -> Vec<Intent> {
        let deleted = self.whole.iter().chain(self.named(&self.paths)).map(intent_to_delete);
        deleted.chain(self.named(&self.prune).map(intent_to_prune)).collect()
    }
}

impl Effect for Wipe {
    fn describe(&self) -> String {
        let whole =
            self.whole.iter().map(|it| format!("delete {it}, which holds only the node's state"));
        let paths = self.named(&self.paths).map(|path| format!("delete {path}"));
        let folders: Vec<&str> = self.named(&self.prune).map(RealPath::as_str).collect();
        let prune =
            (!folders.is_empty()).then(|| format!("remove if empty: {}", folders.join(", ")));
        whole.chain(paths).chain(prune).collect::<Vec<_>>().join("\n")
    }

    fn script(&self) -> Script {
        let words = |paths: &[RealPath]| Script::words(paths.iter().map(RealPath::as_str));
        sh! {
            functions(), "for path in ", words(&self.paths), "; do wipe \"$path\"; done\n",
            "for path in ", words(&self.prune), "; do rmdir \"$path\" 2>/dev/null || :; done",
        }
    }

    /// It undoes changes, so there is nothing to undo in turn.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }

    fn predict(&self, state: &mut State) {
        self.gone.iter().for_each(|path| state.predicted_files.remove(path));
    }
}

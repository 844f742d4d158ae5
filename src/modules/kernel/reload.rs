//! Reads the settings that `sysctl -p` would take from a file.

use indexmap::IndexMap;

use super::sysctl::{is_valid_name, relative_path};
use crate::host::{Halt, View};
use crate::sh;

/// Returns the value that the file gives each parameter, by its path below /proc/sys, and whether
/// the kernel may lack it. A pattern stands for each match that has no line of its own.
pub fn settings_in(host: &View<'_>, text: &str) -> Result<IndexMap<String, (String, bool)>, Halt> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let (mut named, mut patterns) = (IndexMap::new(), Vec::new());
    for (name, value) in lines.filter_map(|line| line.split_once('=')) {
        let (is_optional, name) = (name.starts_with('-'), name.trim_start_matches('-').trim());
        let setting = (value.trim().to_owned(), is_optional);
        if is_valid_name(name) {
            named.insert(relative_path(name), setting);
        } else if is_valid_name(&name.replace(['*', '?'], "a")) {
            patterns.push((relative_path(name), setting));
        }
    }
    let matches = patterns.into_iter().map(|(pattern, setting)| {
        // Unquoted and without field splitting, a value is expanded as a glob but never run.
        let script = sh! {
            "cd /proc/sys || exit; IFS=; glob=", pattern,
            "; for path in $glob; do [ ! -f \"$path\" ] || echo \"$path\"; done",
        };
        let paths = host.query(script)?.text();
        Ok(Vec::from_iter(paths.lines().map(|path| (path.to_owned(), setting.clone()))))
    });
    let mut all: IndexMap<_, _> = Halt::all(matches)?.into_iter().flatten().collect();
    all.extend(named);
    Ok(all)
}

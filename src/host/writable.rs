//! Tests whether paths can be written, and how much free space they have.

use super::files::RealPath;
use super::{Observation, Probe, Request};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Writable {
    /// Whether `test -w` fails. Except under BusyBox, the kernel decides this, and includes ACLs.
    pub is_denied: bool,
    pub is_immutable: bool,
    pub is_append_only: bool,
    /// This is `None` for a file system with no size.
    pub free: Option<FreeBytes>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FreeBytes {
    /// This includes the reserved blocks.
    pub for_root: u64,
    pub for_others: u64,
}

/// Runs one `stat` and one `lsattr` for all paths. A host without `lsattr` reports no attributes.
pub fn request(paths: Vec<RealPath>) -> Request {
    let script = sh! {
        "set -- ", Script::words(paths.iter().map(RealPath::as_str)), "\n",
        "for path do [ -w \"$path\" ] || [ ! -e \"$path\" ] || printf 'denied %s\\n' \"$path\"; done\n",
        "stat -f -c 'free %f,%a,%b,%S %n' -- \"$@\"; lsattr -d \"$@\"\n",
    };
    Request::new(script, move |reply| {
        let text = reply.text();
        let answer = |path: RealPath| {
            let writable = parse(&text, path.as_str());
            (Probe::Writable(path), Observation::Writable(writable))
        };
        paths.into_iter().map(answer).collect()
    })
}

fn parse(text: &str, path: &str) -> Writable {
    let mut writable = Writable::default();
    for line in text.lines().filter_map(|line| line.strip_suffix(path)?.strip_suffix(' ')) {
        match line.split_once(' ') {
            Some(("free", numbers)) => {
                let numbers: Result<Vec<u64>, _> = numbers.split(',').map(str::parse).collect();
                if let Ok([all, unreserved, 1..=u64::MAX, block]) = numbers.as_deref() {
                    let [for_root, for_others] =
                        [all, unreserved].map(|it| it.saturating_mul(*block));
                    writable.free = Some(FreeBytes { for_root, for_others });
                }
            }
            None if line == "denied" => writable.is_denied = true,
            None if line.contains('-') => {
                (writable.is_immutable, writable.is_append_only) =
                    (line.contains('i'), line.contains('a'));
            }
            _ => {}
        }
    }
    writable
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_gets_only_its_own_lines() {
        let text = "denied /a /b\nfree 2,1,9,512 /b\nfree 0,0,0,4096 /a /b\n----i---------e------- /a /b\n";
        let free = Some(FreeBytes { for_root: 1024, for_others: 512 });
        assert_eq!(parse(text, "/b"), Writable { free, ..Writable::default() });
        let locked = Writable { is_denied: true, is_immutable: true, ..Writable::default() };
        assert_eq!(parse(text, "/a /b"), locked);
    }
}

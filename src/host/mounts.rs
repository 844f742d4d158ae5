//! A host's mounts, as `/proc/self/mountinfo` lists them.

use std::path::Path;
use std::sync::Arc;

use super::{Observation, Probe, Request};
use crate::sh;

#[derive(Debug)]
pub struct Mount {
    id: u64,
    parent: u64,
    pub point: String,
    pub is_read_only: bool,
    pub file_system: String,
}

#[derive(Debug)]
pub struct Mounts(Vec<Mount>);

pub fn request() -> Request {
    Request::new(sh!("exec cat /proc/self/mountinfo"), |reply| {
        vec![(Probe::Mounts, Observation::Mounts(Arc::new(Mounts::parse(&reply.text()))))]
    })
}

impl Mounts {
    pub fn parse(table: &str) -> Self {
        let mount = |line: &str| {
            let (own, shared) = line.split_once(" - ")?;
            let (own, shared): (Vec<_>, Vec<_>) =
                (own.split(' ').collect(), shared.split(' ').collect());
            let options = [own.get(5)?, shared.get(2)?];
            Some(Mount {
                id: own.first()?.parse().ok()?,
                parent: own.get(1)?.parse().ok()?,
                point: super::fstab::unescape(own.get(4)?),
                is_read_only: options.iter().any(|list| list.split(',').any(|it| it == "ro")),
                file_system: (*shared.first()?).to_owned(),
            })
        };
        Self(table.lines().filter_map(mount).collect())
    }

    /// Returns the mount that a path is on. One mount can hide another, and the table's order does
    /// not show which, so this descends from the root as the kernel does.
    pub fn of(&self, path: &str) -> Option<&Mount> {
        let is_top =
            |it: &Mount| it.parent == it.id || self.0.iter().all(|other| other.id != it.parent);
        let on_the_way = || self.0.iter().filter(|it| Path::new(path).starts_with(&it.point));
        let top = on_the_way().filter(|it| is_top(it)).min_by_key(|it| it.point.len());
        let next = |above: &&Mount| {
            let children = on_the_way().filter(|it| it.parent == above.id && it.id != above.id);
            children.min_by_key(|it| it.point.len())
        };
        std::iter::successors(top, next).take(self.0.len()).last()
    }

    /// Returns the first mount at or below a path.
    pub fn within(&self, path: &str) -> Option<&Mount> {
        self.0.iter().find(|it| Path::new(&it.point).starts_with(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_lies_on_the_mount_that_hides_the_others() {
        let mounts = Mounts::parse(
            "21 20 0:2 / /run rw - tmpfs tmpfs rw\n\
             20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 ro,errors=remount-ro\n\
             22 20 0:3 / /srv/a\\040b ro - tmpfs tmpfs rw\n\
             23 20 0:4 / /srv rw - xfs /dev/sdb rw\n",
        );
        let is_read_only = |path| mounts.of(path).unwrap().is_read_only;
        assert!(is_read_only("/etc/a") && is_read_only("/runs"));
        assert!(!is_read_only("/run/a") && !is_read_only("/srv/a b/c"));
        assert_eq!(mounts.within("/srv").unwrap().point, "/srv/a b");
    }
}

//! Defaults of a system's image that a node cannot live with, or that its peers may not have.

use super::{Fault, Kind, Wanted};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

const NO_MEMORY_CGROUP: Kind = Kind {
    id: "no-memory-cgroup",
    cause: "The kernel runs without the memory cgroup, which the kubelet needs.",
};
const SELINUX: Kind = Kind {
    id: "selinux-enforcing",
    cause: "SELinux is enforcing, and kubeadm supports only the permissive mode.",
};

/// Prints a word for each finding, with the shell's builtins only. cgroup v1 has the controllers in
/// /proc, and v2 in a file of its own.
fn query() -> Script {
    sh! {
        "if read -r all </sys/fs/cgroup/cgroup.controllers; then case \" $all \" in *' memory '*) ;; *) echo no-memory;; esac\n",
        "else while read -r name _ _ enabled; do [ \"$name $enabled\" != 'memory 0' ] || echo no-memory; done </proc/cgroups; fi\n",
        "read -r mode </sys/fs/selinux/enforce; [ \"$mode\" != 1 ] || echo enforcing",
    }
}

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let found = host.query(query())?.text();
    let fault = |word| {
        match word {
        "no-memory" => Some(NO_MEMORY_CGROUP.refusal(
            "/proc/cmdline",
            "the memory cgroup is turned off",
            "Boot with `cgroup_enable=memory`. On a Raspberry Pi, add it to /boot/firmware/cmdline.txt.",
        )),
        "enforcing" if wanted.warns_of_selinux => {
            Some(SELINUX.warning(
                "/etc/selinux/config",
                "SELinux is enforcing, which can keep a network plugin from the host's files",
                "Set `selinux_state` to `permissive`, as kubeadm's guide does, or to `enforcing` to keep it.",
            ))
        }
        _ => None,
    }
    };
    Ok(found.lines().filter_map(fault).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_query_finds_a_missing_memory_cgroup_in_both_versions() {
        for (file, text, found) in [
            ("cgroup.controllers", "cpu io pids\n", "no-memory\n"),
            ("cgroup.controllers", "cpu memory\n", ""),
            ("cgroups", "cpu 1 9 1\nmemory 0 9 0\n", "no-memory\n"),
            ("cgroups", "memory 2 9 1\n", ""),
            ("enforce", "1", "enforcing\n"),
            ("enforce", "0", ""),
        ] {
            let root = tempfile::tempdir().unwrap();
            std::fs::write(root.path().join(file), text).unwrap();
            let folders = ["/sys/fs/cgroup/", "/sys/fs/selinux/", "/proc/"];
            let query = super::query().as_str().to_owned();
            let query = folders.iter().fold(query, |query, folder| query.replace(folder, ""));
            let mut shell = std::process::Command::new("sh");
            let output = shell.args(["-c", &query]).current_dir(&root).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), found, "{text}");
        }
    }
}

//! Lists mounted file systems, with a fixed number of processes however many mounts there are.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Collector, Facts, known};
use crate::host::fstab;
use crate::remote::{Identity, Reply};
use crate::sh;

/// `awk` keeps the topmost mount of each mount point, and picks one mount point for each device to
/// query for free space. It picks only file system types that are known to be local and that are
/// not below any other type, since a dead server or an automount in the path would block the call
/// inside the kernel. A pod's tmpfs or overlay is dropped as it is read, unless it hides a mount
/// that is listed.
pub const MOUNTS: Collector = Collector {
    name: "mounts",
    facts: &["mounts"],
    script: || {
        sh!(r#"awk '
function is_local(kind) {
  if (!(kind in verdict)) verdict[kind] = kind ~ /^(ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|vfat|exfat|ntfs3|iso9660|squashfs|erofs|overlay|tmpfs|devtmpfs|proc|sysfs)$/
  return verdict[kind]
}
!($2 in mount) { if (!index($1, "/") && is_local($3)) next; order[++count] = $2 }
{ mount[$2] = $0; kind_at[$2] = $3 }
function is_safe(point) {
  do if (point in mount && !is_local(kind_at[point])) return 0
  while (sub("/[^/]*$", "", point) && point != "")
  return 1
}
END {
  for (i = 1; i <= count; i++) {
    $0 = mount[order[i]]
    if ($1 !~ "^/|:/" || $3 == "none") continue
    listed[++shown] = $0
    if ($1 in probed || !is_safe($2)) continue
    point = $2; gsub(/\\040/, " ", point)
    if (point !~ /\\/) { probed[$1]; print point }
  }
  print ""
  for (i = 1; i <= shown; i++) print listed[i]
}' /proc/self/mounts | {
set --; while IFS= read -r point; do [ -n "$point" ] || break; set -- "$@" "$point"; done
cat; echo; [ $# = 0 ] || exec stat -f -c '%S %b %a %c %d %n' "$@"; }"#)
    },
    parse,
};

fn parse(reply: &Reply, _: &Identity) -> Facts {
    let text = reply.text();
    let mut lines = text.lines();
    let table = lines.by_ref().take_while(|line| !line.is_empty());
    let mounts: Vec<fstab::Entry> = table.filter_map(fstab::Entry::parse).collect();
    let by_point: HashMap<&str, Facts> = lines.filter_map(space).collect();
    let by_device: HashMap<&str, &Facts> = (mounts.iter())
        .filter_map(|mount| Some((mount.source.as_str(), by_point.get(mount.point.as_str())?)))
        .collect();
    let describe = |mount: &fstab::Entry| {
        let mut facts = known(json!({
            "mount": mount.point,
            "device": mount.source,
            "fstype": mount.kind,
            "options": mount.options,
            "dump": mount.dump,
            "passno": mount.pass,
        }));
        facts.extend(by_device.get(mount.source.as_str()).copied().cloned().unwrap_or_default());
        facts
    };
    known(json!({ "mounts": mounts.iter().map(describe).collect::<Value>() }))
}

fn space(line: &str) -> Option<(&str, Facts)> {
    let mut fields = line.splitn(6, ' ');
    let mut number = || fields.next()?.parse::<u64>().ok();
    let (size, blocks, free) = (number()?, number()?, number()?);
    let (inodes, free_inodes) = (number()?, number()?);
    let facts = json!({
        "size_total": size.saturating_mul(blocks),
        "size_available": size.saturating_mul(free),
        "block_size": size,
        "block_total": blocks,
        "block_available": free,
        "block_used": blocks.saturating_sub(free),
        "inode_total": inodes,
        "inode_available": free_inodes,
        "inode_used": inodes.saturating_sub(free_inodes),
    });
    Some((fields.next()?, known(facts)))
}

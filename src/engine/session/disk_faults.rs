//! Names a fault of the host's disk, which each program reports in words of its own.

const DISK_FAULTS: [(&[&str], &str); 4] = [
    (&["No space left on device", "enough free space", "more space needed"], "the disk is full"),
    (&["Disk quota exceeded"], "the user's disk quota is used up"),
    (&["Read-only file system", "read only lock file"], "the file system is read-only"),
    // dash and curl do not say why a write failed.
    (&[": I/O error", "curl: (23)"], "a write failed; the disk may be full"),
];

/// Returns `failure`, followed by its cause if `stderr` shows one.
pub fn with_cause(failure: &str, stderr: &str) -> String {
    let mut faults = DISK_FAULTS.iter();
    match faults.find(|(signs, _)| signs.iter().any(|sign| stderr.contains(sign))) {
        Some((_, cause)) => format!("{failure}: {cause}"),
        None => failure.to_owned(),
    }
}

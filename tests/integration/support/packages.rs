//! Installs packages that the lab's mirror lacks, from the machine's own apt sources.

use super::{Lab, Ran};

/// Downloads what a host with the status file `$1` lacks of the other arguments, into `all.tar`.
const DOWNLOAD: &str = r#"status=$1; shift
mkdir -p archives/partial lists/partial
apt() {
    apt-get -qy -o Dir::State::status="$status" -o Dir::Cache="$PWD" -o Debug::NoLocking=true \
        -o APT::Sandbox::User=root --no-install-recommends "$@"
}
apt install --download-only "$@" || {
    apt -o Dir::State::lists="$PWD/lists" update
    apt -o Dir::State::lists="$PWD/lists" install --download-only "$@"
}
tar -cf new.tar archives/*.deb
mv new.tar all.tar"#;

/// The downloads are kept for later runs. All the hosts must be of one kind.
pub fn install(lab: &Lab, hosts: &[&str], names: &[&str]) {
    let status = lab.on(hosts[0], "cat /var/lib/dpkg/status") + "\n";
    let key = enlist::source::sha256(format!("{names:?}{status}").as_bytes());
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("debs-{key:.12}"));
    if !folder.join("all.tar").exists() {
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("status"), status).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.current_dir(&folder).args(["-ec", DOWNLOAD, "sh"]).arg(folder.join("status"));
        Ran::of(shell.args(names)).succeeds();
    }
    for host in hosts {
        lab.put(host, "/tmp/all.tar", std::fs::read(folder.join("all.tar")).unwrap());
        lab.on(
            host,
            "cd /tmp; tar -xf all.tar\n\
             DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends install ./archives/*.deb\n\
             rm -r all.tar archives",
        );
    }
}

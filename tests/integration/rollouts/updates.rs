//! An apt repository whose one package, `site-base`, gets updates.

use std::process::Command;

use crate::support::{Lab, Ran};

pub const ASKS_FOR_A_REBOOT: &str = "touch /run/reboot-required";
pub const BREAKS_CONTAINERD: &str = "echo 'not toml' >>/etc/containerd/config.toml";

/// Publishes a version that runs this script when it is installed.
pub fn publish(lab: &Lab, version: u32, script: &str) {
    let control = format!(
        "Package: site-base\nVersion: {version}\nArchitecture: all\nMaintainer: Lab <lab@example.test>\nDescription: A test\n"
    );
    lab.write("package/DEBIAN/control", control);
    lab.write("package/DEBIAN/postinst", format!("#!/bin/sh\n{script}\n"));
    let build =
        "chmod -R 755 package; mkdir -p lab/www/updates; dpkg-deb --build package lab/www/updates
        cd lab/www/updates; apt-ftparchive packages . >Packages; release=$(apt-ftparchive release .)
        echo \"$release\" >Release; chmod -R a+rX .";
    Ran::of(Command::new("sh").args(["-ec", build]).current_dir(lab.path(""))).succeeds();
}

/// Installs the first version on these hosts.
pub fn subscribe(lab: &Lab, hosts: &[&str]) {
    publish(lab, 1, "");
    for host in hosts {
        lab.put(
            host,
            "/etc/apt/sources.list.d/updates.list",
            "deb [trusted=yes] http://198.18.0.1/updates ./\n",
        );
        lab.on(host, "apt-get update -q && apt-get install -qy site-base");
    }
}

/// Returns the version on each host, with spaces between them.
pub fn installed(lab: &Lab, hosts: &[&str]) -> String {
    Vec::from_iter(hosts.iter().map(|host| lab.on(host, "dpkg-query -W -f '${Version}' site-base")))
        .join(" ")
}

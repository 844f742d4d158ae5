//! Hosts with OpenSSH 10, sudo-rs, uutils and dnf 5. `make test-all` also runs many of the usual
//! scenarios on them, by way of `ENLIST_LAB_LIGHT`.

mod slow {
    use crate::support::{Lab, play};

    const TASKS: &str = "  - copy: {dest: /etc/mounted, content: new}
  - file: {path: /bin/current, src: /etc/mounted, state: link, force: true}
  - dnf: {name: lab-hello-1.0, hold: true}
  - apt: {name: tree}
";

    fn converges_with(system: &str, programs: &[(&str, &str)]) {
        let lab = Lab::of("light", &[system, "--dnf", "h"]);
        for (command, version) in programs {
            lab.try_on("h", command).says(version);
        }
        lab.write(
            "inventory.toml",
            "[all.hosts.h]\nansible_user = 'asker'\nansible_become = true\n\
             ansible_become_password = 'lab-password'",
        );
        lab.on(
            "h",
            "echo old >/srv/inner; : >/etc/mounted; mount --bind /srv/inner /etc/mounted
            ln -s /etc/hosts /usr/bin/current",
        );

        let site = play(TASKS);
        lab.plan(&site).succeeds().counts("h", "changed=4 unknown=0");
        lab.apply(&site).succeeds().counts("h", "changed=4");
        lab.apply(&site).succeeds().counts("h", "changed=0");
        assert_eq!(
            lab.on("h", "echo $(cat /srv/inner) $(readlink /bin/current) $(lab-hello)"),
            "new /etc/mounted lab-hello 1.0"
        );
    }

    #[test]
    fn a_host_with_openssh_10_and_apt_3_converges() {
        converges_with("--debian-13", &[("sshd -V", "OpenSSH_10."), ("apt --version", "apt 3.")]);
    }

    #[test]
    fn a_host_with_sudo_rs_uutils_and_dnf_5_converges() {
        converges_with(
            "--sid",
            &[("sudo --version", "sudo-rs"), ("mv --version", "uutils"), ("dnf --version", "dnf5")],
        );
    }
}

//! The cap on logins through one jump host.

use crate::support::{Lab, Ran};

const HOSTS: usize = 12;

#[test]
fn a_jump_host_drops_no_login_and_other_hosts_cost_no_more_processes() {
    let lab = Lab::light(&["jump", "a"]);
    lab.on("jump", "echo MaxStartups 3 >/etc/ssh/sshd_config.d/0-test.conf");
    lab.control("reboot", &["jump"]);
    let (a, jump) = (lab.address("a"), lab.address("jump"));
    let only_through = format!("INPUT -p tcp --dport 22 ! -s {jump} -j REJECT");
    lab.on("a", &format!("iptables -A {only_through}"));
    let path = std::env::var("PATH").unwrap();
    lab.write_program("bin/ssh", &format!("echo \"$1\" >>calls; PATH='{path}' exec ssh \"$@\""));
    let config = "Host n* direct*\nHostName ADDRESS\nHostKeyAlias a\nHost n?\nProxyJump jump\n";
    lab.write("config", config.replace("ADDRESS", &a) + &lab.read("lab/ssh_config"));
    lab.write("site.yml", "- {hosts: all, gather_facts: false, tasks: [stat: {path: /}]}");

    // How often ssh was started to log in, and to print its config.
    let calls = |inventory: &str, flags: &str| {
        lab.write("inventory.toml", inventory);
        lab.write("calls", "");
        let mut plan = lab.enlist_command(&format!("plan site.yml -F config {flags}"));
        Ran::of(plan.env("PATH", format!("{}:{path}", lab.path("bin").display()))).succeeds();
        ["-N", "-G"].map(|flag| lab.read("calls").lines().filter(|line| *line == flag).count())
    };
    let behind = "config.hosts = ['n[1:9]']
                  own = {hosts = ['n[10:12]'], vars.ansible_ssh_common_args = '-J root@jump'}";
    assert_eq!(calls(behind, "--jump-logins 2"), [HOSTS, HOSTS]);
    assert!(calls(behind, "--jump-logins 99")[0] > HOSTS, "without the cap, none was dropped");
    lab.on("a", &format!("iptables -D {only_through}"));
    assert_eq!(calls("lab.hosts = ['direct[1:3]']", ""), [3, 0]);
}

mod slow {
    use crate::support::Lab;

    #[test]
    fn the_default_suits_a_stock_sshd() {
        let names: Vec<String> = (1..=24).map(|number| format!("n{number}")).collect();
        let hosts: Vec<&str> = names.iter().map(String::as_str).chain(["jump"]).collect();
        let lab = Lab::light(&hosts);
        lab.on("jump", "echo MaxStartups 10 >/etc/ssh/sshd_config.d/0-test.conf");
        lab.control("reboot", &["jump"]);
        let through = "ProxyCommand sh -c 'echo >>calls; exec ssh -F lab/ssh_config -W %h:%p jump'";
        lab.write("config", format!("Host n*\n{through}\n{}", lab.read("lab/ssh_config")));
        lab.enlist("facts -l 'n*' --gather-subset '!all' -F config").succeeds();
        assert_eq!(lab.read("calls").len(), names.len());
    }
}

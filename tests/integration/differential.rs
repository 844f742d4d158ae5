//! The cases under tests/differential/, with ansible-core as the reference.

use crate::support::{Ran, Twins};

#[test]
fn roles_and_their_precedence() {
    Twins::new("roles").agree("--skip-tags left_out").succeeds();
}

#[test]
fn files_links_and_copies() {
    let twins = Twins::single("light --python", "files");
    std::fs::create_dir(twins.lab.path("files/folder/empty")).unwrap();
    Ran::of(twins.lab.command("tar").args(["-czf", "a.tgz", "templates"])).succeeds();
    twins.agree("").succeeds();
}

mod offline {
    use std::collections::BTreeSet;

    use enlist::modules::Module;
    use enlist::playbook::keywords;

    use crate::support::Case;

    /// What no case can hold, and why.
    const NOT_COMPARED: [(&str, &str); 3] = [
        ("id needs reach use with", "Ansible has no such keyword"),
        ("dnf5", "Debian 12 has no dnf 5"),
        ("seboolean", "it needs a kernel with SELinux on, and so two VMs that boot twice"),
    ];

    #[test]
    fn every_shared_module_and_keyword_is_in_a_case() {
        use keywords::*;
        let index = include_str!("../../docs/reference/modules.md");
        let modules = Module::all().filter(|it| !index.contains(&format!("**`{}`**", it.name())));
        let keywords =
            [PLAY, BLOCK, CALL, TASK, LOOP_CONTROL, ROLE, IMPORT, INCLUDE, APPLY].concat();
        let others = [IMPORTS, INCLUDES, &["import_playbook", "meta"]];
        let names = modules.map(|module| module.names).chain(keywords).chain(others).flatten();

        let entries = Case::names().into_iter().flat_map(|name| Case::open(&name).entries());
        let keys = entries.flatten().map(|(key, _)| key.rsplit('.').next().unwrap().to_owned());
        let used: BTreeSet<String> = keys.collect();
        let unused: BTreeSet<&str> = names.copied().filter(|name| !used.contains(*name)).collect();
        assert_eq!(unused, NOT_COMPARED.iter().flat_map(|(names, _)| names.split(' ')).collect());
    }

    #[test]
    fn each_listed_difference_quotes_the_manual() {
        let manual = include_str!("../../docs/reference/ansible.md");
        for name in Case::names() {
            let listed = Case::open(&name).text("differences.txt").unwrap_or_default();
            for paragraph in listed.split_terminator("\n\n") {
                let quote = paragraph.lines().next().and_then(|line| line.strip_prefix("# "));
                assert!(quote.is_some_and(|quote| manual.contains(quote)), "{name}: {paragraph}");
            }
        }
    }
}

mod slow {
    use super::Twins;

    #[test]
    fn the_keywords_of_a_task() {
        Twins::new("tasks").agree("--skip-tags left_out").succeeds();
    }

    #[test]
    fn blocks_with_rescue_and_always() {
        Twins::new("blocks").agree("").exits(1).counts("two", "failed=1");
    }

    #[test]
    fn imports_includes_and_files_of_variables() {
        Twins::new("includes").agree("--skip-tags left_out").succeeds();
    }

    #[test]
    fn includes_that_only_the_run_can_load() {
        let twins = Twins::new("deferred");
        twins.plan().says("its tasks are loaded when the apply reaches it");
        twins.agree("--skip-tags left_out").succeeds();
    }

    #[test]
    fn batches_and_failures_that_stop_other_hosts() {
        let twins = Twins::new("fleets");
        twins.agree("-t batches").succeeds();
        for tag in ["fatal", "rescued", "percentage", "whole_batch"] {
            twins.agree(&format!("-t {tag}")).exits(1);
        }
    }

    #[test]
    fn loops_and_lookups() {
        Twins::single("light --python", "loops").agree("").succeeds();
    }

    #[test]
    fn the_keywords_of_a_connection() {
        let twins = Twins::single("light --python", "connections");
        twins.agree("").succeeds().counts("one", "ignored=1");
    }

    #[test]
    fn facts_assertions_waits_and_special_variables() {
        Twins::single("light --python", "control").agree("").succeeds();
    }

    #[test]
    fn costly_facts_special_variables_and_background_jobs() {
        Twins::single("light --python", "variables")
            .agree("--skip-tags left_out -l one")
            .succeeds();
    }

    #[test]
    fn meta_collections_and_includes_that_loop_over_results() {
        Twins::new("language").agree("--skip-tags left_out").succeeds();
    }

    #[test]
    fn groups_that_the_run_makes_and_options_of_files() {
        Twins::new("groups").agree("").succeeds();
    }

    #[test]
    fn modules_that_ansible_runs_for_enlist() {
        Twins::single("light --python", "fallback").agree("").succeeds();
    }

    #[test]
    fn edits_of_text_and_downloads() {
        let twins = Twins::single("light --python", "edits");
        twins.lab.write("lab/www/file", "abc");
        twins.agree("").succeeds();
    }

    #[test]
    fn users_groups_and_keys() {
        Twins::single("light --python", "accounts").agree("").succeeds();
    }

    #[test]
    fn the_kernel_mounts_and_the_firewall() {
        Twins::single("light --selinux", "kernel").agree("").succeeds();
    }

    #[test]
    fn debian_packages() {
        Twins::single("light --python", "apt").agree("").succeeds();
    }

    #[test]
    fn rpm_packages() {
        Twins::single("light --dnf", "dnf").agree("").succeeds();
    }

    #[test]
    fn searches_facts_scripts_and_small_settings() {
        let twins = Twins::single("light --python", "queries");
        twins.plan().says("set the time zone to Europe/Oslo").says("run the script greet.sh");
        twins.agree("").succeeds();
        twins.plan().never_says("set the time zone to Europe/Oslo").never_says("limits.conf");
    }

    #[test]
    fn requests_checksum_lists_and_archives() {
        let twins = Twins::single("light --python", "downloads");
        let tar = ["-czf", "local.tgz", "-C", "files", "folder"];
        super::Ran::of(twins.lab.command("tar").args(tar)).succeeds();
        let zip = ["-m", "zipfile", "-c", "local.zip", "files/folder"];
        super::Ran::of(twins.lab.command("python3").args(zip)).succeeds();
        twins
            .plan()
            .says("send POST http://127.0.0.1:8080/cgi-bin/echo")
            .never_says("sesame")
            .says("/out/listed")
            .says("/out/picked")
            .says("/out/local")
            .says("/out/unnamed/bin/tool: its present content")
            .says("/out/sent/folder/note: its present content");
        twins.agree("").succeeds();
        twins
            .plan()
            .never_says("/out/listed")
            .never_says("/out/picked")
            .never_says("/out/local")
            .never_says("/out/unnamed")
            .never_says("/out/sent");
    }

    #[test]
    fn upgrades_keys_and_answers_of_debian() {
        let twins = Twins::single("light --python", "apt_extras");
        twins
            .plan()
            .says("hold tree")
            .says("remove orphan")
            .never_says("sesame")
            .says("upgrade hello")
            .says("set the answer");
        twins.agree("").succeeds();
        twins.plan().never_says("upgrade hello").never_says("set the answer");
        assert!(!twins.lab.on("e1", "cat /var/lib/enlist/journal").contains("sesame"));
        twins.undo_settings();
        let left = twins.lab.on("e1", "debconf-show lab; dpkg --get-selections remote");
        assert!(!left.contains("lab/colour") && left.ends_with("\tinstall"), "{left}");
    }

    #[test]
    fn upgrades_and_downloads_of_rpms() {
        let twins = Twins::single("light --dnf", "dnf_extras");
        twins.plan().says("upgrade every package").says("unless that version is installed");
        twins.agree("").succeeds();
    }

    #[test]
    fn cron_pip_git_and_the_aging_of_users() {
        let twins = Twins::single("light --python", "tools");
        twins
            .plan()
            .says("set `nightly` in the crontab of root")
            .says("first>=1,<2")
            .says("update /srv/behind");
        twins.agree("").succeeds();
        twins.plan().never_says("crontab").never_says("first>=1").never_says("update /srv/behind");
        twins.undo_settings();
        let left = twins.lab.on("e1", "crontab -l; find /usr/local/lib");
        assert!(left.contains("known") && !left.contains("nightly"), "{left}");
        assert!(!left.contains("first"), "{left}");
    }

    #[test]
    fn ufw_and_its_guard() {
        let twins = Twins::single("light --python", "ufw");
        twins.plan().says("ufw --force enable").says("ufw delete allow");
        twins.agree("").succeeds();
        twins.plan().never_says("ufw --force").never_says("ufw allow").never_says("ufw delete");

        let rules = || twins.lab.on("e1", "ufw status");
        let (before, task) = (rules(), "ufw: {rule: deny, port: 22, insert: 1}");
        let play = format!("- {{hosts: lab, become: true, gather_facts: false, tasks: [{task}]}}");
        twins.lab.apply(&play).exits(1).says("so the host undid it");
        twins.lab.wait_for("e1", "! grep -q 'deny any 22' /etc/ufw/user.rules");
        assert_eq!(rules(), before);

        twins.undo_settings();
        let added = twins.lab.on("e1", "ufw status; ufw show added");
        assert!(added.contains("inactive") && added.contains("allow 8080/tcp"), "{added}");
        assert!(!added.contains("22/tcp") && !added.contains("10.0.0.0"), "{added}");
    }

    #[test]
    fn firewalld_and_what_needs_systemd() {
        let twins = Twins::single("full --python", "firewalld");
        twins.lab.enlist("plan site.yml").succeeds().says("--add-port=6443-6444/tcp");
        twins.agree("").succeeds();
        twins.plan().never_says("firewall-cmd");
        twins.undo_settings();
        let zone =
            twins.lab.on("e1", "firewall-cmd --list-all; firewall-cmd --permanent --list-all");
        assert!(zone.contains("dhcpv6-client") && !zone.contains("6443"), "{zone}");
    }

    #[test]
    fn ports_and_file_contexts_of_selinux() {
        let twins = Twins::single("light --selinux", "semanage");
        let settings = || twins.lab.on("e1", "semanage port -E; semanage fcontext -E");
        let before = settings();
        twins.plan().says("set the SELinux type of 2222/tcp to ssh_port_t");
        twins.agree("").succeeds();
        twins.undo_settings();
        assert_eq!(settings(), before);
    }

    #[test]
    fn services_the_name_and_a_reboot() {
        Twins::single("full --python", "systemd").agree("").succeeds();
    }
}

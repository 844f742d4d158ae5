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
    fn services_the_name_and_a_reboot() {
        Twins::single("full --python", "systemd").agree("").succeeds();
    }
}

//! One rule for executable inventories, in every command.

use crate::support::Project;

/// Each command that reads an inventory, in each form in which it changes nothing.
const CHANGING_NOTHING: [&str; 23] = [
    "scaleup --check",
    "plan",
    "plan --existing",
    "plan site.yml --offline",
    "apply site.yml --check",
    "validate site.yml",
    "graph site.yml",
    "inventory --list",
    "inventory --graph",
    "facts",
    "exec all --check -- true",
    "doctor",
    "status",
    "sync --check",
    "maintain all --check",
    "upgrade --check",
    "addons",
    "script a --out join.sh --check",
    "trust --check",
    "remove a --check",
    "replace old new --check",
    "clear a --check",
    "promote --check",
];

#[test]
fn no_command_that_changes_nothing_runs_an_inventory_unasked() {
    let project = Project::new();
    project.write("site.yml", "- hosts: all");
    // It fails, so that no command goes on to connect.
    project.write_program("cloud", "touch ran; exit 1");

    let help = project.offline("--help").succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|it| !it.starts_with("   "));
    let commands: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"doctor"), "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        let help = project.offline(&format!("{command} --help")).succeeds().stdout;
        let is_tried = CHANGING_NOTHING.iter().any(|it| it.split(' ').next() == Some(command));
        assert_eq!(is_tried, help.contains("--allow-inventory-commands"), "{command}");
    }
    // It takes `-i` only to find the project.
    project.offline("templates -i cloud list").succeeds();
    assert!(!project.path("ran").exists());

    for line in CHANGING_NOTHING {
        let (command, rest) = line.split_once(' ').unwrap_or((line, ""));
        let run = |flag| project.offline(&format!("{command} -i cloud {flag} {rest}")).exits(2);
        run("").says("--allow-inventory-commands");
        assert!(!project.path("ran").exists(), "{line}");
        let allowed = run("--allow-inventory-commands");
        assert!(std::fs::remove_file(project.path("ran")).is_ok(), "{line}: {allowed}");
    }
}

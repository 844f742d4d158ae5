//! Every command line that the help and the manual show is one that enlist takes.

use clap::{Command, CommandFactory, Parser};

use super::Cli;

fn assert_parses(line: &str) {
    let words = shlex::split(line).unwrap_or_else(|| panic!("{line}"));
    let own = words.iter().take_while(|word| !word.starts_with(['>', '|', '&']));
    if let Err(error) = Cli::try_parse_from(own) {
        assert!(!error.use_stderr(), "{line}\n{error}");
    }
}

fn command_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| line.trim().trim_start_matches("$ "));
    lines.filter(|line| line.starts_with("enlist "))
}

fn check_help(command: &Command) {
    let name = command.get_name();
    let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    assert!(command_lines(&after).any(|line| line.contains(name)), "`{name}` has no example");
    command_lines(&after).for_each(assert_parses);
    for argument in command.get_arguments() {
        assert!(argument.get_help().is_some(), "`{name}` does not explain {}", argument.get_id());
    }
    command.get_subcommands().for_each(check_help);
}

#[test]
fn every_help_has_an_example_that_parses() {
    check_help(&Cli::command());
}

#[test]
fn only_a_playbook_can_be_narrowed_to_some_tags() {
    let parses = |line: &str| Cli::try_parse_from(line.split(' ')).is_ok();
    assert!(parses("enlist plan --skip-tags a") && parses("enlist remove n1 --skip-tags a"));
    assert!(!parses("enlist remove n1 --tags a") && !parses("enlist doctor --tags a"));
}

#[test]
fn the_commands_in_the_manual_parse() {
    let root = env!("CARGO_MANIFEST_DIR");
    let pages = glob::glob(&format!("{root}/docs/**/*.md")).unwrap().map(Result::unwrap);
    let mut count = 0;
    for page in pages.chain([format!("{root}/README.md").into()]) {
        let text = std::fs::read_to_string(page).unwrap();
        let blocks = text.split("```").skip(1).step_by(2);
        for block in blocks.filter(|it| it.starts_with("sh\n") || it.starts_with("console\n")) {
            count += command_lines(block).map(assert_parses).count();
        }
    }
    assert!(count > 20, "only {count} commands were found");
}

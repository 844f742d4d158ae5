//! A plan is complete: it tells two inputs apart, it says what will fail, and an invalid value is
//! refused before the first change.

mod arguments;
mod obstacles;
mod refusals;
mod variables;

/// A playbook of tasks that are not indented yet.
fn play(tasks: &str) -> String {
    crate::support::play(&String::from_iter(tasks.lines().map(|line| format!("  {line}\n"))))
}

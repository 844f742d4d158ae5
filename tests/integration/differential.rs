//! The cases under tests/differential/, with ansible-core as the reference.

use crate::support::Twins;

#[test]
fn the_keywords_of_a_task() {
    Twins::new("tasks").agree("--skip-tags left_out").succeeds();
}

#[test]
fn roles_and_their_precedence() {
    Twins::new("roles").agree("--skip-tags left_out").succeeds();
}

mod slow {
    use super::Twins;

    #[test]
    fn blocks_with_rescue_and_always() {
        Twins::new("blocks").agree("").exits(1).counts("two", "failed=1");
    }

    #[test]
    fn imports_includes_and_files_of_variables() {
        Twins::new("includes").agree("--skip-tags left_out").succeeds();
    }

    #[test]
    fn loops_and_lookups() {
        Twins::new("loops").agree("").succeeds();
    }

    #[test]
    fn the_keywords_of_a_connection() {
        Twins::new("connections").agree("").succeeds().counts("one", "ignored=1");
    }
}

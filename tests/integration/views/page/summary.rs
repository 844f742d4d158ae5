//! What the page says first.

use super::sample::{CHECK, INSTALL, applied};
use super::with_page;

#[test]
fn the_longest_step_is_named_and_marked() {
    // The second changes nothing.
    for task in [INSTALL, CHECK] {
        with_page(&applied(task), |browser| {
            let lead = format!("The longest step was {task}, which took 40.0s on node10.");
            assert_eq!(browser.visible("#timeline p"), [lead]);
            assert_eq!(browser.visible(".lane:has(.longest) a"), [task]);
            browser.click("#timeline p a");
            assert_eq!(browser.on_screen("article:focus .longest"), ["longest step, 40.0s"]);
        });
    }
}

//! Offers the edit that makes the inventory match a removal or a replacement.

use super::exit::Exit;
use super::flags::{ChangeFlags, RunFlags};
use super::session::Session;
use crate::inventory::promote::{self, Promotion};
use crate::report::{diagnostic, output, promotion};
use crate::source::{InputError, InputErrors};

/// The hosts are given by their names in the inventory.
#[derive(Default)]
pub struct InventoryEdit {
    pub removed: Vec<String>,
    pub promoted: Vec<String>,
}

impl InventoryEdit {
    /// `exit` is how the command's run has ended. `--yes` does not agree to the edit, because a
    /// program may go on to use the inventory as it was. `is_agreed` does.
    pub async fn offer(
        &self,
        exit: Exit,
        session: &mut Session,
        flags: &RunFlags,
        change: &ChangeFlags,
        is_agreed: bool,
    ) -> Exit {
        if exit != Exit::Done || change.check || self.removed.is_empty() && self.promoted.is_empty()
        {
            return exit;
        }
        let edit = match self.plan(flags) {
            Ok(edit) => edit,
            Err(errors) => {
                diagnostic::warn(errors.all());
                return if is_agreed { Exit::Failed } else { exit };
            }
        };
        output::stderr(&format!("\n{}", promotion::edit_lines(&edit)));
        if !is_agreed && (change.yes || !session.ask("Edit the inventory like this?").await) {
            output::stderr(
                "The inventory was not edited. With --edit-inventory, enlist makes such an edit.\n",
            );
            return exit;
        }
        if let Err(why) = promote::write(&edit.edits) {
            diagnostic::print(&[InputError::new(why)]);
            return Exit::Failed;
        }
        output::stderr("Edited the inventory.\n");
        exit
    }

    fn plan(&self, flags: &RunFlags) -> Result<Promotion, InputErrors> {
        fn names(hosts: &[String]) -> Vec<&str> {
            hosts.iter().map(String::as_str).collect()
        }
        Promotion::with_removals(
            &flags.hosts.sources()?,
            &names(&self.promoted),
            &names(&self.removed),
        )
    }
}

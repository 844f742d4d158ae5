//! The commands that ask the cluster before they can plan, and that can save their plan themselves.

use std::ops::ControlFlow;

use super::flags::{RunFlags, SaveFlags};
use super::inventory_edit::InventoryEdit;
use super::rollout::Started;
use super::session::{self, Session};
use super::{
    Command, CommandResult, Display, clear, maintain, remove, replace, saved, sync, upgrade,
};
use crate::review::PlanCommand;

pub enum Savable {
    Clear(clear::Arguments),
    Maintain(maintain::Arguments),
    Remove(remove::Arguments),
    Replace(replace::Arguments),
    Sync(sync::Arguments),
    Upgrade(upgrade::Arguments),
}

impl Savable {
    pub(super) fn of(command: Command) -> Option<Self> {
        Some(match command {
            Command::Clear(arguments) => Self::Clear(arguments),
            Command::Maintain(arguments) => Self::Maintain(arguments),
            Command::Remove(arguments) => Self::Remove(arguments),
            Command::Replace(arguments) => Self::Replace(arguments),
            Command::Sync(arguments) => Self::Sync(arguments),
            Command::Upgrade(arguments) => Self::Upgrade(arguments),
            _ => return None,
        })
    }

    pub fn parts(&mut self) -> (PlanCommand, &mut SaveFlags, &mut RunFlags) {
        match self {
            Self::Clear(it) => (PlanCommand::Clear, &mut it.change, &mut it.run),
            Self::Maintain(it) => (PlanCommand::Maintain, &mut it.change, &mut it.run),
            Self::Remove(it) => (PlanCommand::Remove, &mut it.change, &mut it.run),
            Self::Replace(it) => (PlanCommand::Replace, &mut it.change, &mut it.run),
            Self::Sync(it) => (PlanCommand::Sync, &mut it.change, &mut it.run),
            Self::Upgrade(it) => (PlanCommand::Upgrade, &mut it.change, &mut it.run),
        }
    }

    /// Returns the session with the command's job, and the edit of the inventory that should follow it.
    pub async fn start(&self, display: Display) -> Started<(Session, InventoryEdit)> {
        let started = match self {
            Self::Remove(arguments) => return arguments.start(display).await,
            Self::Replace(arguments) => return arguments.start(display).await,
            Self::Clear(arguments) => ControlFlow::Continue(arguments.start(display).await?),
            Self::Maintain(arguments) => arguments.start(display).await?,
            Self::Sync(arguments) => arguments.start(display).await?,
            Self::Upgrade(arguments) => arguments.start(display).await?,
        };
        Ok(started.map_continue(|session| (session, InventoryEdit::default())))
    }

    pub async fn run(mut self, display: Display) -> CommandResult {
        let (_, change, flags) = self.parts();
        change.apply.check |= change.out.is_some();
        flags.hosts.trust_unless_checking(&change.apply);
        // This comes before any input is read.
        let destination = change.out.as_deref().map(saved::begin).transpose()?;
        let (mut session, edit) = match self.start(display).await? {
            ControlFlow::Continue(started) => started,
            ControlFlow::Break(exit) => return Ok(exit),
        };
        let edits_unasked = match &self {
            Self::Remove(remove::Arguments { removal, .. })
            | Self::Replace(replace::Arguments { removal, .. }) => removal.edit_inventory,
            _ => false,
        };
        let (command, change, flags) = self.parts();
        let exit = match destination {
            Some(file) => {
                saved::save(&mut session, (command, file), flags, change.apply.detailed_exitcode)
                    .await?
            }
            None => session::review_and_apply(&mut session, &change.apply).await?,
        };
        Ok(edit.offer(exit, &mut session, flags, &change.apply, edits_unasked).await)
    }
}

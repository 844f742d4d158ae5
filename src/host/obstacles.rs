//! Finds obstacles, which are conditions that a plan can already see will make an action fail.
//!
//! Only a decision that has actions is checked, so a plan that changes nothing sends no extra
//! probes. An apply does not check, since the action's own script fails with the system's message.

use std::cell::RefCell;

use super::accounts::AccountOp;
use super::files::{
    Attributes, Entry, FileAction, FileOp, Follow, Found, Kind, RealPath, RemotePath,
};
use super::kernel::KernelAction;
use super::mounts::Mounts;
use super::packages::{KeyAction, PackageOp};
use super::units::{UnitAction, Verb};
use super::writable::Writable;
use super::{Action, Footprint, Halt, Observation, Probe, Site, View, journal};

const NEEDS_ROOT: &str = "the task may need `become: true`";

struct Obstacle {
    what: String,
    /// An earlier step with at least this footprint may remove the obstacle. If this is `None`, the
    /// obstacle never fails a plan.
    removed_by: Option<Footprint>,
}

struct ObstacleCheck<'a> {
    /// A separate view, so that these probes do not make a definite task merely expected.
    host: View<'a>,
    /// The actions of the same decision that come before the one that is being checked.
    earlier: &'a [Action],
    found: RefCell<Vec<Obstacle>>,
}

impl View<'_> {
    /// Fails if an action is certain to fail. Returns a warning for each obstacle that an earlier
    /// step may remove.
    pub fn check_for_obstacles(&self, actions: &[Action]) -> Result<Vec<String>, Halt> {
        let (mut warnings, mut failure, mut is_complete) = (Vec::new(), None, true);
        for (index, action) in actions.iter().enumerate().filter(|(_, it)| it.site() == Site::Host)
        {
            let earlier = actions.get(..index).unwrap_or_default();
            let check = ObstacleCheck {
                host: View::new(self.state, self.round),
                earlier,
                found: RefCell::default(),
            };
            // Errors are ignored, since the plan cannot see an obstacle in something that it cannot
            // read.
            let _ = check.action(action);
            for probe in check.host.into_wanted() {
                is_complete = false;
                self.want(probe);
            }
            for Obstacle { what, removed_by } in check.found.into_inner() {
                let may_be_removed = removed_by.is_none_or(|footprint| {
                    self.state.last_planned(footprint).is_some()
                        || earlier
                            .iter()
                            .any(|it| it.footprint() >= footprint.max(Footprint::Service))
                });
                let warning = format!("{what}; this fails unless an earlier step changes that");
                if !may_be_removed {
                    failure.get_or_insert(what);
                } else if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
        match failure {
            _ if !is_complete => Err(Halt::Unobserved),
            Some(what) => Err(Halt::Fail(what)),
            None => Ok(warnings),
        }
    }
}

impl ObstacleCheck<'_> {
    fn action(&self, action: &Action) -> Result<(), Halt> {
        let is_root = self.is_root();
        let folders: &[&'static str] = match action {
            Action::Command(command) => {
                return self.working_directory(command.directory.as_deref());
            }
            Action::Account(account) => match account.op {
                AccountOp::SetPassword(_) => &["/etc/shadow"],
                AccountOp::AddGroup | AccountOp::ChangeGroup(_) | AccountOp::RemoveGroup(_) => {
                    &["/etc/group"]
                }
                _ => &["/etc/passwd"],
            },
            Action::Package(change) => match change.op {
                PackageOp::Refresh | PackageOp::Hold { .. } => &["/var/lib/"],
                _ => &["/var/lib/", "/usr/"],
            },
            Action::Key(
                KeyAction::Import { .. } | KeyAction::Renew { .. } | KeyAction::Erase { .. },
            ) => &["/var/lib/"],
            // polkit may let another user do this.
            Action::Unit(UnitAction::Change {
                verb: Verb::Enable | Verb::Disable | Verb::Mask | Verb::Unmask,
                ..
            }) if is_root => &["/etc/systemd/system/"],
            Action::Plugin(action) => action.written_folders(),
            _ => &[],
        };
        let fixed = folders.iter().map(|path| match path.ends_with('/') {
            true => self.create_in(&self.find(path)?.path, 0),
            false => self.replace(&self.find(path)?, 0),
        });
        let mut results: Vec<_> = fixed.collect();
        results.push(match action {
            Action::File(file) => self.file(file),
            Action::Extract(extract) => {
                self.must_exist(&extract.into).and(self.create_in(&extract.into, 0))
            }
            Action::Key(KeyAction::Download { path, .. }) => self.replace(&self.at(path)?, 0),
            Action::Wipe(wipe) => {
                Halt::all(wipe.paths.iter().map(|path| self.alter(&self.at(path)?))).map(drop)
            }
            Action::Kernel(KernelAction::Set { path, .. }) => {
                self.write_in_place(&self.find(path)?)
            }
            _ => Ok(()),
        });
        // No change is made unless the journal can record it.
        if self.earlier.is_empty() && is_root {
            let journal = self.find(&journal::folder(self.host.identity()));
            results.push(journal.and_then(|journal| self.is_read_only(&journal.path).map(drop)));
        }
        Halt::all(results).map(drop)
    }

    fn file(&self, action: &FileAction) -> Result<(), Halt> {
        let found = self.at(&action.path)?;
        let (size, attributes) = match &action.op {
            FileOp::Write { content, attributes, .. } => (content.size(), Some(attributes)),
            FileOp::Copy { size, attributes, .. } => (*size, Some(attributes)),
            FileOp::Download { attributes, .. }
            | FileOp::MakeDirectory(attributes)
            | FileOp::Link { attributes, .. } => (0, Some(attributes)),
            FileOp::HardLink { .. } => (0, None),
            FileOp::SetAttributes(attributes) => {
                return self.owners(&found, attributes).and(self.alter(&found));
            }
            FileOp::Touch => return self.alter(&found),
            FileOp::Remove => return self.unmounted(&found).and(self.replace(&found, 0)),
        };
        Halt::all([
            self.must_exist(&found.path.parent()),
            self.replace(&found, size),
            attributes.map_or(Ok(()), |attributes| self.owners(&found, attributes)),
        ])
        .map(drop)
    }

    /// A playbook can ignore a command's failure and read its result, so this only ever warns.
    fn working_directory(&self, directory: Option<&str>) -> Result<(), Halt> {
        let Some(directory) = directory else { return Ok(()) };
        if self.find(directory)?.kind() != Some(&Kind::Directory) {
            self.note(format!("the directory {directory} does not exist now"), None);
        }
        Ok(())
    }

    /// This only warns. If no earlier step may create the folder, the module has already failed.
    fn must_exist(&self, folder: &RealPath) -> Result<(), Halt> {
        let is_made_first =
            self.earlier.iter().any(|it| matches!(it, Action::File(it) if it.path == *folder));
        if !is_made_first && self.at(folder)?.entry.is_none() {
            self.note(format!("the directory {folder} does not exist now"), None);
        }
        Ok(())
    }

    fn owners(&self, found: &Found, wanted: &Attributes) -> Result<(), Halt> {
        let (Attributes { owner, group, .. }, me) = (wanted, self.host.identity());
        if !self.is_root() && owner.id.is_some_and(|id| id != me.uid) {
            let what = format!("only root can give {} to {}; {NEEDS_ROOT}", found.path, owner.name);
            self.note(what, Some(Footprint::Anything));
        }
        let user = owner.id.is_none().then(|| self.host.user(&owner.name)).transpose();
        let named = group.id.is_none().then(|| self.host.group(&group.name)).transpose();
        if let Some(None) = user? {
            self.note(format!("the user {} does not exist now", owner.name), None);
        }
        if let Some(None) = named? {
            self.note(format!("the group {} does not exist now", group.name), None);
        }
        Ok(())
    }

    fn unmounted(&self, found: &Found) -> Result<(), Halt> {
        if let Some(mount) =
            self.mounts()?.within(found.path.as_str()).filter(|_| exists_now(found))
        {
            let what =
                format!("{} is a mount point, so {} cannot be removed", mount.point, found.path);
            self.note(what, Some(Footprint::Service));
        }
        Ok(())
    }

    /// An entry is created, replaced or removed through its directory.
    fn replace(&self, found: &Found, size: u64) -> Result<(), Halt> {
        let folder = found.path.parent();
        let created = self.create_in(&folder, size);
        let Some(entry) = found.entry.as_ref().filter(|_| exists_now(found)) else {
            return created;
        };
        let (altered, writable) = (self.alter(found), self.writable(&folder));
        let belongs_to_another_user =
            |it: &Entry| it.attributes.owner.id != Some(self.host.identity().uid);
        let is_sticky =
            |it: Entry| it.attributes.mode & 0o1000 != 0 && belongs_to_another_user(&it);
        if writable?.is_append_only {
            self.note(format!("{folder} is append-only (`chattr +a`)"), Some(Footprint::Service));
        } else if !self.is_root()
            && belongs_to_another_user(entry)
            && self.at(&folder)?.entry.is_some_and(is_sticky)
        {
            let what =
                format!("{} is another user's, in a sticky directory; {NEEDS_ROOT}", found.path);
            self.note(what, Some(Footprint::Service));
        }
        created.and(altered)
    }

    /// A directory that does not exist yet will be on the file system of its nearest existing
    /// ancestor.
    fn create_in(&self, folder: &RealPath, size: u64) -> Result<(), Halt> {
        let found = self.at(folder)?;
        if !exists_now(&found) {
            let above = folder.parent();
            return if above == *folder {
                Ok(())
            } else {
                self.has_room(&self.nearest(above)?, size)
            };
        }
        let (writable, has_room) = (self.writable(folder), self.has_room(folder, size));
        let writable = writable?;
        if writable.is_immutable {
            self.note(format!("{folder} is immutable (`chattr +i`)"), Some(Footprint::Service));
        } else if writable.is_denied && !self.is_on_read_only_mount(folder)? {
            self.denied(&found);
        }
        has_room
    }

    fn nearest(&self, mut folder: RealPath) -> Result<RealPath, Halt> {
        while folder != folder.parent() && !exists_now(&self.at(&folder)?) {
            folder = folder.parent();
        }
        Ok(folder)
    }

    fn has_room(&self, folder: &RealPath, size: u64) -> Result<(), Halt> {
        let (is_read_only, writable) = (self.is_read_only(folder), self.writable(folder));
        let (is_read_only, free, mounts) = (is_read_only?, writable?.free, self.mounts()?);
        let free = free.map(|free| if self.is_root() { free.for_root } else { free.for_others });
        let Some(mount) = mounts.of(folder.as_str()).filter(|_| !is_read_only) else {
            return Ok(());
        };
        // These may compress a file, or share its blocks with another.
        let may_shrink = ["btrfs", "zfs", "bcachefs"].contains(&mount.file_system.as_str());
        if free.is_some_and(|free| size > free) && !may_shrink {
            // The free space changes by itself, so a saved plan must not contain the number.
            let what = format!("{} has less free space than the file's {size} bytes", mount.point);
            self.note(what, Some(Footprint::Exact));
        }
        Ok(())
    }

    /// Checks for the obstacles to any change of an existing entry.
    fn alter(&self, found: &Found) -> Result<(), Halt> {
        let path = &found.path;
        // Both `test` and `lsattr` would follow a link.
        let is_plain =
            exists_now(found) && matches!(found.kind(), Some(Kind::File | Kind::Directory));
        let writable = is_plain.then(|| self.writable(path)).transpose();
        let (is_read_only, writable) = (self.is_read_only(path)?, writable?.unwrap_or_default());
        if writable.is_immutable {
            self.note(format!("{path} is immutable (`chattr +i`)"), Some(Footprint::Service));
        } else if writable.is_append_only {
            self.note(format!("{path} is append-only (`chattr +a`)"), Some(Footprint::Service));
        } else if writable.is_denied && self.is_root() && !is_read_only && self.is_local(path)? {
            self.denied(found);
        }
        Ok(())
    }

    fn write_in_place(&self, found: &Found) -> Result<(), Halt> {
        let (is_read_only, writable) = (self.is_read_only(&found.path), self.writable(&found.path));
        if !is_read_only? && writable?.is_denied {
            self.denied(found);
        }
        Ok(())
    }

    fn denied(&self, found: &Found) {
        let path = &found.path;
        let is_changed_first = self.host.state.predicted_files.is_predicted(path)
            || self.earlier.iter().any(|it| matches!(it, Action::File(it) if it.path == *path));
        let what = match self.is_root() {
            true => format!("not even root may write to {path}, which may be immutable"),
            false if is_changed_first => return,
            false => format!("{} may not write to {path}; {NEEDS_ROOT}", self.host.identity().user),
        };
        self.note(what, Some(Footprint::Service));
    }

    /// This also records the obstacle.
    fn is_read_only(&self, path: &RealPath) -> Result<bool, Halt> {
        let mounts = self.mounts()?;
        let mount = mounts.of(path.as_str()).filter(|mount| mount.is_read_only);
        if let Some(mount) = mount {
            let what = format!("{path} is on a read-only file system, mounted at {}", mount.point);
            self.note(what, Some(Footprint::Service));
        }
        Ok(mount.is_some())
    }

    /// A file server may deny root a file, and still let it replace that file.
    fn is_local(&self, path: &RealPath) -> Result<bool, Halt> {
        const LOCAL: [&str; 8] =
            ["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs", "overlay"];
        Ok(self
            .mounts()?
            .of(path.as_str())
            .is_some_and(|it| LOCAL.contains(&it.file_system.as_str())))
    }

    fn is_on_read_only_mount(&self, path: &RealPath) -> Result<bool, Halt> {
        Ok(self.mounts()?.of(path.as_str()).is_some_and(|mount| mount.is_read_only))
    }

    fn mounts(&self) -> Result<std::sync::Arc<Mounts>, Halt> {
        match self.host.observation(Probe::Mounts)? {
            Observation::Mounts(mounts) => Ok(std::sync::Arc::clone(mounts)),
            _ => Err(Halt::Unobserved),
        }
    }

    fn writable(&self, path: &RealPath) -> Result<Writable, Halt> {
        match self.host.observation(Probe::Writable(path.clone()))? {
            Observation::Writable(writable) => Ok(*writable),
            _ => Err(Halt::Unobserved),
        }
    }

    fn find(&self, path: &str) -> Result<Found, Halt> {
        self.host.find(&RemotePath::parse(path).map_err(Halt::Fail)?, Follow::Yes)
    }

    fn at(&self, path: &RealPath) -> Result<Found, Halt> {
        self.host.find(&path.into(), Follow::No)
    }

    fn is_root(&self) -> bool {
        self.host.identity().uid == 0
    }

    fn note(&self, what: String, removed_by: Option<Footprint>) {
        self.found.borrow_mut().push(Obstacle { what, removed_by });
    }
}

/// Whether the entry is on the host now, and not just predicted.
fn exists_now(found: &Found) -> bool {
    found.entry.as_ref().is_some_and(|entry| entry.measured.is_some())
}

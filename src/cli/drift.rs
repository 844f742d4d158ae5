//! `enlist plan --existing`: the scale-up's preparation, planned against the hosts in `nodes`.

use super::flags::RunFlags;
use super::session::Session;
use super::{CommandResult, Display};
use crate::kube;
use crate::playbook::PlaybookFile;
use crate::source::InputError;

/// The job never leaves this function, so that nothing can save or apply it.
pub async fn plan(flags: &RunFlags, detailed_exitcode: bool, display: Display) -> CommandResult {
    let mut inventory = flags.hosts.inventory()?;
    let members = |group| inventory.members(group).unwrap_or_default();
    kube::hosts::control_plane(&inventory)?;
    // A nightly job that looks at no host must not pass.
    let limit = flags.hosts.limit(&inventory)?;
    let is_chosen = |host| limit.as_ref().is_none_or(|chosen| chosen.contains(host));
    if !members("nodes").iter().any(|it| is_chosen(it) && !members("control_plane").contains(it)) {
        let among = if limit.is_some() { "--limit leaves" } else { "the inventory has" };
        let error = InputError::new(format!("{among} no worker in the group `nodes`"));
        return Err(error.hint("`enlist promote` moves joined hosts there").into());
    }
    let remote =
        members("control_plane").iter().filter(|host| !kube::hosts::is_local(&inventory, **host));
    let remote = remote.copied().collect();
    inventory.override_members("remote_control_plane", remote);
    let playbook = PlaybookFile::shipped("drift.yml")?;
    let job = flags.job_for(inventory, &playbook, None)?;
    Ok(Session::start(job, flags, display).await?.plan(detailed_exitcode).await)
}

//! Installs packages that are named by URL. Only the file says which package it is, so an apply
//! downloads it first, and a plan cannot tell whether it is installed.

use super::decide::Task;
use crate::host::files::{Download, RemotePath, sha256};
use crate::host::packages::{DOWNLOADS, Format, Spec};
use crate::host::program::ProgramAction;
use crate::host::{Action, Footprint, Halt};
use crate::modules::Decision;
use crate::remote::Script;
use crate::sh;

fn fetch(download: &Download, path: &str) -> Action {
    let script = sh! {
        "set -e; fail() { printf '%s\\n' \"$1\" >&2; rm -f \"$new\"; exit 1; }\n",
        "umask 022; mkdir -p ", DOWNLOADS, "; new=", path, "\n", download.fill(),
    };
    let what = format!("download {}", download.public_url());
    ProgramAction::new(what, script, Footprint::Service).using_the_network().into()
}

impl Task<'_> {
    pub(super) fn decide_with_downloads(&self) -> Result<Decision, Halt> {
        let (host, downloads) = (self.host, &self.wanted.downloads);
        let extension = if self.format == Format::Deb { "deb" } else { "rpm" };
        let path = |it: &Download| {
            format!("{DOWNLOADS}/{:.12}.{extension}", sha256(it.public_url().as_bytes()))
        };
        let paths: Vec<String> = downloads.iter().map(path).collect();
        let fetches: Vec<Action> =
            downloads.iter().zip(&paths).map(|(it, path)| fetch(it, path)).collect();
        if !host.round.planning && !host.round.prepared {
            let decision = Decision::change(super::decide::summary(&fetches), fetches);
            return Ok(Decision { is_preparation: true, is_quiet: true, ..decision });
        }
        let read = |path: &String| match host.round.planning {
            true => Ok(Spec::of_file(self.format, path, path, "")),
            false => {
                host.package_in_file(self.format, &RemotePath::parse(path).map_err(Halt::Refuse)?)
            }
        };
        let (installed, named, files) =
            (host.packages(self.format), self.specs(), Halt::all(paths.iter().map(read)));
        let mut decision = self.decide(installed?, &[named?, files?].concat())?;
        // The files are gone by the time of a second look.
        (decision.recheck, decision.is_quiet) = (false, decision.actions.is_empty());
        for (download, path) in downloads.iter().zip(&paths) {
            decision.summary = decision.summary.replace(path, &download.public_url());
        }
        if host.round.planning {
            decision.summary += ", unless that version is installed";
            decision.actions.splice(..0, fetches);
        }
        let script =
            sh!("rm -f ", Script::words(&paths), "; rmdir ", DOWNLOADS, " 2>/dev/null || :");
        decision
            .actions
            .push(ProgramAction::new("delete the download", script, Footprint::Service).into());
        Ok(decision)
    }
}

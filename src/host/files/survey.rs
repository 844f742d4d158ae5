//! Lists what a plan's removals would delete, so that a reviewer sees it and the apply cannot
//! delete more.

use super::{Entry, FileAction, FileOp, Kind};
use crate::host::{Action, Halt, Observation, Probe, Site, View};
use crate::sh;

#[derive(Default)]
pub struct Survey {
    pub warnings: Vec<String>,
    /// The names, sizes and times of everything that is deleted, which a reviewed plan must find
    /// unchanged.
    pub stamps: Vec<String>,
}

impl View<'_> {
    /// After a command or a service, the content to delete is not known in advance, so there are no
    /// stamps.
    pub fn survey_removals(&self, actions: &[Action]) -> Result<Survey, Halt> {
        let is_definite = self.expected_after().is_none();
        let files = actions.iter().filter_map(|action| match action {
            Action::File(file) => Some(file),
            _ => None,
        });
        let mut all = Survey::default();
        for survey in Halt::all(files.map(|file| self.survey(file, is_definite)))? {
            all.warnings.extend(survey.warnings);
            all.stamps.extend(survey.stamps.into_iter().filter(|_| is_definite));
        }
        Ok(all)
    }

    fn survey(&self, file: &FileAction, is_definite: bool) -> Result<Survey, Halt> {
        let path = &file.path;
        let is_deleted =
            matches!(file.op, FileOp::Remove | FileOp::Link { .. } | FileOp::HardLink { .. });
        let (Some(Entry { kind, size, .. }), Some(Observation::Entry(Some(now)))) = (
            file.before.as_ref().filter(|_| is_deleted),
            self.state.get(&Probe::Entry(path.clone())),
        ) else {
            return Ok(Survey::default());
        };
        if *kind != Kind::Directory {
            let modified = now.measured.map(|it| it.modified).unwrap_or_default();
            let stamp = (*kind == Kind::File).then(|| format!("{path} {size} {modified}"));
            return Ok(Survey { stamps: Vec::from_iter(stamp), ..Survey::default() });
        }
        let find = sh!("find ", path.as_str(), " -xdev -mindepth 1");
        let mut script = sh!("exec 2>/dev/null; ", find, " | wc -l\n");
        if self.round.is_reviewed && is_definite {
            script.line(sh!(find, " -exec stat -c '%s %Y %n' {} + | sort | sha256sum"));
        }
        // This describes the host as it is now, so no earlier step makes it uncertain.
        let probe = Probe::Query(Site::Host, script);
        let Some(Observation::Reply(reply)) = self.state.get(&probe) else {
            self.want(probe);
            return Err(Halt::Unobserved);
        };
        let text = reply.text();
        let warning = match text.lines().next().unwrap_or_default().trim() {
            "" | "0" => None,
            _ if !is_definite => Some(format!("{path} is not empty, and all in it goes too")),
            "1" => Some(format!("{path} holds 1 file or directory, which goes too")),
            count => Some(format!("{path} holds {count} files and directories, which go too")),
        };
        Ok(Survey { warnings: Vec::from_iter(warning), stamps: vec![format!("{path} {text}")] })
    }
}

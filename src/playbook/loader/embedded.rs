//! Loads the plays of an operator's playbook as tasks of a shipped play, which decides their hosts
//! and batches.

use std::path::Path;
use std::sync::Arc;

use super::needs::Waits;
use super::plays::facts_task;
use super::{Frame, Loader, descend, first_key};
use crate::playbook::role::RolePaths;
use crate::playbook::{PlaybookFile, StepKind, keywords};
use crate::render::Rank;
use crate::source::inputs::full_path;
use crate::source::{InputError, Node, Source, yaml};

/// Only a shipped playbook can use it. An empty file name loads nothing.
pub(super) const ACTION: &str = "import_plays";
/// These keywords are about a whole play, and so are the enclosing one's to set.
const OF_THE_OUTER_PLAY: [&str; 6] =
    ["serial", "max_fail_percentage", "reach", "needs", "force_handlers", "import_playbook"];

impl Loader<'_> {
    pub(super) fn embed(
        &mut self,
        name: &Node,
        outer: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        let path = self.variables.fixed(name, &outer.around.scope, &self.steps.items)?;
        if path.is_empty() {
            return Ok(());
        }
        let file = PlaybookFile::read(Path::new(&path))?;
        let document = yaml::parse(&file.source)?;
        let plays = document.list("a playbook").ok().filter(|plays| !plays.is_empty());
        let plays = plays.ok_or_else(|| {
            document.span.error("this playbook has no plays").hint("start one with `- hosts: all`")
        })?;
        self.add_libraries(&file)?;
        let mut frame = outer.clone();
        frame.use_files(Arc::clone(&file.files));
        frame.task_files = Arc::clone(&file.files);
        frame.role_paths = RolePaths::new(file.files.folder(), self.invocation);
        frame.inside = descend(&outer.inside, &full_path(Path::new(&path)), &document.span)?;
        let start = self.steps.end();
        plays.iter().try_for_each(|play| self.embed_play(play, &frame, &self.after(start, waits)))
    }

    fn embed_play(&mut self, play: &Node, outer: &Frame, waits: &Waits) -> Result<(), InputError> {
        if let Some(entry) = keywords::action(play, &OF_THE_OUTER_PLAY) {
            let error = entry.key_span.error(format!("a rollout cannot run `{}`", entry.key));
            return Err(
                error.hint("remove it; the rollout decides the batches and what a failure stops")
            );
        }
        keywords::allow_only(play, "a play", keywords::PLAY)?;
        let (span, start) = (first_key(play), self.steps.end());
        let hosts = keywords::value(play, "hosts")?
            .ok_or_else(|| span.error("this play has no `hosts`").hint("add `hosts: all`"))?;
        let mut around = outer.around.nest_at(play, Rank::Play)?;
        for choice in keywords::value(play, "vars_files")?.iter().flat_map(Node::one_or_many) {
            around.scope = self.with_variable_file(choice, &around.scope, &outer.files)?;
        }
        if let Some(names) = self.variables.narrowed_to(&hosts, &around.scope)? {
            let condition = format!("inventory_hostname in {}", serde_json::json!(names));
            let text = serde_json::json!(condition).to_string();
            around.when.push((
                Arc::clone(&around.scope),
                vec![yaml::parse(&Source::new("hosts", &text))?],
            ));
        }
        let frame = outer.with(around);
        if self.gathers_facts(play, &frame)? {
            let task = facts_task(play, &frame)?;
            self.push("Gather facts".into(), &span, StepKind::Facts(Box::new(task)), &frame, waits);
        }
        self.parts(play, &frame, &self.after(start, waits))?;
        self.flush(false, &span, &frame, &self.after(start, waits));
        Ok(())
    }
}

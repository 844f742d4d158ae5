//! Loads a playbook's plays, with their variables and their parts in order.

use std::path::PathBuf;
use std::sync::Arc;

use super::needs::Waits;
use super::{CurrentPlay, Frame, Loader, PlaySoFar, descend, first_key, list, name_of};
use crate::modules::read_variables;
use crate::playbook::keywords::{self, Inherited};
use crate::playbook::role::RolePaths;
use crate::playbook::{Edge, EdgeKind, Play, PlaybookFile, StepKind, Task};
use crate::render::{
    Condition, Layer, LocalFiles, Rank, RenderError, Renderer, Scope, Scoped, is_literal, jinja,
};
use crate::source::inputs::{self, full_path};
use crate::source::{Entry, InputError, Node, NodeKind, Span, yaml};
use crate::types::Type;

impl Loader<'_> {
    pub(super) fn playbook(
        &mut self,
        file: &PlaybookFile,
        around: &Inherited,
        inside: &[PathBuf],
    ) -> Result<(), InputError> {
        let document = yaml::parse(&file.source)?;
        let plays = document.list("a playbook");
        let plays = plays.map_err(|error| error.hint("start each play with `- hosts: GROUP`"))?;
        if plays.is_empty() {
            let error = document.span.error("this playbook has no plays");
            return Err(error.hint("start one with `- hosts: GROUP`"));
        }
        self.add_libraries(file)?;
        let frame = Frame {
            around: Inherited { scope: around.scope.with_files(&file.files), ..around.clone() },
            files: Arc::clone(&file.files),
            task_files: Arc::clone(&file.files),
            role_paths: RolePaths::new(file.files.folder(), self.invocation),
            role: None,
            parent_roles: Vec::new(),
            calls: vec![0],
            id_namespaces: vec![0],
            templates: Vec::new(),
            inside: descend(inside, &full_path(file.source.name().as_ref()), &document.span)?,
            notify: Vec::new(),
            guess: None,
            inside_earlier: Vec::new(),
            include: None,
        };
        for node in plays {
            let loaded = match keywords::action(node, &["import_playbook"]) {
                Some(import) => self.import_playbook(node, import, &frame),
                None => self.play(node, &frame),
            };
            self.errors.keep(loaded);
        }
        Ok(())
    }

    fn import_playbook(
        &mut self,
        node: &Node,
        import: &Entry,
        frame: &Frame,
    ) -> Result<(), InputError> {
        keywords::allow_only(
            node,
            "`import_playbook`",
            &[keywords::IMPORT_PLAYBOOK, &[&import.key]],
        )?;
        self.expand()?;
        // These variables override those of the imported plays.
        let around = frame.around.nest_at(node, Rank::Role)?;
        self.variables.enter_play(None);
        let name = self.variables.fixed(&import.value, &around.scope, &self.steps.items)?;
        if PlaybookFile::is_shipped(import.value.span.source()) {
            return self.playbook(&PlaybookFile::shipped(&name)?, &around, &frame.inside);
        }
        let paths = frame.role_paths.in_collections("playbooks", &name);
        let mut paths =
            paths.iter().flat_map(|path| ["yml", "yaml"].map(|end| path.with_extension(end)));
        let found = frame
            .files
            .locate("", &name)
            .or_else(|error| paths.find(|path| inputs::kind(path).is_some()).ok_or(error));
        let path = found.map_err(|error| error.at(&import.value.span))?;
        descend(&frame.inside, &full_path(&path), &import.value.span)?;
        self.playbook(&PlaybookFile::read(&path)?, &around, &frame.inside)
    }

    fn play(&mut self, node: &Node, outer: &Frame) -> Result<(), InputError> {
        let span = first_key(node);
        let start = self.steps.end();
        // The id is declared first, so that an error in this play does not also fail the plays that
        // need it.
        let id = self.declare(node, &[0], start..start)?;
        keywords::allow_only(node, "a play", keywords::PLAY)?;
        let hosts = keywords::value(node, "hosts")?
            .ok_or_else(|| span.error("this play has no `hosts`").hint("add `hosts: GROUP`"))?;
        let name = name_of(node)?.unwrap_or_else(|| jinja::to_text(&hosts.to_value()));
        self.variables.catch_up(&self.steps.items);
        let frame = outer.with(self.play_settings(node, &name, &hosts, outer)?);
        let regrouped = self.variables.regrouped(&hosts, &frame.around.scope, &self.steps.items)?;
        let facts =
            self.gathers_facts(node, &frame)?.then(|| facts_task(node, &frame)).transpose()?;
        // Every host goes at its own pace, and waits where it depends on another.
        keywords::typed(node, "strategy", Type::Choice(&["linear", "free", "host_pinned"]))?;
        let order = keywords::value(node, "order")?;
        let reach = keywords::value(node, "reach")?;
        let serial = keywords::value(node, "serial")?;
        let max_fail_percentage = keywords::value(node, "max_fail_percentage")?;
        let forces_handlers = keywords::fixed_flag(node, "force_handlers")? == Some(true);

        let waits = match node.get("needs") {
            Some(needs) => Waits::default().and_needs(needs, &frame),
            None => {
                let above = self.plays.last().map(|above| above.steps.clone());
                Waits {
                    edge: above.map(|from| Edge { from, kind: EdgeKind::AfterPlay }),
                    needs: Vec::new(),
                }
            }
        };
        self.push(name.clone(), &span, StepKind::Start, &frame, &waits);
        if let Some(task) = facts {
            let kind = StepKind::Facts(Box::new(task));
            self.push("Gather facts".into(), &span, kind, &frame, &self.after(start, &waits));
        }
        let entry = self.after(start, &waits);
        let loaded = if forces_handlers {
            let flush =
                |loader: &mut Self, waits: &Waits| loader.flush(false, &span, &frame, waits);
            let body =
                |loader: &mut Self, frame: &Frame, waits: &Waits| loader.parts(node, frame, waits);
            let number = self.blocks.end();
            let loaded = self.push_block(&span, &frame, &entry, body, &[], flush);
            self.blocks[number].is_play = true;
            loaded
        } else {
            self.parts(node, &frame, &entry)
        };
        self.errors.keep(loaded);
        self.flush(true, &span, &frame, &self.after(start, &waits));

        let steps = start..self.steps.end();
        self.ids.extend(id.map(|id| (id, steps.clone())));
        self.load_handlers();
        let handlers = steps.end..self.steps.end();
        self.expose_role_names(&frame);
        let CurrentPlay { parameters, loaded_handlers, roles, .. } =
            std::mem::take(&mut self.current);
        self.earlier_plays.push(PlaySoFar {
            handler_lists: loaded_handlers,
            roles,
            ..PlaySoFar::default()
        });
        self.plays.push(Play {
            name,
            hosts,
            regrouped,
            reach,
            serial,
            order,
            max_fail_percentage,
            scope: frame.around.scope,
            steps,
            handlers,
            parameters,
        });
        Ok(())
    }

    pub(super) fn gathers_facts(&mut self, play: &Node, frame: &Frame) -> Result<bool, InputError> {
        let Some(node) = keywords::value(play, "gather_facts")?.filter(|node| !is_literal(node))
        else {
            return Ok(keywords::fixed_flag(play, "gather_facts")? != Some(false));
        };
        let value = self.variables.keyword(
            "gather_facts",
            &node,
            &frame.around.scope,
            &self.steps.items,
        )?;
        Ok(value.is_null() || Type::Bool.check("gather_facts", value, &node, None)? == true)
    }

    fn play_settings(
        &mut self,
        node: &Node,
        name: &str,
        hosts: &Node,
        outer: &Frame,
    ) -> Result<Inherited, InputError> {
        let play = self.plays.len();
        let own =
            Layer::new(Rank::Passed, [("ansible_play_name".into(), Scoped::Data(name.into()))]);
        let scope = outer.around.scope.for_play(play).nest(own);
        let mut around = Inherited { scope, ..outer.around.clone() }.nest_at(node, Rank::Play)?;
        let files = keywords::value(node, "vars_files")?;
        for choice in files.iter().flat_map(Node::one_or_many) {
            self.variables.enter_play(Some((play, hosts, &around.scope)));
            around.scope = self.with_variable_file(choice, &around.scope, &outer.files)?;
        }
        self.variables.enter_play(Some((play, hosts, &around.scope)));
        Ok(around)
    }

    /// Adds one entry of `vars_files`, which is a name or a list of alternatives. If the file
    /// depends on the host, each possible file becomes a layer for the hosts that choose it.
    pub(super) fn with_variable_file(
        &mut self,
        choice: &Node,
        scope: &Arc<Scope>,
        files: &Arc<LocalFiles>,
    ) -> Result<Arc<Scope>, InputError> {
        let paths = self.variables.variable_files(choice, scope, files, &self.steps.items)?;
        let mut nested = Arc::clone(scope);
        for path in paths {
            let entries = read_variables(std::slice::from_ref(&path))?;
            let (choice, scope, files) = (choice.clone(), Arc::clone(scope), Arc::clone(files));
            let differs = !is_literal(&choice);
            let is_chosen: Condition = Arc::new(move |renderer| {
                match first_file(&choice, &renderer.in_scope(&scope), &files) {
                    // As in Ansible, a name that reads facts is ignored until they are gathered.
                    Err(RenderError::Undefined(_)) => Ok(false),
                    chosen => Ok(chosen? == path),
                }
            });
            let layer = keywords::layer(Rank::Play, &entries);
            nested = nested.nest(Layer { condition: differs.then_some(is_chosen), ..layer });
        }
        Ok(nested)
    }

    /// Handlers run after `pre_tasks`, after the roles and `tasks`, and after `post_tasks`.
    pub(super) fn parts(
        &mut self,
        play: &Node,
        frame: &Frame,
        entry: &Waits,
    ) -> Result<(), InputError> {
        let (start, span) = (self.steps.end(), first_key(play));
        let roles = self.listed_roles(list(play, "roles")?, frame);
        self.note_handlers(list(play, "handlers")?, frame, None);
        let (before, after) = (list(play, "pre_tasks")?, list(play, "post_tasks")?);
        if !before.is_empty() {
            self.tasks(before, frame, entry);
            self.flush(false, &span, frame, &self.after(start, entry));
        }
        let waits = self.after(start, entry);
        self.sequence(
            &roles,
            |used| &used.entry,
            frame,
            &waits,
            |loader, used, waits| loader.listed_role(used, frame, waits),
        );
        self.tasks(list(play, "tasks")?, frame, &self.after(start, entry));
        if !after.is_empty() {
            self.flush(false, &span, frame, &self.after(start, entry));
            self.tasks(after, frame, &self.after(start, entry));
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, ends_play: bool, span: &Span, frame: &Frame, waits: &Waits) {
        let settings = Box::new(Inherited { tags: vec!["always".into()], ..Inherited::default() });
        self.push(
            "Run handlers".into(),
            span,
            StepKind::Flush { ends_play, settings },
            frame,
            waits,
        );
    }
}

/// Returns the file that an entry of `vars_files` refers to on one host.
pub fn first_file(
    choice: &Node,
    renderer: &Renderer,
    files: &LocalFiles,
) -> Result<PathBuf, RenderError> {
    let mut missing = choice.span.error("this list of files is empty").hint("remove it");
    for name in choice.one_or_many() {
        match files.locate("vars", &jinja::to_text(&renderer.node(name)?)) {
            Ok(path) => return Ok(full_path(&path)),
            Err(error) => missing = error.at(&name.span),
        }
    }
    Err(missing.into())
}

/// Turns a play's keywords for gathering facts into a call of `setup`.
pub(super) fn facts_task(play: &Node, frame: &Frame) -> Result<Task, InputError> {
    let is_argument = |entry: &&Entry| {
        ["gather_subset", "gather_timeout", "fact_path"].contains(&entry.key.as_str())
    };
    let arguments =
        NodeKind::Map(play.map("a play")?.iter().filter(is_argument).cloned().collect());
    let span = first_key(play);
    let call = Entry {
        key: "setup".into(),
        key_span: span.clone(),
        value: Node { span, kind: arguments },
    };
    let settings = Inherited {
        tags: vec!["always".into()],
        templated_tags: Vec::new(),
        ..frame.around.clone()
    };
    Task::plain(&call, settings, &frame.files, None)
}

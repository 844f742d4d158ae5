//! `enlist templates`.

use std::path::{Path, PathBuf};

use super::exit::Exit;
use super::flags::ChangeFlags;
use super::{CommandResult, Display, session};
use crate::playbook::Library;
use crate::project::{self, Manifest, Update};
use crate::report::templates::{self as report, Listed};
use crate::report::{Format, output, prompt};
use crate::source::inputs::full_path;
use crate::source::{InputError, inputs};

/// List, show, copy and fetch task templates
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist templates list\n  enlist templates eject before-join")]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,

    /// Use the project that contains this inventory or directory
    #[arg(short, long, value_name = "PATH", global = true, default_value = ".")]
    inventory: PathBuf,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the templates, where each comes from, and which it overrides
    #[command(after_help = "Example:\n  enlist templates list")]
    List,
    /// Show a template's parameters; with -v, also its source
    #[command(after_help = "Example:\n  enlist templates show dns-client")]
    Show {
        /// NAME, or SOURCE/NAME for a template that another overrides
        name: String,
    },
    /// Copy a shipped or fetched template into the project's templates/ so that you can edit it
    #[command(after_help = "Example:\n  enlist templates eject before-join")]
    Eject {
        /// NAME, or SOURCE/NAME for a template that another overrides
        name: String,
    },
    /// Download the templates that enlist.lock pins, without changing the lock file
    #[command(after_help = "Example:\n  enlist templates fetch")]
    Fetch,
    /// Pin each git source to the latest commit of its revision, after showing what changes
    #[command(after_help = "Example:\n  enlist templates update site --check")]
    Update {
        /// Update only these sources
        #[arg(value_name = "SOURCE")]
        sources: Vec<String>,

        #[command(flatten)]
        change: ChangeFlags,
    },
}

pub async fn run(Arguments { action, inventory }: Arguments, display: Display) -> CommandResult {
    let path = full_path(&inventory);
    let folder = match inputs::kind(&path) {
        Some(inputs::PathKind::Folder) => &path,
        Some(_) => path.parent().unwrap_or(&path),
        None => {
            return Err(InputError::new(format!("{} does not exist", inventory.display())).into());
        }
    };
    let (library, format) = (Library::beside([folder]), display.format);
    let work = async {
        match action {
            Action::List => {
                let names = library.names()?;
                let all = names.iter().map(|name| Listed::of(&library, name));
                report::print_list(&all.collect::<Result<Vec<_>, _>>()?, format);
            }
            Action::Show { name } => {
                Listed::of(&library, &name)?.print(format, display.verbosity > 0)?
            }
            Action::Eject { name } => eject(&library, &name, folder, format)?,
            Action::Fetch => {
                report::print_fetched(&project::fetch(&manifest(folder)?).await?, format)
            }
            Action::Update { sources, change } => {
                let update = Update::plan(&manifest(folder)?, &sources).await?;
                return confirm_and_update(&update, &change, format).await;
            }
        }
        Ok(Exit::Done)
    };
    // Dropping the work ends git and removes its clone.
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Ok(Exit::Interrupted),
        result = work => result,
    }
}

fn manifest(folder: &Path) -> Result<Manifest, InputError> {
    Manifest::read(&Manifest::locate(folder).ok_or_else(|| {
        InputError::new(format!("there is no enlist.toml in {} or above it", folder.display()))
            .hint("docs/reference/templates.md describes it, and `enlist init DIR` writes one")
    })?)
}

fn eject(library: &Library, text: &str, folder: &Path, format: Format) -> Result<(), InputError> {
    let (name, location, _) = library.look_up(text)?;
    let target = Library::home(folder).join(name);
    let own = location.folder.as_ref().filter(|_| location.source == Manifest::OWN);
    let taken = own.map(|own| own.join(name));
    if let Some(taken) = taken.or_else(|| target.symlink_metadata().ok().map(|_| target.clone())) {
        let message = format!("{} already exists, so nothing was written", project::shown(&taken));
        return Err(
            InputError::new(message).hint("edit that copy, or move it out of the way first")
        );
    }
    let files = location.files(name)?;
    project::create_all(&target, &files)?;
    report::print_written(
        &target,
        &files,
        &format!("It now overrides {}/{name}.", location.source),
        format,
    );
    Ok(())
}

async fn confirm_and_update(
    update: &Update,
    change: &ChangeFlags,
    format: Format,
) -> CommandResult {
    let is_pending = !update.moves.is_empty();
    if change.check {
        report::print_update(update, false, true, format);
        return Ok(Exit::first_of([(
            Exit::ChangesPending,
            is_pending && change.detailed_exitcode,
        )]));
    }
    let asks = is_pending && !change.yes;
    if asks {
        session::check_can_confirm(change)?;
        report::print_moves_for_question(update, format);
        let answer = tokio::task::spawn_blocking(|| prompt::confirm("Update enlist.lock?")).await;
        if !answer.unwrap_or(false) {
            output::stderr("Nothing was changed.\n");
            report::print_update(update, false, false, format);
            return Ok(Exit::BadInput);
        }
    }
    update.write()?;
    report::print_update(update, true, !asks, format);
    Ok(Exit::Done)
}

//! The command line. Each command has a file with its arguments and the code that runs it.

mod addons;
mod apply;
mod clear;
mod completions;
mod diagnosis;
mod doctor;
mod drift;
mod exec;
mod exit;
mod facts;
mod flags;
mod graph;
mod hosts;
mod import;
mod init;
mod inventory;
mod inventory_edit;
mod maintain;
mod man_pages;
mod plan;
mod project;
mod promote;
mod removal;
mod remove;
mod replace;
mod review;
mod rollout;
mod savable;
mod saved;
mod scaleup;
mod script;
mod session;
mod show;
mod status;
mod survey;
mod sync;
mod targets;
mod templates;
#[cfg(test)]
mod tests;
mod trust;
mod upgrade;
mod validate;
mod vault;
mod watcher;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::exit::Exit;
use self::savable::Savable;
use crate::report::{Format, diagnostic, output};
use crate::source::{InputError, InputErrors};

/// Add machines to Kubernetes and OKD clusters over SSH, with a plan you can trust.
#[derive(Parser)]
#[command(
    name = "enlist",
    version,
    after_help = "Example:\n  enlist plan -i inventory.toml\n  enlist scaleup -i inventory.toml"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The output format: text or json; markdown or html for plans and runs; dot, mermaid or svg for graphs
    #[arg(long, global = true, value_enum, hide_possible_values = true, default_value_t = Format::Text, display_order = 100)]
    format: Format,

    /// Show every task with its full diffs and output; -vvv logs what is sent to each host
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Scaleup(scaleup::Arguments),
    Plan(plan::Arguments),
    Apply(apply::Arguments),
    Show(show::Arguments),
    Validate(validate::Arguments),
    Graph(graph::Arguments),
    Inventory(inventory::Arguments),
    Facts(facts::Arguments),
    Exec(exec::Arguments),
    Doctor(doctor::Arguments),
    Addons(addons::Arguments),
    Script(script::Arguments),
    Trust(trust::Arguments),
    Import(import::Arguments),
    Status(status::Arguments),
    Sync(sync::Arguments),
    Maintain(maintain::Arguments),
    Upgrade(upgrade::Arguments),
    Remove(remove::Arguments),
    Replace(replace::Arguments),
    Clear(clear::Arguments),
    Promote(promote::Arguments),
    Templates(templates::Arguments),
    Init(init::Arguments),
    Completions(completions::Arguments),
    ManPages(man_pages::Arguments),
}

impl Command {
    fn check_format(&self, format: Format) -> Result<(), InputError> {
        let formats = match self {
            Self::Scaleup(_)
            | Self::Plan(_)
            | Self::Apply(_)
            | Self::Show(_)
            | Self::Validate(_)
            | Self::Sync(_)
            | Self::Maintain(_)
            | Self::Upgrade(_)
            | Self::Remove(_)
            | Self::Replace(_)
            | Self::Clear(_) => Format::OF_A_RUN,
            Self::Graph(_) => Format::OF_A_GRAPH,
            Self::Completions(_) | Self::ManPages(_) => &[Format::Text],
            _ => Format::OF_DATA,
        };
        if formats.contains(&format) {
            return Ok(());
        }
        let name = |format: &Format| format!("{format:?}").to_lowercase();
        let names: Vec<String> = formats.iter().map(name).collect();
        let error = InputError::new(format!(
            "this command does not support the format `{}`",
            name(&format)
        ));
        Err(error.hint(format!("the supported formats are {}", names.join(", "))))
    }
}

#[derive(Clone, Copy)]
struct Display {
    format: Format,
    verbosity: u8,
}

/// An error means that the input was refused, and nothing was changed.
type CommandResult = Result<Exit, InputErrors>;

pub fn main() -> ExitCode {
    /// Each kind of nesting has a limit, but the limits multiply. Unused stack takes no memory.
    const STACK_BYTES: usize = 256 << 20;
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(parse_and_run);
    match thread.map(std::thread::JoinHandle::join) {
        Ok(result) => result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => {
            let error = InputError::new(format!("cannot start: {error}"));
            diagnostic::print_refusal(&[error], Format::Text);
            Exit::BadInput.into()
        }
    }
}

fn parse_and_run() -> ExitCode {
    let cli = Cli::parse();
    let display = Display { format: cli.format, verbosity: cli.verbose };
    crate::report::trace::start(cli.verbose);
    let format = cli.command.check_format(cli.format).map_or(Format::Text, |()| cli.format);
    let exit = run(cli.command, display).unwrap_or_else(|errors| {
        diagnostic::print_refusal(errors.all(), format);
        Exit::BadInput
    });
    if output::was_lost() { exit.max(Exit::Failed) } else { exit }.into()
}

fn run(command: Command, display: Display) -> CommandResult {
    command.check_format(display.format)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| InputError::new(format!("cannot start: {error}")))?;
    let result = runtime.block_on(async {
        match command {
            Command::Scaleup(arguments) => scaleup::run(arguments, display).await,
            Command::Plan(arguments) => plan::run(arguments, display).await,
            Command::Apply(arguments) => apply::run(arguments, display).await,
            Command::Show(arguments) => show::run(arguments, display),
            Command::Validate(arguments) => validate::run(arguments, display).await,
            Command::Inventory(arguments) => inventory::run(arguments, display),
            Command::Graph(arguments) => graph::run(&arguments, display),
            Command::Trust(arguments) => trust::run(arguments, display).await,
            Command::Import(arguments) => import::run(arguments, display).await,
            Command::Status(arguments) => status::run(arguments, display).await,
            Command::Sync(arguments) => Savable::Sync(arguments).run(display).await,
            Command::Maintain(arguments) => Savable::Maintain(arguments).run(display).await,
            Command::Upgrade(arguments) => Savable::Upgrade(arguments).run(display).await,
            Command::Remove(arguments) => Savable::Remove(arguments).run(display).await,
            Command::Replace(arguments) => Savable::Replace(arguments).run(display).await,
            Command::Promote(arguments) => promote::run(arguments, display).await,
            Command::Init(arguments) => init::run(&arguments, display).await,
            Command::Completions(arguments) => completions::run(&arguments),
            Command::ManPages(arguments) => man_pages::run(&arguments),
            Command::Templates(arguments) => templates::run(arguments, display).await,
            Command::Clear(arguments) => Savable::Clear(arguments).run(display).await,
            Command::Doctor(arguments) => doctor::run(arguments, display).await,
            Command::Addons(arguments) => addons::run(arguments, display).await,
            Command::Script(arguments) => script::run(arguments, display).await,
            Command::Exec(arguments) => exec::run(arguments, display).await,
            Command::Facts(arguments) => facts::run(arguments, display).await,
        }
    });
    // After Ctrl-C at a prompt, a thread is still waiting for the answer.
    runtime.shutdown_background();
    result
}

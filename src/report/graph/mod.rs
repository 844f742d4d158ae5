//! Draws the order of the tasks, for `enlist graph` and for the page.

mod diagram;
mod layout;
mod source;
pub(super) mod svg;
mod text;

use serde_json::json;

use self::diagram::Diagram;
use super::{Format, output};
use crate::review::{Outline, VERSION};
use crate::source::InputError;

pub fn print(outline: &Outline, format: Format) -> Result<(), InputError> {
    match format {
        Format::Json => output::json(&json!({ "version": VERSION, "stats": {}, "graph": outline })),
        Format::Dot => output::stdout(&source::dot(&Diagram::of(outline))),
        Format::Mermaid => output::stdout(&source::mermaid(&Diagram::of(outline))),
        Format::Svg => output::stdout(&svg::file(outline).map_err(|why| {
            InputError::new(why).hint("narrow it with `--tags` or `--limit`, or use `--format dot`")
        })?),
        _ => output::stdout(&text::render(outline, console::colors_enabled())),
    }
    Ok(())
}

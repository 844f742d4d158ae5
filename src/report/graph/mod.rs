//! The output of `enlist graph`, and the picture in the page.

mod cards;
mod source;
pub(super) mod svg;
mod text;

use serde_json::json;

use self::cards::Picture;
use super::{Format, output};
use crate::review::{Outline, VERSION};
use crate::source::InputError;

pub fn print(outline: &Outline, format: Format) -> Result<(), InputError> {
    match format {
        Format::Json => output::json(&json!({ "version": VERSION, "stats": {}, "graph": outline })),
        Format::Dot => output::stdout(&source::dot(&Picture::of(outline))),
        Format::Mermaid => output::stdout(&source::mermaid(&Picture::of(outline))),
        Format::Svg => output::stdout(&svg::file(outline).map_err(|why| {
            InputError::new(why).hint("narrow it with --tags or --limit, or use --format dot")
        })?),
        _ => output::stdout(&text::render(outline, console::colors_enabled())),
    }
    Ok(())
}

//! The `#jinja2: key:value, ...` line with which a template changes its own syntax.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;

use super::JinjaError;
use super::scan::SourceKind;

pub const PREFIX: &str = "#jinja2:";
const SWITCHES: [&str; 3] = ["trim_blocks", "lstrip_blocks", "keep_trailing_newline"];
const DELIMITERS: [&str; 6] = [
    "block_start_string",
    "block_end_string",
    "variable_start_string",
    "variable_end_string",
    "comment_start_string",
    "comment_end_string",
];

/// Ends a header that is not in the file, so that an error keeps its line number.
const SAME_LINE: char = '\u{1e}';

static DEFAULT_SYNTAX: LazyLock<SyntaxConfig> = LazyLock::new(|| {
    SyntaxConfig::builder().trim_blocks(true).build().expect("the default delimiters are valid")
});

/// Returns the syntax that the header of `source` selects, and the text after the header.
pub fn split(source: &str, source_kind: SourceKind) -> Result<(SyntaxConfig, &str), JinjaError> {
    let Some(rest) = source.strip_prefix(PREFIX).filter(|_| source_kind != SourceKind::Condition)
    else {
        return Ok((DEFAULT_SYNTAX.clone(), source));
    };
    let (line, body) = rest.split_once(['\n', SAME_LINE]).unwrap_or((rest, ""));
    let range = 0..PREFIX.len() + line.len();
    let error = |message: String| {
        JinjaError::syntax(message, range.clone())
            .with_hint("write it like `#jinja2: trim_blocks: False, variable_start_string: '[%'`")
    };
    let mut switches = [true, false, false];
    let mut delimiters = ["{%", "%}", "{{", "}}", "{#", "#}"];
    for setting in line.split(',') {
        let (key, value) =
            setting
                .split_once(':')
                .map(|(key, value)| (key.trim(), value.trim()))
                .ok_or_else(|| error("a header setting must be `key: value`".to_owned()))?;
        if let Some((_, switch)) = SWITCHES.iter().zip(&mut switches).find(|s| *s.0 == key) {
            *switch = match value {
                "True" => true,
                "False" => false,
                _ => return Err(error(format!("`{key}` must be True or False"))),
            };
        } else if let Some((_, slot)) = DELIMITERS.iter().zip(&mut delimiters).find(|d| *d.0 == key)
        {
            *slot = ['"', '\'']
                .into_iter()
                .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))
                .filter(|text| !text.is_empty())
                .ok_or_else(|| error(format!("`{key}` must be a quoted string")))?;
        } else {
            let choices = SWITCHES.into_iter().chain(DELIMITERS);
            return Err(JinjaError::unknown("header setting", key, choices, range));
        }
    }
    let [trim, lstrip, keep] = switches;
    let [block, block_end, variable, variable_end, comment, comment_end] =
        delimiters.map(str::to_owned);
    let syntax = SyntaxConfig::builder()
        .trim_blocks(trim)
        .lstrip_blocks(lstrip)
        .keep_trailing_newline(keep)
        .block_delimiters(block, block_end)
        .variable_delimiters(variable, variable_end)
        .comment_delimiters(comment, comment_end)
        .build()
        .map_err(|cause| error(cause.kind().to_string()))?;
    Ok((syntax, body))
}

/// Returns the source with a header for those of the arguments that are settings, if there are any.
/// The source's own header overrides them.
pub fn with_settings<'a>(
    source: &str,
    arguments: impl Iterator<Item = (&'a str, &'a serde_json::Value)>,
) -> Option<String> {
    let settings =
        arguments.filter(|(name, _)| SWITCHES.contains(name) || DELIMITERS.contains(name));
    let settings = Vec::from_iter(settings.map(|(name, value)| match value.as_str() {
        Some(text) => format!("{name}: '{text}'"),
        None => format!("{name}: {}", super::to_text(value)),
    }));
    let rest = source
        .strip_prefix(PREFIX)
        .map_or_else(|| format!("{SAME_LINE}{source}"), |own| format!(",{own}"));
    (!settings.is_empty()).then(|| format!("{PREFIX}{}{rest}", settings.join(",")))
}

//! Reads an INI file as Python's `configparser` does, for the `ini` lookup and for local facts.

use serde_json::{Map, Value};

/// Returns each section's values, including those of `[DEFAULT]`, or `None` if the text is not valid.
pub fn parse(text: &str, keeps_case: bool, allows_no_value: bool) -> Option<Map<String, Value>> {
    let mut sections: Vec<(&str, Map<String, Value>)> = Vec::new();
    let mut last: Option<(String, usize)> = None;
    for whole in text.lines() {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((key, _)) = last.as_ref().filter(|(_, its_indent)| indent > *its_indent) {
            let Value::String(value) = sections.last_mut()?.1.get_mut(key)? else { return None };
            value.extend(["\n", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.rsplit_once(']')) {
            sections.push((name, Map::new()));
            last = None;
        } else {
            let pair = line
                .split_once(['=', ':'])
                .map(|(key, it)| (key, Some(it.trim().replace("%%", "%"))));
            let (key, value) = pair.or(allows_no_value.then_some((line, None)))?;
            let key = if keeps_case { key.trim().to_owned() } else { key.trim().to_lowercase() };
            sections.last_mut()?.1.insert(key.clone(), value.into());
            last = Some((key, indent));
        }
    }
    let defaults: Map<_, _> =
        sections.extract_if(.., |it| it.0 == "DEFAULT").flat_map(|it| it.1).collect();
    // Each section gets its own copy of the defaults.
    if sections.len().saturating_mul(defaults.len()) > crate::limits::FILE_VALUES {
        return None;
    }
    let complete = |(name, own): (&str, Map<_, _>)| {
        (name.to_owned(), defaults.clone().into_iter().chain(own).collect())
    };
    Some(sections.into_iter().map(complete).collect())
}

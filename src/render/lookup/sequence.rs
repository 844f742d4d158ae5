//! The `sequence` lookup, written as `start=1 end=9 stride=2 format=n%02d` or as `1-9/2:n%02d`.

use serde_json::{Map, Value};

use super::{Found, Request, check_count, gather, invalid};
use crate::inventory::split_key_values;
use crate::render::RenderError;
use crate::render::jinja::{self, Syntax, check_weight, to_text, weight};

pub const FIELDS: &[&str] = &["start", "end", "count", "stride", "format"];

pub fn sequence(request: &Request<'_>) -> Found {
    if request.terms.is_empty() {
        return numbers(&request.options);
    }
    let (mut all, mut bytes) = (Vec::new(), 0);
    for term in &request.terms {
        let mut fields = request.options.clone();
        fields.extend(read(&to_text(term))?.into_iter().map(|(name, text)| (name, text.into())));
        let numbers = numbers(&fields)?;
        bytes += numbers.iter().map(weight).sum::<usize>();
        all.extend(numbers);
        check_count("sequence", all.len())?;
        check_weight(bytes)?;
    }
    Ok(all)
}

fn read(term: &str) -> Result<Vec<(String, String)>, RenderError> {
    if !term.starts_with(|first: char| first.is_ascii_digit()) {
        let pairs = split_key_values(term).map_err(invalid)?.into_iter().map(|word| {
            let pair = word.pair.filter(|(name, _)| FIELDS.contains(&name.as_str()));
            pair.ok_or_else(|| invalid(format!("`sequence` takes only {}", FIELDS.join(", "))))
        });
        return pairs.collect();
    }
    let (mut rest, mut fields) = (term, Vec::new());
    for (mark, name) in [(':', "format"), ('/', "stride"), ('-', "end")] {
        if let Some((before, after)) = rest.split_once(mark) {
            fields.push((name.to_owned(), after.to_owned()));
            rest = before;
        }
    }
    let has_end = fields.iter().any(|(name, _)| name == "end");
    fields.push((if has_end { "start" } else { "end" }.to_owned(), rest.to_owned()));
    Ok(fields)
}

fn numbers(fields: &Map<String, Value>) -> Found {
    let number = |name: &str| {
        let parsed = fields.get(name).map(|value| to_text(value).parse::<i64>().map(i128::from));
        parsed.transpose().map_err(|_| invalid(format!("`{name}` must be a whole number")))
    };
    let (start, stride) = (number("start")?.unwrap_or(1), number("stride")?.unwrap_or(1));
    let count = match (number("end")?, number("count")?) {
        (Some(_), None) | (None, Some(_)) if stride == 0 => 0,
        (Some(end), None) if (end - start).signum() == -stride.signum() => {
            return Err(invalid("`stride` has the wrong sign to reach `end`"));
        }
        (Some(end), None) => (end - start) / stride + 1,
        (None, Some(count)) => count,
        _ => return Err(invalid("`sequence` requires either `end` or `count`")),
    };
    check_count("sequence", count.max(0).try_into().unwrap_or(usize::MAX))?;
    let format = fields.get("format").map_or_else(|| "%d".into(), to_text);
    let spell = |at: i128| {
        let context =
            minijinja::context! { format => format.as_str(), number => start + at * stride };
        jinja::evaluate("format % number", Syntax::Expression, context)
            .map_err(|_| invalid("`format` must contain one placeholder, such as `%d`"))
    };
    gather((0..count).map(spell))
}

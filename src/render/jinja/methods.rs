//! The methods of Python's text, lists and maps that minijinja lacks, apart from those that change a
//! value in place.

use minijinja::Value;

use super::error::{Result, invalid};
use super::value;

/// Returns `None` if there is no such method, or if it takes other arguments.
pub fn call(subject: &Value, name: &str, args: &[Value]) -> Option<Result<Value>> {
    let Some(text) = subject.as_str() else {
        return match (name, args) {
            ("copy", []) if value::is_map(subject) => {
                Some(value::pairs(subject).map(Value::from_pairs))
            }
            ("copy", []) => Some(value::items(subject).map(Value::from)),
            ("index", [item]) => Some(
                value::items(subject)
                    .and_then(|items| found(items.iter().position(|it| it == item))),
            ),
            _ => None,
        };
    };
    let part = args.first().and_then(Value::as_str);
    Some(Ok(match (name, part, args.len()) {
        ("removeprefix", Some(part), 1) => text.strip_prefix(part).unwrap_or(text).into(),
        ("removesuffix", Some(part), 1) => text.strip_suffix(part).unwrap_or(text).into(),
        ("index", Some(part), 1) => {
            return Some(found(text.find(part).map(|at| text[..at].chars().count())));
        }
        ("partition", Some(part), 1) => {
            Value::from_iter(text.split_once(part).map_or([text, "", ""], |(a, b)| [a, part, b]))
        }
        ("rpartition", Some(part), 1) => {
            Value::from_iter(text.rsplit_once(part).map_or(["", "", text], |(a, b)| [a, part, b]))
        }
        ("rsplit", Some(part), 1 | 2) if !part.is_empty() => {
            if let Err(error) = value::check_pieces(subject, args.first()) {
                return Some(Err(error));
            }
            let most = args.get(1).and_then(Value::as_usize).unwrap_or(usize::MAX);
            let pieces: Vec<&str> = text.rsplitn(most.saturating_add(1), part).collect();
            pieces.into_iter().rev().collect()
        }
        ("ljust" | "rjust" | "center" | "zfill", None, 1 | 2) => {
            let filler = args.get(1).and_then(Value::as_str).and_then(|it| it.chars().next());
            return Some(pad(text, name, args[0].as_usize()?, filler.unwrap_or(' ')));
        }
        _ => return None,
    }))
}

fn found(position: Option<usize>) -> Result<Value> {
    position.map(Value::from).ok_or_else(|| invalid("`index` did not find its argument"))
}

/// `method` is the name of the Python method that says on which side to pad.
pub fn pad(text: &str, method: &str, width: usize, filler: char) -> Result<Value> {
    value::check_size(width)?;
    let room = width.saturating_sub(text.chars().count());
    let before = match method {
        "ljust" => 0,
        "center" => room / 2 + (room & width & 1),
        "rjust" => room,
        _ => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            return Ok([sign, &"0".repeat(room), digits].concat().into());
        }
    };
    let fill = |count| filler.to_string().repeat(count);
    Ok([&fill(before), text, &fill(room - before)].concat().into())
}

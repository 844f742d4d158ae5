//! Filters that choose between values, and those for truth, numbers and sizes.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::super::call::{Call, Entry, Takes};
use super::super::error::{Result, invalid};
use super::super::{missing, value};

pub const TABLE: &[Entry] = &[
    Entry::new("default", &["default_value", "boolean"], default).taking(Takes::Undefined),
    Entry::new("mandatory", &["msg"], mandatory).taking(Takes::Undefined),
    Entry::new("ternary", &["true_val", "false_val", "none_val"], ternary)
        .taking(Takes::UndefinedItems),
    Entry::new("bool", &[], |c| {
        let text = c.input_text()?.to_lowercase();
        Ok(matches!(text.as_str(), "yes" | "on" | "true" | "1" | "1.0").into())
    }),
    Entry::new("int", &["default", "base"], int),
    Entry::new("float", &["default"], |c| {
        Ok(float(c.input).map_or_else(|| fallback(c, 0.0), Value::from))
    }),
    Entry::new("type_debug", &[], type_debug),
    Entry::engine("abs"),
    Entry::new("round", &["precision", "method"], round),
    Entry::new("pow", &["y"], |c| Ok(number(c.input)?.powf(number(c.required("y")?)?).into())),
    Entry::new("log", &["base"], |c| {
        let x = number(c.input)?;
        Ok(match c.optional("base").map(number).transpose()? {
            None => x.ln(),
            Some(10.0) => x.log10(),
            Some(base) => x.ln() / base.ln(),
        }
        .into())
    }),
    Entry::new("root", &["base"], |c| {
        let (x, base) = (number(c.input)?, c.optional("base").map_or(Ok(2.0), number)?);
        Ok(if base == 2.0 { x.sqrt() } else { x.powf(1.0 / base) }.into())
    }),
    Entry::new("filesizeformat", &["binary"], file_size),
    Entry::new("human_readable", &["isbits", "unit"], human_readable),
    Entry::new("human_to_bytes", &["default_unit", "isbits"], human_to_bytes),
];

/// Each prefix is 1024 times the one before it.
const SIZE_PREFIXES: &str = "BKMGTPEZY";

fn default(call: &Call) -> Result<Value> {
    let is_unset =
        missing::is_undefined(call.input) || (call.flag("boolean", false) && !call.input.is_true());
    let chosen = if is_unset { call.given("default_value") } else { Some(call.input) };
    Ok(chosen.cloned().unwrap_or_else(|| "".into()))
}

fn mandatory(call: &Call) -> Result<Value> {
    if !missing::is_undefined(call.input) {
        return Ok(call.input.clone());
    }
    match call.optional("msg") {
        Some(message) => Err(invalid(value::text(message)?)),
        None => missing::require(call.input).cloned(),
    }
}

fn ternary(call: &Call) -> Result<Value> {
    match call.optional("none_val") {
        Some(value) if call.input.is_none() => Ok(value.clone()),
        _ => call.required(if call.input.is_true() { "true_val" } else { "false_val" }).cloned(),
    }
}

fn fallback(call: &Call, zero: impl Into<Value>) -> Value {
    call.given("default").cloned().unwrap_or_else(|| zero.into())
}

fn float(value: &Value) -> Option<f64> {
    match value.kind() {
        ValueKind::Bool => Some(u8::from(value.is_true()).into()),
        ValueKind::Number => value.clone().try_into().ok(),
        _ => value.as_str()?.trim().replace('_', "").parse().ok(),
    }
}

fn number(value: &Value) -> Result<f64> {
    float(value)
        .filter(|_| value.as_str().is_none())
        .ok_or_else(|| invalid(format!("expected a number, got {}", value.kind())))
}

fn int(call: &Call) -> Result<Value> {
    if call.input.is_integer() {
        return Ok(call.input.clone());
    }
    let (base, prefix) = match call.count("base")?.unwrap_or(10) {
        2 => (2, "0b"),
        8 => (8, "0o"),
        16 => (16, "0x"),
        base @ 3..=36 => (base as u32, ""),
        _ => return Err(invalid("`base` must be from 2 to 36")),
    };
    let exact = call.input.as_str().and_then(|text| {
        let digits = text.trim().to_lowercase().replace('_', "").replacen(prefix, "", 1);
        i128::from_str_radix(&digits, base).ok()
    });
    let truncated = || float(call.input).filter(|x| x.is_finite()).map(|x| x as i128);
    Ok(exact.or_else(truncated).map_or_else(|| fallback(call, 0), Value::from))
}

fn round(call: &Call) -> Result<Value> {
    let (value, precision) = (number(call.input)?, call.count("precision")?.unwrap_or(0).min(300));
    let scale = 10f64.powi(precision as i32);
    Ok(match call.text_or("method", "common")?.as_str() {
        "common" if call.input.is_integer() => call.input.clone(),
        // Formatting rounds the exact value and sends ties to even, as Python does.
        "common" => format!("{value:.precision$}").parse().unwrap_or(value).into(),
        "ceil" => ((value * scale).ceil() / scale).into(),
        "floor" => ((value * scale).floor() / scale).into(),
        _ => return Err(invalid("`method` must be common, ceil or floor")),
    })
}

fn type_debug(call: &Call) -> Result<Value> {
    Ok(Value::from(match call.input.kind() {
        ValueKind::None => "NoneType",
        ValueKind::Bool => "bool",
        ValueKind::Number if call.input.is_integer() => "int",
        ValueKind::Number => "float",
        ValueKind::String => "str",
        ValueKind::Map => "dict",
        _ if call.input.is_tuple() => "tuple",
        ValueKind::Seq | ValueKind::Iterable => "list",
        _ => "object",
    }))
}

fn size_units() -> impl Iterator<Item = (char, f64)> {
    SIZE_PREFIXES.chars().zip((0..).map(|power| 1024f64.powi(power)))
}

fn human_readable(call: &Call) -> Result<Value> {
    let size = number(call.input)?;
    let unit = call.text_or("unit", "")?.to_uppercase();
    let fits = |&(prefix, scale): &(char, f64)| match unit.chars().next() {
        Some(wanted) => prefix == wanted,
        None => size >= scale,
    };
    let (prefix, scale) = size_units().filter(fits).last().unwrap_or(('B', 1.0));
    let suffix = match (prefix, call.flag("isbits", false)) {
        ('B', true) => "bits".to_owned(),
        ('B', false) => "Bytes".to_owned(),
        (_, true) => format!("{prefix}b"),
        (_, false) => format!("{prefix}B"),
    };
    Ok(format!("{:.2} {suffix}", size / scale).into())
}

fn file_size(call: &Call) -> Result<Value> {
    let size = float(call.input).ok_or_else(|| invalid("expected a number"))?;
    let (base, letters, ending) = match call.flag("binary", false) {
        true => (1024_f64, "KMGTPEZY", "iB"),
        false => (1000_f64, "kMGTPEZY", "B"),
    };
    let units = letters.chars().zip((1..).map(|power| base.powi(power)));
    Ok(match units.take_while(|(_, scale)| size >= *scale).last() {
        Some((letter, scale)) => format!("{:.1} {letter}{ending}", size / scale),
        None if size == 1.0 => "1 Byte".into(),
        None => format!("{} Bytes", size as i64),
    }
    .into())
}

fn human_to_bytes(call: &Call) -> Result<Value> {
    let wrong = || invalid("expected a size such as 10, 1.5K or 2 GB (2 Gb with `isbits`)");
    let text = call.input_text()?;
    let digits = text.trim_end().trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let amount = digits.trim_end().parse::<f64>().ok().filter(|x| *x >= 0.0).ok_or_else(wrong)?;
    let unit = match text.trim_end().strip_prefix(digits) {
        Some("") | None => call.text_or("default_unit", "B")?,
        Some(unit) => unit.to_owned(),
    };
    let (letter, word) = if call.flag("isbits", false) { ("b", "bit") } else { ("B", "byte") };
    let names = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"];
    let ((_, scale), _) = size_units()
        .zip(names)
        .find(|((prefix, _), name)| {
            unit.eq_ignore_ascii_case(&prefix.to_string())
                || unit.eq_ignore_ascii_case(&format!("{name}{word}"))
                || unit == format!("{prefix}{letter}")
        })
        .ok_or_else(wrong)?;
    Ok(((amount * scale).round_ties_even() as i128).into())
}

//! The types that Ansible gives to scalars without quotes, which are those of YAML 1.1.

use crate::source::NodeKind;

/// Returns `None` for text, which includes dates and numbers that JSON cannot represent.
pub fn typed(text: &str) -> Option<NodeKind> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(NodeKind::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(NodeKind::Bool(true))
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(NodeKind::Bool(false))
        }
        _ => number(text),
    }
}

fn number(text: &str) -> Option<NodeKind> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !matches!(text.as_bytes(), [b'.', b'0'..=b'9', ..])
        && !unsigned.starts_with(|first: char| first.is_ascii_digit())
    {
        return None;
    }
    let (sign, digits) = (if text.starts_with('-') { -1 } else { 1 }, unsigned.replace('_', ""));
    if !digits.contains('.') {
        return whole(&digits).map(|number| NodeKind::Int(sign * number));
    }
    // In YAML 1.1, an exponent must have a sign.
    let exponent = digits.split_once(['e', 'E']).map(|(_, exponent)| exponent);
    let number: f64 = digits.parse().ok().filter(|number: &f64| number.is_finite())?;
    (exponent.is_none_or(|exponent| exponent.starts_with(['-', '+'])))
        .then_some(NodeKind::Float(sign as f64 * number))
}

fn whole(text: &str) -> Option<i64> {
    let in_radix = |digits: &str, radix| {
        i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['-', '+']))
    };
    match text.split_at_checked(2) {
        Some(("0x", digits)) => in_radix(digits, 16),
        Some(("0b", digits)) => in_radix(digits, 2),
        _ if text.starts_with('0') => in_radix(text, 8),
        _ => {
            let mut parts = text.split(':');
            let first = in_radix(parts.next()?, 10)?;
            parts.try_fold(first, |sum, part| {
                let sixtieths = in_radix(part, 10).filter(|value| *value < 60 && part.len() < 3)?;
                sum.checked_mul(60)?.checked_add(sixtieths)
            })
        }
    }
}

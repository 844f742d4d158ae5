//! Python's regular expressions and replacement templates, on `fancy_regex`.

use fancy_regex::{Captures, Regex, RegexBuilder};

use crate::limits::{self, REGEX_BYTES, REGEX_STEPS, VALUE_BYTES};

const NO_SUCH_GROUP: &str = "the replacement refers to a group that is not in the pattern";

/// Compiles a pattern of Python's `re`. An error does not quote the pattern.
pub fn python_regex(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > REGEX_BYTES {
        let limit = limits::size(REGEX_BYTES);
        return Err(format!("the regular expression is larger than the limit of {limit}"));
    }
    let built = RegexBuilder::new(&translate(pattern)).backtrack_limit(REGEX_STEPS).build();
    built.map_err(|error| {
        let reason = match &error {
            fancy_regex::Error::ParseError(_, reason) => reason.to_string(),
            _ => "it uses an unsupported feature, or is too large".to_owned(),
        };
        // After a colon the library goes on to quote a part of the pattern.
        let reason = reason.split(':').next().unwrap_or_default().to_lowercase();
        format!("invalid regular expression: {reason}")
    })
}

pub fn backtrack_limit_error() -> String {
    let limit = limits::count(REGEX_STEPS);
    format!("the regular expression exceeds the limit of {limit} backtracking steps")
}

fn check_size(result: &str) -> Result<(), String> {
    if result.len() > VALUE_BYTES {
        return Err(format!(
            "the result is larger than the limit of {}",
            limits::size(VALUE_BYTES)
        ));
    }
    Ok(())
}

/// Rewrites the syntax that Python and Rust read differently.
fn translate(pattern: &str) -> String {
    let multiline = pattern
        .split("(?")
        .skip(1)
        .any(|group| group.chars().take_while(char::is_ascii_lowercase).any(|flag| flag == 'm'));
    let mut out = String::with_capacity(pattern.len());
    let mut rest = pattern.chars().peekable();
    let mut in_class = false;
    while let Some(character) = rest.next() {
        match character {
            '\\' => match rest.next() {
                Some('Z') => out.push_str(r"\z"),
                // In Rust, these escapes are word boundaries.
                Some(literal @ ('<' | '>')) => out.push(literal),
                escaped => out.extend(std::iter::once('\\').chain(escaped)),
            },
            // In Rust, these start nested classes and set operations.
            '[' | '&' | '~' if in_class => out.extend(['\\', character]),
            '[' => {
                in_class = true;
                out.push('[');
                out.extend(rest.next_if_eq(&'^'));
                if rest.next_if_eq(&']').is_some() {
                    out.push_str(r"\]");
                }
            }
            ']' => {
                in_class = false;
                out.push(']');
            }
            '{' if !in_class && rest.peek() == Some(&',') => out.push_str("{0"),
            // Python's `$` also matches before a final newline.
            '$' if !in_class && !multiline => out.push_str(r"(?=\n?\z)"),
            _ => out.push(character),
        }
    }
    out
}

/// Iterates over the matches. Unlike the library's iterator, Python's accepts an empty match that
/// directly follows another match.
pub fn python_matches<'t>(
    regex: &Regex,
    text: &'t str,
) -> impl Iterator<Item = Result<Captures<'t, str>, String>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let Ok(found) = regex.captures_from_pos(text, next.take()?) else {
            return Some(Err(backtrack_limit_error()));
        };
        let whole = found.as_ref()?.get(0)?.range();
        next = if whole.is_empty() {
            text.get(whole.end..)?.chars().next().map(|skipped| whole.end + skipped.len_utf8())
        } else {
            Some(whole.end)
        };
        found.map(Ok)
    })
}

/// Implements Python's `re.subn`, and returns the new text and the number of replacements. A
/// `count` of 0 means all.
pub fn python_substitute(
    regex: &Regex,
    replacement: &str,
    text: &str,
    count: usize,
) -> Result<(String, usize), String> {
    let references = replacement.split(r"\\").flat_map(|part| part.split(r"\g<").skip(1));
    for (name, _) in references.filter_map(|reference| reference.split_once('>')) {
        group_index(regex, name).ok_or(NO_SUCH_GROUP)?;
    }
    let (mut out, mut copied, mut made) = (String::new(), 0, 0);
    for captures in python_matches(regex, text).take(if count == 0 { usize::MAX } else { count }) {
        let captures = captures?;
        let Some(whole) = captures.get(0) else { continue };
        out.push_str(text.get(copied..whole.start()).unwrap_or_default());
        out.push_str(&expand_python_replacement(replacement, &captures)?);
        check_size(&out)?;
        (copied, made) = (whole.end(), made + 1);
    }
    Ok((out + text.get(copied..).unwrap_or_default(), made))
}

/// Returns the group that a name or a number refers to.
pub fn group_index(regex: &Regex, name: &str) -> Option<usize> {
    let by_name = regex.capture_names().position(|known| known == Some(name));
    by_name.or_else(|| name.parse().ok().filter(|number| *number < regex.captures_len()))
}

/// Fills in `\1`, `\g<1>`, `\g<name>` and escapes such as `\n`, as `re.sub` does.
pub fn expand_python_replacement(
    template: &str,
    captures: &Captures<'_, str>,
) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = template;
    while let Some((plain, escape)) = rest.split_once('\\') {
        check_size(&out)?;
        out.push_str(plain);
        let octal = escape.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let digits = escape.bytes().take(2).take_while(u8::is_ascii_digit).count();
        rest = if let Some(reference) = escape.strip_prefix("g<") {
            let (name, after) = reference
                .split_once('>')
                .ok_or("the replacement has a `\\g<` without a closing `>`")?;
            out.push_str(group(captures, name)?);
            after
        } else if octal == 3 || escape.starts_with('0') {
            let (code, after) = escape.split_at(octal);
            let code = u8::from_str_radix(code, 8)
                .map_err(|_| "the replacement has an octal escape above \\377")?;
            out.push(code.into());
            after
        } else if digits > 0 {
            let (number, after) = escape.split_at(digits);
            out.push_str(group(captures, number)?);
            after
        } else {
            let mut after = escape.chars();
            match after.next() {
                Some('a') => out.push('\x07'),
                Some('b') => out.push('\x08'),
                Some('f') => out.push('\x0c'),
                Some('n') => out.push('\n'),
                Some('r') => out.push('\r'),
                Some('t') => out.push('\t'),
                Some('v') => out.push('\x0b'),
                Some('\\') => out.push('\\'),
                Some(other) if !other.is_ascii_alphabetic() => out.extend(['\\', other]),
                _ => {
                    return Err(
                        "the replacement has an invalid escape; double the backslash".into()
                    );
                }
            }
            after.as_str()
        };
    }
    Ok(out + rest)
}

/// A numbered group that took no part in the match is empty. `Captures` cannot tell such a named
/// group from an unknown one, so that is empty too.
fn group<'t>(captures: &Captures<'t, str>, name: &str) -> Result<&'t str, String> {
    let found = match name.parse::<usize>() {
        Ok(number) if number < captures.len() => captures.get(number),
        Ok(_) => return Err(NO_SUCH_GROUP.to_owned()),
        Err(_) => captures.name(name),
    };
    Ok(found.map_or("", |found| found.as_str()))
}

//! Python's regular expressions and replacement templates, on `fancy_regex`.

use fancy_regex::{Captures, Regex, RegexBuilder};

const BACKTRACK_LIMIT: usize = 1_000_000;

/// Compiles a pattern of Python's `re`. An error does not quote the pattern.
pub fn python_regex(pattern: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(&translate(pattern)).backtrack_limit(BACKTRACK_LIMIT).build();
    built.map_err(|error| {
        let reason = match &error {
            fancy_regex::Error::ParseError(_, reason) => reason.to_string(),
            _ => "it uses something unsupported, or is too large".to_owned(),
        };
        // After a colon the library goes on to quote a part of the pattern.
        let reason = reason.split(':').next().unwrap_or_default().to_lowercase();
        format!("invalid regular expression: {reason}")
    })
}

/// Rewrites what the two dialects read differently.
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
                // Word boundaries in Rust.
                Some(literal @ ('<' | '>')) => out.push(literal),
                escaped => out.extend(std::iter::once('\\').chain(escaped)),
            },
            // Nested classes and set operations in Rust.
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

/// Fills in `\1`, `\g<1>`, `\g<name>` and escapes such as `\n`, as `re.sub` does.
pub fn expand_python_replacement(
    template: &str,
    captures: &Captures<'_, str>,
) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = template;
    while let Some((plain, escape)) = rest.split_once('\\') {
        out.push_str(plain);
        let octal = escape.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let digits = escape.bytes().take(2).take_while(u8::is_ascii_digit).count();
        rest = if let Some(reference) = escape.strip_prefix("g<") {
            let (name, after) =
                reference.split_once('>').ok_or("the replacement lacks the `>` of a `\\g<`")?;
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
                _ => return Err("the replacement has a bad escape; double the backslash".into()),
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
        Ok(_) => return Err("the replacement names a group that the pattern lacks".to_owned()),
        Err(_) => captures.name(name),
    };
    Ok(found.map_or("", |found| found.as_str()))
}

//! The `version` test and its ways of ordering version strings.

use std::cmp::Ordering;

use minijinja::Value;

use super::call::Call;
use super::error::{Result, invalid};
use super::value;

/// A number sorts before a word, as in semantic versions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    Number(u128),
    Word(&'a str),
}

impl<'a> Part<'a> {
    fn new(text: &'a str) -> Self {
        text.parse().map_or(Self::Word(text), Self::Number)
    }
}

pub fn test(call: &Call) -> Result<Value> {
    let (left, right) = (call.input_text()?, value::text(call.required("version")?)?);
    if left.is_empty() || right.is_empty() {
        return Err(invalid("a version cannot be empty"));
    }
    let default = if call.flag("strict", false) { "strict" } else { "loose" };
    let order = match call.text_or("version_type", default)?.as_str() {
        "loose" => compare_loose(&left, &right)?,
        "strict" => strict(&left)?.cmp(&strict(&right)?),
        "semver" | "semantic" => semantic(&left)?.cmp(&semantic(&right)?),
        _ => return Err(invalid("`version_type` must be loose, strict, semver or semantic")),
    };
    Ok(Value::from(match call.text_or("operator", "eq")?.as_str() {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "<>" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        _ => return Err(invalid("the operator must be one of ==, !=, <, <=, > and >=")),
    }))
}

/// Splits a version into runs of digits, of lower-case letters and of anything else. Dots are only
/// separators.
fn loose(mut text: &str) -> Vec<Part<'_>> {
    let class = |c: char| (c.is_ascii_digit(), c.is_ascii_lowercase(), c == '.');
    let mut parts = Vec::new();
    while let Some(first) = text.chars().next() {
        let (run, rest) =
            text.split_at(text.find(|c| class(c) != class(first)).unwrap_or(text.len()));
        if first != '.' {
            parts.push(Part::new(run));
        }
        text = rest;
    }
    parts
}

/// Orders any two loose versions, with a number before a word.
pub fn order(left: &str, right: &str) -> Ordering {
    loose(left).cmp(&loose(right))
}

fn compare_loose(left: &str, right: &str) -> Result<Ordering> {
    let (left, right) = (loose(left), loose(right));
    match left.iter().zip(&right).find(|(left, right)| left != right) {
        Some((Part::Number(_), Part::Word(_)) | (Part::Word(_), Part::Number(_))) => {
            Err(invalid("one version has a number where the other has text, such as a leading `v`"))
        }
        _ => Ok(left.cmp(&right)),
    }
}

/// The release's numbers, whether it is final, and its pre-release parts.
type Release<'a> = (Vec<u64>, bool, Vec<Part<'a>>);

fn numbers(text: &str) -> Option<Vec<u64>> {
    text.split('.').map(|number| number.parse().ok()).collect()
}

fn strict(text: &str) -> Result<Release<'_>> {
    let (release, pre_release) = text.split_at(text.find(['a', 'b']).unwrap_or(text.len()));
    match (numbers(release), loose(pre_release)) {
        (Some(mut numbers), pre_release)
            if matches!(numbers.len(), 2 | 3)
                && matches!(pre_release[..], [] | [Part::Word("a" | "b"), Part::Number(_)]) =>
        {
            numbers.resize(3, 0);
            Ok((numbers, pre_release.is_empty(), pre_release))
        }
        _ => Err(invalid("a strict version looks like 1.2, 1.2.3 or 1.2.3b1")),
    }
}

fn semantic(text: &str) -> Result<Release<'_>> {
    let text = text.split_once('+').map_or(text, |(version, _build)| version);
    let (release, pre_release) = text.split_once('-').unwrap_or((text, ""));
    let numbers = numbers(release)
        .filter(|numbers| numbers.len() == 3)
        .ok_or_else(|| invalid("a semantic version looks like 1.2.3 or 1.2.3-rc.1"))?;
    Ok((numbers, pre_release.is_empty(), pre_release.split('.').map(Part::new).collect()))
}

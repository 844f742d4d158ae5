//! Tells whether an installed Python package satisfies a requirement, where that needs no pip.

use std::cmp::Ordering;

/// A name with constraints on its version, such as `requests>=2,<3`.
#[derive(Debug, PartialEq)]
pub struct Requirement {
    /// In the form that [`normal_name`] gives.
    pub name: String,
    constraints: Vec<(&'static str, String)>,
}

const OPERATORS: [&str; 8] = ["===", "==", "~=", "!=", "<=", ">=", "<", ">"];

pub fn normal_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

/// Rejoins the parts of a requirement that were split at its commas.
pub fn rejoin(parts: &[String]) -> Vec<String> {
    let mut whole: Vec<String> = Vec::new();
    for part in parts.iter().flat_map(|part| part.split(',')).map(str::trim) {
        let is_constraint = OPERATORS.iter().any(|operator| part.starts_with(operator));
        match whole.last_mut() {
            Some(last) if is_constraint || last.rfind('[') > last.rfind(']') => {
                last.extend([",", part])
            }
            _ if part.is_empty() => {}
            _ => whole.push(part.to_owned()),
        }
    }
    whole
}

fn release(version: &str) -> Option<Vec<u64>> {
    version.split('.').map(|number| number.parse().ok()).collect()
}

/// Missing numbers count as zero.
fn compare(one: &[u64], other: &[u64], length: usize) -> Ordering {
    let padded = |numbers: &[u64]| {
        Vec::from_iter((0..length).map(|at| numbers.get(at).copied().unwrap_or(0)))
    };
    padded(one).cmp(&padded(other))
}

fn holds(had: &str, operator: &str, wanted: &str) -> Option<bool> {
    if had == wanted || operator == "===" {
        return Some(had == wanted && !matches!(operator, "!=" | "<" | ">"));
    }
    let start = wanted.strip_suffix(".*");
    let (had, wanted) = (release(had)?, release(start.unwrap_or(wanted))?);
    let length = if start.is_some() { wanted.len() } else { had.len().max(wanted.len()) };
    let order = compare(&had, &wanted, length);
    Some(match operator {
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        "<=" => order.is_le(),
        ">=" => order.is_ge(),
        "<" => order.is_lt(),
        ">" => order.is_gt(),
        _ => order.is_ge() && compare(&had, &wanted, wanted.len().saturating_sub(1)).is_eq(),
    })
}

impl Requirement {
    /// Returns `None` for a URL, a file, or a requirement with extras or markers.
    pub fn parse(text: &str) -> Option<Self> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
        let is_file = [".whl", ".zip", ".gz", ".tgz", ".bz2"].iter().any(|it| name.ends_with(it));
        let constraint = |part: &str| {
            let operator = OPERATORS.into_iter().find(|operator| part.starts_with(operator))?;
            let version = part.strip_prefix(operator)?.trim();
            let is_version = version.chars().all(|c| is_in_name(c) || "*+!".contains(c));
            is_version.then(|| (operator, version.to_owned()))
        };
        let parts = rest.split(',').map(str::trim).filter(|part| !part.is_empty());
        let constraints = parts.map(constraint).collect::<Option<_>>()?;
        let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !is_file;
        is_name.then(|| Self { name: normal_name(name), constraints })
    }

    pub fn has_constraints(&self) -> bool {
        !self.constraints.is_empty()
    }

    /// Returns `None` if only pip can tell, as for a pre-release.
    pub fn accepts(&self, version: &str) -> Option<bool> {
        let each =
            self.constraints.iter().map(|(operator, wanted)| holds(version, operator, wanted));
        each.collect::<Option<Vec<_>>>().map(|results| !results.contains(&false))
    }
}

#[cfg(test)]
mod tests {
    use super::{Requirement, rejoin};

    #[test]
    fn plain_versions_are_compared_and_others_are_left_to_pip() {
        for (text, version, expected) in [
            ("a", "1.0rc1", Some(true)),
            ("a==1.0", "1", Some(true)),
            ("a>=1.9,<2", "1.10", Some(true)),
            ("a>=1.9,<2", "2.0", Some(false)),
            ("a==1.*", "1.4.2", Some(true)),
            ("a!=1.*", "1.4.2", Some(false)),
            ("a~=1.4.1", "1.4.9", Some(true)),
            ("a~=1.4.1", "1.5", Some(false)),
            ("a>1", "1", Some(false)),
            ("a>=1", "1.0rc1", None),
        ] {
            assert_eq!(
                Requirement::parse(text).unwrap().accepts(version),
                expected,
                "{text} {version}"
            );
        }
        for text in ["a[b]", "a; os_name == 'nt'", "./a", "a-1.whl", "git+https://a.test/a", "-e ."]
        {
            assert_eq!(Requirement::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_comma_inside_a_requirement_does_not_start_another() {
        let parts = ["a>1", "<2,b[c", "d]", "e"].map(String::from);
        assert_eq!(rejoin(&parts), ["a>1,<2", "b[c,d]", "e"]);
    }
}

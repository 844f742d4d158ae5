//! Folds host names to an inventory's ranges, such as `node[01:12].example.test`.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

/// Names that differ in one number fold, where three or more count up.
pub fn fold(names: &[String]) -> Vec<String> {
    let mut shapes: IndexMap<Vec<&str>, Vec<Vec<&str>>> = IndexMap::new();
    for parts in names.iter().map(|name| parts(name)) {
        let shape = parts.iter().map(|part| if is_number(part) { "" } else { *part });
        shapes.entry(shape.collect()).or_default().push(parts);
    }
    shapes.iter().flat_map(|(shape, names)| fold_alike(shape, names)).collect()
}

fn is_number(part: &str) -> bool {
    part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse::<u32>().is_ok()
}

/// Runs of digits, and the text between them.
fn parts(mut name: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(first) = name.chars().next() {
        let end = name.find(|c: char| c.is_ascii_digit() != first.is_ascii_digit());
        let (part, rest) = name.split_at(end.unwrap_or(name.len()));
        parts.push(part);
        name = rest;
    }
    parts
}

/// Folds names of one shape on the number that varies most.
fn fold_alike(shape: &[&str], names: &[Vec<&str>]) -> Vec<String> {
    let variety = |at: &usize| names.iter().map(|parts| parts[*at]).collect::<HashSet<_>>().len();
    let Some(at) = (0..shape.len()).filter(|at| shape[*at].is_empty()).max_by_key(variety) else {
        return names.iter().map(|parts| parts.concat()).collect();
    };
    let mut rows: IndexMap<(String, String), BTreeSet<(usize, &str)>> = IndexMap::new();
    for parts in names {
        let around = (parts[..at].concat(), parts[at + 1..].concat());
        rows.entry(around).or_default().insert((parts[at].len(), parts[at]));
    }
    let mut folded = Vec::new();
    for ((before, after), numbers) in rows {
        let numbers: Vec<&str> = numbers.into_iter().map(|(_, number)| number).collect();
        let mut rest = &numbers[..];
        while let [first, ..] = rest {
            let (start, width) = (first.parse::<u64>().unwrap_or_default(), first.len());
            let counted = (start..).zip(rest).take_while(|(it, number)| {
                // With zeros in front, both ends of a range must be as wide.
                format!("{it:0width$}") == **number
                    && (number.len() == width || !first.starts_with('0') || width == 1)
            });
            let length = Some(counted.count()).filter(|length| *length >= 3).unwrap_or(1);
            folded.push(match length {
                1 => format!("{before}{first}{after}"),
                _ => format!("{before}[{first}:{}]{after}", rest[length - 1]),
            });
            rest = &rest[length..];
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_that_count_up_fold() {
        for (names, folded) in [
            ("n10 n8 n9 n12 db n1 n2", "n1 n2 n[8:10] n12 db"),
            ("n08 n09 n10 n7", "n7 n[08:10]"),
            ("n098 n099 n100 n98 n99", "n98 n99 n[098:100]"),
            ("n1.dc2.test n2.dc2.test n3.dc2.test n1.dc1.test", "n[1:3].dc2.test n1.dc1.test"),
            ("192.0.2.1 192.0.2.2 192.0.2.3", "192.0.2.[1:3]"),
            ("é99999999999999999999 é1", "é99999999999999999999 é1"),
        ] {
            let names: Vec<String> = names.split(' ').map(str::to_owned).collect();
            assert_eq!(super::fold(&names).join(" "), folded);
        }
    }
}

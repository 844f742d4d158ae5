//! CPU, memory and pods: what a node can give out, and what its pods have asked for.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::AddAssign;

use super::ask;
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Resources {
    pub cpu: f64,
    pub memory: f64,
    pub pods: f64,
}

impl Resources {
    pub fn of(quantities: &BTreeMap<String, String>) -> Self {
        let amount = |name: &str| quantities.get(name).map_or(0.0, |text| quantity(text));
        Self { cpu: amount("cpu"), memory: amount("memory"), pods: amount("pods") }
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            cpu: self.cpu - other.cpu,
            memory: self.memory - other.memory,
            pods: self.pods - other.pods,
        }
    }

    /// A pod that asks for none of something fits even where that is overcommitted.
    pub fn covers(self, wanted: Self) -> bool {
        let pairs =
            [(self.cpu, wanted.cpu), (self.memory, wanted.memory), (self.pods, wanted.pods)];
        pairs.iter().all(|(free, wanted)| *wanted == 0.0 || free + 1e-6 >= *wanted)
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            cpu: self.cpu + other.cpu,
            memory: self.memory + other.memory,
            pods: self.pods + other.pods,
        };
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.0}m CPU and {:.0}Mi of memory", self.cpu * 1e3, self.memory / 1_048_576.0)
    }
}

/// Reads a quantity such as `100m` or `2Gi`. The API server has validated it.
fn quantity(text: &str) -> f64 {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let (prefix, base) = match text[number.len()..].strip_suffix('i') {
        Some(prefix) => (prefix, 1024.0_f64),
        None => (&text[number.len()..], 1000.0),
    };
    let power = match prefix {
        "n" => -3,
        "u" => -2,
        "m" => -1,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        "P" => 5,
        "E" => 6,
        _ => 0,
    };
    number.parse::<f64>().unwrap_or_default() * base.powi(power)
}

/// The client prints only the requests, since a cluster's pods can be hundreds of megabytes.
pub fn requested_by_node(host: &View<'_>) -> Result<HashMap<String, Resources>, Halt> {
    const FIELDS: &str = concat!(
        "--output=jsonpath={range .items[*]}{.spec.nodeName}|{.spec.containers[*].resources.requests.cpu}|",
        r#"{.spec.containers[*].resources.requests.memory}{"\n"}{end}"#
    );
    const LIVE: &str = "--field-selector=status.phase!=Succeeded,status.phase!=Failed";
    let request =
        kubectl(["get", "pods", "--all-namespaces", LIVE, "--allow-missing-template-keys", FIELDS]);
    let mut requested: HashMap<String, Resources> = HashMap::new();
    for line in ask(host, request)?.text().lines() {
        let [node, cpu, memory] = line.split('|').collect::<Vec<_>>()[..] else { continue };
        let sum = |list: &str| list.split_whitespace().map(quantity).sum();
        *requested.entry(node.into()).or_default() +=
            Resources { cpu: sum(cpu), memory: sum(memory), pods: 1.0 };
    }
    Ok(requested)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quantity_has_a_decimal_or_a_binary_suffix_or_an_exponent() {
        for (text, amount) in
            [("250m", 0.25), ("2", 2.0), ("1.5Ki", 1536.0), ("3M", 3e6), ("12e3", 12e3), ("", 0.0)]
        {
            assert_eq!(super::quantity(text), amount, "{text}");
        }
    }
}

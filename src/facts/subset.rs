//! Ansible's rules for `gather_subset`.

use std::collections::BTreeSet;

use super::on_demand::{ON_DEMAND, UNAVAILABLE};
use super::{COLLECTORS, Collector};
use crate::source::did_you_mean;

const BEYOND_MIN: [&str; 3] = ["hardware", "network", "virtual"];

/// Ansible's subsets that provide no facts in enlist. Playbooks name them, mostly to exclude them.
const EMPTY: &[&str] = &["facter", "ohai"];

/// Returns the collectors for a `gather_subset`, in the order in which to run them. An empty subset
/// means `all`.
pub fn select(subset: &[String]) -> Result<Vec<&'static Collector>, String> {
    let subsets = || COLLECTORS.iter().flat_map(|(_, subsets)| subsets.iter().copied());
    let min = || subsets().filter(|name| !BEYOND_MIN.contains(name));
    let mut added: BTreeSet<&str> =
        if subset.is_empty() { subsets().collect() } else { min().collect() };
    let (mut excluded, mut named) = (BTreeSet::<&str>::new(), BTreeSet::<&str>::new());
    for word in subset {
        match word.as_str() {
            "min" => {}
            "all" => added.extend(BEYOND_MIN),
            "!min" => excluded.extend(min()),
            "!all" => excluded.extend(BEYOND_MIN),
            word => {
                let name = word.strip_prefix('!').unwrap_or(word);
                let is_known = subsets().chain(EMPTY.iter().copied()).any(|known| known == name);
                let on_demand = ON_DEMAND.iter().find(|it| it.is_named(name)).map(|it| it.follows);
                let unavailable = UNAVAILABLE.iter().find(|(_, facts)| facts.contains(&name));
                let follows = on_demand.or(unavailable.map(|(follows, _)| *follows));
                // As in Ansible, such a fact brings the whole subset that it belongs to.
                named
                    .extend(follows.filter(|follows| name == word && BEYOND_MIN.contains(follows)));
                if !is_known && follows.is_none() && !super::all_names().contains(&name) {
                    return Err(unknown(name, subsets()));
                }
                if name == word {
                    named.insert(name)
                } else {
                    excluded.insert(name)
                };
            }
        }
    }
    let is_chosen =
        |name: &&str| named.contains(name) || (added.contains(name) && !excluded.contains(name));
    // A fact's name selects its collector, unless it is also the name of a subset.
    let has = |names: &BTreeSet<&str>, collector: &Collector| {
        collector
            .facts
            .iter()
            .any(|fact| names.contains(fact) && subsets().all(|name| name != *fact))
    };
    let chosen = COLLECTORS.iter().filter(|(collector, subsets)| {
        let is_dropped = excluded.contains(collector.name) && has(&excluded, collector);
        has(&named, collector) || (subsets.iter().any(is_chosen) && !is_dropped)
    });
    Ok(chosen.map(|(collector, _)| *collector).collect())
}

fn unknown<'a>(name: &str, subsets: impl Iterator<Item = &'a str>) -> String {
    let advice = match did_you_mean(name, subsets.chain(["all", "min"])) {
        Some(close) => format!("did you mean `{close}`?"),
        None => format!("use all, min, {} or the name of a fact", BEYOND_MIN.join(", ")),
    };
    format!("`{name}` is not a valid subset of facts; {advice}")
}

#[cfg(test)]
mod tests {
    fn select(subset: &str) -> Result<String, String> {
        let words: Vec<String> = subset.split_whitespace().map(str::to_owned).collect();
        Ok(super::select(&words)?.iter().map(|chosen| chosen.name).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn subsets_add_and_exclude_as_in_ansible() {
        let (min, all) =
            ("system env user fqdn", "system env hardware virtual network user fqdn mounts");
        for (subset, chosen) in [
            ("", all),
            ("all !facter !ohai", all),
            ("min", min),
            ("!all", min),
            ("!hardware", min),
            ("!all !min", ""),
            ("network", "system env network user fqdn"),
            ("!all !min network", "network"),
            ("!min distribution", "system"),
            ("!min default_ipv4", "network"),
            ("all !hardware", "system env virtual network user fqdn"),
            ("all !mounts !fqdn", "system env hardware virtual network user"),
        ] {
            assert_eq!(select(subset).unwrap(), chosen, "{subset}");
        }
        assert!(select("!hardwear").unwrap_err().ends_with("did you mean `hardware`?"));
    }
}

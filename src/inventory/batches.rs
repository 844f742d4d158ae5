//! Splits the hosts of a play into the batches that its `serial` asks for.

use std::collections::HashMap;

use super::HostId;

/// One entry of `serial`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BatchSize {
    Rest,
    Hosts(usize),
    Percent(u32),
}

impl BatchSize {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(percent) = text.trim().strip_suffix('%') {
            return percent.trim().parse().ok().map(Self::Percent);
        }
        Some(match usize::try_from(text.trim().parse::<i64>().ok()?) {
            Ok(0) | Err(_) => Self::Rest,
            Ok(count) => Self::Hosts(count),
        })
    }

    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Rest => total,
            Self::Hosts(count) => count,
            // Floating point makes this round as Ansible does, where 29% of 100 is 28.
            Self::Percent(percent) => (f64::from(percent) / 100.0 * total as f64) as usize,
        }
    }
}

/// There is always at least one batch, which is empty if the play has no hosts.
#[derive(Debug)]
pub struct Batches {
    hosts: Vec<HostId>,
    ends: Vec<usize>,
    numbers: HashMap<HostId, usize>,
    is_serial: bool,
}

impl Batches {
    /// The last size repeats. If there are no sizes, all the hosts form one batch.
    pub fn new(hosts: &[HostId], sizes: &[BatchSize]) -> Self {
        let ends = ends(hosts.len(), sizes);
        let number = |(at, host): (usize, &HostId)| (*host, ends.partition_point(|end| *end <= at));
        Self {
            numbers: hosts.iter().enumerate().map(number).collect(),
            is_serial: sizes.first().is_some_and(|size| *size != BatchSize::Rest),
            hosts: hosts.to_vec(),
            ends,
        }
    }

    pub fn all(&self) -> &[HostId] {
        &self.hosts
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn hosts(&self, batch: usize) -> &[HostId] {
        &self.hosts[batch.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[batch]]
    }

    pub fn number_of(&self, host: HostId) -> Option<usize> {
        self.numbers.get(&host).copied()
    }

    /// Whether the play asks for batches, even if its hosts fit into one.
    pub fn is_serial(&self) -> bool {
        self.is_serial
    }
}

fn ends(total: usize, sizes: &[BatchSize]) -> Vec<usize> {
    let (mut ends, mut end) = (Vec::new(), 0_usize);
    while ends.is_empty() || end < total {
        let size = sizes.get(ends.len()).or(sizes.last()).unwrap_or(&BatchSize::Rest);
        end = end.saturating_add(size.of(total).max(1)).min(total);
        ends.push(end);
    }
    ends
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_ansible() {
        for (total, serial, expected) in [
            (5, "", &[5][..]),
            (5, "2", &[2, 4, 5]),
            (5, "0", &[5]),
            (5, "1 -1", &[1, 5]),
            (5, "9", &[5]),
            (0, "2", &[0]),
            (3, "1%", &[1, 2, 3]),
            (3, "0%", &[1, 2, 3]),
            (10, "1 2 35%", &[1, 3, 6, 9, 10]),
            (100, "29% 100%", &[28, 100]),
        ] {
            let sizes = serial.split_whitespace().map(|size| BatchSize::parse(size).unwrap());
            assert_eq!(ends(total, &sizes.collect::<Vec<_>>()), expected, "{serial} of {total}");
        }
    }
}

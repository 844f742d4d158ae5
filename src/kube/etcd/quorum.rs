//! How many of etcd's voters it needs, and how many it has.

use std::fmt;

use super::Member;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quorum {
    pub voters: usize,
    pub healthy: usize,
}

impl Quorum {
    /// Learners do not vote.
    pub fn of<'a>(members: impl IntoIterator<Item = &'a Member>) -> Self {
        let voters: Vec<_> = members.into_iter().filter(|member| !member.is_learner).collect();
        let healthy = voters.iter().filter(|member| member.is_healthy_voter()).count();
        Self { voters: voters.len(), healthy }
    }

    pub fn majority(self) -> usize {
        self.voters / 2 + 1
    }

    pub fn holds(self) -> bool {
        self.healthy >= self.majority()
    }

    pub fn with_new_voters(self, count: usize) -> Self {
        Self { voters: self.voters + count, healthy: self.healthy + count }
    }
}

/// It reads as in "3 of 3 voters are healthy, and etcd survives 1 failure".
impl fmt::Display for Quorum {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.healthy, self.voters) {
            (_, 0) => write!(out, "no voter is left, and ")?,
            (1, 1) => write!(out, "the only voter is healthy, and ")?,
            (1, voters) => write!(out, "1 of {voters} voters is healthy, and ")?,
            (healthy, voters) => write!(out, "{healthy} of {voters} voters are healthy, and ")?,
        }
        match self.healthy.checked_sub(self.majority()) {
            None => write!(out, "etcd has no quorum"),
            Some(0) => write!(out, "etcd survives no failure"),
            Some(1) => write!(out, "etcd survives 1 failure"),
            Some(more) => write!(out, "etcd survives {more} failures"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `h` is a healthy voter, `d` a dead one, and `l` a learner.
    fn quorum(members: &str) -> String {
        let member = |kind| Member {
            is_learner: kind == 'l',
            fault: (kind == 'd').then(String::new),
            ..Member::default()
        };
        Quorum::of(&Vec::from_iter(members.chars().map(member))).to_string()
    }

    #[test]
    fn a_majority_of_the_voters_must_be_healthy() {
        for (members, expected) in [
            ("", "no voter is left, and etcd has no quorum"),
            ("hl", "the only voter is healthy, and etcd survives no failure"),
            ("hdl", "1 of 2 voters is healthy, and etcd has no quorum"),
            ("hhd", "2 of 3 voters are healthy, and etcd survives no failure"),
            ("hhh", "3 of 3 voters are healthy, and etcd survives 1 failure"),
            ("hhdd", "2 of 4 voters are healthy, and etcd has no quorum"),
            ("hhhh", "4 of 4 voters are healthy, and etcd survives 1 failure"),
            ("hhhhh", "5 of 5 voters are healthy, and etcd survives 2 failures"),
        ] {
            assert_eq!(quorum(members), expected);
        }
    }
}

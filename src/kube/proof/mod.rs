//! The probe pod: what it runs, what it connects to, and what its status proves.
//!
//! One container runs the sandbox image as it is, which shows that pods start where no image has a
//! shell. Each other container tries the checks in one image that may have one.

pub mod images;
pub mod manifest;
pub mod taint;
pub mod targets;
pub mod verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Start,
    Dns,
    PodNetwork,
    Logs,
}

impl Check {
    pub const ALL: [Self; 4] = [Self::Start, Self::Dns, Self::PodNetwork, Self::Logs];

    /// Returns the name that playbooks and the probe's report use.
    pub fn key(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Dns => "dns",
            Self::PodNetwork => "pod_network",
            Self::Logs => "logs",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Start => "pod start",
            Self::Dns => "DNS",
            Self::PodNetwork => "pod to pod",
            Self::Logs => "logs",
        }
    }
}

/// The result of a check. If containers disagree, the variant that is listed last counts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    NotMade(String),
    Failed(String),
    Pending,
    Passed,
}

//! Reads the kubelet's log, to explain why its Node does not appear or is not Ready.

use std::time::Duration;

use crate::host::{Halt, View};
use crate::kube::actions::{kubelet_journal, kubelet_log};
use crate::sh;

/// What systemd logs when a unit's process ends by itself. Old versions write it in lower case.
const EXIT: &str = "ain process exited";

#[derive(Debug, Default, PartialEq)]
pub struct Health {
    /// It has exited again and again since it was given its configuration.
    pub is_crash_looping: bool,
    pub last_error: Option<String>,
}

impl Health {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        Ok(Self::parse(&host.query(kubelet_log())?.text()))
    }

    /// Whether it has gone on exiting in the last `span`. Older exits may have a cause that has
    /// been fixed since, and so may the first of these, whose process started earlier.
    pub fn still_exits(host: &View<'_>, span: Duration) -> Result<bool, Halt> {
        let since = format!("--since=-{}s", span.as_secs());
        let count = sh!(kubelet_journal(), " -o cat ", since, " | grep -c ", EXIT);
        Ok(host.query(count)?.text().trim().parse().is_ok_and(|exits: u32| exits >= 2))
    }

    pub(super) fn parse(log: &str) -> Self {
        const CRASHES: usize = 3;
        let lines: Vec<&str> = log.lines().collect();
        let exits: Vec<usize> = (0..lines.len()).filter(|at| lines[*at].contains(EXIT)).collect();
        // klog starts a line with its severity and the date: `E1225 14:02:11.5 812 file.go:1] text`.
        let is_error = |line: &&&str| {
            let is_klog = line.starts_with(['E', 'F'])
                && line.chars().skip(1).take(4).all(|c| c.is_ascii_digit());
            is_klog || line.starts_with("Error:") || line.contains("Failed at step")
        };
        // The last error before it exits is the cause. Harmless errors come earlier.
        let before_exit = &lines[..exits.last().copied().unwrap_or(lines.len())];
        let is_crash_looping = exits.len() >= CRASHES;
        let searched = if is_crash_looping { before_exit } else { &lines[..] };
        let last_error = searched
            .iter()
            .rfind(is_error)
            .map(|line| line.split_once("] ").map_or(*line, |(_, text)| text));
        Self { is_crash_looping, last_error: last_error.map(str::to_owned) }
    }

    pub fn explain(&self) -> String {
        let state = if self.is_crash_looping {
            "The kubelet keeps exiting"
        } else {
            "The kubelet's last error"
        };
        match &self.last_error {
            Some(error) => format!("{state}: {error}"),
            None if self.is_crash_looping => {
                format!("{state}; its journal on the host may say why.")
            }
            None => "The kubelet has logged no error.".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_before_an_exit_is_the_cause() {
        let life = "Started kubelet.service.\nE1225 14:00:00.1 8 a.go:1] \"harmless\"\n\
            E1225 14:00:00.2 8 b.go:2] \"Failed to start\" err=\"x\"\n\
            kubelet.service: Main process exited, code=exited, status=1/FAILURE\n";
        let health = Health::parse(&(life.repeat(3) + "E1225 14:00:30.1 9 a.go:1] \"harmless\"\n"));
        assert_eq!(health.explain(), "The kubelet keeps exiting: \"Failed to start\" err=\"x\"");
        assert!(!Health::parse(life).is_crash_looping);
    }
}

//! Kills a command at seeded points, and runs it again after each kill.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{Lab, Ran};
use crate::faults::Running;
use crate::property::setting;

/// A line of progress, and the most milliseconds that pass between it and the kill.
pub type Point = (&'static str, u64);

pub struct Killer {
    dice: Rng,
    pub kills: usize,
}

impl Killer {
    pub fn new() -> Self {
        let seed = setting("ENLIST_SEED", 1);
        eprintln!("The kills follow ENLIST_SEED={seed}.");
        Self { dice: Rng::with_seed(seed), kills: 0 }
    }

    /// Each run goes on from where the last was killed, up to the next of these points that it still
    /// has before it. Returns the run that ends by itself, which must succeed.
    #[track_caller]
    pub fn run(&mut self, lab: &Lab, command: &str, mut points: &[Point]) -> Ran {
        loop {
            let mut run = Running::start(lab, command);
            let reached = loop {
                let progress = lab.read("stderr");
                let reached = points.iter().position(|(line, _)| progress.contains(line));
                if reached.is_some() || run.has_ended() {
                    break reached;
                }
                std::thread::sleep(Duration::from_millis(20));
            };
            let Some(index) = reached else { return run.ends().succeeds() };
            let ((line, most), since) = (points[index], Instant::now());
            let delay = Duration::from_millis(self.dice.u64(..most));
            while since.elapsed() < delay && !run.has_ended() {
                std::thread::sleep(Duration::from_millis(10));
            }
            if !run.kill() {
                return run.ends().succeeds();
            }
            self.kills += 1;
            eprintln!("Kill {} hit `{command}` {delay:?} after `{line}`.", self.kills);
            points = &points[index + 1..];
        }
    }
}

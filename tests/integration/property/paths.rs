//! The few paths that every case plays on, so that its tasks collide, and the dice that pick them.

pub use fastrand::Rng;

pub const FILES: &[&str] = &["a", "b", "c", "d/a", "d/b", "e/a"];
pub const FOLDERS: &[&str] = &["d", "e", "e/f"];
/// Parents first.
pub const ALL: &[&str] = &["a", "b", "c", "d", "e", "d/a", "d/b", "e/a", "e/f", "e/f/a", "a/b"];

pub const CASES: &str = "/srv/cases";

/// It lies one level down, so that a link to `../a` stays out of the other plays.
pub fn root(play: usize) -> String {
    format!("{CASES}/{play}/root")
}

pub trait Dice {
    fn percent(&mut self, chance: u32) -> bool;
    fn pick<T: Copy>(&mut self, from: &[T]) -> T;

    /// Mostly one of `usual`, and now and then a path that tends to be of another kind.
    fn path(&mut self, root: &str, usual: &[&'static str]) -> String {
        let from = if self.percent(85) { usual } else { ALL };
        format!("{root}/{}", self.pick(from))
    }

    fn link_target(&mut self, root: &str) -> String {
        match self.percent(25) {
            true => self.path(root, ALL),
            false => {
                let relative =
                    ["a", "b", "c", "d", "e", "d/a", "../a", "../b", "../e/", ".", "gone"];
                self.pick(&relative).to_owned()
            }
        }
    }

    fn text(&mut self) -> String {
        let lines = ["k=1", "k=2", "j = 1", "[s]", "[t]", "# k=0", "", "plain", "é $x 'q'"];
        let mut lines: Vec<_> =
            (0..self.pick(&[0, 1, 2, 3, 6])).map(|_| self.pick(&lines)).collect();
        if self.percent(15) {
            lines.extend(["# BEGIN ANSIBLE MANAGED BLOCK", "old", "# END ANSIBLE MANAGED BLOCK"]);
        }
        let end = if self.percent(20) { "\r\n" } else { "\n" };
        let is_finished = !lines.is_empty() && self.percent(75);
        lines.join(end) + if is_finished { end } else { "" }
    }

    fn octal_mode(&mut self) -> &'static str {
        self.pick(&["0644", "0755", "0600", "0444", "0000", "0777", "4755", "2775", "2644", "1777"])
    }
}

impl Dice for Rng {
    fn percent(&mut self, chance: u32) -> bool {
        self.u32(..100) < chance
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.usize(..from.len())]
    }
}

//! A shell glob that matches one file name.

use glob::{MatchOptions, Pattern};

pub struct NamePattern(Pattern);

impl NamePattern {
    pub fn new(pattern: &str) -> Option<Self> {
        // In the `glob` crate, `**` matches any folders, and only `[!` negates.
        let mut letters: Vec<char> = pattern.replace("[^", "[!").chars().collect();
        letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let compiled = Pattern::new(&String::from_iter(letters)).ok();
        compiled.filter(|_| !pattern.contains('/')).map(Self)
    }

    /// As in a shell, only a pattern that starts with a dot matches a name that does.
    pub fn matches(&self, name: &str) -> bool {
        let is_hidden = name.starts_with('.') && !self.0.as_str().starts_with('.');
        !is_hidden && self.0.matches_with(name, MatchOptions::new())
    }
}

#[cfg(test)]
mod tests {
    use super::NamePattern;

    #[test]
    fn a_pattern_means_what_it_does_in_a_shell() {
        let matches = |pattern, name| NamePattern::new(pattern).unwrap().matches(name);
        for pattern in ["*.repo", "a**.repo", "?.r[a-f]po", "[^b].repo", "[!b].*"] {
            assert!(matches(pattern, "a.repo"), "{pattern}");
        }
        assert!(!matches("*.repo", ".a.repo") && matches(".*", ".a.repo"));
        assert!(NamePattern::new("a/*").is_none() && NamePattern::new("[a").is_none());
    }
}

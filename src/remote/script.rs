//! Shell text, built so that data cannot become code.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// POSIX `sh` source. Code comes from string literals only; data comes through [`quote`].
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Script(String);

/// Builds a [`Script`]: `sh!("mkdir -- ", path, " && chmod ", mode, " ", path)`.
///
/// A literal is code. Any other text is quoted as one word, and a `Script` is spliced in as it is.
#[macro_export]
macro_rules! sh {
    (@add $script:ident) => {};
    (@add $script:ident $code:literal $(, $($rest:tt)*)?) => {
        $script.code($code);
        $crate::sh!(@add $script $($($rest)*)?);
    };
    (@add $script:ident $part:expr $(, $($rest:tt)*)?) => {
        $script.part(&$part);
        $crate::sh!(@add $script $($($rest)*)?);
    };
    ($($parts:tt)+) => {{
        let mut script = $crate::remote::Script::default();
        $crate::sh!(@add script $($parts)+);
        script
    }};
}

/// What `sh!` takes between literals.
pub trait Part {
    fn add_to(&self, text: &mut String);
}

impl Part for str {
    fn add_to(&self, text: &mut String) {
        text.push_str(&quote(self));
    }
}

impl Part for String {
    fn add_to(&self, text: &mut String) {
        self.as_str().add_to(text);
    }
}

impl Part for Script {
    fn add_to(&self, text: &mut String) {
        text.push_str(&self.0);
    }
}

impl<T: Part + ?Sized> Part for &T {
    fn add_to(&self, text: &mut String) {
        (**self).add_to(text);
    }
}

impl Script {
    pub fn from_code(code: &'static str) -> Self {
        Self(code.to_owned())
    }

    /// Quoted words with spaces between them: a command line, or a part of one.
    pub fn words<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> Self {
        let quoted: Vec<String> =
            words.into_iter().map(|word| quote(word.as_ref()).into()).collect();
        Self(quoted.join(" "))
    }

    pub fn code(&mut self, code: &'static str) -> &mut Self {
        self.0.push_str(code);
        self
    }

    pub fn part(&mut self, part: &impl Part) -> &mut Self {
        part.add_to(&mut self.0);
        self
    }

    /// Appends a statement on a line of its own.
    pub fn line(&mut self, statement: Script) -> &mut Self {
        self.0.push_str(&statement.0);
        self.code("\n")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// The one function that makes a shell word of text.
pub fn quote(word: &str) -> Cow<'_, str> {
    // `=` is left out: a bare `a=b` at the start of a command would be an assignment.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@+,".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    #[test]
    fn literals_are_code_and_values_are_words() {
        let (path, inner) = ("a b; $(c)", sh!("true"));
        assert_eq!(sh!(inner, " && rm -- ", path).as_str(), "true && rm -- 'a b; $(c)'");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn a_shell_reads_back_any_quoted_text(text in "[^\\x00]{0,20}|[ -~\n]{0,40}") {
            let script = sh!("printf %s ", text);
            let output = std::process::Command::new("sh").args(["-c", script.as_str()]).output()?;
            prop_assert_eq!(output.stdout, text.into_bytes());
        }
    }
}

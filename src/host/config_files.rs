//! Reads the many small files that configure one program, with a single process.
//!
//! This is a query, so a plan does not see its own earlier writes in it. A decision that edits one
//! of these files reads it again through [`View::read`].

use std::collections::BTreeMap;

use super::{Halt, View};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, PartialEq)]
pub struct ConfigFile {
    pub path: String,
    /// It is empty for a link to /dev/null, which masks other files of its name.
    pub text: String,
}

impl ConfigFile {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Returns the trimmed lines that are neither empty nor comments, each with its number.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let numbered = (1..).zip(self.text.lines().map(str::trim));
        numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
    }

    /// Orders drop-ins as systemd does: by name, and of several with one name only the first.
    pub fn as_drop_ins<'a>(files: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut by_name = BTreeMap::new();
        for file in files {
            by_name.entry(file.name()).or_insert(file);
        }
        by_name.into_values().collect()
    }
}

/// Prints the names, an empty line, and then each file's lines behind its name.
const READ: &str = r#"for file do shift
[ -f "$file" ] || [ -c "$file" ] || continue
printf '%s\n' "$file"; [ ! -f "$file" ] || set -- "$@" "$file"; done
echo; [ $# = 0 ] || exec grep -aH '' -- "$@""#;

impl View<'_> {
    /// Returns the files that exist, in the order of `patterns`, which are shell words.
    pub fn config_files(&self, patterns: Script) -> Result<Vec<ConfigFile>, Halt> {
        let reply = self.query(sh!("set -- ", patterns, "\n", Script::from_code(READ)))?;
        match reply.error_text().lines().next() {
            Some(why) if !reply.succeeded() => {
                Err(Halt::Fail(why.replacen("grep: ", "cannot read ", 1)))
            }
            _ => Ok(parse(&reply.text())),
        }
    }
}

fn parse(output: &str) -> Vec<ConfigFile> {
    let mut lines = output.lines().peekable();
    let paths: Vec<&str> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
    let read = |path: &str| {
        let (prefix, mut text) = (format!("{path}:"), String::new());
        while let Some(line) = lines.next_if(|line| line.starts_with(&prefix)) {
            text.extend([&line[prefix.len()..], "\n"]);
        }
        ConfigFile::new(path, text)
    };
    paths.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_masked_file_hides_those_of_its_name_and_any_name_reads_back() {
        let root = tempfile::tempdir().unwrap();
        let script = sh! {
            "mkdir etc lib; ln -s /dev/null etc/b.conf; printf 'x=1\\n\\n#y' >'etc/z:1 *.conf'\n",
            "echo hidden >lib/b.conf; echo first >lib/a.conf; mkdir lib/c.conf\n",
            "set -- etc/*.conf lib/*.conf run/*.conf\n", Script::from_code(READ),
        };
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", script.as_str()]).current_dir(&root).output().unwrap();
        let files = parse(&String::from_utf8_lossy(&output.stdout));
        assert_eq!(
            ConfigFile::as_drop_ins(&files),
            [
                &ConfigFile::new("lib/a.conf", "first\n"),
                &ConfigFile::new("etc/b.conf", ""),
                &ConfigFile::new("etc/z:1 *.conf", "x=1\n\n#y\n"),
            ]
        );
    }
}

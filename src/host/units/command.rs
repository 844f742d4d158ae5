//! The command that a service starts with, and the file that each of its words comes from.
//!
//! It is worked out from the files and not asked of systemd, which knows nothing of the drop-ins of
//! a service that is not installed yet.

use std::collections::BTreeMap;

use super::UnitName;
use crate::host::config_files::ConfigFile;
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

/// In the order in which a file hides others of its name.
const FOLDERS: [&str; 5] = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"];

/// A piece of text, and the file that has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    pub text: String,
    pub file: String,
}

/// A flag of a command, without its dashes.
#[derive(Debug, Clone, PartialEq)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
    pub file: String,
}

/// What a unit file and its drop-ins say about how a service starts.
#[derive(Debug, Default)]
pub struct ServiceFiles {
    start: Option<Word>,
    variables: BTreeMap<String, Word>,
    /// Each starts with `-` if it may be missing.
    pub environment_files: Vec<Word>,
    pub prerequisites: Vec<(Prerequisite, Word)>,
}

/// Something without which systemd does not start a service.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Prerequisite {
    /// A whole line, such as `ConditionPathExists=/a`.
    Condition,
    Unit,
    /// The absolute path of a program that runs first, and must succeed.
    Program,
}

impl ServiceFiles {
    /// The patterns for [`View::config_files`] that find a service's unit files and drop-ins.
    pub fn patterns(unit: &UnitName) -> Script {
        let mut patterns = Script::default();
        for folder in FOLDERS {
            let file = format!("{folder}/systemd/system/{}", unit.as_str());
            patterns.part(&sh!(file, " ", file, ".d/*.conf "));
        }
        patterns
    }

    /// Ignores those of `files` that do not belong to the unit.
    pub fn parse(unit: &UnitName, files: &[ConfigFile]) -> Self {
        let (main, folder) =
            (format!("/system/{}", unit.as_str()), format!("/{}.d/", unit.as_str()));
        let drop_ins = ConfigFile::as_drop_ins(files.iter().filter(|it| it.path.contains(&folder)));
        let mut service = Self::default();
        for file in files.iter().find(|it| it.path.ends_with(&main)).into_iter().chain(drop_ins) {
            let joined: String = file.lines().map(|(_, line)| format!("{line}\n")).collect();
            let mut section = "";
            for line in joined.replace("\\\n", " ").lines() {
                match line.split_once('=') {
                    _ if line.starts_with('[') => section = line,
                    Some((key, value)) if section == "[Service]" => {
                        service.set(key.trim(), value.trim(), &file.path);
                    }
                    Some((key, value)) if section == "[Unit]" => {
                        service.set_in_unit(key.trim(), value.trim(), &file.path);
                    }
                    _ => {}
                }
            }
        }
        service
    }

    fn set_in_unit(&mut self, key: &str, value: &str, file: &str) {
        let word = |text: &str| Word { text: text.into(), file: file.into() };
        let is_condition = key.starts_with("Condition") || key.starts_with("Assert");
        if is_condition && value.is_empty() {
            self.prerequisites.retain(|(kind, _)| *kind != Prerequisite::Condition);
        } else if is_condition && !value.starts_with('|') && !value.contains('%') {
            // One of those with a `|` is enough, and only systemd can fill in a `%`.
            self.prerequisites.push((Prerequisite::Condition, word(&format!("{key}={value}"))));
        } else if matches!(key, "Requires" | "Requisite" | "BindsTo") {
            self.prerequisites
                .extend(value.split_whitespace().map(|it| (Prerequisite::Unit, word(it))));
        }
    }

    fn set(&mut self, key: &str, value: &str, file: &str) {
        let word = |text: &str| Word { text: text.into(), file: file.into() };
        match (key, value) {
            ("ExecStart", "") => self.start = None,
            ("ExecStart", _) => self.start = Some(word(value.trim_start_matches(['-', '+', '!']))),
            ("ExecStartPre", "") => {
                self.prerequisites.retain(|(kind, _)| *kind != Prerequisite::Program)
            }
            ("ExecStartPre", _) => {
                let program = split(value.trim_start_matches(['+', '!'])).next();
                let program = program.filter(|path| path.starts_with('/'));
                self.prerequisites.extend(program.map(|path| (Prerequisite::Program, word(&path))));
            }
            ("Environment", "") => self.variables.clear(),
            ("Environment", _) => {
                for assignment in split(value) {
                    let pair = assignment.split_once('=');
                    self.variables.extend(pair.map(|(name, value)| (name.into(), word(value))));
                }
            }
            ("EnvironmentFile", "") => self.environment_files.clear(),
            ("EnvironmentFile", _) => self.environment_files.push(word(value)),
            _ => {}
        }
    }

    /// Returns the environment files that are not among `known`, if the command has variables.
    pub fn read_environment(
        &self,
        host: &View<'_>,
        known: &[&str],
    ) -> Result<Vec<ConfigFile>, Halt> {
        let paths = self.environment_files.iter().map(|it| it.text.trim_start_matches('-'));
        let paths: Vec<&str> = paths.filter(|path| !known.contains(path)).collect();
        match self.start.as_ref().is_some_and(|start| start.text.contains('$')) {
            true if !paths.is_empty() => host.config_files(Script::words(paths)),
            _ => Ok(Vec::new()),
        }
    }

    /// `files` has the environment files that exist.
    pub fn environment(&self, files: &[ConfigFile]) -> BTreeMap<String, Word> {
        let mut variables = self.variables.clone();
        for path in self.environment_files.iter().map(|it| it.text.trim_start_matches('-')) {
            for file in files.iter().filter(|file| file.path == path) {
                let word = |text| Word { text, file: file.path.clone() };
                variables.extend(assignments(&file.text).map(|(name, text)| (name, word(text))));
            }
        }
        variables
    }

    /// Returns the program and its arguments, with the variables of [`Self::environment`].
    pub fn command(&self, files: &[ConfigFile]) -> Vec<Word> {
        let (variables, mut words) = (self.environment(files), Vec::new());
        let Some(start) = &self.start else { return words };
        for text in split(&start.text) {
            if let Some(name) = text.strip_prefix('$').filter(|name| !name.starts_with('{')) {
                if let Some(Word { text, file }) = variables.get(name) {
                    words.extend(split(text).map(|text| Word { text, file: file.clone() }));
                }
                continue;
            }
            let mut parts = text.split("${");
            let text = parts.next().unwrap_or_default().to_owned();
            let mut word = Word { text, file: start.file.clone() };
            for (name, rest) in parts.map(|part| part.split_once('}').unwrap_or((part, ""))) {
                word.text.extend([variables.get(name).map_or("", |it| it.text.as_str()), rest]);
            }
            words.push(word);
        }
        words
    }

    /// Returns the file that has the `ExecStart` in force.
    pub fn start_file(&self) -> Option<&str> {
        self.start.as_ref().map(|start| start.file.as_str())
    }
}

impl Flag {
    /// Takes a word that has no dash for the value of the flag before it, as Go's parsers do.
    pub fn all(words: &[Word]) -> Vec<Self> {
        let (mut words, mut flags) = (words.iter().peekable(), Vec::new());
        while let Some(Word { text, file }) = words.next() {
            let Some(flag) = text.strip_prefix('-') else { continue };
            let flag = flag.trim_start_matches('-');
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => {
                    (flag, words.next_if(|it| !it.text.starts_with('-')).map(|it| it.text.clone()))
                }
            };
            flags.push(Self { name: name.replace('_', "-"), value, file: file.clone() });
        }
        flags
    }
}

impl View<'_> {
    /// Returns the flags that a service starts with. It has none if it is not installed.
    pub fn service_flags(&self, unit: &UnitName) -> Result<Vec<Flag>, Halt> {
        let service = ServiceFiles::parse(unit, &self.config_files(ServiceFiles::patterns(unit))?);
        Ok(Flag::all(&service.command(&service.read_environment(self, &[])?)))
    }
}

/// Splits at spaces outside quotes.
fn split(text: &str) -> impl Iterator<Item = String> + use<> {
    let plain = || text.split_whitespace().map(str::to_owned).collect();
    shlex::split(text).unwrap_or_else(plain).into_iter()
}

/// Reads an environment file. Unlike in a shell, a value without quotes may contain spaces.
fn assignments(text: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let (joined, mut found) = (text.replace("\\\n", ""), Vec::new());
    let mut rest = joined.trim_start();
    while !rest.is_empty() {
        let (line, mut next) = rest.split_once('\n').unwrap_or((rest, ""));
        if let Some((name, value)) = line.split_once('=').filter(|_| !line.starts_with(['#', ';']))
        {
            let from_value = rest[name.len() + 1..].trim_start_matches([' ', '\t']);
            let quoted = ['"', '\''].into_iter().find_map(|quote| {
                let inside = from_value.strip_prefix(quote)?;
                let is_end = |at: &usize| !inside[..*at].ends_with('\\');
                let end = inside.match_indices(quote).map(|(at, _)| at).find(is_end)?;
                Some((inside[..end].replace("\\\"", "\""), &inside[end + 1..]))
            });
            let value = match quoted {
                Some((inside, after)) => {
                    let tail;
                    (tail, next) = after.split_once('\n').unwrap_or((after, ""));
                    inside + tail.trim()
                }
                None => value.trim().to_owned(),
            };
            found.push((name.trim().to_owned(), value));
        }
        rest = next.trim_start();
    }
    found.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flag_is_traced_to_the_file_that_wins() {
        let files = [
            (
                "/etc/systemd/system/a.service.d/20.conf",
                "[Service]\nEnvironment=\"A=-a 1\" B=-lost\n",
            ),
            ("/etc/systemd/system/a.service.d/10.conf", "[Service]\nEnvironmentFile=-/env\n"),
            ("/etc/systemd/system/a.service.d/30.conf", "[Unit]\nExecStart=/wrong\n"),
            (
                "/lib/systemd/system/a.service",
                "[Service]\nExecStart=/a $A \\\n# no\n $B $C --d=${D}x $E\n",
            ),
            ("/lib/systemd/system/a.service.d/10.conf", "[Service]\nExecStart=\n"),
            ("/env", "#B=-no\nB=\"--b_b=2 \\\n  --c\n --e='3 4'\"\n C = --f 5\nD='6'\n"),
        ];
        let files = files.map(|(path, text)| ConfigFile::new(path, text));
        let service = ServiceFiles::parse(&UnitName::fixed("a.service"), &files);
        let shown = |it: Flag| {
            let file = it.file.rsplit('/').next().unwrap();
            format!("{}={} {file}", it.name, it.value.unwrap_or_default())
        };
        assert_eq!(
            Vec::from_iter(Flag::all(&service.command(&files)).into_iter().map(shown)),
            ["a=1 20.conf", "b-b=2 env", "c= env", "e=3 4 env", "f=5 env", "d=6x a.service"]
        );
    }
}

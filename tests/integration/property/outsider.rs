//! Another program that writes on the host. Each line that it writes is unique, so it can be
//! looked for later.

use super::paths::{CASES, Dice, FILES, FOLDERS, Rng, root};
use crate::support::Lab;

const LOG: &str = "/run/outsider.log";

/// Appends a line to a file, through links as any program would, and notes where the line went.
pub const PROGRAM: &str = r#"#!/bin/bash
{ printf '\n%s\n' "$2" >>"$1"; } 2>/dev/null || exit 0
echo "$2|$(/usr/bin/realpath "$1")" >>/run/outsider.log
"#;
pub const PROGRAM_PATH: &str = "/usr/local/bin/outsider";

#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    pub line: String,
    pub path: String,
}

impl Mark {
    /// The play in whose folder it lies.
    pub fn play(&self) -> Option<usize> {
        self.path.strip_prefix(CASES)?.split('/').nth(1)?.parse().ok()
    }
}

/// A script that edits some of a play's files, and puts a new one into one of its folders.
pub fn edits(dice: &mut Rng, play: usize, moment: &str) -> String {
    let root = root(play);
    let mut paths: Vec<String> = (0..dice.usize(3..9)).map(|_| dice.path(&root, FILES)).collect();
    paths.push(format!("{root}/{}/foreign", dice.pick(FOLDERS)));
    let edit = |(number, path)| format!("{PROGRAM_PATH} {path} theirs-{moment}-{play}-{number}\n");
    paths.iter().enumerate().map(edit).collect()
}

/// The lines that were written at this moment.
pub fn written(lab: &Lab, host: &str, moment: &str) -> Vec<Mark> {
    marks(&lab.on(host, &format!("grep ^theirs-{moment} {LOG} || :")))
}

/// The lines that are still in the file to which they were written.
pub fn surviving(lab: &Lab, host: &str) -> Vec<Mark> {
    let script = format!(
        r#"while IFS='|' read -r line path; do
           ! grep -qxF "$line" "$path" 2>/dev/null || echo "$line|$path"; done <{LOG}"#
    );
    marks(&lab.on(host, &script))
}

pub fn forget() -> String {
    format!(": >{LOG}\n")
}

fn marks(lines: &str) -> Vec<Mark> {
    let pairs = lines.lines().filter_map(|line| line.split_once('|'));
    pairs.map(|(line, path)| Mark { line: line.into(), path: path.into() }).collect()
}

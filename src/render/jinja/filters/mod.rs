//! Jinja's and Ansible's filters. None of them uses the clock, files, the environment or
//! randomness.

mod encoding;
mod list;
mod map;
pub mod pattern;
mod scalar;
mod select;
mod text;
mod yaml;

pub use yaml::to_yaml;

use super::call::Entry;

pub const TABLES: &[&[Entry]] = &[
    encoding::TABLE,
    list::TABLE,
    map::TABLE,
    pattern::TABLE,
    scalar::TABLE,
    select::TABLE,
    text::TABLE,
    yaml::TABLE,
];

pub const ALIASES: &[(&str, &str)] = &[("d", "default"), ("count", "length"), ("e", "escape")];

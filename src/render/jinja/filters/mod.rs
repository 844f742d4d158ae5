//! Jinja's and Ansible's filters.

pub(super) mod address;
mod encoding;
mod json_query;
mod layout;
mod list;
mod map;
mod path;
pub mod pattern;
pub mod random;
mod scalar;
mod select;
mod text;
mod yaml;

pub use yaml::to_yaml;

use super::call::Entry;

pub const TABLES: &[&[Entry]] = &[
    encoding::TABLE,
    address::TABLE,
    layout::TABLE,
    json_query::TABLE,
    path::TABLE,
    random::TABLE,
    super::time::TABLE,
    list::TABLE,
    map::TABLE,
    pattern::TABLE,
    scalar::TABLE,
    select::TABLE,
    text::TABLE,
    yaml::TABLE,
];

pub const ALIASES: &[(&str, &str)] = &[
    ("d", "default"),
    ("count", "length"),
    ("e", "escape"),
    ("forceescape", "escape"),
    ("checksum", "sha1"),
];

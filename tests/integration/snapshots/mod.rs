//! Whole outputs, so that any change of wording shows in a diff. `make snapshots` rewrites them.

mod absent_words;
mod hosts;
mod offline;

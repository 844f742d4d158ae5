//! The batches of `serial`, as every view of a plan lists them.

use super::words::counted;
use crate::review::{Document, Kind};

const MAX_LISTED: usize = 10;

/// A play that goes batch by batch.
pub struct Listing<'a> {
    pub play: &'a str,
    /// Such as `3 batches`.
    pub count: String,
    /// The hosts of the first batches, each with its number.
    pub listed: Vec<(usize, &'a [String])>,
    /// The line that counts the batches that are not listed.
    pub more: Option<String>,
}

pub fn of(document: &Document, verbose: bool) -> Vec<Listing<'_>> {
    let is_plan = matches!(document.mode, Kind::Plan | Kind::Offline);
    let plays = document.graph.steps.iter().filter(|play| is_plan && !play.batches.is_empty());
    let listings = plays.map(|play| {
        let mut rest = &play.hosts[..];
        let batches = play.batches.iter().map_while(|size| rest.split_off(..*size));
        let listed: Vec<_> =
            (1..).zip(batches).take(if verbose { usize::MAX } else { MAX_LISTED }).collect();
        let more = play.batches.len() - listed.len();
        Listing {
            play: &play.name,
            count: format!("{} batches", play.batches.len()),
            more: (more > 0)
                .then(|| format!("and {more} more, with {}", counted(rest.len(), "host"))),
            listed,
        }
    });
    listings.collect()
}

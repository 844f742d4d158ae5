//! What the parsers' property tests share: one seed, and realistic samples with a few edits.
//!
//! Those tests are in modules named `fuzz`, beside their parsers. `make fuzz` runs many more cases.

use std::io::Write;
use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

/// What tends to break a parser: the ends of number ranges, wide letters, and lone delimiters.
const AWKWARD: &str = "|0|-1|00|1e999|255|65536|4294967296|9223372036854775807|\
    -9223372036854775808|18446744073709551616|é|İ|\u{a0}|\u{2028}|\u{feff}|🦀|\0|\x1e|\r|\n|\n\n|\t| |\
    \\|'|\"|#|:|;|,|=|.|..|/|-|*|%|[|]|{|}|(|)|null";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// `cases` is how many CI runs, and `ENLIST_ROUNDS` multiplies it.
#[track_caller]
pub fn check<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let (seed, rounds) = (setting("ENLIST_SEED", 1), setting("ENLIST_ROUNDS", 1));
    let cases = cases.saturating_mul(rounds.try_into().unwrap_or(u32::MAX));
    let rng_seed = RngSeed::Fixed(seed);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    if let Err(fault) = TestRunner::new(config).run(&inputs, property) {
        panic!("with ENLIST_SEED={seed} ENLIST_ROUNDS={rounds}: {fault}");
    }
    if rounds > 1 {
        // Past the harness, which would keep it back.
        let line = format!("{cases} cases passed at {}\n", std::panic::Location::caller());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
}

/// Changes to a sample, a word or a line at a time, so that most of its structure stays.
#[derive(Debug, Clone)]
pub struct Edits(Vec<(u8, Index, Index)>);

pub fn edits() -> impl Strategy<Value = Edits> {
    prop::collection::vec((0..10_u8, any::<Index>(), any::<Index>()), 0..5).prop_map(Edits)
}

impl Edits {
    /// New words come from `donor`, another sample of the same language.
    pub fn apply(&self, sample: &[u8], donor: &[u8]) -> Vec<u8> {
        let awkward: Vec<&str> = AWKWARD.split('|').chain(["|"]).collect();
        let is_word = |a: &u8, b: &u8| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric();
        let is_line = |a: &u8, _: &u8| *a != b'\n';
        let mut bytes = sample.to_vec();
        for (kind, at, with) in &self.0 {
            let (word, line) = (piece(&bytes, at, is_word), piece(&bytes, at, is_line));
            let (place, new): (_, &[u8]) = match kind {
                0 => (word, &[]),
                1 | 2 => (word, with.get(&awkward).as_bytes()),
                3 => (word.start..word.start, with.get(&awkward).as_bytes()),
                4 | 5 => (word, &donor[piece(donor, with, is_word)]),
                6 => (line, &[]),
                7 => (line.start..line.start, &donor[piece(donor, with, is_line)]),
                8 => (word.start..bytes.len(), &donor[piece(donor, with, is_word).end..]),
                _ if with.index(2) == 0 => (word.start..bytes.len(), &[]),
                _ => (word, &[with.index(256) as u8]),
            };
            bytes.splice(place, new.iter().copied());
        }
        bytes
    }
}

fn piece(bytes: &[u8], at: &Index, belong: impl Fn(&u8, &u8) -> bool) -> Range<usize> {
    let lengths: Vec<usize> = bytes.chunk_by(belong).map(<[u8]>::len).collect();
    if lengths.is_empty() {
        return 0..0;
    }
    let chosen = at.index(lengths.len());
    let start = lengths[..chosen].iter().sum();
    start..start + lengths[chosen]
}

pub fn bytes_like<T: AsRef<[u8]>>(samples: &[T]) -> impl Strategy<Value = Vec<u8>> + use<T> {
    let samples: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    (select(samples.clone()), select(samples), edits())
        .prop_map(|(sample, donor, edits)| edits.apply(&sample, &donor))
}

pub fn text_like<T: AsRef<[u8]>>(samples: &[T]) -> impl Strategy<Value = String> + use<T> {
    bytes_like(samples).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Text joined from pieces of syntax, which reaches further than random characters do.
pub fn text_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = select(pieces.split('|').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

/// The parts of host.txt of one kind, each with its name. There, `␞` and `␀` stand for those
/// control characters, and `␉` for a tab.
pub fn host_samples(kind: &str) -> Vec<(&'static str, String)> {
    let parts = include_str!("host.txt").split("\n== ").filter_map(|part| {
        let (title, text) = part.split_once('\n').unwrap_or((part, ""));
        let text = text.replace('␞', "\x1e").replace('␀', "\0").replace('␉', "\t");
        Some((title.strip_prefix(kind)?.trim(), text + "\n"))
    });
    parts.collect()
}

/// Any small document, with text that is full of other languages' syntax.
pub fn json() -> impl Strategy<Value = serde_json::Value> {
    use serde_json::Value;
    let text = || text_of("a|é|🦀| |\t|\n|'|\"|\\|#|: |- |,|=|[|}|1|.5|no|~|*|!|%");
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-i64::MAX..).prop_map(Value::from),
        any::<i16>().prop_map(|number| Value::from(f64::from(number) / 8.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 4, move |inner| {
        let list = prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from);
        prop_oneof![list, prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter)]
    })
}

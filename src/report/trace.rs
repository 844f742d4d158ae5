//! Prints the `tracing` events on stderr, for `-vvv`.
//!
//! The events are already free of secrets: see `engine/task/trace.rs`. This only lays them out, and
//! keeps their text from steering the terminal. It needs no spans, filters or formats, so it does
//! without `tracing-subscriber` and the crates which that brings.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::output::{self, inert};

/// The number of `-v` flags that turns the log on.
const VERBOSITY: u8 = 3;

pub fn start(verbosity: u8) {
    if verbosity >= VERBOSITY {
        // This fails only if a subscriber is set already.
        let _ = tracing::subscriber::set_global_default(Printer { start: Instant::now() });
    }
}

pub fn is_on() -> bool {
    tracing::enabled!(tracing::Level::DEBUG)
}

struct Printer {
    start: Instant,
}

impl Subscriber for Printer {
    /// A dependency's events have passed no mask, so they are left out.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span()
            && metadata.target().starts_with(concat!(env!("CARGO_CRATE_NAME"), "::"))
    }

    fn event(&self, event: &Event<'_>) {
        let mut entry = Entry::default();
        event.record(&mut entry);
        output::stderr(&entry.text(self.start.elapsed()));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Entry {
    host: String,
    message: String,
}

impl Entry {
    /// Every line starts with the time and the host, so that `grep` finds all of one host's lines
    /// and no text can pose as another entry.
    fn text(&self, at: Duration) -> String {
        let start = format!("[{:8.3}] {}", at.as_secs_f64(), self.host.replace('\n', " "));
        let mut text = String::new();
        for (number, line) in self.message.split('\n').enumerate() {
            text.extend([start.as_str(), if number == 0 { " " } else { " |   " }, line, "\n"]);
        }
        inert(&text)
    }
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "host" {
            self.host = value.to_owned();
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_names_its_host_and_cannot_steer_the_terminal() {
        let entry = Entry { host: "a\x07".into(), message: "> run\necho \x1b[2J\r".into() };
        assert_eq!(
            entry.text(Duration::from_millis(1500)),
            "[   1.500] a\\u{7} > run\n[   1.500] a\\u{7} |   echo \\u{1b}[2J\\r\n"
        );
    }
}

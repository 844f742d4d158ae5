//! Writing to the two streams, and keeping untrusted text from controlling the terminal.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

static STDOUT_FAILED: AtomicBool = AtomicBool::new(false);

/// A closed pipe, as after `head`, is not an error.
pub fn stdout(text: &str) {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            STDOUT_FAILED.store(true, Ordering::Relaxed);
            stderr(&format!("cannot write the output: {error}\n"));
        }
        _ => {}
    }
}

/// Whether some output was lost, as on a full disk.
pub fn was_lost() -> bool {
    STDOUT_FAILED.load(Ordering::Relaxed)
}

pub fn stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// JSON itself escapes only the first 32 of the characters that control a terminal.
pub fn json(document: &impl serde::Serialize) {
    let text = serde_json::to_string_pretty(document).unwrap_or_default() + "\n";
    stdout(&spelt_out(&text, |c| format!("\\u{:04x}", u32::from(c))));
}

/// Spells out control characters and those that reorder text. Line breaks and tabs stay.
pub fn inert(text: &str) -> String {
    spelt_out(text, |c| c.escape_default().to_string())
}

fn spelt_out(text: &str, spelling: impl Fn(char) -> String) -> String {
    let mut inert = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{200e}' | '\u{200f}' | '\u{61c}');
        // Line separators, and the two that XML forbids.
        let breaks = matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}');
        if reorders || breaks || c.is_control() && !matches!(c, '\n' | '\t') {
            inert += &spelling(c);
        } else {
            inert.push(c);
        }
    }
    inert
}

/// Inert text for HTML or XML, in an element or between double quotes.
pub fn escaped(text: &str) -> String {
    let text = inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(
            super::inert("é\x1b[2J\r\u{9b}\u{202e}\tx\n"),
            "é\\u{1b}[2J\\r\\u{9b}\\u{202e}\tx\n"
        );
    }
}

//! Cuts replies out of a stream that login scripts and `sudo` also write to.
//!
//! A reply is `MARKER<` body `MARKER>` trailer and a newline. The marker is random for each shell
//! and travels on stdin only, so no output can contain it by chance.

use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::output_budget::Share;
use super::{OutputBudget, RemoteError};

pub const MAX_REPLY_BYTES: usize = 64 << 20;

pub struct FrameReader<R> {
    stream: R,
    buffer: Vec<u8>,
    marker: String,
    share: Option<Share>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(stream: R, marker: &str) -> Self {
        Self { stream, buffer: Vec::new(), marker: marker.to_owned(), share: None }
    }

    pub fn count_against(&mut self, budget: &OutputBudget) {
        self.share = Some(budget.share());
    }

    /// Drops whatever came before the next reply.
    pub async fn skip_to_start(&mut self) -> Result<(), RemoteError> {
        self.take_until(format!("{}<", self.marker).as_bytes()).await.map(drop)
    }

    /// Reads the body and the trailer of a reply that has started.
    pub async fn read_to_end(&mut self) -> Result<(Vec<u8>, Vec<u8>), RemoteError> {
        let body = self.take_until(format!("{}>", self.marker).as_bytes()).await?;
        self.share.iter_mut().for_each(Share::keep);
        Ok((body, self.take_until(b"\n").await?))
    }

    pub async fn read_reply(&mut self) -> Result<(Vec<u8>, Vec<u8>), RemoteError> {
        self.skip_to_start().await?;
        self.read_to_end().await
    }

    /// Reads the word in the next `MARKER:word:`, which `sudo` is told to use as its prompt.
    pub async fn read_signal(&mut self) -> Result<Vec<u8>, RemoteError> {
        self.take_until(format!("{}:", self.marker).as_bytes()).await?;
        self.take_until(b":").await
    }

    /// Reads what the stream has outside any reply, up to its end.
    pub async fn remaining_text(&mut self) -> String {
        let _ = (&mut self.stream).take(1 << 16).read_to_end(&mut self.buffer).await;
        String::from_utf8_lossy(&self.buffer).trim().to_owned()
    }

    async fn take_until(&mut self, needle: &[u8]) -> Result<Vec<u8>, RemoteError> {
        let mut searched = 0;
        loop {
            if let Some(at) = memmem::find(&self.buffer[searched..], needle) {
                let rest = self.buffer.split_off(searched + at + needle.len());
                self.buffer.truncate(searched + at);
                return Ok(std::mem::replace(&mut self.buffer, rest));
            }
            if self.buffer.len() > MAX_REPLY_BYTES {
                return Err(RemoteError::TooMuchOutput);
            }
            if let Some(share) = &mut self.share {
                share.grow_to(self.buffer.len())?;
            }
            searched = self.buffer.len().saturating_sub(needle.len());
            self.buffer.reserve(8192);
            if !matches!(self.stream.read_buf(&mut self.buffer).await, Ok(1..)) {
                return Err(RemoteError::Lost);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    const MARKER: &str = "k3j5h2k3j5h2k3j5h2k3";

    proptest! {
        #[test]
        fn a_body_survives_noise_and_any_split(noise: Vec<u8>, body: Vec<u8>, cut: prop::sample::Index) {
            let bytes = [&noise, MARKER.as_bytes(), b"<", &body, MARKER.as_bytes(), b">7\nlater"].concat();
            let (first, second) = bytes.split_at(cut.index(bytes.len()));
            let mut reader = FrameReader::new(first.chain(second), MARKER);
            prop_assert_eq!(reader.read_reply().now_or_never(), Some(Ok((body, b"7".to_vec()))));
        }
    }

    #[test]
    fn a_reply_that_is_cut_short_is_never_taken_for_a_whole_one() {
        let bytes = format!("{MARKER}<half{MARKER}>0");
        let mut reader = FrameReader::new(bytes.as_bytes(), MARKER);
        assert_eq!(reader.read_reply().now_or_never(), Some(Err(RemoteError::Lost)));
    }
}

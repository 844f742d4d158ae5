//! Properties of the reply framing, and of what a shell and `ssh` say of themselves.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tokio::io::{AsyncRead, ReadBuf};

use super::RemoteError;
use super::frame::FrameReader;
use super::greeting::parse_greeting;
use super::trust::PublicKey;
use crate::fuzz::{check, text_like, text_of};

const MARKER: &str = "k3j5k3j5h2";

/// Hands out its bytes in pieces of the given sizes, in rotation.
struct Trickle(VecDeque<u8>, VecDeque<usize>);

impl AsyncRead for Trickle {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.1.rotate_left(1);
        let size = self.1[0].min(self.0.len()).min(buffer.remaining());
        buffer.put_slice(&self.0.drain(..size).collect::<Vec<_>>());
        Poll::Ready(Ok(()))
    }
}

#[test]
fn replies_are_the_same_in_any_pieces_and_a_cut_loses_only_those_that_it_touches() {
    // The noise has beginnings and ends of the marker, but never the whole.
    let noise = || text_of("k3j5|k3j5k3j5h|k|j5x2|<|>|:|\n|\0|é");
    let replies = vec((noise(), noise(), any::<u8>()), 1..4);
    let inputs = (replies, vec(1..24_usize, 1..5), any::<Option<Index>>());
    check(1000, inputs, |(replies, sizes, cut)| {
        let frame = |(noise, body, status): &(_, _, _)| {
            format!("{noise}{MARKER}<{body}{MARKER}>{status}\n").into_bytes()
        };
        let mut stream: Vec<u8> = replies.iter().flat_map(frame).collect();
        stream.truncate(cut.map_or(usize::MAX, |cut| cut.index(stream.len())));
        let mut left = Some(stream.len());
        let mut reader = FrameReader::new(Trickle(stream.into(), sizes.into()), MARKER);
        for reply @ (_, body, status) in &replies {
            left = left.and_then(|left| left.checked_sub(frame(reply).len()));
            let whole = left.map(|_| (body.clone().into_bytes(), status.to_string().into_bytes()));
            let read = reader.read_reply().now_or_never();
            prop_assert_eq!(read, Some(whole.ok_or(RemoteError::Lost)));
        }
        Ok(())
    });
}

#[test]
fn no_greeting_names_a_process_group_that_would_reach_others() {
    let sample = "uid=1601(corp\\ann lee) gid=513 groups=513\n0027\n812\nops\n/home/ann\n0\n";
    check(500, text_like(&[sample]), |text| {
        let group = parse_greeting(&text).map(|(_, group)| group.parse::<u32>());
        prop_assert!(matches!(group, None | Some(Ok(2..))));
        Ok(())
    });
}

#[test]
fn a_key_is_the_same_whatever_stands_around_it() {
    let key = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
    let fingerprint = |line: &str| PublicKey::parse(line).map(|key| key.fingerprint);
    let around = || text_like(&["[n1.test]:2222,192.0.2.9", "@cert-authority *.test", "ann@desk"]);
    check(200, (around(), around()), |(before, after)| {
        let found = fingerprint(&format!("{before} {key} {after}"));
        prop_assert!(found.is_some() && found == fingerprint(&key));
        Ok(())
    });
}

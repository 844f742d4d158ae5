//! What a kubelet and a TLS client print is quoted, and never added to.

use proptest::prelude::*;

use super::handshake::Handshake;
use super::kubelet::Health;
use crate::fuzz::{check, text_like};

#[test]
fn a_cause_is_a_part_of_what_was_said() {
    let samples = [
        "Started kubelet.\nE1225 14:00:00.2 8 b.go:2] \"Failed\" err=\"x\"\nMain process exited\n"
            .repeat(3),
        "failed to list bootstrap tokens: Get \"https://a\": dial tcp: refused\nstatus 1\n".into(),
        "CONNECTED(00000003)\ndepth=0 CN = a\nverify error:num=62:mismatch\nstatus 124\n".into(),
    ];
    check(300, text_like(&samples), |said| {
        prop_assert!(Health::parse(&said).last_error.is_none_or(|error| said.contains(&error)));
        for handshake in [Handshake::of_kubeadm(&said), Handshake::of_openssl(&said)] {
            if let Handshake::Untried(why) = handshake {
                prop_assert!(said.contains(&why));
            }
        }
        Ok(())
    });
}

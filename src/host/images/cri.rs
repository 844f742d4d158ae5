//! The calls of the kubelet's gRPC interface that list and pull images, and read a daemon's settings.
//!
//! Only a pull through it uses the daemon's own proxy, mirrors and logins; `ctr` has none of them.
//! Few hosts have `crictl`, but curl speaks HTTP/2 to a socket, and the messages are small.

use serde_json::Value;

use super::{ImageName, Runtime};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

/// `call METHOD REQUEST` prints the reply, or fails with the daemon's words on stderr. Status 12 says
/// that the daemon is from before version 1 of the interface.
const CALL: &str = r#"if curl -V 2>/dev/null | grep -q HTTP2; then client=curl
elif command -v crictl >/dev/null; then client=crictl; else client=none; fi
call() { for api in v1 v1alpha2; do
# shellcheck disable=SC2059
{ head=$(printf "$2" | curl -q -sS --noproxy '*' --max-time $patience --http2-prior-knowledge --unix-socket "$socket" \
-H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- -D /dev/stderr \
"http://localhost/runtime.$api."#;
const AFTER_SERVICE: &str = r#"/$1" 2>&1 >&3); } 3>&1
case $head in *'grpc-status: 0'*) return;; *'grpc-status: 12'*) ;; *) break;; esac; done
printf '%s\n' "$head" | sed -n 's/^grpc-message: //p; /^curl: /p' >&2; return 1; }
"#;

/// Sets `$client` and `$socket`, and defines `call`.
pub(super) fn client(runtime: Runtime, patience_seconds: u32) -> Script {
    client_of("ImageService", runtime, patience_seconds)
}

fn client_of(service: &str, runtime: Runtime, patience_seconds: u32) -> Script {
    sh! {
        "socket=", runtime.cri_socket(), " patience=", patience_seconds.to_string(), "\n",
        Script::from_code(CALL), service, Script::from_code(AFTER_SERVICE),
    }
}

impl View<'_> {
    /// Returns the configuration that the running daemon reports. It is `None` if the host has no
    /// curl that can ask, or if the daemon gives none.
    pub fn cri_config(&self, runtime: Runtime) -> Result<Option<Value>, Halt> {
        const VERBOSE: [u8; 2] = [1 << 3, 1];
        let client = client_of("RuntimeService", runtime, 20);
        let reply =
            self.query(sh!(client, "[ $client = curl ] && call Status ", request(&VERBOSE)))?;
        Ok(status_config(&reply.stdout).filter(|_| reply.succeeded()))
    }
}

/// The second field of a `StatusResponse` maps names to JSON.
fn status_config(frame: &[u8]) -> Option<Value> {
    let entries = fields(frame.get(5..)?)?.into_iter().filter(|(number, _)| *number == 2);
    entries.filter_map(|(_, entry)| fields(entry)).find_map(|entry| match entry[..] {
        [(1, b"config"), (2, json)] => serde_json::from_slice(json).ok(),
        _ => None,
    })
}

pub(super) fn list_request() -> String {
    request(&[])
}

pub(super) fn pull_request(image: &ImageName) -> String {
    request(&first_field(&first_field(image.as_str().as_bytes())))
}

/// A message in its frame, as a format for `printf`.
fn request(message: &[u8]) -> String {
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    frame.iter().map(|byte| format!("\\{byte:03o}")).collect()
}

fn first_field(content: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![1 << 3 | 2], content.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    [&bytes, content].concat()
}

/// Each image of a `ListImagesResponse`: its id, then its tags and digests.
pub(super) fn listed(frame: &[u8]) -> Option<Vec<Vec<String>>> {
    let image = |(_, message): (u64, &[u8])| {
        let texts = fields(message)?.into_iter().filter(|(number, _)| *number <= 3);
        Some(texts.map(|(_, text)| String::from_utf8_lossy(text).into_owned()).collect())
    };
    fields(frame.get(5..)?)?.into_iter().map(image).collect()
}

/// The fields that have a length, by number. These messages have no others but whole numbers.
fn fields(mut message: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let (key, value) = (varint(&mut message)?, varint(&mut message)?);
        if key & 7 == 2 {
            found.push((key >> 3, message.split_off(..usize::try_from(value).ok()?)?));
        }
    }
    Some(found)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..=last)?;
    Some(digits.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// gRPC writes `%`, line breaks and all but ASCII as `%XX`.
pub(super) fn decoded(message: &str) -> String {
    percent_encoding::percent_decode_str(message).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_read_past_numbers_and_long_fields() {
        let id = "x".repeat(300);
        let image = [first_field(id.as_bytes()), b"\x12\x03a:1\x20\xff\x01\x32\x04root".to_vec()];
        let frame = [vec![0; 5], first_field(&image.concat())].concat();
        assert_eq!(listed(&frame), Some(vec![vec![id, "a:1".into()]]));
        assert_eq!(listed(&frame[..frame.len() - 1]), None);
        assert_eq!(decoded("a%0Ab 5% %25"), "a\nb 5% %");
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{check, edits, text_of};

    #[test]
    fn a_listing_reads_back_and_a_damaged_one_is_no_panic() {
        let name =
            (text_of("a|:|%|%0A|é"), 1..40_usize).prop_map(|(text, times)| text.repeat(times));
        check(300, (vec(vec(name, 0..3), 0..3), edits()), |(images, edits)| {
            let image = |names: &Vec<String>| {
                first_field(&Vec::from_iter(names.iter().flat_map(|it| first_field(it.as_bytes()))))
            };
            let frame: Vec<u8> = [0; 5].into_iter().chain(images.iter().flat_map(image)).collect();
            prop_assert_eq!(listed(&frame), Some(images));
            let damaged = edits.apply(&frame, &frame);
            listed(&damaged);
            decoded(&String::from_utf8_lossy(&damaged));
            Ok(())
        });
    }
}

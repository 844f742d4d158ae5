//! Lets a module edit a file as text although some of its bytes are not UTF-8, as in a Latin-1 comment.
//!
//! Each such byte stands as one of the last private characters of Unicode until it is written back.

const FIRST: u32 = 0x10_ff00;

fn is_stand_in(character: char) -> bool {
    u32::from(character) >= FIRST
}

pub fn decode(bytes: &[u8]) -> String {
    let stand_in = |byte: &u8| char::from_u32(FIRST + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match is_stand_in(character) {
                true => text.extend(character.to_string().as_bytes().iter().filter_map(stand_in)),
                false => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match is_stand_in(character) {
            true => bytes.push((u32::from(character) - FIRST) as u8),
            false => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_bytes_come_back_as_they_were() {
        for bytes in [&b"caf\xe9 \xff\xc3"[..], "é \u{10ffe9}".as_bytes()] {
            assert_eq!(super::encode(&super::decode(bytes)), bytes);
        }
    }
}

//! JSON as Python writes it, Base64 and digests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minijinja::Value;
use serde_json::Value as Json;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::value::{self, Repr};
use crate::source::Source;

const JSON: &[&str] = &["indent", "sort_keys", "ensure_ascii", "separators"];
const MAX_INDENT: usize = 64;

pub const TABLE: &[Entry] = &[
    Entry::new("to_json", JSON, |c| Ok(dump(c, None, false)?.into())),
    Entry::new("to_nice_json", JSON, |c| Ok(dump(c, Some(4), true)?.into())),
    Entry::new("tojson", &["indent"], |c| {
        let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
        Ok("<>&'".chars().fold(dump(c, None, true)?, escape).into())
    }),
    Entry::new("from_json", &[], |c| {
        let text = c.input_text()?;
        Source::new("", &text).check_values(b",[{").map_err(|error| invalid(error.message))?;
        let parsed = serde_json::from_str(&text).map_err(|error| {
            invalid(format!("invalid JSON at line {}, column {}", error.line(), error.column()))
        })?;
        value::built(&parsed)
    }),
    Entry::new("b64encode", &[], |c| Ok(BASE64_STANDARD.encode(c.input_text()?).into())),
    Entry::new("b64decode", &[], b64decode),
    Entry::new("hash", &["hashtype"], |c| hash(c, &c.text_or("hashtype", "sha1")?)),
    Entry::new("md5", &[], |c| hash(c, "md5")),
    Entry::new("sha1", &[], |c| hash(c, "sha1")),
    Entry::new("to_uuid", &["namespace"], to_uuid),
];

fn b64decode(call: &Call) -> Result<Value> {
    let encoded: String = call.input_text()?.split_ascii_whitespace().collect();
    let bytes =
        BASE64_STANDARD.decode(encoded).map_err(|_| invalid("the text is not valid Base64"))?;
    Ok(String::from_utf8(bytes).map_err(|_| invalid("the decoded bytes are not UTF-8"))?.into())
}

fn hash(call: &Call, kind: &str) -> Result<Value> {
    let text = call.input_text()?;
    Ok(Value::from(match kind.to_lowercase().as_str() {
        "md5" => hex::encode(md5::Md5::digest(text)),
        "sha1" => hex::encode(sha1::Sha1::digest(text)),
        "sha224" => hex::encode(Sha224::digest(text)),
        "sha256" => hex::encode(Sha256::digest(text)),
        "sha384" => hex::encode(Sha384::digest(text)),
        "sha512" => hex::encode(Sha512::digest(text)),
        _ => {
            return Err(invalid(
                "the argument must be md5, sha1, sha224, sha256, sha384 or sha512",
            ));
        }
    }))
}

/// Returns a UUID of version 5, by default in the namespace that Ansible uses.
fn to_uuid(call: &Call) -> Result<Value> {
    let namespace = call.text_or("namespace", "361E6D51-FAEC-444A-9079-341386DA8E2E")?;
    let namespace = hex::decode(namespace.replace('-', "")).ok().filter(|it| it.len() == 16);
    let namespace = namespace.ok_or_else(|| invalid("`namespace` must be a UUID"))?;
    let mut bytes = sha1::Sha1::digest([namespace, call.input_text()?.into_bytes()].concat());
    (bytes[6], bytes[8]) = ((bytes[6] & 0x0f) | 0x50, (bytes[8] & 0x3f) | 0x80);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-").into())
}

/// Returns the input as JSON. Its keys are sorted if `sort_keys` is true, which defaults to
/// `sorted`.
pub fn document(call: &Call, sorted: bool) -> Result<Json> {
    let mut json = value::to_json(call.input)?;
    if value::is_omit(&json) {
        return Err(invalid("`omit` cannot be serialised"));
    }
    if call.flag("sort_keys", sorted) {
        json.sort_all_objects();
    }
    Ok(json)
}

fn dump(call: &Call, indent: Option<usize>, sorted: bool) -> Result<String> {
    let indent = call.count("indent")?.or(indent);
    if indent.is_some_and(|width| width > MAX_INDENT) {
        return Err(invalid(format!("`indent` must be at most {MAX_INDENT}")));
    }
    let (comma, colon) = match call.optional("separators").map(value::items).transpose()?.as_deref()
    {
        None => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
        Some([comma, colon]) => (value::text(comma)?, value::text(colon)?),
        Some(_) => return Err(invalid("`separators` must be a pair")),
    };
    let ascii = call.flag("ensure_ascii", true);
    let mut writer = Writer { out: String::new(), indent, comma, colon, ascii };
    writer.value(&document(call, sorted)?, 0)?;
    Ok(writer.out)
}

struct Writer {
    out: String,
    indent: Option<usize>,
    comma: String,
    colon: String,
    ascii: bool,
}

impl Writer {
    fn value(&mut self, json: &Json, depth: usize) -> Result<()> {
        match json {
            Json::Array(items) => {
                self.members(['[', ']'], items.iter().map(|i| (None, i)), depth)?
            }
            Json::Object(map) => {
                self.members(['{', '}'], map.iter().map(|(key, item)| (Some(key), item)), depth)?;
            }
            Json::String(text) => self.string(text),
            Json::Number(_) => self.out.push_str(&Repr(json).to_string()),
            Json::Null | Json::Bool(_) => self.out.push_str(&json.to_string()),
        }
        value::check_size(self.out.len())
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl ExactSizeIterator<Item = (Option<&'a String>, &'a Json)>,
        depth: usize,
    ) -> Result<()> {
        let is_empty = members.len() == 0;
        self.out.push(open);
        for (index, (key, item)) in members.enumerate() {
            self.out.push_str(if index == 0 { "" } else { &self.comma });
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.out.push_str(&self.colon);
            }
            self.value(item, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(width) = self.indent {
            self.out.push('\n');
            self.out.push_str(&" ".repeat(width * depth));
        }
    }

    fn string(&mut self, text: &str) {
        for character in Json::from(text).to_string().chars() {
            if character <= '~' || !self.ascii {
                self.out.push(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                self.out.push_str(&format!("\\u{unit:04x}"));
            }
        }
    }
}

//! Notes the secrets that a render meets, and whether its result must count as one.

use serde_json::Value;

use super::Renderer;
use super::jinja::{self, Syntax};
use crate::secrets::{holds_a_private_key, is_secret_name, secrets_in};

impl Renderer {
    /// A variable was read. `is_secret` if its name or its file says that all of it is.
    pub(super) fn note_secrets_in(&self, value: &Value, is_secret: bool) {
        let found = secrets_in(value, is_secret);
        let mut reads = self.reads();
        reads.secret |= found.iter().any(|it| is_secret || holds_a_private_key(it));
        reads.secrets.extend(found);
    }

    /// A secret that is passed on inside its value is masked there. One that is picked out of it,
    /// or hashed with it, can take any form.
    pub(super) fn note_use_of_secrets(&self, source: &str, syntax: Syntax) {
        let mut reads = self.reads();
        if !reads.secret && !reads.secrets.is_empty() {
            reads.secret = jinja::mentions(source, syntax, |it| it == "hash" || is_secret_name(it));
        }
    }
}

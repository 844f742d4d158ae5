//! A cache of compiled templates. A playbook has few templates, and each runs for every host.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use self_cell::self_cell;

use super::lower::{self, Program};
use super::scan::{Scanned, SourceKind};
use super::{JinjaError, header};

/// How many bytes of source the cache holds. The compiled form is some tens of times larger.
const CACHED_BYTES: usize = 1 << 20;

self_cell!(
    pub struct Compiled {
        owner: Scanned,
        #[not_covariant]
        dependent: Program,
    }
);

#[derive(Default)]
struct Cache {
    templates: HashMap<SourceKind, HashMap<Box<str>, Rc<Compiled>>>,
    bytes: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

impl Compiled {
    pub fn of(source: &str, source_kind: SourceKind) -> Result<Rc<Self>, JinjaError> {
        let known =
            CACHE.with_borrow(|cache| cache.templates.get(&source_kind)?.get(source).cloned());
        if let Some(known) = known {
            return Ok(known);
        }
        let (syntax, body) = header::split(source, source_kind)?;
        let compiled = Scanned::new(body, source_kind, syntax)
            .and_then(|scanned| Self::try_new(scanned, lower::lower))
            .map(Rc::new)
            .map_err(|error| error.shifted(source.len() - body.len()))?;
        CACHE.with_borrow_mut(|cache| cache.add(source, source_kind, &compiled));
        Ok(compiled)
    }

    /// Returns the length of the source after its header.
    pub fn body_len(&self) -> usize {
        self.borrow_owner().text.len()
    }
}

impl Cache {
    fn add(&mut self, source: &str, source_kind: SourceKind, compiled: &Rc<Compiled>) {
        if source.len() > CACHED_BYTES / 4 {
            return;
        }
        if self.bytes + source.len() > CACHED_BYTES {
            *self = Self::default();
        }
        self.bytes += source.len();
        self.templates.entry(source_kind).or_default().insert(source.into(), compiled.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_compiled_once_for_each_kind_until_it_is_evicted() {
        let compiled = |source: &str, source_kind| Compiled::of(source, source_kind).unwrap();
        let first = compiled("a", SourceKind::Value);
        assert!(Rc::ptr_eq(&first, &compiled("a", SourceKind::Value)));
        assert!(!Rc::ptr_eq(&first, &compiled("a", SourceKind::Condition)));
        for letter in ["b", "c", "d", "e"] {
            compiled(&letter.repeat(CACHED_BYTES / 4), SourceKind::File);
        }
        assert!(!Rc::ptr_eq(&first, &compiled("a", SourceKind::Value)));
    }
}

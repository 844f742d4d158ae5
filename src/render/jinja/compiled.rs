//! Templates that are ready to run. A playbook has few, and each runs for every host.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use self_cell::self_cell;

use super::lower::{self, Program};
use super::scan::{Dialect, Scanned};
use super::{JinjaError, header};

/// Of sources. Compiled, they take some tens of times as much.
const KEPT_BYTES: usize = 1 << 20;

self_cell!(
    pub struct Compiled {
        owner: Scanned,
        #[not_covariant]
        dependent: Program,
    }
);

#[derive(Default)]
struct Kept {
    templates: HashMap<Dialect, HashMap<Box<str>, Rc<Compiled>>>,
    bytes: usize,
}

thread_local! {
    static KEPT: RefCell<Kept> = RefCell::default();
}

impl Compiled {
    pub fn of(source: &str, dialect: Dialect) -> Result<Rc<Self>, JinjaError> {
        let known = KEPT.with_borrow(|kept| kept.templates.get(&dialect)?.get(source).cloned());
        if let Some(known) = known {
            return Ok(known);
        }
        let (syntax, body) = header::split(source, dialect)?;
        let compiled = Scanned::new(body, dialect, syntax)
            .and_then(|scanned| Self::try_new(scanned, lower::lower))
            .map(Rc::new)
            .map_err(|error| error.shifted(source.len() - body.len()))?;
        KEPT.with_borrow_mut(|kept| kept.add(source, dialect, &compiled));
        Ok(compiled)
    }

    /// The bytes of source after the header.
    pub fn body_len(&self) -> usize {
        self.borrow_owner().text.len()
    }
}

impl Kept {
    fn add(&mut self, source: &str, dialect: Dialect, compiled: &Rc<Compiled>) {
        if source.len() > KEPT_BYTES / 4 {
            return;
        }
        if self.bytes + source.len() > KEPT_BYTES {
            *self = Self::default();
        }
        self.bytes += source.len();
        self.templates.entry(dialect).or_default().insert(source.into(), compiled.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_compiled_once_for_each_dialect_until_others_take_its_room() {
        let compiled = |source: &str, dialect| Compiled::of(source, dialect).unwrap();
        let first = compiled("a", Dialect::Value);
        assert!(Rc::ptr_eq(&first, &compiled("a", Dialect::Value)));
        assert!(!Rc::ptr_eq(&first, &compiled("a", Dialect::Condition)));
        for letter in ["b", "c", "d", "e"] {
            compiled(&letter.repeat(KEPT_BYTES / 4), Dialect::File);
        }
        assert!(!Rc::ptr_eq(&first, &compiled("a", Dialect::Value)));
    }
}

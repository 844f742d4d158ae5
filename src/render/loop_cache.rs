//! Keeps the large variables that the items of one loop read.
//!
//! Reading a variable renders, searches and converts all of it. A loop over a map's keys would do
//! that once for each key, and so take the square of the map's size.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value as Jinja;
use serde_json::Value;

use super::context::{Context, Key};
use super::jinja::{note_read, to_jinja, weight};
use super::precedence::Written;
use super::secrecy::Decoys;
use super::{RenderError, Renderer, Scope, is_literal};
use crate::source::Span;

/// A smaller value is read again in less time than it takes to keep it.
const SMALLEST_BYTES: usize = 2048;
/// A loop over hosts reads each host's value only once.
const MAX_ENTRIES: usize = 64;

/// It belongs to the renderers that share one record of reads, which has the secrets of each entry.
#[derive(Default)]
pub(super) struct LoopCache {
    entries: HashMap<Key, Entry>,
    /// How often a render has read something that the next item may see another value of.
    item_reads: usize,
    /// The decoys for this number of secrets.
    decoys: Option<(usize, Arc<Decoys>)>,
}

struct Entry {
    origin: Origin,
    value: Jinja,
    with_decoys: Option<Jinja>,
    weight: usize,
    is_secret: bool,
    /// How many settings the definition reads, and the last of them.
    settings: (usize, Option<Span>),
}

enum Origin {
    Bound(Arc<Value>),
    Written {
        span: Span,
        scope: Arc<Scope>,
        /// A definition with Jinja is valid only for these local names and this state of the host.
        state: Option<(Vec<String>, u64)>,
    },
}

impl Renderer {
    /// Returns a renderer whose clones keep the large values that they read.
    pub fn for_a_loop(&self) -> Self {
        Self { loop_cache: Some(Arc::new(Mutex::default())), ..self.clone() }
    }

    /// A task on the controller may have changed a file that a definition looks up.
    pub fn empty_loop_cache(&self) {
        self.loop_cache().into_iter().for_each(|mut cache| cache.entries.clear());
    }

    fn loop_cache(&self) -> Option<MutexGuard<'_, LoopCache>> {
        Some(self.loop_cache.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn note_item_read(&self) {
        self.loop_cache().into_iter().for_each(|mut cache| cache.item_reads += 1);
    }

    pub(super) fn decoys(&self) -> Option<Arc<Decoys>> {
        let count = self.reads().secrets.len();
        let new = || Decoys::of(self.reads().secrets.iter().cloned().collect()).map(Arc::new);
        let Some(mut cache) = self.loop_cache() else { return new() };
        if cache.decoys.as_ref().is_none_or(|(known, _)| *known != count) {
            cache.decoys = Some((count, new()?));
            cache.entries.values_mut().for_each(|entry| entry.with_decoys = None);
        }
        cache.decoys.as_ref().map(|(_, decoys)| Arc::clone(decoys))
    }

    /// Returns what `swap` makes of a value that was just read under this key.
    pub(super) fn with_decoys(
        &self,
        key: &Key,
        swap: impl FnOnce() -> Option<Jinja>,
    ) -> Option<Jinja> {
        let known = self.loop_cache().and_then(|it| it.entries.get(key)?.with_decoys.clone());
        let value = known.or_else(swap)?;
        if let Some(entry) = self.loop_cache().as_mut().and_then(|it| it.entries.get_mut(key)) {
            entry.with_decoys = Some(value.clone());
        }
        Some(value)
    }

    fn state(&self) -> (Vec<String>, u64) {
        let names = self.locals.iter().map(|(name, _)| name.clone());
        (names.collect(), self.variables.of(self.host).version)
    }
}

impl Context {
    /// `inspect` records the secrets of a value that a task has set.
    pub(super) fn bound_value(
        &self,
        name: &str,
        value: &Arc<Value>,
        inspect: impl FnOnce(),
    ) -> Result<Jinja, RenderError> {
        let fits = |origin: &Origin| matches!(origin, Origin::Bound(it) if Arc::ptr_eq(it, value));
        let (converted, weight) = match self.cached(name, fits) {
            Some(known) => known,
            None => {
                let read = || {
                    inspect();
                    Ok(Arc::clone(value))
                };
                self.read_and_keep(name, read, || Origin::Bound(Arc::clone(value)))?
            }
        };
        note_read(weight)?;
        Ok(converted)
    }

    /// `render` also records the value's secrets.
    pub(super) fn written_value(
        &self,
        name: &str,
        Written { node, scope, .. }: &Written,
        render: impl FnOnce() -> Result<Value, RenderError>,
    ) -> Result<Jinja, RenderError> {
        let fits = |origin: &Origin| match origin {
            Origin::Written { span, scope: own, state } => {
                *span == node.span
                    && Arc::ptr_eq(own, scope)
                    && state.as_ref().is_none_or(|state| *state == self.renderer.state())
            }
            Origin::Bound(_) => false,
        };
        if let Some((value, weight)) = self.cached(name, fits) {
            note_read(weight)?;
            return Ok(value);
        }
        let origin = || Origin::Written {
            span: node.span.clone(),
            scope: Arc::clone(scope),
            state: (!is_literal(node)).then(|| self.renderer.state()),
        };
        Ok(self.read_and_keep(name, || render().map(Arc::new), origin)?.0)
    }

    /// Returns a kept value with its weight, and records the read as the first one was recorded.
    fn cached(&self, name: &str, fits: impl Fn(&Origin) -> bool) -> Option<(Jinja, usize)> {
        let cache = self.renderer.loop_cache()?;
        let entry = cache.entries.get(&self.key(name)).filter(|entry| fits(&entry.origin))?;
        let mut reads = self.renderer.reads();
        reads.secret |= entry.is_secret;
        if entry.settings.0 > 0 {
            reads.settings = (reads.settings.0 + entry.settings.0, entry.settings.1.clone());
        }
        Some((entry.value.clone(), entry.weight))
    }

    fn read_and_keep(
        &self,
        name: &str,
        read: impl FnOnce() -> Result<Arc<Value>, RenderError>,
        origin: impl FnOnce() -> Origin,
    ) -> Result<(Jinja, usize), RenderError> {
        let renderer = &self.renderer;
        let Some(item_reads) = renderer.loop_cache().map(|cache| cache.item_reads) else {
            return read().map(|value| (to_jinja(&value), weight(&value)));
        };
        let (settings, others) = {
            let mut reads = renderer.reads();
            (reads.settings.0, std::mem::take(&mut reads.other_hosts))
        };
        let (value, is_secret) = renderer.watching_for_secrets(read);
        let (settings, may_change) = {
            let mut reads = renderer.reads();
            let may_change = reads.other_hosts > reads.awaited_hosts;
            reads.depend_on(others);
            ((reads.settings.0 - settings, reads.settings.1.clone()), may_change)
        };
        let value = value?;
        let (value, weight) = (to_jinja(&value), weight(&value));
        let key = self.key(name);
        if let Some(mut cache) = renderer.loop_cache() {
            cache.entries.remove(&key);
            if weight >= SMALLEST_BYTES
                && !may_change
                && cache.item_reads == item_reads
                && cache.entries.len() < MAX_ENTRIES
            {
                let (origin, value) = (origin(), value.clone());
                let entry = Entry { origin, value, with_decoys: None, weight, is_secret, settings };
                cache.entries.insert(key, entry);
            }
        }
        Ok((value, weight))
    }
}

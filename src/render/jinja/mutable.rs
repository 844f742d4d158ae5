//! Lists and maps that a template changes in place, with `append`, `update` and the like.
//!
//! Only a template that names such a method has them. Each has at most one parent, and is copied when
//! it is put into a second. So they form trees, whose size and depth the usual limits can bound.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{ErrorKind, State, Value};

use super::error::{Result, invalid};
use super::meter::{self, ITEM_BYTES};
use super::{runtime, shape, value};

pub const METHODS: [&str; 10] = [
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "remove",
    "reverse",
    "setdefault",
    "sort",
    "update",
];

#[derive(Debug, Clone)]
enum Items {
    List(Vec<Value>),
    Map(IndexMap<Value, Value>),
}

#[derive(Debug)]
pub struct Mutable {
    items: Mutex<Items>,
    /// How many containers are around it.
    depth: AtomicUsize,
}

/// The template's own copies of the variables that it has read.
#[derive(Default)]
struct Copies(HashMap<String, Value>);

/// Returns the same copy each time that a variable is named, so that a change to it lasts.
pub fn variable(state: &mut State, value: &Value, name: &str) -> Result<Value> {
    if let Some(copy) = state.get_or_insert_extension(Copies::default()).0.get(name) {
        return Ok(copy.clone());
    }
    let copy = thaw(value)?;
    if copy.downcast_object_ref::<Mutable>().is_some() {
        state.get_or_insert_extension(Copies::default()).0.insert(name.into(), copy.clone());
    }
    Ok(copy)
}

/// Makes a list or a map changeable. Any other value is returned as it is.
pub fn thaw(value: &Value) -> Result<Value> {
    if value.downcast_object_ref::<Mutable>().is_some() {
        Ok(value.clone())
    } else {
        adopt(value, 0)
    }
}

fn adopt(value: &Value, depth: usize) -> Result<Value> {
    value::check_nesting(depth)?;
    let mutable = value.downcast_object_ref::<Mutable>();
    if let Some(root) = mutable.filter(|it| it.depth.load(Relaxed) == 0) {
        return root.move_to(depth).map(|()| value.clone());
    }
    let items = if value::is_list(value) && !value.is_tuple() {
        let items = value::items(value)?;
        meter::build(items.len() * ITEM_BYTES)?;
        Items::List(items.iter().map(|item| adopt(item, depth + 1)).collect::<Result<_>>()?)
    } else if mutable.is_some() || value.downcast_object_ref::<IndexMap<Value, Value>>().is_some() {
        let pairs = value::pairs(value)?;
        meter::build(pairs.len() * 2 * ITEM_BYTES)?;
        let pairs = pairs.into_iter().map(|(key, item)| Ok((key, adopt(&item, depth + 1)?)));
        Items::Map(pairs.collect::<Result<_>>()?)
    } else if value.is_tuple() && depth > 0 {
        // A tuple would hide the containers in it from the count of parents.
        return adopt(&value::items(value)?.into(), depth);
    } else {
        return Ok(value.clone());
    };
    Ok(Value::from_object(Mutable { items: Mutex::new(items), depth: depth.into() }))
}

impl Mutable {
    fn items(&self) -> MutexGuard<'_, Items> {
        self.items.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn children(&self) -> Vec<Value> {
        match &*self.items() {
            Items::List(items) => items.clone(),
            Items::Map(map) => map.values().cloned().collect(),
        }
    }

    fn move_to(&self, depth: usize) -> Result<()> {
        value::check_nesting(depth)?;
        self.depth.store(depth, Relaxed);
        let children = self.children();
        let mut inner = children.iter().filter_map(Value::downcast_object_ref::<Self>);
        inner.try_for_each(|child| child.move_to(depth + 1))
    }

    fn is_within(&self, value: &Value) -> bool {
        let children = match value.downcast_object_ref::<Self>() {
            Some(other) if std::ptr::eq(self, other) => return true,
            Some(other) => other.children(),
            None => match value.downcast_object_ref::<IndexMap<Value, Value>>() {
                Some(map) => map.values().cloned().collect(),
                None if value::is_list(value) => value::items(value).unwrap_or_default(),
                None => Vec::new(),
            },
        };
        children.iter().any(|child| self.is_within(child))
    }

    /// Returns a value in the form in which this container can hold it.
    fn child(&self, value: &Value) -> Result<Value> {
        shape::check_stored(value)?;
        if self.is_within(value) {
            return Err(invalid("a list or a map cannot contain itself"));
        }
        meter::build(2 * ITEM_BYTES)?;
        adopt(value, self.depth.load(Relaxed) + 1)
    }

    /// Runs `change` with the lock released, because comparing an item may read this container.
    fn change_list(&self, change: impl FnOnce(&mut Vec<Value>) -> Result<Value>) -> Result<Value> {
        let mut items = self.children();
        meter::visit(items.len() * ITEM_BYTES)?;
        let result = change(&mut items)?;
        *self.items() = Items::List(items);
        Ok(result)
    }

    fn extend(&self, more: &[Value]) -> Result<Value> {
        let more = more.iter().map(|item| self.child(item)).collect::<Result<Vec<_>>>()?;
        if let Items::List(items) = &mut *self.items() {
            value::check_count(items.len() + more.len())?;
            items.extend(more);
        }
        Ok(().into())
    }

    fn list_method(
        self: &Arc<Self>,
        state: &mut State,
        name: &str,
        args: &[Value],
    ) -> Result<Value> {
        let absent = || invalid(format!("`{name}` did not find the item"));
        let position = |index: &Value, length: usize| -> Result<i64> {
            let index = i64::try_from(index.clone())?;
            Ok(if index < 0 { index + length as i64 } else { index })
        };
        match (name, args) {
            ("append", [_]) => self.extend(args),
            ("extend", [more]) => self.extend(&value::items(more)?),
            ("insert", [index, item]) => self.change_list(|items| {
                let at = position(index, items.len())?.clamp(0, items.len() as i64);
                items.insert(at as usize, self.child(item)?);
                Ok(().into())
            }),
            ("pop", [] | [_]) => self.change_list(|items| {
                let at = position(args.first().unwrap_or(&Value::from(-1)), items.len())?;
                let at = usize::try_from(at).ok().filter(|at| *at < items.len());
                Ok(items.remove(at.ok_or_else(absent)?))
            }),
            ("remove", [item]) => self.change_list(|items| {
                items.remove(items.iter().position(|it| it == item).ok_or_else(absent)?);
                Ok(().into())
            }),
            ("clear" | "reverse", []) => self.change_list(|items| {
                if name == "clear" {
                    items.clear()
                } else {
                    items.reverse()
                }
                Ok(().into())
            }),
            ("sort", [] | [_]) => self.change_list(|items| {
                let mut options = args.first().map_or(Ok(Vec::new()), value::pairs)?;
                options.push(("case_sensitive".into(), true.into()));
                let options = options.into_iter().map(|(name, it)| (name.to_string(), it));
                let options = minijinja::value::Kwargs::from_iter(options).into();
                *items =
                    value::items(&state.apply_filter("sort", &[items.clone().into(), options])?)?;
                Ok(().into())
            }),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }

    fn put(&self, key: &Value, item: &Value) -> Result<Value> {
        if key.as_object().is_some() {
            return Err(invalid("a key must be text or a number"));
        }
        let item = self.child(item)?;
        if let Items::Map(map) = &mut *self.items() {
            map.insert(key.clone(), item.clone());
        }
        Ok(item)
    }

    fn map_method(self: &Arc<Self>, name: &str, args: &[Value]) -> Result<Value> {
        match (name, args) {
            ("update", _) => {
                for more in args {
                    for (key, item) in runtime::pairs_in(more)? {
                        self.put(&key, &item)?;
                    }
                }
                Ok(().into())
            }
            ("setdefault", [key] | [key, _]) => match self.get_value(key) {
                Some(present) => Ok(present),
                None => self.put(key, args.get(1).unwrap_or(&().into())),
            },
            ("pop", [key] | [key, _]) => {
                let removed = match &mut *self.items() {
                    Items::Map(map) if key.as_object().is_none() => map.shift_remove(key),
                    _ => None,
                };
                removed
                    .or(args.get(1).cloned())
                    .ok_or_else(|| invalid("`pop` did not find the key"))
            }
            ("clear", []) => {
                *self.items() = Items::Map(IndexMap::new());
                Ok(().into())
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}

impl Object for Mutable {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match *self.items() {
            Items::List(_) => ObjectRepr::Seq,
            Items::Map(_) => ObjectRepr::Map,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // Hashing a container would read it, and it may be this one.
        let key = Some(key).filter(|key| key.as_object().is_none())?;
        match &*self.items() {
            Items::List(items) => items.get(key.as_usize()?).cloned(),
            Items::Map(map) => map.get(key).cloned(),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(match &*self.items() {
            Items::List(items) => items.clone(),
            Items::Map(map) => map.keys().cloned().collect(),
        })
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(match &*self.items() {
            Items::List(items) => items.len(),
            Items::Map(map) => map.len(),
        })
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        name: &str,
        args: &[Value],
    ) -> Result<Value> {
        match self.repr() {
            ObjectRepr::Map => self.map_method(name, args),
            _ => self.list_method(state, name, args),
        }
    }
}

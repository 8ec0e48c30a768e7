//! Building arrays and maps, and the limits on doing so.

use std::ops::ControlFlow;

use clinker_plan::{Builtin, Cell, Map, Name, Value};

use super::operators::truth;
use super::type_name;
use crate::fault::{Fault, Outcome};
use crate::text::excerpt;

/// How deep a literal or a comprehension may nest.
const MAX_LITERAL_DEPTH: usize = 64;
/// How deep `set` and the closure methods may nest. Values are printed and dropped by recursion.
const MAX_DEPTH: usize = 1024;
/// What the literals and comprehensions may build for one input record.
pub const MAX_BUILT_BYTES: usize = 10 << 20;
/// What an element counts for, besides its text.
pub const ELEMENT_BYTES: usize = size_of::<Value>();

pub fn is_empty(cell: Cell<'_>) -> bool {
    match cell {
        Cell::Null => true,
        Cell::String(text) => text.is_empty(),
        Cell::Bytes(bytes) => bytes.is_empty(),
        Cell::Array(items) => items.is_empty(),
        _ => false,
    }
}

pub fn remove(items: &[Value], index: i64) -> Vec<Value> {
    (0..).zip(items).filter(|&(at, _)| at != index).map(|(_, item)| item.clone()).collect()
}

/// A call of a closure method, as far as it has come.
pub struct Fold {
    method: Builtin,
    items: Vec<Value>,
}

impl Fold {
    pub fn new(method: Builtin) -> Self {
        Self { method, items: Vec::new() }
    }

    /// Takes the closure's `result` for the next `element`. A break means that no more are needed.
    pub fn step(&mut self, element: &Value, result: Value) -> Outcome<ControlFlow<()>> {
        match (self.method, result) {
            (Builtin::FlatMap, Value::Null) => {}
            (Builtin::FlatMap, Value::Array(items)) => self.items.extend_from_slice(&items),
            (Builtin::FlatMap | Builtin::Map, result) => {
                check_depth(&result, 1)?;
                self.items.push(result);
            }
            (Builtin::All, Value::Bool(true)) => {}
            (Builtin::All, _) => {
                self.items.push(element.clone());
                return Ok(ControlFlow::Break(()));
            }
            (method, Value::Bool(true)) => {
                self.items.push(element.clone());
                if method != Builtin::Filter {
                    return Ok(ControlFlow::Break(()));
                }
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    pub fn finish(mut self) -> Value {
        match self.method {
            Builtin::FindItem => self.items.pop().unwrap_or_default(),
            Builtin::Any => Value::Bool(!self.items.is_empty()),
            Builtin::All => Value::Bool(self.items.is_empty()),
            _ => self.items.into(),
        }
    }
}

pub fn comprehension_source(source: Cell<'_>) -> Outcome<&[Value]> {
    match source {
        Cell::Array(items) => Ok(items),
        _ => Err(Fault::new(format!("a comprehension needs an array, but got {}", type_name(source)))),
    }
}

pub fn comprehension_test(test: Cell<'_>) -> Outcome<bool> {
    truth(test).ok_or_else(|| {
        Fault::new(format!("the `if` of a comprehension must be true or false, but got {}", type_name(test)))
    })
}

pub fn computed_key(key: Cell<'_>) -> Outcome<Name> {
    let Cell::String(key) = key else {
        return Err(Fault::new(format!("a map key must be a string, but got {}", type_name(key))));
    };
    match key.strip_prefix('\\') {
        Some(rest) if !(rest.starts_with(['@', '\\']) || rest == "#text") => Err(Fault::new(format!(
            "the map key `{}` has a bad escape: a leading backslash must come before `@`, `\\` or `#text`",
            excerpt(key)
        ))),
        _ => Ok(key.into()),
    }
}

/// Adds an entry of a map literal. Two keys clash if a writer would give them one name.
pub fn add_entry(map: &mut Map, key: Name, value: Value) -> Outcome<()> {
    let has_twin = match key.strip_prefix('\\') {
        Some(rest) => !rest.starts_with('\\') && map.contains_key(rest),
        None => key.starts_with(['@', '#']) && map.contains_key(&*format!("\\{key}")),
    };
    if has_twin || map.insert(key.clone(), value).is_some() {
        return Err(Fault::new(format!("the map has the key `{}` twice", excerpt(&key))));
    }
    Ok(())
}

/// What it costs to put `item` in a literal or a comprehension. The contents of a `fresh` item, one that is
/// itself such an expression, have been paid for already.
pub fn item_cost(item: &Value, fresh: bool) -> Outcome<usize> {
    let mut bytes = 0;
    measure(item, MAX_LITERAL_DEPTH - 1, &mut bytes)?;
    Ok(if fresh { ELEMENT_BYTES } else { bytes })
}

/// Shared parts count each time, as they will when written. The walk ends at the limit.
fn measure(value: &Value, depth_left: usize, bytes: &mut usize) -> Outcome<()> {
    *bytes += ELEMENT_BYTES + value.as_str().map_or(0, str::len);
    check_built(*bytes)?;
    match value {
        Value::Array(_) | Value::Map(_) if depth_left == 0 => Err(too_deep(MAX_LITERAL_DEPTH)),
        Value::Array(items) => items.iter().try_for_each(|item| measure(item, depth_left - 1, bytes)),
        Value::Map(map) => map.iter().try_for_each(|(key, item)| {
            *bytes += key.len();
            measure(item, depth_left - 1, bytes)
        }),
        _ => Ok(()),
    }
}

/// Fails a record whose arrays and maps have grown past the limit.
pub fn check_built(bytes: usize) -> Outcome<()> {
    if bytes > MAX_BUILT_BYTES {
        return Err(Fault::new("the arrays and maps built for this record exceed the limit of 10 MiB"));
    }
    Ok(())
}

/// Checks that `value` may go inside `depth` containers.
pub(super) fn check_depth(value: &Value, depth: usize) -> Outcome<()> {
    match value {
        _ if depth > MAX_DEPTH => Err(too_deep(MAX_DEPTH)),
        Value::Array(items) => items.iter().try_for_each(|item| check_depth(item, depth + 1)),
        Value::Map(map) => map.values().try_for_each(|item| check_depth(item, depth + 1)),
        _ => Ok(()),
    }
}

fn too_deep(limit: usize) -> Box<Fault> {
    Fault::new(format!("arrays and maps would be nested more than {limit} deep"))
}

//! `set` and `unset`, which change a copy of a map at a path such as `lines[0].sku`.

use std::sync::Arc;

use clinker_plan::{Map, Value};

use super::container::check_depth;
use crate::fault::Outcome;

#[derive(Clone, Copy)]
enum Part<'a> {
    Key(&'a str),
    Index(usize),
}

/// `None` if `path` is malformed.
fn parse(path: &str) -> Option<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    for segment in path.split('.') {
        let mut pieces = segment.split('[');
        parts.extend(pieces.next().map(Part::Key));
        for piece in pieces {
            let digits = piece.strip_suffix(']')?;
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            parts.push(Part::Index(digits.parse().unwrap_or(usize::MAX)));
        }
    }
    Some(parts)
}

/// `None` if the path is malformed or blocked.
pub fn set(map: &Map, path: &str, value: Value) -> Outcome<Option<Value>> {
    let Some(parts) = parse(path) else { return Ok(None) };
    check_depth(&value, parts.len())?;
    let mut root = Value::from(map.clone());
    let place = parts.iter().try_fold(&mut root, |at, &part| match (at, part) {
        (Value::Map(map), Part::Key(key)) => {
            Some(Arc::make_mut(map).entry(key.into()).or_insert_with(|| Map::default().into()))
        }
        (at, part) => descend(at, part),
    });
    Ok(place.map(|place| *place = value).map(|()| root))
}

pub fn unset(map: &Map, path: &str) -> Value {
    let mut root = Value::from(map.clone());
    if let Some((&last, parents)) = parse(path).as_deref().and_then(<[Part<'_>]>::split_last) {
        match (parents.iter().try_fold(&mut root, |at, &part| descend(at, part)), last) {
            (Some(Value::Map(map)), Part::Key(key)) => drop(Arc::make_mut(map).shift_remove(key)),
            (Some(Value::Array(items)), Part::Index(index)) if index < items.len() => {
                Arc::make_mut(items).remove(index);
            }
            _ => {}
        }
    }
    root
}

fn descend<'v>(from: &'v mut Value, part: Part<'_>) -> Option<&'v mut Value> {
    match (from, part) {
        (Value::Map(map), Part::Key(key)) => Arc::make_mut(map).get_mut(key),
        (Value::Array(items), Part::Index(index)) => Arc::make_mut(items).get_mut(index),
        _ => None,
    }
}

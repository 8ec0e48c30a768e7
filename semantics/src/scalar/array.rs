//! The methods that compute on the elements of an array, and those that read a map's entries.

use std::cmp::Ordering;

use clinker_plan::{Cell, Map, Name, SORT_ORDERS, Value};
use foldhash::HashSet;

use super::arguments::{NoValue, Partial};
use super::container::check_depth;
use crate::fault::{Fault, Outcome};
use crate::literal::none_of;
use crate::order::{compare, write_key};
use crate::sum::ExactSum;
use crate::text::excerpt;

/// The total of the numbers among `items`.
pub fn sum(items: &[Value]) -> Outcome<Cell<'static>> {
    let mut total = ExactSum::default();
    items.iter().for_each(|item| total.add(item.into()));
    Ok(match total.total(true)? {
        Value::Int(sum) => Cell::Int(sum),
        Value::Float(sum) => Cell::Float(sum),
        Value::Decimal(sum) => Cell::Decimal(sum),
        _ => Cell::Null,
    })
}

/// The element that compares with each other one as `wanted` says, or the first of several. Nulls are skipped.
pub fn extreme(items: &[Value], wanted: Ordering) -> Cell<'_> {
    let present = items.iter().filter(|item| !item.is_null()).map(Cell::from);
    present.reduce(|best, item| if compare(item, best) == wanted { item } else { best }).unwrap_or(Cell::Null)
}

/// Stable in either direction, with nulls last.
pub fn sort(items: &[Value], order: Option<&str>) -> Partial<Vec<Value>> {
    let is_descending = match order {
        None | Some("asc") => false,
        Some("desc") => true,
        Some(other) => {
            let cause = format!("the order `{}` is {}", excerpt(other), none_of(&SORT_ORDERS));
            return Err(NoValue::Fault(Fault::new(cause)));
        }
    };
    let mut sorted = items.to_vec();
    sorted.sort_by(|a, b| {
        let ascending = || compare(a.into(), b.into());
        a.is_null()
            .cmp(&b.is_null())
            .then_with(|| if is_descending { ascending().reverse() } else { ascending() })
    });
    Ok(sorted)
}

/// The first of the elements that have one key.
pub fn unique(items: &[Value]) -> Vec<Value> {
    let (mut keys, mut ends) = (Vec::new(), vec![0]);
    for item in items {
        write_key(item.into(), &mut keys);
        ends.push(keys.len());
    }
    let mut seen = HashSet::with_capacity_and_hasher(items.len(), Default::default());
    let firsts = items.iter().zip(ends.windows(2)).filter(|(_, key)| seen.insert(&keys[key[0]..key[1]]));
    firsts.map(|(item, _)| item.clone()).collect()
}

/// A negative `start` counts from the end. With no `length` the slice takes all that follows.
pub fn slice(items: &[Value], start: i64, length: Option<i64>) -> &[Value] {
    let within = |count: i64| count.clamp(0, items.len() as i64) as usize;
    let rest = &items[within(if start < 0 { start + items.len() as i64 } else { start })..];
    &rest[..length.map_or(rest.len(), within).min(rest.len())]
}

pub fn flatten(items: &[Value]) -> Vec<Value> {
    let mut flat = Vec::with_capacity(items.len());
    for item in items {
        match item {
            Value::Array(inner) => flat.extend_from_slice(inner),
            other => flat.push(other.clone()),
        }
    }
    flat
}

/// A map `{key, value}` for each entry.
pub fn entries(map: &Map) -> Outcome<Vec<Value>> {
    let names: [Name; 2] = ["key".into(), "value".into()];
    let entry = |(key, value): (&Name, &Value)| {
        check_depth(value, 2)?;
        Ok(Map::from_iter(names.clone().into_iter().zip([Value::String(key.clone()), value.clone()])).into())
    };
    map.iter().map(entry).collect()
}

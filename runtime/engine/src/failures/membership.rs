//! The correlation groups that a row is in, as numbers in its hidden column.

use std::collections::BTreeSet;

use clinker_plan::{Cell, NodeId, Value};

const POSITION_BITS: u32 = 40;

/// The number of the group at `position` among those that `node` starts.
pub fn group_number(node: NodeId, position: u64) -> u64 {
    u64::from(node.0) << POSITION_BITS | position
}

pub fn node_of_group(group: u64) -> NodeId {
    NodeId((group >> POSITION_BITS) as u32)
}

/// The numbers in a cell of [`hidden::GROUPS`](clinker_plan::hidden::GROUPS).
pub fn groups_in(cell: Cell<'_>) -> impl Iterator<Item = u64> {
    let several = if let Cell::Array(items) = cell { &items[..] } else { &[] };
    let number = |cell| if let Cell::Int(number) = cell { Some(number as u64) } else { None };
    several.iter().map(Cell::from).chain([cell]).filter_map(number)
}

pub fn groups_value(groups: BTreeSet<u64>) -> Value {
    let mut numbers: Vec<Value> = groups.into_iter().map(|number| Value::Int(number as i64)).collect();
    if numbers.len() > 1 { numbers.into() } else { numbers.pop().unwrap_or_default() }
}

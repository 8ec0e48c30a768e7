//! Values of any types. Arrays and maps may stay as columns of their parts, until something asks for a whole one.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use clinker_plan::{Map, Name, Value};

use super::{Column, take};

/// In place of a row, where [`Column::take_or_null`] is to give a null.
pub const NO_ROW: u32 = u32::MAX;

/// A value of any type for each row. It dereferences to the whole values, which are put together once if need be.
#[derive(Clone, Debug)]
pub struct MixedValues(Form);

#[derive(Clone, Debug)]
enum Form {
    Whole(Vec<Value>),
    /// Rows of `nested`, or [`NO_ROW`]. Taking rows touches only that list.
    Picked {
        nested: Arc<Nested>,
        rows: Vec<u32>,
        whole: Box<OnceLock<Vec<Value>>>,
    },
}

#[derive(Debug)]
struct Nested {
    parts: Parts,
    whole: OnceLock<Vec<Value>>,
}

/// Some arrays, or some maps, as columns.
#[derive(Debug)]
pub enum Parts {
    /// Each array is a range of the rows of `elements`.
    Arrays { ranges: Vec<Range<u32>>, elements: Column },
    /// A column for each key, which is null where a map lacks that key. An *order* lists the members that a map has,
    /// and each map has an entry in `order_of`.
    Maps { members: Vec<(Name, Column)>, orders: Vec<Vec<usize>>, order_of: Vec<u32> },
}

impl MixedValues {
    /// The arrays or maps of `parts` at `rows`, where [`NO_ROW`] gives a null.
    pub fn nested(parts: Parts, rows: Vec<u32>) -> Self {
        Self::picked(Arc::new(Nested { parts, whole: OnceLock::new() }), rows)
    }

    fn picked(nested: Arc<Nested>, rows: Vec<u32>) -> Self {
        Self(Form::Picked { nested, rows, whole: Box::default() })
    }

    /// What [`nested`](Self::nested) would be given to make these values, if they are held as columns.
    pub fn parts(&self) -> Option<(&Parts, &[u32])> {
        match &self.0 {
            Form::Whole(_) => None,
            Form::Picked { nested, rows, .. } => Some((&nested.parts, rows)),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Whole(values) => values.len(),
            Form::Picked { rows, .. } => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        match &self.0 {
            Form::Whole(values) => values[row].is_null(),
            Form::Picked { rows, .. } => rows[row] == NO_ROW,
        }
    }

    #[inline]
    pub fn value(&self, row: usize) -> &Value {
        match &self.0 {
            Form::Whole(values) => &values[row],
            Form::Picked { nested, rows, .. } => nested.value(rows[row]),
        }
    }

    pub fn take(&self, picks: &[u32]) -> Self {
        match &self.0 {
            Form::Whole(values) => take(values, picks).into(),
            Form::Picked { nested, rows, .. } => Self::picked(nested.clone(), take(rows, picks)),
        }
    }

    /// Like [`take`](Self::take), where [`NO_ROW`] gives a null.
    pub(super) fn take_or_null(&self, picks: &[u32]) -> Self {
        let picks = picks.iter().map(|&pick| (pick != NO_ROW).then_some(pick as usize));
        match &self.0 {
            Form::Whole(values) => {
                picks.map(|pick| pick.map_or(Value::Null, |at| values[at].clone())).collect()
            }
            Form::Picked { nested, rows, .. } => {
                Self::picked(nested.clone(), picks.map(|pick| pick.map_or(NO_ROW, |at| rows[at])).collect())
            }
        }
    }
}

impl Nested {
    fn value(&self, row: u32) -> &Value {
        if row == NO_ROW {
            &Value::Null
        } else {
            &self.whole.get_or_init(|| self.parts.values())[row as usize]
        }
    }
}

impl Parts {
    fn values(&self) -> Vec<Value> {
        match self {
            Self::Arrays { ranges, elements } => {
                let array =
                    |range: Range<u32>| Vec::from_iter(range.map(|row| elements.value(row as usize))).into();
                ranges.iter().cloned().map(array).collect()
            }
            Self::Maps { members, orders, order_of } => {
                // Copying a hash table is quicker than filling one.
                let blank = |order: &Vec<usize>| {
                    order.iter().map(|&at| (members[at].0.clone(), Value::Null)).collect()
                };
                let blanks: Vec<Map> = orders.iter().map(blank).collect();
                let map = |(row, &order): (usize, &u32)| {
                    let mut map = blanks[order as usize].clone();
                    for (value, &at) in map.values_mut().zip(&orders[order as usize]) {
                        *value = members[at].1.value(row);
                    }
                    map.into()
                };
                order_of.iter().enumerate().map(map).collect()
            }
        }
    }
}

impl Deref for MixedValues {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        match &self.0 {
            Form::Whole(values) => values,
            Form::Picked { nested, rows, whole } => {
                whole.get_or_init(|| rows.iter().map(|&row| nested.value(row).clone()).collect())
            }
        }
    }
}

impl From<Vec<Value>> for MixedValues {
    fn from(values: Vec<Value>) -> Self {
        Self(Form::Whole(values))
    }
}

impl FromIterator<Value> for MixedValues {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

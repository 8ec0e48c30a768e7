//! Cuts a batch by what its rows would take as copies.
//!
//! Rows may share a text or an array, as those of a dictionary, a join or an expansion do. Such a batch is small until a
//! writer or a sorter gives each row its own.

use std::ops::Range;

use clinker_plan::Value;

use super::{Batch, Carried, Column, Data, NO_ROW, Parts};

/// What a value of fixed size counts for.
const VALUE_BYTES: usize = 8;

impl Batch {
    /// Consecutive rows of about `bytes` each, or `None` if all the rows together take less than twice that.
    pub fn slices(&self, bytes: usize) -> Option<Vec<Range<u32>>> {
        let (columns, fields) = match &self.carried {
            Carried::Columns(columns) => (&columns[..], &[][..]),
            Carried::Rows(rows) => (&[][..], &rows[..]),
        };
        let columns = || self.columns.iter().chain(columns.iter().map(|(_, column)| column));
        let carried = || {
            let field = |(name, value): &(clinker_plan::Name, Value)| name.len() + value_bytes(value);
            fields.iter().map(move |fields| fields.iter().map(field).sum::<usize>())
        };
        if self.len() < 2
            || columns().map(|column| total_bytes(column)).chain(carried()).sum::<usize>() < 2 * bytes
        {
            return None;
        }
        let mut sizes: Vec<usize> = carried().collect();
        sizes.resize(self.len(), 0);
        columns().for_each(|column| add_sizes(column, &mut sizes));
        let (mut slices, mut start, mut sum) = (Vec::new(), 0, 0);
        for (end, size) in (1..).zip(sizes) {
            sum += size;
            if sum >= bytes || end as usize == self.len() {
                slices.push(start..end);
                (start, sum) = (end, 0);
            }
        }
        Some(slices)
    }
}

fn total_bytes(column: &Column) -> usize {
    match &column.data {
        Data::Constant(value, len) => len * value_bytes(value),
        Data::String(texts) => texts.ranges.iter().map(|range| range.len as usize).sum(),
        Data::Mixed(_) => sizes(column).iter().sum(),
        _ => column.len() * VALUE_BYTES,
    }
}

fn sizes(column: &Column) -> Vec<usize> {
    let mut sizes = vec![0; column.len()];
    add_sizes(column, &mut sizes);
    sizes
}

/// Adds the size of each value of `column` to `sums`.
fn add_sizes(column: &Column, sums: &mut [usize]) {
    fn add(sums: &mut [usize], sizes: impl Iterator<Item = usize>) {
        sums.iter_mut().zip(sizes).for_each(|(sum, size)| *sum += size);
    }
    match &column.data {
        Data::Constant(value, _) => add(sums, std::iter::repeat(value_bytes(value))),
        Data::String(texts) => add(sums, texts.ranges.iter().map(|range| range.len as usize)),
        Data::Mixed(values) => match values.parts() {
            Some((parts, rows)) => {
                let sizes = nested_sizes(parts);
                add(sums, rows.iter().map(|&row| if row == NO_ROW { 1 } else { sizes[row as usize] }));
            }
            None => add(sums, values.iter().map(value_bytes)),
        },
        _ => add(sums, std::iter::repeat(VALUE_BYTES)),
    }
}

/// The size of each array or map.
fn nested_sizes(parts: &Parts) -> Vec<usize> {
    match parts {
        Parts::Arrays { ranges, elements } => {
            let sizes = sizes(elements);
            let array =
                |rows: &Range<u32>| sizes[rows.start as usize..rows.end as usize].iter().sum::<usize>();
            ranges.iter().map(|rows| rows.len() + array(rows)).collect()
        }
        Parts::Maps { members, order_of, .. } => {
            let mut sums = vec![members.iter().map(|(name, _)| name.len()).sum(); order_of.len()];
            members.iter().for_each(|(_, column)| add_sizes(column, &mut sums));
            sums
        }
    }
}

/// Roughly what a copy of `value` takes, once it is encoded.
pub fn value_bytes(value: &Value) -> usize {
    match value {
        Value::Null => 1,
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::Array(items) => items.len() + items.iter().map(value_bytes).sum::<usize>(),
        Value::Map(map) => map.iter().map(|(key, value)| key.len() + value_bytes(value)).sum(),
        _ => VALUE_BYTES,
    }
}

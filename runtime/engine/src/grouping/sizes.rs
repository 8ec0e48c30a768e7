//! Estimates of the memory that rows take while a node holds them as columns.

use clinker_columns::batch::{Batch, Carried, Column, Data};
use clinker_plan::{Cell, Value};

use super::weight;

/// What a cell may grow to on its way out, apart from its text: an entry of a collected map is the most.
const CELL_BYTES: usize = 64;

/// Roughly the memory of the values of a batch that shares no text.
pub fn batch_bytes(batch: &Batch) -> usize {
    let carried: usize = match &batch.carried {
        Carried::Columns(columns) => columns.iter().map(|(_, column)| column_bytes(column)).sum(),
        Carried::Rows(rows) => rows.iter().map(|fields| fields_bytes(fields)).sum(),
    };
    carried + batch.columns.iter().map(|column| column_bytes(column)).sum::<usize>()
}

/// Roughly the memory of a column that shares no text.
pub fn column_bytes(column: &Column) -> usize {
    let values = match &column.data {
        Data::Constant(..) => 0,
        Data::String(texts) | Data::Printed(_, texts) => {
            texts.ranges.iter().map(|range| size_of_val(range) + range.len as usize).sum()
        }
        Data::Mixed(values) => values.iter().map(|value| weight(value.into())).sum(),
        Data::Decimal(values) => values.bytes(),
        Data::Bool(values) => size_of_val(&values[..]),
        Data::Date(values) => size_of_val(&values[..]),
        Data::DateTime(values) => size_of_val(&values[..]),
        Data::Timestamp(values) => size_of_val(&values[..]),
        Data::Int(_) | Data::Float(_) | Data::Time(_) => column.len() * 8,
    };
    values + column.nulls.as_ref().map_or(0, Vec::len)
}

/// At least what any one row takes each time that a node repeats it.
pub fn widest_row(batch: &Batch) -> usize {
    let carried = match &batch.carried {
        Carried::Columns(columns) => columns.iter().map(|(_, column)| widest_cell(column)).sum(),
        Carried::Rows(rows) => rows.iter().map(|fields| fields_bytes(fields)).max().unwrap_or(0),
    };
    carried + batch.columns.iter().map(|column| widest_cell(column)).sum::<usize>()
}

/// At least what any one value takes each time that a node repeats it.
pub fn widest_cell(column: &Column) -> usize {
    match &column.data {
        Data::Constant(Value::Null, _) => 0,
        Data::Constant(value, _) => weight(value.into()),
        Data::String(texts) => {
            CELL_BYTES + texts.ranges.iter().map(|range| range.len).max().unwrap_or(0) as usize
        }
        Data::Mixed(values) => values.iter().map(|value| weight(value.into())).max().unwrap_or(0),
        _ => CELL_BYTES,
    }
}

fn fields_bytes<T>(fields: &[(T, Value)]) -> usize {
    fields.iter().map(|(_, value)| 16 + weight(Cell::from(value))).sum()
}

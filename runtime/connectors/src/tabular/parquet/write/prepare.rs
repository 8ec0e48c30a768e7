//! The first look at a column: what it holds, and how large each value is.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_formats::json_writer::compact;
use clinker_plan::{Cell, Value};

use super::types::ColumnStats;

/// Converts `column` to the form that a row group takes, and adds the size of each of its values to `sizes`.
///
/// In that form no column is `Printed`, and a [`Value::Numeral`] is JSON text to be written as it stands. Maps
/// and nested arrays become such text here, since their size is its length. True numerals become strings.
pub fn prepare(column: &mut Arc<Column>, sizes: &mut [i64]) -> ColumnStats {
    match &column.data {
        Data::Printed(..) => *column = Arc::new(column.converted().into_owned()),
        Data::Constant(value, len) => *column = Arc::new(Column::constant(flattened(value), *len)),
        Data::Mixed(values) => *column = Arc::new(Data::Mixed(values.iter().map(flattened).collect()).into()),
        _ => {}
    }
    let mut stats = ColumnStats::default();
    for_each_cell(
        column,
        0..sizes.len(),
        #[inline(always)]
        |row, cell| {
            stats.values.note(cell);
            sizes[row] += size(cell);
            if let Cell::Array(items) = cell {
                for item in items.iter().map(Cell::from) {
                    stats.items.note(item);
                    sizes[row] += 1 + size(item);
                }
            }
        },
    );
    stats
}

/// A scalar, an array of scalars, or JSON text.
fn flattened(value: &Value) -> Value {
    let is_nested = |value: &Value| matches!(value, Value::Array(_) | Value::Map(_));
    match value {
        Value::Numeral(digits) => (&**digits).into(),
        Value::Array(items) if !items.iter().any(is_nested) => {
            let has_numeral = items.iter().any(|item| matches!(item, Value::Numeral(_)));
            if has_numeral { items.iter().map(flattened).collect::<Vec<_>>().into() } else { value.clone() }
        }
        Value::Array(_) | Value::Map(_) => {
            let mut json = Vec::new();
            compact(&mut json, value);
            Value::Numeral(str::from_utf8(&json).expect("JSON is UTF-8").into())
        }
        _ => value.clone(),
    }
}

/// The bytes that a value counts for beyond a null, without the items of an array. These sizes decide where
/// `split.max_bytes` ends a file, so to change one changes what a pipeline writes.
#[inline(always)]
fn size(cell: Cell<'_>) -> i64 {
    match cell {
        Cell::Null => 0,
        Cell::Bool(_) => 1,
        Cell::Date(_) | Cell::Array(_) | Cell::Map(_) => 4,
        Cell::Int(_) | Cell::Float(_) | Cell::Time(_) => 8,
        Cell::DateTime(_) | Cell::Timestamp(_) => 12,
        Cell::Bytes(bytes) => 4 + bytes.len() as i64,
        Cell::Decimal(_) => 16,
        Cell::String(text) | Cell::Numeral(text) => 4 + text.len() as i64,
    }
}

/// Calls `visit` with each of `rows` and its value. Each common type has a loop of its own, so that an inlined
/// `visit` keeps only the code for that type.
#[inline(always)]
pub fn for_each_cell<'c>(column: &'c Column, rows: Range<usize>, mut visit: impl FnMut(usize, Cell<'c>)) {
    macro_rules! visit_all {
        ($row:ident => $cell:expr) => {
            for $row in rows {
                match &column.nulls {
                    Some(nulls) if nulls[$row] => visit($row, Cell::Null),
                    _ => visit($row, $cell),
                }
            }
        };
    }
    match &column.data {
        Data::Int(values) => visit_all!(row => Cell::Int(values[row])),
        Data::Float(values) => visit_all!(row => Cell::Float(values[row])),
        Data::Decimal(values) => visit_all!(row => Cell::Decimal(values.get(row))),
        Data::Date(values) => visit_all!(row => Cell::Date(values[row])),
        Data::String(texts) => visit_all!(row => Cell::String(texts.get(row))),
        _ => visit_all!(row => column.cell(row)),
    }
}

//! The values that a Parquet sink stores for a column whose type its `schema` declares.

use std::sync::Arc;

use chrono::Timelike;
use clinker_columns::batch::{Column, ColumnBuilder, Data};
use clinker_formats::json_writer::compact;
use clinker_plan::conversion::Conversion;
use clinker_plan::parquet::{DeclaredColumn, TimeUnit};
use clinker_plan::{Cell, Timestamp, Type, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::text;

/// Brings `column` to the `declared` type. A value that does not convert becomes null, and the sink then refuses it.
pub(super) fn convert(column: &mut Arc<Column>, declared: &DeclaredColumn) {
    let (ty, unit) = (declared.ty.erased(), declared.unit.unwrap_or(TimeUnit::Nanos));
    match (&column.data, ty) {
        (Data::Bool(_), Type::Bool)
        | (Data::Int(_), Type::Int)
        | (Data::Float(_), Type::Float)
        | (Data::String(_), Type::String)
        | (Data::Date(_), Type::Date) => return,
        _ => {}
    }
    let conversion =
        Conversion { nullable: ty != Type::Bytes, scale: declared.digits.scale, ..Conversion::to(ty) };
    let (mut converted, mut buffer) = (ColumnBuilder::with_capacity(column.len()), Vec::new());
    for cell in (0..column.len()).map(|row| column.cell(row)) {
        match (cell, ty) {
            (Cell::Null, _) | (Cell::String(_), Type::String) => converted.push(cell),
            (_, Type::String) => {
                buffer.clear();
                if !text::scalar(&mut buffer, cell, b' ') {
                    compact(&mut buffer, &cell.into());
                }
                converted.push(Cell::String(str::from_utf8(&buffer).expect("printed values are UTF-8")));
            }
            _ => {
                let value = conversion.value(&cell.into()).map_or(Value::Null, |value| cut(value, unit));
                converted.push((&value).into());
            }
        }
    }
    *column = Arc::new(converted.finish());
}

/// `value` without the digits of a second that `unit` does not count.
fn cut(value: Value, unit: TimeUnit) -> Value {
    fn whole<T: Timelike>(time: T, unit: TimeUnit) -> T {
        time.with_nanosecond(time.nanosecond() / unit.nanos() * unit.nanos()).unwrap_or(time)
    }
    match value {
        Value::DateTime(moment) => Value::DateTime(whole(moment, unit)),
        Value::Time(time) => Value::Time(whole(time, unit)),
        Value::Timestamp(instant) => {
            Value::Timestamp(Timestamp::from_utc(whole(instant.utc(), unit)).unwrap_or(instant))
        }
        other => other,
    }
}

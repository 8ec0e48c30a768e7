//! Typed loops for the operations that jobs spend their time in.
//!
//! A kernel gives `None` unless it has the answer for every row. What is unusual, and every error, is so left
//! to the scalar definition.

mod binary;
mod decimals;
pub mod nested;
mod text;

use std::sync::Arc;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};
use clinker_columns::batch::{Column, Data, Decimals};
use clinker_plan::{Builtin, Value};
use clinker_semantics::scalar::Scratch;

pub use self::binary::{binary, exact_sum};
pub use self::decimals::Amounts;

/// The values of a column whose type is known, with anything in the place of a null.
#[derive(Clone, Copy)]
pub enum Operand<'c, T> {
    Same(T),
    Each(&'c [T]),
}

/// A type that has a vector of its own among the forms of a column.
pub trait Native: Copy + Default + PartialOrd {
    fn operand(column: &Column) -> Option<Operand<'_, Self>>;
}

macro_rules! natives {
    ($($ty:ty => $variant:ident),*) => {$(
        impl Native for $ty {
            fn operand(column: &Column) -> Option<Operand<'_, Self>> {
                match &column.data {
                    Data::Constant(Value::$variant(value), _) => Some(Operand::Same(*value)),
                    Data::$variant(values) => Some(Operand::Each(values)),
                    _ => None,
                }
            }
        }
    )*};
}

natives!(bool => Bool, i64 => Int, f64 => Float, NaiveDate => Date, NaiveDateTime => DateTime);
natives!(clinker_plan::Timestamp => Timestamp, chrono::NaiveTime => Time);

pub fn null_flags(column: &Column) -> Vec<bool> {
    match (&column.nulls, &column.data) {
        (Some(nulls), _) => nulls.clone(),
        (None, Data::Mixed(values)) => (0..values.len()).map(|row| values.is_null(row)).collect(),
        (None, data) => vec![matches!(data, Data::Constant(Value::Null, _)); column.len()],
    }
}

pub fn not(operand: &Column) -> Option<Column> {
    let Data::Bool(values) = &operand.data else { return None };
    Some(Column { data: Data::Bool(map(values, |value| !value)), nulls: operand.nulls.clone() })
}

pub fn method(
    builtin: Builtin,
    receiver: &Column,
    arguments: &[Arc<Column>],
    scratch: &mut Scratch,
) -> Option<Column> {
    let data = match (builtin, &receiver.data) {
        (_, Data::Constant(..)) => return None,
        (Builtin::IsNull, _) => return Some(Data::Bool(null_flags(receiver)).into()),
        (Builtin::Length, Data::Mixed(_)) => return nested::length(receiver),
        (Builtin::Capture, _) => return text::capture(receiver, arguments, scratch),
        (Builtin::Year, Data::Date(days)) => Data::Int(map(days, |day| day.year().into())),
        (Builtin::Month, Data::Date(days)) => Data::Int(map(days, |day| day.month().into())),
        (Builtin::Day, Data::Date(days)) => Data::Int(map(days, |day| day.day().into())),
        (Builtin::Year, Data::DateTime(moments)) => Data::Int(map(moments, |moment| moment.year().into())),
        (Builtin::Month, Data::DateTime(moments)) => Data::Int(map(moments, |moment| moment.month().into())),
        (Builtin::Day, Data::DateTime(moments)) => Data::Int(map(moments, |moment| moment.day().into())),
        (Builtin::Hour, Data::DateTime(moments)) => Data::Int(map(moments, |moment| moment.hour().into())),
        (Builtin::Minute, Data::DateTime(moments)) => {
            Data::Int(map(moments, |moment| moment.minute().into()))
        }
        (Builtin::ToFloat | Builtin::TryFloat, Data::Int(ints)) => Data::Float(map(ints, |int| int as f64)),
        (Builtin::ToDecimal | Builtin::TryDecimal, Data::Int(ints)) if arguments.is_empty() => {
            Data::Decimal(Decimals::Scaled { scale: 0, mantissas: ints.clone() })
        }
        (_, Data::String(texts)) => text::method(builtin, texts, arguments, scratch)?,
        _ => return None,
    };
    Some(Column { data, nulls: receiver.nulls.clone() })
}

#[inline]
fn map<T: Copy, R>(values: &[T], apply: impl Fn(T) -> R) -> Vec<R> {
    values.iter().map(|&value| apply(value)).collect()
}

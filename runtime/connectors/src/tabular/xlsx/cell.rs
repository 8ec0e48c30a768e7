//! What a cell holds, and what a declared column makes of it.

use calamine::{DataRef, ExcelDateTime};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use clinker_formats::reader::{Input, Rejection};
use clinker_plan::errors::Category;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Type, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::convert::time::plain_time;

use super::Row;

/// `None` for a blank cell. An error such as `#N/A` is its text.
pub fn value(cell: DataRef<'_>) -> Option<Value> {
    let value = match cell {
        DataRef::Empty => return None,
        DataRef::Bool(flag) => flag.into(),
        DataRef::Int(int) => int.into(),
        DataRef::Float(float) => number(float),
        DataRef::SharedString(text) => text.into(),
        DataRef::String(text) | DataRef::DurationIso(text) => text.into(),
        DataRef::DateTime(serial) => dated(serial),
        DataRef::DateTimeIso(text) => {
            let moment = text.trim_end_matches('Z').parse().map(day_or_moment);
            moment.or_else(|_| text.parse::<NaiveDate>().map(Value::from)).unwrap_or_else(|_| text.into())
        }
        DataRef::Error(error) => error.to_string().into(),
    };
    Some(value).filter(|value| value.as_str() != Some(""))
}

/// A sheet has only doubles.
fn number(float: f64) -> Value {
    if float.fract() == 0.0 && float.abs() < 2_f64.powi(53) {
        Value::Int(float as i64)
    } else {
        Value::Float(float)
    }
}

/// A time of day and a duration are text, which a `time` column converts.
fn dated(serial: ExcelDateTime) -> Value {
    let days = serial.as_f64();
    if serial.is_duration() || (0.0..1.0).contains(&days) {
        let total = (days.abs() * 86_400_000.0).round() as u64;
        let (sign, seconds) = (if days < 0.0 { "-" } else { "" }, total / 1000);
        let fraction =
            if total.is_multiple_of(1000) { String::new() } else { format!(".{:03}", total % 1000) };
        return format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
            .into();
    }
    // A sheet's last day is in the year 9999.
    let moment = (0.0..2_958_466.0).contains(&days).then(|| serial.as_datetime()).flatten();
    moment.map_or_else(|| number(days), day_or_moment)
}

fn day_or_moment(moment: NaiveDateTime) -> Value {
    if moment.time() == NaiveTime::MIN { moment.date().into() } else { moment.into() }
}

/// To the 15 digits that a spreadsheet shows, which hide the noise of its binary arithmetic.
pub fn shown(value: &Value) -> Value {
    match *value {
        Value::Float(float) => number(format!("{float:.14e}").parse().unwrap_or(float)),
        _ => value.clone(),
    }
}

pub fn text(value: &Value) -> String {
    shown(value).to_string()
}

/// Only text cells are subject to the source's separators and the column's `format`.
pub fn input(row: &Row, place: u32, column: &SourceColumn) -> Input {
    let value = row.get(place);
    match (value, column.conversion.ty) {
        (Value::String(error), _) if row.errors.contains(&place) => {
            error_input(error, column, &reference(place, row.number))
        }
        (&Value::Int(int), Type::String)
            if let Some((_, width)) = row.padded.iter().find(|(at, _)| *at == place) =>
        {
            Input::Text(format!("{int:0width$}", width = width + usize::from(int < 0)))
        }
        (Value::Null, ty) if ty == Type::Any || column.conversion.dialect.is_some() => Input::Null,
        (Value::String(json), _)
            if column.conversion.has_elements()
                && let Some(elements) = Input::json_array(json) =>
        {
            elements
        }
        // A time cell has this form, whatever the column's `format`.
        (Value::String(text), Type::Time)
            if let Some(time) = plain_time(text).filter(|time| time.to_string() == **text) =>
        {
            Input::Value(time.into())
        }
        (Value::String(_), _) => Input::Text(text(value)),
        (Value::Int(_) | Value::Float(_), _)
            if !column.conversion.null_values.is_empty() && column.conversion.is_null_word(&text(value)) =>
        {
            Input::Null
        }
        (Value::Float(_), Type::Float)
        | (Value::Date(_) | Value::DateTime(_), Type::Date | Type::DateTime | Type::Timestamp) => {
            Input::Value(value.clone())
        }
        (Value::Int(_) | Value::Float(_), ty) if ty.is_number() => Input::Number(text(value)),
        (_, Type::Any) => Input::Value(shown(value)),
        _ => Input::Text(text(value)),
    }
}

/// An error cell is null if the column takes its text for that, and is otherwise no value at all.
fn error_input(error: &str, column: &SourceColumn, cell: &str) -> Input {
    if column.conversion.is_null_word(error) {
        return Input::Null;
    }
    let (value, cause) = (Some(error.to_owned()), error_cause(error, cell));
    Input::Converted(Err(
        Rejection { category: Category::TypeCoercionFailure, value, cause, stops: false }.into()
    ))
}

pub fn error_cause(error: &str, cell: &str) -> String {
    format!(
        "the cell {cell} holds the error {error}; correct the sheet or, to read it as null, declare the column \
         nullable and add `null_values: [\"{error}\"]` to the source's `options`"
    )
}

/// The name of a cell, such as `AB12`.
pub fn reference(column: u32, row: u64) -> String {
    fn letters(column: u32) -> String {
        let last = char::from(b'A' + (column % 26) as u8);
        if column < 26 { last.to_string() } else { format!("{}{last}", letters(column / 26 - 1)) }
    }
    format!("{}{row}", letters(column))
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType;
    use clinker_plan::conversion::Conversion;

    use super::*;

    #[test]
    fn a_serial_number_is_a_date_a_moment_a_time_or_a_duration() {
        use ExcelDateTimeType::{DateTime, TimeDelta};
        for (days, kind, is_1904, ty, expected) in [
            (47947.0, DateTime, false, Type::Date, "2031-04-09"),
            (46485.0, DateTime, true, Type::Date, "2031-04-09"),
            (47947.75, DateTime, false, Type::DateTime, "18:00:00"),
            (0.5, DateTime, false, Type::String, "12:00:00"),
            (-1.5, TimeDelta, false, Type::String, "-36:00:00"),
            (3e6, DateTime, false, Type::Int, "3000000"),
        ] {
            let found = value(DataRef::DateTime(ExcelDateTime::new(days, kind, is_1904))).unwrap();
            assert!(found.ty() == ty && found.to_string().ends_with(expected), "{days} gave {found:?}");
        }
    }

    #[test]
    fn a_cell_is_read_as_its_column_asks() {
        let row = Row {
            number: 4,
            cells: vec![(0, Value::Float(0.1 + 0.2)), (1, Value::Int(-42)), (27, "#N/A".into())],
            errors: vec![27],
            padded: vec![(1, 5)],
            ..Row::default()
        };
        for (place, ty, nullable, expected) in [
            (0, Type::DECIMAL, false, r#"Number("0.3")"#),
            (0, Type::Float, false, "0.30000000000000004"),
            (1, Type::String, false, r#"Text("-00042")"#),
            (1, Type::Int, false, r#"Number("-42")"#),
            (27, Type::Int, true, "Null"),
            (27, Type::Int, false, "the cell AB4 holds the error #N/A"),
        ] {
            let column =
                SourceColumn::plain("a", Conversion { nullable, usual_nulls: true, ..Conversion::to(ty) });
            let found = format!("{:?}", input(&row, place, &column));
            assert!(found.contains(expected), "cell {place} as {ty:?} gave {found}");
        }
    }
}

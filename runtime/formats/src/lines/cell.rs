//! The text of a value in a delimited file of the JVM text dialect.

use chrono::{NaiveDate, NaiveTime};
use clinker_plan::dialect::DateFormats;
use clinker_plan::{Cell, Type};
use clinker_semantics::dialect::nested_separator;
use clinker_semantics::dialect::text::float;
use clinker_semantics::text;

use crate::writer::{Problem, Written};

/// In a text or CSV file, `depth` containers below a cell.
#[inline]
pub fn in_file(out: &mut Vec<u8>, cell: Cell<'_>, ty: &Type, dates: &DateFormats, depth: usize) -> Written {
    match (cell, ty) {
        (Cell::Float(value), _) => float(out, value),
        (Cell::Date(date), _) => dates.date.print(date.and_time(NaiveTime::MIN), out),
        (Cell::DateTime(moment), _) => dates.timestamp.print(moment, out),
        (Cell::Time(time), _) => dates.time.print(NaiveDate::default().and_time(time), out),
        (Cell::Array(_) | Cell::Map(_), _) => return container_in_file(out, cell, ty, dates, depth),
        _ => _ = text::scalar(out, cell, b' '),
    }
    Ok(())
}

fn container_in_file(
    out: &mut Vec<u8>,
    cell: Cell<'_>,
    ty: &Type,
    dates: &DateFormats,
    depth: usize,
) -> Written {
    let items: Vec<_> = match cell {
        Cell::Map(entries) => entries.iter().map(|(key, value)| (Some(key), value)).collect(),
        Cell::Array(items) => items.iter().map(|item| (None, item)).collect(),
        _ => Vec::new(),
    };
    let separate =
        |out: &mut Vec<u8>, depth| out.extend(nested_separator(depth).encode_utf8(&mut [0; 4]).bytes());
    for (index, (key, value)) in items.into_iter().enumerate() {
        if index > 0 {
            separate(out, depth);
        }
        if let Some(key) = key.filter(|_| !matches!(ty, Type::Struct(_))) {
            check_nested(key, depth + 1)?;
            out.extend(key.bytes());
            separate(out, depth + 1);
        }
        value.as_str().map_or(Ok(()), |text| check_nested(text, depth))?;
        in_file(out, value.into(), &ty.inner(index), dates, depth + 1)?;
    }
    Ok(())
}

/// Fails if `text` holds the separator of a container at `depth` or above.
fn check_nested(text: &str, depth: usize) -> Written {
    let Some(found) = (0..=depth).map(nested_separator).find(|&separator| text.contains(separator)) else {
        return Ok(());
    };
    let cause = format!("a text inside it holds U+{:04X}, the delimiter of nested values", u32::from(found));
    Err(Problem::new(cause, "set `file_format_type = json`"))
}

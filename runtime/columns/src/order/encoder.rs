//! The sort keys of a batch's rows.

use clinker_plan::Type;
use clinker_plan::schema::{NullOrder, SortKey};
use clinker_semantics::order::key::{STRING, invert, write_date, write_key, write_text};
use clinker_semantics::order::number;

use crate::batch::{Batch, Column, Data, Texts};

/// Writes keys whose byte order is the rows' order. They depend on the values alone, not on a column's form.
pub struct KeyEncoder<'a> {
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    column: &'a Column,
    descending: bool,
    /// The whole key of a null.
    null: u8,
}

impl<'a> KeyEncoder<'a> {
    pub fn new(keys: &[SortKey], batch: &'a Batch) -> Self {
        let field = |key: &SortKey| Field {
            column: batch.column(key.slot),
            descending: key.descending,
            null: if key.nulls == NullOrder::First { u8::MIN } else { u8::MAX },
        };
        Self { fields: keys.iter().map(field).collect() }
    }

    /// An encoder by which each column ascends, with nulls last.
    pub fn ascending(columns: &[&'a Column]) -> Self {
        Self {
            fields: columns.iter().map(|column| Field { column, descending: false, null: u8::MAX }).collect(),
        }
    }

    /// Appends the key of `row`.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for &Field { column, descending, null } in &self.fields {
            if column.is_null(row) {
                out.push(null);
                continue;
            }
            let start = out.len();
            if !write_directly(&column.data, row, out) {
                write_key(column.cell(row), out);
            }
            if descending {
                invert(&mut out[start..]);
            }
        }
    }
}

/// The quick ways to what [`write_key`] writes. False if there is none for this value.
#[inline]
fn write_directly(data: &Data, row: usize, out: &mut Vec<u8>) -> bool {
    match data {
        Data::Int(values) => number::write_int(values[row], out),
        Data::Decimal(values) => number::write_decimal(values.get(row), out),
        Data::String(texts) => write_string(texts, row, out),
        Data::Printed(Type::Int | Type::Decimal(_), texts) => {
            return number::write_printed(texts.bytes(row), out);
        }
        Data::Printed(_, texts) => {
            let text @ [_, _, _, _, b'-', _, _, b'-', _, _] = texts.bytes(row) else { return false };
            let number =
                |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
            write_date(number(&text[..4]) as i32, number(&text[5..7]), number(&text[8..]), out);
        }
        _ => return false,
    }
    true
}

/// Short text is done as one vector, which the buffer's padding allows.
#[inline]
fn write_string(texts: &Texts, row: usize, out: &mut Vec<u8>) {
    const VECTOR: usize = 32;
    let range = texts.ranges[row].bytes();
    match texts.buffer.padded()[range.start..].first_chunk::<VECTOR>() {
        Some(text) if range.len() < VECTOR => {
            let end = out.len() + 1 + range.len();
            out.push(STRING);
            out.extend_from_slice(&text.map(|byte| byte.wrapping_add(1)));
            out[end] = 0;
            out.truncate(end + 1);
        }
        _ => write_text(texts.bytes(row), out),
    }
}

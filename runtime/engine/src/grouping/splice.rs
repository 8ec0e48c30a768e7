//! Copies stretches of columns into one, a slice at a time where they have the same form.

use std::ops::Range;

use clinker_columns::batch::{
    Buffer, Column, Data, Decimals, FileId, RowOrigin, RowOrigins, TextRange, Texts,
};
use clinker_plan::Value;

/// Consecutive rows of a column.
pub type Slice<'a> = (&'a Column, Range<usize>);

/// The values of all the slices, end to end. The result shares no text with them, and only nulls stay a constant.
pub fn splice(slices: &[Slice<'_>]) -> Column {
    let len = slices.iter().map(|(_, rows)| rows.len()).sum();
    if slices.iter().all(|(column, _)| is_all_null(column)) {
        return Column::constant(Value::Null, len);
    }
    let Some(data) = alike(slices, len) else {
        return slices.iter().flat_map(|(column, rows)| rows.clone().map(|row| column.cell(row))).collect();
    };
    let nulls = slices.iter().any(|(column, _)| column.nulls.is_some()).then(|| {
        let mut all = Vec::with_capacity(len);
        for (column, rows) in slices {
            match &column.nulls {
                Some(nulls) => all.extend_from_slice(&nulls[rows.clone()]),
                None => all.resize(all.len() + rows.len(), false),
            }
        }
        all
    });
    Column { data, nulls: nulls.filter(|nulls| nulls.contains(&true)) }
}

/// `column` with text of its own, so that it keeps no block of input alive.
pub fn compacted(column: Column) -> Column {
    match column.data {
        Data::String(_) | Data::Printed(..) => splice(&[(&column, 0..column.len())]),
        _ => column,
    }
}

/// Whether the form of `column` shows that it has only nulls.
pub fn is_all_null(column: &Column) -> bool {
    matches!(column.data, Data::Constant(Value::Null, _))
}

/// Origins for `len` rows of which nothing will ask where they were read.
pub fn unknown_origins(len: usize) -> RowOrigins {
    RowOrigins::Run { first: RowOrigin::new(FileId::NONE, 0), len }
}

/// The data of the slices, if all have the form of the first, and that can be copied as it is.
fn alike(slices: &[Slice<'_>], len: usize) -> Option<Data> {
    macro_rules! copied {
        ($form:pat $(if $guard:expr)? => $values:ident) => {{
            let mut all = Vec::with_capacity(len);
            for (column, rows) in slices {
                match &column.data {
                    $form $(if $guard)? => all.extend_from_slice(&$values[rows.clone()]),
                    _ => return None,
                }
            }
            all
        }};
    }
    Some(match &slices.first()?.0.data {
        Data::Bool(_) => Data::Bool(copied!(Data::Bool(values) => values)),
        Data::Int(_) => Data::Int(copied!(Data::Int(values) => values)),
        Data::Float(_) => Data::Float(copied!(Data::Float(values) => values)),
        Data::Date(_) => Data::Date(copied!(Data::Date(values) => values)),
        Data::DateTime(_) => Data::DateTime(copied!(Data::DateTime(values) => values)),
        Data::Timestamp(_) => Data::Timestamp(copied!(Data::Timestamp(values) => values)),
        Data::Time(_) => Data::Time(copied!(Data::Time(values) => values)),
        &Data::Decimal(Decimals::Scaled { scale, .. }) => Data::Decimal(Decimals::Scaled {
            scale,
            mantissas: copied!(
                Data::Decimal(Decimals::Scaled { scale: own, mantissas }) if *own == scale => mantissas
            ),
        }),
        Data::String(_) => Data::String(strings(slices, len)?),
        _ => return None,
    })
}

/// Strings that are neighbours in their buffer are copied together.
fn strings(slices: &[Slice<'_>], len: usize) -> Option<Texts> {
    let parts = slices.iter().map(|(column, rows)| match &column.data {
        Data::String(texts) => Some((texts.buffer.text(), &texts.ranges[rows.clone()])),
        _ => None,
    });
    let parts = parts.collect::<Option<Vec<_>>>()?;
    let bytes: usize = parts.iter().flat_map(|(_, ranges)| *ranges).map(|range| range.len as usize).sum();
    u32::try_from(bytes).ok()?;
    let mut text = String::with_capacity(bytes + Buffer::PADDING);
    let (mut ranges, mut end) = (Vec::with_capacity(len), 0);
    for (source, own) in parts {
        let mut pending = 0..0;
        for range in own {
            if range.len > 0 && range.start as usize != pending.end {
                text.push_str(&source[pending]);
                pending = range.start as usize..range.start as usize;
            }
            pending.end += range.len as usize;
            ranges.push(TextRange { start: end, len: range.len });
            end += range.len;
        }
        text.push_str(&source[pending]);
    }
    Some(Texts { buffer: Buffer::new(text), ranges })
}

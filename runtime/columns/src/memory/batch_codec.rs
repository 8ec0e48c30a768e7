//! A whole batch as bytes, column by column. Every column comes back in the form that it had.

use std::sync::Arc;

use clinker_plan::Type;

use super::wire::{Fixed, Reader, put_bytes, put_cell, put_count, put_fields, put_origin};
use crate::batch::{Batch, Buffer, Carried, Column, Data, Decimals, Fields, RowOrigins, TextRange, Texts};

const CONSTANT: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const DECIMAL: u8 = 4;
const DATE: u8 = 5;
const DATE_TIME: u8 = 6;
const TIMESTAMP: u8 = 20;
const TIME: u8 = 21;
const SCALED_DECIMAL: u8 = 22;
const ALIGNED_DECIMAL: u8 = 23;
const STRING: u8 = 7;
const PRINTED_INT: u8 = 8;
const PRINTED_DECIMAL: u8 = 9;
const PRINTED_DATE: u8 = 10;
const MIXED: u8 = 11;

const ORIGIN_RUN: u8 = 0;
const ORIGINS_PICKED: u8 = 1;
const ORIGINS_EACH: u8 = 2;

/// Text up to this long is copied as one vector, which a [`Buffer`]'s padding allows.
const SHORT_TEXT: usize = 32;

pub fn encode(batch: &Batch) -> Vec<u8> {
    let mut out = Vec::with_capacity(batch.len() * (batch.columns.len() + 1) * 16);
    put_count(batch.len() as u64, &mut out);
    put_count(batch.columns.len() as u64, &mut out);
    batch.columns.iter().for_each(|column| put_column(column, &mut out));
    put_carried(&batch.carried, &mut out);
    put_origins(&batch.origins, &mut out);
    out
}

pub fn decode(bytes: &[u8]) -> Batch {
    let input = &mut Reader(bytes);
    let rows = input.size();
    Batch {
        columns: (0..input.size()).map(|_| column(input, rows)).collect(),
        carried: carried(input, rows),
        origins: origins(input, rows),
    }
}

fn put_column(column: &Column, out: &mut Vec<u8>) {
    match &column.data {
        Data::Constant(value, _) => {
            out.push(CONSTANT);
            put_cell(value.into(), out);
        }
        Data::Bool(values) => put_all(BOOL, values, out),
        Data::Int(values) => put_all(INT, values, out),
        Data::Float(values) => put_all(FLOAT, values, out),
        Data::Decimal(Decimals::Each(values)) => put_all(DECIMAL, values, out),
        Data::Decimal(Decimals::Scaled { scale, mantissas }) => {
            put_all(SCALED_DECIMAL, mantissas, out);
            out.push(*scale as u8);
        }
        Data::Decimal(Decimals::Aligned { scale, mantissas, places }) => {
            put_all(ALIGNED_DECIMAL, mantissas, out);
            out.push(*scale as u8);
            out.extend_from_slice(places);
        }
        Data::Date(values) => put_all(DATE, values, out),
        Data::DateTime(values) => put_all(DATE_TIME, values, out),
        Data::Timestamp(values) => put_all(TIMESTAMP, values, out),
        Data::Time(values) => put_all(TIME, values, out),
        Data::String(texts) => put_texts(STRING, texts, out),
        Data::Printed(Type::Int, texts) => put_texts(PRINTED_INT, texts, out),
        Data::Printed(Type::Decimal(_), texts) => put_texts(PRINTED_DECIMAL, texts, out),
        Data::Printed(_, texts) => put_texts(PRINTED_DATE, texts, out),
        Data::Mixed(values) => {
            out.push(MIXED);
            values.iter().for_each(|value| put_cell(value.into(), out));
        }
    }
    put_all(column.nulls.is_some().into(), column.nulls.as_deref().unwrap_or_default(), out);
}

fn column(input: &mut Reader<'_>, rows: usize) -> Arc<Column> {
    let data = match input.byte() {
        CONSTANT => Data::Constant(input.value(), rows),
        BOOL => Data::Bool(all(input, rows)),
        INT => Data::Int(all(input, rows)),
        FLOAT => Data::Float(all(input, rows)),
        DECIMAL => Data::Decimal(Decimals::Each(all(input, rows))),
        SCALED_DECIMAL => {
            let mantissas = all(input, rows);
            Data::Decimal(Decimals::Scaled { scale: input.byte().into(), mantissas })
        }
        ALIGNED_DECIMAL => {
            let (mantissas, scale) = (all(input, rows), input.byte().into());
            Data::Decimal(Decimals::Aligned { scale, mantissas, places: input.take(rows).to_vec() })
        }
        DATE => Data::Date(all(input, rows)),
        DATE_TIME => Data::DateTime(all(input, rows)),
        TIMESTAMP => Data::Timestamp(all(input, rows)),
        TIME => Data::Time(all(input, rows)),
        STRING => Data::String(texts(input, rows)),
        PRINTED_INT => Data::Printed(Type::Int, texts(input, rows)),
        PRINTED_DECIMAL => Data::Printed(Type::DECIMAL, texts(input, rows)),
        PRINTED_DATE => Data::Printed(Type::Date, texts(input, rows)),
        _ => Data::Mixed((0..rows).map(|_| input.value()).collect()),
    };
    let has_nulls: bool = input.fixed();
    Arc::new(Column { data, nulls: has_nulls.then(|| all(input, rows)) })
}

fn put_all<const N: usize, T: Fixed<N>>(tag: u8, values: &[T], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend(values.iter().flat_map(|value| value.to_bytes()));
}

fn all<const N: usize, T: Fixed<N>>(input: &mut Reader<'_>, rows: usize) -> Vec<T> {
    input.take(rows * N).as_chunks().0.iter().map(|&bytes| T::from_bytes(bytes)).collect()
}

/// Either each row's length and the strings end to end, or the buffer and each row's range. The second is
/// for rows that repeat their text, which the first would multiply.
fn put_texts(tag: u8, texts: &Texts, out: &mut Vec<u8>) {
    let total: usize = texts.ranges.iter().map(|range| range.len as usize).sum();
    let repeats = total > texts.buffer.text().len();
    out.extend([tag, repeats.into()]);
    if repeats {
        put_bytes(texts.buffer.text().as_bytes(), out);
        for range in &texts.ranges {
            put_count(range.start.into(), out);
            put_count(range.len.into(), out);
        }
        return;
    }
    put_count(total as u64, out);
    out.reserve(total + SHORT_TEXT + texts.ranges.len());
    let padded = texts.buffer.padded();
    for range in texts.ranges.iter().map(|range| range.bytes()) {
        if range.len() <= SHORT_TEXT {
            let end = out.len() + range.len();
            out.extend_from_slice(&padded[range.start..range.start + SHORT_TEXT]);
            out.truncate(end);
        } else {
            out.extend_from_slice(&padded[range]);
        }
    }
    texts.ranges.iter().for_each(|range| put_count(range.len.into(), out));
}

fn texts(input: &mut Reader<'_>, rows: usize) -> Texts {
    let repeats: bool = input.fixed();
    let stored = input.text();
    let mut text = String::with_capacity(stored.len() + Buffer::PADDING);
    text.push_str(stored);
    let mut end = 0;
    let range = |_| {
        let start = if repeats { input.size() } else { end };
        end = start + input.size();
        TextRange::new(start, end)
    };
    Texts { ranges: (0..rows).map(range).collect(), buffer: Buffer::new(text) }
}

fn put_carried(carried: &Carried, out: &mut Vec<u8>) {
    out.push(matches!(carried, Carried::Columns(_)).into());
    match carried {
        Carried::Columns(columns) => {
            put_count(columns.len() as u64, out);
            for (name, column) in columns {
                put_bytes(name.as_bytes(), out);
                put_column(column, out);
            }
        }
        Carried::Rows(rows) => rows.iter().for_each(|fields| put_fields(fields, out)),
    }
}

fn carried(input: &mut Reader<'_>, rows: usize) -> Carried {
    let columnar: bool = input.fixed();
    if columnar {
        return Carried::Columns(
            (0..input.size()).map(|_| (input.text().into(), column(input, rows))).collect(),
        );
    }
    let mut previous = Arc::new(Fields::new());
    let row = |_| {
        previous = Arc::new(input.fields(&previous));
        previous.clone()
    };
    Carried::Rows((0..rows).map(row).collect())
}

fn put_origins(origins: &RowOrigins, out: &mut Vec<u8>) {
    match origins {
        RowOrigins::Run { first, .. } => {
            out.push(ORIGIN_RUN);
            put_origin(*first, out);
        }
        RowOrigins::Picked { first, offsets } => {
            put_all(ORIGINS_PICKED, offsets, out);
            put_origin(*first, out);
        }
        RowOrigins::Each(origins) => {
            out.push(ORIGINS_EACH);
            origins.iter().for_each(|&origin| put_origin(origin, out));
        }
    }
}

fn origins(input: &mut Reader<'_>, rows: usize) -> RowOrigins {
    match input.byte() {
        ORIGIN_RUN => RowOrigins::Run { first: input.origin(), len: rows },
        ORIGINS_PICKED => RowOrigins::Picked { offsets: all(input, rows), first: input.origin() },
        _ => (0..rows).map(|_| input.origin()).collect(),
    }
}

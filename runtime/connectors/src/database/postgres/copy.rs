//! The text format of `COPY`, in both directions.

use clinker_columns::batch::Data;
use clinker_formats::writer::NamedColumns;
use clinker_plan::Cell;
use clinker_semantics::encoding::push_hex;
use postgres::types::Type as Stored;

use crate::database::dialect;
use crate::database::iso::{self, Moment};
use crate::database::session::Field;

/// One field of `COPY TO`, which uses no octal or hexadecimal escapes.
pub fn decode<'a>(text: &'a [u8], stored: &Stored, out: &'a mut Vec<u8>) -> Field<'a> {
    out.clear();
    match *stored {
        _ if text == b"\\N" => Field::Null,
        Stored::BOOL => Field::Text(if text == b"t" { b"true" } else { b"false" }),
        Stored::TIMESTAMPTZ => {
            if let Some(utc) = text.strip_suffix(b"+00") {
                return Field::Text(utc);
            }
            let Some(moment) = str::from_utf8(text).ok().and_then(Moment::parse) else {
                return Field::Text(text);
            };
            iso::push(out, moment.utc());
            Field::Text(out)
        }
        Stored::BYTEA => {
            let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
            out.extend(
                text[b"\\\\x".len()..].chunks_exact(2).map(|pair| digit(pair[0]) << 4 | digit(pair[1])),
            );
            Field::Binary(out)
        }
        _ if !text.contains(&b'\\') => Field::Text(text),
        _ => {
            let mut bytes = text.iter().copied();
            while let Some(byte) = bytes.next() {
                out.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
                    Some(b'b') => 0x08,
                    Some(b't') => b'\t',
                    Some(b'n') => b'\n',
                    Some(b'v') => 0x0B,
                    Some(b'f') => 0x0C,
                    Some(b'r') => b'\r',
                    escaped => escaped.unwrap_or(byte),
                });
            }
            Field::Text(out)
        }
    }
}

/// Rows as `COPY FROM` takes them.
pub fn encode(table: &NamedColumns) -> Vec<u8> {
    let (mut out, mut nested) = (Vec::with_capacity(table.len * table.columns.len() * 12), Vec::new());
    for row in 0..table.len {
        for (index, (_, column)) in table.columns.iter().enumerate() {
            if index > 0 {
                out.push(b'\t');
            }
            match &column.data {
                _ if column.is_null(row) => out.extend_from_slice(b"\\N"),
                Data::Printed(_, texts) => out.extend_from_slice(texts.bytes(row)),
                _ => match column.cell(row) {
                    Cell::String(text) => push_escaped(&mut out, text.as_bytes()),
                    Cell::Bytes(bytes) => {
                        out.extend_from_slice(b"\\\\x");
                        push_hex(&mut out, bytes);
                    }
                    cell @ (Cell::Array(_) | Cell::Map(_)) => {
                        nested.clear();
                        dialect::push_text(&mut nested, cell);
                        push_escaped(&mut out, &nested);
                    }
                    cell => dialect::push_text(&mut out, cell),
                },
            }
        }
        out.push(b'\n');
    }
    out
}

#[inline]
fn push_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r' | 0)) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            0 => b"\\000",
            _ => b"\\\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

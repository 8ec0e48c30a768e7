//! What a record format writes around the records of one document.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_plan::sink::{JsonFormat, Nulls, WriteFormat, XmlFormat};
use clinker_plan::source::LineSeparator;
use clinker_plan::{Map, Value};
use clinker_semantics::text;

use crate::writer::{Encoded, Fault, NamedColumns, Problem, Writer};
use crate::xml::write::XmlWriter;

/// Encodes the header and footer of a document.
pub struct DocumentWriter<'p> {
    format: &'p WriteFormat,
    nulls: Nulls,
}

impl<'p> DocumentWriter<'p> {
    pub fn new(format: &'p WriteFormat, nulls: Nulls) -> Self {
        Self { format, nulls }
    }

    /// Appends the start of a document. Like a record, it starts with its format's separator.
    pub fn open(&self, header: Option<&Map>, out: &mut Vec<u8>) -> Result<(), Fault> {
        let (before, label, after, body): (&[u8], &[u8], &[u8], &[u8]) = match self.format {
            WriteFormat::Json(JsonFormat::Ndjson) => (b"{", b"\"header\":", b",", b"\"body\":["),
            WriteFormat::Json(_) => (b",\n{", b"\"header\":", b",", b"\"body\":["),
            WriteFormat::Xml(_) => (b"<Document>", b"", b"", b""),
            _ => Default::default(),
        };
        out.extend_from_slice(before);
        if let Some(fields) = header {
            out.extend([label, &self.section("header", fields)?, after].concat());
        }
        out.extend_from_slice(body);
        Ok(())
    }

    pub fn records(&self, encoded: &Encoded, rows: Range<usize>, are_first: bool, out: &mut Vec<u8>) {
        if !matches!(self.format, WriteFormat::Json(_)) {
            return out.extend_from_slice(encoded.rows(rows));
        }
        for row in rows.clone() {
            out.extend((row > rows.start || !are_first).then_some(b','));
            out.extend_from_slice(object(encoded.row(row)));
        }
    }

    pub fn close(&self, footer: Option<&Map>, out: &mut Vec<u8>) -> Result<(), Fault> {
        let (body, label, after): (&[u8], &[u8], &[u8]) = match self.format {
            WriteFormat::Json(JsonFormat::Ndjson) => (b"]", b",\"footer\":", b"}\n"),
            WriteFormat::Json(_) => (b"]", b",\"footer\":", b"}"),
            WriteFormat::Xml(_) => (b"", b"", b"</Document>"),
            _ => Default::default(),
        };
        out.extend_from_slice(body);
        if let Some(fields) = footer {
            out.extend([label, &self.section("footer", fields)?].concat());
        }
        out.extend_from_slice(after);
        Ok(())
    }

    fn section(&self, element: &str, fields: &Map) -> Result<Vec<u8>, Fault> {
        let columns =
            fields.iter().map(|(name, value)| (name.clone(), Arc::new(Column::constant(value.clone(), 1))));
        let table = NamedColumns { columns: columns.collect(), len: 1 };
        let encoded = match self.format {
            WriteFormat::FixedWidth(format) => return run_together(fields, format.separator),
            WriteFormat::Xml(format) => {
                let format = XmlFormat { record_element: element.to_owned(), ..format.clone() };
                XmlWriter { format: &format, nulls: self.nulls }.encode(&table)
            }
            format => crate::writer(format, self.nulls).encode(&table),
        };
        let bytes = encoded.map_err(|mut faults| faults.swap_remove(0))?.bytes;
        Ok(if matches!(self.format, WriteFormat::Json(_)) { object(&bytes).to_vec() } else { bytes })
    }
}

/// An encoded JSON record without what sets it apart from its neighbours.
fn object(record: &[u8]) -> &[u8] {
    record.strip_prefix(b",").unwrap_or(record).trim_ascii()
}

fn run_together(fields: &Map, separator: LineSeparator) -> Result<Vec<u8>, Fault> {
    let mut line = Vec::new();
    for (name, value) in fields {
        let refuse = |cause| Err(Fault { row: 0, column: name.clone(), problem: Problem::new(cause, "") });
        match value {
            Value::Date(date) => text::compact_date(&mut line, *date),
            Value::DateTime(moment) => text::compact_date_time(&mut line, *moment),
            Value::String(text) if separator != LineSeparator::None && text.contains(['\r', '\n']) => {
                return refuse("it holds a line end, which would cut the line in two");
            }
            _ if text::scalar(&mut line, value.into(), b' ') => {}
            _ => return refuse("it holds an array or a map"),
        }
    }
    line.extend_from_slice(separator.bytes());
    Ok(line)
}

//! File formats, each behind one reader and one writer interface.

pub mod binding;
pub mod bytes;
mod chunks;
pub mod csv;
pub mod dialect;
pub mod document;
pub mod evidence;
mod fields;
pub mod fixed_width;
pub mod framing;
mod generated;
pub mod input_file;
pub mod json;
pub mod json_writer;
pub mod lines;
pub mod message;
mod multi_record;
mod positional;
pub mod pushdown;
pub mod reader;
mod sections;
mod settle;
pub mod sheet;
pub mod store;
#[cfg(test)]
mod testing;
pub mod typing;
pub mod verbatim;
pub mod writer;
pub mod xml;

use clinker_columns::error::Result;
use clinker_plan::sink::{ByteOutput, JsonFormat, Nulls, WriteFormat};
use clinker_plan::source::{Origin, ReadFormat};
use clinker_semantics::charset::Charset;

use self::reader::{Reader, Reading};
use self::writer::Writer;
use self::writer::transcode::Transcoder;

/// Opens one of a source's inputs, and settles its dialect, which [`Reading::settled`] then knows. `None` if a
/// connector reads it.
pub fn read(reading: Reading<'_>) -> Option<Result<Reader<'_>>> {
    match &reading.source.origin {
        Origin::Generated(rows) => Some(Ok(generated::read(reading, rows))),
        Origin::Database(_) | Origin::Bytes { format: ReadFormat::Parquet | ReadFormat::Xlsx(_), .. } => None,
        Origin::Bytes { format, .. } | Origin::Rest { format, .. } => {
            Some(settle::settle(reading, format, read_text).and_then(read_text))
        }
    }
}

/// Does ahead of [`read`] what says nothing and needs no order: it settles a regular file's dialect, and keeps its head.
pub fn prepare(reading: Reading<'_>) {
    if let Some(format) = reading.source.format().filter(|format| !matches!(format, ReadFormat::Xlsx(_))) {
        // `read` meets any error again.
        let _ = settle::settle(reading, format, read_text);
    }
}

/// Opens a text file, strictly as its source declares.
fn read_text(reading: Reading<'_>) -> Result<Reader<'_>> {
    match reading.source.format() {
        Some(ReadFormat::Csv { options, records: None }) => csv::read::read(reading, options),
        Some(ReadFormat::Csv { options, records: Some(records) }) => {
            multi_record::read_csv(reading, options, records)
        }
        Some(ReadFormat::Message(options)) => message::read::read(reading, options),
        Some(ReadFormat::Json(layout)) => json::read::read(reading, layout),
        Some(ReadFormat::Xml(options)) => xml::read::read(reading, options),
        Some(ReadFormat::FixedWidth { options, records: None }) => fixed_width::read::read(reading, *options),
        Some(ReadFormat::FixedWidth { options, records: Some(records) }) => {
            multi_record::read_fixed_width(reading, *options, records)
        }
        Some(ReadFormat::Parquet | ReadFormat::Xlsx(_)) | None => {
            unreachable!("`read` passes on only text formats")
        }
    }
}

/// The writer of a sink's records, in its character set.
pub fn output_writer(output: &ByteOutput) -> Box<dyn Writer + '_> {
    let (charset, nulls) = (Charset::named(output.encoding.as_deref()), output.nulls);
    let is_framed = output.framing.is_some();
    let inner: Box<dyn Writer> = match &output.format {
        // Its widths count encoded bytes, so it encodes each field itself.
        WriteFormat::FixedWidth(format) => {
            return Box::new(fixed_width::write::FixedWidthWriter::new(format, charset));
        }
        WriteFormat::Xml(format) => {
            Box::new(xml::write::XmlWriter { format, nulls, depth: 1 + usize::from(is_framed) })
        }
        format => writer(format, nulls),
    };
    if charset == Charset::Utf8 {
        inner
    } else {
        Box::new(Transcoder { inner, charset, has_header: !is_framed })
    }
}

/// The writer of `format`, in UTF-8.
pub fn writer(format: &WriteFormat, nulls: Nulls) -> Box<dyn Writer + '_> {
    match format {
        WriteFormat::Lines(format) => Box::new(lines::LineWriter::new(format)),
        WriteFormat::Csv(format) => Box::new(csv::write::CsvWriter::new(format)),
        WriteFormat::Json(format) => Box::new(json_writer::JsonWriter { format: *format, nulls }),
        WriteFormat::Xml(format) => Box::new(xml::write::XmlWriter { format, nulls, depth: 1 }),
        WriteFormat::FixedWidth(format) => {
            Box::new(fixed_width::write::FixedWidthWriter::new(format, Charset::Utf8))
        }
        WriteFormat::Xlsx(format) => Box::new(sheet::SheetWriter::new(format)),
        WriteFormat::Message(_) => unreachable!("a message's envelopes need a writer that is fed in order"),
        // Only a preview asks for this. A file is written by a `ColumnarWriter`.
        WriteFormat::Parquet(_) => writer(&WriteFormat::Json(JsonFormat::Ndjson), Nulls::Preserve),
    }
}

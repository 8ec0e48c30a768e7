//! File formats, each behind one reader and one writer interface.

pub mod binding;
pub mod bytes;
mod chunks;
pub mod csv;
pub mod document;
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
pub mod reader;
mod sections;
pub mod store;
#[cfg(test)]
mod testing;
pub mod typing;
pub mod writer;
pub mod xml;

use clinker_columns::error::Result;
use clinker_plan::sink::{JsonFormat, Nulls, WriteFormat};
use clinker_plan::source::{Origin, ReadFormat};

use self::reader::{Reader, Reading};
use self::writer::Writer;

/// Opens one of a source's inputs. `None` if a connector reads it.
pub fn read(reading: Reading<'_>) -> Option<Result<Reader<'_>>> {
    let format = match &reading.source.origin {
        Origin::Bytes { format, .. } => format,
        Origin::Generated(rows) => return Some(Ok(generated::read(reading, rows))),
        Origin::Database(_) => return None,
    };
    Some(match format {
        ReadFormat::Csv { options, records: None } => csv::read::read(reading, options),
        ReadFormat::Csv { options, records: Some(records) } => {
            multi_record::read_csv(reading, options, records)
        }
        ReadFormat::Message(options) => message::read::read(reading, options),
        ReadFormat::Parquet | ReadFormat::Xlsx(_) => return None,
        ReadFormat::Json(layout) => json::read::read(reading, layout),
        ReadFormat::Xml(options) => xml::read::read(reading, options),
        ReadFormat::FixedWidth { separator, records: None } => fixed_width::read::read(reading, *separator),
        ReadFormat::FixedWidth { separator, records: Some(records) } => {
            multi_record::read_fixed_width(reading, *separator, records)
        }
    })
}

/// The writer of `format`.
pub fn writer(format: &WriteFormat, nulls: Nulls) -> Box<dyn Writer + '_> {
    match format {
        WriteFormat::Lines(format) => Box::new(lines::LineWriter::new(format)),
        WriteFormat::Csv(format) => Box::new(csv::write::CsvWriter::new(format)),
        WriteFormat::Json(format) => Box::new(json_writer::JsonWriter { format: *format, nulls }),
        WriteFormat::Xml(format) => Box::new(xml::write::XmlWriter { format, nulls }),
        WriteFormat::FixedWidth(format) => Box::new(fixed_width::write::FixedWidthWriter::new(format)),
        WriteFormat::Message(_) => unreachable!("a message's envelopes need a writer that is fed in order"),
        // Only a preview asks for this. A file is written by a `ColumnarWriter`.
        WriteFormat::Parquet(_) => writer(&WriteFormat::Json(JsonFormat::Ndjson), Nulls::Preserve),
    }
}

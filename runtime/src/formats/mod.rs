//! File formats, each behind one reader and one writer interface.

pub mod binding;
pub mod bytes;
mod chunks;
pub mod csv;
mod fields;
pub mod fixed_width;
mod generated;
pub mod input_file;
pub mod json;
pub mod lines;
pub mod message;
mod multi_record;
mod positional;
pub mod reader;
mod sections;
#[cfg(test)]
mod testing;
pub mod text;
pub mod typing;
pub mod writer;
pub mod xml;

use clinker_plan::source::{Origin, ReadFormat};

use self::reader::{Reader, Reading};
use crate::error::Result;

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

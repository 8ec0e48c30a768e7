//! File formats, each behind one reader and one writer interface.

pub mod bytes;
pub mod csv;
pub mod fixed_width;
pub mod json;
pub mod reader;
pub mod text;
pub mod typing;
pub mod writer;
pub mod xml;

use clinker_plan::source::ReadFormat;

use self::reader::{Reader, Reading};
use crate::error::{Result, RunError};

/// Opens one of a source's files.
pub fn read(reading: Reading<'_>) -> Result<Reader<'_>> {
    match &reading.source.format {
        ReadFormat::Csv { options, records: None } => csv::read::read(reading, options),
        _ => Err(RunError::config("this format cannot be read")),
    }
}

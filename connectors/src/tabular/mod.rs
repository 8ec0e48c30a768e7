//! Files of typed cells under named columns: Parquet and xlsx.

mod binding;
mod contain;
pub mod parquet;
pub mod xlsx;

use clinker_plan::source::ReadFormat;
use clinker_runtime::error::{Result, RunError};
use clinker_runtime::formats::bytes;
use clinker_runtime::formats::reader::{Reader, Reading};

use self::parquet::read::ParquetFile;

pub fn read(reading: Reading<'_>) -> Result<Reader<'_>> {
    let file =
        bytes::open_seekable(reading.file, reading.cancellation).map_err(|cause| reading.io_error(&cause))?;
    if let ReadFormat::Xlsx(options) = &reading.source.format {
        return xlsx::read(reading, options, file);
    }
    ParquetFile::open(file).map_err(|what| unopened(reading, &what))?.read(reading)
}

/// `what` goes on from the file's name, as in "is not a Parquet file".
fn unopened(reading: Reading<'_>, what: &str) -> RunError {
    RunError::io(format!("source `{}`: `{}` {what}", reading.node, reading.file.shown))
}

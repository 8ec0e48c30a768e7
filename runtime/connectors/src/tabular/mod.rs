//! Files of typed cells under named columns: Parquet and xlsx.

mod binding;
mod contain;
#[cfg(feature = "parquet")]
pub mod parquet;
#[cfg(feature = "xlsx")]
pub mod xlsx;

use clinker_columns::error::{Result, RunError};
use clinker_formats::bytes;
use clinker_formats::reader::{Reader, Reading};
use clinker_plan::source::ReadFormat;

#[cfg(feature = "parquet")]
use self::parquet::read::ParquetFile;

pub fn read(reading: Reading<'_>) -> Result<Reader<'_>> {
    let file =
        bytes::open_seekable(reading.file, reading.cancellation).map_err(|cause| reading.io_error(&cause))?;
    match reading.source.format() {
        #[cfg(feature = "xlsx")]
        Some(ReadFormat::Xlsx(options)) => xlsx::read(reading, options, file),
        #[cfg(not(feature = "xlsx"))]
        Some(ReadFormat::Xlsx(_)) => Err(crate::missing_feature("xlsx")),
        #[cfg(feature = "parquet")]
        _ => {
            ParquetFile::check_footer(&file, reading)?;
            ParquetFile::open(file).map_err(|what| unopened(reading, &what))?.read(reading)
        }
        #[cfg(not(feature = "parquet"))]
        _ => Err(crate::missing_feature("parquet")),
    }
}

/// `what` goes on from the file's name, as in "is not a Parquet file".
fn unopened(reading: Reading<'_>, what: &str) -> RunError {
    RunError::io(format!("source `{}`: `{}` {what}", reading.node, reading.file.shown))
}

//! Files of typed cells under named columns: Parquet and xlsx.

mod binding;
mod contain;
#[cfg(feature = "parquet")]
pub mod parquet;
#[cfg(feature = "xlsx")]
pub mod xlsx;

use std::io;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_formats::bytes;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::{Reader, Reading};
use clinker_plan::source::ReadFormat;
use clinker_plan::{Name, Type};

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

/// The columns of the Parquet file `input`, as a job's `schema` would declare them. The inner error goes on from the
/// file's name.
pub fn parquet_columns(
    input: &InputFile,
    cancellation: &Cancellation,
) -> io::Result<Result<Vec<(Name, Type)>, String>> {
    let file = bytes::open_seekable(input, cancellation)?;
    #[cfg(feature = "parquet")]
    return Ok(ParquetFile::open(file).and_then(|file| file.job_columns()));
    #[cfg(not(feature = "parquet"))]
    Ok(Err(format!("cannot be read: {}", crate::missing_feature("parquet").message)))
}

/// `what` goes on from the file's name, as in "is not a Parquet file".
fn unopened(reading: Reading<'_>, what: &str) -> RunError {
    RunError::io(format!("source `{}`: `{}` {what}", reading.node, reading.file.shown))
}

//! Parquet, read and written a column at a time. Arrow is not used: it could not hold a run's columns.

mod hybrid;
pub mod read;
pub mod write;

/// From the first day of the common era, where chrono counts, to 1970, where Parquet does.
const EPOCH_DAYS: i32 = 719_163;

/// The key of a file's metadata that has the most places of any value, for each decimal column of the default scale.
/// Its value is a JSON object, whose keys are the columns' paths.
const PLACES_KEY: &str = "clinker.decimal_places";

/// Roughly the memory that a column of an open file takes whatever it holds: its schema, its metadata and its buffers.
const COLUMN_BYTES: usize = 4 << 10;

//! Parquet, read and written a column at a time. Arrow is not used: it could not hold a run's columns.

pub mod read;
pub mod write;

/// From the first day of the common era, where chrono counts, to 1970, where Parquet does.
const EPOCH_DAYS: i32 = 719_163;

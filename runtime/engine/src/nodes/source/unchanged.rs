//! Stops the reading of a file that changes, before any record of mixed versions goes on.

use std::iter;

use clinker_columns::error::Result;
use clinker_formats::input_file::OpenInput;
use clinker_formats::reader::{Block, Reader, Reading};

/// The blocks of the reader that `open` gives. The file is checked after each is parsed, since some formats read
/// only then, and again at its end. A change takes the place of any error, which it may well have caused.
pub fn read<'r>(reading: Reading<'r>, open: impl FnOnce() -> Result<Reader<'r>>) -> Result<Reader<'r>> {
    let Some(held) = reading.file.hold().map_err(|cause| reading.io_error(&cause))? else { return open() };
    let mut blocks = open().or_else(|error| checked(reading, &held, Err(error)))?;
    Ok(Box::new(iter::from_fn(move || {
        let parse = match blocks.next() {
            Some(Ok(parse)) => parse,
            ending => return checked(reading, &held, ending.transpose()).transpose(),
        };
        let held = held.clone();
        Some(Ok(Box::new(move || checked(reading, &held, parse())) as Block<'r>))
    })))
}

fn checked<T>(reading: Reading<'_>, held: &OpenInput, result: Result<T>) -> Result<T> {
    held.check_unchanged().map_err(|cause| reading.io_error(&cause)).and(result)
}

//! The formats of a SeaTunnel job. They differ from a pipeline's in their nulls, line ends and nested values.

mod columns;
mod delimited;
mod fake;
mod json;
pub mod text;
pub mod write;

use clinker_plan::seatunnel::{self, Layout};

use super::reader::{Reader, Reading};
use crate::error::Result;

pub fn read<'a>(reading: Reading<'a>, how: &'a seatunnel::Reading) -> Result<Reader<'a>> {
    match how {
        seatunnel::Reading::Fake(fake) => Ok(fake::read(reading, fake)),
        seatunnel::Reading::File(file) if file.layout == Layout::Json => json::read(reading, file),
        seatunnel::Reading::File(file) => delimited::read(reading, file),
    }
}

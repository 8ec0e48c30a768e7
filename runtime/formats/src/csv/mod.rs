//! CSV.

pub mod read;
pub mod write;

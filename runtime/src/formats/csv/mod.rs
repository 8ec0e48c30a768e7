//! CSV.

pub mod read;

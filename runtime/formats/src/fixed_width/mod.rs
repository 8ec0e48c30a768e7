//! Fixed-width text.

pub mod read;
pub mod write;

//! Fixed-width text.

pub mod write;

//! File formats, each behind one reader and one writer interface.

pub mod bytes;
pub mod reader;

//! The names of the files that a sink writes.

mod compression;
mod template;

pub use compression::{Compression, extension_dot};
pub use template::{PathValues, SOME_INPUT, SegmentNames};

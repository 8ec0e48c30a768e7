//! EDIFACT, X12, HL7 v2 and SWIFT MT: records that are segments, inside envelopes that count them.
//!
//! The four share their delimiters and escapes (`syntax`), their columns and the writing of a segment. Each
//! adds the grammar of its envelope, for reading and for writing.

mod charset;
mod header;
pub mod read;
mod syntax;
pub mod write;

pub use charset::Charset;
pub use header::{Header, control_references};
pub use syntax::{Syntax, field_tag};

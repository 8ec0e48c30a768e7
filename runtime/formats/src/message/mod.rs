//! EDIFACT, X12, HL7 v2 and SWIFT MT: records that are segments, inside envelopes that count them.
//!
//! The four share their delimiters and escapes (in `document`), their columns and the writing of a segment. Each
//! adds the grammar of its envelope, for reading and for writing.

pub mod read;
pub mod write;

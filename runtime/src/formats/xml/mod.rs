//! XML.

pub mod read;
pub mod write;

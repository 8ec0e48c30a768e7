//! XML.

pub mod write;

//! XML.

mod namespaces;
pub mod read;
pub mod write;

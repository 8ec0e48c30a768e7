//! XML.

pub(crate) mod indent;
mod namespaces;
pub mod read;
pub mod write;

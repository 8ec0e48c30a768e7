//! Reads JSON. Its writer, which other formats use for nested values, is `json_writer`.

pub mod read;
pub mod select;

//! JSON.

pub mod write;

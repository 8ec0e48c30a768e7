//! Executes a plan. This crate never sees YAML and never parses CXL.

pub mod batch;
pub mod dead_letters;
pub mod engine;
pub mod error;
pub mod eval;
pub mod formats;
pub mod interrupt;
pub mod memory;
pub mod nodes;
pub mod order;
pub mod publish;
pub mod run;

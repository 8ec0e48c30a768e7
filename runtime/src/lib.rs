//! Executes a plan. This crate never sees YAML and never parses CXL.

pub mod batch;
pub mod connectors;
mod cpu;
pub mod database;
pub mod dead_letters;
mod discover;
pub mod documents;
pub mod engine;
pub mod error;
pub mod eval;
mod execute;
pub mod failures;
pub mod formats;
pub mod grouping;
pub mod interrupt;
pub mod memory;
pub mod nodes;
pub mod observe;
pub mod order;
mod platform;
pub mod publish;
pub mod run;

pub use execute::{Elsewhere, Summary, execute, execute_with, record_refusal, writes_to_stdout};
pub use platform::check_standard_output;

//! Executes a plan. This crate never sees YAML and never parses CXL.

pub mod batch;
pub mod cancel;
mod committer;
pub mod context;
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
pub mod log;
pub mod memory;
pub mod nodes;
pub mod observe;
pub mod order;
mod platform;
pub mod publish;
pub mod run;
pub mod store;
pub mod sync;

pub use execute::{RemoteExecutor, Summary, execute, execute_with, record_refusal, writes_to_stdout};
pub use platform::check_standard_output;

//! Executes a plan. This crate never sees YAML and never parses CXL.

mod committer;
pub mod context;
pub mod database;
pub mod dead_letters;
mod discover;
pub mod documents;
pub mod eval;
mod execute;
mod failed_checks;
pub mod failures;
pub mod grouping;
pub mod nodes;
pub mod observe;
pub mod optimise;
mod platform;
pub mod publish;
pub mod run;
pub mod sandbox;
pub mod scheduler;
mod staging;
pub mod state;

pub use execute::{RemoteExecutor, Summary, execute, execute_with, record_refusal, writes_to_stdout};
pub use platform::{check_standard_output, peak_resident_bytes, release_program_pages};

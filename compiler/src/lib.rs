//! From a pipeline's files to diagnostics and a plan, as incremental queries.
//!
//! The modules are layers, and each uses only those before it: `diagnostic`, `db`, `model`, `config`, `cxl`, `nodes`,
//! `composition`, `pipeline`, `seatunnel`, `lints`, `driver`, `manual`, `project`, `editor`.

mod composition;
pub mod config;
mod cxl;
mod db;
pub mod diagnostic;
mod driver;
pub mod editor;
mod lints;
pub mod manual;
mod model;
mod nodes;
mod pipeline;
pub mod project;
mod seatunnel;
#[cfg(test)]
mod tests;

pub use db::{Database, Options, Unit, is_job};
pub use diagnostic::Diagnostic;
pub use driver::{Compilation, SingleProgram, compile, compile_program, recompile};
pub use model::WrittenColumn;

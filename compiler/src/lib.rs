//! From a pipeline's files to diagnostics and a plan, as incremental queries.
//!
//! The modules are layers, and each uses only those before it: `diagnostic`, `db`, `model`, `config`, `cxl`, `nodes`,
//! `composition`, `pipeline`, `overlay`, `seatunnel`, `lints`, `driver`, `diff`, `testing`, `manual`, `project`, `editor`.

mod composition;
pub mod config;
mod cxl;
mod db;
pub mod diagnostic;
pub mod diff;
mod driver;
pub mod editor;
mod lints;
pub mod manual;
mod model;
mod nodes;
mod overlay;
mod pipeline;
pub mod project;
mod seatunnel;
pub mod testing;
#[cfg(test)]
mod tests;

pub use db::{
    Database, FirstFile, Options, ParquetReader, Selection, Tree, Unit, Unsaved, is_composition, is_job,
    is_module, portable,
};
pub use diagnostic::Diagnostic;
pub use driver::{
    Compilation, SingleProgram, compile, compile_condition, compile_program, find_output, recompile,
    type_names,
};
pub use model::{UnseenFiles, WrittenColumn};

//! clinker as a library: [`compile`] a pipeline or [`load`] a stored plan, and [`run`](Program::run) it.
//! A program can also be [previewed](Program::preview), [traced](Program::trace) and [tested](testing), which writes
//! nothing.
//!
//! A run owns nothing of the process. Its clock, ids, environment, standard output and events belong to the [`Host`] in
//! its [`RunOptions`], it stops when their [`Cancellation`] is set, and its lines go to the `log` facade.

mod analyze;
mod first_file;
mod html;
mod preview;
mod program;
mod samples;
mod show;
pub mod testing;
mod trace;

pub use clinker_columns::cancel::Cancellation;
pub use clinker_columns::error::{Cause, Result, RunError, Status};
pub use clinker_columns::log::TARGET as LOG_TARGET;
pub use clinker_compiler::{Diagnostic, Options as CompileOptions, Selection};
pub use clinker_engine::Summary;
pub use clinker_engine::context::{
    Artifact, ArtifactKind, ArtifactState, Event, Host, Meter, Options as RunOptions, Outcome, Phase,
    Preview, Progress, StateUse,
};
pub use clinker_spark::Cluster;

pub use self::first_file::PARQUET_READER;
pub use self::preview::{Output, Rows};
pub use self::program::{Compilation, Program, compile, is_plan, load, recompile, stored_sources};

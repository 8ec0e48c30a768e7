//! From a pipeline's files to diagnostics and a plan, as incremental queries.

mod composition;
pub mod config;
mod cxl;
mod database;
pub mod diagnostic;
pub mod editor;
pub mod explain;
mod nodes;
mod pipeline;
pub mod project;
mod report;
mod single;
#[cfg(test)]
mod testing;

use std::path::Path;

use clinker_plan::Plan;
use clinker_plan::container::Sources;

pub use database::{Database, Job, Options};
pub use diagnostic::Diagnostic;
pub use single::{SingleProgram, compile_program};

pub struct Compilation {
    /// In file order.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if any diagnostic is an error.
    pub output: Option<(Plan, Sources)>,
}

/// Every mistake in the pipeline at `path`.
pub fn check(path: &Path, options: Options) -> Vec<Diagnostic> {
    let database = Database::default();
    database.diagnostics(database.job(path, options)).to_vec()
}

pub fn compile(path: &Path, options: Options) -> Compilation {
    let database = Database::default();
    database.compile(database.job(path, options))
}

/// Compiles the sources stored in a plan, which is how a plan of an earlier format is upgraded.
pub fn recompile(sources: &Sources) -> Compilation {
    let mut database = Database::default();
    for (name, bytes) in &sources.files {
        database.set_file(Path::new(name), bytes);
    }
    // A run checks the paths, on the machine where they matter.
    let options = Options {
        environment: sources.variables.clone(),
        allow_absolute_paths: true,
        stored: true,
        ..Options::default()
    };
    database.compile(database.job(Path::new(&sources.files[0].0), options))
}

impl Database {
    pub fn diagnostics(&self, job: Job) -> &[Diagnostic] {
        &pipeline::analyse(self, job).diagnostics
    }

    pub fn compile(&self, job: Job) -> Compilation {
        let analysis = pipeline::analyse(self, job);
        let sound = !analysis.diagnostics.iter().any(Diagnostic::is_error);
        let output = sound
            .then(|| pipeline::assemble(self, job, analysis).expect("a pipeline with no error is whole"));
        Compilation { diagnostics: analysis.diagnostics.clone(), output }
    }
}

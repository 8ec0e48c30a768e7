//! From a pipeline's files to diagnostics and a plan, as incremental queries.

mod composition;
pub mod config;
mod cxl;
pub mod diagnostic;
pub mod editor;
pub mod explain;
mod nodes;
mod pipeline;
pub mod project;
mod queries;
mod report;
mod seatunnel;
mod single;
#[cfg(test)]
mod testing;

use std::path::{Path, PathBuf};

use clinker_plan::Plan;
use clinker_plan::container::Sources;
use clinker_plan::database::{DatabaseSource, Described};

pub use diagnostic::Diagnostic;
pub use queries::{Database, Job, Options};
pub use single::{SingleProgram, compile_program};

pub struct Compilation {
    /// In file order.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if any diagnostic is an error, or a source's columns are still to be learned.
    pub output: Option<(Plan, Sources)>,
    /// Every file that the compiler read or looked for.
    pub files: Vec<PathBuf>,
}

/// If all else is sound, `learn` is asked for the columns of each database source that declares none. It is given
/// the source and its node's name.
pub fn compile<E>(
    path: &Path,
    mut options: Options,
    mut learn: impl FnMut(&DatabaseSource, &str) -> Result<Described, E>,
) -> Result<Compilation, E> {
    let database = Database::default();
    let job = database.job(path, options.clone());
    let analysis = pipeline::analyse(&database, job);
    if analysis.unlearned.is_empty() || analysis.diagnostics.iter().any(Diagnostic::is_error) {
        return Ok(database.compile(job));
    }
    for seatunnel::Unlearned { name, source } in &analysis.unlearned {
        options.learned.insert(name.to_string(), learn(source, name)?);
    }
    Ok(database.compile(database.job(path, options)))
}

/// Compiles the sources stored in a plan, which is how a plan of an earlier format is upgraded.
pub fn recompile(sources: &Sources) -> Compilation {
    let mut database = Database::default();
    for (name, bytes) in &sources.files {
        database.set_file(Path::new(name), bytes);
    }
    let stored = |prefix| {
        sources
            .variables
            .iter()
            .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?.to_owned(), value)))
    };
    // A run checks the paths, on the machine where they matter.
    let options = Options {
        environment: sources.variables.clone(),
        variables: stored(Options::GIVEN).map(|(name, value)| (name, value.clone())).collect(),
        learned: stored(Options::LEARNED)
            .filter_map(|(name, json)| Some((name, serde_json::from_str(json).ok()?)))
            .collect(),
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

    /// Where the node `name` declares `column` or, failing that, its own name.
    pub fn declaration(&self, job: Job, name: &str, column: Option<&str>) -> Option<diagnostic::Location> {
        let vertices = &pipeline::analyse(self, job).vertices;
        let vertex = vertices.iter().find(|vertex| &*vertex.path == name)?;
        let declared = vertex.checked.as_ref()?.report.columns.iter().find(|(own, _)| Some(&**own) == column);
        pipeline::Locator::new(self, job, vertices)
            .locate(Some(vertex), declared.map_or(&vertex.name_at, |(_, at)| at))
    }

    pub fn compile(&self, job: Job) -> Compilation {
        let analysis = pipeline::analyse(self, job);
        let sound = !analysis.diagnostics.iter().any(Diagnostic::is_error) && analysis.unlearned.is_empty();
        let output = sound
            .then(|| pipeline::assemble(self, job, analysis).expect("a pipeline with no error is whole"));
        Compilation { diagnostics: analysis.diagnostics.clone(), output, files: self.paths() }
    }
}

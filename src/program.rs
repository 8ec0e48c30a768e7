//! The two ways to a runnable program, from a pipeline and from a stored plan, and what can be done with one.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use clinker_engine::publish::{Permissions, Replacement};
use clinker_engine::{database, publish, state};
use clinker_plan::container::{self, Sources, Stored};
use clinker_plan::{NodeId, Plan};

use crate::{Cluster, CompileOptions, Diagnostic, Result, RunError, RunOptions, Summary, first_file};

/// A plan, and all that it was made from.
pub struct Program {
    pub plan: Plan,
    pub sources: Sources,
    /// Where the compiler found `sources`.
    files: Vec<PathBuf>,
    /// The file that it was loaded from, if it is a stored plan.
    stored_at: Option<PathBuf>,
}

/// What came of compiling a pipeline, or of loading a plan.
pub struct Compilation {
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if a diagnostic is an error.
    pub program: Option<Program>,
    /// The earlier format of a stored plan that had to be compiled again.
    pub upgraded_from: Option<u32>,
}

/// Compiles the pipeline or SeaTunnel job at `path`. A job's database source that declares no columns is asked for
/// them, over a connection that `connecting` describes.
pub fn compile(path: &Path, options: CompileOptions, connecting: RunOptions) -> Result<Compilation> {
    // Only a job learns columns, and its paths may lead anywhere.
    let connecting = RunOptions { allow_absolute_paths: true, ..with_connectors(connecting) };
    let learn = |source: &_, name: &str| database::describe(source, &connecting, &format!("source `{name}`"));
    let options = CompileOptions { parquet_reader: first_file::PARQUET_READER, ..options };
    let look = |files: &_| first_file::look(files, &connecting);
    clinker_compiler::compile(path, options, learn, look).map(|compiled| Compilation::new(compiled, None))
}

/// Opens the stored plan at `path`. One of an earlier format is compiled again from the sources that it holds.
pub fn load(path: &Path) -> Result<Compilation> {
    let (Stored { version, sources, plan }, stored_at) = (read(path)?, Some(path.to_owned()));
    let Some(plan) = plan else {
        let upgraded = Compilation::new(clinker_compiler::recompile(&sources), stored_at);
        return Ok(Compilation { upgraded_from: Some(version), ..upgraded });
    };
    let program = Some(Program { plan, sources, files: Vec::new(), stored_at });
    Ok(Compilation { diagnostics: Vec::new(), program, upgraded_from: None })
}

/// Compiles the sources inside the stored plan at `path`, whatever its format.
pub fn recompile(path: &Path) -> Result<Compilation> {
    Ok(Compilation::new(clinker_compiler::recompile(&stored_sources(path)?), None))
}

/// The files from which the stored plan at `path` was compiled.
pub fn stored_sources(path: &Path) -> Result<Sources> {
    Ok(read(path)?.sources)
}

/// What the compiler's own database has made of a pipeline, as for the unsaved text of an editor.
impl From<clinker_compiler::Compilation> for Compilation {
    fn from(compiled: clinker_compiler::Compilation) -> Self {
        Self::new(compiled, None)
    }
}

impl Compilation {
    fn new(compiled: clinker_compiler::Compilation, stored_at: Option<PathBuf>) -> Self {
        let clinker_compiler::Compilation { diagnostics, output, files } = compiled;
        let program = output.map(|(plan, sources)| Program { plan, sources, files, stored_at });
        Self { diagnostics, program, upgraded_from: None }
    }
}

impl Program {
    /// Runs it in this process, or on a Spark `cluster`. After an error no output has changed, unless publication
    /// itself failed, which the error then says.
    pub fn run(&self, options: RunOptions, cluster: Option<&Cluster>) -> Result<Summary> {
        let options = self.complete(options);
        let options = self
            .admit(&options, cluster)
            .inspect_err(|error| clinker_engine::record_refusal(&self.plan, &options, error))?;
        match cluster {
            Some(cluster) => clinker_spark::execute(&self.plan, &options, cluster),
            None => clinker_engine::execute(&self.plan, &options),
        }
    }

    /// `options` with the workspace's `[storage]`, if a run can start under them.
    fn admit(&self, options: &RunOptions, cluster: Option<&Cluster>) -> Result<RunOptions> {
        self.check_environment(options)?;
        cluster.map_or(Ok(()), |_| self.check_runs_on_spark())?;
        let options = options.with_storage()?;
        if cluster.is_some() && options.staging.is_some() {
            return Err(RunError::config(
                "inputs cannot be staged for a run on Spark, whose workers read them in place",
            )
            .help(
                "set `enabled = false` under `[storage.staging]` in `clinker.toml`, or leave out `--spark`",
            ));
        }
        options.check_storage().map(|()| options)
    }

    /// BLAKE3, in hex, of the bytes that [`save`](Self::save) writes.
    pub fn digest(&self) -> String {
        container::digest(&self.sources, &self.plan)
    }

    /// What its incremental sources have loaded, as one line of JSON.
    pub fn show_state(&self, options: RunOptions) -> Result<String> {
        self.check_environment(&options)?;
        state::show(&self.plan, &self.complete(options))
    }

    /// Forgets what the incremental `source` has loaded, or all of them. The number of the last increment stays.
    pub fn reset_state(&self, options: RunOptions, source: Option<&str>) -> Result<()> {
        self.check_environment(&options)?;
        state::reset(&self.plan, &self.complete(options), source)
    }

    /// Fails if it has a source that cannot be read on Spark.
    pub fn check_runs_on_spark(&self) -> Result<()> {
        let Some(source) = self.plan.nodes.iter().find(|node| node.is_incremental()) else { return Ok(()) };
        Err(RunError::config(format!(
            "source `{}` is incremental, which `--spark` does not support",
            source.name
        ))
        .code("E400")
        .help("run it without `--spark`, or remove `incremental`"))
    }

    /// Stores it at `path`, which may be none of the files that it is made from, reads or writes under `options`.
    pub fn save(&self, path: &Path, options: RunOptions) -> Result<()> {
        publish::check_auxiliary_path(&self.plan, &self.complete(options), "the plan", path)?;
        // A plan may hold secrets.
        Replacement::write(path, Permissions::Private, &container::encode(&self.sources, &self.plan))
            .map_err(|cause| RunError::file("write", path.display(), &cause))
    }

    /// Adds the bundled connectors to `options`, and the program's own files, which no output may replace.
    pub fn complete(&self, options: RunOptions) -> RunOptions {
        // A stored plan no longer needs its sources, but they are still the user's if they are here.
        let nearby =
            self.plan.files.iter().map(|name| options.input_base.join(name)).filter(|path| path.exists());
        let pipeline_files = if self.stored_at.is_some() { nearby.collect() } else { self.files.clone() };
        RunOptions { plan_path: self.stored_at.clone(), pipeline_files, ..with_connectors(options) }
    }

    /// The node that a plan calls `name`.
    pub(crate) fn node(&self, name: &str) -> Option<NodeId> {
        self.plan.nodes().find(|(_, node)| &*node.name == name).map(|(id, _)| id)
    }

    /// Refuses an environment that disagrees with a stored plan, as that run was meant to do something else.
    pub fn check_environment(&self, options: &RunOptions) -> Result<()> {
        let is_changed =
            |&(name, value): &(&str, &str)| options.environment(name).is_some_and(|now| now != value);
        let (Some(path), Some((name, _))) =
            (&self.stored_at, self.sources.fixed_placeholders().find(is_changed))
        else {
            return Ok(());
        };
        // Either value may be a secret.
        let message = format!(
            "`{}` was compiled with another value of the environment variable `{name}`",
            path.display()
        );
        Err(RunError::config(message).help(format!(
            "compile the pipeline again with this value, or unset `{name}` to run the plan as it is"
        )))
    }
}

fn with_connectors(options: RunOptions) -> RunOptions {
    RunOptions { connectors: options.connectors.or(Some(&clinker_connectors::Bundled)), ..options }
}

/// Whether `path` is a stored plan. Only a regular file is looked into, since a pipe can be read but once.
pub fn is_plan(path: &Path) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && container::is_plan(&start)
}

fn read(path: &Path) -> Result<Stored> {
    let bytes = fs::read(path)
        .map_err(|cause| RunError::config(format!("cannot read `{}`: {cause}", path.display())))?;
    container::decode(&bytes).map_err(|refusal| RunError::config(format!("`{}` {refusal}", path.display())))
}

//! `clinker compile`, and the two ways to a plan: from a pipeline and from a stored one.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clinker_compiler::Compilation;
use clinker_compiler::is_job;
use clinker_plan::container::{self, FORMAT_VERSION, Sources, Stored};
use clinker_plan::{Level, Plan};
use clinker_runtime::error::{Result, RunError, Status};
use clinker_runtime::run::Options;
use clinker_runtime::{database, publish};

use crate::args::{Compile, Workspace};
use crate::output;

pub struct Compiled {
    pub plan: Plan,
    pub sources: Sources,
    /// Where the compiler looked for `sources`.
    pub files: Vec<PathBuf>,
}

pub fn compile(args: &Compile) -> Result<Status> {
    if args.output.as_os_str() == "-" || fs::metadata(&args.output).is_ok_and(|found| !found.is_file()) {
        let message =
            format!("cannot write the plan to `{}`, which is not a regular file", args.output.display());
        return Err(RunError::config(message).help("give `-o` the name of a file, such as `plan.bin`"));
    }
    let compiler = args.workspace.compiler_options(&args.file, &args.rules);
    let mut options = Options {
        input_base: compiler.input_base.clone(),
        output_base: compiler.output_base.clone(),
        workspace: compiler.workspace.clone(),
        environment: args.workspace.environment(),
        datasources: args.workspace.datasources.clone(),
        ..Options::default()
    };
    let Compiled { plan, sources, files } = if is_plan(&args.file) {
        accept(&args.file, clinker_compiler::recompile(&read(&args.file)?.sources), Level::Warn)?
    } else {
        from_pipeline(&args.file, compiler, &args.workspace, Level::Warn)?
    };
    options.pipeline_files = files;
    publish::check_auxiliary_path(&plan, &options, "the plan", &args.output)?;
    write(&args.output, &container::encode(&sources, &plan))
        .map_err(|cause| RunError::file("write", args.output.display(), &cause))?;
    let stored: Vec<_> = sources.environment().map(|(name, _)| format!("`{name}`")).collect();
    if !stored.is_empty() {
        output::stderr(format_args!(
            "note: the plan holds the values of these environment variables: {}\n",
            stored.join(", ")
        ));
    }
    Ok(Status::Success)
}

/// Prints the diagnostics that `level` admits.
pub fn from_pipeline(
    path: &Path,
    options: clinker_compiler::Options,
    workspace: &Workspace,
    level: Level,
) -> Result<Compiled> {
    refuse_plan(path)?;
    if !options.variables.is_empty() && !is_job(path) {
        let message = format!("`-i` is for SeaTunnel jobs, and `{}` is a pipeline", path.display());
        return Err(
            RunError::config(message).help("set `${NAME}` in the environment, and `$vars.NAME` with `--var`")
        );
    }
    // Only a SeaTunnel job learns columns, and its paths may lead anywhere.
    let connecting = Options {
        input_base: options.input_base.clone(),
        allow_absolute_paths: true,
        environment: workspace.environment(),
        datasources: workspace.datasources.clone(),
        connectors: Some(&clinker_connectors::Bundled),
        ..Options::default()
    };
    let learn = |source: &_, name: &str| database::describe(source, &connecting, &format!("source `{name}`"));
    accept(path, clinker_compiler::compile(path, options, learn)?, level)
}

/// A plan of an earlier format is compiled again, from the sources that it holds.
pub fn from_stored(path: &Path, level: Level) -> Result<(Plan, Sources)> {
    let Stored { version, sources, plan } = read(path)?;
    if let Some(plan) = plan {
        return Ok((plan, sources));
    }
    if level >= Level::Warn {
        output::stderr(format_args!(
            "warning: `{0}` is a plan of format {version}, and is upgraded to format {FORMAT_VERSION} for this run\n  \
             help: to upgrade the file, run `clinker compile {0} -o {0}`\n",
            path.display()
        ));
    }
    let Compiled { plan, sources, .. } = accept(path, clinker_compiler::recompile(&sources), level)?;
    Ok((plan, sources))
}

/// A run whose environment disagrees with the plan was meant to do something else. Either value may be a secret.
pub fn refuse_changed_variables(path: &Path, sources: &Sources, options: &Options) -> Result<()> {
    let is_changed =
        |&(name, value): &(&str, &str)| options.environment(name).is_some_and(|now| now != value);
    let Some((name, _)) = sources.fixed_placeholders().find(is_changed) else { return Ok(()) };
    let message =
        format!("`{}` was compiled with another value of the environment variable `{name}`", path.display());
    Err(RunError::config(message).help(format!(
        "compile the pipeline again with this value, or unset `{name}` to run the plan as it is"
    )))
}

fn accept(
    path: &Path,
    Compilation { mut diagnostics, output, files }: Compilation,
    level: Level,
) -> Result<Compiled> {
    diagnostics.retain(|diagnostic| diagnostic.is_error() || level >= Level::Warn);
    output::diagnostics(&diagnostics);
    output.map(|(plan, sources)| Compiled { plan, sources, files }).ok_or_else(|| {
        let count = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        RunError::config(format!(
            "`{}` has {count} error{}",
            path.display(),
            if count == 1 { "" } else { "s" }
        ))
    })
}

pub fn refuse_plan(path: &Path) -> Result<()> {
    if !is_plan(path) {
        return Ok(());
    }
    let message = format!("`{}` is a plan, not a pipeline", path.display());
    Err(RunError::config(message).help("run it with `clinker exec`"))
}

/// Only a regular file is looked into, since a pipe can be read but once.
fn is_plan(path: &Path) -> bool {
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

/// The old plan stays whole until the new one is. A temporary file has mode 0600, which suits a plan, as that may
/// hold secrets.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new().prefix(".clinker-").tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

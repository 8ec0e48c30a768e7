//! `clinker compile`, and the diagnostics on the way to a program.

use std::fs;
use std::path::Path;

use clinker::{Compilation, CompileOptions, Program, Result, RunError, RunOptions, Status, is_plan};
use clinker_compiler::is_job;
use clinker_plan::Level;
use clinker_plan::container::FORMAT_VERSION;

use crate::args::{Compile, Rules, Workspace};
use crate::output;

pub fn compile(args: &Compile) -> Result<Status> {
    if args.output.as_os_str() == "-" || fs::metadata(&args.output).is_ok_and(|found| !found.is_file()) {
        let message =
            format!("cannot write the plan to `{}`, which is not a regular file", args.output.display());
        return Err(RunError::config(message).help("give `-o` the name of a file, such as `plan.bin`"));
    }
    let compiler = CompileOptions { lints: true, ..args.workspace.compiler_options(&args.file, &args.rules) };
    let options = run_options(&compiler, &args.workspace);
    let program = if is_plan(&args.file) {
        refuse_overlays(&args.file, &args.rules)?;
        accept(&args.file, clinker::recompile(&args.file)?, Level::Warn)?
    } else {
        from_pipeline(&args.file, compiler, &args.workspace, Level::Warn)?
    };
    program.save(&args.output, options)?;
    let stored: Vec<_> = program.sources.environment().map(|(name, _)| format!("`{name}`")).collect();
    if !stored.is_empty() {
        output::stderr(format_args!(
            "note: the plan holds the values of these environment variables: {}\n",
            stored.join(", ")
        ));
    }
    Ok(Status::Success)
}

/// The folders and connection settings with which a pipeline compiled under `compiler` runs.
pub fn run_options(compiler: &CompileOptions, workspace: &Workspace) -> RunOptions {
    RunOptions {
        input_base: compiler.input_base.clone(),
        output_base: compiler.output_base.clone(),
        workspace: compiler.root().to_owned(),
        environment: workspace.environment(),
        datasources: workspace.datasources.clone(),
        ..RunOptions::default()
    }
}

/// Compiles the pipeline at `path`, and prints the diagnostics that `level` admits.
pub fn from_pipeline(
    path: &Path,
    options: CompileOptions,
    workspace: &Workspace,
    level: Level,
) -> Result<Program> {
    accept(path, compilation(path, options, workspace)?, level)
}

/// Compiles the pipeline at `path`, and prints nothing.
pub fn compilation(path: &Path, options: CompileOptions, workspace: &Workspace) -> Result<Compilation> {
    refuse_plan(path)?;
    if !options.variables.is_empty() && !is_job(path) {
        let message = format!("`-i` is for SeaTunnel jobs, and `{}` is a pipeline", path.display());
        return Err(
            RunError::config(message).help("set `${NAME}` in the environment, and `$vars.NAME` with `--var`")
        );
    }
    let connecting = run_options(&options, workspace);
    clinker::compile(path, options, connecting)
}

/// Prints what `level` admits of a compilation's diagnostics, and gives its program.
pub fn accept(path: &Path, compilation: Compilation, level: Level) -> Result<Program> {
    let Compilation { mut diagnostics, program, upgraded_from } = compilation;
    if let Some(version) = upgraded_from.filter(|_| level >= Level::Warn) {
        output::stderr(format_args!(
            "warning: `{0}` is a plan of format {version}, and is upgraded to format {FORMAT_VERSION} for this run\n  \
             help: to upgrade the file, run `clinker compile {0} -o {0}`\n",
            path.display()
        ));
    }
    diagnostics.retain(|diagnostic| diagnostic.is_error() || level >= Level::Warn);
    output::diagnostics(&diagnostics);
    program.ok_or_else(|| {
        let count = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        RunError::config(format!(
            "`{}` has {count} error{}",
            path.display(),
            if count == 1 { "" } else { "s" }
        ))
    })
}

/// Fails if `path` is a compiled plan, where a pipeline is expected.
pub fn refuse_plan(path: &Path) -> Result<()> {
    if !is_plan(path) {
        return Ok(());
    }
    let message = format!("`{}` is a plan, not a pipeline", path.display());
    Err(RunError::config(message).help("run it with `clinker exec`"))
}

/// Fails if the flags ask for overlays on the plan at `path`.
pub fn refuse_overlays(path: &Path, rules: &Rules) -> Result<()> {
    if rules.selection().is_empty() {
        return Ok(());
    }
    let message =
        format!("`{}` is a plan, whose channel and groups were chosen when it was compiled", path.display());
    Err(RunError::config(message).help("leave out `--channel` and `--group`, or give the pipeline"))
}

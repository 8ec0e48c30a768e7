//! `clinker preview`.

use std::path::Path;

use clinker::{CompileOptions, Program, Result, RunOptions, Status};
use clinker_plan::Level;

use crate::args::{Preview, PreviewFormat, Workspace};
use crate::{compile, output, terminal};

pub fn preview(args: &Preview) -> Result<Status> {
    let (program, folders, folder) = if clinker::is_plan(&args.file) {
        compile::refuse_overlays(&args.file, &args.rules)?;
        let program = compile::accept(&args.file, clinker::load(&args.file)?, Level::Warn)?;
        (program, args.workspace.folders_of_plan(), None)
    } else {
        let compiler = args.workspace.compiler_options(&args.file, &args.rules);
        (
            compile::from_pipeline(&args.file, compiler.clone(), &args.workspace, Level::Warn)?,
            compiler,
            args.file.parent(),
        )
    };
    let options = RunOptions { vars: args.vars.clone(), ..options(&program, &folders, &args.workspace) };
    terminal::cancel_on_signals(&options.cancellation)?;
    if let Some((source, row)) = &args.trace {
        output::stdout(program.trace(source, *row, folder.unwrap_or(Path::new("")), options)?)?;
        return Ok(Status::Success);
    }
    let node = program.output(args.node.as_deref())?;
    let condition = match args.condition.as_ref().map(|text| program.condition(&node, text)).transpose() {
        Ok(condition) => condition,
        Err(diagnostics) => {
            output::diagnostics(&diagnostics);
            return Ok(Status::Config);
        }
    };
    let rows = program.preview(&node, args.rows, condition, options, None)?;
    output::stdout(match args.format {
        PreviewFormat::Table => rows.table(),
        PreviewFormat::Csv => rows.csv()?,
        PreviewFormat::Json => rows.json(),
    })?;
    Ok(Status::Success)
}

/// The options with which `program` reads its real input.
pub fn options(program: &Program, folders: &CompileOptions, workspace: &Workspace) -> RunOptions {
    let allow_absolute_paths = workspace.allows_absolute_paths() || !program.plan.settings.confines_paths;
    RunOptions { allow_absolute_paths, quiet: true, ..compile::run_options(folders, workspace) }
}

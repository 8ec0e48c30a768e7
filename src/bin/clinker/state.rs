//! `clinker state`.

use clinker::{Program, Result, RunOptions, Status, is_plan};

use crate::args::{State, StateCommand};
use crate::{compile, output, terminal, vars_file};

pub fn state(command: &StateCommand) -> Result<Status> {
    match command {
        StateCommand::Show(args) => {
            let (program, options) = open(args)?;
            output::stdout(program.show_state(options)?)?;
        }
        StateCommand::Reset { state: args, source } => {
            let (program, options) = open(args)?;
            terminal::cancel_on_signals(&options.cancellation)?;
            program.reset_state(options, source.as_deref())?;
        }
    }
    Ok(Status::Success)
}

/// The pipeline or plan, and the options under which `run` or `exec` would find its state.
fn open(State { file, workspace, rules, vars, vars_files, log }: &State) -> Result<(Program, RunOptions)> {
    let (program, folders) = if is_plan(file) {
        compile::refuse_overlays(file, rules)?;
        (compile::accept(file, clinker::load(file)?, log.log_level)?, workspace.folders_of_plan())
    } else {
        let folders = workspace.compiler_options(file, rules);
        (compile::from_pipeline(file, folders.clone(), workspace, log.log_level)?, folders)
    };
    let options = RunOptions {
        allow_absolute_paths: workspace.allows_absolute_paths(),
        vars: vars_file::merge(&program.plan, vars_files, vars)?,
        log_level: log.log_level,
        ..compile::run_options(&folders, workspace)
    };
    Ok((program, options))
}

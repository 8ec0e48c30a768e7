//! `clinker run` and `clinker exec`.

use std::path::Path;
use std::sync::Arc;

use clinker::{
    Cancellation, Compilation, CompileOptions, Meter, Preview, Program, Result, RunError, RunOptions, Status,
};
use clinker_engine::observe;
use clinker_engine::optimise::PASSES;
use clinker_engine::run::Run;
use clinker_plan::sink::Destination;
use clinker_plan::{Level, Node, NodeKind, Plan};

use crate::args::{self, Execution, Explanation, Workspace};
use crate::machine::{Machine, stdout_conflict};
use crate::terminal::{self, Terminal};
use crate::{allocator, compile, output, summary, vars_file};

pub fn run(args: &args::Run) -> Result<Status> {
    analysed(&args.execution, |machine, table| {
        let mut compiler = args.workspace.compiler_options(&args.file, &args.rules);
        compiler.looks_at_remote_files = !only_describes(&args.execution);
        let compilation = compile::compilation(&args.file, compiler.clone(), &args.workspace)?;
        let program = accept(&args.file, compilation, &args.execution, machine)?;
        let options = options(
            &program.plan,
            args.file.display().to_string(),
            &compiler,
            &args.workspace,
            &args.execution,
        )?;
        execute(&program, options, &args.execution, machine, table)
    })
}

pub fn exec(args: &args::Exec) -> Result<Status> {
    analysed(&args.execution, |machine, table| {
        let program = accept(&args.plan, clinker::load(&args.plan)?, &args.execution, machine)?;
        let folders = args.workspace.folders_of_plan();
        let options = options(
            &program.plan,
            program.plan.files[0].clone(),
            &folders,
            &args.workspace,
            &args.execution,
        )?;
        execute(&program, options, &args.execution, machine, table)
    })
}

/// Does `work`, and prints the table of `--analyze` that it leaves after all else, its error included.
fn analysed(
    args: &Execution,
    work: impl FnOnce(Option<&Arc<Machine>>, &mut String) -> Result<Status>,
) -> Result<Status> {
    let mut table = String::new();
    let status =
        supervised(args, |machine| work(machine, &mut table)).unwrap_or_else(|error| output::error(&error));
    output::stderr(table);
    Ok(status)
}

/// Does `work`, under `--machine` between the first and the final event.
fn supervised(
    args: &Execution,
    work: impl FnOnce(Option<&Arc<Machine>>) -> Result<Status>,
) -> Result<Status> {
    if args.machine.is_none() {
        return work(None);
    }
    output::make_plain();
    let cancellation = Cancellation::default();
    terminal::cancel_on_signals(&cancellation)?;
    let machine = Machine::start(args.batch_id.as_deref(), cancellation)?;
    let is_stdout = |path: &Path| ["-", "/dev/stdout"].map(Path::new).contains(&path);
    let rivals = [
        (args.explain.is_some(), "`--explain`"),
        (args.dry_run, "`--dry-run`"),
        (args.lineage.is_some(), "`--lineage`"),
        (args.lineage_events.as_deref().is_some_and(is_stdout), "`--lineage-events -`"),
    ];
    machine.finish(match rivals.into_iter().find(|(is_given, _)| *is_given) {
        Some((_, rival)) => Err(stdout_conflict(rival)),
        None => work(Some(&machine)),
    })
}

/// Prints the diagnostics of the pipeline or plan at `path`, and gives its program.
fn accept(
    path: &Path,
    compilation: Compilation,
    args: &Execution,
    machine: Option<&Arc<Machine>>,
) -> Result<Program> {
    machine.inspect(|machine| machine.note_diagnostics(&compilation.diagnostics));
    let program = compile::accept(path, compilation, args.log.log_level)?;
    let Some(machine) = machine else { return Ok(program) };
    machine.note_plan(&program)?;
    let prints = |node: &&Node| matches!(&node.kind, NodeKind::Sink(sink) if sink.writes_standard_output());
    match program.plan.nodes.iter().find(prints) {
        Some(node) => Err(stdout_conflict(&format!("sink `{}`, which writes there", node.name))),
        None => Ok(program),
    }
}

fn options(
    plan: &Plan,
    pipeline_path: String,
    folders: &CompileOptions,
    workspace: &Workspace,
    args: &Execution,
) -> Result<RunOptions> {
    let defaults = compile::run_options(folders, workspace);
    let block_bytes = match std::env::var("CLINKER_BLOCK_BYTES") {
        Ok(text) => text.parse().ok().filter(|bytes| (1..=1 << 26).contains(bytes)).ok_or_else(|| {
            RunError::config(format!(
                "CLINKER_BLOCK_BYTES must be a number from 1 to {}, but is `{text}`",
                1 << 26
            ))
        })?,
        Err(_) => defaults.block_bytes,
    };
    let terminal = match reports(args) {
        false => Terminal::Silent,
        true if output::is_terminal() => Terminal::Bar,
        true => Terminal::Lines,
    };
    Ok(RunOptions {
        allow_absolute_paths: workspace.allows_absolute_paths() || !plan.settings.confines_paths,
        pipeline_path,
        force: args.force,
        reprocess: args.reprocess.clone(),
        full_refresh: args.full_refresh,
        threads: args.threads,
        memory_limit: args.memory_limit.and_then(|limit| limit.0),
        spill_dir: args.spill_dir.clone(),
        block_bytes,
        disabled_passes: disabled_passes()?,
        vars: vars_file::merge(plan, &args.vars_files, &args.vars)?,
        inputs: args.inputs.iter().map(|(source, path)| (source.clone(), path.into())).collect(),
        batch_id: args.batch_id.clone(),
        log_level: args.log.log_level,
        quiet: args.quiet,
        host: Arc::new(terminal),
        meter: args.analyze.then(|| Arc::new(Meter::new(plan))),
        preview: args.dry_run_n.map(|records| Preview { records, output: args.dry_run_output.clone() }),
        metrics_spool: args.metrics_spool_dir.clone(),
        lineage_events: args.lineage_events.clone(),
        ..defaults
    })
}

/// The optimiser's passes that a test turns off.
fn disabled_passes() -> Result<Vec<String>> {
    let given = std::env::var("CLINKER_DISABLE_PASSES").unwrap_or_default();
    let known: Vec<&str> = PASSES.iter().map(|pass| pass.name).collect();
    let names = if given == "all" { known.clone() } else { given.split_terminator(',').collect() };
    match names.iter().find(|name| !known.contains(name)) {
        None => Ok(names.into_iter().map(str::to_owned).collect()),
        Some(name) => {
            Err(RunError::config(format!("CLINKER_DISABLE_PASSES names `{name}`, which is no pass"))
                .help(format!("give `all`, or some of these with commas between: {}", known.join(","))))
        }
    }
}

fn execute(
    program: &Program,
    options: RunOptions,
    args: &Execution,
    machine: Option<&Arc<Machine>>,
    table: &mut String,
) -> Result<Status> {
    if only_describes(args) {
        program.check_environment(&options)?;
        args.spark.cluster().map_or(Ok(()), |_| program.check_runs_on_spark())?;
        return describe(program, &program.complete(options).with_storage()?, args).map(|()| Status::Success);
    }
    let options = match machine {
        Some(machine) => machine.hosting(options),
        None => terminal::cancel_on_signals(&options.cancellation).map(|()| options)?,
    };
    allocator::keep_within(options.memory_limit.unwrap_or(program.plan.settings.memory_limit));
    let meter = options.meter.clone();
    let summary = program.run(options, args.spark.cluster().as_ref());
    table.extend(meter.map(|meter| program.analysis(&meter)));
    let summary = summary?;
    if reports(args) {
        if output::is_terminal() && !summary.outputs.is_empty() {
            output::stderr(summary::table(&summary.outputs, output::has_colour()));
        } else if args.log.log_level >= Level::Debug {
            output::stderr(summary::lines(&summary.outputs));
        }
        if machine.is_some()
            || clinker_engine::writes_to_stdout(&program.plan)
            || args.lineage_events.as_deref() == Some(Path::new("-"))
        {
            output::stderr(&summary);
        } else if let Err(error) = output::stdout(&summary) {
            // The outputs are published, and the status must say so.
            output::stderr(format_args!("warning: {}\n", error.message));
        }
    }
    Ok(summary.status())
}

/// Whether a run shows its progress and its summary.
fn reports(args: &Execution) -> bool {
    !args.quiet && !args.dry_run && args.log.log_level >= Level::Info
}

/// Whether the flags ask about the plan, and have no data read.
fn only_describes(args: &Execution) -> bool {
    (args.dry_run && args.dry_run_n.is_none()) || args.explain.is_some() || args.lineage.is_some()
}

/// What the flags that read no input ask for.
fn describe(program: &Program, options: &RunOptions, args: &Execution) -> Result<()> {
    let plan = &program.plan;
    let run = Run::new(plan, options)?;
    if let Some(path) = &args.lineage {
        observe::export_lineage(&run, path)?;
    }
    match args.explain {
        Some(Explanation::Html) => output::stdout(program.html()),
        Some(Explanation::Plan(format)) if args.spark.cluster().is_some() => {
            output::stdout(clinker_spark::explain(plan, options, format))
        }
        Some(Explanation::Plan(format)) => output::stdout(observe::explain(plan, options, format)),
        None if args.dry_run => output::stdout(sinks(plan)),
        None => Ok(()),
    }
}

/// A line for each sink, as they were declared.
fn sinks(plan: &Plan) -> String {
    let mut nodes: Vec<_> = plan.nodes.iter().collect();
    nodes.sort_by_key(|node| node.declared);
    let lines = nodes.into_iter().filter_map(|node| {
        let NodeKind::Sink(sink) = &node.kind else { return None };
        let place = match &sink.destination {
            Destination::Bytes(output) => {
                output.location.files().map_or("standard output", |files| &files.path.written)
            }
            Destination::Database(target) => &format!("{} in {}", target.load, target.connection),
            Destination::Assert(_) => "nowhere",
        };
        Some(format!("sink {} -> {}\n", node.name, clinker_plan::url::shown(place)))
    });
    lines.collect()
}

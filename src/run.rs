//! `clinker run` and `clinker exec`.

use std::path::{Path, PathBuf};

use clinker_plan::sink::Target;
use clinker_plan::{Level, NodeKind, Plan};
use clinker_runtime::error::{Result, RunError, Status};
use clinker_runtime::observe::progress::Progress;
use clinker_runtime::run::{Options, Preview, Run};
use clinker_runtime::{interrupt, observe};

use crate::args::{self, Execution, Workspace};
use crate::compile::Compiled;
use crate::{compile, output, summary};

pub fn run(args: &args::Run) -> Result<Status> {
    let compiler = args.workspace.compiler_options(&args.file, &args.rules);
    let bases = [&compiler.input_base, &compiler.output_base, &compiler.workspace].map(PathBuf::clone);
    let Compiled { plan, files, .. } =
        compile::from_pipeline(&args.file, compiler, &args.workspace, args.execution.log.log_level)?;
    let options = options(&plan, args.file.display().to_string(), bases, &args.workspace, &args.execution)?;
    execute(&plan, &Options { pipeline_files: files, ..options }, &args.execution)
}

pub fn exec(args: &args::Exec) -> Result<Status> {
    let (plan, sources) = compile::from_stored(&args.plan, args.execution.log.log_level)?;
    let base = args.workspace.base_dir.clone().unwrap_or_default();
    let options = options(
        &plan,
        plan.files[0].clone(),
        [&base; 3].map(PathBuf::clone),
        &args.workspace,
        &args.execution,
    )?;
    compile::refuse_changed_variables(&args.plan, &sources, &options)
        .inspect_err(|error| clinker_runtime::record_refusal(&plan, &options, error))?;
    // The files that the plan was compiled from are no longer needed, but are still the user's if they are here.
    let pipeline_files = plan.files.iter().map(|name| base.join(name)).filter(|path| path.exists()).collect();
    execute(
        &plan,
        &Options { plan_path: Some(args.plan.clone()), pipeline_files, ..options },
        &args.execution,
    )
}

fn options(
    plan: &Plan,
    pipeline_path: String,
    [input_base, output_base, workspace_folder]: [PathBuf; 3],
    workspace: &Workspace,
    args: &Execution,
) -> Result<Options> {
    let defaults = Options::default();
    let block_bytes = match std::env::var("CLINKER_BLOCK_BYTES") {
        Ok(text) => text.parse().ok().filter(|bytes| (1..=1 << 26).contains(bytes)).ok_or_else(|| {
            RunError::config(format!(
                "CLINKER_BLOCK_BYTES must be a number from 1 to {}, but is `{text}`",
                1 << 26
            ))
        })?,
        Err(_) => defaults.block_bytes,
    };
    Ok(Options {
        allow_absolute_paths: workspace.allows_absolute_paths() || !plan.settings.confines_paths,
        pipeline_path,
        plan_path: None,
        pipeline_files: Vec::new(),
        input_base,
        output_base,
        force: args.force,
        threads: args.threads,
        memory_limit: args.memory_limit.and_then(|limit| limit.0),
        spill_dir: args.spill_dir.clone(),
        block_bytes,
        vars: args.vars.clone(),
        environment: workspace.environment(),
        batch_id: args.batch_id.clone(),
        log_level: args.log.log_level,
        quiet: args.quiet,
        progress: reports(args).then(|| if output::is_terminal() { Progress::Bar } else { Progress::Lines }),
        preview: args.dry_run_n.map(|records| Preview { records, output: args.dry_run_output.clone() }),
        workspace: workspace_folder,
        metrics_spool: args.metrics_spool_dir.clone(),
        lineage_events: args.lineage_events.clone(),
        datasources: workspace.datasources.clone(),
        connectors: Some(&clinker_connectors::Bundled),
    })
}

fn execute(plan: &Plan, options: &Options, args: &Execution) -> Result<Status> {
    if (args.dry_run && options.preview.is_none()) || args.explain.is_some() || args.lineage.is_some() {
        return describe(plan, options, args).map(|()| Status::Success);
    }
    interrupt::install()?;
    let summary = match args.spark.cluster() {
        Some(cluster) => clinker_spark::execute(plan, options, &cluster),
        None => clinker_runtime::execute(plan, options),
    }?;
    if reports(args) {
        if output::is_terminal() && !summary.outputs.is_empty() {
            output::stderr(summary::table(&summary.outputs, output::has_colour()));
        } else if options.log_level >= Level::Debug {
            output::stderr(summary::lines(&summary.outputs));
        }
        if clinker_runtime::writes_to_stdout(plan) || args.lineage_events.as_deref() == Some(Path::new("-")) {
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

/// What the flags that read no input ask for.
fn describe(plan: &Plan, options: &Options, args: &Execution) -> Result<()> {
    let run = Run::new(plan, options)?;
    if let Some(path) = &args.lineage {
        observe::export_lineage(&run, path)?;
    }
    match args.explain {
        Some(format) if args.spark.cluster().is_some() => {
            output::stdout(clinker_spark::explain(plan, format))
        }
        Some(format) => output::stdout(observe::explain(plan, format)),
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
        let place = match &sink.target {
            Target::File(target) => &target.path.written,
            Target::Database(target) => &format!("{} in {}", target.load, target.connection),
            Target::Folder(folder) => &folder.path.to_string(),
            Target::Assert(_) => "nowhere",
            Target::Console => "standard output",
        };
        Some(format!("sink {} -> {place}\n", node.name))
    });
    lines.collect()
}

//! `clinker lsp`, and the commands as its client uses them: on unsaved text, and with what they print as the result.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use clinker::testing::{self, TestOptions};
use clinker::{Cancellation, Compilation, Program, Result, RunError, RunOptions, Status};
use clinker_columns::sync::lock;
use clinker_compiler::Database;
use clinker_compiler::diagnostic::render;
use clinker_compiler::editor::{GuessedColumn, Samples, Snapshot};
use clinker_engine::context::{Context, FailedRecord, Observer};
use clinker_lsp::Tools;
use clinker_plan::{Level, NodeId, NodeKind};

use crate::args::{Lsp, Preview, Rules, Workspace};
use crate::{check, preview, test};

pub fn lsp(args: &Lsp) -> Result<Status> {
    let commands = Commands { workspace: args.workspace.clone(), rules: args.rules.clone() };
    match clinker_lsp::serve(check::configure(&args.workspace, &args.rules), Arc::new(commands)) {
        Ok(true) => Ok(Status::Success),
        // The protocol asks for status 1 when `shutdown` has not come first.
        Ok(false) => Ok(Status::Config),
        Err(cause) => Err(RunError::io(format!("cannot talk to the editor: {cause}"))),
    }
}

struct Commands {
    workspace: Workspace,
    rules: Rules,
}

impl Commands {
    /// The program and the options to run it with, or else what is wrong with it.
    fn compile(&self, snapshot: &Snapshot) -> Result<(Program, RunOptions), String> {
        let (database, compiler) = (
            Database::over(snapshot.unsaved.clone()),
            self.workspace.compiler_options(&snapshot.path, &self.rules),
        );
        let Compilation { diagnostics, program, .. } =
            database.compile(database.unit(&snapshot.path, compiler.clone())).into();
        let program = program.ok_or_else(|| render::terminal(&diagnostics, false))?;
        let options = preview::options(&program, &compiler, &self.workspace);
        Ok((program, RunOptions { log_level: Level::Error, threads: Some(NonZeroUsize::MIN), ..options }))
    }
}

impl Tools for Commands {
    fn samples(&self, snapshot: &Snapshot, cancelled: Arc<AtomicBool>) -> Samples {
        let Ok((program, options)) = self.compile(snapshot) else { return Samples::default() };
        program.samples(RunOptions { cancellation: Cancellation(cancelled), ..options })
    }

    fn preview(&self, snapshot: &Snapshot, node: &str) -> String {
        let (program, options) = match self.compile(snapshot) {
            Ok(compiled) => compiled,
            Err(diagnostics) => return diagnostics,
        };
        let failures = Failures::default();
        let rows = program.output(Some(node)).and_then(|output| {
            refuse_standard_input(&program, output.node)?;
            program.preview(&output, Preview::ROWS, None, options, Some(&failures))
        });
        rows.map_or_else(|error| format!("{error}\n"), |rows| rows.table()) + &lock(&failures.0).concat()
    }

    fn test(&self, snapshot: &Snapshot, name: &str) -> String {
        let (unsaved, only) = (snapshot.unsaved.clone(), Some(name.to_owned()));
        let options = TestOptions { unsaved, only, ..test::options(&self.workspace, &self.rules) };
        match testing::run(std::slice::from_ref(&snapshot.path), &options) {
            Ok(report) => render::terminal(&report.diagnostics, false) + &report.text(),
            Err(error) => format!("{error}\n"),
        }
    }

    fn columns(&self, file: &Path, format: &str) -> Vec<GuessedColumn> {
        clinker_init::columns_of(file, format).unwrap_or_default()
    }
}

/// The server's standard input is the editor's connection to it.
fn refuse_standard_input(program: &Program, node: NodeId) -> Result<()> {
    let mut pending = vec![node];
    let mut seen = vec![false; program.plan.nodes.len()];
    while let Some(id) = pending.pop() {
        let node = program.plan.node(id);
        if matches!(&node.kind, NodeKind::Source(source) if source.reads_standard_input()) {
            let message =
                format!("source `{}` reads standard input, and an editor has none to give", node.name);
            return Err(RunError::config(message).help("run `clinker preview` in a terminal"));
        }
        if !std::mem::replace(&mut seen[id.index()], true) {
            pending.extend(node.inputs.iter().map(|input| input.node).chain(node.after.iter().copied()));
        }
    }
    Ok(())
}

/// The lines about the first records that a preview passes over.
#[derive(Default)]
struct Failures(Mutex<Vec<String>>);

impl Observer for Failures {
    fn failed(&self, _: &Context<'_>, _: NodeId, record: FailedRecord<'_>) {
        const MOST_LINES: usize = 100;
        let mut lines = lock(&self.0);
        if lines.len() < MOST_LINES {
            lines.push(format!("warning: passed over: {}\n", (record.describe)()));
        }
    }
}

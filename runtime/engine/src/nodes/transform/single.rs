//! Runs a program on one record, outside any pipeline.

use std::num::NonZeroUsize;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, RowOrigin, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_formats::input_file::InputFile;
use clinker_plan::node::Transform;
use clinker_plan::{Level, Node, NodeId, NodeKind, Plan, Schema, Settings, Value};

use super::program::Program;
use crate::context::Options;
use crate::eval::Selection;
use crate::run::Run;

/// The records that the program of `transform` gives for `record`, each with a value for every slot of `output`.
/// What it logs goes to standard error.
pub fn run_on_record(
    transform: &Transform,
    output: Arc<Schema>,
    record: Vec<Value>,
    log_level: Level,
) -> Result<Vec<Vec<Value>>> {
    let plan = plan_of(transform, output.clone());
    let options = Options { threads: Some(NonZeroUsize::MIN), log_level, ..Options::default() };
    let mut run = Run::new(&plan, &options)?;
    let file = run.context.inputs.add(InputFile::new(NodeId(0), "<inline>".into(), "<inline>".into()));
    let batch = Batch {
        columns: record.into_iter().map(|value| Arc::new(Column::constant(value, 1))).collect(),
        carried: Carried::default(),
        origins: RowOrigins::Run { first: RowOrigin::new(file, 1), len: 1 },
    };
    let program = Program::new(&run, transform, &output);
    let mut records = Vec::new();
    Selection::all(1).in_parts(&mut |rows| {
        let executed = program.execute(&batch, rows, 0, &mut Default::default(), &mut || Ok(()))?;
        executed.report.notes.iter().for_each(|note| run.log.line(note.level, &note.line));
        if let Some(fault) = executed.report.faults.values().next() {
            return Err(RunError::data(format!("<inline>, row 1: {}", fault.describe())).into());
        }
        let output = program.assemble(&batch, &executed.records);
        records
            .extend((0..output.len()).map(|row| output.columns.iter().map(|each| each.value(row)).collect()));
        Ok(())
    })?;
    Ok(records)
}

/// A plan of the one node, which gives system values and variables something to refer to.
pub(super) fn plan_of(transform: &Transform, schema: Arc<Schema>) -> Plan {
    let node = Node {
        name: "eval".into(),
        place: Default::default(),
        declared: 0,
        inputs: Vec::new(),
        after: Vec::new(),
        column_types: Vec::new(),
        schema,
        kind: NodeKind::Transform(Box::new(transform.clone())),
    };
    Plan {
        name: "eval".into(),
        files: vec!["<inline>".into()],
        source_hash: [0; 32],
        overlays: Default::default(),
        settings: Settings {
            memory_limit: u64::MAX,
            threads: None,
            metrics_spool: None,
            state: None,
            confines_paths: true,
        },
        vars: Vec::new(),
        errors: Default::default(),
        nodes: vec![node],
    }
}

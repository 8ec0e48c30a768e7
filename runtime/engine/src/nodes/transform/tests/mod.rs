//! Holds the columnar evaluation of random programs equal to a plain walk, one record at a time.

mod generate;
mod plain;
mod samples;
mod threads;
mod types;

use std::num::NonZeroUsize;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, RowOrigin, RowOrigins};
use clinker_columns::memory::Memory;
use clinker_formats::input_file::InputFile;
use clinker_plan::expr::Scope;
use clinker_plan::node::Transform;
use clinker_plan::{Level, NodeId, Schema, Value};
use fastrand::Rng;

use self::plain::{Plain, Verdict};
use super::distinct::Distinct;
use super::keys;
use super::program::Program;
use super::single::plan_of;
use crate::context::Options;
use crate::eval::Selection;
use crate::run::Run;

#[test]
fn columns_give_what_single_records_give() {
    let programs = std::env::var("PROGRAMS").map_or(2000, |count| count.parse().unwrap());
    let (mut given, mut failed) = (0, 0);
    for seed in 0..programs {
        let mut rng = Rng::with_seed(seed);
        let (transform, output) = generate::transform(&mut rng);
        let records = samples::records(&mut rng, 24);
        let mut plain = Plain::new(&transform, &output);
        let expected: Vec<Verdict> =
            (1..).zip(&records).map(|(row, record)| plain.run(record, row)).collect();
        for block in [records.len(), rng.usize(1..12)] {
            let (actual, variable) = by_columns(&transform, &output, &records, block, &mut rng);
            for ((actual, expected), record) in actual.iter().zip(&expected).zip(&records) {
                assert_eq!(actual, expected, "seed {seed}, blocks of {block}, {record:?}\n{transform:?}");
            }
            assert_eq!(variable, plain.variable, "seed {seed}, blocks of {block}");
        }
        given += expected
            .iter()
            .filter(|verdict| verdict.records.as_ref().is_ok_and(|all| !all.is_empty()))
            .count();
        failed += expected.iter().filter(|verdict| verdict.records.is_err()).count();
    }
    assert!(given > failed && failed > given / 20, "a poor mix: {given} records given, {failed} failed");
}

/// What becomes of each record, and the variable's final value.
fn by_columns(
    transform: &Transform,
    output: &Schema,
    records: &[Vec<Value>],
    block: usize,
    rng: &mut Rng,
) -> (Vec<Verdict>, Value) {
    let plan = plan_of(transform, Arc::new(output.clone()));
    let options = Options { threads: Some(NonZeroUsize::MIN), log_level: Level::Trace, ..Options::default() };
    let mut run = Run::new(&plan, &options).unwrap();
    let file = run.context.inputs.add(InputFile::new(NodeId(0), "in".into(), "in".into()));
    let program = Program::new(&run, transform, output);
    let mut all = Vec::new();
    for records in records.chunks(block) {
        let batch = batch_of(records, RowOrigin::new(file, all.len() as u64 + 1), rng);
        let rows = Selection::all(batch.len());
        let executed = program.execute(&batch, &rows, 0, &mut Default::default(), &mut || Ok(())).unwrap();
        let mut verdicts = vec![Verdict { records: Ok(Vec::new()), lines: Vec::new() }; batch.len()];
        let output = program.assemble(&batch, &executed.records);
        assert!(executed.records.parents().is_sorted());
        for (row, &parent) in executed.records.parents().iter().enumerate() {
            let record = output.columns.iter().map(|column| column.value(row)).collect();
            verdicts[parent as usize].records.as_mut().unwrap().push(record);
        }
        for (row, fault) in executed.report.faults {
            assert_eq!(verdicts[row as usize].records, Ok(Vec::new()), "a failed record gives nothing");
            verdicts[row as usize].records = Err(fault);
        }
        executed.report.notes.into_iter().for_each(|note| verdicts[note.row as usize].lines.push(note.line));
        executed.writes.commit(&run);
        all.extend(verdicts);
    }
    (all, run.variables.get(Scope::Pipeline, &generate::VARIABLE.into(), None, ""))
}

fn batch_of(records: &[Vec<Value>], first: RowOrigin, rng: &mut Rng) -> Batch {
    let column =
        |slot: usize| samples::column(records.iter().map(|record| record[slot].clone()).collect(), rng);
    Batch {
        columns: (0..records[0].len()).map(column).map(Arc::new).collect(),
        carried: Carried::default(),
        origins: RowOrigins::Run { first, len: records.len() },
    }
}

#[test]
fn distinct_is_exact_when_its_keys_spill() {
    let memory = Memory::new(16 << 10, None, 1);
    let (distinct, mut seen) = (Distinct::new(&memory), std::collections::HashSet::new());
    let mut rng = Rng::with_seed(1);
    for _ in 0..20 {
        let texts: Vec<String> = (0..500).map(|_| format!("key {:0100}", rng.u32(..6000))).collect();
        let column: Column = texts.iter().map(|text| Value::from(text.as_str())).collect();
        let (keys, rows, mut verdicts) =
            (keys::of_values(&[column.clone().into()]), Selection::all(500), Default::default());
        let expected: Vec<u32> = (0..500).filter(|&row| seen.insert(texts[row as usize].clone())).collect();
        for _attempt in 0..2 {
            assert_eq!(*distinct.firsts(&keys, &rows, 0, &mut verdicts).unwrap(), expected);
        }
    }
    assert!(memory.spilled_bytes() > 0);
}

//! The same programs as a stage of a run, on several threads.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_formats::input_file::InputFile;
use clinker_plan::errors::Strategy;
use clinker_plan::expr::{Action, Expr, ExprId, Scope, Statement, Step};
use clinker_plan::node::Transform;
use clinker_plan::{Builtin, Level, Node, NodeId, Plan, PortRef, Schema, Value};
use fastrand::Rng;

use super::plain::Plain;
use super::{batch_of, generate, samples};
use crate::context::Options;
use crate::nodes::transform::TransformStage;
use crate::nodes::transform::single::plan_of;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage, execute};

#[test]
fn threads_and_parts_change_nothing() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (mut transform, output) = generate::transform(&mut rng);
        if seed % 4 == 0 {
            append_ballast(&mut transform);
        }
        let records = samples::records(&mut rng, 48);
        let mut plain = Plain::new(&transform, &output);
        let expected: Vec<_> =
            (1..).zip(&records).map(|(row, record)| plain.run(record, row).records).collect();
        let first_failure = expected.iter().position(Result::is_err).filter(|_| seed % 3 == 0);
        let strategy = if first_failure.is_some() { Strategy::FailFast } else { Strategy::Continue };

        let plan = chain(&transform, output.clone(), strategy);
        let options =
            Options { threads: NonZeroUsize::new(3), log_level: Level::Error, ..Options::default() };
        let mut run = Run::new(&plan, &options).unwrap();
        let file = run.context.inputs.add(InputFile::new(NodeId(0), "in".into(), "in".into()));
        let block = rng.usize(1..20);
        let batches = (1..).step_by(block).zip(records.chunks(block));
        let batches =
            batches.map(|(row, records)| batch_of(records, RowOrigin::new(file, row), &mut rng)).collect();
        let received = Mutex::default();
        let stage = TransformStage::new(&run, &plan.nodes[1], &transform);
        let stages: [Box<dyn Stage>; 3] =
            [Box::new(Sender(batches)), Box::new(stage), Box::new(Receiver(&received))];
        let result = execute(&run, &stages);

        if let Some(index) = first_failure {
            assert!(result.unwrap_err().message.contains(&format!("in, row {}:", index + 1)), "seed {seed}");
            continue;
        }
        result.unwrap();
        let failures = expected.iter().filter(|records| records.is_err()).count();
        assert_eq!(run.dead_letters.tally().total, failures as u64, "seed {seed}");
        assert_eq!(
            *lock(&received),
            expected.into_iter().flatten().flatten().collect::<Vec<_>>(),
            "seed {seed}"
        );
        assert_eq!(run.variables.get(Scope::Pipeline, &generate::VARIABLE.into(), None, ""), plain.variable);
    }
}

/// Ends the program with so much text that a block must be run again in parts.
fn append_ballast(transform: &mut Transform) {
    let exprs = &mut transform.program.arena.exprs;
    let first = ExprId(exprs.len() as u32);
    let steps = vec![Step::Method(Builtin::ToString, Vec::new())];
    exprs.extend([Expr::Literal("x".repeat(3 << 20).into()), Expr::Chain { first, steps }]);
    let action = Action::Evaluate(ExprId(first.0 + 1));
    transform.program.statements.push(Statement { action, site: Default::default() });
}

/// The transform between two nodes whose stages the test supplies.
fn chain(transform: &Transform, output: Schema, strategy: Strategy) -> Plan {
    let input = Schema { fields: output.fields[..samples::TYPES.len()].to_vec(), open: false };
    let mut plan = plan_of(transform, Arc::new(output));
    let node = plan.nodes.remove(0);
    let after = |index| Node { inputs: vec![PortRef { node: NodeId(index), port: 0 }], ..node.clone() };
    plan.nodes = vec![Node { schema: Arc::new(input), ..node.clone() }, after(0), after(1)];
    plan.errors.strategy = strategy;
    plan
}

struct Sender(Vec<Batch>);

impl Stage for Sender {
    fn push(&self, _: usize, _: Batch, _: &mut Flow<'_>) -> Result<()> {
        unreachable!("it has no input")
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let job = |batch: Batch| Ok(Box::new(|flow: &mut Flow<'_>| flow.send(0, batch)) as Job<'_>);
        Ok(Some(Box::new(self.0.iter().cloned().map(job))))
    }
}

struct Receiver<'a>(&'a Mutex<Vec<Vec<Value>>>);

impl Stage for Receiver<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        flow.wait_turn()?;
        let record = |row| batch.columns.iter().map(|column| column.value(row)).collect();
        lock(self.0).extend((0..batch.len()).map(record));
        Ok(())
    }
}

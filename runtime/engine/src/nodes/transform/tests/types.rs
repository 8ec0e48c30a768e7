//! The value of every expression of a random program has its inferred type.

use std::sync::Arc;

use clinker_plan::analysis::types::infer;
use clinker_plan::expr::{Expr, Step};
use clinker_plan::node::{Merge, MergeColumn};
use clinker_plan::{Builtin, NodeId, NodeKind, PortRef, Value};
use fastrand::Rng;
use foldhash::HashSet;

use super::{by_columns, generate, samples};
use crate::nodes::transform::single::plan_of;

/// The evaluator asserts the type of each operand and step in a debug build, and this test that of each column.
#[test]
fn values_have_their_static_types() {
    let (mut called, mut exact, mut all) = (HashSet::default(), 0, 0);
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let ((transform, output), records) = (generate::transform(&mut rng), samples::records(&mut rng, 16));
        // The input is a merge of constant records, so each column has just the types of its values.
        let mut plan = plan_of(&transform, Arc::new(output.clone()));
        let mut input = plan.nodes[0].clone();
        let layouts =
            records.iter().map(|record| record.iter().cloned().map(MergeColumn::Constant).collect());
        input.kind = NodeKind::Merge(Merge { layouts: layouts.collect(), seed: None });
        Arc::make_mut(&mut input.schema).fields.truncate(samples::TYPES.len());
        plan.nodes[0].inputs.push(PortRef { node: NodeId(0), port: 0 });
        plan.nodes.insert(0, input);
        infer(&mut plan);

        let NodeKind::Transform(transform) = &plan.nodes[1].kind else { unreachable!() };
        let (verdicts, _) = by_columns(transform, &output, &records, records.len(), &mut rng);
        for record in verdicts.into_iter().flat_map(|verdict| verdict.records).flatten() {
            for (ty, types) in record.iter().map(Value::ty).zip(&plan.nodes[1].column_types) {
                assert!(types.admits(ty), "seed {seed}: a {ty} in a column of `{types:?}`\n{transform:?}");
            }
        }
        let arena = &transform.program.arena;
        for (expr, ty) in arena.exprs.iter().zip(&arena.types) {
            let Expr::Chain { steps, .. } = expr else { continue };
            (exact, all) = (exact + usize::from(ty.result.iter().count() == 1), all + 1);
            called.extend(steps.iter().filter_map(|step| match step {
                Step::Method(method, _) | Step::Closure { method, .. } => Some(*method),
                _ => None,
            }));
        }
    }
    assert_eq!(called.len(), Builtin::ALL.len(), "some built-in was never called");
    assert!(exact > all * 2 / 3, "only {exact} of {all} chains have a single type");
}

//! A dead-letter file that the default strategy never writes to.

use clinker_grammar::yaml::entry_before;
use clinker_plan::NodeKind;

use crate::db;
use crate::diagnostic::{Code, Loc, Owner};
use crate::lints::{Finding, Lint, Pass, Pipeline};
use crate::pipeline::ROOT;
use crate::pipeline::error_handling::{DEAD_LETTERS, ERROR_HANDLING};

pub const LINT: Lint = Lint { code: Code::W955, explanation: EXPLANATION, passes: &[Pass::Pipeline(check)] };

const EXPLANATION: &str = r#"
The default `strategy` is `fail_fast`: the first bad record stops the run, and never reaches the dead-letter file. To set
bad records aside and go on, ask for `continue`.

```diff in=top
 error_handling:
+  strategy: continue
   dlq: { path: rejected.csv }
```
"#;

fn check(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let block = pipeline.root.get(ROOT::error_handling);
    let dlq = block.get(ERROR_HANDLING::dlq);
    if !dlq.get(DEAD_LETTERS::path).is_given()
        || block.get(ERROR_HANDLING::strategy).is_given()
        || pipeline.kinds().any(|(_, kind)| sets_records_aside(kind))
    {
        return Vec::new();
    }
    let message =
        "`strategy` is not set, so the first bad record stops the run instead of going to this file";
    let warning = dlq.get(DEAD_LETTERS::path).key_diagnostic(LINT.code, message);
    let (db, file) = (pipeline.db, pipeline.unit.file(pipeline.db));
    let in_file = |item| pipeline.graph.origin(db, pipeline.unit, &Owner::Pipeline, item).item as usize;
    // A key is the item before its value.
    let (span, entry) = entry_before(
        db::tree(db, file),
        &db::text(db, file).source.text,
        in_file(block.index()),
        in_file(dlq.index() - 1),
        "strategy: continue",
    );
    let at = Loc::Text { file: file.path(db).into(), span };
    vec![(None, warning.suggest("add `strategy: continue` beside `dlq`", at, entry))]
}

/// Whether the node writes dead letters under either strategy.
fn sets_records_aside(kind: &NodeKind) -> bool {
    match kind {
        NodeKind::Source(source) => source.correlation.is_some(),
        NodeKind::Aggregate(aggregate) => aggregate.extent.is_time(),
        kind => matches!(kind, NodeKind::Reshape(_)),
    }
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let (top, step) = (
            "pipeline: { name: p }\nerror_handling:",
            ["type: transform, name: step, input: rows, config: { cxl: '' }"],
        );
        nodes_under(&format!("{top}\n  dlq: {{ path: bad.csv }}"), &step, "W955 path -> strategy: continue");
        nodes_under(
            &format!("{top} {{ dlq: {{ path: bad.csv }} }}"),
            &step,
            "W955 path -> strategy: continue,",
        );
        nodes_under(&format!("{top} {{ dlq: {{ path: bad.csv }}, strategy: fail_fast }}"), &step, "");
    }
}

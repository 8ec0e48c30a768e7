//! A node whose records go nowhere.

use clinker_plan::NodeKind;
use clinker_plan::expr::Action;

use crate::diagnostic::{Code, Diagnostic};
use crate::lints::{Finding, Lint, Pass, Pipeline};
use crate::model::{VertexId, VertexKind};
use crate::nodes::transform::CONFIG;

pub const LINT: Lint = Lint { code: Code::W920, explanation: EXPLANATION, passes: &[Pass::Pipeline(check)] };

const EXPLANATION: &str = r#"
No node reads this one, so what it does has no bearing on any output. Often a sink still names the node before it. A
transform with `declares`, `validations`, `log` or `trace` has an effect of its own, and is not reported.

```diff in=nodes
 - { type: transform, name: large, input: orders, config: { cxl: filter amount > 10 } }
-- { type: sink, name: out, input: orders, config: { type: csv, path: out.csv } }
+- { type: sink, name: out, input: large, config: { type: csv, path: out.csv } }
```
"#;

fn check(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let graph = pipeline.graph;
    let is_used = |id: VertexId| {
        // A call is used through its output ports, or by what its body writes.
        let body = || graph.ids().filter(|&inner| graph.callers(inner).any(|call| call == id));
        let is_own_output =
            |port: VertexId| graph[port].kind == VertexKind::OutputPort && graph[port].call == Some(id);
        match graph[id].kind {
            VertexKind::Call => body().any(|inner| {
                has_effect(pipeline, inner)
                    || (is_own_output(inner) && !pipeline.read_ports(inner).is_empty())
            }),
            kind => kind.is_port() || !pipeline.read_ports(id).is_empty() || has_effect(pipeline, id),
        }
    };
    let warn = |id: VertexId| {
        let vertex = &graph[id];
        let mut warning =
            Diagnostic::new(LINT.code, vertex.name_at.clone(), "nothing reads it, so its records go nowhere");
        // The likeliest cause is a reader that is wired past it.
        let input = pipeline.inputs(id).first().map(|link| (link.from, link.port));
        let mut links = graph.ids().filter(|&other| other != id).flat_map(|other| pipeline.inputs(other));
        if let Some(link) = links.find(|link| Some((link.from, link.port)) == input) {
            warning = warning.label(link.reference.clone(), "this reads its input instead");
        }
        (
            Some(id),
            warning.help(format!("name `{}` as the `input` of another node, or remove it", vertex.name)),
        )
    };
    graph.ids().filter(|&id| !is_used(id)).map(warn).collect()
}

/// Whether the node does more than give records.
fn has_effect(pipeline: &Pipeline<'_>, id: VertexId) -> bool {
    let mut statements = pipeline.graph[id]
        .report()
        .into_iter()
        .flat_map(|report| &report.texts)
        .flat_map(|text| &text.statements);
    statements.any(|statement| matches!(statement.action, Action::Trace { .. }))
        || match pipeline.kind(id) {
            Some(NodeKind::Sink(_)) => true,
            Some(NodeKind::Transform(transform)) => {
                let declares = pipeline
                    .with_node(id, |node| node.config().get(CONFIG::declares).items().next().map(drop));
                declares.is_some() || !transform.validations.is_empty() || !transform.log.is_empty()
            }
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let (idle, out) = (
            "type: transform, name: idle, input: rows, config:",
            "type: sink, name: out, input: rows, config: { type: console }",
        );
        nodes(&[&format!("{idle} {{ cxl: emit a = 1 }}"), out], "W920 idle");
        nodes(&[&format!("{idle} {{ cxl: trace info id }}"), out], "");
        nodes(&[&format!("{idle} {{ cxl: '', validations: [{{ check: id > 0 }}] }}"), out], "");
        nodes(&[&format!("{idle} {{ cxl: '' }}"), "type: sink, name: out, config: { type: console }"], "");
    }
}

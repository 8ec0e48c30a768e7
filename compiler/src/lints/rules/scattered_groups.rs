//! `split.group_key` keeps only neighbouring records in one file.

use clinker_plan::schema::SortKey;
use clinker_plan::sink::Incoming;
use clinker_plan::source::Origin;
use clinker_plan::{NodeKind, Slot};

use crate::diagnostic::Code;
use crate::lints::{Finding, Lint, Pass, Pipeline};
use crate::model::VertexId;
use crate::model::sealing::declared_name;
use crate::nodes::sink::target;

pub const LINT: Lint = Lint { code: Code::W953, explanation: EXPLANATION, passes: &[Pass::Pipeline(check)] };

const EXPLANATION: &str = r#"
`group_key` keeps a file open while the key stays the same, so it holds a group together only if the group's records follow
one another. Nothing in this pipeline puts them so. Sort in the sink or, if the input is in order, declare that.

```diff in=sink
 split: { max_records: 1000, group_key: customer }
+sort_order: [customer]
```
"#;

fn check(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let warn = |(id, kind): (VertexId, &NodeKind)| {
        let NodeKind::Sink(sink) = kind else { return None };
        let name = match sink.files()?.split.as_ref()?.group_key.as_ref()? {
            Incoming::Known(slot) => &pipeline.graph[id].stream()?.schema.field(*slot).name,
            Incoming::Carried(name) => name,
        };
        let (mut pending, mut is_seen) = (vec![id], vec![false; pipeline.graph.len()]);
        while let Some(upstream) = pending.pop() {
            if !std::mem::replace(&mut is_seen[upstream.index()], true) {
                (!may_group(pipeline, upstream, name)).then_some(())?;
                pending.extend(pipeline.inputs(upstream).iter().map(|link| link.from));
            }
        }
        pipeline.with_node(id, |node| {
            let message = format!("nothing keeps the records of one `{name}` together, so they may still land in several files");
            let warning = node.config().get(target::KEYS::split).get(target::SPLIT::group_key).diagnostic(LINT.code, message);
            let help = format!("give the sink `sort_order: [{name}]` or, if the input is in that order, declare it on the source");
            Some((Some(id), warning.help(help)))
        })
    };
    pipeline.kinds().filter_map(warn).collect()
}

/// Whether the node `id` puts the records with one value of the column `name` together, or may.
fn may_group(pipeline: &Pipeline<'_>, id: VertexId, name: &str) -> bool {
    let vertex = &pipeline.graph[id];
    let (Some(kind), Some(stream)) = (pipeline.kind(id), vertex.stream()) else { return false };
    let is_it = |slot: &Slot| declared_name(stream.schema.field(*slot)) == Some(name);
    let leads = |keys: &[SortKey]| keys.first().is_some_and(|key| is_it(&key.slot));
    let is_emitted = || vertex.column_at(name).is_some();
    match kind {
        NodeKind::Source(source) => {
            matches!(source.origin, Origin::Database(_))
                || source.message().is_some()
                || source.order.as_ref().is_some_and(|order| leads(&order.keys))
                || source.correlation.as_ref().is_some_and(|correlation| leads(&correlation.order))
        }
        NodeKind::Transform(transform) => {
            is_emitted()
                || transform
                    .window
                    .as_ref()
                    .is_some_and(|window| window.on.is_none() && window.partition.iter().any(is_it))
        }
        NodeKind::Aggregate(aggregate) => is_emitted() || aggregate.keys.iter().any(|(_, key)| is_it(key)),
        NodeKind::Combine(_) => is_emitted(),
        NodeKind::Reshape(reshape) => reshape.partition.iter().any(is_it),
        NodeKind::Cull(cull) => cull.partition.iter().any(is_it),
        NodeKind::Sort(sort) => leads(&sort.order),
        NodeKind::Sink(sink) => leads(&sink.sort),
        NodeKind::Route(_) | NodeKind::Merge(_) | NodeKind::Unpivot(_) | NodeKind::Envelope(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let split = "type: csv, path: o.csv, split: { max_records: 9, group_key: name }";
        sink("", split, "W953 name");
        sink("", &format!("{split}, sort_order: [id, name]"), "W953 name");
        sink("", &format!("{split}, sort_order: [name, id]"), "");
        sink("emit name = id", split, "");
        let out = format!("type: sink, name: out, input: sorted, config: {{ {split} }}");
        nodes(&["type: sort, name: sorted, input: rows, config: { order_by: [name] }", &out], "");
    }
}

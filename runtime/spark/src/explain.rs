//! The stages of a plan, for `--explain`.

use clinker_engine::context::Options;
use clinker_engine::observe::{self, ExplainFormat};
use clinker_plan::url::is_url;
use clinker_plan::{NodeId, NodeKind, Plan};
use serde_json::{Value, json};

use crate::layout::{Layout, Root, SparkStage};

/// The plan as a local run explains it and, in text and JSON, its stages.
pub fn explain(plan: &Plan, options: &Options, format: ExplainFormat) -> String {
    let (layout, local) = (
        Layout::new(plan, |source| reads_standard_input(plan, source) || reads_url(plan, options, source)),
        observe::explain(plan, options, format),
    );
    let names =
        |stage: &SparkStage| stage.nodes.iter().map(|&node| &*plan.node(node).name).collect::<Vec<_>>();
    let stages = layout.stages.iter().zip(1..);
    let single_task = plan
        .nodes
        .iter()
        .zip(&layout.single_task)
        .filter_map(|(node, reason)| Some((&node.name, reason.as_ref()?)));
    match format {
        ExplainFormat::Text => {
            let stages = stages.map(|(stage, number)| {
                let nodes = if stage.nodes.is_empty() {
                    String::new()
                } else {
                    format!(": {}", names(stage).join(", "))
                };
                format!("  stage {number} {}{nodes}\n", describe(plan, stage))
            });
            let single_task = single_task.map(|(name, reason)| format!("  one task runs {name}: {reason}\n"));
            format!("{local}\non Spark\n{}", stages.chain(single_task).collect::<String>())
        }
        ExplainFormat::Json => {
            let stages = stages.map(|(stage, number)| json!({ "stage": number, "input": describe(plan, stage), "nodes": names(stage) }));
            let single_task = single_task.map(|(name, reason)| json!({ "node": name, "reason": reason }));
            let mut object: Value = serde_json::from_str(&local).expect("an explanation in JSON is JSON");
            object["spark"] =
                json!({ "stages": stages.collect::<Value>(), "one_task": single_task.collect::<Value>() });
            format!("{object:#}\n")
        }
        ExplainFormat::Dot | ExplainFormat::Mermaid => local,
    }
}

fn describe(plan: &Plan, stage: &SparkStage) -> String {
    let numbers: Vec<_> = stage.reads.iter().map(|stage| (stage + 1).to_string()).collect();
    let read = format!("{} {}", if numbers.len() > 1 { "stages" } else { "stage" }, numbers.join(" and "));
    match stage.root {
        Root::Read(_) => "reads files, or ranges of them".to_owned(),
        Root::Merge(_) => format!("takes the partitions of {read} in turn"),
        Root::Keyed(_) => format!("regroups {read} by key"),
        Root::Restore(port) => format!("puts the rows of {} back in order", plan.node(port.node).name),
    }
}

fn reads_standard_input(plan: &Plan, source: NodeId) -> bool {
    matches!(&plan.node(source).kind, NodeKind::Source(source) if source.reads_standard_input())
}

fn reads_url(plan: &Plan, options: &Options, source: NodeId) -> bool {
    let NodeKind::Source(source) = &plan.node(source).kind else { return false };
    let mut paths = source.files().into_iter().flat_map(|files| files.matcher.paths());
    paths.any(|path| {
        is_url(&path.resolve(|name| options.environment(name)).unwrap_or_else(|_| path.to_string()))
    })
}

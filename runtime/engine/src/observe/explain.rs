//! A plan as text, as JSON and as a diagram. No input is looked at.

use clinker_plan::errors::Strategy;
use clinker_plan::overlays::Overlays;
use clinker_plan::{Node, NodeId, NodeKind, Plan, PortRef};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::outline::{Column, Outline, listed, port_name};
use crate::context::Options;
use crate::optimise::optimise;
use crate::staging::staged_sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainFormat {
    Text,
    Json,
    Dot,
    Mermaid,
}

impl ExplainFormat {
    pub const ALL: [Self; 4] = [Self::Text, Self::Json, Self::Dot, Self::Mermaid];

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Dot => "dot",
            Self::Mermaid => "mermaid",
        }
    }
}

/// Ends in a line feed.
pub fn explain(plan: &Plan, options: &Options, format: ExplainFormat) -> String {
    let lines = match format {
        ExplainFormat::Text => {
            [text(plan), staging_text(plan, options), optimiser_text(plan, options)].concat()
        }
        ExplainFormat::Json => vec![format!("{:#}", object(plan, options))],
        ExplainFormat::Dot => dot(plan),
        ExplainFormat::Mermaid => mermaid(plan),
    };
    lines.join("\n") + "\n"
}

fn text(plan: &Plan) -> Vec<String> {
    let fact = |(label, text): (&str, String)| format!("  {:<13} {text}", format!("{label}:"));
    let mut lines = vec![format!("pipeline {}", plan.name), fact(("strategy", strategy(plan).to_owned()))];
    let Overlays { channel, groups, .. } = &plan.overlays;
    lines.extend(channel.iter().map(|id| fact(("channel", id.clone()))));
    lines.extend((!groups.is_empty()).then(|| fact(("groups", groups.join(", ")))));
    if let Some(config) = &plan.errors.dead_letters {
        let paths = [&config.path].into_iter().chain(config.per_source.iter().map(|own| &own.path));
        lines.extend(paths.flatten().map(|path| fact(("dead letters", path.shown()))));
        let rejects = config
            .rejects
            .iter()
            .map(|own| format!("{} of {}", own.path.shown(), plan.node(own.source).name));
        lines.extend(rejects.map(|file| fact(("rejects", file))));
    }
    for node in &plan.nodes {
        let Outline { holds, facts, columns, carried } = Outline::of(plan, node);
        let mode = holds.map_or("streams".to_owned(), |what| format!("holds {what}"));
        lines.push(format!("\n{} ({}) {mode}", title(node), plan.locate(node.place)));
        if !node.inputs.is_empty() {
            lines.push(fact(("input", listed(node.inputs.iter().map(|&input| reference(plan, input))))));
        }
        lines.extend(facts.into_iter().map(fact));
        let width = columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
        lines.push(format!("  columns{}:", if carried { ", then any carried" } else { "" }));
        lines.extend(columns.iter().map(|column| {
            let (ty, nullable) = type_of(column);
            format!("    {:width$}  {ty}{}", column.name, if nullable { ", nullable" } else { "" })
        }));
    }
    lines
}

fn staging_text(plan: &Plan, options: &Options) -> Vec<String> {
    let Some(rules) = &options.staging else { return Vec::new() };
    let staged = staged_sources(plan, options);
    let sources = plan.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Source(_)));
    let lines = sources.map(|(id, node)| {
        format!("  {}: {}", node.name, if staged.contains(&id) { "staged" } else { "read in place" })
    });
    [format!("\nstaging in {}", rules.dir.display())].into_iter().chain(lines).collect()
}

fn optimiser_text(plan: &Plan, options: &Options) -> Vec<String> {
    let mut lines = vec!["\noptimiser".to_owned()];
    for (pass, changes) in optimise(plan, options).changes {
        lines.push(format!("  {pass}:{}", if changes.is_empty() { " no change" } else { "" }));
        lines.extend(changes.iter().map(|(node, change)| format!("    {} {change}", plan.node(*node).name)));
    }
    lines
}

fn optimiser_object(plan: &Plan, options: &Options) -> Value {
    let passes = optimise(plan, options).changes.into_iter().map(|(pass, changes)| {
        let changes =
            changes.iter().map(|(node, change)| json!({ "node": plan.node(*node).name, "change": change }));
        json!({ "pass": pass, "changes": changes.collect::<Value>() })
    });
    passes.collect()
}

fn object(plan: &Plan, options: &Options) -> Value {
    let staged = Vec::from_iter(staged_sources(plan, options).into_iter().map(|id| &plan.node(id).name));
    let nodes = plan.nodes.iter().map(|node| {
        let Outline { holds, facts, columns, carried } = Outline::of(plan, node);
        let upstream = node.inputs.iter().map(|input| plan.node(input.node));
        let upstream: IndexSet<_> =
            upstream.map(|node| format!("{}.{}", node.kind.name(), node.name)).collect();
        let columns = columns.iter().map(|column| {
            let (ty, nullable) = type_of(column);
            json!({ "name": column.name, "type": ty, "nullable": nullable })
        });
        let facts = facts.into_iter().map(|(label, text)| (label.replace(' ', "_"), text.into()));
        json!({
            "type": node.kind.name(),
            "name": node.name,
            "depends_on": upstream,
            "inputs": node.inputs.iter().map(|&input| reference(plan, input)).collect::<Vec<_>>(),
            "declared_at": plan.locate(node.place),
            "streams": holds.is_none(),
            "holds": holds,
            "columns": columns.collect::<Vec<_>>(),
            "carried_columns": carried,
            "details": facts.collect::<Map<_, _>>(),
        })
    });
    let mut object = json!({ "pipeline": plan.name, "strategy": strategy(plan), "nodes": nodes.collect::<Vec<_>>(), "staged_sources": staged, "optimiser": optimiser_object(plan, options) });
    let Overlays { channel, groups, .. } = &plan.overlays;
    if channel.is_some() || !groups.is_empty() {
        (object["channel"], object["groups"]) = (json!(channel), json!(groups));
    }
    object
}

fn dot(plan: &Plan) -> Vec<String> {
    // Graphviz reads both escapes and HTML entities in a label.
    let quoted = |text: &str| {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        format!("\"{}\"", text.replace('\n', "\\n"))
    };
    let mut lines = vec![
        format!("digraph {} {{", quoted(&plan.name)),
        "  rankdir=LR;".into(),
        "  node [shape=box];".into(),
    ];
    lines.extend(plan.nodes().map(|(id, node)| {
        let border = if Outline::of(plan, node).holds.is_some() { ", peripheries=2" } else { "" };
        format!("  n{} [label={}{border}];", id.0, quoted(&title(node)))
    }));
    lines.extend(edges(plan).map(|(from, to)| {
        let label = port_name(plan, from).map(|port| format!(" [label={}]", quoted(port)));
        format!("  n{} -> n{}{};", from.node.0, to.0, label.unwrap_or_default())
    }));
    lines.push("}".into());
    lines
}

fn mermaid(plan: &Plan) -> Vec<String> {
    // A label may hold HTML and Markdown, so most punctuation is written as an entity code.
    let quoted = |text: &str| {
        let plain = |character: char| character.is_alphanumeric() || " _-[]".contains(character);
        let code = |character: char| {
            if plain(character) { character.to_string() } else { format!("#{};", u32::from(character)) }
        };
        format!("\"{}\"", text.chars().map(code).collect::<String>())
    };
    let mut lines = vec!["flowchart LR".to_owned()];
    lines.extend(plan.nodes().map(|(id, node)| {
        let (open, close) = if Outline::of(plan, node).holds.is_some() { ("[[", "]]") } else { ("[", "]") };
        format!("  n{}{open}{}{close}", id.0, quoted(&title(node)))
    }));
    lines.extend(edges(plan).map(|(from, to)| {
        let label = port_name(plan, from).map(|port| format!("|{}|", quoted(port)));
        format!("  n{} -->{} n{}", from.node.0, label.unwrap_or_default(), to.0)
    }));
    lines
}

fn edges(plan: &Plan) -> impl Iterator<Item = (PortRef, NodeId)> {
    plan.nodes().flat_map(|(id, node)| node.inputs.iter().map(move |&input| (input, id)))
}

fn title(node: &Node) -> String {
    format!("[{}] {}", node.kind.name(), node.name)
}

/// As a pipeline would write it.
fn reference(plan: &Plan, port: PortRef) -> String {
    let node = &plan.node(port.node).name;
    port_name(plan, port).map_or(node.to_string(), |port| format!("{node}.{port}"))
}

fn type_of(column: &Column) -> (&'static str, bool) {
    column.field.as_ref().map_or(("any", true), |field| (field.ty.name(), field.nullable))
}

fn strategy(plan: &Plan) -> &'static str {
    match plan.errors.strategy {
        Strategy::FailFast => "fail_fast",
        Strategy::Continue => "continue",
    }
}

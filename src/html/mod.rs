//! `--explain html`: the plan as one page, which loads nothing.
//!
//! The page is a fixed script and style, and the plan as JSON. Users' text is only ever in that JSON, and the script
//! inserts it as text.

use base64::prelude::{BASE64_STANDARD, Engine};
use clinker_engine::observe::{Outline, port_name};
use clinker_plan::analysis::lineage::{self, Dependence};
use clinker_plan::{NodeId, Type};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Program;

const BODY: &str = include_str!("body.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("layout.js"), include_str!("page.js"));

impl Program {
    /// The graph, with the columns and the CXL of each node, and the lineage of each column.
    pub fn html(&self) -> String {
        let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
        let (style_hash, script_hash) = (hash(STYLE), hash(SCRIPT));
        // Outside a string JSON has no `<`, and inside one this is the same character.
        let data = self.page_data().to_string().replace('<', "\\u003c");
        format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>clinker</title>
<style>{STYLE}</style>
</head>
<body>
{BODY}<script type="application/json" id="plan">{data}</script>
<script>{SCRIPT}</script>
</body>
</html>
"#
        )
    }

    fn page_data(&self) -> Value {
        let (plan, code) = (&self.plan, clinker_compiler::editor::listing(&self.sources));
        let (derivations, outlines) =
            (lineage::of_nodes(plan), Vec::from_iter(plan.nodes.iter().map(|node| Outline::of(plan, node))));
        let position = |node: NodeId, name: &str| {
            outlines[node.index()].columns.iter().position(|column| &*column.name == name)
        };
        let nodes = plan.nodes().map(|(id, node)| {
            let Outline { holds, facts, columns, carried } = &outlines[id.index()];
            let columns = columns.iter().map(|column| {
                let from = Vec::from_iter(derivations[id.index()].get(&column.name).into_iter().flat_map(|from| from.iter()));
                let is_copy = |((_, name), how): &(&(NodeId, _), Dependence)| *how == Dependence::Identity && *name == column.name;
                json!({
                    "name": column.name,
                    "type": column.field.as_ref().map_or(Type::Any, |field| field.ty).to_string(),
                    "copied": !from.is_empty() && from.iter().all(is_copy),
                    "from": Vec::from_iter(from.iter().filter_map(|((node, name), _)| Some((node.0, position(*node, name)?)))),
                })
            });
            let inputs = node.inputs.iter().map(|&input| json!({ "node": input.node.0, "port": port_name(plan, input) }));
            json!({
                "name": node.name,
                "kind": node.kind.name(),
                "place": plan.locate(node.place),
                "holds": holds,
                "facts": facts,
                "inputs": Vec::from_iter(inputs),
                "columns": Vec::from_iter(columns),
                "carried": carried,
                "code": code.get(&node.name).map_or(&[][..], Vec::as_slice),
            })
        });
        json!({ "name": plan.name, "nodes": Vec::from_iter(nodes) })
    }
}

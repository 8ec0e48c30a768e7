//! Tells a pipeline from other YAML. Other tools have a `pipeline` or a `nodes` key too, so one alone is not enough.

use clinker_grammar::yaml;

use crate::config::{Document, Setting};
use crate::diagnostic::Owner;
use crate::nodes::NODE;
use crate::pipeline::FILE;

pub fn is_pipeline(text: &str) -> bool {
    // The usual case, and all that can be seen of a file that does not parse.
    let has = |key: &str| text.split(['\n', '\r']).any(|line| line.starts_with(key));
    if has("pipeline:") && has("nodes:") {
        return true;
    }
    if !text.contains("pipeline") && !text.contains("nodes") {
        return false;
    }
    let tree = yaml::parse(text);
    let document = Document::new(&tree.items, Owner::Pipeline, None);
    !tree.items.is_empty() && has_our_keys(document.root(&FILE))
}

fn has_our_keys(root: Setting<'_>) -> bool {
    let (pipeline, nodes) = (root.get("pipeline"), root.get("nodes"));
    let is_source = |node: Setting<'_>| {
        node.read_as(&NODE).variant() == Some("source") && node.read_as(&NODE).get("config").is_map()
    };
    let is_known = |(name, _): (Setting<'_>, _)| pipeline.keys().any(|key| name.raw_text() == Some(key.name));
    (pipeline.is_written() && nodes.is_written())
        || nodes.items().any(is_source)
        || (pipeline.get("name").is_given() && pipeline.pairs().all(is_known))
}

#[test]
fn only_pipelines_are_recognised() {
    for text in [
        "pipeline:\n  name: [\nnodes:\n",
        "{ pipeline: {}, nodes: [] }",
        "pipeline:\n  name: a\nnode: []\n",
        "pipline: {}\nnodes:\n  - { type: source, config: {} }\n",
    ] {
        assert!(is_pipeline(text), "{text}");
    }
    for text in [
        "",
        "- { name: pipeline, type: int }\n",
        "kind: Cluster\nnodes:\n  - role: worker\n",
        "pipeline:\n  name: deploy\n  stages: []\n",
        "pipeline: {{ template }\n",
        "_compose: { name: a }\nnodes:\n  - { type: transform, config: {} }\n",
    ] {
        assert!(!is_pipeline(text), "{text}");
    }
}

//! Tells a pipeline from other YAML. Other tools have a `pipeline` or a `nodes` key too, so one alone is not enough.

use std::path::Path;

use clinker_grammar::{cxl, hocon, yaml};

use crate::config::{Document, Setting};
use crate::diagnostic::Owner;
use crate::nodes::{self, NODE};
use crate::pipeline::settings::PIPELINE;
use crate::pipeline::{self, FILE};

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

/// Whether the text of a `.conf` or `.json` file is a SeaTunnel job: its `source` is a block of plugins or lists
/// them, and it has an `env` or a `sink` too.
pub fn is_job_text(text: &str) -> bool {
    fn entries(value: &hocon::Value) -> impl Iterator<Item = &hocon::Entry> {
        value.parts.iter().flat_map(|part| {
            if let hocon::PartKind::Object(entries) = &part.kind { &entries[..] } else { &[] }
        })
    }
    let is_plugin = |entry: &hocon::Entry| {
        entries(&entry.value).next().is_some() || entry.key.text.starts_with(char::is_uppercase)
    };
    let holds_plugins = |section: &hocon::Entry| match section.value.parts.first().map(|part| &part.kind) {
        Some(hocon::PartKind::List(items)) => {
            items.iter().flat_map(entries).any(|entry| &*entry.key.text == "plugin_name")
        }
        Some(hocon::PartKind::Object(plugins)) => plugins.iter().all(is_plugin),
        _ => false,
    };
    if !text.contains("source") || !(text.contains("sink") || text.contains("env")) {
        return false;
    }
    let tree = hocon::parse(text);
    let called =
        |names: &'static [&str]| entries(&tree.root).filter(|entry| names.contains(&&*entry.key.text));
    // With a brace left open, the later sections stand inside an earlier one.
    let starts_line =
        |key| text.lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.trim() == "{"));
    (called(&["source"]).any(holds_plugins) && called(&["env", "sink"]).next().is_some())
        || (starts_line("source") && starts_line("sink"))
}

/// Whether the `.cxl` file at `path` is a module: it lies below a folder called `rules`, or has no statement that
/// only a program may have.
pub fn is_module_text(path: &Path, text: &str) -> bool {
    use cxl::Action::{Function, Let, Use};
    let statements = cxl::parse(text).statements;
    path.iter().any(|part| part == "rules")
        || statements.iter().any(|statement| matches!(statement.action, Function { .. }))
        || statements.iter().all(|statement| matches!(statement.action, Use { .. } | Let(..)))
}

fn has_our_keys(root: Setting<'_>) -> bool {
    let (pipeline, nodes) = (root.get(pipeline::ROOT::pipeline), root.get(pipeline::ROOT::nodes));
    let is_source = |node: Setting<'_>| {
        node.read_as(&NODE).variant() == Some("source") && nodes::config(node.read_as(&NODE)).is_map()
    };
    let is_known = |(name, _): (Setting<'_>, _)| pipeline.keys().any(|key| name.raw_text() == Some(key.name));
    (pipeline.is_written() && nodes.is_written())
        || nodes.items().any(is_source)
        || (pipeline.get(PIPELINE::name).is_given() && pipeline.pairs().all(is_known))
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

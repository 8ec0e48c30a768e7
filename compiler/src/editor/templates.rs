//! The completions that no declaration gives: the outline of a pipeline, whole nodes, and paths.

use std::path::Path;

use clinker_grammar::Span;

use super::SymbolClass;
use super::complete::{Completion, Completions, is_word};
use super::entries::Entry;
use super::view::View;
use crate::config::{Document, Setting, Shape};
use crate::db;
use crate::diagnostic::{CURSOR, Owner};
use crate::model::VertexKind;
use crate::nodes::NODE;
use crate::testing;

const PIPELINE: &str = "\
pipeline:
  name: ${1:orders}

nodes:
  - type: source
    name: ${2:input}
    config:
      type: ${3:csv}
      path: ${4:input.csv}
      schema:
        - { name: ${5:id}, type: ${6:int} }

  - type: transform
    name: ${7:step}
    input: ${2:input}
    config:
      cxl: |
        ${8:emit checked = true}

  - type: sink
    name: output
    input: ${7:step}
    config:
      type: csv
      path: ${9:output.csv}
";

/// By `type`: the keys of a node after its name. `${1:...}` is that name, and the others are places to fill in.
const NODES: [(&str, &str); 14] = [
    (
        "source",
        "config:\n  type: ${2:csv}\n  path: ${3:input.csv}\n  schema:\n    - { name: ${4:id}, type: ${5:int} }",
    ),
    ("transform", "input: ${2:node}\nconfig:\n  cxl: |\n    emit ${3:column} = ${4:null}"),
    (
        "route",
        "input: ${2:node}\nconfig:\n  conditions:\n    ${3:branch}: ${4:id > 0}\n  default: ${5:other}",
    ),
    ("merge", "inputs: [${2:node}, ${3:other}]"),
    (
        "aggregate",
        "input: ${2:node}\nconfig:\n  group_by: [${3:id}]\n  cxl: |\n    emit ${4:rows} = ${5:count(*)}",
    ),
    (
        "combine",
        "input: { ${2:a}: ${3:node}, ${4:b}: ${5:other} }\nconfig:\n  where: ${2:a}.${6:id} == ${4:b}.${6:id}\n  cxl: |\n    \
         emit ${6:id} = ${2:a}.${6:id}",
    ),
    (
        "reshape",
        "input: ${2:node}\nconfig:\n  partition_by: [${3:id}]\n  rules:\n    - name: ${4:rule}\n      when: ${5:id > 0}\n      \
         mutate: { set: { ${6:column}: ${7:column} } }",
    ),
    (
        "cull",
        "input: ${2:node}\nconfig:\n  partition_by: [${3:id}]\n  removed_to: ${4:removed}\n  rules:\n    - name: ${5:small}\n      \
         drop_group_when: ${6:count(*) < 3}",
    ),
    ("sort", "input: ${2:node}\nconfig:\n  order_by: [${3:id}]"),
    (
        "pivot",
        "input: ${2:node}\nconfig:\n  group_by: [${3:id}]\n  on: ${4:column}\n  values: [${5:a, b}]\n  cxl: ${6:count(*)}",
    ),
    ("unpivot", "input: ${2:node}\nconfig:\n  columns: [${3:column}]"),
    ("envelope", "body: ${2:node}\nconfig:\n  strategy: ${3:concat}"),
    ("sink", "input: ${2:node}\nconfig:\n  type: ${3:csv}\n  path: ${4:output.csv}"),
    ("composition", "use: ${2:part.comp.yaml}\ninput: ${3:node}"),
];

/// The most entries of a folder that are offered.
const MOST_PATHS: usize = 500;

fn snippet(label: &str, text: String, doc: &str) -> Completion {
    Completion { text, is_snippet: true, ..Completion::new(label, SymbolClass::Node).doc(doc) }
}

/// The outline of a pipeline, if `text` has nothing yet but the start of a word.
pub fn outline(text: &str, offset: u32) -> Option<Completions> {
    let word = text.trim();
    if !word.chars().all(is_word) {
        return None;
    }
    let start = text.get(..offset as usize)?.trim_end_matches(is_word).len();
    let items =
        vec![snippet("pipeline", PIPELINE.to_owned(), "A pipeline with a source, a transform and a sink.")];
    Some(Completions { replace: Span::new(start, offset as usize), items, header: None })
}

impl View<'_> {
    /// The whole nodes or the paths that could stand at `entry`, where `typed` has been.
    pub(super) fn templates(self, entry: Entry<'_>, typed: &str, starts_line: bool) -> Vec<Completion> {
        let (options, key) = (self.unit.options(self.db), entry.key.map_or("", |key| key.name));
        let is_read = entry.node.is_some_and(|node| self.graph[node].kind == VertexKind::Source);
        match (entry.value.shape(), &NODE) {
            (_, Shape::Tagged(kinds)) if starts_line && std::ptr::eq(entry.value.declared, &NODE) => {
                let node = |(kind, keys): (&str, &str)| {
                    let text = format!("type: {kind}\nname: ${{1:{kind}}}\n{keys}").replace('\n', "\n  ");
                    Some(snippet(kind, text, kinds.variant(kind)?.doc))
                };
                NODES.into_iter().filter_map(node).collect()
            }
            (Shape::DataPath, _) if matches!(key, "path" | "paths" | "glob" | "exclude" | "spool_dir") => {
                paths(if is_read { &options.input_base } else { &options.output_base }, typed, entry.value)
            }
            (Shape::Text, _) if key == "schema" && !typed.is_empty() => {
                paths(folder(&self.source.path), typed, entry.value)
            }
            _ => Vec::new(),
        }
    }

    /// What could stand at the [`CURSOR`] in a test file, and how much of it has been typed.
    pub(super) fn complete_test(self) -> Option<(usize, Vec<Completion>)> {
        let checked = testing::check(self.db, self.unit)?;
        let document = Document::new(&db::tree(self.db, self.file).items, Owner::Pipeline, None);
        let mut pending =
            Vec::from_iter((!document.items.is_empty()).then(|| (None, document.root(&testing::FILE))));
        while let Some((key, setting)) = pending.pop() {
            if let Some((typed, _)) =
                setting.scalar().filter(|_| key == Some("file")).and_then(|own| own.text.split_once(CURSOR))
            {
                return Some((typed.len(), paths(folder(&self.source.path), typed, setting)));
            }
            pending.extend(setting.items().map(|item| (None, item)));
            pending.extend(setting.pairs().map(|(name, value)| (name.raw_text(), value)));
        }
        let expected = checked.diagnostics.iter().find_map(|diagnostic| diagnostic.expected.as_deref())?;
        let item = |name: &String| Completion {
            text: crate::config::spell(name),
            ..Completion::new(name, SymbolClass::Word)
        };
        Some((expected.typed.len(), expected.names.iter().map(item).collect()))
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// What is in the folder that `typed` has come to, from `base`. `scalar` is the value that is being typed.
fn paths(base: &Path, typed: &str, scalar: Setting<'_>) -> Vec<Completion> {
    let start = &typed[..typed.rfind('/').map_or(0, |slash| slash + 1)];
    let listing = std::fs::read_dir(Path::new(".").join(base).join(start)).into_iter().flatten().flatten();
    let names = listing.take(MOST_PATHS).filter_map(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
        Some(format!("{start}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    });
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
        .iter()
        .map(|name| super::complete::spelt(Completion::new(name, SymbolClass::Path), scalar))
        .collect()
}

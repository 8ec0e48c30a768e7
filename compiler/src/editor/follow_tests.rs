//! The edits by which test files, and the headers of their fixtures, follow a rename.

use std::collections::BTreeMap;
use std::path::Path;

use super::Workspace;
use super::view::View;
use crate::config::spell;
use crate::diagnostic::FileSpan;
use crate::model::VertexKind;
use crate::testing::{self, Reference, Referent, is_test_file};

impl Workspace {
    /// The edits that keep the tests of every reader of the file at `path` true, once that has the text `renamed`.
    pub(super) fn follow_in_tests(&mut self, path: &Path, renamed: &str) -> Vec<(FileSpan, String)> {
        let mut edits = BTreeMap::new();
        for (pipeline, file) in self.readers(path) {
            let Some(before) = pipeline.view(&file) else { continue };
            let Some(tests) = testing::check(before.db, before.unit) else { continue };
            let names: Vec<_> = tests.references.iter().map(|each| before.name_of(&each.referent)).collect();
            let after = pipeline.view_as(&file, renamed);
            for (Reference { at, referent }, old) in tests.references.into_iter().zip(names) {
                if let Some(new) = after.name_of(&referent).filter(|new| Some(new) != old.as_ref()) {
                    let text = if is_test_file(&at.file.path) { spell(&new) } else { csv_cell(new) };
                    edits.insert((at.file.path.clone(), at.span), (at, text));
                }
            }
        }
        edits.into_values().collect()
    }
}

impl View<'_> {
    /// What a test calls `referent`.
    fn name_of(self, referent: &Referent) -> Option<String> {
        let graph = self.graph;
        let known = |vertex| graph.ids().find(|&id| id == vertex);
        Some(match referent {
            Referent::Node(node, rest) => format!("{}{rest}", graph[known(*node)?].name),
            Referent::PlannedNode(node) => {
                let scope = self
                    .unit
                    .options(self.db)
                    .alone
                    .as_ref()
                    .and_then(|_| graph.of_kind(VertexKind::Call).next());
                let path = &graph[known(*node)?].path;
                path.strip_prefix(&graph.prefix(scope)).unwrap_or(path).to_owned()
            }
            Referent::Column(node, position) => {
                testing::column_names(graph, known(*node)?).get(*position)?.to_string()
            }
        })
    }
}

fn csv_cell(text: String) -> String {
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

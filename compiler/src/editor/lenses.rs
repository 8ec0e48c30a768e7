//! What an editor can offer to run, and the fixes that it can apply to a whole file.

use std::path::Path;

use clinker_grammar::Span;

use super::Workspace;
use crate::driver::outputs;
use crate::model::VertexKind;
use crate::project::with_fixes;
use crate::testing::is_test_file;

/// A node that can be previewed, or a test that can be run.
pub struct Lens {
    pub at: Span,
    pub action: LensAction,
    /// The name that the command takes.
    pub name: String,
}

/// What a [`Lens`] does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LensAction {
    Preview,
    /// Previews one of the several outputs of a composition.
    PreviewPort,
    RunTest,
}

impl Workspace {
    /// The lenses of a pipeline or a test file. A composition has no input of its own, and so no preview.
    pub fn lenses(&mut self, path: &Path) -> Option<Vec<Lens>> {
        let view = self.view(path)?;
        if view.file != view.unit.file(view.db) {
            let tests =
                is_test_file(path).then(|| crate::testing::check(view.db, view.unit))??.tests.into_iter();
            return Some(
                tests
                    .map(|test| Lens { at: test.name_at, action: LensAction::RunTest, name: test.name })
                    .collect(),
            );
        }
        let (mut locator, outputs, mut lenses) =
            (view.locator(), outputs::named(view.graph, None), Vec::new());
        for (id, vertex) in
            view.graph.vertices().filter(|(_, vertex)| vertex.call.is_none() && !vertex.name.is_empty())
        {
            let Some(at) = locator.locate(None, &vertex.name_at).map(|at| at.span) else { continue };
            let own =
                Vec::from_iter(outputs.iter().filter(|output| output.node == id).map(|output| &output.name));
            if vertex.kind != VertexKind::Call || own.iter().any(|name| ***name == *vertex.name) {
                lenses.push(Lens { at, action: LensAction::Preview, name: vertex.name.to_string() });
            } else {
                lenses.extend(own.into_iter().map(|name| Lens {
                    at,
                    action: LensAction::PreviewPort,
                    name: name.clone(),
                }));
            }
        }
        Some(lenses)
    }

    /// The text of the file after the fixes that `clinker check --fix` would make to it. `None` if there are none.
    pub fn with_all_fixes(&mut self, path: &Path) -> Option<String> {
        let (pipeline, file) = self.readers(path).next()?;
        with_fixes(&file, |text| pipeline.diagnostics_if(&file, text))
    }
}

//! Tells the editor of diagnostics that have changed.

use std::collections::BTreeMap;

use clinker_compiler::Diagnostic;
use clinker_compiler::editor::Workspace;
use gen_lsp_types::{self as lsp, PublishDiagnosticsParams};

use crate::documents::Documents;

/// What was last sent for each URI.
#[derive(Default)]
pub struct Published(BTreeMap<String, PublishDiagnosticsParams>);

impl Published {
    /// What to send so that the editor shows the present diagnostics.
    pub fn update(
        &mut self,
        workspace: &mut Workspace,
        documents: &Documents,
    ) -> Vec<PublishDiagnosticsParams> {
        let Some(by_file) = workspace.changed_diagnostics() else { return Vec::new() };
        let current = by_file.iter().map(|(path, found)| {
            let params = PublishDiagnosticsParams {
                uri: documents.uri(path),
                version: documents.by_path(path).map(|document| document.version),
                diagnostics: found.iter().map(|diagnostic| convert(diagnostic, documents)).collect(),
            };
            (params.uri.to_string(), params)
        });
        let earlier = std::mem::replace(&mut self.0, current.collect());
        let cleared = earlier.keys().filter(|uri| !self.0.contains_key(*uri));
        let changed = self.0.iter().filter(|&(uri, params)| earlier.get(uri) != Some(params));
        cleared
            .map(|uri| PublishDiagnosticsParams::new(uri.as_str().into(), None, Vec::new()))
            .chain(changed.map(|(_, params)| params.clone()))
            .collect()
    }
}

/// `diagnostic` in the protocol's terms.
pub fn convert(diagnostic: &Diagnostic, documents: &Documents) -> lsp::Diagnostic {
    use lsp::DiagnosticSeverity::{Error, Warning};
    let at = &diagnostic.labels[0].at;
    let related = diagnostic.labels[1..].iter().map(|label| {
        lsp::DiagnosticRelatedInformation::new(documents.location(&label.at), label.text.clone())
    });
    lsp::Diagnostic {
        range: documents.range(&at.file, at.span),
        severity: Some(if diagnostic.is_error() { Error } else { Warning }),
        code: Some(diagnostic.code.name().into()),
        source: Some("clinker".into()),
        message: diagnostic.message_with_help().into(),
        related_information: Some(related.collect()),
        ..Default::default()
    }
}

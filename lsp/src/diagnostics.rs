//! Tells the editor of diagnostics that have changed.

use std::collections::BTreeMap;

use clinker_compiler::Diagnostic;
use lsp_server::Notification;
use serde_json::{Value, json};

use crate::documents::Documents;
use crate::server::Session;

/// What was last sent for each URI.
#[derive(Default)]
pub struct Published(BTreeMap<String, Value>);

impl Published {
    pub fn update(&mut self, session: &mut Session) -> Vec<Notification> {
        let Some(by_file) = session.workspace.changed_diagnostics() else { return Vec::new() };
        let documents = &session.documents;
        let current = by_file.iter().map(|(path, found)| {
            let found: Value = found.iter().map(|diagnostic| convert(diagnostic, documents)).collect();
            let mut params = json!({ "uri": documents.uri(path), "diagnostics": found });
            if let Some(version) = documents.by_path(path).and_then(|document| document.version) {
                params["version"] = version.into();
            }
            (documents.uri(path), params)
        });
        let earlier = std::mem::replace(&mut self.0, current.collect());
        let cleared = earlier.keys().filter(|uri| !self.0.contains_key(*uri));
        let changed = self.0.iter().filter(|&(uri, params)| earlier.get(uri) != Some(params));
        cleared
            .map(|uri| json!({ "uri": uri, "diagnostics": [] }))
            .chain(changed.map(|(_, params)| params.clone()))
            .map(|params| Notification { method: "textDocument/publishDiagnostics".into(), params })
            .collect()
    }
}

pub fn convert(diagnostic: &Diagnostic, documents: &Documents) -> Value {
    let at = &diagnostic.labels[0].at;
    let related = diagnostic.labels[1..]
        .iter()
        .map(|label| json!({ "location": documents.location(&label.at), "message": label.text }));
    json!({
        "range": documents.range(&at.file, at.span),
        "severity": if diagnostic.is_error() { 1 } else { 2 },
        "code": diagnostic.code.name(),
        "source": "clinker",
        "message": diagnostic.message_with_help(),
        "relatedInformation": related.collect::<Value>(),
    })
}

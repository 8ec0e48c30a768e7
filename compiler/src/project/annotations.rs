//! Diagnostics for code review: as SARIF 2.1.0, and as GitHub's workflow commands.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, FileSpan, uri};
use crate::manual::explain;

/// Renders diagnostics as a SARIF log.
pub fn sarif(diagnostics: &[Diagnostic]) -> Value {
    let codes: BTreeSet<_> = diagnostics.iter().map(|diagnostic| diagnostic.code).collect();
    let rules = codes.iter().map(|code| {
        let prose = explain::find(code.name()).map_or(code.title(), |explanation| explanation.prose);
        json!({
            "id": code.name(),
            "shortDescription": { "text": code.title() },
            "help": { "text": prose, "markdown": prose },
        })
    });
    let driver =
        json!({ "name": "clinker", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>() });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": driver },
            "columnKind": "unicodeCodePoints",
            "results": diagnostics.iter().map(result).collect::<Value>(),
        }],
    })
}

fn result(diagnostic: &Diagnostic) -> Value {
    let artifact = |at: &FileSpan| json!({ "uri": uri::from_path(&at.file.path) });
    let physical = |at: &FileSpan| json!({ "artifactLocation": artifact(at), "region": region(at) });
    let related = diagnostic.labels.iter().enumerate().skip(1).map(|(id, label)| {
        json!({ "id": id, "physicalLocation": physical(&label.at), "message": message(&label.text) })
    });
    let fixes = diagnostic.fix.iter().map(|fix| {
        let changes = fix.edits.chunk_by(|(a, _), (b, _)| a.file.path == b.file.path).map(|edits| {
            let replacements =
                edits.iter().map(|(at, text)| json!({ "deletedRegion": region(at), "insertedContent": { "text": text } }));
            json!({ "artifactLocation": artifact(&edits[0].0), "replacements": replacements.collect::<Value>() })
        });
        json!({ "description": message(&fix.title), "artifactChanges": changes.collect::<Value>() })
    });
    json!({
        "ruleId": diagnostic.code.name(),
        "level": diagnostic.severity_name(),
        "message": message(&diagnostic.message_with_help()),
        "locations": [{ "physicalLocation": physical(&diagnostic.labels[0].at) }],
        "relatedLocations": related.collect::<Value>(),
        "fixes": fixes.collect::<Value>(),
    })
}

/// A SARIF message, escaped, since `{0}` would be a placeholder and `[text](target)` a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (") })
}

fn region(FileSpan { file, span }: &FileSpan) -> Value {
    let (start, end) = (file.position(span.start), file.position(span.end));
    json!({ "startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column })
}

/// Renders diagnostics as GitHub workflow commands, one line each.
pub fn github(diagnostics: &[Diagnostic]) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let line = |diagnostic: &Diagnostic| {
        let FileSpan { file, span } = &diagnostic.labels[0].at;
        let (start, end) = (file.position(span.start), file.position(span.end));
        // GitHub takes columns only within one line.
        let extent = if start.line == end.line {
            format!("col={},endColumn={}", start.column, end.column)
        } else {
            format!("endLine={}", end.line)
        };
        format!(
            "::{} file={},line={},{extent},title={}::{}\n",
            diagnostic.severity_name(),
            data(&file.path.to_string_lossy()).replace(':', "%3A").replace(',', "%2C"),
            start.line,
            diagnostic.code.name(),
            data(&diagnostic.message_with_help()),
        )
    };
    diagnostics.iter().map(line).collect()
}

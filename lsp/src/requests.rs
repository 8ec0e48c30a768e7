//! Each request as a query, and its result in the protocol's terms.

use std::sync::Arc;

use clinker_compiler::diagnostic::SourceText;
use clinker_compiler::editor::{Kind, Outline, Span};
use lsp_server::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::diagnostics;
use crate::documents::{Item, Position, Range};
use crate::server::{Refusal, Session, parse};

pub const TOKEN_TYPES: [&str; 11] = [
    "keyword",
    "operator",
    "string",
    "number",
    "comment",
    "property",
    "variable",
    "parameter",
    "method",
    "function",
    "namespace",
];
pub const TOKEN_MODIFIERS: [&str; 1] = ["declaration"];

/// All that any request has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    text_document: Item,
    position: Option<Position>,
    range: Option<Range>,
    #[serde(default)]
    new_name: String,
    #[serde(default)]
    context: Value,
}

/// A request about an open document.
struct Query<'a> {
    session: &'a mut Session,
    file: Arc<SourceText>,
    /// Its range, or its position as an empty one.
    span: Span,
    params: Params,
}

/// `None` is the protocol's "no result".
type Answer = Option<Result<Value, String>>;

pub fn answer(session: &mut Session, method: &str, params: Value) -> Result<Value, Refusal> {
    let handler: fn(Query<'_>) -> Answer = match method {
        "textDocument/completion" => completion,
        "textDocument/hover" => hover,
        "textDocument/signatureHelp" => signature_help,
        "textDocument/definition" => definition,
        "textDocument/references" => references,
        "textDocument/prepareRename" => prepare_rename,
        "textDocument/rename" => rename,
        "textDocument/codeAction" => quick_fixes,
        "textDocument/inlayHint" => inlay_hints,
        "textDocument/documentSymbol" => symbols,
        "textDocument/semanticTokens/full" => semantic_tokens,
        _ => return Err(Refusal(ErrorCode::MethodNotFound, format!("`{method}` is not supported"))),
    };
    let params: Params = parse(params)?;
    let Some(document) = session.documents.by_uri(&params.text_document.uri) else { return Ok(Value::Null) };
    let (file, range) =
        (document.file.clone(), params.position.map(|at| Range { start: at, end: at }).or(params.range));
    let span = range.map_or(Span::new(0, file.text.len()), |range| session.documents.span(&file, range));
    let answer = handler(Query { session, file, span, params }).unwrap_or(Ok(Value::Null));
    answer.map_err(|cause| Refusal(ErrorCode::RequestFailed, cause))
}

fn markdown(text: &str) -> Value {
    json!({ "kind": "markdown", "value": text })
}

fn completion(Query { session, file, span, .. }: Query<'_>) -> Answer {
    let found = session.workspace.complete(&file.path, span.start)?;
    let range = session.documents.range(&file, found.replace);
    let items = found.items.iter().enumerate().map(|(index, item)| {
        let mut converted = json!({
            "label": item.label,
            "kind": completion_kind(item.kind),
            "sortText": format!("{index:05}"),
            "filterText": item.filter,
            "textEdit": { "range": range, "newText": item.text },
        });
        if let Some(detail) = &item.detail {
            converted["detail"] = json!(detail);
        }
        if let Some(doc) = &item.doc {
            converted["documentation"] = markdown(doc);
        }
        converted
    });
    Some(Ok(items.collect()))
}

fn completion_kind(kind: Kind) -> u8 {
    match kind {
        Kind::Method => 2,
        Kind::Function => 3,
        Kind::Column => 5,
        Kind::Variable | Kind::Parameter => 6,
        Kind::Module => 9,
        Kind::Key => 10,
        Kind::Keyword => 14,
        Kind::Node => 18,
        Kind::Word | Kind::Port => 20,
        Kind::Operator | Kind::Text | Kind::Number | Kind::Comment => 1,
    }
}

fn hover(Query { session, file, span, .. }: Query<'_>) -> Answer {
    let (span, text) = session.workspace.hover(&file.path, span.start)?;
    Some(Ok(json!({ "range": session.documents.range(&file, span), "contents": markdown(&text) })))
}

fn signature_help(Query { session, file, span, .. }: Query<'_>) -> Answer {
    let call = session.workspace.signature(&file.path, span.start)?;
    let parameters: Value = call.parameters.iter().map(|label| json!({ "label": label })).collect();
    let signature =
        json!({ "label": call.label, "documentation": markdown(&call.doc), "parameters": parameters });
    Some(Ok(json!({ "signatures": [signature], "activeSignature": 0, "activeParameter": call.active })))
}

fn definition(Query { session, file, span, .. }: Query<'_>) -> Answer {
    let places = session.workspace.definitions(&file.path, span.start)?;
    Some(Ok(places.iter().map(|at| session.documents.location(at)).collect()))
}

fn references(Query { session, file, span, params }: Query<'_>) -> Answer {
    let places =
        session.workspace.references(&file.path, span.start, params.context["includeDeclaration"] == true)?;
    Some(Ok(places.iter().map(|at| session.documents.location(at)).collect()))
}

fn prepare_rename(Query { session, file, span, .. }: Query<'_>) -> Answer {
    let found = session.workspace.prepare_rename(&file.path, span.start)?;
    Some(
        found.map(
            |(span, name)| json!({ "range": session.documents.range(&file, span), "placeholder": name }),
        ),
    )
}

fn rename(Query { session, file, span, params }: Query<'_>) -> Answer {
    let edits = session.workspace.rename(&file.path, span.start, &params.new_name)?;
    Some(edits.map(|edits| session.documents.workspace_edit(&edits)))
}

fn quick_fixes(Query { session, file, span, .. }: Query<'_>) -> Answer {
    let found = session.workspace.diagnostics_at(&file.path, span);
    let actions = found.iter().filter_map(|diagnostic| {
        let fix = diagnostic.fix.as_ref()?;
        Some(json!({
            "title": fix.title,
            "kind": "quickfix",
            "isPreferred": fix.certain,
            "diagnostics": [diagnostics::convert(diagnostic, &session.documents)],
            "edit": session.documents.workspace_edit(&fix.edits),
        }))
    });
    Some(Ok(actions.collect()))
}

fn inlay_hints(Query { session, file, span, .. }: Query<'_>) -> Answer {
    const TYPE: u8 = 1;
    let hints = session.workspace.type_hints(&file.path, span)?;
    let hint = |(offset, ty): &(u32, String)| json!({ "position": session.documents.position(&file, *offset), "label": format!(": {ty}"), "kind": TYPE });
    Some(Ok(hints.iter().map(hint).collect()))
}

fn symbols(Query { session, file, params, .. }: Query<'_>) -> Answer {
    let outline = session.workspace.outline(&file.path)?;
    let range = |span| session.documents.range(&file, span);
    let kind = |symbol: &Outline| match symbol.kind {
        Kind::Column => 8,
        Kind::Function => 12,
        Kind::Node => 19,
        Kind::Port => 22,
        _ => 13,
    };
    let nested = |symbol: &Outline| {
        json!({
            "name": symbol.name,
            "detail": symbol.detail,
            "kind": kind(symbol),
            "range": range(symbol.whole),
            "selectionRange": range(symbol.name_at),
        })
    };
    let flat = |symbol: &Outline, parent: &str| {
        let location = json!({ "uri": params.text_document.uri, "range": range(symbol.whole) });
        json!({ "name": symbol.name, "kind": kind(symbol), "location": location, "containerName": parent })
    };
    let mut symbols = Vec::new();
    for (parent, children) in &outline {
        if session.client.nests_symbols {
            let mut symbol = nested(parent);
            symbol["children"] = children.iter().map(nested).collect();
            symbols.push(symbol);
        } else {
            symbols.push(flat(parent, ""));
            symbols.extend(children.iter().map(|child| flat(child, &parent.name)));
        }
    }
    Some(Ok(symbols.into()))
}

fn semantic_tokens(Query { session, file, .. }: Query<'_>) -> Answer {
    let (mut data, mut last) = (Vec::new(), Position { line: 0, character: 0 });
    for token in session.workspace.tokens(&file.path)? {
        let name = match token.kind {
            Kind::Keyword | Kind::Word => "keyword",
            Kind::Operator => "operator",
            Kind::Text => "string",
            Kind::Number => "number",
            Kind::Comment => "comment",
            Kind::Column | Kind::Key => "property",
            Kind::Variable => "variable",
            Kind::Parameter => "parameter",
            Kind::Method => "method",
            Kind::Function => "function",
            Kind::Module | Kind::Node | Kind::Port => "namespace",
        };
        let Range { start, end } = session.documents.range(&file, token.span);
        // A token may not span lines, as a string can in a folded scalar.
        if start.line == end.line {
            let column = start.character - if start.line == last.line { last.character } else { 0 };
            let ty = TOKEN_TYPES.iter().position(|listed| *listed == name)? as u32;
            data.extend([
                start.line - last.line,
                column,
                end.character - start.character,
                ty,
                token.defines.into(),
            ]);
            last = start;
        }
    }
    Some(Ok(json!({ "data": data })))
}

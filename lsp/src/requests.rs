//! Each request as a query, and its result in the protocol's terms.

use std::sync::Arc;

use clinker_compiler::editor::{Completion, Outline, SymbolClass, Workspace};
use gen_lsp_types::{self as lsp, LspRequestMethod as Method, SemanticTokenTypes as TokenType};
use lsp_server::ErrorCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::capabilities::{Client, TOKEN_TYPES};
use crate::diagnostics;
use crate::documents::Documents;
use crate::samples::Cache;
use crate::tools::Tools;

/// What requests are answered from.
pub struct Session {
    pub client: Client,
    pub documents: Documents,
    pub workspace: Workspace,
    pub tools: Arc<dyn Tools>,
    pub cache: Cache,
}

/// An error response.
pub struct Refusal(pub ErrorCode, pub String);

/// Sends a request that needs no data to its handler. A handler's `None` is the protocol's "no result".
pub fn answer(session: &mut Session, method: &str, params: Value) -> Result<Value, Refusal> {
    let failed = |cause| Refusal(ErrorCode::RequestFailed, cause);
    Ok(match Method::from(method) {
        Method::TextDocumentSignatureHelp => json(session.signature_help(parse(params)?)),
        Method::TextDocumentDefinition => json(session.definitions(parse(params)?)),
        Method::TextDocumentReferences => json(session.references(parse(params)?)),
        Method::TextDocumentPrepareRename => {
            json(session.prepare_rename(parse(params)?).transpose().map_err(failed)?)
        }
        Method::TextDocumentRename => json(session.rename(parse(params)?).transpose().map_err(failed)?),
        Method::TextDocumentFormatting => json(session.format(parse(params)?)),
        Method::TextDocumentDocumentSymbol => json(session.symbols(parse(params)?)),
        Method::TextDocumentSemanticTokensFull => json(session.semantic_tokens(parse(params)?)),
        _ => return Err(Refusal(ErrorCode::MethodNotFound, format!("`{method}` is not supported"))),
    })
}

/// A message's parameters as their type in the protocol.
pub fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Refusal> {
    serde_json::from_value(params).map_err(|cause| Refusal(ErrorCode::InvalidParams, cause.to_string()))
}

/// A result as the JSON of a response.
pub fn json(result: impl Serialize) -> Value {
    serde_json::to_value(result).expect("the protocol's types are JSON")
}

pub fn markdown(text: &str) -> lsp::MarkupContent {
    lsp::MarkupContent::new(lsp::MarkupKind::Markdown, text.to_owned())
}

/// The item at `index` of a list that replaces `range`. For a client that takes no snippets, `indent` is that of the
/// cursor's line.
pub fn completion_item(
    item: &Completion,
    index: usize,
    range: lsp::Range,
    indent: Option<&String>,
) -> lsp::CompletionItem {
    use lsp::CompletionItemKind as Item;
    let text = match indent.filter(|_| item.is_snippet) {
        Some(indent) => with_defaults(&item.text).replace('\n', &format!("\n{indent}")),
        None => item.text.clone(),
    };
    lsp::CompletionItem {
        label: item.label.clone(),
        kind: Some(match item.kind {
            _ if item.is_snippet => Item::Snippet,
            SymbolClass::Method => Item::Method,
            SymbolClass::Function => Item::Function,
            SymbolClass::Column => Item::Field,
            SymbolClass::Variable | SymbolClass::Parameter => Item::Variable,
            SymbolClass::Module => Item::Module,
            SymbolClass::Path => Item::File,
            SymbolClass::Key => Item::Property,
            SymbolClass::Keyword => Item::Keyword,
            SymbolClass::Node => Item::Reference,
            SymbolClass::Word | SymbolClass::Port => Item::EnumMember,
            SymbolClass::Operator | SymbolClass::Text | SymbolClass::Number | SymbolClass::Comment => {
                Item::Text
            }
        }),
        detail: item.detail.clone(),
        documentation: item.doc.as_deref().map(|doc| markdown(doc).into()),
        sort_text: Some(format!("{index:05}")),
        filter_text: item.filter.clone().into(),
        insert_text_format: (item.is_snippet && indent.is_none()).then_some(lsp::InsertTextFormat::Snippet),
        text_edit: Some(lsp::TextEdit::new(range, text).into()),
        ..Default::default()
    }
}

/// `snippet` with each `${1:default}` replaced by its default.
fn with_defaults(snippet: &str) -> String {
    let mut pieces = snippet.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        text + &piece.split_once(':').map_or(piece, |(_, rest)| rest).replacen('}', "", 1)
    })
}

impl Session {
    fn signature_help(&mut self, params: lsp::SignatureHelpParams) -> Option<lsp::SignatureHelp> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let call = self.workspace.signature(&file.path, offset)?;
        let parameters =
            call.parameters.into_iter().map(|label| lsp::ParameterInformation::new(label.into(), None));
        let doc = Some(markdown(&call.doc).into());
        let signature = lsp::SignatureInformation::new(call.label, doc, Some(parameters.collect()), None);
        Some(lsp::SignatureHelp::new(vec![signature], Some(0), Some((call.active as u32).into())))
    }

    fn definitions(&mut self, params: lsp::DefinitionParams) -> Option<Vec<lsp::Location>> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let places = self.workspace.definitions(&file.path, offset)?;
        Some(places.iter().map(|at| self.documents.location(at)).collect())
    }

    fn references(&mut self, params: lsp::ReferenceParams) -> Option<Vec<lsp::Location>> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let places = self.workspace.references(&file.path, offset, params.context.include_declaration)?;
        Some(places.iter().map(|at| self.documents.location(at)).collect())
    }

    fn prepare_rename(
        &mut self,
        params: lsp::PrepareRenameParams,
    ) -> Option<Result<lsp::PrepareRenamePlaceholder, String>> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let found = self.workspace.prepare_rename(&file.path, offset)?;
        Some(found.map(|(span, name)| {
            lsp::PrepareRenamePlaceholder::new(self.documents.range(&file, span), name.to_string())
        }))
    }

    /// A file with a syntax error, which has its diagnostics already, gives nothing.
    fn format(&mut self, params: lsp::DocumentFormattingParams) -> Option<Vec<lsp::TextEdit>> {
        let file = self.documents.file(&params.text_document)?;
        let formatted = clinker_compiler::project::format(&file).ok()?;
        let whole = self.documents.range(&file, clinker_compiler::editor::Span::new(0, file.text.len()));
        Some(Vec::from_iter((formatted != file.text).then(|| lsp::TextEdit::new(whole, formatted))))
    }

    fn rename(&mut self, params: lsp::RenameParams) -> Option<Result<lsp::WorkspaceEdit, String>> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let edits = self.workspace.rename(&file.path, offset, &params.new_name)?;
        Some(edits.map(|edits| self.documents.workspace_edit(&edits)))
    }

    pub fn quick_fixes(&mut self, params: lsp::CodeActionParams) -> Option<Vec<lsp::CodeAction>> {
        let file = self.documents.file(&params.text_document)?;
        let found = self.workspace.diagnostics_at(&file.path, self.documents.span(&file, params.range));
        let mut actions = Vec::new();
        for diagnostic in &found {
            let allow = self.workspace.allow(&file.path, diagnostic);
            actions.extend(diagnostic.fix.iter().chain(&allow).map(|fix| lsp::CodeAction {
                title: fix.title.clone(),
                kind: Some(lsp::CodeActionKind::QuickFix),
                is_preferred: Some(fix.certain),
                diagnostics: Some(vec![diagnostics::convert(diagnostic, &self.documents)]),
                edit: Some(self.documents.workspace_edit(&fix.edits)),
                ..Default::default()
            }));
        }
        Some(actions)
    }

    pub fn inlay_hints(&mut self, params: lsp::InlayHintParams) -> Option<Vec<lsp::InlayHint>> {
        let file = self.documents.file(&params.text_document)?;
        let hints = self.workspace.type_hints(&file.path, self.documents.span(&file, params.range))?;
        let hint = |(offset, ty): (u32, String)| {
            let (at, label) = (self.documents.position(&file, offset), format!(": {ty}").into());
            lsp::InlayHint::new(at, label, Some(lsp::InlayHintKind::Type), None, None, None, None, None)
        };
        Some(hints.into_iter().map(hint).collect())
    }

    fn symbols(&mut self, params: lsp::DocumentSymbolParams) -> Option<lsp::DocumentSymbolResponse> {
        let file = self.documents.file(&params.text_document)?;
        let outline = self.workspace.outline(&file.path)?;
        let range = |span| self.documents.range(&file, span);
        let kind = |symbol: &Outline| match symbol.kind {
            SymbolClass::Column => lsp::SymbolKind::Field,
            SymbolClass::Function => lsp::SymbolKind::Function,
            SymbolClass::Node => lsp::SymbolKind::Object,
            SymbolClass::Port => lsp::SymbolKind::EnumMember,
            _ => lsp::SymbolKind::Variable,
        };
        let nested = |symbol: &Outline, children| {
            let (name, detail) = (symbol.name.to_string(), Some(symbol.detail.to_string()));
            let (whole, name_at) = (range(symbol.whole), range(symbol.name_at));
            lsp::DocumentSymbol::new(name, detail, kind(symbol), None, None, whole, name_at, children)
        };
        let flat = |symbol: &Outline, parent: &str| {
            let location = lsp::Location::new(params.text_document.uri.clone(), range(symbol.whole));
            let base = lsp::BaseSymbolInformation::new(
                symbol.name.to_string(),
                kind(symbol),
                None,
                Some(parent.into()),
            );
            lsp::SymbolInformation::new(None, location, base)
        };
        let (mut trees, mut list) = (Vec::new(), Vec::new());
        for (parent, children) in &outline {
            if self.client.nests_symbols {
                trees.push(nested(parent, Some(children.iter().map(|child| nested(child, None)).collect())));
            } else {
                list.push(flat(parent, ""));
                list.extend(children.iter().map(|child| flat(child, &parent.name)));
            }
        }
        Some(if self.client.nests_symbols { trees.into() } else { list.into() })
    }

    fn semantic_tokens(&mut self, params: lsp::SemanticTokensParams) -> Option<lsp::SemanticTokens> {
        let file = self.documents.file(&params.text_document)?;
        let (mut data, mut last) = (Vec::new(), lsp::Position::default());
        for token in self.workspace.tokens(&file.path)? {
            let ty = match token.kind {
                SymbolClass::Keyword | SymbolClass::Word => TokenType::Keyword,
                SymbolClass::Operator => TokenType::Operator,
                SymbolClass::Text | SymbolClass::Path => TokenType::String,
                SymbolClass::Number => TokenType::Number,
                SymbolClass::Comment => TokenType::Comment,
                SymbolClass::Column | SymbolClass::Key => TokenType::Property,
                SymbolClass::Variable => TokenType::Variable,
                SymbolClass::Parameter => TokenType::Parameter,
                SymbolClass::Method => TokenType::Method,
                SymbolClass::Function => TokenType::Function,
                SymbolClass::Module | SymbolClass::Node | SymbolClass::Port => TokenType::Namespace,
            };
            let lsp::Range { start, end } = self.documents.range(&file, token.span);
            // A token may not span lines, as a string can in a folded scalar.
            if start.line == end.line {
                data.push(lsp::SemanticToken {
                    delta_line: start.line - last.line,
                    delta_start: start.character - if start.line == last.line { last.character } else { 0 },
                    length: end.character - start.character,
                    token_type: TOKEN_TYPES.iter().position(|listed| *listed == ty)? as u32,
                    token_modifiers_bitset: token.defines.into(),
                });
                last = start;
            }
        }
        Some(lsp::SemanticTokens::new(None, data))
    }
}

//! The documents that the editor has open, and the protocol's way of naming places in them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_compiler::diagnostic::{FileSpan, SourceText, uri};
use clinker_compiler::editor::{Span, resolve};
use gen_lsp_types::{self as lsp, Position, Range, Uri};

/// What a position's `character` counts.
#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    Utf16,
}

/// A file that the editor has open.
pub struct Document {
    /// The URI as the editor spells it.
    pub uri: Uri,
    pub version: i32,
    pub file: Arc<SourceText>,
}

/// Every open file, and the conversions between byte offsets and the protocol's positions.
pub struct Documents {
    encoding: Encoding,
    /// The documents by resolved path.
    open: HashMap<PathBuf, Document>,
}

impl Documents {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, open: HashMap::new() }
    }

    /// `None` for a document that is no file.
    pub fn open(&mut self, params: lsp::DidOpenTextDocumentParams) -> Option<Arc<SourceText>> {
        let lsp::TextDocumentItem { uri, version, text, .. } = params.text_document;
        let file = Arc::new(SourceText::new(uri::to_path(uri.as_ref())?, text));
        self.open.insert(resolve(&file.path), Document { uri, version, file: file.clone() });
        Some(file)
    }

    /// Applies the edits, and gives the new text.
    pub fn change(&mut self, params: lsp::DidChangeTextDocumentParams) -> Option<Arc<SourceText>> {
        use lsp::TextDocumentContentChangeEvent as Change;
        let mut file = self.file(&params.text_document.text_document_identifier)?;
        for change in params.content_changes {
            let text = match change {
                Change::TextDocumentContentChangeWholeDocument(change) => change.text,
                Change::TextDocumentContentChangePartial(change) => {
                    let [start, end] =
                        [change.range.start, change.range.end].map(|at| self.index(&file, at) as usize);
                    [&file.text[..start], &change.text, &file.text[end.max(start)..]].concat()
                }
            };
            file = Arc::new(SourceText::new(file.path.clone(), text));
        }
        let document = self.open.get_mut(&resolve(&file.path))?;
        (document.version, document.file) = (params.text_document.version, file.clone());
        Some(file)
    }

    pub fn close(&mut self, params: lsp::DidCloseTextDocumentParams) -> Option<PathBuf> {
        let path = uri::to_path(params.text_document.uri.as_ref())?;
        self.open.remove(&resolve(&path)).map(|_| path)
    }

    /// The text of a document, if it is open.
    pub fn file(&self, document: &lsp::TextDocumentIdentifier) -> Option<Arc<SourceText>> {
        Some(self.by_path(&uri::to_path(document.uri.as_ref())?)?.file.clone())
    }

    /// The text that a request points into, and the byte offset there.
    pub fn cursor(&self, at: &lsp::TextDocumentPositionParams) -> Option<(Arc<SourceText>, u32)> {
        let file = self.file(&at.text_document)?;
        let offset = self.offset(&file, at.position);
        Some((file, offset))
    }

    pub fn by_path(&self, path: &Path) -> Option<&Document> {
        self.open.get(&resolve(path))
    }

    pub fn uri(&self, path: &Path) -> Uri {
        self.by_path(path)
            .map_or_else(|| uri::from_path(&resolve(path)).into(), |document| document.uri.clone())
    }

    /// The byte offset of `position` as the compiler counts: from after any byte-order mark.
    fn offset(&self, file: &SourceText, position: Position) -> u32 {
        self.index(file, position).saturating_sub(mark_len(file))
    }

    /// A position past the end of its line, or of the file, stands for that end.
    fn index(&self, file: &SourceText, position: Position) -> u32 {
        let Some(&start) = file.line_starts().get(position.line as usize) else {
            return file.text.len() as u32;
        };
        let line = file.text[start as usize..].split(['\n', '\r']).next().unwrap_or_default();
        let mut counted = 0;
        let past = line.char_indices().find(|&(_, character)| {
            counted += self.width(character);
            counted > position.character
        });
        start + past.map_or(line.len(), |(offset, _)| offset) as u32
    }

    pub fn span(&self, file: &SourceText, range: Range) -> Span {
        let start = self.offset(file, range.start);
        Span { start, end: self.offset(file, range.end).max(start) }
    }

    pub fn position(&self, file: &SourceText, offset: u32) -> Position {
        let offset = offset + mark_len(file);
        let line = file.line(offset) - 1;
        let start = file.line_starts()[line as usize] as usize;
        let before = &file.text[start..file.text.floor_char_boundary(offset as usize)];
        Position { line, character: before.chars().map(|character| self.width(character)).sum() }
    }

    pub fn range(&self, file: &SourceText, span: Span) -> Range {
        Range { start: self.position(file, span.start), end: self.position(file, span.end) }
    }

    pub fn location(&self, at: &FileSpan) -> lsp::Location {
        lsp::Location::new(self.uri(&at.file.path), self.range(&at.file, at.span))
    }

    pub fn workspace_edit(&self, edits: &[(FileSpan, String)]) -> lsp::WorkspaceEdit {
        let mut by_path = HashMap::<&Path, Vec<_>>::new();
        for (at, text) in edits {
            let edit = lsp::TextEdit::new(self.range(&at.file, at.span), text.clone());
            by_path.entry(&at.file.path).or_default().push(edit);
        }
        let changes = by_path.into_iter().map(|(path, edits)| (self.uri(path), edits));
        lsp::WorkspaceEdit { changes: Some(changes.collect()), ..Default::default() }
    }

    fn width(&self, character: char) -> u32 {
        match self.encoding {
            Encoding::Utf8 => character.len_utf8() as u32,
            Encoding::Utf16 => character.len_utf16() as u32,
        }
    }
}

/// Some editors send a file's byte-order mark as part of its text.
fn mark_len(file: &SourceText) -> u32 {
    (file.text.len() - file.text.strip_prefix('\u{feff}').unwrap_or(&file.text).len()) as u32
}

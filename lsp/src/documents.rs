//! The documents that the editor has open, and the protocol's way of naming places in them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_compiler::diagnostic::{Location, SourceText, uri};
use clinker_compiler::editor::{Span, resolve};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a position's `character` counts.
#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    Utf16,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Position {
    pub line: u32,
    pub character: u32,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

/// The parameters of a notification about a document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    text_document: Item,
    #[serde(default)]
    content_changes: Vec<Change>,
}

#[derive(Deserialize)]
pub struct Item {
    pub uri: String,
    version: Option<i64>,
    #[serde(default)]
    text: String,
}

#[derive(Deserialize)]
struct Change {
    range: Option<Range>,
    text: String,
}

pub struct Document {
    /// As the editor spells it.
    pub uri: String,
    pub version: Option<i64>,
    pub file: Arc<SourceText>,
}

pub struct Documents {
    encoding: Encoding,
    /// By resolved path.
    open: HashMap<PathBuf, Document>,
}

impl Documents {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, open: HashMap::new() }
    }

    /// `None` for a document that is no file.
    pub fn open(&mut self, notice: Notice) -> Option<Arc<SourceText>> {
        let Item { uri, version, text } = notice.text_document;
        let file = Arc::new(SourceText::new(uri::to_path(&uri)?, text));
        self.open.insert(resolve(&file.path), Document { uri, version, file: file.clone() });
        Some(file)
    }

    pub fn change(&mut self, notice: Notice) -> Option<Arc<SourceText>> {
        let mut file = self.by_uri(&notice.text_document.uri)?.file.clone();
        for Change { range, mut text } in notice.content_changes {
            if let Some(range) = range {
                let [start, end] = [range.start, range.end].map(|at| self.index(&file, at) as usize);
                text = [&file.text[..start], &text, &file.text[end.max(start)..]].concat();
            }
            file = Arc::new(SourceText::new(file.path.clone(), text));
        }
        let document = self.open.get_mut(&resolve(&file.path))?;
        (document.version, document.file) = (notice.text_document.version, file.clone());
        Some(file)
    }

    pub fn close(&mut self, notice: Notice) -> Option<PathBuf> {
        let path = uri::to_path(&notice.text_document.uri)?;
        self.open.remove(&resolve(&path)).map(|_| path)
    }

    pub fn by_uri(&self, uri: &str) -> Option<&Document> {
        self.by_path(&uri::to_path(uri)?)
    }

    pub fn by_path(&self, path: &Path) -> Option<&Document> {
        self.open.get(&resolve(path))
    }

    pub fn uri(&self, path: &Path) -> String {
        self.by_path(path).map_or_else(|| uri::from_path(&resolve(path)), |document| document.uri.clone())
    }

    /// As the compiler counts, from after any byte-order mark.
    pub fn offset(&self, file: &SourceText, position: Position) -> u32 {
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

    pub fn location(&self, at: &Location) -> Value {
        json!({ "uri": self.uri(&at.file.path), "range": self.range(&at.file, at.span) })
    }

    pub fn workspace_edit(&self, edits: &[(Location, String)]) -> Value {
        let mut changes = HashMap::<&Path, Vec<Value>>::new();
        for (at, text) in edits {
            let edit = json!({ "range": self.range(&at.file, at.span), "newText": text });
            changes.entry(&at.file.path).or_default().push(edit);
        }
        let changes: Value = changes.into_iter().map(|(path, edits)| (self.uri(path), edits)).collect();
        json!({ "changes": changes })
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

//! Where a diagnostic points: first by ids that edits elsewhere leave alone, finally by bytes of a file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clinker_grammar::Span;
use clinker_plan::Name;

/// A location that holds no byte offset of a YAML file, so that edits elsewhere in the file leave it valid.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Loc {
    /// An item of a YAML tree, or the bytes `inner` of its value, placeholders filled in.
    Item { owner: Owner, item: u32, inner: Option<Span> },
    /// Bytes of a file that is not YAML.
    Text { file: Arc<Path>, span: Span },
    /// The name of the node that feeds the one being checked.
    Input,
    /// Where a column of that input is declared or emitted.
    Column(Name),
    /// A place at which the node with this name in a plan brings in a null, by its position among them.
    NullOrigin { node: Name, index: u32 },
}

/// The tree whose root an item's index counts from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// The node being checked.
    Node,
    Pipeline,
    File(Arc<Path>),
}

impl Loc {
    /// The bytes `span` of this scalar's value, or of this file.
    pub fn within(&self, span: Span) -> Self {
        match self {
            Self::Item { owner, item, .. } => {
                Self::Item { owner: owner.clone(), item: *item, inner: Some(span) }
            }
            Self::Text { file, .. } => Self::Text { file: file.clone(), span },
            other => other.clone(),
        }
    }

    /// Whether both are in one scalar, or in one file that is not YAML.
    pub fn is_within(&self, other: &Self) -> bool {
        self.within(Span::default()) == other.within(Span::default())
    }
}

/// A range of bytes in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileSpan {
    pub file: Arc<SourceText>,
    pub span: Span,
}

/// The path and the decoded text of a file.
#[derive(Debug)]
pub struct SourceText {
    /// The path as the user would type it.
    pub path: PathBuf,
    pub text: String,
    line_starts: OnceLock<Vec<u32>>,
}

/// A line and a column, both from 1. The column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl SourceText {
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, line_starts: OnceLock::new() }
    }

    /// The offset of each line. LF, CRLF and CR end one.
    pub fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let ends_line =
                |&at: &usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
            std::iter::once(0).chain((0..bytes.len()).filter(ends_line).map(|at| at as u32 + 1)).collect()
        })
    }

    pub fn line(&self, offset: u32) -> u32 {
        self.line_starts().partition_point(|&start| start <= offset) as u32
    }

    pub fn position(&self, offset: u32) -> Position {
        let line = self.line(offset);
        let start = self.line_starts()[line as usize - 1] as usize;
        Position {
            line,
            column: 1 + self.text[start..self.text.floor_char_boundary(offset as usize)].chars().count()
                as u32,
        }
    }
}

impl PartialEq for SourceText {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.path == other.path && self.text == other.text)
    }
}

impl Eq for SourceText {}

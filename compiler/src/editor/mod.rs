//! What an editor asks, in paths and byte offsets. Nothing here knows one kind of node from another: YAML is read
//! by the keys' declarations, and CXL by what the checker recorded of its names.

mod allow;
mod complete;
mod complete_cxl;
mod decorate;
mod entries;
mod follow_tests;
mod hover;
mod index;
mod lenses;
mod listing;
mod navigate;
mod overlays;
mod rename;
mod repair;
mod samples;
mod schemas;
mod signature;
mod templates;
#[cfg(test)]
mod tests;
mod view;
mod workspace;

pub use clinker_grammar::Span;
pub use clinker_semantics::paths::resolve;

pub use self::complete::{Completion, Completions};
pub use self::decorate::{Outline, Token};
pub use self::lenses::{Lens, LensAction};
pub use self::listing::listing;
pub use self::samples::{SampleKey, SampleRequest, Samples, Snapshot, describe_samples};
pub use self::schemas::{GuessedColumn, HeaderRequest, SchemaGap};
pub use self::signature::SignatureInfo;
pub use self::workspace::Workspace;
pub use crate::project::Configure;

/// What a piece of text is, for its colour or its icon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolClass {
    Key,
    /// One of the values that a key takes.
    Word,
    Node,
    Port,
    Column,
    Variable,
    Parameter,
    Method,
    Function,
    Module,
    Path,
    Keyword,
    Operator,
    Text,
    Number,
    Comment,
}

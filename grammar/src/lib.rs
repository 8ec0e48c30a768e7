//! Text to spanned trees. A parser returns a tree and its errors, and knows nothing of what the text means.

pub mod cxl;
pub mod hocon;
mod span;
pub mod yaml;

pub use span::Span;

//! What a SeaTunnel job needs of a plan beyond what a pipeline does: its finer types, its own ways of reading and
//! writing text, generated rows, and assertions.

mod dates;
pub mod decimals;
mod nodes;
mod pattern;
mod reading;
#[cfg(test)]
mod tests;
mod translate;
mod types;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::dates::{DateFormats, DatePattern};
pub use self::nodes::*;
pub use self::pattern::{Pattern, Replacement};
pub use self::reading::{Misfit, nested_separator};
pub use self::types::{DataType, Digits};

/// Whether the file at `path` is read as a job, and not as a pipeline.
pub fn is_job(path: &Path) -> bool {
    let is_called = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    ["conf", "config", "hocon", "template", "json"].into_iter().any(is_called)
}

/// A step of an expression that no CXL method takes. Each gives null for a null receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// The text of a value of this type.
    Text(DataType),
    /// SQL's `CAST`, to any type but a string.
    Cast(DataType),
    /// A float as it is, unless it is infinite or NaN, which fails.
    Finite,
    /// Takes a float. Gives an int or decimal as a float that compares with that one as the number itself does,
    /// and any other value as it is.
    ComparableWith,
    /// Takes the pattern.
    Like { escape: Option<char> },
    /// Takes a [`Pattern`].
    Find,
    /// Takes a [`Pattern`] and a [`Replacement`].
    Replace { first_only: bool },
    /// Takes a [`Pattern`], and gives an array of at most this many parts.
    Split { parts: u32 },
}

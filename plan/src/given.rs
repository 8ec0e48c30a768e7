//! Rows that a test gives in place of a node's own. No plan stores them.

use std::path::PathBuf;

use crate::{Name, Value};

/// Where given rows are.
#[derive(Clone, Debug)]
pub enum GivenRows {
    /// Each has a value for every visible column.
    Listed(Vec<Vec<Value>>),
    /// A file in the format of the source that it is given to.
    Native(PathBuf),
    /// A CSV file with a header. Each visible column has its name in that header, and the value to use if the
    /// header lacks it.
    Csv(PathBuf, Vec<(Name, Value)>),
}

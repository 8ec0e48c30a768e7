//! Where the bytes of a source or a sink are, apart from their format.

use serde::{Deserialize, Serialize};

/// Where bytes are read or written. `F` says which files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Location<F> {
    Files(F),
    /// Standard input for a source, and standard output for a sink.
    StandardStream,
}

impl<F> Location<F> {
    pub fn files(&self) -> Option<&F> {
        if let Self::Files(files) = self { Some(files) } else { None }
    }
}

//! Loads that read only what is new: what a source remembers, and where that state is kept.

use serde::{Deserialize, Serialize};

use crate::Deferred;
use crate::database::Connection;
use crate::remote::StoreConnection;

/// What stands for the number of the increment in the path of a dead-letter or reject file.
pub const INCREMENT_TOKEN: &str = "{increment}";

/// The folder of a state, unless `pipeline.state.dir` names another.
pub const DEFAULT_STATE_DIR: &str = ".clinker/state";

/// Where the state of a pipeline with an incremental source is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateSettings {
    pub name: Deferred,
    /// The folder of the state's files, from the output base.
    pub dir: Deferred,
    /// For a folder that is a URL.
    pub connection: StoreConnection,
    /// The one database that the fed sinks write, whose table then holds the state.
    pub database: Option<Connection>,
}

/// What an incremental source does about a loaded file whose bytes have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnChange {
    Error,
    Reload,
    Skip,
}

impl OnChange {
    pub const ALL: [Self; 3] = [Self::Error, Self::Reload, Self::Skip];

    /// Its word in a pipeline.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Reload => "reload",
            Self::Skip => "skip",
        }
    }
}

/// The name of the file that says that another in its folder is complete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadyMarker(pub Vec<MarkerPart>);

/// A piece of a [`ReadyMarker`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarkerPart {
    Text(String),
    /// The name of the data file.
    Name,
    /// The name of the data file, without its last extension.
    Stem,
}

impl std::fmt::Display for ReadyMarker {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|part| {
            out.write_str(match part {
                MarkerPart::Text(text) => text,
                MarkerPart::Name => "{name}",
                MarkerPart::Stem => "{stem}",
            })
        })
    }
}

//! A sink's target that is a folder of numbered files, with a subfolder for each partition.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::dialect::DatePattern;
use crate::remote::StoreConnection;
use crate::{Deferred, Slot, Type};

/// A folder of numbered files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: Deferred,
    /// For a path that is a URL.
    pub connection: StoreConnection,
    pub stem: Vec<StemPart>,
    /// With its dot.
    pub extension: String,
    /// `None` for one file with no number.
    pub rows_per_file: Option<NonZeroU64>,
    pub writes_empty_file: bool,
    /// The subfolder of a row. Empty if there is none.
    pub partition: Vec<PartitionPart>,
    pub must_exist: bool,
    pub old_files: OldFiles,
}

/// A part of a file's name, before its number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StemPart {
    Text(String),
    Uuid,
    Now(DatePattern),
}

/// A part of the path of a partition's subfolder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionPart {
    Text(String),
    Value(Slot, Type),
}

/// What becomes of the files that are already in the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OldFiles {
    Keep,
    Drop,
    Refuse,
}

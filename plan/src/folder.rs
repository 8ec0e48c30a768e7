//! How a job's sink names the files of its folder, and what it does about those that are there.

use serde::{Deserialize, Serialize};

use crate::dialect::DatePattern;

/// The rules of a sink whose path is a folder. Each segment of its split takes the lowest number that is free.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub stem: Vec<StemPart>,
    /// With its dot.
    pub extension: String,
    /// Otherwise it writes one file, with no number.
    pub is_numbered: bool,
    pub writes_empty_file: bool,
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

/// What becomes of the files that are already in the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OldFiles {
    Keep,
    Drop,
    Refuse,
}

//! The state and the pending note, as they are stored.
//!
//! Each is a line such as `clinker state 1 HASH`, with the format's version and the BLAKE3 of the rest, and then JSON.
//! Every later release must read every version: `tests/golden/state` holds one file of each.

use std::collections::BTreeMap;

use clinker_columns::error::{Result, RunError};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use crate::database::CursorPosition;

/// Raised by any change to the types of this file, or to [`CursorPosition`].
const FORMAT_VERSION: u32 = 1;

/// What a [`StateFolder`](super::StateFolder) holds for one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Document {
    State,
    /// Says what an increment is about to publish. It outlives only a run that dies or fails from then on.
    Note,
}

/// What the runs so far have loaded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The number of the last increment, or 0.
    pub increment: u64,
    pub sources: BTreeMap<String, SourceState>,
    /// The tables of the state's database that the last increment was loaded into, which other states may load too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
}

/// What one source has loaded.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    Files(LoadedFiles),
    /// `None` until a row has been read.
    Cursor(Option<CursorPosition>),
}

/// By the [key](super::files::key) of each file's path.
pub type LoadedFiles = IndexMap<String, LoadedFile, foldhash::fast::RandomState>;

/// A file as it was when it was read.
#[derive(Clone, Debug, Deserialize)]
pub struct LoadedFile {
    pub size: u64,
    /// Its modification time or its ETag, as a text that is only ever compared. Empty if it has none.
    pub stamp: String,
    /// Whether it was read so soon after that time that a further write may not have moved the time.
    pub was_recent: bool,
    pub blake3: String,
}

/// The content of a pending note.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub increment: u64,
    /// The keys of the files that incremental sources read.
    pub inputs: Vec<String>,
    /// Each output by its path from the output base, and whether no file had that name before this increment.
    pub outputs: BTreeMap<String, bool>,
}

impl Document {
    /// The extension of its file, and its word in the first line.
    pub fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::Note => "pending",
        }
    }

    pub(super) fn encode(self, content: &impl Serialize) -> Vec<u8> {
        let line = |hash: blake3::Hash| format!("clinker {} {FORMAT_VERSION} {hash}\n", self.name());
        let mut bytes = line([0; 32].into()).into_bytes();
        let start = bytes.len();
        serde_json::to_writer(&mut bytes, content).expect("every key is a text, and memory takes any bytes");
        bytes.push(b'\n');
        let line = line(blake3::hash(&bytes[start..]));
        bytes[..start].copy_from_slice(line.as_bytes());
        bytes
    }

    /// `place` says where `bytes` are from, for an error.
    pub(super) fn decode<T: DeserializeOwned>(self, bytes: &[u8], place: &str) -> Result<T> {
        let (subject, remedy) = match self {
            Self::State => {
                ("state", "restore it from a backup; if you remove it, the next run reads everything again")
            }
            Self::Note => ("pending note", "remove it, and the files of the increment that did not finish"),
        };
        let refusal =
            |problem: &str| RunError::config(format!("the {subject} in {place} {problem}")).code("E408");
        let damaged = |cause: &str| refusal(&format!("is damaged: {cause}")).help(remedy);
        let (line, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
        let mut words = str::from_utf8(line).unwrap_or_default().split_whitespace();
        let is_ours = words.next() == Some("clinker") && words.next() == Some(self.name());
        match words.next().filter(|_| is_ours).and_then(|version| version.parse::<u32>().ok()) {
            Some(FORMAT_VERSION) => {}
            Some(version) if version > FORMAT_VERSION => {
                let problem =
                    format!("has format {version}, and this release reads up to format {FORMAT_VERSION}");
                return Err(refusal(&problem).help("upgrade clinker"));
            }
            _ => return Err(damaged("its first line is not one that clinker writes")),
        }
        if words.next() != Some(blake3::hash(body).to_hex().as_str()) {
            return Err(damaged("its content does not match its checksum"));
        }
        serde_json::from_slice(body).map_err(|cause| damaged(&cause.to_string()))
    }
}

impl SourceState {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Files(files) => files.is_empty(),
            Self::Cursor(position) => position.is_none(),
        }
    }
}

/// As a list, which for many files is much shorter than an object.
impl Serialize for LoadedFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.size, &self.stamp, self.was_recent, &self.blake3).serialize(serializer)
    }
}

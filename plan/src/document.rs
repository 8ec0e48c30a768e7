//! Documents: the sections that a source finds for `$doc`, the frame that a sink puts around each, and the
//! envelope node.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::source::Conversion;

/// What a source knows of its documents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Documents {
    /// No two have one name.
    pub sections: Vec<Section>,
    /// How large the used sections of a JSON or XML file may be.
    pub max_index_bytes: u64,
    /// Whether one failure dead-letters its whole file.
    pub rejects_files: bool,
}

impl Documents {
    pub fn used(&self) -> impl Iterator<Item = &Section> + Clone {
        self.sections.iter().filter(|section| section.used)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub name: Name,
    pub extract: Extract,
    /// `None` for a header that needs no declaration: it has every position, as a string.
    pub fields: Option<Vec<(Name, Conversion)>>,
    /// Whether a node reads it. If none does, it is neither kept nor converted.
    pub used: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extract {
    /// The keys and indexes that lead from the root.
    JsonPointer(Vec<String>),
    XmlPath(Vec<String>),
    /// A place in [`MultiRecord::types`](crate::source::MultiRecord::types).
    RecordType(usize),
    /// A level of [`Standard::headers`](crate::message::Standard::headers).
    Header(usize),
}

/// What a CSV, JSON, XML or fixed-width sink writes around each document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Framing {
    pub header: Option<Name>,
    pub footer: Option<Name>,
    /// A last field of the footer, which counts the records written.
    pub count_field: Option<Name>,
}

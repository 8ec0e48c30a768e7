//! Documents: the sections that a source finds for `$doc`, the frame that a sink puts around each, and the
//! envelope node.

use serde::{Deserialize, Serialize};

use crate::conversion::Conversion;
use crate::expr::Expression;
use crate::operators::Summary;
use crate::{Name, Slot};

/// What a source knows of its documents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Documents {
    /// No two have one name.
    pub sections: Vec<Section>,
    /// How large the used sections of a JSON or XML file may be.
    pub max_index_bytes: u64,
    /// Whether one failure dead-letters its whole file.
    pub rejects_files: bool,
    /// Whether a `document` variable needs to know where each message starts.
    pub marks_messages: bool,
}

impl Documents {
    /// The sections that some node reads.
    pub fn used(&self) -> impl Iterator<Item = &Section> + Clone {
        self.sections.iter().filter(|section| section.used)
    }
}

/// A named part of a document outside its records, such as a header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub name: Name,
    pub extract: Extract,
    /// `None` for a header that needs no declaration: it has every position, as a string.
    pub fields: Option<Vec<(Name, Conversion)>>,
    /// Whether a node reads it. If none does, it is neither kept nor converted.
    pub used: bool,
}

/// Where a section is in its file.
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

/// A node that joins documents, or gives them new sections. Its first input is the body. A second has the records
/// whose sections stand in for those of their documents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// Whether all that it sends is one document.
    pub concat: bool,
    /// Sections, each with its fields.
    pub header: Vec<(Name, Vec<(Name, Expression)>)>,
    /// Each summary emits to slot 0.
    pub footer: Vec<(Name, Vec<(Name, Summary)>)>,
    /// The columns of the second input that overwrite the section fields of their names.
    pub overwrites: Vec<(Name, Slot)>,
    /// The incoming sections that the joined documents must agree on, because a later node uses them.
    pub shared: Vec<SharedSection>,
}

/// A section that must be the same in all the documents that an envelope joins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedSection {
    pub name: Name,
    /// Whether a message sink writes it, and so all of its header counts.
    pub echoed: bool,
}

impl Envelope {
    /// Whether it must see every record before it sends one.
    pub fn reads_ahead(&self) -> bool {
        !(self.header.is_empty() && self.footer.is_empty() && self.shared.is_empty())
    }

    /// The value of each field of each header section.
    pub fn header_values(&self) -> impl Iterator<Item = &Expression> {
        self.header.iter().flat_map(|(_, fields)| fields).map(|(_, value)| value)
    }

    /// The value of each field of each footer section.
    pub fn footer_totals(&self) -> impl Iterator<Item = &Summary> {
        self.footer.iter().flat_map(|(_, fields)| fields).map(|(_, total)| total)
    }

    /// The sections that it makes.
    pub fn made(&self) -> impl Iterator<Item = &Name> {
        self.header.iter().map(|(name, _)| name).chain(self.footer.iter().map(|(name, _)| name))
    }
}

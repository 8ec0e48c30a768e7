//! What the compiler knows of the records on an edge of the graph.

use std::sync::Arc;

use clinker_plan::message::Standard;
use clinker_plan::{Field, Name, Schema, Slot, Type};

use super::Facts;
use crate::diagnostic::Code;

/// What is known of the records on an output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stream {
    pub schema: Arc<Schema>,
    /// The facts about each column, by slot. Nothing is known of those beyond its end.
    pub facts: Arc<[Facts]>,
    /// The columns that the nearest transform emitted, looking back through routes. Empty if there is none.
    pub emitted: Vec<Slot>,
    pub sources: Vec<Arc<SourceFacts>>,
    /// The names under which transforms have emitted a `multiple` column unchanged.
    pub multiple_aliases: Vec<Name>,
    /// The sections that envelope nodes upstream have made.
    pub made: Vec<Arc<SectionFacts>>,
    /// Whether several streams have met on the way.
    pub merged: bool,
    /// The node after which an aggregate treats all the records as one document.
    pub joined_by: Option<Name>,
    /// Whether an aggregate made any of the records.
    pub aggregated: bool,
    /// The sources of the rows that a combine has kept unmatched, which have nothing of its driver.
    pub unmatched_sources: Vec<Name>,
}

impl Stream {
    pub fn facts_of(&self, slot: Slot) -> Facts {
        Facts::of_column(&self.facts, slot)
    }

    /// The sources from whose files its records were read, some perhaps twice.
    pub fn file_sources(&self) -> impl Iterator<Item = &Name> {
        self.sources.iter().map(|source| &source.name).chain(&self.unmatched_sources)
    }

    /// Whether the column `field` comes from a source's `multiple` declaration.
    pub fn is_multiple(&self, field: &Field) -> bool {
        let declared = self.sources.iter().flat_map(|source| &source.multiple);
        matches!(field.ty, Type::Array(_) | Type::Any)
            && declared.chain(&self.multiple_aliases).any(|name| *name == field.name)
    }
}

/// What later nodes need to know of a source.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SourceFacts {
    pub name: Name,
    /// The columns that it declares `multiple`.
    pub multiple: Vec<Name>,
    /// The paths that its `split_to_rows` removes from the names of the fields beneath them.
    pub extracted: Vec<String>,
    pub provided: ProvidedSections,
    /// Whether it may read more than one file.
    pub many_files: bool,
    /// Whether it has a `watermark`.
    pub timed: bool,
    /// Whether it may carry `xmlns` attributes.
    pub carries_namespaces: bool,
}

/// The document sections that one source provides.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ProvidedSections {
    pub sections: Vec<Arc<SectionFacts>>,
    /// The code for a `$doc` path that is not among them. Without one, such a path is null.
    pub unknown: Option<Code>,
    /// False if an error has hidden some sections.
    pub whole: bool,
}

/// The name and the fields of a document section.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SectionFacts {
    pub name: Name,
    pub fields: SectionFields,
    /// Whether it is an envelope node's header, which a footer of the same name stands beside.
    pub is_header: bool,
}

/// The fields that a document's section is known to have.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum SectionFields {
    Listed(Vec<(Name, Type)>),
    /// Every position up to this one, as a string.
    Positions(Standard, usize),
}

impl ProvidedSections {
    pub const UNCHECKED: Self = Self { sections: Vec::new(), unknown: None, whole: false };
}

impl SectionFacts {
    pub fn field(&self, name: &str) -> Option<Type> {
        match &self.fields {
            SectionFields::Listed(fields) => fields.iter().find(|(own, _)| &**own == name).map(|(_, ty)| *ty),
            SectionFields::Positions(standard, width) => {
                standard.position(name).filter(|position| position <= width).map(|_| Type::String)
            }
        }
    }

    pub fn field_names(&self) -> Vec<Name> {
        match &self.fields {
            SectionFields::Listed(fields) => fields.iter().map(|(name, _)| name.clone()).collect(),
            SectionFields::Positions(standard, width) => {
                (1..=*width).map(|position| standard.position_name(position)).collect()
            }
        }
    }
}

impl Stream {
    /// The sections that any source or envelope node upstream provides. Several may have one name.
    pub fn sections(&self) -> impl Iterator<Item = &SectionFacts> + Clone {
        let read = self.sources.iter().flat_map(|source| &source.provided.sections);
        self.made.iter().chain(read).map(|section| &**section)
    }
}

pub fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> indexmap::IndexSet<&'a str> {
    names.collect()
}

//! How the sections of each document differ from those that its records came with. A file may have millions of
//! documents, so all that is kept for each one can spill.

use std::sync::Arc;

use clinker_columns::batch::{Fields, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::Reader;
use clinker_columns::memory::{HashedKeys, KeyMap, Memory};
use clinker_formats::document::Section;
use clinker_plan::{Map, Name};

use super::DocumentKey;

/// Few jobs have many documents, so a map of them takes no share of the limit.
const RESIDENT_BYTES: usize = 32 << 20;

/// What one layer changes.
#[derive(Default)]
pub struct Patches {
    /// These replace any sections of their names.
    pub headers: Option<MadeSections>,
    pub footers: Option<MadeSections>,
    /// For a document, the record whose sections stand in for its own: that record's origin, and then the fields that
    /// overwrite those of the sections.
    pub stand_ins: Option<DocumentMap>,
    /// For the records that lack them.
    pub shared: Vec<(Name, Section)>,
}

/// The sections that an envelope node has computed for one side of each document.
pub struct MadeSections {
    /// Each section's name, and those of its fields.
    pub names: Vec<(Name, Vec<Name>)>,
    /// For a document, the values of all those fields.
    pub values: DocumentMap,
}

/// Which is meant, where a header and a footer have one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Header,
    Footer,
    Both,
}

/// Some bytes for each document.
pub struct DocumentMap(pub KeyMap);

impl DocumentMap {
    pub fn new(memory: &Memory) -> Self {
        Self(KeyMap::new(memory, memory.budget().capped_holder(RESIDENT_BYTES)))
    }

    /// The keys of these documents in the map.
    pub fn keys(documents: impl Iterator<Item = DocumentKey>) -> HashedKeys {
        HashedKeys::new(documents, |document, out| out.extend(document.to_bytes()))
    }

    /// What `read` makes of the bytes of `document`, if it has any.
    pub fn get<T>(
        &self,
        document: DocumentKey,
        mut read: impl FnMut(&mut Reader<'_>) -> T,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.0
            .find(&Self::keys([document].into_iter()), |_, bytes| found = Some(read(&mut Reader(bytes))))?;
        Ok(found)
    }
}

impl Patches {
    pub fn is_empty(&self) -> bool {
        self.headers.is_none() && self.footers.is_none() && self.stand_ins.is_none() && self.shared.is_empty()
    }

    /// The fields of the section `name`, if that was computed. Of a header and a footer together, the footer's win.
    pub fn made_fields(&self, document: DocumentKey, name: &str, side: Side) -> Result<Option<Arc<Map>>> {
        let fields =
            |made: &Option<MadeSections>| made.as_ref().map_or(Ok(None), |made| made.fields(document, name));
        let fields = match (fields(&self.headers)?, fields(&self.footers)?, side) {
            (Some(header), Some(footer), Side::Both) => Some(header.into_iter().chain(footer).collect()),
            (Some(header), _, Side::Header) => Some(header),
            (header, footer, _) => footer.or(header),
        };
        Ok(fields.map(Arc::new))
    }

    /// The record that stands in for `document`, and the values that overwrite the fields of its sections.
    pub fn stand_in(&self, document: DocumentKey) -> Result<Option<(RowOrigin, Fields)>> {
        let read = |stored: &mut Reader<'_>| (stored.origin(), stored.fields(&[]));
        self.stand_ins.as_ref().map_or(Ok(None), |stand_ins| stand_ins.get(document, read))
    }
}

impl MadeSections {
    fn fields(&self, document: DocumentKey, name: &str) -> Result<Option<Map>> {
        let Some(index) = self.names.iter().position(|(own, _)| &**own == name) else { return Ok(None) };
        if self.names[index].1.is_empty() {
            return Ok(Some(Map::default()));
        }
        self.values.get(document, |stored| {
            self.names[..index].iter().flat_map(|(_, fields)| fields).for_each(|_| stored.cell(|_| ()));
            self.names[index].1.iter().map(|field| (field.clone(), stored.value())).collect()
        })
    }
}

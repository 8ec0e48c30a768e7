//! Looks up the documents of a batch's records. Neighbouring records cost a comparison each.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{FileId, RowOrigin, RowOrigins, View};
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_formats::document::{Header, Section};
use clinker_plan::document::Extract;
use clinker_plan::message::{LEVELS, Standard};
use clinker_plan::source::Source;
use clinker_plan::{Name, NodeId, Plan};

use super::timeline::Position;
use super::{DocumentKey, Documents, Joins, Layer, Side, source_of, standard_of};

pub struct Cursor<'r> {
    plan: &'r Plan,
    documents: &'r Documents,
    /// The source of each input file.
    sources: &'r [NodeId],
    /// These describe the latest record asked about.
    file: Option<FileId>,
    source: Option<(NodeId, &'r Source)>,
    standard: Option<Standard>,
    /// By level, for the levels that the source records.
    positions: [Option<Position>; LEVELS],
    view: View,
    layers: Arc<[Arc<Layer>]>,
    host: Option<RowOrigin>,
}

/// Records that have the same document and the same sections.
#[derive(Clone, Debug)]
pub struct Stretch {
    file: FileId,
    view: View,
    rows: Range<u64>,
}

impl Stretch {
    #[inline]
    pub fn holds(&self, origin: RowOrigin) -> bool {
        origin.file == self.file && origin.view == self.view && self.rows.contains(&origin.row)
    }
}

impl<'r> Cursor<'r> {
    pub fn new(plan: &'r Plan, documents: &'r Documents, sources: &'r [NodeId]) -> Self {
        let (positions, layers) = Default::default();
        Self {
            plan,
            documents,
            sources,
            file: None,
            source: None,
            standard: None,
            positions,
            view: View::AS_READ,
            layers,
            host: None,
        }
    }

    pub fn document(&mut self, origin: RowOrigin) -> Result<DocumentKey> {
        let origin = self.turn_to(origin);
        self.key(origin, joined(&self.layers, Joins::Documents), Standard::document_level)
    }

    /// What an aggregate groups within.
    #[inline]
    pub fn unit(&mut self, origin: RowOrigin) -> Result<DocumentKey> {
        let origin = self.turn_to(origin);
        self.key(origin, joined(&self.layers, Joins::Units), Standard::unit_level)
    }

    /// The message that a record was read in, as its file and its first row. Any other file is one message, at row 0.
    pub fn message(&mut self, origin: RowOrigin) -> Result<(FileId, u64)> {
        let origin = self.turn_to(origin);
        let Some(standard) = self.standard else { return Ok((origin.file, 0)) };
        Ok((
            origin.file,
            self.seek(standard.message_level(), origin.row)?.map_or(0, |position| position.rows.start),
        ))
    }

    pub fn stretch(&mut self, origin: RowOrigin) -> Result<Stretch> {
        self.turn_to(origin);
        let mut rows = 0..u64::MAX;
        for level in 0..if self.host.is_none() { LEVELS } else { 0 } {
            if let Some(position) = self.seek(level, origin.row)? {
                rows = rows.start.max(position.rows.start)..rows.end.min(position.rows.end);
            }
        }
        Ok(Stretch { file: origin.file, view: origin.view, rows })
    }

    /// Divides a batch's rows into stretches.
    pub fn stretches(&mut self, origins: &RowOrigins) -> Result<Vec<Range<usize>>> {
        let (mut ranges, mut start) = (Vec::new(), 0);
        while start < origins.len() {
            let rows = self.stretch_at(origins, start)?;
            start = rows.end;
            ranges.push(rows);
        }
        Ok(ranges)
    }

    /// The rows of the stretch that begins at `start`.
    pub fn stretch_at(&mut self, origins: &RowOrigins, start: usize) -> Result<Range<usize>> {
        let stretch = self.stretch(origins.get(start))?;
        let end = (start + 1..origins.len()).find(|&row| !stretch.holds(origins.get(row)));
        Ok(start..end.unwrap_or(origins.len()))
    }

    /// The header at `level` that the record was read under, and the row from which it holds, if the record's
    /// source is of `standard`. No node changes this.
    pub fn header(
        &mut self,
        origin: RowOrigin,
        standard: Standard,
        level: usize,
    ) -> Result<Option<(u64, Arc<Header>)>> {
        let origin = self.turn_to(origin);
        if self.standard != Some(standard) {
            return Ok(None);
        }
        Ok(self
            .seek(level, origin.row)?
            .and_then(|position| Some((position.rows.start, position.header(standard)?))))
    }

    /// `None` if the record's document lacks it.
    pub fn section(&mut self, origin: RowOrigin, name: &Name, side: Side) -> Result<Option<Section>> {
        let origin = self.turn_to(origin);
        self.section_under(&self.layers.clone(), origin, name, side)
    }

    fn section_under(
        &mut self,
        layers: &[Arc<Layer>],
        origin: RowOrigin,
        name: &Name,
        side: Side,
    ) -> Result<Option<Section>> {
        let Some((layer, earlier)) = layers.split_first() else { return self.section_as_read(origin, name) };
        let patches = &layer.patches;
        if patches.is_empty() {
            return self.section_under(earlier, origin, name, side);
        }
        let document = self.key(origin, joined(layers, Joins::Documents), Standard::document_level)?;
        if let Some(fields) = patches.made_fields(document, name, side)? {
            return Ok(Some(Section { fields, header: None, changed: Vec::new() }));
        }
        let Some((stand_in, values)) = &patches.stand_in(document)? else {
            let shared = || {
                patches.shared.iter().find(|(shared, _)| shared == name).map(|(_, section)| section.clone())
            };
            return Ok(self.section_under(earlier, origin, name, side)?.or_else(shared));
        };
        let mut section = self.section(*stand_in, name, side)?;
        if let Some(Section { fields, changed, .. }) = section.as_mut().filter(|_| self.declares(name)) {
            for (field, value) in values {
                if fields.get(field).is_some_and(|own| own != value) {
                    Arc::make_mut(fields).insert(field.clone(), value.clone());
                    changed.push(field.clone());
                }
            }
        }
        Ok(section)
    }

    /// False for a header of the latest record's source that has every position without a declaration.
    fn declares(&self, name: &Name) -> bool {
        let mut sections = self.source.iter().flat_map(|(_, source)| &source.documents.sections);
        !sections.any(|section| section.name == *name && section.fields.is_none())
    }

    fn section_as_read(&mut self, origin: RowOrigin, name: &Name) -> Result<Option<Section>> {
        let declared =
            self.source.and_then(|(_, source)| source.documents.used().find(|own| own.name == *name));
        let Some(declared) = declared else { return Ok(None) };
        let (Extract::Header(level), Some(standard)) = (&declared.extract, self.standard) else {
            let fields = lock(&self.documents.sections).get(&(origin.file, name.clone())).cloned();
            return Ok(fields.map(|fields| Section { fields, header: None, changed: Vec::new() }));
        };
        Ok(self.header(origin, standard, *level)?.map(|(_, header)| {
            let fields = header.fields(declared).expect("a used section was converted when it was read");
            Section { fields: Arc::new(fields), header: Some(header), changed: Vec::new() }
        }))
    }

    #[inline]
    fn key(
        &mut self,
        origin: RowOrigin,
        joined: Option<NodeId>,
        level: fn(Standard) -> usize,
    ) -> Result<DocumentKey> {
        if let Some(node) = joined {
            return Ok(DocumentKey::Joined(node));
        }
        let Some(standard) = self.standard else { return Ok(DocumentKey::Read(origin.file, 0)) };
        let position = self.seek(level(standard), origin.row)?;
        Ok(DocumentKey::Read(origin.file, position.map_or(0, |position| position.rows.start)))
    }

    #[inline]
    fn seek(&mut self, level: usize, row: u64) -> Result<Option<&mut Position>> {
        let (Some((source, _)), Some(position)) = (self.source, &mut self.positions[level]) else {
            return Ok(None);
        };
        self.documents.timelines[source.index()][level].seek(position, row)?;
        Ok(Some(position))
    }

    /// Returns `origin` with the file and the row by which its document is found.
    #[inline]
    fn turn_to(&mut self, origin: RowOrigin) -> RowOrigin {
        if self.view != origin.view {
            self.view = origin.view;
            (self.layers, self.host) = self.documents.views.document_layers(origin.view);
        }
        let origin = self.host.map_or(origin, |host| RowOrigin { view: origin.view, ..host });
        if self.file != Some(origin.file) {
            self.open(origin.file);
        }
        origin
    }

    fn open(&mut self, file: FileId) {
        let node = self.sources.get(file.0 as usize).copied().unwrap_or(NodeId(0));
        self.file = Some(file);
        if self.source.is_none_or(|(known, _)| known != node) {
            let source = source_of(self.plan, node);
            (self.source, self.standard) = (source.map(|source| (node, source)), standard_of(source));
            let timelines = self.documents.timelines[node.index()].each_ref();
            self.positions = timelines.map(|timeline| (!timeline.is_empty()).then(Position::default));
        }
    }
}

/// The latest node that has joined at least this much.
#[inline]
fn joined(layers: &[Arc<Layer>], joins: Joins) -> Option<NodeId> {
    layers.iter().find(|layer| layer.joins >= joins).map(|layer| layer.node)
}

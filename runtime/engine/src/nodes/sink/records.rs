//! A batch as encoded records, with the few facts about each that decide where it goes.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, Fields, FileId};
use clinker_formats::writer::{Encoded, Fault, Writer};
use clinker_plan::{Cell, Name};
use indexmap::{IndexMap, IndexSet};

use super::projection::{CarriedColumns, Projector};

/// The names of the carried columns that a record writes, in its own order.
pub type Shape = Arc<[Name]>;

/// Which of a sink's outputs a record goes to: the number of its input file under fan-out, or of its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutputId(pub u32);

impl From<FileId> for OutputId {
    fn from(input: FileId) -> Self {
        Self(input.0)
    }
}

/// The encoded records of one batch.
#[derive(Debug, Default)]
pub struct Records {
    pub encoded: Encoded,
    /// In the order of their first records. Two may be equal.
    pub shapes: Vec<Shape>,
    /// Each record's place in `shapes`. Empty if there is only one.
    pub shape_of: Vec<u32>,
    /// Each record's output, if the sink fans out or has partitions.
    pub outputs: Vec<OutputId>,
    /// What sorts each record with the others of its partition, until it has been sorted.
    pub partition_keys: Encoded,
    /// Each record's group key, if a split has one.
    pub groups: Encoded,
}

impl Records {
    pub fn encode(batch: &Batch, projector: &Projector<'_>, writer: &dyn Writer) -> Result<Self, Vec<Fault>> {
        let carried: &CarriedColumns = match &batch.carried {
            Carried::Rows(rows) if projector.uses_carried() => {
                return Self::encode_uneven(batch, rows, projector, writer);
            }
            Carried::Rows(_) => &[],
            Carried::Columns(columns) => columns,
        };
        let (encoded, shape) = encode_alike(batch, None, carried, projector, writer)?;
        projector.note_written(carried.iter().map(|(name, _)| name));
        Ok(Self { encoded, shapes: vec![shape], ..Self::default() })
    }

    /// Encodes together the rows that carry the same names, and puts them back in order.
    fn encode_uneven(
        batch: &Batch,
        carried: &[Arc<Fields>],
        projector: &Projector<'_>,
        writer: &dyn Writer,
    ) -> Result<Self, Vec<Fault>> {
        let mut records = Self { shape_of: vec![0; carried.len()], ..Self::default() };
        let (mut parts, mut faults) = (Vec::new(), Vec::new());
        for (AlikeRows { rows, carried: columns }, set) in AlikeRows::of(carried).into_iter().zip(0..) {
            rows.iter().for_each(|&row| records.shape_of[row as usize] = set);
            match encode_alike(batch, Some(&rows), &columns, projector, writer) {
                Ok((encoded, shape)) => {
                    records.shapes.push(shape);
                    parts.push((encoded, 0, columns));
                }
                Err(found) => faults
                    .extend(found.into_iter().map(|fault| Fault { row: rows[fault.row] as usize, ..fault })),
            }
        }
        if !faults.is_empty() {
            return Err(faults);
        }
        parts.iter().for_each(|(_, _, columns)| projector.note_written(columns.iter().map(|(name, _)| name)));
        records.encoded.bytes.reserve(parts.iter().map(|(encoded, ..)| encoded.bytes.len()).sum());
        for &part in &records.shape_of {
            let (encoded, next, _) = &mut parts[part as usize];
            records.encoded.push(encoded.row(*next));
            *next += 1;
        }
        Ok(records)
    }

    /// A copy of some of the records, with only their own shapes.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let (mut part, mut shapes) = (Self::default(), IndexSet::new());
        for row in rows.clone() {
            part.encoded.push(self.encoded.row(row));
            part.shape_of.push(shapes.insert_full(self.shape_index(row)).0 as u32);
            if row < self.groups.len() {
                part.groups.push(self.groups.row(row));
            }
        }
        part.shapes = shapes.into_iter().map(|index| self.shapes[index].clone()).collect();
        part.outputs = self.outputs.get(rows).unwrap_or_default().to_vec();
        part
    }

    /// The place in `shapes` of the shape of `row`.
    #[inline]
    pub fn shape_index(&self, row: usize) -> usize {
        self.shape_of.get(row).map_or(0, |&index| index as usize)
    }
}

fn encode_alike(
    batch: &Batch,
    rows: Option<&[u32]>,
    carried: &CarriedColumns,
    projector: &Projector<'_>,
    writer: &dyn Writer,
) -> Result<(Encoded, Shape), Vec<Fault>> {
    let mut faults = Vec::new();
    let table = projector.table(batch, rows, carried, &mut faults);
    match writer.encode(&table) {
        Ok(encoded) if faults.is_empty() => Ok((
            encoded,
            table.columns[projector.listed_columns()..].iter().map(|(name, _)| name.clone()).collect(),
        )),
        result => Err(faults.into_iter().chain(result.err().into_iter().flatten()).collect()),
    }
}

/// The rows of a batch that carry the same names, and what they carry, as columns.
pub struct AlikeRows {
    pub rows: Vec<u32>,
    pub carried: Vec<(Name, Arc<Column>)>,
}

impl AlikeRows {
    /// The sets come in the order of their first rows.
    pub fn of(carried: &[Arc<Fields>]) -> Vec<Self> {
        let mut sets: IndexMap<Names<'_>, Vec<u32>, foldhash::fast::RandomState> = IndexMap::default();
        for (fields, row) in carried.iter().zip(0..) {
            sets.entry(Names(fields)).or_default().push(row);
        }
        let set = |(Names(first), rows): (Names<'_>, Vec<u32>)| {
            let column = |index: usize| {
                rows.iter().map(|&row| Cell::from(&carried[row as usize][index].1)).collect::<Column>()
            };
            let columns =
                first.iter().enumerate().map(|(index, (name, _))| (name.clone(), Arc::new(column(index))));
            Self { carried: columns.collect(), rows }
        };
        sets.into_iter().map(set).collect()
    }
}

/// A row's carried fields, compared by their names alone.
struct Names<'a>(&'a Fields);

impl Names<'_> {
    fn iter(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|(name, _)| name)
    }
}

impl PartialEq for Names<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Names<'_> {}

impl Hash for Names<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|name| name.hash(state));
    }
}

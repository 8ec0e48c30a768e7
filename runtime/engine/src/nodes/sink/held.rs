//! Encoded records that wait for the end of the input: to be sorted, or for the header to be complete.
//!
//! The sorter moves a record as its bytes, followed by a tag when anything else must be known about it.

use std::sync::Mutex;

use clinker_columns::error::Result;
use clinker_columns::memory::{Chunks, Memory, Rows, Sorter};
use clinker_columns::sync::{Counter, lock};
use foldhash::HashMap;
use indexmap::IndexMap;

use super::records::{OutputId, Records, Shape};
use crate::scheduler::Flow;

/// Encoded records that are kept in the sorter until the input has ended.
pub struct HeldRecords {
    sorter: Sorter,
    tags: Tags,
    /// Each shape with carried columns, and where its first record will come out.
    shapes: Mutex<IndexMap<Shape, Rank>>,
    /// Orders the batches of one block.
    batches: Counter,
}

/// What must be known about a record when it comes out.
#[derive(Clone, Copy, Debug)]
pub struct Tags {
    pub outputs: bool,
    pub groups: bool,
    pub shapes: bool,
}

/// A record's key, block, batch and row.
type Rank = (Vec<u8>, u64, u64, usize);

/// Stands for the shape with no carried columns.
const BARE: u32 = u32::MAX;

/// The last byte of a tag. A CSV record ends in a line feed, which has no such byte in any encoding.
const TAG_END: u8 = 0xff;

impl HeldRecords {
    pub fn new(memory: &Memory, tags: Tags) -> Self {
        Self { sorter: Sorter::new(memory), tags, shapes: Mutex::default(), batches: Counter::default() }
    }

    /// `write_key` appends the bytes by which a record is sorted.
    pub fn add(
        &self,
        records: &Records,
        write_key: impl Fn(usize, &mut Vec<u8>),
        flow: &Flow<'_>,
    ) -> Result<()> {
        let shape_ids = self.register_shapes(records, flow.block(), &write_key);
        let mut rows = self.sorter.block(flow.worker(), flow.block());
        let mut tagged = Vec::new();
        for row in 0..records.encoded.len() {
            let (mut payload, shape) = (records.encoded.row(row), shape_ids[records.shape_index(row)]);
            if self.always_tags() || shape != BARE {
                let group = if self.tags.groups { records.groups.row(row) } else { &[] };
                let output = records.outputs.get(row).copied().unwrap_or(OutputId(0));
                Tagged { record: payload, group, output, shape }.write(&mut tagged);
                payload = &tagged;
            }
            rows.push(|key| write_key(row, key), payload)?;
        }
        Ok(())
    }

    /// The id of each of the shapes of `records`.
    fn register_shapes(
        &self,
        records: &Records,
        block: u64,
        write_key: impl Fn(usize, &mut Vec<u8>),
    ) -> Vec<u32> {
        if !self.tags.shapes || records.shapes.iter().all(|shape| shape.is_empty()) {
            return vec![BARE; records.shapes.len()];
        }
        let batch = self.batches.add(1);
        let mut firsts: Vec<Option<Rank>> = vec![None; records.shapes.len()];
        let mut key = Vec::new();
        for row in 0..records.encoded.len() {
            key.clear();
            write_key(row, &mut key);
            let first = &mut firsts[records.shape_index(row)];
            if first.as_ref().is_none_or(|(least, ..)| key < *least) {
                *first = Some((key.clone(), block, batch, row));
            }
        }
        let mut known = lock(&self.shapes);
        let register = |(shape, first): (&Shape, Option<Rank>)| {
            let Some(first) = first.filter(|_| !shape.is_empty()) else { return BARE };
            let entry = known.entry(shape.clone());
            let id = entry.index() as u32;
            let least = entry.or_insert_with(|| first.clone());
            if first < *least {
                *least = first;
            }
            id
        };
        records.shapes.iter().zip(firsts).map(register).collect()
    }

    /// The shapes in the order in which they will first come out, and then the records.
    pub fn finish(&self) -> Result<(Vec<Shape>, Chunks)> {
        let known = lock(&self.shapes);
        let mut ranked: Vec<_> = known.iter().collect();
        ranked.sort_by_key(|&(_, rank)| rank);
        Ok((ranked.into_iter().map(|(shape, _)| shape.clone()).collect(), self.sorter.finish()?))
    }

    /// The records of one loaded chunk.
    pub fn records(&self, rows: &Rows) -> Records {
        let mut records = Records { shapes: vec![Shape::default()], ..Records::default() };
        records.encoded.bytes.reserve(rows.payload_bytes());
        records.encoded.ends.reserve(rows.len());
        if !self.always_tags() && lock(&self.shapes).is_empty() {
            rows.iter().for_each(|(_, record)| records.encoded.push(record));
            return records;
        }
        let mut places = HashMap::default();
        for (_, payload) in rows.iter() {
            let tagged = if self.always_tags() || payload.ends_with(&[TAG_END]) {
                Tagged::read(payload)
            } else {
                Tagged { record: payload, group: &[], output: OutputId(0), shape: BARE }
            };
            records.encoded.push(tagged.record);
            records.groups.push(tagged.group);
            records.outputs.extend(self.tags.outputs.then_some(tagged.output));
            let next = places.len() as u32;
            records.shape_of.push(*places.entry(tagged.shape).or_insert(next));
        }
        records.shapes.resize(places.len(), Shape::default());
        let known = lock(&self.shapes);
        for (id, place) in places {
            if let Some((shape, _)) = known.get_index(id as usize) {
                records.shapes[place as usize] = shape.clone();
            }
        }
        records
    }

    /// Whether every record has a tag. If not, only a CSV record with carried columns has one, and it is told from
    /// the others by its last byte.
    fn always_tags(&self) -> bool {
        self.tags.outputs || self.tags.groups
    }
}

struct Tagged<'a> {
    record: &'a [u8],
    group: &'a [u8],
    output: OutputId,
    shape: u32,
}

impl<'a> Tagged<'a> {
    fn write(&self, payload: &mut Vec<u8>) {
        payload.clear();
        payload.extend_from_slice(self.record);
        payload.extend_from_slice(self.group);
        for number in [self.group.len() as u32, self.output.0, self.shape] {
            payload.extend_from_slice(&number.to_le_bytes());
        }
        payload.push(TAG_END);
    }

    fn read(payload: &'a [u8]) -> Self {
        let (texts, tag) = payload.split_last_chunk::<13>().expect("the payload ends in a tag");
        let number = |index: usize| u32::from_le_bytes(tag.as_chunks().0[index]);
        let (record, group) = texts.split_at(texts.len() - number(0) as usize);
        Self { record, group, output: OutputId(number(1)), shape: number(2) }
    }
}

//! Reads a file's footer, also where its writer added fields of its own.
//!
//! Thrift readers pass over a field that has another type than they expect. The library does not, and Dremio 3 gave
//! the numbers that later became those of the Bloom filter to lists.

use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use super::file::SharedFile;

/// The field numbers that lead from the footer to the metadata of a column chunk.
const COLUMN_METADATA: [i16; 3] = [4, 1, 3];
const BLOOM_FILTER_FIELDS: [i16; 2] = [14, 15];
const MAX_DEPTH: usize = 32;

pub fn read(file: &SharedFile) -> Result<ParquetMetaData> {
    ParquetMetaDataReader::new().parse_and_finish(file).or_else(|error| match without_foreign_fields(file) {
        Some(footer) => ParquetMetaDataReader::decode_metadata(&footer),
        None => Err(error),
    })
}

/// The footer with its foreign fields renumbered, if it has any.
fn without_foreign_fields(file: &SharedFile) -> Option<Vec<u8>> {
    let end = file.len().checked_sub(8)?;
    let len = u32::from_le_bytes(*file.get_bytes(end, 8).ok()?.strip_suffix(b"PAR1")?.first_chunk()?);
    let mut footer = file.get_bytes(end.checked_sub(len.into())?, len as usize).ok()?.to_vec();
    let foreign = foreign_fields(&footer)?;
    // A field's first byte gives its number as a step from the one before. The largest makes it, and the optional
    // fields after it, unknown.
    foreign.iter().for_each(|&at| footer[at] |= 0xf0);
    (!foreign.is_empty()).then_some(footer)
}

/// Where each foreign field starts. `None` if `footer` is not in Thrift's compact protocol.
fn foreign_fields(footer: &[u8]) -> Option<Vec<usize>> {
    let mut walk = Walk { bytes: footer, at: 0, path: Vec::new(), foreign: Vec::new() };
    walk.value(STRUCT, 0).map(|()| walk.foreign)
}

const LIST: u8 = 9;
const STRUCT: u8 = 12;

struct Walk<'f> {
    bytes: &'f [u8],
    at: usize,
    /// The numbers of the fields that it is inside.
    path: Vec<i16>,
    foreign: Vec<usize>,
}

impl Walk<'_> {
    fn value(&mut self, ty: u8, depth: usize) -> Option<()> {
        match ty {
            1..=3 => self.byte().map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.skip(8),
            8 => self.varint().and_then(|len| self.skip(len)),
            LIST if depth < MAX_DEPTH => {
                let header = self.byte()?;
                let len = if header >> 4 == 15 { self.varint()? } else { usize::from(header >> 4) };
                (0..len).try_for_each(|_| self.value(header & 15, depth + 1))
            }
            STRUCT if depth < MAX_DEPTH => self.fields(depth + 1),
            _ => None,
        }
    }

    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut number = 0_i16;
        loop {
            let (start, header) = (self.at, self.byte()?);
            let (step, ty) = (header >> 4, header & 15);
            number = match step {
                _ if header == 0 => return Some(()),
                0 => (self.varint()? >> 1) as i16,
                _ => number.checked_add(step.into())?,
            };
            if self.path == COLUMN_METADATA && BLOOM_FILTER_FIELDS.contains(&number) && ty > 6 && step > 0 {
                self.foreign.push(start);
            }
            // The type of a boolean field is its value.
            if ty > 2 {
                self.path.push(number);
                self.value(ty, depth)?;
                self.path.pop();
            }
        }
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value as usize);
            }
        }
        None
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.get(self.at).copied().inspect(|_| self.at += 1)
    }

    fn skip(&mut self, len: usize) -> Option<()> {
        self.at.checked_add(len).map(|at| self.at = at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bloom_filter_field_of_another_type_is_foreign() {
        // One row group of one column chunk, whose metadata has field 13, an int, and then `last`.
        let footer = |last: &[u8]| [&[0x49, 0x1c, 0x19, 0x1c, 0x3c, 0xd5, 2][..], last, &[0; 4]].concat();
        assert_eq!(foreign_fields(&footer(&[0x29, 0x15, 2])), Some(vec![7]));
        assert_eq!(foreign_fields(&footer(&[0x25, 2])), Some(vec![]));
        assert_eq!(foreign_fields(&footer(&[0x29, 0xf5, 0xff, 0x7f])), None);
    }
}

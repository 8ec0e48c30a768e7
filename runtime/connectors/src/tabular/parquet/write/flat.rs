//! Encodes the pages of a column that is in no list. The library would take several steps for each value, and would
//! build a dictionary even for values that never repeat.

use std::io::Write;
use std::mem;

use bytes::Bytes;
use clinker_columns::memory::Frame;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::Dictionary;
use super::extremes::Extremes;
use super::pages::Pages;
use super::values::ValueBuffer;
use crate::tabular::parquet::hybrid;

/// A page ends once its levels and values take this much memory.
const PAGE_BYTES: usize = 256 << 10;
/// Once a dictionary is this large, the rest of the chunk is plain.
const DICTIONARY_BYTES: usize = 1 << 20;

/// One column of a row group, while it is encoded.
pub struct FlatChunk<'l> {
    column: ColumnDescPtr,
    compression: Compression,
    /// The rows that it will have in all.
    rows: usize,
    dictionary: Dictionary,
    /// Whether further values go to the dictionary.
    is_indexing: bool,
    /// The levels of the open page, and its values: either `indices` or `plain`.
    levels: Vec<u32>,
    indices: Vec<u32>,
    plain: Vec<u8>,
    pages: Pages<'l>,
    /// The size of those pages as they are stored, and once they are decompressed.
    sizes: (usize, usize),
    extremes: Extremes,
    nulls: u64,
}

impl<'l> FlatChunk<'l> {
    pub fn new(column: ColumnDescPtr, compression: Compression, rows: usize, pages: Pages<'l>) -> Self {
        let (dictionary, levels, indices, plain, sizes, extremes) = Default::default();
        Self {
            column,
            compression,
            rows,
            dictionary,
            is_indexing: true,
            levels,
            indices,
            plain,
            pages,
            sizes,
            extremes,
            nulls: 0,
        }
    }

    /// Adds the next rows. The first that have values decide whether the chunk has a dictionary.
    pub fn push(&mut self, values: &ValueBuffer) -> Result<()> {
        let (physical, is_first) = (self.column.physical_type(), self.dictionary.len() == 0);
        self.levels.extend(values.definitions.iter().map(|&level| level as u32));
        self.nulls += (values.definitions.len() - values.len()) as u64;
        self.extremes.add_numbers(values);
        if self.is_indexing {
            self.dictionary.index(values, physical, &mut self.indices, &mut self.extremes);
            if is_first && !self.indices.is_empty() && !self.dictionary_pays() {
                (self.dictionary, self.indices, self.is_indexing) =
                    (Dictionary::default(), Vec::new(), false);
            }
        }
        if !self.is_indexing {
            values.put_plainly(physical, &mut self.plain);
            values.byte_arrays().for_each(|bytes| self.extremes.add_bytes(bytes, physical));
        }
        let is_full = self.is_indexing && self.dictionary.plain.len() >= DICTIONARY_BYTES;
        if is_full || 4 * (self.levels.len() + self.indices.len()) + self.plain.len() >= PAGE_BYTES {
            self.end_page()?;
        }
        self.is_indexing &= !is_full;
        Ok(())
    }

    /// Whether the values so far suggest that each entry will serve several rows. Among `n` values that are drawn from
    /// `d`, about `n * n / 2d` repeat an earlier one. Neighbours are not counted, since sorted values compress anyway.
    fn dictionary_pays(&self) -> bool {
        let (count, distinct) = (self.indices.len(), self.dictionary.len());
        let repeats = self.indices.chunk_by(|a, b| a == b).count() - distinct;
        distinct * 16 <= count || repeats >= (count / 2).min(2 * count * count / self.rows).max(1)
    }

    fn end_page(&mut self) -> Result<()> {
        let mut bytes =
            Vec::with_capacity(self.plain.len() + 2 * self.indices.len() + self.levels.len() / 4 + 16);
        bytes.extend([0; 4]);
        hybrid::encode(&self.levels, 1, &mut bytes);
        let level_bytes = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&level_bytes.to_le_bytes());
        let encoding = if self.indices.is_empty() {
            bytes.append(&mut self.plain);
            Encoding::PLAIN
        } else {
            let width = (self.dictionary.len() - 1).max(1).ilog2() as usize + 1;
            bytes.push(width as u8);
            hybrid::encode(&self.indices, width, &mut bytes);
            Encoding::RLE_DICTIONARY
        };
        let size = bytes.len();
        let page = Page::DataPage {
            buf: compressed(bytes, self.compression)?,
            num_values: self.levels.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let written = self.pages.push(CompressedPage::new(page, size))?;
        self.sizes = (self.sizes.0 + written.compressed_size, self.sizes.1 + written.uncompressed_size);
        self.levels.clear();
        self.indices.clear();
        Ok(())
    }

    /// Gives the pages, and their description.
    pub fn close(mut self) -> Result<(Vec<Frame>, ColumnCloseResult)> {
        if !self.levels.is_empty() {
            self.end_page()?;
        }
        let (data_pages, mut encodings) =
            (mem::take(&mut self.pages.frames), vec![Encoding::PLAIN, Encoding::RLE]);
        let (mut stored, mut unpacked) = (0, 0);
        let has_dictionary = self.dictionary.len() > 0;
        if has_dictionary {
            let (num_values, entries) = (self.dictionary.len() as u32, mem::take(&mut self.dictionary.plain));
            let (size, buf) = (entries.len(), compressed(entries, self.compression)?);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let written = self.pages.push(CompressedPage::new(page, size))?;
            (stored, unpacked) = (written.compressed_size, written.uncompressed_size);
            encodings.push(Encoding::RLE_DICTIONARY);
        }
        let first_data_page = stored;
        (stored, unpacked) = (stored + self.sizes.0, unpacked + self.sizes.1);
        self.pages.frames.extend(data_pages);
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.compression)
            .set_encodings(encodings)
            .set_total_compressed_size(stored as i64)
            .set_total_uncompressed_size(unpacked as i64)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(first_data_page as i64)
            .set_statistics(self.extremes.statistics(self.column.physical_type(), self.nulls))
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: stored as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((self.pages.frames, closed))
    }
}

fn compressed(bytes: Vec<u8>, compression: Compression) -> std::io::Result<Bytes> {
    let mut packed = match compression {
        Compression::UNCOMPRESSED => bytes,
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(&bytes)?,
        Compression::ZSTD(level) => zstd::bulk::compress(&bytes, level.compression_level())?,
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(&bytes)?;
            encoder.finish()?
        }
        _ => unreachable!("a sink offers no other codec"),
    };
    packed.shrink_to_fit();
    Ok(packed.into())
}

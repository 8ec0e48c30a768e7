//! Decodes the plain and dictionary pages of a column that is in no list, with no step for each value that can be taken
//! once for a page. A dictionary is typed once, and its strings are never copied.
//!
//! Like a kernel, it answers or declines. Whatever is unusual, and every error, is left to the library's reader.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use clinker_columns::batch::{Buffer, Column, Data, Decimals, NO_ROW, TextRange, Texts};
use clinker_columns::cpu;
use clinker_engine::grouping::column_bytes;
use clinker_plan::Decimal;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::file::SharedFile;
use super::leaf::{Decoded, PhysicalValues};
use super::nested::rows_of;
use super::snappy;
use super::values::{self, ValueKind};
use crate::tabular::parquet::hybrid::HybridDecoder;

/// How many rows are decoded at a time, only to be dropped.
const SKIP_ROWS: usize = 4096;

/// Decodes one column chunk from its start. After it has declined once, it is of no further use.
pub struct BulkDecoder {
    pages: SerializedPageReader<SharedFile>,
    /// Whether `pages` leaves the decompressing to it.
    decompresses: bool,
    /// The pages that have been read ahead.
    loaded: VecDeque<Page>,
    format: ValueFormat,
    /// The definition level of a value that is not null.
    defined: u32,
    dictionary: Option<Arc<Column>>,
    page: Option<DataPage>,
}

/// Some rows, as entries of their chunk's dictionary.
pub struct Coded {
    pub dictionary: Arc<Column>,
    /// Where there are nulls, [`NO_ROW`] stands for one.
    pub indices: Vec<u32>,
    pub has_nulls: bool,
}

impl Coded {
    /// The values of the rows `kept`, or of all.
    pub fn column(&self, kept: Option<&[u32]>) -> Column {
        let picked = kept.map(|rows| Vec::from_iter(rows.iter().map(|&row| self.indices[row as usize])));
        let indices = picked.as_ref().unwrap_or(&self.indices);
        if self.has_nulls { self.dictionary.take_or_null(indices) } else { self.dictionary.take(indices) }
    }
}

/// How a column's values are stored, and what they stand for.
#[derive(Clone, Copy)]
pub struct ValueFormat {
    physical: Physical,
    /// The bytes of a value, or 0 if each gives its own length.
    width: usize,
    kind: ValueKind,
    /// The most bytes that a text may have.
    limit: u64,
}

/// What is left of a data page.
struct DataPage {
    rows: usize,
    levels: Option<HybridDecoder>,
    values: PageValues,
}

enum PageValues {
    Plain(Bytes),
    Indices(HybridDecoder),
}

impl BulkDecoder {
    /// `pages` opens the pages of a chunk.
    pub fn new(
        chunk: &ColumnChunkMetaData,
        format: ValueFormat,
        pages: impl FnOnce(&ColumnChunkMetaData) -> ParquetResult<SerializedPageReader<SharedFile>>,
    ) -> ParquetResult<Self> {
        let defined = chunk.column_descr().max_def_level().unsigned_abs().into();
        let decompresses = chunk.compression() == Compression::SNAPPY && format.width == 8;
        let pages = match decompresses {
            true => pages(&chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?),
            false => pages(chunk),
        }?;
        Ok(Self {
            pages,
            decompresses,
            loaded: VecDeque::new(),
            format,
            defined,
            dictionary: None,
            page: None,
        })
    }

    /// Reads and decompresses pages ahead of need, until they hold some values and have at least `bytes`.
    pub fn load(&mut self, bytes: usize) -> Option<()> {
        let mut total = 0;
        while total < bytes || self.loaded.back().is_some_and(Page::is_dictionary_page) {
            let Some(page) = self.read_page()? else { break };
            total += page.buffer().len();
            self.loaded.push_back(page);
        }
        Some(())
    }

    /// Passes over `rows` rows. A page that has no others is not read.
    pub fn skip(&mut self, mut rows: usize) -> Option<()> {
        while rows > 0 {
            match self.page.as_ref().map_or(0, |page| page.rows) {
                0 => {
                    let next = if self.loaded.is_empty() { self.pages.peek_next_page().ok()? } else { None };
                    match next.and_then(|next| next.num_levels.filter(|&len| !next.is_dict && len <= rows)) {
                        Some(len) => rows -= self.pages.skip_next_page().ok().map(|()| len)?,
                        None => self.next_page()?.then_some(())?,
                    }
                }
                left if left <= rows => rows -= self.page.take()?.rows,
                _ => rows -= self.decode(rows.min(SKIP_ROWS))?.rows(),
            }
        }
        Some(())
    }

    /// The next `rows` rows, or as many as are left.
    pub fn decode(&mut self, rows: usize) -> Option<Decoded> {
        // The values of consecutive pages of one encoding are typed together.
        let (mut indices, mut plain, mut nulls) = (Vec::new(), PlainValues::default(), Vec::new());
        let mut done = 0;
        while done < rows && self.start_page()? {
            let page = self.page.as_mut()?;
            let taken = page.rows.min(rows - done);
            let present = page.read_levels(self.defined, done, taken, &mut nulls)?;
            match &mut page.values {
                _ if present == 0 => {}
                PageValues::Indices(_) if plain.count > 0 => return None,
                PageValues::Indices(decoder) => decoder.read(present, &mut indices)?,
                PageValues::Plain(bytes) => plain.take(bytes, present, self.format)?,
            }
            done += taken;
        }
        let places = (indices.len() + plain.count < done).then(|| {
            nulls.resize(done, false);
            rows_of(nulls.into_iter()).0
        });
        let values = match (indices.is_empty(), plain.count == 0) {
            (true, _) => plain.typed(self.format)?,
            (false, true) => return self.coded(indices, places).map(Decoded::Coded),
            (false, false) => {
                /// The library's reader copies a long entry once, however many rows have it.
                const MOST_COPIED_BYTES: usize = 1 << 20;
                let coded = self.coded(indices, None)?.column(None);
                (column_bytes(&coded) <= MOST_COPIED_BYTES).then_some(())?;
                Column::concat([&coded, &plain.typed(self.format)?])
            }
        };
        Some(Decoded::Field(places.map(|places| values.take_or_null(&places)).unwrap_or(values)))
    }

    /// `places` says which of the `indices` each row has, if some are null.
    fn coded(&self, indices: Vec<u32>, places: Option<Vec<u32>>) -> Option<Coded> {
        let dictionary = self.dictionary.clone()?;
        let last = cpu::with_best_simd(
            #[inline(always)]
            || {
                let mut last = 0;
                for &index in &indices {
                    last = u32::max(last, index);
                }
                last
            },
        );
        let has_nulls = places.is_some();
        let indices = match places {
            Some(places) => places.iter().map(|&at| *indices.get(at as usize).unwrap_or(&NO_ROW)).collect(),
            None => indices,
        };
        ((last as usize) < dictionary.len()).then_some(Coded { dictionary, indices, has_nulls })
    }

    /// Moves on to a page that has rows left, and says whether there is one.
    fn start_page(&mut self) -> Option<bool> {
        while self.page.as_ref().is_none_or(|page| page.rows == 0) {
            if !self.next_page()? {
                return Some(false);
            }
        }
        Some(true)
    }

    fn read_page(&mut self) -> Option<Option<Page>> {
        match self.pages.get_next_page().ok()? {
            Some(page) if self.decompresses => snappy::decompressed(page).map(Some),
            page => Some(page),
        }
    }

    /// Takes in the next page of any kind, and says whether there is one.
    fn next_page(&mut self) -> Option<bool> {
        self.page = None;
        let next = match self.loaded.pop_front() {
            None => self.read_page()?,
            loaded => loaded,
        };
        match next {
            None => return Some(false),
            Some(Page::DictionaryPage {
                mut buf,
                num_values,
                encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                ..
            }) if self.dictionary.is_none() => {
                let mut entries = PlainValues::default();
                entries.take(&mut buf, num_values as usize, self.format)?;
                self.dictionary = Some(Arc::new(entries.typed(self.format)?));
            }
            Some(page) => self.page = Some(DataPage::new(page, self.defined)?),
        }
        Some(true)
    }
}

impl DataPage {
    fn new(page: Page, defined: u32) -> Option<Self> {
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        let (mut bytes, level_bytes) = match page {
            Page::DataPage { buf, .. } if defined == 0 => (buf, 0),
            Page::DataPage { mut buf, def_level_encoding: Encoding::RLE, .. } => {
                let len = buf.try_get_u32_le().ok()?;
                (buf, len as usize)
            }
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len: 0, .. } => {
                (buf, def_levels_byte_len as usize)
            }
            _ => return None,
        };
        let levels = (level_bytes <= bytes.len()).then(|| bytes.split_to(level_bytes))?;
        let levels = defined.checked_ilog2().and_then(|top| HybridDecoder::new(levels, top as usize + 1));
        let values = match encoding {
            Encoding::PLAIN => PageValues::Plain(bytes),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = bytes.try_get_u8().ok()?;
                PageValues::Indices(HybridDecoder::new(bytes, width.into())?)
            }
            _ => return None,
        };
        Some(Self { rows, levels, values })
    }

    /// Takes the levels of `rows` rows, which have `before` rows before them, and returns how many have a value. It
    /// extends `nulls` only if it has to unpack the levels.
    fn read_levels(
        &mut self,
        defined: u32,
        before: usize,
        rows: usize,
        nulls: &mut Vec<bool>,
    ) -> Option<usize> {
        self.rows -= rows;
        let Some(decoder) = &mut self.levels else { return Some(rows) };
        if decoder.skip_repeats(defined, rows)? {
            return Some(rows);
        }
        let mut levels = Vec::new();
        decoder.read(rows, &mut levels)?;
        nulls.resize(before, false);
        nulls.extend(levels.iter().map(|&level| level != defined));
        Some(levels.iter().filter(|&&level| level == defined).count())
    }
}

impl ValueFormat {
    /// `None` unless the chunk is of a type, and lists only encodings, that can be decoded in bulk.
    pub fn of(chunk: &ColumnChunkMetaData, kind: ValueKind, limit: u64) -> Option<Self> {
        use Encoding::{BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY};
        let (column, physical) = (chunk.column_descr(), chunk.column_type());
        let width = match (physical, kind) {
            (_, ValueKind::Time { .. } | ValueKind::Unreadable(_)) => return None,
            (Physical::INT32 | Physical::FLOAT, _) => 4,
            (Physical::INT64 | Physical::DOUBLE, _) => 8,
            (Physical::BYTE_ARRAY, ValueKind::Text | ValueKind::Binary) => 0,
            (Physical::FIXED_LEN_BYTE_ARRAY, ValueKind::Decimal { .. }) => {
                usize::try_from(column.type_length()).ok().filter(|width| (1..=16).contains(width))?
            }
            _ => return None,
        };
        let is_rare = |encoding| {
            matches!(
                encoding,
                BYTE_STREAM_SPLIT | DELTA_BINARY_PACKED | DELTA_BYTE_ARRAY | DELTA_LENGTH_BYTE_ARRAY
            )
        };
        (column.max_rep_level() == 0 && !chunk.encodings().any(is_rare)).then_some(Self {
            physical,
            width,
            kind,
            limit,
        })
    }
}

/// Plainly encoded values, from one or more pages.
#[derive(Default)]
struct PlainValues {
    count: usize,
    parts: Vec<Bytes>,
    /// Where each text lies in the parts, end to end.
    ranges: Vec<TextRange>,
}

impl PlainValues {
    /// The bytes of the length that comes before a text.
    const PREFIX: usize = 4;

    /// Takes `count` values off the front of `page`.
    fn take(&mut self, page: &mut Bytes, count: usize, format: ValueFormat) -> Option<()> {
        let mut end = count.checked_mul(format.width)?;
        if format.width == 0 {
            let (bytes, offset) = (&page[..], self.parts.iter().map(Bytes::len).sum::<usize>());
            i32::try_from(offset + bytes.len()).ok()?;
            self.ranges.reserve(count.min(bytes.len() / Self::PREFIX));
            for _ in 0..count {
                let len = u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?);
                if u64::from(len) > format.limit {
                    return None;
                }
                self.ranges.push(TextRange { start: (offset + end + Self::PREFIX) as u32, len });
                end = (end + Self::PREFIX).checked_add(len as usize)?;
            }
        }
        self.parts.push((end <= page.len()).then(|| page.split_to(end))?);
        self.count += count;
        Some(())
    }

    fn typed(self, format: ValueFormat) -> Option<Column> {
        let stored = match (format.physical, format.kind) {
            (Physical::INT32, _) => {
                PhysicalValues::Int(self.numbers(|bytes| i32::from_le_bytes(bytes).into()))
            }
            (Physical::INT64, _) => PhysicalValues::Int(self.numbers(i64::from_le_bytes)),
            (Physical::FLOAT, _) => PhysicalValues::Float(self.numbers(f32::from_le_bytes)),
            (Physical::DOUBLE, _) => PhysicalValues::Double(self.numbers(f64::from_le_bytes)),
            (_, ValueKind::Decimal { scale, places }) => return self.decimals(format.width, scale, places),
            _ => return self.texts(),
        };
        format.kind.column(stored, format.limit).ok().filter(|column| !matches!(column.data, Data::Mixed(_)))
    }

    fn numbers<const N: usize, T>(&self, read: impl Fn([u8; N]) -> T) -> Vec<T> {
        let mut numbers = Vec::with_capacity(self.count);
        for part in &self.parts {
            numbers.extend(part.as_chunks().0.iter().map(|&bytes| read(bytes)));
        }
        numbers
    }

    /// Each is big-endian two's complement, of `width` bytes.
    fn decimals(&self, width: usize, scale: u32, places: Option<u32>) -> Option<Column> {
        let mut mantissas = Vec::with_capacity(self.count);
        for part in &self.parts {
            let load = |start: usize| match part[start..].first_chunk() {
                Some(&bytes) => bytes,
                None => std::array::from_fn::<u8, 16, _>(|at| part.get(start + at).copied().unwrap_or(0)),
            };
            mantissas.extend(
                (0..part.len() / width).map(|at| i128::from_be_bytes(load(at * width)) >> (128 - 8 * width)),
            );
        }
        let are_small = mantissas.iter().fold(true, |all, &mantissa| all & i64::try_from(mantissa).is_ok());
        if are_small && places.is_none() && scale <= Decimal::MAX_SCALE {
            let mantissas = mantissas.iter().map(|&mantissa| mantissa as i64).collect();
            return Some(Data::Decimal(Decimals::Scaled { scale, mantissas }).into());
        }
        Some(values::decimals(mantissas, scale, places))
            .filter(|column| matches!(column.data, Data::Decimal(_)))
    }

    /// One copy of the parts, which is validated as a whole.
    fn texts(self) -> Option<Column> {
        let mut bytes =
            Vec::with_capacity(self.parts.iter().map(Bytes::len).sum::<usize>() + Buffer::PADDING);
        self.parts.iter().for_each(|part| bytes.extend_from_slice(part));
        // With ASCII in the place of the lengths, the whole is valid only if each text is.
        for range in &self.ranges {
            bytes[range.start as usize - Self::PREFIX..][..Self::PREFIX].fill(b'_');
        }
        let buffer = Buffer::new(Buffer::validate(bytes).ok()?);
        Some(Data::String(Texts { buffer, ranges: self.ranges }).into())
    }
}

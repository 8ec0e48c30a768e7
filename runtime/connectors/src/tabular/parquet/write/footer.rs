//! A file's footer, which describes every column chunk of every row group.
//!
//! The library would hold all those descriptions until the end, at about a kilobyte each. So it encodes a footer for
//! each row group alone, and the descriptions are cut out of those and spilled. In Thrift's compact protocol a footer is
//! its version and schema, its number of rows, the list of its row groups, and then the rest.

use std::sync::Arc;

use clinker_columns::error::Result;
use clinker_columns::memory::ByteLog;
use clinker_columns::memory::wire::put_count;
use clinker_formats::writer::columnar::Append;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};

use super::failure;
use super::group::FileLayout;

/// What a Parquet file starts and ends with.
pub const MAGIC: &[u8; 4] = b"PAR1";
/// The footer's length, and the magic number.
const TRAILER_BYTES: usize = 8;

/// The footer of a file that is being written.
pub struct Footer {
    layout: Arc<FileLayout>,
    /// Where a footer has its number of rows, and how many bytes follow its row groups. Known from the first of those.
    places: Option<(usize, usize)>,
    descriptions: ByteLog,
    groups: u64,
    rows: u64,
    /// Where the next row group starts.
    offset: i64,
}

impl Footer {
    pub fn new(layout: Arc<FileLayout>) -> Self {
        let descriptions = ByteLog::new(&layout.memory);
        Self { layout, places: None, descriptions, groups: 0, rows: 0, offset: MAGIC.len() as i64 }
    }

    /// Whether it has no row group yet.
    pub fn is_empty(&self) -> bool {
        self.groups == 0
    }

    /// Adds the row group that has just been written. The offsets in each of its `chunks` count from that chunk's start.
    pub fn add(&mut self, chunks: Vec<ColumnCloseResult>) -> Result<()> {
        let rows = chunks[0].rows_written;
        let group = self.describe(chunks).map_err(|cause| failure(&self.layout.owner, cause))?;
        let footer = self.encoded(vec![group], None)?;
        let (start, rest) = match self.places {
            Some(places) => places,
            None => {
                let empty = self.encoded(Vec::new(), None)?;
                let start = empty.iter().zip(&footer).take_while(|(a, b)| a == b).count();
                *self.places.insert((start, empty.len() - start - counts(0, 0).len()))
            }
        };
        let description = footer[start..footer.len() - rest].strip_prefix(&counts(rows, 1)[..]);
        let unknown = || failure(&self.layout.owner, "the library's footer has an unknown form");
        self.descriptions.push(0, description.ok_or_else(unknown)?)?;
        (self.groups, self.rows) = (self.groups + 1, self.rows + rows);
        Ok(())
    }

    /// Appends the footer, which has these `entries` of its own, and what follows it.
    pub fn write(self, entries: Option<Vec<KeyValue>>, append: Append<'_>) -> Result<()> {
        let empty = self.encoded(Vec::new(), entries)?;
        let Some((start, _)) = self.places else { return append(&empty) };
        let head = [&empty[..start], &counts(self.rows, self.groups)].concat();
        let rest = &empty[start + counts(0, 0).len()..empty.len() - TRAILER_BYTES];
        let descriptions = self.descriptions.drain();
        let len = head.len() + descriptions.iter().map(|frame| frame.len()).sum::<usize>() + rest.len();
        let too_long =
            |_| failure(&self.layout.owner, "its footer would be over 2 GiB; raise `row_group_rows`");
        let len = i32::try_from(len).map_err(too_long)?;
        append(&head)?;
        descriptions.iter().try_for_each(|frame| append(&frame.read()?))?;
        append(&[rest, &len.to_le_bytes(), MAGIC].concat())
    }

    fn describe(&mut self, chunks: Vec<ColumnCloseResult>) -> parquet::errors::Result<RowGroupMetaData> {
        let group = RowGroupMetaData::builder(self.layout.schema.clone())
            .set_num_rows(chunks[0].rows_written as i64)
            .set_total_byte_size(chunks.iter().map(|chunk| chunk.metadata.uncompressed_size()).sum())
            .set_file_offset(self.offset);
        let place = |ColumnCloseResult { metadata, .. }| {
            let start = self.offset;
            self.offset += metadata.compressed_size();
            let (dictionary, data) = (metadata.dictionary_page_offset(), metadata.data_page_offset());
            let placed =
                metadata.into_builder().set_dictionary_page_offset(dictionary.map(|own| start + own));
            placed.set_data_page_offset(start + data).build()
        };
        group.set_column_metadata(chunks.into_iter().map(place).collect::<Result<_, _>>()?).build()
    }

    /// A whole footer, and what follows it.
    fn encoded(&self, groups: Vec<RowGroupMetaData>, entries: Option<Vec<KeyValue>>) -> Result<Vec<u8>> {
        let FileLayout { owner, schema, properties, .. } = &*self.layout;
        let (version, writer) = (properties.writer_version().as_num(), properties.created_by().to_owned());
        let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
        let file = FileMetaData::new(version, rows, Some(writer), entries, schema.clone(), None);
        let mut bytes = Vec::new();
        let written = ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish();
        written.map(|()| bytes).map_err(|cause| failure(owner, cause))
    }
}

/// The number of rows, and then the heading of the next field, which is a list of `groups` structs.
fn counts(rows: u64, groups: u64) -> Vec<u8> {
    const NEXT_FIELD_IS_LIST: u8 = 0x19;
    const STRUCT: u8 = 12;
    /// From this length on, the length of a list follows its type.
    const LONG: u64 = 15;
    let mut bytes = Vec::new();
    put_count(rows << 1, &mut bytes);
    bytes.extend([NEXT_FIELD_IS_LIST, (groups.min(LONG) as u8) << 4 | STRUCT]);
    if groups >= LONG {
        put_count(groups, &mut bytes);
    }
    bytes
}

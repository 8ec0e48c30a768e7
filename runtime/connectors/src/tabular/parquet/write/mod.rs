//! Writes Parquet. `prepare` brings each column's values to its type, `types` declares the schema, and `group` encodes
//! the row groups, several at once. `flat` makes the pages of the common types, and the library those of the others.
//! The `pages` and the `footer` wait within the memory limit.

mod dictionary;
mod extremes;
mod flat;
mod footer;
mod group;
mod pages;
mod prepare;
mod types;
mod values;

use std::sync::{Arc, OnceLock};

use clinker_columns::batch::Column;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::{Holder, Memory};
use clinker_engine::publish::helpers::Helpers;
use clinker_formats::writer::Problem;
use clinker_formats::writer::columnar::{Append, ColumnarFile, ColumnarWriter, FileSchema, RowGroup};
use clinker_plan::parquet::{LeafType, ParquetCodec, ParquetFormat, ParquetType};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use self::footer::{Footer, MAGIC};
use self::group::{ColumnChunk, FileLayout};
use super::{COLUMN_BYTES, PLACES_KEY};

/// However low the memory limit, a row group may be encoded in this much.
const SMALLEST_WORKSPACE: usize = 4 << 20;

/// Writes the Parquet files of one sink.
pub struct ParquetWriter<'p> {
    format: &'p ParquetFormat,
    /// The accounts that all its files share: for encoding, and for the pages that wait.
    holders: OnceLock<[Holder; 2]>,
}

impl<'p> ParquetWriter<'p> {
    pub fn new(format: &'p ParquetFormat) -> Self {
        Self { format, holders: OnceLock::new() }
    }
}

impl ColumnarWriter for ParquetWriter<'_> {
    fn prepare(
        &self,
        column: &mut Arc<Column>,
        ty: ParquetType,
        sizes: &mut [i64],
    ) -> Result<(), (usize, Box<Problem>)> {
        prepare::prepare(column, ty, sizes)
    }

    fn group_rows(&self) -> u64 {
        self.format.group_rows
    }

    fn begin(&self, schema: &FileSchema, owner: &str, memory: &Memory) -> Result<Box<dyn ColumnarFile>> {
        if schema.len() * COLUMN_BYTES > memory.largest_whole() {
            let what = format!("{owner}: a Parquet file of {} columns", schema.len());
            return Err(memory.refusal(what, "write fewer columns"));
        }
        // The sink's sorter has a share, which it has mostly given up by the time that rows are encoded.
        let budget = memory.budget();
        let [workspace, pages] =
            self.holders.get_or_init(|| [budget.borrower(1), budget.capped_holder(usize::MAX)]);
        let properties = WriterProperties::builder()
            .set_created_by(format!("clinker version {}", env!("CARGO_PKG_VERSION")))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_compression(match self.format.codec {
                ParquetCodec::None => Compression::UNCOMPRESSED,
                ParquetCodec::Snappy => Compression::SNAPPY,
                ParquetCodec::Gzip => Compression::GZIP(GzipLevel::default()),
                ParquetCodec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            });
        let layout = Arc::new(FileLayout {
            owner: owner.to_owned(),
            types: schema.values().copied().collect(),
            schema: Arc::new(types::schema(schema).map_err(|cause| failure(owner, cause))?),
            memory: memory.clone(),
            pages: pages.clone(),
            properties: Arc::new(properties.build()),
        });
        Ok(Box::new(OpenFile {
            footer: Footer::new(layout.clone()),
            layout,
            workspace: workspace.clone(),
            helpers: Helpers::new(memory.threads()),
            places: vec![0; schema.len()],
        }))
    }
}

struct OpenFile {
    layout: Arc<FileLayout>,
    footer: Footer,
    workspace: Holder,
    helpers: Helpers<Result<Vec<ColumnChunk>>>,
    /// For each column, the most places of any decimal so far.
    places: Vec<u32>,
}

impl ColumnarFile for OpenFile {
    fn add(&mut self, group: RowGroup, append: Append<'_>) -> Result<()> {
        let layout = self.layout.clone();
        if layout.types.is_empty() {
            let help = "a Parquet file needs at least one; check `mapping` and `exclude`";
            return Err(
                RunError::io(format!("{} has records, but no column to write", layout.owner)).help(help)
            );
        }
        let room = (self.workspace.share() / 2 / layout.memory.threads()).max(SMALLEST_WORKSPACE);
        let reservation = loop {
            if let Some(reservation) = self.workspace.try_reserve(layout.workspace(&group).min(room)) {
                break reservation;
            }
            if !self.write_earliest(append)? {
                return self.write_group(layout.encode(&group, room)?, append);
            }
        };
        let earliest = self.helpers.start(move || {
            let _workspace = reservation;
            Ok(layout.encode(&group, room))
        });
        let earliest = earliest.map_err(|cause| failure(&self.layout.owner, cause))?;
        earliest.map_or(Ok(()), |chunks| self.write_group(chunks?, append))
    }

    fn finish(mut self: Box<Self>, last: Option<RowGroup>, append: Append<'_>) -> Result<()> {
        if let Some(group) = last {
            // With no other group to keep the threads busy, they divide this one's columns.
            let layout = self.layout.clone();
            let is_alone = self.helpers.is_idle() && !layout.types.is_empty();
            match is_alone.then(|| self.workspace.try_reserve(layout.workspace(&group))).flatten() {
                Some(_workspace) => self.write_group(layout.encode_concurrently(&group)?, append)?,
                None => self.add(group, append)?,
            }
        }
        while self.write_earliest(append)? {}
        let Self { layout, footer, places, .. } = *self;
        let columns = layout.schema.columns().iter().zip(&layout.types).zip(places);
        let recorded: serde_json::Map<String, serde_json::Value> = columns
            .filter(|((_, ty), _)| matches!(ty.leaf, LeafType::Decimal { is_default: true, .. }))
            .map(|((column, _), places)| (column.path().string(), places.into()))
            .collect();
        let json = (!recorded.is_empty()).then(|| serde_json::Value::Object(recorded).to_string());
        if footer.is_empty() {
            append(MAGIC)?;
        }
        footer.write(json.map(|json| vec![KeyValue::new(PLACES_KEY.to_owned(), json)]), append)
    }
}

impl OpenFile {
    /// Waits for the earliest row group that is being encoded, and writes it. Returns whether there was one.
    fn write_earliest(&mut self, append: Append<'_>) -> Result<bool> {
        let earliest = self.helpers.earliest().map_err(|cause| failure(&self.layout.owner, cause))?;
        earliest.map_or(Ok(false), |chunks| self.write_group(chunks?, append).map(|()| true))
    }

    fn write_group(&mut self, chunks: Vec<ColumnChunk>, append: Append<'_>) -> Result<()> {
        const WRITTEN_BYTES: usize = 256 << 10;
        self.places.iter_mut().zip(&chunks).for_each(|(most, chunk)| *most = chunk.places.max(*most));
        let (mut bytes, mut metadata) = (Vec::new(), Vec::new());
        if self.footer.is_empty() {
            bytes.extend(MAGIC);
        }
        for chunk in chunks {
            for frame in chunk.pages {
                bytes.extend_from_slice(&frame.read()?);
                if bytes.len() >= WRITTEN_BYTES {
                    append(&bytes)?;
                    bytes.clear();
                }
            }
            metadata.push(chunk.metadata);
        }
        append(&bytes)?;
        self.footer.add(metadata)
    }
}

fn failure(owner: &str, cause: impl std::fmt::Display) -> RunError {
    RunError::io(format!("{owner} cannot write Parquet: {cause}"))
}

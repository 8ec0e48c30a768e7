//! Writes Parquet, in two steps.
//!
//! Like any format's, its records are first encoded one by one (`record`), so that the sink can sort and split
//! them. Meanwhile `types` learns what each column holds. When the last is known, each file's records are packed
//! into row groups (`group`), several at once.

mod group;
mod record;
mod types;

use std::io::{self, BufRead};
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use clinker_plan::Name;
use clinker_plan::sink::{ParquetCodec, ParquetFormat};
use clinker_runtime::engine::Helpers;
use clinker_runtime::error::{Result, RunError};
use clinker_runtime::formats::writer::cells::Cells;
use clinker_runtime::formats::writer::{Encoded, Fault, Grid, Packer, Packing, Table, Writer};
use clinker_runtime::run::lock;
use foldhash::HashMap;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use self::group::{Chunks, Layout};
use self::record::Speller;
use self::types::{Contents, Shape};

/// A row group ends at this many bytes of encoded records, which bounds the memory of each thread.
const GROUP_BYTES: usize = 16 << 20;

pub struct ParquetWriter<'p> {
    format: &'p ParquetFormat,
    seen: Mutex<HashMap<Name, Contents>>,
}

impl<'p> ParquetWriter<'p> {
    pub fn new(format: &'p ParquetFormat) -> Self {
        Self { format, seen: Mutex::default() }
    }

    fn layout(&self, names: &[Name], owner: &str) -> Result<Layout> {
        let seen = lock(&self.seen);
        let shape = |name: &Name| {
            Shape::of(seen.get(name).copied().unwrap_or_default(), self.format.columns.get(name)).map_err(
                |problem| {
                    RunError::io(format!("{owner} cannot write column `{name}`: {}", problem.cause))
                        .help(problem.help)
                },
            )
        };
        let shapes = names.iter().map(shape).collect::<Result<Vec<_>>>()?;
        let properties = WriterProperties::builder()
            .set_created_by(format!("clinker version {}", env!("CARGO_PKG_VERSION")))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_compression(match self.format.codec {
                ParquetCodec::None => Compression::UNCOMPRESSED,
                ParquetCodec::Snappy => Compression::SNAPPY,
                ParquetCodec::Gzip => Compression::GZIP(GzipLevel::default()),
                ParquetCodec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            });
        let schema = types::schema(names, &shapes).map_err(|cause| failure(owner, cause))?;
        Ok(Layout { shapes, schema, properties: Arc::new(properties.build()) })
    }
}

impl Writer for ParquetWriter<'_> {
    fn encode(&self, table: &Table) -> Result<Encoded, Vec<Fault>> {
        let mut faults = Vec::new();
        let converted: Vec<_> =
            table.columns.iter().map(|(name, column)| (name, column.converted())).collect();
        let columns = converted.iter().map(|(name, column)| {
            let speller = Speller::default();
            let cells = Cells::spell(name, column, &speller, &mut faults);
            lock(&self.seen).entry((*name).clone()).or_default().absorb(speller.contents());
            cells
        });
        let columns: Vec<Cells<'_>> = columns.collect();
        if faults.is_empty() { Ok(record::weave(&columns, table.len)) } else { Err(faults) }
    }

    fn grid(&self) -> Option<&dyn Grid> {
        Some(self)
    }
}

impl Grid for ParquetWriter<'_> {
    fn header(&self, _: &[Name]) -> Vec<u8> {
        Vec::new()
    }

    fn rearrange(
        &self,
        record: &[u8],
        picks: &[Option<usize>],
        cells: &mut Vec<Range<usize>>,
        out: &mut Vec<u8>,
    ) {
        record::rearrange(record, picks, cells, out);
    }

    fn read_record(&self, input: &mut dyn BufRead, record: &mut Vec<u8>) -> io::Result<()> {
        record::read(input, record)
    }

    fn packer(&self) -> Option<&dyn Packer> {
        Some(self)
    }
}

impl Packer for ParquetWriter<'_> {
    fn pack(&self, Packing { owner, names, records, threads, write }: Packing<'_>) -> Result<()> {
        let layout = Arc::new(self.layout(names, owner)?);
        let mut file =
            SerializedFileWriter::new(Vec::new(), layout.schema.root_schema_ptr(), layout.properties.clone())
                .map_err(|cause| failure(owner, cause))?;
        let mut append = |chunks: io::Result<Option<Chunks>>| -> Result<bool> {
            let Some(chunks) = chunks.map_err(|cause| failure(owner, cause))? else { return Ok(false) };
            append_group(&mut file, chunks).map_err(|cause| failure(owner, cause))?;
            write(&mem::take(file.inner_mut())).map(|()| true)
        };
        let mut helpers = Helpers::new(threads);
        let mut start = |group: Vec<u8>| {
            let layout = layout.clone();
            helpers.start(move || layout.encode(group.into()).map_err(io::Error::other))
        };
        let (mut group, mut rows) = (Vec::new(), 0);
        for piece in records {
            if names.is_empty() {
                let help = "a Parquet file needs at least one; check `mapping` and `exclude`";
                return Err(RunError::io(format!("{owner} has records, but no column to write")).help(help));
            }
            let piece = piece?;
            let mut rest = piece.as_slice();
            while !rest.is_empty() {
                record::read(&mut rest, &mut group).map_err(|cause| failure(owner, cause))?;
                rows += 1;
                if rows == self.format.group_rows || group.len() >= GROUP_BYTES {
                    let next = Vec::with_capacity(group.len() + group.len() / 16);
                    append(start(mem::replace(&mut group, next)))?;
                    rows = 0;
                }
            }
        }
        if rows > 0 {
            append(start(group))?;
        }
        while append(helpers.earliest())? {}
        write(&file.into_inner().map_err(|cause| failure(owner, cause))?)
    }
}

fn append_group(file: &mut SerializedFileWriter<Vec<u8>>, chunks: Chunks) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|(bytes, chunk)| group.append_column(&bytes, chunk))?;
    group.close().map(drop)
}

fn failure(owner: &str, cause: impl std::fmt::Display) -> RunError {
    RunError::io(format!("{owner} cannot write Parquet: {cause}"))
}

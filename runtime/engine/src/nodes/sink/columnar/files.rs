//! Divides the rows of one path into files and row groups, by their sizes before they are encoded.

use std::mem;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::Data;
use clinker_columns::error::Result;
use clinker_columns::memory::SpooledBatch;
use clinker_formats::writer::columnar::{ColumnarFile, ColumnarWriter, FileSchema, RowGroup};
use clinker_plan::Cell;

use crate::nodes::sink::output_factory::{Output, OutputFactory};
use crate::nodes::sink::projection::group_keys;
use crate::nodes::sink::series::oversize;
use crate::nodes::sink::sidecar::Totals;
use crate::run::Run;

/// A row group also ends at this many bytes. It is the same under any memory limit, and so is the file.
const GROUP_BYTES: u64 = 16 << 20;

/// A row of nulls counts as this many bytes, and one more for each column.
const ROW_BYTES: u64 = 5;

/// What makes the files of one sink.
pub struct Target<'r> {
    pub run: &'r Run<'r>,
    pub factory: OutputFactory<'r>,
    pub writer: Box<dyn ColumnarWriter + 'r>,
}

/// Consecutive rows for one path.
pub struct Part {
    pub rows: Arc<SpooledBatch>,
    /// What decides where files and row groups end: each row's size, and its group key if `split` has one.
    pub index: SpooledBatch,
}

/// The file of one path, or its segments.
pub struct PathFiles {
    path: String,
    /// The file, until it is begun. `split` reserves none.
    reserved: Option<Output>,
    open: Option<OpenFile>,
    segments: u64,
    latest_key: Vec<u8>,
    /// The rows that no file has taken yet.
    pub parts: Vec<Part>,
}

impl PathFiles {
    pub fn reserve(factory: &OutputFactory<'_>, path: String) -> Result<Self> {
        let reserved = factory.split().is_none().then(|| factory.open(&path)).transpose()?;
        Ok(Self { path, reserved, open: None, segments: 0, latest_key: Vec::new(), parts: Vec::new() })
    }

    /// Adds the waiting rows to the files.
    pub fn write_parts(&mut self, target: &Target<'_>, schema: &Arc<FileSchema>) -> Result<()> {
        if let Some(output) = self.reserved.take() {
            self.open = Some(OpenFile::new(output, target, schema)?);
        }
        let split = target.factory.split().map(|split| (split, split.segment_names(&self.path)));
        for part in mem::take(&mut self.parts) {
            let index = part.index.read()?;
            if let (None, Some(file), Data::Int(sizes)) = (&split, &mut self.open, &index.columns[0].data)
                && file.add_whole(&part.rows, sizes)
            {
                continue;
            }
            let keys = index.columns.get(1).map(|column| group_keys(column));
            for row in 0..index.len() {
                if let Some((split, segment_names)) = &split {
                    let key = keys.as_ref().map(|keys| keys.row(row));
                    let is_full = |file: &OpenFile| file.size.reaches(split.max_records, split.max_bytes);
                    if let Some(file) =
                        self.open.take_if(|file| is_full(file) && key != Some(&self.latest_key[..]))
                    {
                        file.finish(target)?;
                    } else if let Some(file) = self.open.as_mut().filter(|file| is_full(file))
                        && !mem::replace(&mut file.is_oversize, true)
                        && let Some(warning) = oversize(split, &target.factory, &file.output)?
                    {
                        target.run.log.warn(warning);
                    }
                    if self.open.is_none() {
                        self.segments += 1;
                        let output = target.factory.open_segment(segment_names, self.segments)?;
                        self.open = Some(OpenFile::new(output, target, schema)?);
                    }
                    key.unwrap_or_default().clone_into(&mut self.latest_key);
                }
                let Cell::Int(bytes) = index.columns[0].cell(row) else { unreachable!("a size is an int") };
                let file = self.open.as_mut().expect("a file is reserved or opened");
                file.add(&part.rows, row, bytes as u64, target)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, target: &Target<'_>, schema: &Arc<FileSchema>) -> Result<()> {
        self.write_parts(target, schema)?;
        if let Some(split) = target.factory.split() {
            target.factory.retire_segments(&split.segment_names(&self.path), self.segments);
        }
        self.open.map_or(Ok(()), |file| file.finish(target))
    }

    /// Gives up a path that nothing has been written to.
    pub fn discard(self) {
        self.reserved.into_iter().for_each(Output::discard);
    }
}

/// Completes `output` as a file with no rows.
pub fn write_empty(output: Output, target: &Target<'_>, schema: &Arc<FileSchema>) -> Result<()> {
    OpenFile::new(output, target, schema)?.finish(target)
}

/// A file whose rows are being divided into row groups.
struct OpenFile {
    output: Output,
    encoder: Box<dyn ColumnarFile>,
    schema: Arc<FileSchema>,
    group_rows: Option<NonZeroU64>,
    /// The rows of the group that is being filled.
    slices: Vec<(Arc<SpooledBatch>, Range<usize>)>,
    last_group: Size,
    size: Size,
    bytes_written: u64,
    /// Whether it has taken a row when it was full, to keep a `group_key` group whole.
    is_oversize: bool,
}

impl OpenFile {
    fn new(output: Output, target: &Target<'_>, schema: &Arc<FileSchema>) -> Result<Self> {
        Ok(Self {
            output,
            encoder: target.writer.begin(schema, target.factory.owner(), &target.run.memory)?,
            schema: schema.clone(),
            group_rows: NonZeroU64::new(target.writer.group_rows()),
            slices: Vec::new(),
            last_group: Size::default(),
            size: Size::default(),
            bytes_written: 0,
            is_oversize: false,
        })
    }

    /// Adds `row` of `batch`, which has `bytes` more than a row of nulls.
    #[inline]
    fn add(&mut self, batch: &Arc<SpooledBatch>, row: usize, bytes: u64, target: &Target<'_>) -> Result<()> {
        match self.slices.last_mut() {
            Some((_, rows)) if row > 0 => rows.end += 1,
            _ => self.slices.push((batch.clone(), row..row + 1)),
        }
        for size in [&mut self.size, &mut self.last_group] {
            size.rows += 1;
            size.bytes += ROW_BYTES + self.schema.len() as u64 + bytes;
        }
        let is_full = self.last_group.reaches(self.group_rows, NonZeroU64::new(GROUP_BYTES));
        if is_full { self.end_group(target) } else { Ok(()) }
    }

    /// Adds all the rows of `batch`, which have these `sizes`, unless they would fill the row group.
    fn add_whole(&mut self, batch: &Arc<SpooledBatch>, sizes: &[i64]) -> bool {
        let rows = sizes.len() as u64;
        let bytes = rows * (ROW_BYTES + self.schema.len() as u64) + sizes.iter().sum::<i64>() as u64;
        let grown = |size: Size| Size { rows: size.rows + rows, bytes: size.bytes + bytes };
        let fits = !grown(self.last_group).reaches(self.group_rows, NonZeroU64::new(GROUP_BYTES));
        if fits {
            (self.size, self.last_group) = (grown(self.size), grown(self.last_group));
            self.slices.push((batch.clone(), 0..sizes.len()));
        }
        fits
    }

    fn take_group(&mut self) -> RowGroup {
        RowGroup {
            schema: self.schema.clone(),
            slices: mem::take(&mut self.slices),
            bytes: mem::take(&mut self.last_group).bytes,
        }
    }

    fn end_group(&mut self, target: &Target<'_>) -> Result<()> {
        let group = self.take_group();
        self.encoder.add(group, &mut |piece| append(piece, &mut self.output, &mut self.bytes_written, target))
    }

    fn finish(mut self, target: &Target<'_>) -> Result<()> {
        let last = (!self.slices.is_empty()).then(|| self.take_group());
        let Self { encoder, mut output, bytes_written: mut bytes, size, .. } = self;
        encoder.finish(last, &mut |piece| append(piece, &mut output, &mut bytes, target))?;
        target.factory.finish(output, Totals { records: size.rows, bytes, has_header: false, conflicts: 0 })
    }
}

fn append(piece: &[u8], output: &mut Output, bytes_written: &mut u64, target: &Target<'_>) -> Result<()> {
    target.run.check_cancelled()?;
    *bytes_written += piece.len() as u64;
    output.write(piece)
}

/// How much a file or a row group holds, before it is encoded.
#[derive(Clone, Copy, Default)]
struct Size {
    rows: u64,
    bytes: u64,
}

impl Size {
    fn reaches(self, rows: Option<NonZeroU64>, bytes: Option<NonZeroU64>) -> bool {
        rows.is_some_and(|rows| self.rows >= rows.get())
            || bytes.is_some_and(|bytes| self.bytes >= bytes.get())
    }
}

//! The file of one rendered path, or the numbered segments that `split` makes of it.

use std::io::{self, Read};
use std::num::NonZeroU64;
use std::ops::Range;

use clinker_columns::error::{Result, RunError};
use clinker_formats::writer::{Encoded, Frame};
use clinker_plan::sink::{OversizeGroup, Split};

use super::header::HeaderWriter;
use super::output_factory::{Output, OutputFactory};
use super::records::Records;
use super::sidecar::Totals;

/// What all of a sink's series share.
#[derive(Clone, Copy)]
pub struct WriteContext<'a> {
    pub factory: &'a OutputFactory<'a>,
    pub frame: &'a Frame,
    pub heading: Option<HeaderWriter<'a>>,
}

/// The file of one path, or its segments under `split`.
pub struct Series {
    path: String,
    /// All but the last are complete, unless the header widens.
    segments: Vec<Segment>,
    /// The group key of the latest record.
    group: Vec<u8>,
}

struct Segment {
    output: Output,
    records: u64,
    bytes: u64,
    has_header: bool,
    /// The columns that the header had when the segment began, and the bytes written for it.
    first_header: (usize, u64),
    oversize: bool,
}

impl Series {
    pub fn new(path: String, factory: &OutputFactory<'_>) -> Result<Self> {
        let whole = factory.split().is_none().then(|| factory.open(&path));
        let segments = whole.transpose()?.map(|output| Segment::new(output, true)).into_iter().collect();
        Ok(Self { path, segments, group: Vec::new() })
    }

    pub fn write(
        &mut self,
        records: &Records,
        mut rows: Range<usize>,
        context: WriteContext<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let Some(split) = context.factory.split() else {
            return self.segments[0].write(&records.encoded, rows, context);
        };
        while !rows.is_empty() {
            let continues = |row: usize| {
                let before = if row == rows.start { &self.group } else { records.groups.row(row - 1) };
                records.groups.row(row) == before
            };
            let Some(segment) = self.segments.last_mut() else {
                self.rotate(split, context)?;
                continue;
            };
            // A segment with no records is never full, but its header counts once it has one.
            let full_at = if segment.records == 0 {
                rows.start + 1
            } else {
                segment.full_at(split, &records.encoded, rows.clone())
            };
            let was_empty = segment.records == 0;
            let grouped = split.group_key.is_some() && !was_empty;
            let end = (full_at..rows.end).find(|&row| !(grouped && continues(row))).unwrap_or(rows.end);
            if end > full_at && !std::mem::replace(&mut segment.oversize, true) {
                warnings.extend(oversize(split, context.factory, &segment.output)?);
            }
            segment.write(&records.encoded, rows.start..end, context)?;
            if split.group_key.is_some() && end > rows.start {
                records.groups.row(end - 1).clone_into(&mut self.group);
            }
            rows.start = end;
            if !rows.is_empty() && !was_empty {
                self.rotate(split, context)?;
            }
        }
        Ok(())
    }

    /// Writes bytes that hold this many records, for a series that is not split.
    pub fn write_bytes(&mut self, bytes: &[u8], records: usize, context: WriteContext<'_>) -> Result<()> {
        self.segments[0].write_bytes(bytes, records, context)
    }

    fn rotate(&mut self, split: &Split, context: WriteContext<'_>) -> Result<()> {
        if let Some(full) = self.segments.last_mut() {
            full.close(context)?;
            full.output.suspend()?;
        }
        let names = split.segment_names(&self.path);
        let output = context.factory.open_segment(&names, self.segments.len() as u64 + 1)?;
        self.segments.push(Segment::new(output, split.repeat_header || self.segments.is_empty()));
        Ok(())
    }

    /// Closes its file until the next write.
    pub fn suspend(&mut self) -> Result<()> {
        self.segments.last_mut().map_or(Ok(()), |last| last.output.suspend())
    }

    pub fn discard(self, factory: &OutputFactory<'_>) {
        if let Some(split) = factory.split() {
            factory.retire_segments(&split.segment_names(&self.path), 0);
        }
        self.segments.into_iter().for_each(|segment| segment.output.discard());
    }

    /// Completes `output` as a file with no records.
    pub fn finish_empty(output: Output, context: WriteContext<'_>) -> Result<()> {
        Self { path: String::new(), segments: vec![Segment::new(output, true)], group: Vec::new() }
            .finish(context, 0)
    }

    pub fn finish(mut self, context: WriteContext<'_>, conflicts: u64) -> Result<()> {
        if let Some(last) = self.segments.last_mut() {
            last.close(context)?;
        }
        if let Some(split) = context.factory.split() {
            context.factory.retire_segments(&split.segment_names(&self.path), self.segments.len() as u64);
        }
        for mut segment in self.segments {
            if let Some(heading) = context.heading.filter(|heading| heading.width() > segment.first_header.0)
            {
                segment.widen(heading)?;
            }
            context.factory.finish(
                segment.output,
                Totals {
                    records: segment.records,
                    bytes: segment.bytes,
                    has_header: segment.has_header,
                    conflicts,
                },
            )?;
        }
        Ok(())
    }
}

/// Applies `oversize_group` to a full file whose last group goes on. Returns the warning, if there is one.
pub fn oversize(split: &Split, factory: &OutputFactory<'_>, output: &Output) -> Result<Option<String>> {
    let message = format!(
        "{}: oversize group: `{}` is full, but its last `group_key` group goes on, and a group is never cut",
        factory.owner(),
        output.shown()
    );
    match split.oversize_group {
        OversizeGroup::Allow => Ok(None),
        OversizeGroup::Warn => Ok(Some(message)),
        OversizeGroup::Error => {
            Err(RunError::io(message).help("raise the limit, or set `oversize_group` to `warn` or `allow`"))
        }
    }
}

impl Segment {
    fn new(output: Output, has_header: bool) -> Self {
        Self { output, records: 0, bytes: 0, has_header, first_header: (0, 0), oversize: false }
    }

    /// The first of `rows` before which this segment, which has records, would be full.
    fn full_at(&self, split: &Split, encoded: &Encoded, rows: Range<usize>) -> usize {
        let room = |limit: Option<NonZeroU64>, used: u64| {
            limit.map_or(u64::MAX, |limit| limit.get().saturating_sub(used))
        };
        let (bytes, start) = (room(split.max_bytes, self.bytes), encoded.start(rows.start));
        let short = encoded.ends[rows.clone()].partition_point(|&end| ((end - start) as u64) < bytes);
        let by_bytes = if bytes == 0 { 0 } else { short as u64 + 1 };
        rows.start + by_bytes.min(room(split.max_records, self.records)).min(rows.len() as u64) as usize
    }

    fn write(&mut self, encoded: &Encoded, rows: Range<usize>, context: WriteContext<'_>) -> Result<()> {
        if rows.is_empty() {
            Ok(())
        } else {
            self.write_bytes(encoded.rows(rows.clone()), rows.len(), context)
        }
    }

    fn write_bytes(&mut self, mut bytes: &[u8], records: usize, context: WriteContext<'_>) -> Result<()> {
        if self.records == 0 {
            self.begin(context)?;
            self.append(&context.frame.lead)?;
            bytes = &bytes[context.frame.separator_len..];
        }
        self.records += records as u64;
        self.append(bytes)
    }

    /// Writes what precedes the records. This is left until they come, by when the header is usually whole.
    fn begin(&mut self, context: WriteContext<'_>) -> Result<()> {
        if let Some(heading) = context.heading {
            let line = self.header_line(heading);
            self.first_header = (heading.width(), line.len() as u64);
            self.append(&line)?;
        }
        self.append(&context.frame.open)
    }

    fn close(&mut self, context: WriteContext<'_>) -> Result<()> {
        if self.records > 0 {
            return self.append(&context.frame.close);
        }
        self.begin(context)?;
        self.append(&context.frame.close_empty)
    }

    /// Writes the file again under a header that gained columns after it began.
    fn widen(&mut self, heading: HeaderWriter<'_>) -> Result<()> {
        let (line, old_line_len) = (self.header_line(heading), self.first_header.1);
        self.output.rewrite(|old, new| {
            io::copy(&mut old.take(old_line_len), &mut io::sink())?;
            new.write_all(&line)?;
            self.bytes = line.len() as u64 + heading.pad_records(old, new)?;
            Ok(())
        })
    }

    fn header_line(&self, heading: HeaderWriter<'_>) -> Vec<u8> {
        [heading.mark(), &if self.has_header { heading.line() } else { Vec::new() }].concat()
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        if bytes.is_empty() { Ok(()) } else { self.output.write(bytes) }
    }
}

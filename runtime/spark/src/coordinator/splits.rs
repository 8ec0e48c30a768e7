//! Divides a source among tasks: small files together, and a large one by ranges.
//!
//! A range is cut at a line end, which may lie inside a quoted cell. So each range is read once, after the file's
//! head, before the cuts are trusted: one that starts at a record and ends without an error ends at a record too.
//! One that fails takes in its successors.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use clinker_columns::error::{Cause, Result, RunError};
use clinker_engine::run::Run;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::FileRange;
use clinker_formats::store::FileCursor;
use clinker_plan::source::{JsonLayout, LineSeparator, ReadFormat, Source};
use clinker_plan::{NodeId, NodeKind};

use super::driver::Driver;
use crate::job::{Split, SplitCounts, Task};
use crate::task::count::count_split;

/// A file whose first records do not end within this is not divided.
const MAX_HEAD_BYTES: u64 = 4 << 20;

/// `size` gives the bytes of one split, from those of the whole source.
pub fn divide(
    run: &Run<'_>,
    source: NodeId,
    size: impl Fn(u64) -> u64,
    driver: &Driver,
) -> Result<Vec<Split>> {
    let mut splits: Vec<(Split, Option<SplitCounts>)> =
        guess(run, source, size)?.into_iter().map(|split| (split, None)).collect();
    if splits.len() == 1 {
        return Ok(vec![splits.remove(0).0]);
    }
    for round in 0.. {
        let unknown: Vec<_> = splits.iter_mut().filter(|(_, counted)| counted.is_none()).collect();
        if unknown.is_empty() {
            break;
        }
        let attempts =
            driver.run(None, &[], unknown.iter().map(|(split, _)| Task::Count(split.clone())).collect())?;
        unknown
            .into_iter()
            .zip(attempts)
            .for_each(|((_, counted), attempt)| *counted = Some(attempt.report.counted));
        splits = splits
            .chunk_by(|a, b| a.0.files == b.0.files)
            .flat_map(|ranges| rejoined(ranges, 1 << round))
            .collect();
    }
    let (mut records, mut lines) = (0, 0_u64);
    let number = |(mut split, counted): (Split, Option<SplitCounts>)| {
        let counted = counted.unwrap_or_default();
        split.preceding = records;
        records += counted.records.saturating_sub(split.head.records);
        if let Some(range) = &mut split.range {
            lines = if range.start == 0 { 0 } else { lines };
            range.lines_left_out = lines.saturating_sub(split.head.lines);
            lines += counted.lines;
        }
        split
    };
    Ok(splits.into_iter().map(number).collect())
}

/// The ranges of one file, with each that failed joined to the next `more`. The last has no cut to doubt.
fn rejoined(ranges: &[(Split, Option<SplitCounts>)], more: usize) -> Vec<(Split, Option<SplitCounts>)> {
    let has = |(_, counted): &(Split, Option<SplitCounts>), flaw: fn(&SplitCounts) -> bool| {
        counted.as_ref().is_some_and(flaw)
    };
    let (mut rest, mut rejoined) = (ranges, Vec::new());
    while let Some(first) = rest.first() {
        let count = match () {
            _ if rest.iter().any(|range| has(range, |counted| counted.has_ambiguous_dates)) => rest.len(),
            _ if has(first, |counted| counted.failed) => rest.len().min(1 + more),
            _ => 1,
        };
        let (last, mut joined) = (&rest[count - 1].0, first.clone());
        if let (Some(range), Some(last), 2..) = (&mut joined.0.range, last.range, count) {
            (range.end, joined.1) = (last.end, None);
        }
        rejoined.push(joined);
        rest = &rest[count..];
    }
    rejoined
}

/// Cuts the source into at least one split, without checking that a cut lies between records.
fn guess(run: &Run<'_>, id: NodeId, size: impl Fn(u64) -> u64) -> Result<Vec<Split>> {
    let NodeKind::Source(source) = &run.plan.node(id).kind else { unreachable!("only a source is read") };
    let unreadable =
        |shown: &str, cause| RunError::file("read", shown, &cause).because(Cause::SourceUnavailable);
    let files = run.inputs.of(id).map(|(id, file)| {
        Ok((id.0, file, file.regular_size().map_err(|cause| unreadable(&file.shown, cause))?.unwrap_or(0)))
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    let size = size(files.iter().map(|(.., len)| len).sum()).max(1);
    let (mut splits, mut room) = (Vec::<Split>::new(), 0);
    for (id, file, len) in files {
        let whole = Split { files: id..id + 1, ..Split::default() };
        let ranges = match source.format() {
            _ if len <= size || source.order.is_some() => Ok(Vec::new()),
            Some(ReadFormat::Parquet) => Ok(row_groups(&whole, len, size)),
            _ if has_lines(source) => ranges(run, &whole, file, len, size),
            _ => Ok(Vec::new()),
        };
        match (ranges.map_err(|cause| unreadable(&file.shown, cause))?, splits.last_mut()) {
            (ranges, _) if ranges.len() > 1 => {
                splits.extend(ranges);
                room = 0;
            }
            (_, Some(last)) if room > 0 => (last.files.end, room) = (id + 1, room - len.min(room)),
            _ => {
                splits.push(whole);
                room = size.saturating_sub(len);
            }
        }
    }
    splits.extend(splits.is_empty().then(Split::default));
    Ok(splits)
}

/// Whether its records end where lines do, and need nothing of the file but its head.
fn has_lines(source: &Source) -> bool {
    let by_format = source.format().is_some_and(|format| match format {
        ReadFormat::Csv { records, .. } => records.is_none(),
        ReadFormat::FixedWidth { options, records } => {
            records.is_none() && options.separator != LineSeparator::None
        }
        ReadFormat::Json(layout) => matches!(layout, JsonLayout::Ndjson | JsonLayout::Detect),
        _ => false,
    });
    by_format && source.text.encoding.is_none()
}

/// Any cut is safe, since the reader takes the row groups that start in its range.
fn row_groups(whole: &Split, len: u64, size: u64) -> Vec<Split> {
    let split = |start| {
        let end = Some(start + size).filter(|&end| end < len).unwrap_or(u64::MAX);
        Split { range: Some(FileRange { head: 0, start, end, lines_left_out: 0 }), ..whole.clone() }
    };
    (0..len).step_by(size as usize).map(split).collect()
}

fn ranges(run: &Run<'_>, whole: &Split, input: &InputFile, len: u64, size: u64) -> io::Result<Vec<Split>> {
    let file = FileCursor::new(input.open_regular()?.ok_or(io::ErrorKind::NotFound)?)?;
    let Some((head, counted)) = head(run, whole, file.clone())? else { return Ok(Vec::new()) };
    let (mut input, mut cuts) = (BufReader::new(file), vec![0]);
    for aim in (size..len).step_by(size as usize).map(|aim| aim.max(head)) {
        if cuts.last().is_some_and(|&last| last <= aim) {
            input.seek(SeekFrom::Start(aim))?;
            cuts.extend(Some(aim + input.skip_until(b'\n')? as u64).filter(|&cut| cut < len));
        }
    }
    cuts.push(len);
    let split = |cut: &[u64]| {
        let (head, counted) = if cut[0] == 0 { Default::default() } else { (head, counted) };
        let range = FileRange { head, start: cut[0], end: cut[1], lines_left_out: 0 };
        Split { range: Some(range), head: counted, ..whole.clone() }
    };
    Ok(cuts.windows(2).map(split).collect())
}

/// The first lines of a file, if they can be read by themselves and hold records: a compressed file's cannot.
fn head(run: &Run<'_>, whole: &Split, file: FileCursor) -> io::Result<Option<(u64, SplitCounts)>> {
    let mut bytes = Vec::new();
    file.take(MAX_HEAD_BYTES).read_to_end(&mut bytes)?;
    let is_utf16 = matches!(bytes[..], [0xfe, 0xff, ..] | [0xff, 0xfe, ..]);
    let ends = memchr::memchr_iter(b'\n', &bytes)
        .zip(1_u64..)
        .filter(|(_, count)| count.is_power_of_two() && !is_utf16);
    let mut heads = ends.map(|(at, _)| {
        let range = FileRange { head: 0, start: 0, end: at as u64 + 1, lines_left_out: 0 };
        (range.end, count_split(run, &Split { range: Some(range), ..whole.clone() }))
    });
    Ok(heads.find(|(_, counted)| !counted.failed && counted.records > 0))
}

//! Reads a split only to count it, since the row and line numbers of later splits depend on that.

use std::io::{self, BufRead, BufReader};

use clinker_columns::batch::FileId;
use clinker_columns::error::Result;
use clinker_engine::nodes::source;
use clinker_engine::run::Run;
use clinker_formats::reader::{FileRange, Reading, Records, Watch};
use clinker_formats::typing;
use clinker_plan::source::ReadFormat;
use clinker_plan::{NodeKind, Type};

use crate::job::{Split, SplitCounts};

/// Counts the records of `split`, those of a range's head included.
pub fn count_split(run: &Run<'_>, split: &Split) -> SplitCounts {
    let (mut counted, watch) = (SplitCounts::default(), Watch::silent());
    let count_one = |file| {
        let file = run.inputs.file(FileId(file));
        let node = run.plan.node(file.source);
        let NodeKind::Source(source) = &node.kind else { unreachable!("only a source has files") };
        count_file(
            run,
            Reading { range: split.range, watch: &watch, ..run.reading(&node.name, source, file) },
            &mut counted,
        )
    };
    let failed = split.files.clone().try_for_each(count_one).is_err();
    SplitCounts { failed, ..counted }
}

fn count_file<'r>(run: &'r Run<'r>, reading: Reading<'r>, counted: &mut SplitCounts) -> Result<()> {
    let mut count = |records: Records<'r>, _| {
        counted.records += (records.len + records.malformed.len()) as u64;
        for (column, raw) in reading.source.columns.iter().zip(records.columns) {
            if reading.range.is_some()
                && matches!(column.conversion.ty.innermost(), Type::Date | Type::DateTime)
            {
                let (_, findings) = typing::convert_column(column, raw, &records.buffer);
                counted.has_ambiguous_dates |= !findings.days.firsts.is_empty();
            }
        }
        records.stop.map_or(Ok(true), Err)
    };
    source::reader(run, reading)?.try_for_each(|block| block?()?.each_part(&mut count).map(drop))?;
    if let Some(range) =
        reading.range.filter(|_| !matches!(reading.source.format(), Some(ReadFormat::Parquet)))
    {
        counted.lines = lines(reading, range).map_err(|cause| reading.io_error(&cause))?;
    }
    Ok(())
}

/// Counts the lines of `range` as the format's reader does, without those of the head.
fn lines(reading: Reading<'_>, range: FileRange) -> io::Result<u64> {
    let mut input = BufReader::with_capacity(256 << 10, FileRange { head: 0, ..range }.open(reading.file)?);
    let (mut lines, mut after_cr, counts_cr) =
        (0, false, matches!(reading.source.format(), Some(ReadFormat::Csv { .. })));
    loop {
        let bytes = input.fill_buf()?;
        let Some(&last) = bytes.last() else { return Ok(lines) };
        let ends = memchr::memchr2_iter(b'\n', if counts_cr { b'\r' } else { b'\n' }, bytes);
        let follows_cr = |at: usize| at.checked_sub(1).map_or(after_cr, |before| bytes[before] == b'\r');
        lines += ends.filter(|&at| !(counts_cr && bytes[at] == b'\n' && follows_cr(at))).count() as u64;
        let len = bytes.len();
        after_cr = last == b'\r';
        input.consume(len);
    }
}

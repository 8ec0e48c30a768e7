//! Keeps the rows of a block within a bound.
//!
//! `split_to_rows`, or a wide schema over short records, can make far more of a block than its text. Such a block is
//! parsed again, and its rows are handed over a part at a time.

use std::sync::Arc;

use clinker_columns::batch::{Buffer, Fields};
use clinker_columns::error::{Result, RunError};

use super::table::Parsed;
use super::{Declared, Raw, RecordCollector};
use crate::reader::{AsRead, Reading, Records};

/// A part may take this many times the bytes of an ordinary block.
const GROWTH: usize = 8;

/// Takes the rows of a full part, each of those as it was read, and all the text that has had to be decoded.
type HandOver<'t> = &'t mut dyn FnMut(Parsed, Vec<AsRead>, &str) -> Result<()>;

/// How full a [`RecordCollector`] is.
pub struct Load<'t> {
    pub room: usize,
    /// What the rows take beyond their places in the declared columns.
    pub bytes: usize,
    /// Where the latest record starts, and what its rows would take as a dead letter shows them.
    pub record: (usize, usize),
    /// Whether the first parse has given up.
    pub is_exceeded: bool,
    /// In the second parse, what takes each part, and the present part's rows as they were read.
    pub parts: Option<(HandOver<'t>, Vec<AsRead>)>,
}

impl Load<'_> {
    pub fn new(reading: Reading<'_>) -> Self {
        let room = reading.block_bytes.saturating_mul(GROWTH).min(2 * reading.memory.part_bytes());
        Self { room, bytes: 0, record: (0, 0), is_exceeded: false, parts: None }
    }
}

/// The records that `fill` finds in `text`, in parts. It gives its collector back, with what stopped it, if anything did.
pub fn in_parts<'a>(
    reading: Reading<'a>,
    declared: Arc<Declared<'a>>,
    (text, first_line): (String, u64),
    fill: impl for<'t> FnOnce(RecordCollector<'t>) -> (RecordCollector<'t>, Option<RunError>) + 'a,
) -> Records<'a> {
    Records::in_parts(
        reading.source,
        Box::new(move |take| {
            // The parts share one copy of the text for as long as nothing is added to it.
            let mut shared: Option<Buffer> = None;
            let mut records = |parsed: Parsed, rows: Vec<AsRead>, added: &str, stop| {
                shared.take_if(|buffer| buffer.text().len() != text.len() + added.len());
                let buffer =
                    shared.get_or_insert_with(|| Buffer::new([text.as_str(), added].concat())).clone();
                let as_read = move |row: usize| AsRead {
                    line: rows[row].line,
                    fields: Fields::clone(&rows[row].fields),
                };
                parsed.records_over(buffer, stop, Box::new(as_read))
            };
            let mut ending = None;
            let mut hand_over = |parsed, rows, added: &str| {
                match reading
                    .cancellation
                    .check()
                    .and_then(|()| take(records(parsed, rows, added, None), false))
                {
                    Ok(true) => return Ok(()),
                    other => ending = Some(other),
                }
                Err(unwinding())
            };
            let mut table = RecordCollector::new(reading, &declared, &text, first_line);
            table.load.parts = Some((&mut hand_over, Vec::new()));
            let (mut table, stop) = fill(table);
            let rows = table.load.parts.take().map(|(_, rows)| rows).unwrap_or_default();
            let (parsed, added) = (table.take_rows(), table.pool.added);
            ending.unwrap_or_else(|| take(records(parsed, rows, &added, stop), true)).map(drop)
        }),
    )
}

/// Ends a parse that nothing wants the rest of. It is never shown.
pub fn unwinding() -> RunError {
    RunError::io("the block is no longer read")
}

/// Roughly what a copy of `value` takes, under its name.
pub fn copy_bytes(value: &Raw) -> usize {
    size_of::<(clinker_plan::Name, clinker_plan::Value)>()
        + match value {
            Raw::Text(text) | Raw::Number(text) | Raw::Json(text) | Raw::Untyped(text) => text.len as usize,
            Raw::Items(items) => items.iter().map(copy_bytes).sum(),
            Raw::Value(value) => clinker_columns::batch::value_bytes(value),
            Raw::Null | Raw::EmptyElement | Raw::EmptyAttribute => 0,
        }
}

//! What a format must do to be read: cut a file into blocks of whole records, and find the fields of each.
//!
//! Converting the fields to their declared types, numbering rows and rejecting records happen once, above
//! the formats.

use std::fmt::Display;
use std::io::{self, Cursor, Read};
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Buffer, Carried, Column, Fields, TextRange};
use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_columns::memory::Memory;
use clinker_columns::sync::{Counter, lock};
use clinker_plan::errors::Category;
use clinker_plan::source::{OnUnmapped, Source, SourceColumn};
use clinker_plan::{Name, NodeId, Value};
use clinker_semantics::convert::DayClue;
use clinker_semantics::text::excerpt;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::input_file::{Changed, InputFile};
use crate::dialect::{Dialect, Settled};
use crate::document::Found;
use crate::pushdown::Condition;

/// The most fields that one record may have.
pub const MAX_FIELDS: usize = 65_536;

/// One file's blocks, in order. `next` runs on one thread at a time, so it only reads and cuts. It is not
/// called again after an error.
pub type Reader<'a> = Box<dyn Iterator<Item = Result<Block<'a>>> + Send + 'a>;

/// Parses one block, in parallel with others.
pub type Block<'a> = Box<dyn FnOnce() -> Result<Records<'a>> + 'a>;

/// The file to read, and how.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// The source node's name.
    pub node: &'a str,
    pub source: &'a Source,
    pub file: &'a InputFile,
    /// The only part of the file to read.
    pub range: Option<FileRange>,
    /// Which page of an API the input holds, from 1.
    pub page: Option<u64>,
    /// Records that fail one of these may be [skipped](Records::skipped), if it is proved that none would be rejected.
    pub conditions: &'a [Condition],
    /// The size to aim for. It may be as small as 1; a block always holds whole records.
    pub block_bytes: usize,
    pub log: Log,
    pub watch: &'a Watch,
    pub cancellation: &'a Cancellation,
    pub memory: &'a Memory,
}

/// What readers tell whoever watches them, besides their records.
#[derive(Debug, Default)]
pub struct Watch {
    /// How much of the input files has been read, as they are saved.
    pub bytes: Arc<Counter>,
    /// If this is given, warnings are kept here and not logged.
    pub warnings: Option<Mutex<Vec<String>>>,
    /// The dialects met so far, so that files of one dialect share their copy of the source.
    dialects: Mutex<HashMap<(NodeId, Dialect), Arc<Settled>>>,
}

impl Watch {
    /// Keeps warnings, and logs none.
    pub fn silent() -> Self {
        Self { warnings: Some(Mutex::default()), ..Self::default() }
    }
}

/// The bytes from `start` to `end`, read as if they followed the file's first `head` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRange {
    pub head: u64,
    pub start: u64,
    pub end: u64,
    /// How many lines lie between the two parts.
    pub lines_left_out: u64,
}

impl FileRange {
    pub fn open(self, input: &InputFile) -> io::Result<Box<dyn Read + Send>> {
        let (file, mut head) = (input.open_regular()?.ok_or(io::ErrorKind::NotFound)?, Vec::new());
        file.clone().read_from(0)?.take(self.head).read_to_end(&mut head)?;
        Ok(Box::new(Cursor::new(head).chain(file.read_from(self.start)?.take(self.end - self.start))))
    }
}

impl<'a> Reading<'a> {
    /// Gives the file its dialect, unless it has one, and goes on as [`settled`](Self::settled) does.
    pub fn settle(self, dialect: Dialect) -> Self {
        let shared = |dialect: Dialect| {
            let mut known = lock(&self.watch.dialects);
            let entry = known.entry((self.file.source, dialect.clone()));
            entry
                .or_insert_with(|| Settled { source: dialect.declared_in(self.source), dialect }.into())
                .clone()
        };
        self.file
            .settled
            .get_or_init(|| Some(dialect).filter(|dialect| *dialect != Dialect::default()).map(shared));
        self.settled()
    }

    /// How the file is read once it has been opened: as if its source declared its dialect.
    pub fn settled(self) -> Self {
        Self { source: self.file.settled().map_or(self.source, |settled| &settled.source), ..self }
    }

    /// Where the count of lines starts. It is right from the end of a range's head.
    pub fn first_line(&self) -> u64 {
        1 + self.range.map_or(0, |range| range.lines_left_out)
    }

    /// Input that stops the run. In most message formats, `line` is a segment's number.
    pub fn stop(&self, line: u64, cause: impl Display) -> RunError {
        RunError::io(format!("source `{}`: {}, {}: {cause}", self.node, self.file.shown, self.place(line)))
    }

    /// A position in the input, as in "line 7" or "page 2, line 7".
    pub fn place(&self, line: u64) -> String {
        let page = self.page.map_or_else(String::new, |page| format!("page {page}, "));
        format!("{page}{} {line}", self.source.position_unit())
    }

    /// The advice that fits the source's options: a pipeline's, or a job's.
    pub fn advice<T>(&self, for_pipeline: T, for_job: T) -> T {
        if self.source.text.verbatim { for_job } else { for_pipeline }
    }

    pub fn io_error(&self, cause: &io::Error) -> RunError {
        let message = format!("source `{}`: cannot read `{}`: {cause}", self.node, self.file.shown);
        let is_malformed = cause.kind() == io::ErrorKind::InvalidData;
        let error = if is_malformed { RunError::io(message) } else { RunError::unavailable(message) };
        let error = error.caused_by(cause);
        if self.source.is_incremental() && Changed::caused(cause) { error.code("E406") } else { error }
    }

    pub fn warn(&self, message: impl Display) {
        let warning = format!("source `{}`: {}: {message}", self.node, self.file.shown);
        match &self.watch.warnings {
            Some(kept) => lock(kept).push(warning),
            None => self.log.warn(warning),
        }
    }

    /// Bytes that are not text in the file's encoding.
    pub fn undecodable(&self, line: u64) -> RunError {
        let encoding = self.source.text.encoding.as_deref().unwrap_or("UTF-8");
        self.stop(line, format_args!("these bytes are not valid {encoding}")).help(self.advice(
            "name the file's `encoding` in the source's `options`, as in `encoding: windows-1252`",
            "name the file's `encoding`, as in `encoding = windows-1252`",
        ))
    }

    /// The longest record that both the source and the memory limit allow.
    pub fn max_record_bytes(&self) -> u64 {
        self.source.text.max_record_bytes.min(self.memory.largest_record() as u64)
    }

    /// The refusal of a part of the file that cannot spill. `remedy` is the way out, other than a higher limit.
    pub fn too_large(&self, what: impl Display, remedy: &str) -> RunError {
        self.memory.refusal(format_args!("source `{}`: {}: {what}", self.node, self.file.shown), remedy)
    }

    pub fn record_too_long(&self, line: u64) -> RunError {
        let limit = self.max_record_bytes();
        if limit < self.source.text.max_record_bytes {
            let place = self.source.position_unit();
            let what = format_args!("the record at {place} {line}, which is longer than {limit} bytes,");
            return self
                .too_large(what, "see whether the file is sound; a record may take a quarter of the limit");
        }
        self.stop(
            line,
            format_args!("the record that starts here is longer than `max_record_bytes` ({limit})"),
        )
        .help(self.advice(
            "if the record is sound, raise `max_record_bytes` in the source's `options`",
            "a job cannot raise the limit",
        ))
    }

    /// A file that is not empty, and has only `count` lines or rows.
    pub fn ends_within_skip_rows(&self, count: u64) -> RunError {
        let skip = self.source.text.skip_rows.unwrap_or(0);
        let (option, place) =
            self.advice(("skip_rows", " in the source's `options`"), ("skip_header_row_number", ""));
        self.stop(count, format_args!("the file ends here, but `{option}` is {skip}"))
            .help(format!("if the file is whole, lower `{option}`{place}"))
    }

    pub fn too_many_fields(&self, line: u64) -> RunError {
        self.stop(line, format_args!("the record has more than the limit of {MAX_FIELDS} columns"))
    }

    /// Whether an input field that no column reads is carried. It may stop the run instead.
    pub fn carries(&self, field: &str, line: u64) -> Result<bool> {
        if !self.ignores(field)
            && let Some(column) = self.source.columns.iter().find(|column| &*column.name == field)
        {
            let cause = format!(
                "the column `{field}` is read from `{}`, but the input also has a field called `{field}`",
                column.input
            );
            return Err(self
                .stop(line, cause)
                .code("E236")
                .help("give the column another `name`, or declare that field too"));
        }
        self.carries_undeclared(field, line)
    }

    /// A folder's value wins over a field. A job carries nothing, and may read an XML attribute that has the name of a child.
    fn ignores(&self, field: &str) -> bool {
        self.source.reads_from_path(field) || self.source.text.verbatim
    }

    /// Like [`carries`](Self::carries), for a field whose name no column has.
    pub fn carries_undeclared(&self, field: &str, line: u64) -> Result<bool> {
        match self.source.on_unmapped {
            _ if self.ignores(field) => Ok(false),
            OnUnmapped::Carry => Ok(true),
            OnUnmapped::Drop => Ok(false),
            OnUnmapped::Reject => Err(self
                .stop(
                    line,
                    format_args!(
                        "the field `{}` is not in the schema, and `on_unmapped` is `reject`",
                        excerpt(field)
                    ),
                )
                .help("declare the field, or set `on_unmapped` to `drop` or `auto_widen`")),
        }
    }
}

/// The records of one block, with their fields found but not converted.
pub struct Records<'a> {
    /// How many are well formed. These are the rows of `columns` and `carried`.
    pub len: usize,
    /// The text that `columns` point into.
    pub buffer: Buffer,
    /// The fields found for each of the source's columns.
    pub columns: Vec<RawColumn>,
    pub carried: Carried,
    /// The records that cannot be read, in order.
    pub malformed: Vec<Malformed>,
    /// How many records were not read, since they fail one of the [`conditions`](Reading::conditions). They follow
    /// the others, unless [`Found::offsets`] places them.
    pub skipped: u64,
    pub found: Found,
    /// Describes a row. It is asked only of rows that fail, in ascending order.
    pub as_read: Box<dyn FnMut(usize) -> AsRead + 'a>,
    /// What stopped the parser after these records. Their own failures come first.
    pub stop: Option<RunError>,
    /// Given if the block has more records than may be held at once. [`Records::each_part`] gives them all.
    pub rest: Option<Rest<'a>>,
}

/// Takes some records of a block, and whether they are its last. Returns whether it wants more.
pub type TakePart<'t, 'a> = &'t mut dyn FnMut(Records<'a>, bool) -> Result<bool>;

/// Makes the further records of a block, a part at a time.
pub type Rest<'a> = Box<dyn FnOnce(TakePart<'_, 'a>) -> Result<()> + 'a>;

impl<'a> Records<'a> {
    /// A block of `source` that has only the records which `rest` makes.
    pub fn in_parts(source: &Source, rest: Rest<'a>) -> Self {
        Self {
            len: 0,
            buffer: Buffer::new(String::new()),
            columns: source.columns.iter().map(|_| RawColumn::default()).collect(),
            carried: Carried::default(),
            malformed: Vec::new(),
            skipped: 0,
            found: Found::default(),
            as_read: Box::new(|_| unreachable!("it has no row")),
            stop: None,
            rest: Some(rest),
        }
    }

    /// Gives `take` these records and the rest of their block, as [`TakePart`] says. Returns what it last did.
    pub fn each_part(mut self, mut take: impl FnMut(Self, bool) -> Result<bool>) -> Result<bool> {
        let rest = self.rest.take();
        let mut wants_more = take(self, rest.is_none())?;
        if let Some(rest) = rest.filter(|_| wants_more) {
            rest(&mut |part, is_last| take(part, is_last).inspect(|&more| wants_more = more))?;
        }
        Ok(wants_more)
    }
}

impl Records<'_> {
    /// How many row numbers the records take.
    pub fn count(&self) -> usize {
        self.len + self.malformed.len()
    }

    /// Forgets all that follows the first `count` records. Their fields stay in the columns.
    pub fn truncate(&mut self, count: u64) {
        if count < self.count() as u64 {
            self.found.ends_table = false;
        }
        if count <= self.count() as u64 {
            let within = |(earlier, record): &(usize, &Malformed)| ((earlier + record.after) as u64) < count;
            self.malformed.truncate(self.malformed.iter().enumerate().take_while(within).count());
            (self.len, self.stop) = (count as usize - self.malformed.len(), None);
        }
    }
}

/// A record whose extent is certain but whose content cannot be read. It takes a row number.
pub struct Malformed {
    /// How many well-formed records of the block come before it.
    pub after: usize,
    pub line: u64,
    /// The record's text, without the line end.
    pub text: String,
    /// With the fix, if there is one.
    pub cause: String,
    /// If one cell is at fault, its column and the record as read. `text` is then that cell's.
    pub culprit: Option<(Name, Fields)>,
}

/// One record's fields before any conversion, for a dead letter.
pub struct AsRead {
    pub line: u64,
    /// Every input field under its input name, in input order.
    pub fields: Fields,
}

/// What each record holds for one declared column.
#[derive(Debug, Default)]
pub struct RawColumn {
    /// One for each row; for `Kind::Other` and `Kind::Nested`, `start` is an index into `others` or `nested`.
    pub ranges: Vec<TextRange>,
    /// One for each row, or empty when all are `Kind::Text`.
    pub kinds: Vec<Kind>,
    pub others: Vec<Input>,
    /// Arrays or maps of the declared type.
    pub nested: Option<Column>,
    /// Takes the place of all the above, where a reader knows that no value needs converting or can fail.
    pub converted: Option<Arc<Column>>,
    /// What the dates showed that the reader converted itself.
    pub days: DayClues,
}

/// What a record holds for one column of a [`RawColumn`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Text, as in a CSV cell. The column's `trim` and `split` are still to be applied.
    Text,
    /// A JSON number, by the digits written.
    Number,
    Null,
    Absent,
    Nested,
    Other,
}

/// A field that is not a range of the block.
#[derive(Clone, Debug)]
pub enum Input {
    Null,
    Text(String),
    Number(String),
    /// A boolean, an array or map that is kept whole, or a value whose type the format has decided.
    Value(Value),
    /// The occurrences of a `multiple` column.
    Many(Vec<Input>),
    /// The reader has applied the column's rules itself.
    Converted(Result<Value, Box<Rejection>>),
}

/// Why a value does not fit its column.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub category: Category,
    /// The input's text; none if it is null or absent.
    pub value: Option<String>,
    pub cause: String,
    /// Whether it ends the run under either strategy.
    pub stops: bool,
}

impl RawColumn {
    /// A column that none of `len` records has.
    pub fn absent(len: usize) -> Self {
        Self { ranges: vec![TextRange::default(); len], kinds: vec![Kind::Absent; len], ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, kind: Kind, range: TextRange) {
        self.kinds.push(kind);
        self.ranges.push(range);
    }

    pub fn push_other(&mut self, input: Input) {
        self.push(Kind::Other, TextRange { start: self.others.len() as u32, len: 0 });
        self.others.push(input);
    }
}

/// The name of a cell that no header names.
pub fn positional_name(index: usize) -> Name {
    format!("col_{index}").into()
}

/// What one column of a block shows about the order of day and month.
#[derive(Clone, Debug, Default)]
pub struct DayClues {
    /// The first date of the block that gives each clue.
    pub firsts: Vec<DayOrderEvidence>,
    /// The fields that hold an ambiguous date. They are null in the column until the order is known.
    pub deferred: Vec<Deferred>,
}

/// A date that shows something about the order of day and month.
#[derive(Clone, Debug)]
pub struct DayOrderEvidence {
    pub clue: DayClue,
    pub row: usize,
    pub text: String,
}

/// A date that cannot be converted until the order of day and month is known.
#[derive(Clone, Debug)]
pub struct Deferred {
    pub row: usize,
    pub input: Input,
    /// A record type's own column, if its rules are not those of the source's.
    pub column: Option<Box<SourceColumn>>,
}

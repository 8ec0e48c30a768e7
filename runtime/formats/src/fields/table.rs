//! Gathers the fields of a block's records into declared and carried columns.

use std::fmt::Display;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Fields, TextRange};
use clinker_columns::error::{Result, RunError};
use clinker_plan::Type;
use clinker_plan::source::OnUnmapped;
use clinker_semantics::text::excerpt;

use super::parts::{Load, copy_bytes, unwinding};
use super::{Declared, Field, NameId, Names, Raw};
use crate::binding::choice_of;
use crate::chunks::{LineFinder, TextPool};
use crate::reader::{AsRead, Input, Kind, MAX_FIELDS, Malformed, RawColumn, Reading, Records};

/// What a row takes for each declared column, as it is found and as it is converted.
const CELL_BYTES: usize = 16;

/// Takes a block's records one by one, and builds its columns.
pub struct RecordCollector<'t> {
    pub reading: Reading<'t>,
    pub names: Names<'t>,
    pub pool: TextPool<'t>,
    pub columns: Vec<RawColumn>,
    pub load: Load<'t>,
    /// The first row of a record that may yet be [retracted](Self::retract_if_all_absent).
    retractable: Option<usize>,
    first_line: u64,
    lines: LineFinder,
    /// The carried fields of every row, and where each row's end.
    carried: Vec<(NameId, Raw)>,
    carried_ends: Vec<u32>,
    /// For each row, where its record starts. Rows split from one record share that.
    starts: Vec<u32>,
    malformed: Vec<Malformed>,
}

/// A finished [`RecordCollector`], which no longer borrows its block.
pub struct Parsed {
    columns: Vec<RawColumn>,
    carried: Carried,
    starts: Vec<u32>,
    malformed: Vec<Malformed>,
    added: String,
    first_line: u64,
}

impl<'t> RecordCollector<'t> {
    pub fn new(reading: Reading<'t>, declared: &'t Declared<'t>, block: &'t str, first_line: u64) -> Self {
        Self {
            reading,
            names: Names::new(declared),
            pool: TextPool::new(block),
            columns: reading.source.columns.iter().map(|_| RawColumn::default()).collect(),
            load: Load::new(reading),
            retractable: None,
            first_line,
            lines: LineFinder::new(first_line),
            carried: Vec::new(),
            carried_ends: Vec::new(),
            starts: Vec::new(),
            malformed: Vec::new(),
        }
    }

    pub fn reserve(&mut self, rows: usize) {
        for column in &mut self.columns {
            column.ranges.reserve_exact(rows);
            column.kinds.reserve_exact(rows);
        }
        self.starts.reserve_exact(rows);
        self.carried_ends.reserve_exact(rows);
    }

    pub fn line(&mut self, offset: usize) -> u64 {
        self.lines.of(self.pool.block, offset)
    }

    /// The error that stops the run, for the line at `offset`.
    pub fn stop(&mut self, offset: usize, cause: impl Display) -> RunError {
        let line = self.line(offset);
        self.reading.stop(line, cause)
    }

    /// To be called before each row. If there is no room for it, the rows so far are handed over, or else the parse ends.
    #[inline]
    pub fn make_room(&mut self) -> Result<()> {
        let bytes = self.starts.len() * self.columns.len() * CELL_BYTES + self.load.bytes;
        if bytes.max(self.load.record.1) > self.load.room { self.hand_over() } else { Ok(()) }
    }

    #[cold]
    fn hand_over(&mut self) -> Result<()> {
        if self.load.parts.is_none() {
            self.load.is_exceeded = true;
            return Err(unwinding());
        }
        if self.retractable == Some(self.starts.len()) {
            self.retractable = Some(0);
        } else if self.retractable.is_some_and(|first| self.are_absent_from(first)) {
            self.load.room *= 2;
            return Ok(());
        } else {
            self.retractable = None;
        }
        let parsed = self.take_rows();
        (self.load.bytes, self.load.record.1) = (0, 0);
        self.load
            .parts
            .as_mut()
            .map_or(Ok(()), |(take, rows)| take(parsed, std::mem::take(rows), &self.pool.added))
    }

    /// Counts what a row of the record at `start` takes, beyond its cells.
    fn weigh(&mut self, start: usize, fields: &[Field]) {
        if self.load.record.0 != start {
            self.load.record = (start, 0);
        }
        for Field { name, value, .. } in fields {
            let is_shared = self.names[*name].is_declared() && !matches!(value, Raw::Items(_) | Raw::Json(_));
            let (bytes, is_copied) =
                (copy_bytes(value), self.load.parts.is_some() || !(is_shared || self.drops(*name)));
            self.load.record.1 += bytes;
            self.load.bytes += if is_copied { bytes } else { 0 };
        }
    }

    /// Adds a row of the record at `start`.
    pub fn push(&mut self, start: usize, mut fields: Vec<Field>) -> Result<()> {
        self.make_room()?;
        if self.load.parts.is_some() {
            let row =
                AsRead { line: self.line(start), fields: super::as_read(&fields, &self.names, &self.pool) };
            if let Some((_, rows)) = &mut self.load.parts {
                rows.push(row);
            }
        }
        if self.load.parts.is_some() || !self.reading.source.split_to_rows.is_empty() {
            self.weigh(start, &fields);
        }
        self.names.bind_variants(&mut fields).map_err(|names| self.two_variants(start, names))?;
        self.names.clear_marks();
        let mut distinct = 0;
        let added = fields.into_iter().try_for_each(|field| {
            if self.names.mark(field.name) {
                distinct += 1;
            } else if !self.names[field.name].collects && !self.drops(field.name) {
                return Err(self.clash(start, field.name));
            }
            if distinct > MAX_FIELDS {
                let line = self.line(start);
                return Err(self.reading.too_many_fields(line));
            }
            self.set(start, field.name, field.value)
        });
        match added {
            Ok(()) => self.end_row(start),
            Err(_) => self.abandon_row(),
        }
        added
    }

    /// Gives the row being built a field.
    pub fn set(&mut self, start: usize, name: NameId, value: Raw) -> Result<()> {
        let readers = self.names[name].columns;
        readers.iter().for_each(|&index| self.set_column(index, &value));
        if !readers.is_empty() || !self.carries(start, name)? || matches!(value, Raw::EmptyElement) {
            return Ok(());
        }
        let value = if let Raw::Items(_) = value { Raw::Value(value.value(&self.pool)) } else { value };
        self.carried.push((name, value));
        Ok(())
    }

    /// Columns that were given no field are absent.
    #[inline]
    pub fn end_row(&mut self, start: usize) {
        let row = self.starts.len();
        for column in self.columns.iter_mut().filter(|column| column.ranges.len() == row) {
            column.push(Kind::Absent, TextRange::default());
        }
        self.starts.push(start as u32);
        self.carried_ends.push(self.carried.len() as u32);
    }

    pub fn abandon_row(&mut self) {
        for column in self.columns.iter_mut().filter(|column| column.ranges.len() > self.starts.len()) {
            column.ranges.pop();
            if column.kinds.pop() == Some(Kind::Other) {
                column.others.pop();
            }
        }
        self.carried.truncate(self.carried_ends.last().map_or(0, |&end| end as usize));
    }

    /// Says whether the next record may be retracted.
    pub fn begin_record(&mut self, is_retractable: bool) {
        self.retractable = is_retractable.then_some(self.starts.len());
    }

    /// Whether columns are declared, and the rows from `first` on have a field for none.
    fn are_absent_from(&self, first: usize) -> bool {
        let is_absent = |column: &RawColumn| column.kinds[first..].iter().all(|&kind| kind == Kind::Absent);
        first < self.starts.len() && !self.columns.is_empty() && self.columns.iter().all(is_absent)
    }

    /// Takes back the rows of the latest record, if it may be retracted and has a field for no declared column.
    pub fn retract_if_all_absent(&mut self) -> bool {
        let Some(first) = self.retractable.take() else { return false };
        let retracts = self.are_absent_from(first);
        while retracts && self.starts.len() > first {
            self.starts.pop();
            self.carried_ends.pop();
            self.abandon_row();
        }
        retracts
    }

    pub fn push_malformed(&mut self, start: usize, text: &str, cause: String) {
        let line = self.line(start);
        self.malformed.push(Malformed {
            after: self.starts.len(),
            line,
            text: text.into(),
            cause,
            culprit: None,
        });
    }

    pub fn finish(mut self) -> Parsed {
        let rows = self.take_rows();
        Parsed { added: self.pool.added, ..rows }
    }

    /// Takes out the rows so far. The text that they point into stays.
    pub(super) fn take_rows(&mut self) -> Parsed {
        let (carried, mut columns) =
            (self.carried(), Vec::from_iter(self.columns.iter_mut().map(std::mem::take)));
        for column in &mut columns {
            if column.kinds.iter().fold(true, |all, &kind| all & (kind == Kind::Text)) {
                column.kinds.clear();
            }
        }
        self.carried.clear();
        self.carried_ends.clear();
        let (starts, malformed) = (std::mem::take(&mut self.starts), std::mem::take(&mut self.malformed));
        Parsed { columns, carried, starts, malformed, added: String::new(), first_line: self.first_line }
    }

    fn set_column(&mut self, index: usize, value: &Raw) {
        let (declared, column) = (&self.reading.source.columns[index], &mut self.columns[index]);
        let is_first = column.ranges.len() == self.starts.len();
        match *value {
            Raw::Null if is_first => column.push(Kind::Null, TextRange::default()),
            _ if declared.multiple => {
                if is_first {
                    column.push_other(Input::Many(Vec::new()));
                } else if column.kinds.pop_if(|kind| *kind == Kind::Null).is_some() {
                    column.ranges.pop();
                    column.push_other(Input::Many(vec![Input::Null]));
                }
                let items = if let Raw::Items(items) = value { items } else { std::slice::from_ref(value) };
                if let Some(Input::Many(all)) = column.others.last_mut() {
                    all.extend(items.iter().map(|item| item.input(declared, &self.pool)));
                }
            }
            Raw::Text(text) => column.push(Kind::Text, text),
            Raw::Untyped(text) if declared.conversion.ty != Type::Any => column.push(Kind::Text, text),
            Raw::Number(digits) => column.push(Kind::Number, digits),
            _ => match value.input(declared, &self.pool) {
                Input::Null => column.push(Kind::Null, TextRange::default()),
                Input::Text(text) if text.is_empty() => column.push(Kind::Text, TextRange::default()),
                other => column.push_other(other),
            },
        }
    }

    fn drops(&self, name: NameId) -> bool {
        self.names[name].columns.is_empty() && self.reading.source.on_unmapped == OnUnmapped::Drop
    }

    fn carries(&mut self, start: usize, name: NameId) -> Result<bool> {
        if let Some(carried) = self.names[name].carried {
            return Ok(carried);
        }
        let line = self.line(start);
        let carried = self.reading.carries(&self.names[name].name, line)?;
        self.names[name].carried = Some(carried);
        Ok(carried)
    }

    fn clash(&mut self, start: usize, name: NameId) -> RunError {
        let name = excerpt(&self.names[name].name);
        self.stop(start, format_args!("the record has more than one field called `{name}`")).help(format!(
            "declare `{name}` with `multiple: true` to collect the values, or use `split_to_rows` for a record each; if the records lie deeper, set `record_path`"
        ))
    }

    fn two_variants(&mut self, start: usize, names: [NameId; 3]) -> RunError {
        let [column, a, b] = names.map(|name| excerpt(&self.names[name].name));
        self.stop(start, format_args!("the column `{column}` could be the record's `{a}` or its `{b}`"))
            .help(format!("to choose the first, {}", choice_of(self.reading, &a)))
    }

    fn carried(&self) -> Carried {
        if self.carried.is_empty() {
            return Carried::default();
        }
        let starts = std::iter::once(&0).chain(&self.carried_ends);
        let rows =
            starts.zip(&self.carried_ends).map(|(&start, &end)| &self.carried[start as usize..end as usize]);
        let first = &self.carried[..self.carried_ends[0] as usize];
        let name = |id: NameId| self.names[id].name.clone();
        if rows.clone().all(|row| row.iter().map(|field| field.0).eq(first.iter().map(|field| field.0))) {
            let column =
                |index: usize| Arc::new(rows.clone().map(|row| row[index].1.cell(&self.pool)).collect());
            return Carried::Columns(
                (0..first.len()).map(|index| (name(first[index].0), column(index))).collect(),
            );
        }
        let fields =
            |row: &[(NameId, Raw)]| row.iter().map(|(id, raw)| (name(*id), raw.value(&self.pool))).collect();
        Carried::Rows(rows.map(|row| Arc::new(fields(row))).collect())
    }
}

impl Parsed {
    /// `reread` parses a record again, from the text that starts with it, into its rows as read.
    pub fn records<'a>(
        self,
        mut block: String,
        stop: Option<RunError>,
        reread: impl Fn(&str) -> Vec<Fields> + 'a,
    ) -> Records<'a> {
        block.reserve_exact(self.added.len() + Buffer::PADDING);
        block.push_str(&self.added);
        let (buffer, starts) = (Buffer::new(block), self.starts.clone());
        let (text, mut lines) = (buffer.clone(), LineFinder::new(self.first_line));
        let mut last: Option<(u32, Vec<Fields>)> = None;
        let as_read = Box::new(move |row: usize| {
            let start = starts[row];
            last.take_if(|(cached, _)| *cached != start);
            let (_, rows) = last.get_or_insert_with(|| (start, reread(&text.text()[start as usize..])));
            let fields = rows.get(row - starts.partition_point(|&earlier| earlier < start)).cloned();
            AsRead { line: lines.of(text.text(), start as usize), fields: fields.unwrap_or_default() }
        });
        self.records_over(buffer, stop, as_read)
    }

    /// `buffer` has the block, and then what has been added to it.
    pub(super) fn records_over<'a>(
        self,
        buffer: Buffer,
        stop: Option<RunError>,
        as_read: Box<dyn FnMut(usize) -> AsRead + 'a>,
    ) -> Records<'a> {
        let Self { columns, carried, starts, malformed, .. } = self;
        let (len, found) = (starts.len(), Default::default());
        Records { len, buffer, columns, carried, malformed, skipped: 0, found, as_read, stop, rest: None }
    }
}

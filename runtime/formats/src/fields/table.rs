//! Gathers the fields of a block's records into declared and carried columns.

use std::fmt::Display;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Fields, TextRange};
use clinker_columns::error::{Result, RunError};
use clinker_plan::Type;
use clinker_plan::source::OnUnmapped;
use clinker_semantics::text::excerpt;

use super::{Declared, Field, NameId, Names, Raw};
use crate::binding::choice_of;
use crate::chunks::{LineFinder, TextPool};
use crate::reader::{AsRead, Input, Kind, MAX_FIELDS, Malformed, RawColumn, Reading, Records};

/// Takes a block's records one by one, and builds its columns.
pub struct RecordCollector<'t> {
    pub reading: Reading<'t>,
    pub names: Names<'t>,
    pub pool: TextPool<'t>,
    pub columns: Vec<RawColumn>,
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

    /// Adds a row of the record at `start`.
    pub fn push(&mut self, start: usize, mut fields: Vec<Field>) -> Result<()> {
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

    pub fn row_count(&self) -> usize {
        self.starts.len()
    }

    /// Takes back the rows from `first` on, if columns are declared and those rows have a field for none.
    pub fn retract_if_all_absent(&mut self, first: usize) -> bool {
        let is_absent = |column: &RawColumn| column.kinds[first..].iter().all(|&kind| kind == Kind::Absent);
        let retracts =
            first < self.row_count() && !self.columns.is_empty() && self.columns.iter().all(is_absent);
        while retracts && self.row_count() > first {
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
        for column in &mut self.columns {
            if column.kinds.iter().fold(true, |all, &kind| all & (kind == Kind::Text)) {
                column.kinds.clear();
            }
        }
        let carried = self.carried();
        let Self { columns, starts, malformed, first_line, .. } = self;
        Parsed { columns, carried, starts, malformed, added: self.pool.added, first_line }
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
        let Self { columns, carried, starts, malformed, added, first_line } = self;
        block.reserve_exact(added.len() + Buffer::PADDING);
        block.push_str(&added);
        let (len, buffer) = (starts.len(), Buffer::new(block));
        let (text, mut lines) = (buffer.clone(), LineFinder::new(first_line));
        let mut last: Option<(u32, Vec<Fields>)> = None;
        let as_read = Box::new(move |row: usize| {
            let start = starts[row];
            last.take_if(|(cached, _)| *cached != start);
            let (_, rows) = last.get_or_insert_with(|| (start, reread(&text.text()[start as usize..])));
            let fields = rows.get(row - starts.partition_point(|&earlier| earlier < start)).cloned();
            AsRead { line: lines.of(text.text(), start as usize), fields: fields.unwrap_or_default() }
        });
        Records {
            len,
            buffer,
            columns,
            carried,
            malformed,
            skipped: 0,
            found: Default::default(),
            as_read,
            stop,
        }
    }
}

//! Splits the segments of a block into columns. This is the parallel part of reading.

use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Column, Data, Fields, TextRange, Texts};
use clinker_columns::error::{Result, RunError};
use clinker_plan::message::{FieldSplit, MAX_POSITION, MessageReading, Standard};
use clinker_plan::source::{OnUnmapped, SourceColumn};
use clinker_plan::{Name, Type, Value};
use clinker_semantics::text::excerpt;
use foldhash::{HashMap, HashSet};

use super::collector::{Message, Row, Segments};
use super::input::undecodable;
use crate::chunks::TextPool;
use crate::document::syntax::Element;
use crate::document::{Found, Syntax};
use crate::reader::{AsRead, Kind, RawColumn, Reading, Records};

/// The format's columns, and which of them the source declares.
pub struct Layout<'a> {
    reading: Reading<'a>,
    options: &'a MessageReading,
    /// The format's own, then the positions beyond the width that are declared.
    names: Vec<Name>,
    own: usize,
    /// Where each element goes, by its position from 1.
    targets: Vec<Target>,
    /// For each declared column, its place in `names`.
    declared: Vec<Option<usize>>,
    undeclared: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Target {
    Column(usize),
    /// The first leaf, and how the field divides.
    Leaves(usize, FieldSplit),
    Beyond,
}

/// The values of a block. An empty range is a null.
struct Cells<'t> {
    rows: usize,
    /// By place in `names`. A column is empty until it has a value.
    columns: Vec<Vec<TextRange>>,
    /// The row, position and value of each undeclared value beyond the width.
    beyond: Vec<(usize, usize, TextRange)>,
    /// How many elements each segment has.
    lengths: Vec<usize>,
    pool: TextPool<'t>,
}

impl<'a> Layout<'a> {
    pub fn new(reading: Reading<'a>, options: &'a MessageReading) -> Self {
        let (mut names, mut targets, mut next) = (options.columns(), Vec::new(), 3);
        let own = names.len();
        while next < own {
            let split = options.splits.iter().find(|split| split.position == targets.len() + 1);
            targets.push(split.map_or(Target::Column(next), |&split| Target::Leaves(next, split)));
            next += split.map_or(1, |split| split.leaf_count());
        }
        for column in &reading.source.columns {
            if let Some(position) = options.further_position(&column.input) {
                targets.resize(targets.len().max(position), Target::Beyond);
                if matches!(targets[position - 1], Target::Beyond) {
                    targets[position - 1] = Target::Column(names.len());
                    names.push(column.input.clone());
                }
            }
        }
        let places: HashMap<&str, usize> = names.iter().map(|name| &**name).zip(0..).collect();
        let declared: Vec<_> =
            reading.source.columns.iter().map(|column| places.get(&*column.input).copied()).collect();
        let read: HashSet<usize> = declared.iter().flatten().copied().collect();
        let undeclared = (0..own).filter(|index| !read.contains(index)).collect();
        Self { reading, options, names, own, targets, declared, undeclared }
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// `stop` is what follows the last segment.
    pub fn records(self: Arc<Self>, segments: Segments, mut stop: Option<RunError>) -> Records<'a> {
        let Segments { text, mut rows, messages, marks } = segments;
        let mut text = Buffer::validate(text).unwrap_or_else(|(bytes, valid)| {
            let valid_rows = rows.partition_point(|row| row.text.bytes().end <= valid);
            let Row { text, message, position } = rows[valid_rows];
            let charset = messages[message as usize].syntax.charset;
            stop = Some(undecodable(self.reading, position, &bytes[text.bytes()], charset));
            rows.truncate(valid_rows);
            String::from_utf8_lossy(&bytes[..valid]).into_owned()
        });
        let mut cells = Cells {
            rows: rows.len(),
            columns: vec![Vec::new(); self.width()],
            beyond: Vec::new(),
            lengths: Vec::with_capacity(rows.len()),
            pool: TextPool::new(&text),
        };
        if let Err(error) = self.fill(&mut cells, &rows, &messages) {
            stop = Some(error);
            rows.truncate(cells.lengths.len());
            cells.columns.iter_mut().for_each(|column| column.truncate(rows.len()));
            cells.beyond.retain(|&(row, ..)| row < rows.len());
        }
        let Cells { columns, beyond, lengths, pool: TextPool { added, .. }, .. } = cells;
        text.push_str(&added);
        let (buffer, len) = (Buffer::new(text), rows.len());
        let table = SplitBlock { layout: self, buffer: buffer.clone(), rows, columns, beyond, lengths };
        Records {
            len,
            buffer,
            columns: table.declared(),
            carried: table.carried(),
            malformed: Vec::new(),
            skipped: 0,
            found: Found { marks, hidden: table.segments(), ..Found::default() },
            as_read: Box::new(move |row| table.as_read(row)),
            stop,
            rest: None,
        }
    }

    fn fill(&self, cells: &mut Cells<'_>, rows: &[Row], messages: &[Message]) -> Result<()> {
        if let Some(first) = rows.first() {
            for &index in &self.undeclared {
                self.reading.carries(&self.names[index], first.position)?;
            }
        }
        let (block, is_swift) = (cells.pool.block, self.options.standard == Standard::Swift);
        for (index, row) in rows.iter().enumerate() {
            let Message { syntax, reference, kind } = &messages[row.message as usize];
            let mut elements = syntax.elements(&block[row.text.bytes()]);
            let tag = elements.next().expect("a segment has a tag");
            let tag_text = cells.place(syntax, tag);
            let leading = match is_swift {
                true => {
                    [*reference, tag_text, elements.next().map_or(*kind, |value| cells.place(syntax, value))]
                }
                false => [tag_text, *reference, *kind],
            };
            leading.into_iter().enumerate().for_each(|(column, text)| cells.set(column, index, text));
            let mut position = 0;
            for element in elements {
                position += 1;
                if element.raw.is_empty() {
                    continue;
                }
                match *self.targets.get(position - 1).unwrap_or(&Target::Beyond) {
                    Target::Column(column) => cells.put(column, index, syntax, element),
                    Target::Leaves(first, _) if position == 1 && tag.raw == "MSH" => {
                        cells.put(first, index, syntax, element);
                    }
                    Target::Leaves(first, split) => cells
                        .put_leaves(first, split, index, syntax, element)
                        .map_err(|axis| self.overflow(row, tag.raw, split, axis, element))?,
                    Target::Beyond => {
                        self.check_beyond(row, tag.raw, position)?;
                        let text = cells.place(syntax, element);
                        cells.beyond.push((index, position, text));
                    }
                }
            }
            cells.lengths.push(position);
        }
        Ok(())
    }

    fn check_beyond(&self, row: &Row, tag: &str, position: usize) -> Result<()> {
        let MessageReading { standard, width, width_is_set, .. } = *self.options;
        let (name, option) = (standard.position_name(position), standard.width_option());
        let beyond = |limit: String| {
            let cause = format!("`{}` has a value in `{name}`, beyond {limit}", excerpt(tag));
            self.reading.stop(row.position, cause)
        };
        if width_is_set {
            let help = format!("raise `{option}` in the source's `options`, or leave it out");
            return Err(beyond(format!("`{option}: {width}`")).help(help));
        }
        if position > MAX_POSITION {
            return Err(beyond(format!("the limit of {MAX_POSITION} positions")));
        }
        self.reading.carries(&name, row.position).map(drop)
    }

    fn overflow(&self, row: &Row, tag: &str, split: FieldSplit, axis: usize, field: Element<'_>) -> RunError {
        let (key, most) = (["repetitions", "components", "subcomponents"][axis], split.parts[axis]);
        let (tag, name, text) =
            (excerpt(tag), Standard::Hl7.position_name(split.position), excerpt(field.raw));
        self.reading
            .stop(
                row.position,
                format_args!("`{name}` of `{tag}` is `{text}`, which has more than {most} {key}"),
            )
            .help(format!("raise `{key}` in its `split_fields` entry, which applies to every segment"))
    }
}

impl Cells<'_> {
    #[inline]
    fn place(&mut self, syntax: &Syntax, element: Element<'_>) -> TextRange {
        if !element.escaped {
            return self.pool.place(element.raw);
        }
        let start = self.pool.block.len() + self.pool.added.len();
        syntax.decode_into(element.raw, &mut self.pool.added);
        TextRange::new(start, self.pool.block.len() + self.pool.added.len())
    }

    #[inline]
    fn set(&mut self, column: usize, row: usize, text: TextRange) {
        let column = &mut self.columns[column];
        if text.len > 0 {
            if column.is_empty() {
                column.resize(self.rows, TextRange::default());
            }
            column[row] = text;
        }
    }

    #[inline]
    fn put(&mut self, column: usize, row: usize, syntax: &Syntax, element: Element<'_>) {
        let text = self.place(syntax, element);
        self.set(column, row, text);
    }

    /// The error is the axis on which `field` has too many parts.
    fn put_leaves(
        &mut self,
        first: usize,
        split: FieldSplit,
        row: usize,
        syntax: &Syntax,
        field: Element<'_>,
    ) -> Result<(), usize> {
        for (path, raw) in syntax.leaves(field.raw).filter(|(_, raw)| !raw.is_empty()) {
            if let Some(axis) = (0..3).find(|&axis| path[axis] > split.parts[axis]) {
                return Err(axis);
            }
            let leaf = (0..3).fold(0, |leaf, axis| leaf * split.parts[axis] + path[axis] - 1);
            self.put(first + leaf, row, syntax, Element { raw, ..field });
        }
        Ok(())
    }
}

/// The finished values of a block.
struct SplitBlock<'a> {
    layout: Arc<Layout<'a>>,
    buffer: Buffer,
    rows: Vec<Row>,
    columns: Vec<Vec<TextRange>>,
    beyond: Vec<(usize, usize, TextRange)>,
    lengths: Vec<usize>,
}

impl SplitBlock<'_> {
    fn declared(&self) -> Vec<RawColumn> {
        let (source, standard) = (self.layout.reading.source, self.layout.options.standard);
        let raw = source.columns.iter().zip(&self.layout.declared).map(|(column, &index)| {
            let ranges = index.map_or(&[][..], |index| &self.columns[index]);
            if takes_any_text(column) {
                return RawColumn { converted: Some(self.strings(ranges).into()), ..RawColumn::default() };
            }
            let field = column.input.split('_').next().and_then(|field| standard.position(field));
            let position = index.map_or(usize::MAX, |_| field.unwrap_or(0));
            let mut raw = RawColumn::default();
            for (row, &length) in self.lengths.iter().enumerate() {
                match ranges.get(row).filter(|range| range.len > 0) {
                    Some(&range) => raw.push(Kind::Text, range),
                    None if position > length => raw.push(Kind::Absent, TextRange::default()),
                    None => raw.push(Kind::Null, TextRange::default()),
                }
            }
            raw
        });
        raw.collect()
    }

    fn strings(&self, ranges: &[TextRange]) -> Column {
        if ranges.is_empty() {
            return Column::constant(Value::Null, self.rows.len());
        }
        let nulls: Vec<bool> = ranges.iter().map(|range| range.len == 0).collect();
        let data = Data::String(Texts { buffer: self.buffer.clone(), ranges: ranges.to_vec() });
        Column { data, nulls: nulls.contains(&true).then_some(nulls) }
    }

    fn carried(&self) -> Carried {
        let Layout { reading, names, undeclared, .. } = &*self.layout;
        if reading.source.on_unmapped != OnUnmapped::Carry {
            return Carried::default();
        }
        if self.beyond.is_empty() {
            let column =
                |&index: &usize| (names[index].clone(), Arc::new(self.strings(&self.columns[index])));
            return Carried::Columns(undeclared.iter().map(column).collect());
        }
        let none = Arc::new(Fields::new());
        let row = |row| match self.fields(row, undeclared.iter().copied()) {
            fields if fields.is_empty() => none.clone(),
            fields => Arc::new(fields),
        };
        Carried::Rows((0..self.rows.len()).map(row).collect())
    }

    /// The hidden column of the segments as they were read, if the standard has one.
    fn segments(&self) -> Option<Column> {
        let options = self.layout.options;
        let ranges: Vec<_> = self.rows.iter().filter(|_| options.copied).map(|row| row.text).collect();
        options.standard.segment_column().map(|_| self.strings(&ranges))
    }

    fn as_read(&self, row: usize) -> AsRead {
        let has = |&index: &usize| index < self.layout.own || self.cell(index, row).len > 0;
        AsRead {
            line: self.rows[row].position,
            fields: self.fields(row, (0..self.columns.len()).filter(has)),
        }
    }

    /// The given columns of `row`, then its values beyond the width.
    fn fields(&self, row: usize, columns: impl Iterator<Item = usize>) -> Fields {
        let value = |range: TextRange| Value::from((range.len > 0).then(|| self.buffer.get(range)));
        let listed = columns.map(|index| (self.layout.names[index].clone(), value(self.cell(index, row))));
        let beyond = &self.beyond[self.beyond.partition_point(|&(at, ..)| at < row)..];
        let beyond = beyond.iter().take_while(|&&(at, ..)| at == row);
        let standard = self.layout.options.standard;
        listed
            .chain(beyond.map(|&(_, position, range)| (standard.position_name(position), value(range))))
            .collect()
    }

    fn cell(&self, column: usize, row: usize) -> TextRange {
        self.columns[column].get(row).copied().unwrap_or_default()
    }
}

/// Whether the column keeps each text, and each null, as it is.
fn takes_any_text(column: &SourceColumn) -> bool {
    matches!(column.conversion.ty, Type::String | Type::Any)
        && !column.multiple
        && !column.required
        && column.allowed.is_none()
        && column.default.is_none()
        && column.trim.is_none()
}

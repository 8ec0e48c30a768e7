//! Records whose fields are known by their place in a line: fixed-width files, and multi-record files.

use std::borrow::Cow;

use clinker_columns::batch::{Buffer, Carried, TextRange};
use clinker_columns::error::{Result, RunError};
use clinker_plan::conversion::Conversion;
use clinker_plan::source::{Discriminator, RecordType, SourceColumn};
use clinker_plan::{Name, Value};
use clinker_semantics::convert::Convert;
use foldhash::HashMap;

use super::chunks::TextPool;
use super::fields::keeps_blanks;
use super::reader::{AsRead, Input, Kind, Malformed, RawColumn, Records, Rejection};
use super::typing::{convert, convert_text, trim};
use crate::document::Found;
use crate::reader::Deferred;

/// A block of lines.
pub trait LineBlock {
    /// Where a line lies in the block.
    type Place;

    /// The next line that is not blank.
    fn next_line(&mut self) -> Result<Option<Line<Self::Place>>>;

    /// The untrimmed text that tells the line's record type.
    fn tag(&self, line: &Line<Self::Place>, discriminator: Discriminator)
    -> Result<Cow<'_, str>, Unreadable>;

    /// Adds the untrimmed text of each column to `fields`.
    fn fields<'s>(
        &'s self,
        line: &Line<Self::Place>,
        columns: &[SourceColumn],
        fields: &mut Vec<Cow<'s, str>>,
    ) -> Result<(), Unreadable>;

    /// The text that borrowed fields are slices of, if there is one.
    fn text(&self) -> &str;

    fn into_text(self) -> String;
}

/// A line's number, and where its text is.
pub struct Line<P> {
    pub number: u64,
    pub place: P,
}

/// Why a line gives no record.
pub enum Unreadable {
    Malformed { text: String, cause: String },
    Stop(RunError),
}

/// How the fields of one kind of line fill the source's columns.
pub struct Layout<'a> {
    pub columns: &'a [SourceColumn],
    /// One for each of the source's columns.
    fillers: Vec<Filler<'a>>,
}

enum Filler<'a> {
    RecordType(&'a Name),
    /// The column belongs to other record types.
    Null,
    Field {
        index: usize,
        agreement: Agreement,
    },
}

/// How far the source's column treats a text as the record type's own column does.
#[derive(Clone, Copy, PartialEq)]
enum Agreement {
    Always,
    /// It does, unless the text is blank or a word for null.
    UnlessNull,
    Never,
}

impl<'a> Layout<'a> {
    pub fn single(columns: &'a [SourceColumn]) -> Self {
        let fillers = (0..columns.len()).map(|index| Filler::Field { index, agreement: Agreement::Always });
        Self { columns, fillers: fillers.collect() }
    }

    /// `united` is `record_type` and then the columns of every type.
    pub fn of_type(record: &'a RecordType, united: &[SourceColumn]) -> Self {
        let own: HashMap<&str, usize> = record.columns.iter().map(|column| &*column.name).zip(0..).collect();
        let filler = |column: &SourceColumn| match own.get(&*column.name) {
            Some(&index) => Filler::Field { index, agreement: agreement(&record.columns[index], column) },
            None => Filler::Null,
        };
        let fillers = [Filler::RecordType(&record.id)].into_iter().chain(united[1..].iter().map(filler));
        Self { columns: &record.columns, fillers: fillers.collect() }
    }
}

fn agreement(own: &SourceColumn, united: &SourceColumn) -> Agreement {
    let as_nullable = Conversion {
        nullable: united.conversion.nullable,
        usual_nulls: united.conversion.usual_nulls,
        ..own.conversion.clone()
    };
    if as_nullable != united.conversion
        || own.allowed != united.allowed
        || united.trim.is_some_and(|trim| own.trim != Some(trim))
    {
        Agreement::Never
    } else if own.conversion == united.conversion && own.required == united.required {
        Agreement::Always
    } else if own.conversion.null_values.is_empty() {
        Agreement::UnlessNull
    } else {
        Agreement::Never
    }
}

/// A line, and the index of its layout or the reason why it has none.
pub type ClassifiedLine<P> = (Line<P>, Result<usize, Box<Unreadable>>);

/// The records of `lines`, in `columns`. `stop` is what follows the last line.
pub fn records<'a, S: LineBlock>(
    columns: &[SourceColumn],
    layouts: &[Layout<'a>],
    line_block: S,
    lines: Vec<ClassifiedLine<S::Place>>,
    mut stop: Option<RunError>,
) -> Records<'a> {
    let raw = columns.iter().map(|_| RawColumn::default()).collect();
    let mut table = ColumnCollector {
        columns,
        raw,
        pool: TextPool::new(line_block.text()),
        cells: Vec::new(),
        rows: Vec::new(),
    };
    let (mut fields, mut malformed) = (Vec::new(), Vec::new());
    for (line, layout) in lines {
        fields.clear();
        let layout = layout.map(|index| &layouts[index]).map_err(|unreadable| *unreadable);
        match layout.and_then(|layout| line_block.fields(&line, layout.columns, &mut fields).map(|()| layout))
        {
            Ok(layout) => table.push(line.number, layout, &fields),
            Err(Unreadable::Malformed { text, cause }) => {
                malformed.push(Malformed {
                    after: table.rows.len(),
                    line: line.number,
                    text,
                    cause,
                    culprit: None,
                });
            }
            Err(Unreadable::Stop(error)) => {
                stop = Some(error);
                break;
            }
        }
    }
    let ColumnCollector { raw, pool: TextPool { added, .. }, cells, rows, .. } = table;
    let buffer = Buffer::new(line_block.into_text() + &added);
    let (len, text) = (rows.len(), buffer.clone());
    let as_read = Box::new(move |row: usize| {
        let Row { line, columns, first_cell } = rows[row];
        let named = columns.iter().zip(&cells[first_cell..]);
        AsRead {
            line,
            fields: named.map(|(column, &cell)| (column.input.clone(), text.get(cell).into())).collect(),
        }
    });
    Records {
        len,
        buffer,
        columns: raw,
        carried: Carried::default(),
        malformed,
        skipped: 0,
        found: Found::default(),
        as_read,
        stop,
        rest: None,
    }
}

/// The value of one field, by all its column's rules.
pub fn convert_field(column: &SourceColumn, text: &str) -> Result<Value, Box<Rejection>> {
    if is_null(column, trim(column, text)) {
        convert(column, Some(&Input::Null))
    } else {
        convert_text(column, text)
    }
}

fn is_null(column: &SourceColumn, trimmed: &str) -> bool {
    trimmed.is_empty() && !keeps_blanks(column) && !column.multiple
}

struct ColumnCollector<'a, 't> {
    columns: &'t [SourceColumn],
    raw: Vec<RawColumn>,
    pool: TextPool<'t>,
    /// The trimmed fields of every row, for dead letters.
    cells: Vec<TextRange>,
    rows: Vec<Row<'a>>,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    line: u64,
    columns: &'a [SourceColumn],
    first_cell: usize,
}

impl<'a> ColumnCollector<'a, '_> {
    fn push(&mut self, line: u64, layout: &Layout<'a>, fields: &[Cow<'_, str>]) {
        let first_cell = self.cells.len();
        self.rows.push(Row { line, columns: layout.columns, first_cell });
        let cells =
            layout.columns.iter().zip(fields).map(|(column, field)| self.pool.place(trim(column, field)));
        self.cells.extend(cells);
        for ((filler, column), raw) in layout.fillers.iter().zip(self.columns).zip(&mut self.raw) {
            match *filler {
                Filler::RecordType(id) => raw.push(Kind::Text, self.pool.place(id)),
                Filler::Null if column.conversion.nullable && !column.required => {
                    raw.push(Kind::Null, TextRange::default());
                }
                Filler::Null => raw.push_other(Input::Converted(Ok(Value::Null))),
                Filler::Field { index, agreement } => {
                    let (own, cell) = (&layout.columns[index], self.cells[first_cell + index]);
                    let text = self.pool.get(cell);
                    match agreement {
                        Agreement::Always if is_null(own, text) => raw.push(Kind::Null, TextRange::default()),
                        Agreement::UnlessNull
                            if text.trim().is_empty() || own.conversion.is_null_word(text.trim()) =>
                        {
                            push_converted(raw, own, &fields[index])
                        }
                        Agreement::Never => push_converted(raw, own, &fields[index]),
                        // A column that trims must see the field as it was: trimming twice may take more.
                        _ if column.trim.is_some() => raw.push(Kind::Text, self.pool.place(&fields[index])),
                        _ => raw.push(Kind::Text, cell),
                    }
                }
            }
        }
    }
}

fn push_converted(raw: &mut RawColumn, column: &SourceColumn, text: &str) {
    let row = raw.ranges.len();
    if raw.days.note_text(row, column, trim(column, text)) {
        let (input, column) = (Input::Text(text.to_owned()), Some(Box::new(column.clone())));
        raw.days.deferred.push(Deferred { row, input, column });
        return raw.push_other(Input::Converted(Ok(Value::Null)));
    }
    raw.push_other(Input::Converted(convert_field(column, text)));
}

//! Converts what a reader found to the declared types, a column at a time.
//!
//! `plain` has the rules. `direct` recognises the usual spellings quickly, and whatever it does not
//! recognise goes to `plain`, one field at a time.

mod amounts;
mod day_order;
mod direct;
mod plain;
mod short;
mod template;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Column, Data, NO_ROW, TextRange, Texts};
use clinker_columns::cpu;
use clinker_plan::conversion::DateForms;
use clinker_plan::dialect::TextDialect;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Type, Value};

pub use self::day_order::in_order;
use self::direct::Parser;
pub use self::plain::{Converted, convert, convert_json, convert_text, trim};
use self::template::Template;
use crate::reader::{DayClues, Deferred, Input, Kind, RawColumn, Rejection};

/// What converting one column of a block showed, by row.
#[derive(Debug, Default)]
pub struct ConversionReport {
    /// The column holds a null in these rows.
    pub rejected: Vec<(usize, Box<Rejection>)>,
    pub days: DayClues,
}

pub fn convert_column(column: &SourceColumn, raw: RawColumn, buffer: &Buffer) -> (Column, ConversionReport) {
    if let Some(converted) = raw.converted {
        return (Arc::unwrap_or_clone(converted), ConversionReport::default());
    }
    let findings = ConversionReport { rejected: Vec::new(), days: raw.days.clone() };
    let mut typing = Typing { column, raw, buffer, findings };
    let converted = typing.directly().unwrap_or_else(|| typing.plainly());
    (converted, typing.findings)
}

/// A `column` that none of `len` records has. Where that fails none of them, it takes no memory for each.
pub fn absent_column(column: &SourceColumn, len: usize) -> RawColumn {
    match convert_column(column, RawColumn::absent(1), &Buffer::new(String::new())) {
        (one, report) if report.rejected.is_empty() => RawColumn {
            converted: Some(Arc::new(Column::constant(one.value(0), len))),
            ..RawColumn::default()
        },
        _ => RawColumn::absent(len),
    }
}

struct Typing<'a> {
    column: &'a SourceColumn,
    raw: RawColumn,
    buffer: &'a Buffer,
    findings: ConversionReport,
}

impl Typing<'_> {
    fn plainly(&mut self) -> Column {
        self.start_over();
        (0..self.raw.ranges.len()).map(|row| self.field(row)).collect()
    }

    /// `None` if the column has a rule that a direct parser would miss.
    fn directly(&mut self) -> Option<Column> {
        let (column, conversion) = (self.column, &self.column.conversion);
        // A record type's own column may have a narrower type than the source's.
        let is_foreign = |input: &Input| matches!(input, Input::Converted(Ok(value)) if !value.is_null() && value.ty() != conversion.ty);
        if column.multiple || column.allowed.is_some() || self.raw.others.iter().any(is_foreign) {
            return None;
        }
        let dialect = conversion.dialect.as_deref();
        if dialect.is_some_and(|dialect| !dialect.reads_usual_forms()) {
            return None;
        }
        if self.raw.nested.is_some() {
            return self.containers();
        }
        if conversion.ty == Type::String || (conversion.ty == Type::Any && self.raw.kinds.is_empty()) {
            return self.strings();
        }
        let has_digit = |word: &String| word.bytes().any(|byte| byte.is_ascii_digit());
        let plain_point = !conversion.separators.decimal_comma;
        let iso = matches!(&conversion.dates, DateForms::BuiltIn { first, .. } if first.is_empty());
        // Of the pipeline's `date_formats`, the first to match is taken.
        let template = || match &conversion.dates {
            DateForms::Only(pattern) => Template::new(pattern),
            DateForms::BuiltIn { first, .. } => Template::new(first.first()?),
        };
        let (precision, scale) = (conversion.precision, conversion.scale);
        Some(match conversion.ty {
            _ if conversion.null_values.iter().any(has_digit) => return None,
            Type::Int if let Some(&TextDialect { ty: Type::NarrowInt(bits), .. }) = dialect => {
                self.printable(direct::NarrowInt { bits }, Data::Int)
            }
            Type::Int => self.printable(direct::Int, Data::Int),
            Type::Decimal(_) if let Some(places) = conversion.implied_decimals => match (precision, scale) {
                (None, None) => self
                    .typed(direct::Implied { places }, |values| Data::Decimal(values.into_iter().collect())),
                _ => return None,
            },
            Type::Decimal(_) if plain_point => self.amounts(direct::Amount { precision, scale }),
            Type::Date if iso => self.printable(direct::Date, Data::Date),
            Type::Float if plain_point => self.typed(direct::Float, Data::Float),
            Type::DateTime if dialect.is_some() => self.typed(direct::LocalDateTime, Data::DateTime),
            Type::DateTime if iso => self.typed(direct::DateTime, Data::DateTime),
            Type::Date if dialect.is_none() => self.typed(&template()?, Data::Date),
            Type::DateTime => self.typed(&template().filter(Template::has_time)?, Data::DateTime),
            Type::Timestamp if iso => self.typed(direct::Utc, Data::Timestamp),
            Type::Bool if conversion.null_values.is_empty() => self.typed(direct::Bool, Data::Bool),
            _ => return None,
        })
    }

    /// Leaves strings where they lie. `None` if one is not in the buffer.
    fn strings(&mut self) -> Option<Column> {
        let (column, conversion) = (self.column, &self.column.conversion);
        let mut nulls = None;
        if self.raw.kinds.iter().any(|&kind| kind != Kind::Text) || !conversion.null_values.is_empty() {
            for row in 0..self.raw.ranges.len() {
                if self.kind(row) != Kind::Text
                    || conversion.null_values.iter().any(|word| word == self.text(row))
                {
                    match self.field(row) {
                        Value::Null => self.set_null(&mut nulls, row),
                        _ if self.kind(row) == Kind::Text => {}
                        _ if self.kind(row) == Kind::Number && column.trim.is_none() => {}
                        _ => return None,
                    }
                }
            }
        }
        let mut texts = self.take_texts(nulls.as_deref());
        if column.trim.is_some() {
            texts.ranges =
                (0..texts.ranges.len()).map(|row| within(&texts.buffer, texts.ranges[row], column)).collect();
        }
        Some(Column { data: Data::String(texts), nulls })
    }

    /// Leaves arrays and maps in the columns of their parts. `None` if another value is not null.
    fn containers(&mut self) -> Option<Column> {
        let rows = self.raw.ranges.len();
        let pick = |row| match self.kind(row) {
            Kind::Nested => Some(self.raw.ranges[row].start),
            _ => self.field(row).is_null().then_some(NO_ROW),
        };
        let rows: Vec<u32> = (0..rows).map(pick).collect::<Option<_>>()?;
        Some(self.raw.nested.as_ref()?.take_or_null(&rows))
    }

    fn printable<T: Native>(&mut self, parser: impl Parser<T>, wrap: fn(Vec<T>) -> Data) -> Column {
        self.printed(parser).unwrap_or_else(|| self.typed(parser, wrap))
    }

    /// Only validates a column that nothing computes on, as long as its text is what would be printed.
    fn printed<T: Native>(&mut self, parser: impl Parser<T>) -> Option<Column> {
        if self.column.computed || self.column.trim.is_some() {
            return None;
        }
        let (text, ranges) = (self.buffer.padded(), self.readable());
        let mut valid = vec![true; ranges.len()];
        cpu::with_best_simd(
            #[inline(always)]
            || {
                let done = parser.parse_first(text, &ranges, &mut []);
                for (valid, &range) in valid[done..].iter_mut().zip(&ranges[done..]) {
                    *valid = matches!(parser.parse(text, range), Some((_, true)));
                }
            },
        );
        let mut nulls = self.blanks(&mut valid);
        for row in invalid_rows(&valid) {
            if !self.field(row).is_null() {
                self.start_over();
                return None;
            }
            self.set_null(&mut nulls, row);
        }
        Some(Column {
            data: Data::Printed(self.column.conversion.ty, self.take_texts(nulls.as_deref())),
            nulls,
        })
    }

    fn typed<T: Native>(&mut self, parser: impl Parser<T>, wrap: fn(Vec<T>) -> Data) -> Column {
        let (text, ranges) = (self.buffer.padded(), self.readable());
        let (mut values, mut valid) = (vec![T::default(); ranges.len()], vec![true; ranges.len()]);
        cpu::with_best_simd(
            #[inline(always)]
            || {
                let done = parser.parse_first(text, &ranges, &mut values);
                for ((value, valid), &range) in
                    values[done..].iter_mut().zip(&mut valid[done..]).zip(&ranges[done..])
                {
                    match parser.parse(text, range) {
                        Some((parsed, _)) => *value = parsed,
                        None => *valid = false,
                    }
                }
            },
        );
        let mut nulls = self.blanks(&mut valid);
        for row in invalid_rows(&valid) {
            match T::of(self.field(row)) {
                Some(value) => values[row] = value,
                None => self.set_null(&mut nulls, row),
            }
        }
        Column { data: wrap(values), nulls }
    }

    /// The empty cells, if there are any and the plain rules make them null. They then count as `valid`.
    fn blanks(&self, valid: &mut [bool]) -> Option<Vec<bool>> {
        if all(valid)
            || !self.raw.kinds.is_empty()
            || !convert_text(self.column, "").is_ok_and(|value| value.is_null())
        {
            return None;
        }
        let blanks: Vec<bool> = self.raw.ranges.iter().map(|range| range.len == 0).collect();
        valid.iter_mut().zip(&blanks).for_each(|(valid, blank)| *valid |= blank);
        blanks.contains(&true).then_some(blanks)
    }

    /// The text of each field for a direct parser. It is empty, which no parser takes, where there is none.
    fn readable(&self) -> Cow<'_, [TextRange]> {
        let takes_numbers = self.column.conversion.ty.is_number();
        let is_readable = |kind: Kind| (kind == Kind::Text) | ((kind == Kind::Number) & takes_numbers);
        if self.column.trim.is_none()
            && self.raw.kinds.iter().fold(true, |all, &kind| all & is_readable(kind))
        {
            return Cow::Borrowed(&self.raw.ranges);
        }
        let adjust = |(row, &range)| match self.kind(row) {
            Kind::Text => within(self.buffer, range, self.column),
            kind if is_readable(kind) => range,
            _ => TextRange::default(),
        };
        self.raw.ranges.iter().enumerate().map(adjust).collect()
    }

    /// One field by the plain rules: null if it is rejected or deferred.
    fn field(&mut self, row: usize) -> Value {
        let (column, range) = (self.column, self.raw.ranges[row]);
        let converted = match self.kind(row) {
            Kind::Text => {
                let text = self.buffer.get(range);
                if self.findings.days.note_text(row, column, plain::trim(column, text)) {
                    return self.defer(row, Input::Text(text.to_owned()));
                }
                convert_text(column, text)
            }
            Kind::Number => plain::convert_number(column, self.buffer.get(range)),
            Kind::Null => convert(column, Some(&Input::Null)),
            Kind::Absent => convert(column, None),
            Kind::Nested => {
                let value = self.raw.nested.as_ref().map(|nested| nested.value(range.start as usize));
                convert(column, value.map(Input::Value).as_ref())
            }
            Kind::Other => {
                let input = &self.raw.others[range.start as usize];
                if self.findings.days.note_input(row, column, input) {
                    return self.defer(row, input.clone());
                }
                convert(column, Some(input))
            }
        };
        converted.unwrap_or_else(|rejection| {
            self.findings.rejected.push((row, rejection));
            Value::Null
        })
    }

    /// Forgets what an abandoned attempt at the column found.
    fn start_over(&mut self) {
        self.findings.rejected.clear();
        self.findings.days.deferred.truncate(self.raw.days.deferred.len());
    }

    fn defer(&mut self, row: usize, input: Input) -> Value {
        self.findings.days.deferred.push(Deferred { row, input, column: None });
        Value::Null
    }

    fn kind(&self, row: usize) -> Kind {
        self.raw.kinds.get(row).copied().unwrap_or(Kind::Text)
    }

    fn text(&self, row: usize) -> &str {
        plain::trim(self.column, self.buffer.get(self.raw.ranges[row]))
    }

    fn set_null(&self, nulls: &mut Option<Vec<bool>>, row: usize) {
        nulls.get_or_insert_with(|| vec![false; self.raw.ranges.len()])[row] = true;
    }

    /// The fields' own text, a null's being empty.
    fn take_texts(&mut self, nulls: Option<&[bool]>) -> Texts {
        let mut ranges = std::mem::take(&mut self.raw.ranges);
        for (range, &null) in ranges.iter_mut().zip(nulls.unwrap_or_default()) {
            *range = select_unpredictable(null, TextRange::default(), *range);
        }
        Texts { buffer: self.buffer.clone(), ranges }
    }
}

/// The rows that are not `valid`, which are usually none.
fn invalid_rows(valid: &[bool]) -> impl Iterator<Item = usize> {
    (0..if all(valid) { 0 } else { valid.len() }).filter(|&row| !valid[row])
}

/// Whether all `flags` are set. It has no early exit, so that it is vectorised.
fn all(flags: &[bool]) -> bool {
    flags.iter().fold(true, |all, flag| all & flag)
}

/// What is left of `range` when the column has trimmed it.
fn within(buffer: &Buffer, range: TextRange, column: &SourceColumn) -> TextRange {
    let text = buffer.get(range);
    let trimmed = plain::trim(column, text);
    let start = range.start as usize + (trimmed.as_ptr().addr() - text.as_ptr().addr());
    TextRange::new(start, start + trimmed.len())
}

/// The element of a typed column.
trait Native: Copy + Default {
    fn of(value: Value) -> Option<Self>;
}

macro_rules! native {
    ($($native:ty => $variant:ident),*) => {$(
        impl Native for $native {
            fn of(value: Value) -> Option<Self> {
                if let Value::$variant(value) = value { Some(value) } else { None }
            }
        }
    )*};
}

native!(bool => Bool, i64 => Int, f64 => Float, clinker_plan::Decimal => Decimal);
native!(chrono::NaiveDate => Date, chrono::NaiveDateTime => DateTime, clinker_plan::Timestamp => Timestamp);

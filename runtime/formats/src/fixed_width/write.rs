//! Writes fixed-width records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::format::{Item, StrftimeItems};
use chrono::{NaiveDateTime, NaiveTime};
use clinker_columns::batch::{Column, Data};
use clinker_plan::sink::{FixedField, FixedWidthFormat, Truncation};
use clinker_plan::source::{Justify, LineSeparator, Padding};
use clinker_plan::{Cell, Decimal, EpochUnit, Name, Timestamp, Type, Value};
use clinker_semantics::charset::Charset;
use clinker_semantics::convert::time::write_count;
use clinker_semantics::text::{self, excerpt};
use clinker_semantics::zone::Zone;
use foldhash::HashMap;

use crate::writer::{Encoded, Fault, NamedColumns, Problem, Writer, Written};

/// Encodes records as fixed-width lines.
pub struct FixedWidthWriter<'p> {
    /// The fields, in the order of their positions.
    fields: Vec<Field<'p>>,
    by_name: HashMap<&'p str, usize>,
    /// A record of nulls, with its separator.
    blank: Vec<u8>,
}

struct Field<'p> {
    layout: &'p FixedField,
    date_format: Option<Vec<Item<'p>>>,
    /// Whether a line end in a value would pass for the end of the record.
    in_a_line: bool,
    charset: Charset,
    truncated: AtomicU64,
}

impl<'p> FixedWidthWriter<'p> {
    pub fn new(format: &'p FixedWidthFormat, charset: Charset) -> Self {
        let mut blank = vec![b' '; format.fields.iter().map(|field| field.bytes.end).max().unwrap_or(0)];
        for field in &format.fields {
            blank[field.bytes.clone()].fill(field.padding.pad);
        }
        blank.extend_from_slice(format.separator.bytes());
        let fields = format.fields.iter().map(|layout| Field {
            layout,
            date_format: layout.format.as_deref().map(|pattern| StrftimeItems::new(pattern).collect()),
            in_a_line: format.separator != LineSeparator::None,
            charset,
            truncated: AtomicU64::new(0),
        });
        let by_name = format.fields.iter().enumerate().map(|(index, field)| (&*field.name, index));
        Self { fields: fields.collect(), by_name: by_name.collect(), blank }
    }
}

impl Writer for FixedWidthWriter<'_> {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        let (mut bytes, stride) = (self.blank.repeat(table.len), self.blank.len());
        let fill = |(name, column): &(Name, Arc<Column>)| {
            let filled = match self.by_name.get(&**name) {
                Some(&field) => self.fields[field].fill(column, &mut bytes, stride),
                None => Err((0, schema_drift())),
            };
            filled.err().map(|(row, problem)| Fault { row, column: name.clone(), problem })
        };
        let faults: Vec<Fault> = table.columns.iter().filter_map(fill).collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Encoded { bytes, ends: (1..=table.len).map(|rows| rows * stride).collect() })
    }

    fn least_record_bytes(&self) -> usize {
        self.blank.len()
    }

    fn tallies(&self) -> Vec<&AtomicU64> {
        self.fields.iter().map(|field| &field.truncated).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let warning = |field: &Field<'_>| {
            let (count, layout) = (field.truncated.load(Ordering::Relaxed), field.layout);
            (count > 0 && layout.truncation == Truncation::Warn).then(|| {
                format!(
                    "{count} value(s) of column `{}` were truncated to its width of {} bytes; \
                     widen it, or set `truncation` to `error` or `silent`",
                    layout.name,
                    layout.bytes.len()
                )
            })
        };
        self.fields.iter().filter_map(warning).collect()
    }
}

impl Field<'_> {
    /// Writes `column` into this field of each of the blank `records`, or gives the first row that fails.
    fn fill(&self, column: &Column, records: &mut [u8], stride: usize) -> Result<(), (usize, Box<Problem>)> {
        let (mut scratch, mut encoded, mut truncated) = (Vec::new(), Vec::new(), 0);
        for (row, record) in records.chunks_exact_mut(stride).enumerate() {
            let mut fill_record = || {
                let (text, is_number) = self.text(column, row, &mut scratch)?;
                let (kept, is_cut) = self.fit(text, &mut encoded)?;
                truncated += u64::from(is_cut);
                place(&mut record[self.layout.bytes.clone()], kept, self.layout.padding, is_number);
                Ok(())
            };
            fill_record().map_err(|problem| (row, problem))?;
        }
        self.truncated.fetch_add(truncated, Ordering::Relaxed);
        Ok(())
    }

    /// The text of a value, and whether that is a number.
    fn text<'a>(
        &self,
        column: &'a Column,
        row: usize,
        scratch: &'a mut Vec<u8>,
    ) -> Result<(&'a [u8], bool), Box<Problem>> {
        if let Some(places) = self.layout.implied_decimals {
            scratch.clear();
            implied(scratch, column.cell(row), places)?;
            return Ok((scratch, true));
        }
        if let Data::Printed(Type::Int | Type::Decimal(_), texts) = &column.data {
            return Ok((texts.bytes(row), true));
        }
        scratch.clear();
        let cell = column.cell(row);
        match (cell, &self.date_format) {
            (Cell::String(text), _) => return Ok((text.as_bytes(), false)),
            (Cell::Date(date), Some(items)) => self.format(scratch, date.and_time(NaiveTime::MIN), items)?,
            (Cell::DateTime(moment), Some(items)) => self.format(scratch, moment, items)?,
            (Cell::Time(time), Some(items)) => {
                self.format(scratch, NaiveDateTime::default().date().and_time(time), items)?
            }
            (Cell::Timestamp(instant), Some(items)) => return self.timestamp(scratch, instant, items),
            (Cell::Date(date), None) => text::compact_date(scratch, date),
            (Cell::DateTime(moment), None) => text::compact_date_time(scratch, moment),
            _ if text::scalar(scratch, cell, b' ') => {}
            _ => {
                let cause = "it holds an array or a map, which does not fit a fixed-width field";
                return Err(Problem::new(cause, "turn it into text with CXL, or `exclude` it"));
            }
        }
        Ok((scratch, matches!(cell, Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_) | Cell::Numeral(_))))
    }

    /// The text of a timestamp in the field's `format` and `zone`, and whether that is a number.
    fn timestamp<'a>(
        &self,
        out: &'a mut Vec<u8>,
        instant: Timestamp,
        items: &[Item<'_>],
    ) -> Result<(&'a [u8], bool), Box<Problem>> {
        let (mut text, pattern) = (String::new(), self.layout.format.as_deref().unwrap_or_default());
        let unit = EpochUnit::of_format(pattern);
        match (unit, self.layout.zone.as_deref().and_then(Zone::named)) {
            (Some(unit), _) => write_count(instant, unit, &mut text),
            (None, zone) => zone.unwrap_or(Zone::Utc).print(instant, items, &mut text).map_err(|_| {
                Problem::new(
                    format!("the `format` `{pattern}` cannot print {instant}"),
                    "correct the pattern",
                )
            })?,
        }
        out.extend_from_slice(text.as_bytes());
        Ok((out, unit.is_some()))
    }

    fn format(&self, out: &mut Vec<u8>, moment: NaiveDateTime, items: &[Item<'_>]) -> Written {
        let mut text = String::new();
        moment.and_utc().format_with_items(items.iter()).write_to(&mut text).map_err(|_| {
            let pattern = self.layout.format.as_deref().unwrap_or_default();
            Problem::new(format!("the `format` `{pattern}` cannot print {moment}"), "correct the pattern")
        })?;
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    /// The encoded part of `text` that the field may keep, and whether any is cut off. `encoded` is scratch space.
    fn fit<'a>(&self, text: &'a [u8], encoded: &'a mut Vec<u8>) -> Result<(&'a [u8], bool), Box<Problem>> {
        let width = self.layout.bytes.len();
        let shown = || excerpt(&String::from_utf8_lossy(text));
        if self.in_a_line && text.iter().any(|byte| matches!(byte, b'\r' | b'\n')) {
            let cause = format!("`{}` holds a line end, which would cut the record in two", shown());
            return Err(Problem::new(cause, "replace it with CXL, or set `line_separator: none`"));
        }
        let is_as_is = self.charset.keeps(text);
        let (len, whole_characters) = if is_as_is { (text.len(), 0) } else { self.encode(text, encoded)? };
        if len <= width {
            return Ok((if is_as_is { text } else { encoded }, false));
        }
        if self.layout.truncation == Truncation::Error {
            let cause = format!("`{}` takes {len} bytes, and the field's width is {width}", shown());
            return Err(Problem::new(
                cause,
                "widen the field, or set its `truncation` to `warn` or `silent`",
            ));
        }
        if !is_as_is {
            return Ok((&encoded[..whole_characters], true));
        }
        let starts_character = |&at: &usize| text[at] & 0xC0 != 0x80;
        Ok((&text[..(0..=width).rev().find(starts_character).unwrap_or(0)], true))
    }

    /// Encodes `text` into `out`. Returns its length, and that of the whole characters that fit the field.
    fn encode(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(usize, usize), Box<Problem>> {
        out.clear();
        let mut fitting = 0;
        for character in String::from_utf8_lossy(text).chars() {
            let encoded = self.charset.encode(character.encode_utf8(&mut [0; 4]), out);
            encoded.map_err(|character| Problem::unencodable(character, self.charset))?;
            if out.len() <= self.layout.bytes.len() {
                fitting = out.len();
            }
        }
        Ok((out.len(), fitting))
    }
}

/// Appends the digits of a number with `places` places, and no point. Rounding is left to `scale`.
fn implied(out: &mut Vec<u8>, cell: Cell<'_>, places: u32) -> Written {
    let number = match cell {
        Cell::Null | Cell::String("") => return Ok(()),
        Cell::Decimal(number) => Some(number),
        Cell::Int(int) => Some(int.into()),
        other => Value::from(other).to_string().trim().parse::<Decimal>().ok(),
    };
    let Some(number) = number else {
        let cause = format!(
            "`{}` is no decimal, and the field has `implied_decimals`",
            excerpt(&Value::from(cell).to_string())
        );
        return Err(Problem::new(cause, "convert it with CXL"));
    };
    let Some(scaled) = number.with_scale(places).filter(|&scaled| scaled == number) else {
        let help = format!("to round a decimal, give the column `scale: {places}` too; round a float in CXL");
        return Err(Problem::new(
            format!("{number} cannot be written with {places} `implied_decimals`"),
            help,
        ));
    };
    out.extend_from_slice(itoa::Buffer::new().format(scaled.mantissa()).as_bytes());
    Ok(())
}

/// Puts `text` into `field`, which is all padding.
fn place(field: &mut [u8], text: &[u8], padding: Padding, is_number: bool) {
    let start = if padding.justify == Justify::Right { field.len() - text.len() } else { 0 };
    field[start..start + text.len()].copy_from_slice(text);
    if is_number && padding.pad == b'0' && text.starts_with(b"-") {
        field.swap(0, start);
    }
}

fn schema_drift() -> Box<Problem> {
    Problem::new(
        "the record carries it, but the fixed-width layout has no such field (SchemaDrift)",
        "add it to the sink's `schema`, or leave it out with `exclude`, or with `mapping` and `include_unmapped: false`",
    )
}

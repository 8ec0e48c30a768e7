//! Writes JSON: an array of records, compact or indented, or one record to a line.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_plan::sink::{JsonFormat, Nulls};
use clinker_plan::{Cell, Map, Name, Type, Value};
use clinker_semantics::nesting::{MAX_DEPTH, Members, NestingRules};
use clinker_semantics::text;

use crate::writer::cells::{CellEncoder, EncodedCells, nulls_are_empty};
use crate::writer::simd_copy::{Padded, SpecialBytes, interleave_columns};
use crate::writer::{Encoded, Fault, Frame, NamedColumns, Problem, Writer, Written, written_key};

const SPECIALS: SpecialBytes<2, true> = SpecialBytes(*b"\"\\");
const ARRAY_SEPARATOR: &[u8] = b",\n";

/// Appends `value` as compact JSON, refusing nothing: keys are written as they are, and a float that is not
/// finite as a string.
pub fn compact(out: &mut Vec<u8>, value: &Value) {
    let lenient = Values { strict: false, ..Values::COMPACT };
    lenient.write(out, value.into(), 0).expect("only strict writing fails");
}

/// The line that an NDJSON sink writes for a record of these fields.
pub fn ndjson_line(fields: &[(Name, Value)], nulls: Nulls) -> Result<Vec<u8>, Fault> {
    let columns =
        fields.iter().map(|(name, value)| (name.clone(), Arc::new(Column::constant(value.clone(), 1))));
    let encoded = JsonWriter { format: JsonFormat::Ndjson, nulls }
        .encode(&NamedColumns { columns: columns.collect(), len: 1 });
    encoded.map(|encoded| encoded.bytes).map_err(|mut faults| faults.swap_remove(0))
}

/// Encodes records as JSON.
pub struct JsonWriter {
    pub format: JsonFormat,
    pub nulls: Nulls,
}

impl Writer for JsonWriter {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        let mut faults = Vec::new();
        let record = self.object(&table.nest(NestingRules::Json)?, table, 1, &mut faults);
        if !faults.is_empty() {
            return Err(faults);
        }
        let (before, after): (&[u8], &[u8]) = match self.format {
            JsonFormat::Array { .. } => (ARRAY_SEPARATOR, b""),
            JsonFormat::Ndjson => (b"", b"\n"),
        };
        if self.nulls == Nulls::Omit && table.columns.iter().any(|(_, column)| has_nulls(column)) {
            let mut encoded = Encoded::default();
            for row in 0..table.len {
                encoded.bytes.extend_from_slice(before);
                record.write_present(&mut encoded.bytes, row);
                encoded.push(after);
            }
            return Ok(encoded);
        }
        let (mut literal, mut parts) = (before.to_vec(), Vec::new());
        record.flatten(&mut literal, &mut parts);
        literal.extend_from_slice(after);
        let columns: Vec<_> = parts.iter().map(|(before, cells)| cells.after(before)).collect();
        Ok(interleave_columns(&columns, &literal, table.len))
    }

    fn frame(&self) -> Frame {
        match self.format {
            JsonFormat::Ndjson => Frame::default(),
            // The first record keeps the line end of its separator.
            JsonFormat::Array { .. } => Frame {
                open: b"[".into(),
                lead: Vec::new(),
                separator_len: 1,
                close: b"\n]\n".into(),
                close_empty: b"]\n".into(),
            },
        }
    }
}

impl JsonWriter {
    /// `indent` is the level of the object's members.
    fn object<'t>(
        &self,
        members: &Members,
        table: &'t NamedColumns,
        indent: usize,
        faults: &mut Vec<Fault>,
    ) -> Object<'t> {
        let values =
            Values { pretty: self.format == JsonFormat::Array { pretty: true }, strict: true, indent };
        let entries = members.iter().map(|(name, member)| {
            let mut key = Vec::new();
            values.new_line(&mut key, indent);
            values.key(&mut key, name);
            let entry = match member.column.map(|column| &table.columns[column]) {
                Some((name, column)) => {
                    JsonCellEncoder { values, nulls: self.nulls }.column(name, column, faults)
                }
                None => Entry::Object(self.object(&member.members, table, indent + 1, faults)),
            };
            (key, entry)
        });
        let mut close = Vec::new();
        values.new_line(&mut close, indent - 1);
        Object { entries: entries.collect(), close }
    }
}

fn has_nulls(column: &Column) -> bool {
    (0..column.len()).any(|row| column.is_null(row))
}

/// One object of every record.
struct Object<'t> {
    /// Each after the text that leads up to its value.
    entries: Vec<(Vec<u8>, Entry<'t>)>,
    /// What stands before the closing brace, unless the object is empty.
    close: Vec<u8>,
}

enum Entry<'t> {
    /// Each value stands between two of `quote`. An omitted null has no text.
    Column {
        cells: EncodedCells<'t>,
        quote: &'static [u8],
    },
    Object(Object<'t>),
}

impl<'t> Object<'t> {
    /// Lists the columns, each after the literal text before it, and leaves the rest in `literal`.
    fn flatten<'o>(&'o self, literal: &mut Vec<u8>, parts: &mut Vec<(Vec<u8>, &'o EncodedCells<'t>)>) {
        literal.push(b'{');
        for (index, (key, entry)) in self.entries.iter().enumerate() {
            literal.extend_from_slice(&b","[..index.min(1)]);
            literal.extend_from_slice(key);
            match entry {
                Entry::Column { cells, quote } => {
                    literal.extend_from_slice(quote);
                    parts.push((std::mem::replace(literal, quote.to_vec()), cells));
                }
                Entry::Object(object) => object.flatten(literal, parts),
            }
        }
        self.end(literal, !self.entries.is_empty());
    }

    /// Appends the object of one record without its omitted entries. Returns whether any was left.
    fn write_present(&self, out: &mut Vec<u8>, row: usize) -> bool {
        out.push(b'{');
        let first = out.len();
        for (key, entry) in &self.entries {
            let start = out.len();
            if start > first {
                out.push(b',');
            }
            out.extend_from_slice(key);
            let present = match entry {
                Entry::Column { cells, quote } => {
                    out.extend(quote.first());
                    cells.get(row).append_to(out);
                    out.extend(quote.first());
                    !quote.is_empty() || !cells.get(row).is_empty()
                }
                Entry::Object(object) => object.write_present(out, row),
            };
            if !present {
                out.truncate(start);
            }
        }
        let filled = out.len() > first;
        self.end(out, filled);
        filled
    }

    fn end(&self, out: &mut Vec<u8>, filled: bool) {
        if filled {
            out.extend_from_slice(&self.close);
        }
        out.push(b'}');
    }
}

struct JsonCellEncoder {
    values: Values,
    nulls: Nulls,
}

impl JsonCellEncoder {
    fn column<'c>(&self, name: &Name, column: &'c Column, faults: &mut Vec<Fault>) -> Entry<'c> {
        let no_nulls = || column.nulls.as_ref().is_none_or(|nulls| !nulls.contains(&true));
        let all_strings =
            |texts| no_nulls() || (self.nulls == Nulls::Empty && nulls_are_empty(column, texts));
        let (cells, quote): (_, &[u8]) = match &column.data {
            Data::Printed(Type::Int, texts) if no_nulls() => (EncodedCells::borrowed(texts), b""),
            Data::Printed(Type::Decimal(_) | Type::Date, texts) if all_strings(texts) => {
                (EncodedCells::borrowed(texts), b"\"")
            }
            Data::String(texts)
                if all_strings(texts)
                    && let Some(cells) = EncodedCells::amended(texts, &SPECIALS.rows_in(texts), escaped) =>
            {
                (cells, b"\"")
            }
            _ => (EncodedCells::encode(name, column, self, faults), b""),
        };
        Entry::Column { cells, quote }
    }
}

impl CellEncoder for JsonCellEncoder {
    #[inline(always)]
    fn cell(&self, out: &mut Vec<u8>, cell: Cell<'_>) -> Written {
        match (cell, self.nulls) {
            (Cell::Null, Nulls::Empty) => out.extend_from_slice(b"\"\""),
            (Cell::Null, Nulls::Omit) => {}
            _ => return self.values.write(out, cell, 0),
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&self, out: &mut Vec<u8>, text: Padded<'_>) {
        string(out, text);
    }

    #[inline(always)]
    fn printed(&self, out: &mut Vec<u8>, ty: Type, text: Padded<'_>) {
        if ty == Type::Int { text.append_to(out) } else { string(out, text) }
    }
}

/// Writes single values.
#[derive(Clone, Copy)]
pub struct Values {
    pretty: bool,
    /// The level of the line on which the value starts.
    indent: usize,
    /// Whether what JSON cannot hold is refused, and map keys are unescaped.
    strict: bool,
}

impl Values {
    pub const COMPACT: Self = Self { pretty: false, indent: 0, strict: true };

    /// `depth` counts the arrays and maps around `cell`.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, cell: Cell<'_>, depth: usize) -> Written {
        match cell {
            Cell::Null => out.extend_from_slice(b"null"),
            Cell::String(text) => string(out, text.as_bytes().into()),
            Cell::Float(value) if value.is_finite() => text::json_float(out, value),
            Cell::Float(value) if self.strict => return Err(not_finite(value)),
            Cell::Array(items) => self.array(out, items, depth + 1)?,
            Cell::Map(map) => self.map(out, map, depth + 1)?,
            Cell::Bool(_) | Cell::Int(_) | Cell::Numeral(_) => _ = text::scalar(out, cell, b' '),
            Cell::Float(_)
            | Cell::Decimal(_)
            | Cell::Date(_)
            | Cell::DateTime(_)
            | Cell::Timestamp(_)
            | Cell::Time(_)
            | Cell::Bytes(_) => {
                out.push(b'"');
                text::scalar(out, cell, b' ');
                out.push(b'"');
            }
        }
        Ok(())
    }

    fn array(&self, out: &mut Vec<u8>, items: &[Value], depth: usize) -> Written {
        self.container(out, *b"[]", items, depth, |out, item| self.write(out, item.into(), depth))
    }

    fn map(&self, out: &mut Vec<u8>, map: &Map, depth: usize) -> Written {
        self.container(out, *b"{}", map, depth, |out, (key, value)| {
            self.key(out, if self.strict { written_key(key, map)? } else { key });
            self.write(out, value.into(), depth)
        })
    }

    fn container<T>(
        &self,
        out: &mut Vec<u8>,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        depth: usize,
        write: impl Fn(&mut Vec<u8>, T) -> Written,
    ) -> Written {
        if self.strict && depth > MAX_DEPTH {
            return Err(Problem::too_deep());
        }
        out.push(open);
        let first = out.len();
        for item in items {
            out.extend((out.len() > first).then_some(b','));
            self.new_line(out, self.indent + depth);
            write(out, item)?;
        }
        if out.len() > first {
            self.new_line(out, self.indent + depth - 1);
        }
        out.push(close);
        Ok(())
    }

    fn key(&self, out: &mut Vec<u8>, key: &str) {
        string(out, key.as_bytes().into());
        out.push(b':');
        out.extend(self.pretty.then_some(b' '));
    }

    fn new_line(&self, out: &mut Vec<u8>, level: usize) {
        if self.pretty {
            out.push(b'\n');
            out.resize(out.len() + 2 * level, b' ');
        }
    }
}

#[cold]
fn not_finite(value: f64) -> Box<Problem> {
    let cause = format!("it holds the non-finite float {value}, for which JSON has no number");
    Problem::new(cause, "replace such values with CXL, or write the column as text with `to_string()`")
}

#[inline(always)]
fn string(out: &mut Vec<u8>, text: Padded<'_>) {
    out.push(b'"');
    escaped(out, text);
    out.push(b'"');
}

#[inline(always)]
fn escaped(out: &mut Vec<u8>, mut text: Padded<'_>) {
    while let Some(at) = SPECIALS.find(text) {
        let (before, special, after) = text.around(at);
        before.append_to(out);
        escape(out, special);
        text = after;
    }
    text.append_to(out);
}

#[inline]
fn escape(out: &mut Vec<u8>, special: u8) {
    let letter = match special {
        b'"' | b'\\' => special,
        0x08 => b'b',
        0x0C => b'f',
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        _ => {
            let low = b"0123456789abcdef"[usize::from(special & 0xF)];
            return out.extend_from_slice(&[b'\\', b'u', b'0', b'0', b'0' + (special >> 4), low]);
        }
    };
    out.extend_from_slice(&[b'\\', letter]);
}

/// Appends the unquoted text of `value`, with an array or map as compact JSON. Nothing is refused.
pub fn value_text(out: &mut Vec<u8>, value: &Value) {
    if !text::scalar(out, value.into(), b'T') {
        compact(out, value);
    }
}

/// A value as a dead-letter file shows it: as a CSV sink would, but with arrays and maps as JSON.
pub fn cell_text(value: &Value) -> String {
    let mut text = Vec::new();
    value_text(&mut text, value);
    String::from_utf8(text).expect("a value's text is UTF-8")
}

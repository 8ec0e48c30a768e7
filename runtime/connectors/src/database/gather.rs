//! Fetched fields as a block of text, which the runtime then types as it does the cells of a CSV file.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::DateTime;
use clinker_columns::batch::{Buffer, Carried, TextRange};
use clinker_formats::document::Found;
use clinker_formats::reader::{AsRead, Input, Kind, RawColumn, Reading, Records, Rejection};
use clinker_plan::conversion::{Conversion, Separators};
use clinker_plan::errors::Category;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Cell, Digits, Timestamp, Type, Value};
use clinker_semantics::convert::{Convert, json};
use clinker_semantics::dialect::decimals;
use clinker_semantics::text;

use super::iso::{self, Moment};
use super::postgres_array;
use super::session::{Field, Form, ResultColumn};
use super::storage::places;

/// Collects fetched rows into a block.
pub struct BlockBuilder<'a> {
    columns: &'a [SourceColumn],
    /// Whether the database gave their types, and not the user.
    are_learned: bool,
    /// Each fetched column, and the declared columns that read it.
    readers: Vec<(&'a ResultColumn, Vec<usize>)>,
    block: FetchedBlock,
    digits: Vec<u8>,
    instant: Vec<u8>,
}

/// Fetched rows, as raw columns that are yet to be converted.
pub struct FetchedBlock {
    text: String,
    columns: Vec<RawColumn>,
    /// The text of each field that is not null, whatever became of it, row after row.
    as_read: Vec<Option<TextRange>>,
    rows_before: u64,
    len: usize,
}

impl<'a> BlockBuilder<'a> {
    /// `places` has the index into `fetched` of each of `columns`.
    pub fn new(
        columns: &'a [SourceColumn],
        are_learned: bool,
        fetched: &'a [ResultColumn],
        places: &[usize],
    ) -> Self {
        let mut readers: Vec<_> = fetched.iter().map(|column| (column, Vec::new())).collect();
        places.iter().enumerate().for_each(|(column, &place)| readers[place].1.push(column));
        let block = FetchedBlock::new(columns.len(), 0);
        Self { columns, are_learned, readers, block, digits: Vec::new(), instant: Vec::new() }
    }

    pub fn push(&mut self, place: usize, field: Field<'_>) {
        let ((stored, readers), block) = (&self.readers[place], &mut self.block);
        if readers.is_empty() {
            return;
        }
        let field = match (stored.form, field) {
            (Form::Single, Field::Text(digits)) => shortest_single(digits).map_or(field, Field::Float),
            (Form::LocalInstant, Field::Text(seconds)) => Field::Text(utc_text(seconds, &mut self.instant)),
            _ => field,
        };
        let (start, is_text) = (block.text.len(), append(&mut block.text, field, &mut self.digits));
        let (range, text) = (TextRange::new(start, block.text.len()), &block.text[start..]);
        let row_start = block.len * self.columns.len();
        block.as_read.resize(row_start + self.columns.len(), None);
        for &index in readers {
            let raw = &mut block.columns[index];
            if let Field::Null = field {
                raw.push(Kind::Null, range);
                continue;
            }
            block.as_read[row_start + index] = Some(range);
            let input = match is_text {
                true => unlike_a_cell(&self.columns[index], self.are_learned, stored, field, text),
                false => Some(rejected(text, "it is not valid UTF-8".to_owned())),
            };
            match input {
                Some(input) => raw.push_other(input),
                None => raw.push(Kind::Text, range),
            }
        }
    }

    /// Returns roughly how many bytes the block holds.
    pub fn end_row(&mut self) -> usize {
        self.block.len += 1;
        self.block.text.len() + self.block.len * self.columns.len()
    }

    pub fn take(&mut self) -> FetchedBlock {
        let next = FetchedBlock::new(self.columns.len(), self.block.rows_before + self.block.len as u64);
        std::mem::replace(&mut self.block, next)
    }
}

/// The double with the shortest digits of the single that `digits` spell in full.
fn shortest_single(digits: &[u8]) -> Option<f64> {
    let single = str::from_utf8(digits).ok()?.parse::<f64>().ok()? as f32;
    zmij::Buffer::new().format(single).parse().ok()
}

/// The date and time that is `seconds` after 1970 began. For MySQL, zero stands for its zero date.
pub fn utc_text<'a>(seconds: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    let (whole, fraction) =
        seconds.split_at(seconds.iter().position(|&byte| byte == b'.').unwrap_or(seconds.len()));
    let whole = str::from_utf8(whole).ok().and_then(|whole| whole.parse().ok()).filter(|&whole| whole != 0);
    out.clear();
    match whole.and_then(|whole| DateTime::from_timestamp(whole, 0)) {
        Some(instant) => iso::push(out, instant.naive_utc()),
        None => out.extend(b"0000-00-00 00:00:00"),
    }
    out.extend(fraction);
    out
}

/// Returns false for text that is not UTF-8.
fn append(out: &mut String, field: Field<'_>, digits: &mut Vec<u8>) -> bool {
    fn spelt<'d>(number: Cell<'_>, digits: &'d mut Vec<u8>) -> &'d [u8] {
        digits.clear();
        text::scalar(digits, number, b' ');
        digits
    }
    let bytes = match field {
        Field::Null => &[],
        Field::Text(bytes) => bytes,
        Field::Int(value) => spelt(Cell::Int(value), digits),
        Field::Float(value) => spelt(Cell::Float(value), digits),
        Field::Binary(bytes) => {
            BASE64_STANDARD.encode_string(bytes, out);
            &[]
        }
    };
    let text = String::from_utf8_lossy(bytes);
    out.push_str(&text);
    matches!(text, std::borrow::Cow::Borrowed(_))
}

/// What a column reads, where that is more than the field's text.
fn unlike_a_cell(
    column: &SourceColumn,
    is_learned: bool,
    stored: &ResultColumn,
    field: Field<'_>,
    text: &str,
) -> Option<Input> {
    let (form, stored) = (stored.form, stored.ty.ty);
    let Conversion { ty, precision, scale, .. } = column.conversion;
    let nested = |value| match value {
        Value::Array(items) if column.multiple => {
            Input::Many(items.iter().cloned().map(Input::Value).collect())
        }
        value => Input::Value(value),
    };
    match (ty, field) {
        _ if let Form::Array(element) = form
            && (column.multiple || matches!(ty, Type::Array(_) | Type::Any)) =>
        {
            let cause = "our arrays start at the first position; convert it in the `query`";
            let element = if ty.innermost() == element { element } else { undeclared(element) };
            Some(
                postgres_array::parse(text, element).map_or_else(|| rejected(text, cause.to_owned()), nested),
            )
        }
        _ if column.conversion.has_elements()
            && !column.multiple
            && let Some(elements) = Input::json_array(text) =>
        {
            Some(elements)
        }
        _ if column.multiple || matches!(ty, Type::Array(_) | Type::Map(..)) => match json::parse(text) {
            Ok(value @ (Value::Array(_) | Value::Map(_))) => Some(nested(value)),
            Ok(Value::Null) => Some(Input::Null),
            _ => None,
        },
        (Type::Any | Type::Bytes, Field::Binary(bytes)) => Some(Input::Value(bytes.into())),
        // SQLite lets any column hold anything. Only where the user declares it is text Base64.
        (Type::Bytes | Type::String, _)
            if is_learned && (ty == Type::Bytes) != matches!(field, Field::Binary(_)) =>
        {
            let cause =
                "the column mixes bytes with other values; convert it in the `query`, with `CAST` or `hex`";
            Some(rejected(text, cause.to_owned()))
        }
        (Type::Timestamp, _)
            if matches!(form, Form::Instant | Form::LocalInstant)
                && let Some(instant) =
                    Moment::parse(text).and_then(|moment| Timestamp::from_utc(moment.utc())) =>
        {
            Some(Input::Value(instant.into()))
        }
        (Type::Any, Field::Int(value @ (0 | 1))) if stored == Type::Bool => {
            Some(Input::Value((value != 0).into()))
        }
        (Type::Any, Field::Int(value)) => Some(Input::Value(value.into())),
        (Type::Any | Type::Float, Field::Float(value)) if ty == Type::Any || !value.is_finite() => {
            Some(Input::Value(value.into()))
        }
        (Type::Any, _) if stored == Type::DECIMAL => {
            decimals::read(text, Digits::ANY).ok().map(|value| Input::Value(value.into()))
        }
        (Type::Any, _) if stored == Type::Bytes => None,
        (Type::Any, _) => Conversion::to(undeclared(stored)).text(text).ok().map(Input::Value),
        (Type::Date | Type::DateTime | Type::Timestamp | Type::Decimal(_) | Type::Int, _)
            if is_special(text) && !column.conversion.is_null_word(text) =>
        {
            Some(rejected(
                text,
                format!("no {ty} stands for it; convert it in the `query`, as with `CASE` or `NULLIF`"),
            ))
        }
        (Type::Bool, _)
            if stored == Type::Bool && !matches!(text, "0" | "1") && text.parse::<i64>().is_ok() =>
        {
            let name = &column.input;
            let schema = match is_learned {
                true => format!("give the source a `schema`, as in `schema {{ fields {{ {name} = int }} }}`"),
                false => format!("put `{{ name: {name}, type: int }}` in the `schema`"),
            };
            Some(rejected(text, format!("a bool is 0 or 1; to read the number, {schema}")))
        }
        // SQLite does not enforce a declared scale.
        (Type::Decimal(_), _) if is_learned && scale.is_some_and(|scale| places(text) > scale as i32) => {
            let advice = "round it in the `query`, or give the source a `schema` with a larger scale";
            Some(rejected(text, format!("it has more places than its column declares; {advice}")))
        }
        (Type::Decimal(_), _) if text.len() + scale.unwrap_or(0) as usize > 28 && is_plain_number(text) => {
            let digits = scale.and_then(|scale| Digits::new(precision.unwrap_or(38), scale).ok());
            Some(match decimals::read(text, digits.unwrap_or(Digits::ANY)) {
                Ok(value) if digits.is_some() => Input::Converted(Ok(value.into())),
                Ok(value) => Input::Value(value.into()),
                Err(cause) => {
                    rejected(text, format!("{cause}; declare the column `string` to carry every digit"))
                }
            })
        }
        // The database's own numbers have a point, whatever the column says of its texts.
        _ if ty.is_number()
            && stored.is_number()
            && column.conversion.separators != Separators::PLAIN
            && is_plain_number(text) =>
        {
            Some(Input::Number(text.to_owned()))
        }
        _ => None,
    }
}

/// What a value of the `stored` type is read as, where the source declares no type for it.
fn undeclared(stored: Type) -> Type {
    match stored {
        Type::Timestamp => Type::DateTime,
        Type::Time => Type::String,
        other => other,
    }
}

fn is_plain_number(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'))
        && text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether it is a database's infinity or NaN, or a MySQL date with zero for its month or day.
fn is_special(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [_, _, _, _, b'-', b'0', b'0', b'-', ..] | [_, _, _, _, b'-', _, _, b'-', b'0', b'0', ..]
    ) || matches!(text.strip_prefix('-').unwrap_or(text), "infinity" | "Infinity" | "inf" | "NaN")
}

fn rejected(text: &str, cause: String) -> Input {
    rejection(text, cause, false)
}

fn rejection(text: &str, cause: String, stops: bool) -> Input {
    let rejection =
        Rejection { category: Category::TypeCoercionFailure, value: Some(text.to_owned()), cause, stops };
    Input::Converted(Err(rejection.into()))
}

impl FetchedBlock {
    fn new(columns: usize, rows_before: u64) -> Self {
        let columns = (0..columns).map(|_| RawColumn::default()).collect();
        Self { text: String::new(), columns, as_read: Vec::new(), rows_before, len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn records(self, reading: Reading<'_>) -> Records<'_> {
        let (buffer, declared) = (Buffer::new(self.text), &reading.source.columns);
        let text = buffer.clone();
        let as_read = move |row: usize| {
            let fields = declared.iter().zip(&self.as_read[row * declared.len()..]);
            let fields = fields
                .map(|(column, range)| (column.input.clone(), range.map(|range| text.get(range)).into()));
            AsRead { line: self.rows_before + row as u64 + 1, fields: fields.collect() }
        };
        Records {
            len: self.len,
            buffer,
            columns: self.columns,
            carried: Carried::default(),
            malformed: Vec::new(),
            skipped: 0,
            found: Found::default(),
            as_read: Box::new(as_read),
            stop: None,
            rest: None,
        }
    }
}

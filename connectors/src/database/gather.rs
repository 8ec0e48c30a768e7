//! Fetched fields as a block of text, which the runtime then types as it does the cells of a CSV file.

use base64::prelude::{BASE64_STANDARD, Engine};
use clinker_plan::convert::json;
use clinker_plan::database::ColumnType;
use clinker_plan::dialect::decimals;
use clinker_plan::source::{Conversion, SourceColumn};
use clinker_plan::{Digits, Name, Type, Value};
use clinker_runtime::batch::{Buffer, Carried, Cell, TextRange};
use clinker_runtime::dead_letters::Category;
use clinker_runtime::documents::Found;
use clinker_runtime::formats::reader::{AsRead, Input, Kind, RawColumn, Reading, Records, Rejection};
use clinker_runtime::formats::text;

use super::session::Field;

pub struct Gatherer<'a> {
    columns: &'a [SourceColumn],
    /// For each fetched column, its type in the database and the declared columns that read it.
    readers: Vec<(Type, Vec<usize>)>,
    block: Gathered,
    digits: Vec<u8>,
}

pub struct Gathered {
    text: String,
    columns: Vec<RawColumn>,
    /// The text of each field that is not null, whatever became of it, row after row.
    as_read: Vec<Option<TextRange>>,
    rows_before: u64,
    len: usize,
}

impl<'a> Gatherer<'a> {
    /// `places` has the index into `fetched` of each of `columns`.
    pub fn new(columns: &'a [SourceColumn], fetched: &[(Name, ColumnType)], places: &[usize]) -> Self {
        let mut readers: Vec<_> = fetched.iter().map(|(_, column)| (column.ty, Vec::new())).collect();
        places.iter().enumerate().for_each(|(column, &place)| readers[place].1.push(column));
        Self { columns, readers, block: Gathered::new(columns.len(), 0), digits: Vec::new() }
    }

    pub fn push(&mut self, place: usize, field: Field<'_>) {
        let ((stored, readers), block) = (&self.readers[place], &mut self.block);
        if readers.is_empty() {
            return;
        }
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
                true => unlike_a_cell(&self.columns[index], *stored, field, text),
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

    pub fn take(&mut self) -> Gathered {
        let next = Gathered::new(self.columns.len(), self.block.rows_before + self.block.len as u64);
        std::mem::replace(&mut self.block, next)
    }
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
fn unlike_a_cell(column: &SourceColumn, stored: Type, field: Field<'_>, text: &str) -> Option<Input> {
    let Conversion { ty, precision, scale, .. } = column.conversion;
    match (ty, field) {
        _ if column.multiple || matches!(ty, Type::Array(_) | Type::Map(..)) => match json::parse(text) {
            Ok(Value::Array(items)) if column.multiple => {
                Some(Input::Many(items.iter().cloned().map(Input::Value).collect()))
            }
            Ok(value @ (Value::Array(_) | Value::Map(_))) => Some(Input::Value(value)),
            Ok(Value::Null) => Some(Input::Null),
            _ => None,
        },
        (Type::Any, Field::Int(value)) if stored == Type::Bool => Some(Input::Value((value != 0).into())),
        (Type::Any, Field::Int(value)) => Some(Input::Value(value.into())),
        (Type::Any | Type::Float, Field::Float(value)) if ty == Type::Any || !value.is_finite() => {
            Some(Input::Value(value.into()))
        }
        (Type::Any, _) => Conversion::to(stored).text(text).ok().map(Input::Value),
        // PostgreSQL's `NaN` and `Infinity`.
        (Type::Float, _) if stored == Type::Float && text.ends_with(['N', 'y']) => {
            text.parse::<f64>().ok().map(|value| Input::Value(value.into()))
        }
        (Type::Decimal(_), _) if text.len() + scale.unwrap_or(0) as usize > 28 && is_plain_number(text) => {
            let digits = scale.and_then(|scale| Digits::new(precision.unwrap_or(38), scale).ok());
            Some(match decimals::read(without_far_zeros(text), digits.unwrap_or(Digits::ANY)) {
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
            && (column.conversion.decimal_comma || column.conversion.thousands_separator.is_some())
            && is_plain_number(text) =>
        {
            Some(Input::Number(text.to_owned()))
        }
        _ => None,
    }
}

fn is_plain_number(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'))
        && text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Without the trailing zeros beyond the 28 places that a decimal holds.
fn without_far_zeros(number: &str) -> &str {
    let shortest = number.find('.').map_or(number.len(), |point| number.len().min(point + 29));
    &number[..number.trim_end_matches('0').len().max(shortest)]
}

fn rejected(text: &str, cause: String) -> Input {
    let rejection = Rejection {
        category: Category::TypeCoercionFailure,
        value: Some(text.to_owned()),
        cause,
        stops: false,
    };
    Input::Converted(Err(rejection.into()))
}

impl Gathered {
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
            found: Found::default(),
            as_read: Box::new(as_read),
            stop: None,
        }
    }
}

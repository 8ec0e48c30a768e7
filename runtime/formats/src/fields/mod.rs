//! Records whose fields name themselves, as in JSON and XML: from flattened fields to columns.

mod names;
mod parts;
mod table;

use clinker_columns::batch::{Fields, TextRange};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Cell, Type, Value};
use clinker_semantics::convert::{Convert, json};

pub use self::names::{Declared, NameId, Names};
pub use self::parts::in_parts;
pub use self::table::RecordCollector;
use super::chunks::TextPool;
use super::reader::Input;
use super::typing::convert_json;

/// The most text that the names of one record's fields may take. A flattened name repeats all the keys above
/// it, so a small record could otherwise make gigabytes of them.
pub const MAX_NAME_BYTES: usize = 256 << 20;

/// One flattened field of a record.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: NameId,
    pub value: Raw,
    pub rank: Rank,
}

/// The precedence of fields that share a name: the greater stays, and equals clash.
/// The numbers are `split_to_rows` entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    #[default]
    Outer,
    Occurrence(u32),
    Position(u32),
}

/// A field's value as its format gives it.
#[derive(Clone, Debug)]
pub enum Raw {
    Null,
    Text(TextRange),
    /// A JSON number.
    Number(TextRange),
    /// The text of a JSON array or object, for an `array(T)` column or one that parses it by its text dialect.
    Json(TextRange),
    /// XML text, whose type is inferred where none is declared.
    Untyped(TextRange),
    EmptyElement,
    EmptyAttribute,
    Value(Value),
    /// The elements of a JSON array that a `multiple` column reads.
    Items(Vec<Raw>),
}

impl Raw {
    /// What `column` is given to convert.
    fn input(&self, column: &SourceColumn, pool: &TextPool<'_>) -> Input {
        match self {
            Self::Null => Input::Null,
            Self::Number(digits) => Input::Number(pool.get(*digits).into()),
            Self::Json(text)
                if column.conversion.has_elements()
                    && let Some(elements) = Input::json_array(pool.get(*text)) =>
            {
                elements
            }
            Self::Json(text) => Input::Converted(convert_json(column, pool.get(*text))),
            Self::Untyped(text) if infers(column, pool.get(*text)) => {
                Input::Value(inferred(pool.get(*text)).into())
            }
            Self::Text(text) | Self::Untyped(text) => Input::Text(pool.get(*text).into()),
            Self::EmptyElement | Self::EmptyAttribute if keeps_blanks(column) => Input::Text(String::new()),
            Self::EmptyElement | Self::EmptyAttribute => Input::Null,
            Self::Items(items) if column.conversion.has_elements() => {
                Input::Many(items.iter().map(|item| item.input(column, pool)).collect())
            }
            Self::Value(_) | Self::Items(_) => Input::Value(self.value(pool)),
        }
    }

    /// The value where nothing declares its type.
    fn cell<'c>(&'c self, pool: &'c TextPool<'_>) -> Cell<'c> {
        match self {
            Self::Text(text) | Self::Json(text) => Cell::String(pool.get(*text)),
            Self::Untyped(text) => inferred(pool.get(*text)),
            Self::Number(digits) => number_cell(pool.get(*digits)),
            Self::Value(value) => value.into(),
            Self::Null | Self::EmptyElement | Self::EmptyAttribute | Self::Items(_) => Cell::Null,
        }
    }

    pub fn value(&self, pool: &TextPool<'_>) -> Value {
        match self {
            Self::Items(items) => items.iter().map(|item| item.value(pool)).collect::<Vec<_>>().into(),
            _ => self.cell(pool).into(),
        }
    }
}

/// A JSON number where nothing declares its type.
#[inline]
pub fn number_cell(digits: &str) -> Cell<'_> {
    let float = || json::lossless_float(digits).map_or(Cell::Numeral(digits), Cell::Float);
    digits.parse().map_or_else(|_| float(), Cell::Int)
}

/// Whether an empty element or a blank field is `""` in this column, and not null.
pub fn keeps_blanks(column: &SourceColumn) -> bool {
    column.conversion.ty == Type::String && !column.conversion.nullable
}

fn infers(column: &SourceColumn, text: &str) -> bool {
    column.conversion.ty == Type::Any && column.split.is_none() && !column.conversion.is_null_word(text)
}

/// XML text as a bool or a number, if it is written just as that would be.
fn inferred(text: &str) -> Cell<'_> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_whole = |part: &str| is_digits(part) && (part == "0" || !part.starts_with('0'));
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let typed = match unsigned.split_once('.') {
        None if is_whole(unsigned) && text != "-0" => text.parse().ok().map(Cell::Int),
        None => text.parse().ok().map(Cell::Bool),
        Some((whole, fraction)) if is_whole(whole) && is_digits(fraction) && !fraction.ends_with('0') => {
            json::lossless_float(text).map(Cell::Float)
        }
        Some(_) => None,
    };
    typed.unwrap_or(Cell::String(text))
}

/// A row as a dead letter shows it: unconverted, with the occurrences of one name together.
pub fn as_read(fields: &[Field], names: &Names<'_>, pool: &TextPool<'_>) -> Fields {
    let mut groups = indexmap::IndexMap::<NameId, Vec<Value>>::new();
    for field in fields {
        groups.entry(field.name).or_default().push(match &field.value {
            Raw::Number(text) | Raw::Untyped(text) => pool.get(*text).into(),
            other => other.value(pool),
        });
    }
    let together =
        |values: Vec<Value>| <[Value; 1]>::try_from(values).map_or_else(Value::from, |[only]| only);
    groups.into_iter().map(|(name, values)| (names[name].name.clone(), together(values))).collect()
}

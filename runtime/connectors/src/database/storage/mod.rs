//! What a table's column can hold, and whether a value would read back from it unchanged.
//!
//! Only the changes that an engine makes in silence are looked for. It refuses a number out of range by itself.

mod json;
mod numbers;
mod times;

use clinker_columns::batch::{Column, Data};
use clinker_plan::database::Engine;
use clinker_plan::{Cell, Type, Value};
use clinker_semantics::encoding::push_hex;

pub use self::numbers::places;
pub use self::times::in_local_zone;
use super::{dialect, postgres_array};

/// How a database column stores values, and so which values it would change.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Storage {
    /// Keeps whatever it accepts.
    #[default]
    Other,
    /// `limit` counts characters. One that `trims` drops spaces from the end.
    Text {
        limit: Option<usize>,
        trims: bool,
    },
    /// PostgreSQL's `name` and `"char"`, which cut text to this many bytes.
    Identifier(usize),
    Enum(Vec<String>),
    Set(Vec<String>),
    /// Parsed JSON, which has each key of an object once. `rounds` if it holds a number that is not an integer as a double.
    Json {
        rounds: bool,
    },
    Bool,
    Integer,
    Bits,
    Year,
    Decimal {
        scale: Option<i32>,
    },
    /// `point` is the decimal separator that the server's locale expects.
    Money {
        scale: i32,
        point: char,
    },
    Float {
        is_single: bool,
        scale: Option<i32>,
    },
    Date,
    DateTime {
        places: u32,
    },
    /// An instant, which we read and write in UTC.
    Zoned {
        places: u32,
    },
    Time {
        places: u32,
        has_zone: bool,
    },
    /// `length` if it pads with zeros.
    Binary {
        length: Option<usize>,
    },
    Array(Box<Self>),
    /// A SQLite column that turns whatever looks like a number into one. `declared` is what its type suggests.
    Affinity {
        is_real: bool,
        declared: Type,
    },
    /// A SQLite column that is declared a blob, and holds anything.
    Blob,
    /// A parameter of a MySQL statement, in a session whose time zone is not UTC.
    LocalParameter,
}

/// What a column would do to a value, and how to get past that.
pub struct Change {
    /// Goes before the value, as in "round".
    pub verb: &'static str,
    pub advice: String,
}

/// `Some` if the engine must be sent the value in another form.
pub type Fit = Result<Option<Value>, Change>;

/// The refusal of a value that the column would change, in the way that `verb` says.
pub fn change<T>(verb: &'static str, advice: impl Into<String>) -> Result<T, Change> {
    Err(Change { verb, advice: advice.into() })
}

impl Storage {
    pub const TEXT: Self = Self::Text { limit: None, trims: false };

    /// Whether the form of `column` shows that all of its values can be sent as they are.
    pub fn keeps_all(&self, engine: Engine, column: &Column) -> bool {
        let ty = match &column.data {
            Data::Constant(Value::Numeral(_), _) => Type::Any,
            Data::Constant(value, _) => value.ty(),
            Data::Bool(_) => Type::Bool,
            Data::Int(_) => Type::Int,
            Data::Float(_) => Type::Float,
            Data::Decimal(_) => Type::DECIMAL,
            Data::Date(_) => Type::Date,
            Data::DateTime(_) => Type::DateTime,
            Data::Timestamp(_) => Type::Timestamp,
            Data::Time(_) => Type::Time,
            Data::String(_) => Type::String,
            Data::Printed(ty, _) => *ty,
            Data::Mixed(values)
                if values.iter().any(|value| matches!(value, Value::Bytes(_) | Value::Timestamp(_))) =>
            {
                return false;
            }
            Data::Mixed(_) => Type::Any,
        };
        match (self, ty) {
            (_, Type::Bytes) => false,
            (Self::Other | Self::LocalParameter, Type::Timestamp) if engine == Engine::MySql => false,
            (&Self::Zoned { places }, Type::Timestamp) if let Data::Timestamp(values) = &column.data => {
                engine == Engine::Postgres
                    && values.iter().all(|value| times::has_places(value.utc().time(), places))
            }
            (&Self::Time { places, has_zone: false }, Type::Time)
                if let Data::Time(values) = &column.data =>
            {
                values.iter().all(|&value| times::has_places(value, places))
            }
            (Self::Other | Self::Blob | Self::LocalParameter, _)
            | (_, Type::Null)
            | (Self::Bool, Type::Bool)
            | (Self::Integer | Self::Bits, Type::Int)
            | (Self::Decimal { scale: None | Some(0..) }, Type::Int)
            | (Self::Decimal { scale: None }, Type::Decimal(_))
            | (Self::Float { is_single: false, scale: None } | Self::Affinity { .. }, Type::Float)
            | (Self::Affinity { is_real: false, .. }, Type::Int)
            | (Self::Affinity { .. }, Type::Bool | Type::Date | Type::DateTime)
            | (Self::Date | Self::DateTime { .. }, Type::Date) => true,
            (Self::Text { limit: None, trims: false }, _) => {
                engine == Engine::Postgres || !matches!(ty, Type::Float | Type::Any)
            }
            (&Self::Decimal { scale: Some(scale @ 0..) }, Type::Decimal(_)) => match &column.data {
                Data::Decimal(values) => values.iter().all(|value| value.scale() as i32 <= scale),
                Data::Printed(_, texts) => (0..column.len()).all(|row| places(texts.get(row)) <= scale),
                _ => false,
            },
            _ => false,
        }
    }

    /// `buffer` is scratch space.
    pub fn fit(&self, engine: Engine, cell: Cell<'_>, buffer: &mut Vec<u8>) -> Fit {
        match (self, cell) {
            (_, Cell::Bytes(bytes)) => self.fit_bytes(engine, bytes),
            (Self::LocalParameter, Cell::Timestamp(_)) => in_local_zone(),
            // MySQL reads no `Z`.
            (Self::Other, Cell::Timestamp(instant)) if engine == Engine::MySql => {
                Ok(Some(instant.utc().into()))
            }
            (Self::Other | Self::Blob | Self::LocalParameter, _) | (_, Cell::Null) => Ok(None),
            (
                Self::Text { .. } | Self::Identifier(_) | Self::Enum(_) | Self::Set(_) | Self::Json { .. },
                _,
            ) => {
                // MySQL and SQLite print a float with the digits that suit them, and MySQL takes an int for
                // a position in an `enum`.
                let is_sent_as_text = match cell {
                    Cell::Float(_) => engine == Engine::Postgres,
                    Cell::Int(_) | Cell::Bool(_) => {
                        engine == Engine::Postgres || matches!(self, Self::Text { .. })
                    }
                    _ => true,
                };
                let text = text_of(cell, buffer);
                if matches!((self, cell), (Self::Json { .. }, Cell::String(_))) && json::repeats_a_key(text) {
                    return change(
                        "drop a repeated key of",
                        "keep one of them, or make the column a text column",
                    );
                }
                self.fit_text(text).map(|()| (!is_sent_as_text).then(|| text.into()))
            }
            (Self::Bool, _) => {
                let text = text_of(cell, buffer);
                match ["true", "false", "t", "f", "1", "0"].iter().any(|word| word.eq_ignore_ascii_case(text))
                {
                    true => Ok(None),
                    false => change("not keep", "convert it to a bool first"),
                }
            }
            (Self::Date | Self::DateTime { .. } | Self::Zoned { .. }, _) => times::fit(self, engine, cell),
            (&Self::Time { places, has_zone }, _) => {
                times::fit_clock(text_of(cell, buffer), places, has_zone)
            }
            (Self::Binary { .. }, _) => change(
                "store bytes that read back differently from",
                "declare it `bytes` in its source, or convert it with `from_base64()` or `to_bytes()`",
            ),
            (Self::Array(element), Cell::Array(items)) => {
                let mut literal = String::new();
                element.push_array(&mut literal, items, buffer).map(|()| Some(literal.into()))
            }
            (Self::Array(element), _) => element.fit_array_text(text_of(cell, &mut Vec::new()), buffer),
            (&Self::Affinity { is_real, declared }, _) => {
                numbers::fit_affinity(is_real, declared, cell, buffer)
            }
            _ => numbers::fit(self, cell, buffer),
        }
    }

    fn fit_bytes(&self, engine: Engine, bytes: &[u8]) -> Fit {
        match (self, engine) {
            (_, Engine::Sqlite) | (Self::Other | Self::LocalParameter, Engine::MySql) => Ok(None),
            (&Self::Binary { length: Some(length) }, _) if bytes.len() < length => {
                change("add zeros to the bytes", "make the column a `varbinary`")
            }
            (Self::Binary { .. }, _) => Ok(None),
            _ => change(
                "not keep the bytes",
                "make it a binary column, or convert them with `to_base64()`, `to_hex()` or `to_text()`",
            ),
        }
    }

    fn fit_text(&self, text: &str) -> Result<(), Change> {
        match self {
            &Self::Text { limit: Some(limit), .. } if text.len() > limit && text.chars().count() > limit => {
                change(
                    "cut",
                    format!(
                        "its limit is {limit} characters, so shorten the text or load a table with a wider column"
                    ),
                )
            }
            Self::Text { trims: true, .. } if text.ends_with(' ') => {
                change("drop the last spaces of", "trim the text first, or make the column a `varchar`")
            }
            &Self::Identifier(limit) if text.len() > limit => {
                change("cut", format!("its limit is {limit} bytes, so shorten the text"))
            }
            Self::Enum(labels) if !labels.iter().any(|label| label == text) => {
                change("not keep", "write one of its labels, exactly")
            }
            Self::Set(labels) if !text.is_empty() => {
                let mut labels = labels.iter();
                match text.split(',').all(|part| labels.any(|label| label == part)) {
                    true => Ok(()),
                    false => change("not keep", "write its labels exactly, and in its order"),
                }
            }
            Self::Json { rounds: true } if !numbers::json_fits_doubles(text) => {
                change("round a number in", "convert the number to a string, or make the column a `longtext`")
            }
            _ => Ok(()),
        }
    }

    /// Checks each element of `text`, PostgreSQL's literal for an array with elements of this kind.
    fn fit_array_text(&self, text: &str, buffer: &mut Vec<u8>) -> Fit {
        if matches!(self, Self::Other | Self::Text { limit: None, .. }) {
            return Ok(None);
        }
        let (bounds, elements) = text.split_at(text.find('{').unwrap_or(0));
        let Some(Value::Array(items)) = postgres_array::parse(elements, Type::String) else {
            return change("not keep", "give it as an `array`, or as text of the form `{1,2}`");
        };
        let mut literal = bounds.to_owned();
        self.push_array(&mut literal, &items, buffer)?;
        // The server's settings decide how it reads these two. Other text goes as it is, for it to check the syntax.
        Ok(matches!(self, Self::Zoned { .. } | Self::Money { .. }).then(|| literal.into()))
    }

    /// Appends PostgreSQL's literal for an array with elements of this kind.
    fn push_array(&self, out: &mut String, items: &[Value], buffer: &mut Vec<u8>) -> Result<(), Change> {
        out.push('{');
        for (index, item) in items.iter().enumerate() {
            out.extend((index > 0).then_some(','));
            match item {
                Value::Null => out.push_str("NULL"),
                Value::Bytes(bytes) => {
                    self.fit_bytes(Engine::Postgres, bytes)?;
                    out.push_str("\"\\\\x");
                    buffer.clear();
                    push_hex(buffer, bytes);
                    out.extend(buffer.iter().copied().map(char::from).chain(['"']));
                }
                Value::Array(inner) => self.push_array(out, inner, buffer)?,
                _ => {
                    // This is how the text of a `bytea[]` has its elements.
                    let is_hex = matches!(self, Self::Binary { .. })
                        && item.as_str().is_some_and(|text| text.starts_with("\\x"));
                    let sent = if is_hex { None } else { self.fit(Engine::Postgres, item.into(), buffer)? };
                    out.push('"');
                    for character in text_of(sent.as_ref().unwrap_or(item).into(), buffer).chars() {
                        out.extend(matches!(character, '"' | '\\').then_some('\\'));
                        out.push(character);
                    }
                    out.push('"');
                }
            }
        }
        out.push('}');
        Ok(())
    }
}

pub fn text_of<'a>(cell: Cell<'a>, buffer: &'a mut Vec<u8>) -> &'a str {
    if let Cell::String(text) = cell {
        return text;
    }
    buffer.clear();
    dialect::push_text(buffer, cell);
    str::from_utf8(buffer).expect("values print as UTF-8")
}

//! How a literal, a JSON value or a cell becomes a value of a declared type. The compiler and the runtime share it.

use chrono::{NaiveDateTime, Timelike};
use clinker_plan::conversion::Conversion;
use clinker_plan::dialect::dates::{iso_date, iso_time, iso_timestamp};
use clinker_plan::dialect::{DateFormats, DatePattern};
use clinker_plan::{Map, Name, Timestamp, Type, Value};

use super::decimals;
use crate::convert::Convert;

/// Why a value does not fit: a clause, as in "it is not a number".
pub type MismatchCause = String;

/// What joins the values of a container in a text file, `depth` containers below a cell.
pub fn nested_separator(depth: usize) -> char {
    char::from_u32(2 + depth as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
}

/// Makes a value of this type from its form in the dialect.
pub trait FromDialect {
    /// `literal` has each scalar as its text, unless its format has types. With `strict`, an object for a row may have no other keys.
    fn literal(
        &self,
        literal: &Value,
        formats: Option<&DateFormats>,
        strict: bool,
    ) -> Result<Value, MismatchCause>;

    /// A cell of a text or CSV file, or a part of one that lies `depth` containers deep.
    fn cell(
        &self,
        text: &str,
        formats: &DateFormats,
        null: Option<&str>,
        depth: usize,
    ) -> Result<Value, MismatchCause>;

    /// Dates are read by `formats`, and then as ISO.
    fn scalar(&self, text: &str, formats: Option<&DateFormats>) -> Result<Value, MismatchCause>;
}

impl FromDialect for Type {
    fn literal(
        &self,
        literal: &Value,
        formats: Option<&DateFormats>,
        strict: bool,
    ) -> Result<Value, MismatchCause> {
        let inner = |ty: &Self, literal: &Value| ty.literal(literal, formats, strict);
        let field = |(name, ty): &(Name, Self), literal: &Value| match inner(ty, literal) {
            Ok(value) => Ok((name.clone(), value)),
            Err(cause) => Err(format!("in its field `{name}`, {cause}")),
        };
        match (self, literal) {
            (Self::Any, _) | (_, Value::Null) => Ok(literal.clone()),
            (_, Value::String(text)) => self.scalar(text, formats),
            (Self::Array(item), Value::Array(items)) => {
                collect::<Vec<_>, _>(items.iter().map(|each| inner(item, each)))
            }
            (Self::Map(key, value), Value::Map(entries)) => collect::<Map, _>(
                entries.iter().map(|(name, each)| Ok((map_key(key, name, formats)?, inner(value, each)?))),
            ),
            (Self::Struct(fields), Value::Array(items)) if items.len() == fields.len() => collect::<Map, _>(
                fields.iter().zip(items.iter()).map(|(declared, each)| field(declared, each)),
            ),
            (Self::Struct(fields), Value::Array(items)) => {
                Err(format!("it lists {} values for {} fields", items.len(), fields.len()))
            }
            (Self::Struct(fields), Value::Map(entries)) => {
                if strict
                    && let Some(key) = entries.keys().find(|key| fields.iter().all(|(name, _)| name != *key))
                {
                    return Err(format!("it has the key `{key}`, which is no field"));
                }
                let given = |name: &Name| entries.get(name).unwrap_or(&Value::Null);
                collect::<Map, _>(fields.iter().map(|declared| field(declared, given(&declared.0))))
            }
            (_, Value::Array(_)) => Err(format!("a list is not of type {}", self.sql())),
            (_, Value::Map(_)) => Err(format!("an object is not of type {}", self.sql())),
            (Self::DateTime, Value::Timestamp(instant)) => Ok(instant.utc().into()),
            (Self::DateTime, Value::Date(date)) => Ok(NaiveDateTime::from(*date).into()),
            (Self::String, _) => Ok(super::text::to_string(literal.into(), &literal.ty()).into()),
            (Self::NarrowInt(_) | Self::Decimal(_), _) => self.scalar(&literal.to_string(), None),
            _ if literal.ty() == self.erased() => Ok(literal.clone()),
            _ => self.scalar(&literal.to_string(), None),
        }
    }

    fn cell(
        &self,
        text: &str,
        formats: &DateFormats,
        null: Option<&str>,
        depth: usize,
    ) -> Result<Value, MismatchCause> {
        let inner = |ty: &Self, text: &str| ty.cell(text, formats, null, depth + 1);
        let mut parts = text.split(nested_separator(depth));
        match self {
            _ if text.is_empty() || null == Some(text) => Ok(Value::Null),
            Self::Array(item) => collect::<Vec<_>, _>(parts.map(|part| inner(item, part))),
            Self::Map(key, value) => collect::<Map, _>(parts.map(|entry| {
                let (name, text) = entry.split_once(nested_separator(depth + 1)).unwrap_or((entry, ""));
                Ok((map_key(key, name, Some(formats))?, inner(value, text)?))
            })),
            Self::Struct(fields) => {
                let values = fields
                    .iter()
                    .map(|(name, ty)| Ok((name.clone(), inner(ty, parts.next().unwrap_or_default())?)));
                let row = collect::<Map, _>(values)?;
                parts.next().map_or(Ok(row), |_| {
                    Err(format!("it has more than the {} fields of its type", fields.len()))
                })
            }
            _ => self.scalar(text, Some(formats)),
        }
    }

    fn scalar(&self, text: &str, formats: Option<&DateFormats>) -> Result<Value, MismatchCause> {
        let (bare, refuse) = (text.trim_matches([' ', '\t']), |what: &str| format!("it is not {what}"));
        let ours = |what| Conversion::to(self.held_as()).text(bare).map_err(|_| refuse(what));
        let by = |pick: fn(&DateFormats) -> &DatePattern| pick(formats?).read(bare);
        let date = |found: Option<Value>, what: &str, option: &str| {
            let other = formats.map(|_| format!(", or in the form of `{option}`")).unwrap_or_default();
            found.ok_or_else(|| format!("{}{other}", refuse(what)))
        };
        match self {
            Self::String | Self::Any => Ok(text.into()),
            Self::Bool => ours("`true` or `false`"),
            Self::Int => ours("a whole number of at most 64 bits"),
            Self::NarrowInt(bits) => match Self::Int.scalar(text, formats)? {
                Value::Int(value) if !self.int_range().contains(&value) => {
                    Err(format!("it does not fit the {bits} bits of {}", self.sql()))
                }
                value => Ok(value),
            },
            Self::Float | Self::Float32 => ours("a finite number"),
            Self::Decimal(digits) => decimals::read(bare, *digits).map(Value::from),
            Self::Date => {
                let found =
                    by(|formats| &formats.date).map(|moment| moment.date()).or_else(|| iso_date(bare));
                date(found.map(Value::from), "a date such as `2031-05-06`", "date_format")
            }
            Self::DateTime => {
                let found = by(|formats| &formats.timestamp).or_else(|| iso_timestamp(bare));
                date(found.map(Value::from), "a timestamp such as `2031-05-06T07:08:09`", "datetime_format")
            }
            Self::Time => {
                let found = by(|formats| &formats.time).map(|moment: NaiveDateTime| moment.time());
                date(
                    found
                        .or_else(|| iso_time(bare))
                        .and_then(|time| time.with_nanosecond(time.nanosecond() % 1_000_000_000))
                        .map(Value::from),
                    "a time such as `07:08:09`",
                    "time_format",
                )
            }
            Self::Timestamp => ours("a timestamp such as `2031-05-06T07:08:09Z`").or_else(|misfit| {
                iso_timestamp(bare).and_then(Timestamp::from_utc).map(Value::from).ok_or(misfit)
            }),
            Self::Bytes => ours("base64"),
            Self::Null => Err("its type takes only null".to_owned()),
            Self::Array(_) => Err(refuse("a list")),
            Self::Map(..) | Self::Struct(_) => Err(refuse("an object")),
        }
    }
}

/// A key stays the text that it was, once that is seen to fit.
fn map_key(ty: &Type, text: &str, formats: Option<&DateFormats>) -> Result<Name, MismatchCause> {
    ty.scalar(text, formats).map(|_| text.into()).map_err(|cause| format!("for its key `{text}`, {cause}"))
}

fn collect<C: FromIterator<T> + Into<Value>, T>(
    items: impl Iterator<Item = Result<T, MismatchCause>>,
) -> Result<Value, MismatchCause> {
    items.collect::<Result<C, _>>().map(Into::into)
}

//! From stored numbers and bytes to typed values.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use clinker_columns::batch::{Buffer, Column, Data, Decimals, TextRange, Texts};
use clinker_plan::{Decimal, Timestamp, Type, Value};
use clinker_semantics::convert::json;
use foldhash::HashMap;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, Int96};
use parquet::schema::types::ColumnDescriptor;

use super::leaf::PhysicalValues;
use crate::tabular::parquet::EPOCH_DAYS;

/// What a column's stored values stand for.
#[derive(Clone, Copy)]
pub enum ValueKind {
    Bool,
    Int,
    Unsigned32,
    Unsigned64,
    Float,
    /// `places` is the most that any value had before it was given `scale`, if the file records that.
    Decimal {
        scale: u32,
        places: Option<u32>,
    },
    Date,
    /// A time of day, read as text unless it `is_typed`.
    Time {
        per_second: i64,
        is_typed: bool,
    },
    /// A wall clock or, if it `is_utc`, an instant. That is read as its time in UTC, unless it `is_typed`.
    Timestamp {
        per_second: i64,
        is_utc: bool,
        is_typed: bool,
    },
    Text,
    /// Bytes with no logical type, which old writers use for text. Those that are UTF-8 are read as text.
    Binary,
    Bytes,
    Json,
    Uuid,
    Unreadable(&'static str),
}

/// Why values cannot be decoded. `at` is a position among the values, which the caller turns into a row.
pub enum DecodeError {
    Damage(String),
    TooLong { at: usize },
    Unreadable { at: usize, what: &'static str },
}

impl ValueKind {
    pub fn of(column: &ColumnDescriptor) -> Self {
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000,
            TimeUnit::MICROS => 1_000_000,
            TimeUnit::NANOS => 1_000_000_000,
        };
        let time = |per_second| Self::Time { per_second, is_typed: false };
        let timestamp = |per_second, is_utc| Self::Timestamp { per_second, is_utc, is_typed: false };
        // The library derives the converted type from the logical one, wherever there is such a type.
        match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(ty)), ..) => {
                timestamp(per_second(&ty.unit), ty.is_adjusted_to_u_t_c)
            }
            (Some(LogicalType::Time(ty)), ..) => time(per_second(&ty.unit)),
            (Some(LogicalType::Uuid), ..) => Self::Uuid,
            (Some(LogicalType::Float16), ..) => Self::Unreadable("16-bit floats, which have no type here"),
            (Some(LogicalType::Geometry(_) | LogicalType::Geography(_)), ..) => {
                Self::Unreadable("geometries, which have no type here")
            }
            (_, ConvertedType::INTERVAL, _) => Self::Unreadable("intervals, which have no type here"),
            (_, ConvertedType::BSON, _) => Self::Unreadable("BSON, which has no type here"),
            (_, ConvertedType::DECIMAL, _) => {
                Self::Decimal { scale: column.type_scale().unsigned_abs(), places: None }
            }
            (_, ConvertedType::DATE, _) => Self::Date,
            (_, ConvertedType::TIME_MILLIS, _) => time(1_000),
            (_, ConvertedType::TIME_MICROS, _) => time(1_000_000),
            (_, ConvertedType::TIMESTAMP_MILLIS, _) => timestamp(1_000, true),
            (_, ConvertedType::TIMESTAMP_MICROS, _) => timestamp(1_000_000, true),
            (_, ConvertedType::UINT_32, _) => Self::Unsigned32,
            (_, ConvertedType::UINT_64, _) => Self::Unsigned64,
            (_, ConvertedType::JSON, _) => Self::Json,
            (.., Physical::BOOLEAN) => Self::Bool,
            (.., Physical::INT32 | Physical::INT64) => Self::Int,
            (.., Physical::INT96) => timestamp(1_000_000_000, false),
            (.., Physical::FLOAT | Physical::DOUBLE) => Self::Float,
            (None, ConvertedType::NONE, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => {
                Self::Binary
            }
            (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Self::Text,
        }
    }

    /// The kind under which a column that is `declared` so reads these values.
    pub fn read_as(self, declared: Type) -> Self {
        match (self, declared) {
            (Self::Time { per_second, .. }, Type::Time) => Self::Time { per_second, is_typed: true },
            (Self::Timestamp { per_second, is_utc, .. }, Type::Timestamp) => {
                Self::Timestamp { per_second, is_utc, is_typed: is_utc }
            }
            (Self::Binary, Type::Bytes) => Self::Bytes,
            (Self::Binary, Type::Any | Type::Array(_) | Type::Map(..)) => self,
            (Self::Binary, _) => Self::Text,
            _ => self,
        }
    }

    pub fn ty(self) -> Option<Type> {
        Some(match self {
            Self::Bool => Type::Bool,
            Self::Int | Self::Unsigned32 => Type::Int,
            Self::Float => Type::Float,
            Self::Decimal { .. } | Self::Unsigned64 => Type::DECIMAL,
            Self::Date => Type::Date,
            Self::Timestamp { is_utc: true, .. } => Type::Timestamp,
            Self::Timestamp { .. } => Type::DateTime,
            Self::Time { .. } => Type::Time,
            Self::Bytes => Type::Bytes,
            Self::Text | Self::Binary | Self::Uuid => Type::String,
            Self::Json => Type::Any,
            Self::Unreadable(_) => return None,
        })
    }

    /// Converts `stored` to typed values. No text may be longer than `limit`.
    pub fn column(self, stored: PhysicalValues, limit: u64) -> Result<Column, DecodeError> {
        const FAR: &str = "a date that is infinite, or too far from today";
        let data = match (self, stored) {
            (Self::Unreadable(what), PhysicalValues::Bytes(values)) if !values.is_empty() => {
                return Err(DecodeError::Unreadable { at: 0, what });
            }
            (Self::Unsigned32, PhysicalValues::Int(values)) => {
                Data::Int(values.iter().map(|&int| i64::from(int as u32)).collect())
            }
            (Self::Unsigned64, PhysicalValues::Int(values)) => {
                Data::Decimal(values.iter().map(|&int| Decimal::from(int as u64)).collect())
            }
            (
                Self::Decimal { scale: scale @ ..=Decimal::MAX_SCALE, places: None },
                PhysicalValues::Int(mantissas),
            ) => Data::Decimal(Decimals::Scaled { scale, mantissas }),
            (Self::Decimal { scale, places }, PhysicalValues::Int(values)) => {
                return Ok(decimals(values.into_iter().map(i128::from).collect(), scale, places));
            }
            (Self::Decimal { scale, places }, PhysicalValues::Bytes(values)) => {
                return Ok(decimals(
                    each(&values, "a decimal of more than 38 digits", mantissa)?,
                    scale,
                    places,
                ));
            }
            (Self::Date, PhysicalValues::Int(values)) => Data::Date(match nearby_dates(&values) {
                Some(dates) => dates,
                None => each(&values, FAR, |&days| date(days))?,
            }),
            (Self::Timestamp { per_second, is_typed: true, .. }, PhysicalValues::Int(values)) => {
                let moments = each(&values, FAR, |&count| moment(count, per_second))?;
                // One that is out of range fails its record alone, as text.
                let value = |&utc: &NaiveDateTime| {
                    Timestamp::from_utc(utc).map_or_else(|| format!("{utc}Z").into(), Value::from)
                };
                return Ok(moments.iter().map(value).collect());
            }
            (Self::Timestamp { per_second, .. }, PhysicalValues::Int(values)) => {
                Data::DateTime(each(&values, FAR, |&count| moment(count, per_second))?)
            }
            (_, PhysicalValues::Int96(values)) => Data::DateTime(each(&values, FAR, julian_moment)?),
            (Self::Time { per_second, is_typed }, PhysicalValues::Int(values)) => {
                let time = |&count: &i64| match moment(count, per_second)?.time() {
                    _ if count == 86_400 * per_second => Some(Value::from("24:00:00")),
                    time if is_typed => (0..86_400 * per_second).contains(&count).then(|| time.into()),
                    time => Some(time.to_string().into()),
                };
                return Ok(each(&values, "an impossible time", time)?.into_iter().collect());
            }
            (Self::Binary | Self::Bytes, PhysicalValues::Bytes(values)) => match self {
                Self::Binary if let Ok(texts) = texts(&values, limit) => Data::String(texts),
                _ => Data::Mixed(binary(&values, limit, matches!(self, Self::Binary))?.into()),
            },
            (Self::Uuid, PhysicalValues::Bytes(values)) => {
                let uuid = |bytes: &ByteArray| {
                    uuid::Uuid::from_slice(bytes.data()).ok().map(|uuid| uuid.to_string())
                };
                Data::String(each(&values, "a malformed UUID", uuid)?.into_iter().collect())
            }
            (Self::Json, PhysicalValues::Bytes(values)) => {
                let texts = texts(&values, limit)?;
                let parse = |&range: &TextRange| json::parse(texts.buffer.get(range)).ok();
                Data::Mixed(each(&texts.ranges, "malformed JSON", parse)?.into())
            }
            (_, PhysicalValues::Bytes(values)) => Data::String(texts(&values, limit)?),
            (_, PhysicalValues::Bool(values)) => Data::Bool(values),
            (_, PhysicalValues::Int(values)) => Data::Int(values),
            (_, PhysicalValues::Double(values)) => Data::Float(values),
            (_, PhysicalValues::Float(values)) => Data::Float(values.into_iter().map(widened).collect()),
        };
        Ok(data.into())
    }
}

/// `what` describes a value that `convert` refuses.
fn each<T, U>(
    values: &[T],
    what: &'static str,
    convert: impl Fn(&T) -> Option<U>,
) -> Result<Vec<U>, DecodeError> {
    let mut converted = Vec::with_capacity(values.len());
    for (at, value) in values.iter().enumerate() {
        converted.push(convert(value).ok_or(DecodeError::Unreadable { at, what })?);
    }
    Ok(converted)
}

fn date(days: i64) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt((days as i32).checked_add(EPOCH_DAYS)?)
}

/// Converts each day of their span once. `None` unless that has fewer days than there are values.
fn nearby_dates(days: &[i64]) -> Option<Vec<NaiveDate>> {
    let span = |(first, last): (i64, i64), &day: &i64| (first.min(day), last.max(day));
    let (first, last) = days.iter().fold((i64::MAX, i64::MIN), span);
    if last.abs_diff(first) >= days.len() as u64 {
        return None;
    }
    let dates: Vec<NaiveDate> = (first..=last).map(date).collect::<Option<_>>()?;
    Some(days.iter().map(|&day| dates[(day - first) as usize]).collect())
}

/// By its shortest digits, so that 0.1 does not become 0.10000000149011612.
fn widened(float: f32) -> f64 {
    zmij::Buffer::new().format(float).parse().unwrap_or(float.into())
}

fn moment(count: i64, per_second: i64) -> Option<NaiveDateTime> {
    let nanoseconds = count.rem_euclid(per_second) * (1_000_000_000 / per_second);
    // DuckDB's infinity would pass for a day in 2262.
    let finite = DateTime::from_timestamp(count.div_euclid(per_second), nanoseconds as u32)
        .filter(|_| count.unsigned_abs() < i64::MAX as u64);
    finite.map(|moment| moment.naive_utc())
}

/// Nanoseconds within the day, then the Julian day.
fn julian_moment(stored: &Int96) -> Option<NaiveDateTime> {
    const JULIAN_EPOCH: i64 = 2_440_588;
    let &[low, high, day] = stored.data() else { return None };
    let midnight = moment((i64::from(day as i32) - JULIAN_EPOCH) * 86_400, 1)?;
    midnight.checked_add_signed(chrono::TimeDelta::nanoseconds(i64::from(high) << 32 | i64::from(low)))
}

/// Big-endian two's complement, of any length.
fn mantissa(stored: &ByteArray) -> Option<i128> {
    let bytes = stored.data();
    if let Ok(whole) = bytes.try_into() {
        return Some(i128::from_be_bytes(whole));
    }
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1 } else { 0 };
    bytes.iter().try_fold(sign, |sum: i128, &byte| Some(sum.checked_mul(256)? | i128::from(byte)))
}

/// A value that no decimal holds, even without its trailing zeros, is its exact text.
pub(super) fn decimals(mantissas: Vec<i128>, scale: u32, places: Option<u32>) -> Column {
    // Another program may have changed the values, and kept the metadata.
    let restore = |value: Decimal| {
        places.and_then(|places| value.with_scale(places)).filter(|&short| short == value).unwrap_or(value)
    };
    let exact = mantissas
        .iter()
        .map(|&mantissa| Decimal::try_from_i128_with_scale(mantissa, scale).ok().map(restore));
    if let Some(decimals) = exact.collect() {
        return Data::Decimal(decimals).into();
    }
    let value = |mut mantissa: i128| {
        let mut scale = scale as usize;
        loop {
            if let Ok(decimal) = Decimal::try_from_i128_with_scale(mantissa, scale as u32) {
                return Value::Decimal(decimal);
            }
            if scale == 0 || mantissa % 10 != 0 {
                break;
            }
            (mantissa, scale) = (mantissa / 10, if mantissa == 0 { 0 } else { scale - 1 });
        }
        let digits = format!("{:0width$}", mantissa.unsigned_abs(), width = scale.min(100) + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale.min(100));
        format!(
            "{}{whole}{}{fraction}",
            if mantissa < 0 { "-" } else { "" },
            if scale > 0 { "." } else { "" }
        )
        .into()
    };
    mantissas.into_iter().map(value).collect()
}

/// Each value as bytes or, if it `finds_text` in it, as a string. An entry of a dictionary is copied once.
fn binary(values: &[ByteArray], limit: u64, finds_text: bool) -> Result<Vec<Value>, DecodeError> {
    let mut copied = HashMap::default();
    let value = |(at, bytes): (usize, &[u8])| {
        if bytes.len() as u64 > limit {
            return Err(DecodeError::TooLong { at });
        }
        let copy = || {
            str::from_utf8(bytes).ok().filter(|_| finds_text).map_or_else(|| Value::from(bytes), Value::from)
        };
        Ok(copied.entry(bytes.as_ptr_range()).or_insert_with(copy).clone())
    };
    values.iter().map(ByteArray::data).enumerate().map(value).collect()
}

fn texts(values: &[ByteArray], limit: u64) -> Result<Texts, DecodeError> {
    /// A longer entry of a dictionary is copied once, since a small file could repeat it to fill all memory.
    const LONG: usize = 128;
    let expected: usize = values.iter().map(|value| value.len().min(LONG)).sum();
    let (mut bytes, mut ranges) =
        (Vec::with_capacity(expected + Buffer::PADDING), Vec::with_capacity(values.len()));
    let mut copied = HashMap::default();
    for (at, value) in values.iter().map(ByteArray::data).enumerate() {
        if value.len() as u64 > limit || bytes.len() + value.len() > i32::MAX as usize {
            return Err(DecodeError::TooLong { at });
        }
        let mut copy = || {
            bytes.extend_from_slice(value);
            TextRange::new(bytes.len() - value.len(), bytes.len())
        };
        ranges.push(if value.len() <= LONG {
            copy()
        } else {
            *copied.entry(value.as_ptr_range()).or_insert_with(copy)
        });
    }
    match Buffer::validate(bytes) {
        Ok(text) if ranges.iter().all(|range| text.is_char_boundary(range.start as usize)) => {
            Ok(Texts { buffer: Buffer::new(text), ranges })
        }
        _ => {
            let at = values.iter().position(|value| str::from_utf8(value.data()).is_err()).unwrap_or(0);
            Err(DecodeError::Unreadable {
                at,
                what: "bytes that are not UTF-8 text, which need the type `bytes`",
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use parquet::schema::parser::parse_message_type;
    use parquet::schema::types::SchemaDescriptor;

    use super::*;

    /// The first value of a column that is declared as `field`, or why it cannot be read.
    fn decoded(field: &str, stored: PhysicalValues) -> String {
        let schema = parse_message_type(&format!("message m {{ required {field}; }}")).unwrap();
        match ValueKind::of(&SchemaDescriptor::new(schema.into()).column(0)).column(stored, 16) {
            Ok(column) => column.value(0).to_string(),
            Err(DecodeError::Unreadable { what, .. }) => what.to_owned(),
            Err(DecodeError::TooLong { .. }) => "too long".to_owned(),
            Err(DecodeError::Damage(cause)) => cause,
        }
    }

    #[test]
    fn a_stored_int_means_what_its_logical_type_says() {
        for (field, int, expected) in [
            ("int32 a (UINT_32)", -1, "4294967295"),
            ("int64 a (UINT_64)", -1, "18446744073709551615"),
            ("int64 a (DECIMAL(9, 2))", -1050, "-10.50"),
            ("int32 a (DATE)", -1, "1969-12-31"),
            ("int32 a (TIME_MILLIS)", 86_400_000, "24:00:00"),
            ("int64 a (TIMESTAMP_MICROS)", i64::MAX, "a date that is infinite, or too far from today"),
        ] {
            assert_eq!(decoded(field, PhysicalValues::Int(vec![int])), expected, "{field}");
        }
    }

    #[test]
    fn stored_bytes_mean_what_their_logical_type_says() {
        let cases: [(&str, &[u8], &str); 5] = [
            ("binary a (DECIMAL(9, 1))", &[0xff, 0x85], "-12.3"),
            (
                "binary a (DECIMAL(38, 2))",
                &10_i128.pow(37).to_be_bytes(),
                "100000000000000000000000000000000000.00",
            ),
            ("binary a", &[0xff], "/w=="),
            ("binary a (JSON)", b"{", "malformed JSON"),
            ("binary a (UTF8)", &[b'x'; 17], "too long"),
        ];
        for (field, bytes, expected) in cases {
            assert_eq!(
                decoded(field, PhysicalValues::Bytes(vec![bytes.to_vec().into()])),
                expected,
                "{field}"
            );
        }
    }
}

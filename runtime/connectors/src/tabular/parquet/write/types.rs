//! Chooses each column's Parquet type: the narrowest that holds its declared type and every value written.

use std::sync::Arc;

use chrono::{Datelike, Timelike};
use clinker_formats::writer::Problem;
use clinker_plan::{Cell, Digits, Name, Type, TypeSet};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type as Declared};

/// The most digits of a decimal in 64 bits, and in 128.
pub const NARROW_DIGITS: u32 = 18;
const WIDE_DIGITS: u32 = 38;
/// The most digits of an integer that a double always equals.
const DOUBLE_DIGITS: u32 = 15;

/// What one column has held. It does not depend on the order of the values.
#[derive(Clone, Copy, Default)]
pub struct ColumnStats {
    pub values: ValueStats,
    /// The items of its arrays.
    pub items: ValueStats,
}

/// What decides the Parquet type of some values.
#[derive(Clone, Copy, Default)]
pub struct ValueStats {
    /// An array that holds more than scalars counts as a map.
    types: TypeSet,
    /// The most digits before and after the point, of any int or decimal.
    whole: u32,
    places: u32,
    has_nanoseconds: bool,
    /// Whether a date lies outside the years that 64 bits of nanoseconds reach.
    is_far: bool,
}

impl ColumnStats {
    pub fn absorb(&mut self, other: Self) {
        for (own, other) in [(&mut self.values, other.values), (&mut self.items, other.items)] {
            own.types = own.types | other.types;
            (own.whole, own.places) = (own.whole.max(other.whole), own.places.max(other.places));
            own.has_nanoseconds |= other.has_nanoseconds;
            own.is_far |= other.is_far;
        }
    }
}

impl ValueStats {
    #[inline(always)]
    fn add(&mut self, ty: Type) {
        self.types = self.types | ty.into();
    }

    /// `cell` is of a [prepared](super::prepare::prepare) column.
    #[inline(always)]
    pub fn note(&mut self, cell: Cell<'_>) {
        match cell {
            Cell::Null => {}
            Cell::Bool(_) => self.add(Type::Bool),
            Cell::Int(int) => self.number(Type::Int, int.unsigned_abs().into(), 0),
            Cell::Float(_) => self.add(Type::Float),
            Cell::Decimal(decimal) => {
                self.number(Type::DECIMAL, decimal.mantissa().unsigned_abs(), decimal.scale())
            }
            Cell::String(_) => self.add(Type::String),
            Cell::Date(date) => self.date(Type::Date, date.year(), 0),
            Cell::DateTime(moment) => self.date(Type::DateTime, moment.year(), moment.nanosecond()),
            Cell::Timestamp(instant) => {
                self.date(Type::Timestamp, instant.utc().year(), instant.utc().nanosecond())
            }
            Cell::Time(time) => self.date(Type::Time, 1970, time.nanosecond()),
            Cell::Bytes(_) => self.add(Type::Bytes),
            Cell::Array(_) => self.add(Type::ARRAY),
            Cell::Map(_) | Cell::Numeral(_) => self.add(Type::MAP),
        }
    }

    #[inline(always)]
    fn number(&mut self, ty: Type, mantissa: u128, places: u32) {
        let log = u64::try_from(mantissa).map_or_else(|_| mantissa.checked_ilog10(), u64::checked_ilog10);
        self.add(ty);
        self.whole = self.whole.max(log.map_or(0, |log| log + 1).saturating_sub(places));
        self.places = self.places.max(places);
    }

    #[inline(always)]
    fn date(&mut self, ty: Type, year: i32, nanosecond: u32) {
        self.add(ty);
        self.has_nanoseconds |= !nanosecond.is_multiple_of(1000);
        self.is_far |= !(1678..2262).contains(&year);
    }

    fn has_only(self, types: &[Type]) -> bool {
        self.types.iter().all(|ty| types.contains(&ty))
    }

    fn scalar(self, declared: Digits) -> Result<LeafType, Box<Problem>> {
        Ok(match () {
            () if self.has_only(&[Type::String]) => LeafType::Text,
            () if self.has_only(&[Type::Bool]) => LeafType::Bool,
            () if self.has_only(&[Type::Int]) => LeafType::Int,
            () if self.has_only(&[Type::Int, Type::Float]) && self.whole <= DOUBLE_DIGITS => LeafType::Double,
            () if self.has_only(&[Type::Int, Type::DECIMAL]) => self.decimal(declared)?,
            () if self.has_only(&[Type::Date]) => LeafType::Date,
            () if self.has_only(&[Type::Bytes]) => LeafType::Bytes,
            () if self.has_only(&[Type::Time]) => LeafType::Time { nanoseconds: self.has_nanoseconds },
            () if self.has_only(&[Type::Date, Type::DateTime]) || self.has_only(&[Type::Timestamp]) => {
                match (self.has_nanoseconds, self.is_far) {
                    (true, true) => {
                        let cause = "it has nanoseconds, and also a date outside 1678 to 2261; no Parquet type holds both";
                        return Err(Problem::new(
                            cause,
                            "write the column as text, with `to_string()` in CXL",
                        ));
                    }
                    (nanoseconds, _) => {
                        LeafType::Timestamp { nanoseconds, is_utc: self.types.admits(Type::Timestamp) }
                    }
                }
            }
            () if self.types.admits(Type::ARRAY) || self.types.admits(Type::MAP) => LeafType::Json,
            () => LeafType::Text,
        })
    }

    fn decimal(self, declared: Digits) -> Result<LeafType, Box<Problem>> {
        let scale = declared.scale.unwrap_or(0).max(self.places);
        let needed = self.whole + scale;
        let usual = if needed <= NARROW_DIGITS { NARROW_DIGITS } else { WIDE_DIGITS };
        let precision = declared.precision.map_or(usual, |digits| digits.min(WIDE_DIGITS));
        if needed > precision {
            let cause = format!(
                "its values need {} digits before the point and {scale} after it, and its precision is {precision}",
                self.whole
            );
            return Err(Problem::new(
                cause,
                "in the sink's `schema`, give it a smaller `scale`, or a `precision` of up to 38",
            ));
        }
        Ok(LeafType::Decimal { precision, scale })
    }
}

/// The Parquet type of a column: a scalar, or a list of them.
#[derive(Clone, Copy)]
pub struct ParquetType {
    pub scalar: LeafType,
    pub is_list: bool,
}

/// The Parquet type of a scalar.
#[derive(Clone, Copy, Debug)]
pub enum LeafType {
    Bool,
    Int,
    Double,
    Decimal { precision: u32, scale: u32 },
    Date,
    Timestamp { nanoseconds: bool, is_utc: bool },
    Time { nanoseconds: bool },
    Bytes,
    Text,
    Json,
}

impl ParquetType {
    pub fn of(
        ColumnStats { mut values, mut items }: ColumnStats,
        declared: Option<&Type>,
    ) -> Result<Self, Box<Problem>> {
        let ty = declared.copied().unwrap_or(Type::Any);
        let item = if let Type::Array(item) = ty { *item } else { Type::Any };
        for (seen, ty) in [(&mut values, ty), (&mut items, item)] {
            if ty != Type::Any {
                seen.add(ty);
            }
        }
        let declared = if item == Type::Any { ty } else { item }.digits();
        let is_list = values.types.iter().eq([Type::ARRAY]);
        Ok(Self { scalar: if is_list { items } else { values }.scalar(declared)?, is_list })
    }

    /// Everything is optional, so that a file's schema does not depend on whether it has a null.
    fn declared(self, name: &str) -> Result<Declared, ParquetError> {
        if !self.is_list {
            return self.scalar.declared(name);
        }
        let items = Declared::group_type_builder("list")
            .with_repetition(Repetition::REPEATED)
            .with_fields(vec![Arc::new(self.scalar.declared("element")?)]);
        let list = Declared::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
        list.with_logical_type(Some(LogicalType::List)).with_fields(vec![Arc::new(items.build()?)]).build()
    }
}

impl LeafType {
    fn declared(self, name: &str) -> Result<Declared, ParquetError> {
        let leaf = |physical, logical| {
            Declared::primitive_type_builder(name, physical)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(logical)
        };
        let builder = match self {
            Self::Bool => leaf(Physical::BOOLEAN, None),
            Self::Int => leaf(Physical::INT64, None),
            Self::Double => leaf(Physical::DOUBLE, None),
            Self::Decimal { precision, scale } => {
                let logical = Some(LogicalType::decimal(scale as i32, precision as i32));
                let builder = match precision {
                    ..=NARROW_DIGITS => leaf(Physical::INT64, logical),
                    _ => leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(16),
                };
                builder.with_precision(precision as i32).with_scale(scale as i32)
            }
            Self::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
            Self::Timestamp { nanoseconds, is_utc } => {
                let unit = if nanoseconds { TimeUnit::NANOS } else { TimeUnit::MICROS };
                leaf(Physical::INT64, Some(LogicalType::timestamp(is_utc, unit)))
            }
            Self::Time { nanoseconds } => {
                let unit = if nanoseconds { TimeUnit::NANOS } else { TimeUnit::MICROS };
                leaf(Physical::INT64, Some(LogicalType::time(false, unit)))
            }
            Self::Bytes => leaf(Physical::BYTE_ARRAY, None),
            Self::Text => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Json => leaf(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        };
        builder.build()
    }
}

pub fn schema<'n>(
    names: impl IntoIterator<Item = &'n Name>,
    shapes: &[ParquetType],
) -> Result<SchemaDescriptor, ParquetError> {
    let fields = names.into_iter().zip(shapes).map(|(name, shape)| shape.declared(name).map(Arc::new));
    let root =
        Declared::group_type_builder("schema").with_fields(fields.collect::<Result<_, _>>()?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

#[cfg(test)]
mod tests {
    use clinker_plan::Value;
    use clinker_semantics::convert::json;

    use super::*;
    use crate::tabular::parquet::write::prepare::prepare;

    /// The type of a column with these values, or why it has none.
    fn chosen(values: Vec<Value>, declared: Type) -> String {
        let mut sizes = vec![0; values.len()];
        match ParquetType::of(
            prepare(&mut Arc::new(values.into_iter().collect()), &mut sizes),
            Some(&declared),
        ) {
            Ok(ParquetType { scalar, is_list }) => {
                format!("{}{scalar:?}", if is_list { "list of " } else { "" })
            }
            Err(problem) => problem.cause,
        }
    }

    #[test]
    fn a_column_has_the_narrowest_type_that_holds_its_values() {
        for (values, expected) in [
            ("[null]", "Text"),
            ("[1, null]", "Int"),
            ("[1, 2.5]", "Double"),
            ("[1234567890123456, 2.5]", "Text"),
            ("[18446744073709551615]", "Text"),
            ("[[1, null], []]", "list of Int"),
            ("[[1], 2]", "Json"),
            ("[[[1]]]", "Json"),
            (r#"[{"a": 1}]"#, "Json"),
        ] {
            let Ok(Value::Array(items)) = json::parse(values) else { panic!("{values} is no array") };
            assert_eq!(chosen(items.to_vec(), Type::Any), expected, "{values}");
        }
    }

    #[test]
    fn a_decimal_column_has_the_digits_that_are_declared_or_needed() {
        let declared = |precision, scale| Type::Decimal(Digits::new(precision, scale).unwrap());
        for (value, ty, expected) in [
            ("1.250", Type::DECIMAL, "Decimal { precision: 18, scale: 3 }"),
            ("12345678901234567.25", Type::DECIMAL, "Decimal { precision: 38, scale: 2 }"),
            ("1.5", declared(9, 4), "Decimal { precision: 9, scale: 4 }"),
            (
                "123.5",
                declared(4, 2),
                "its values need 3 digits before the point and 2 after it, and its precision is 4",
            ),
        ] {
            assert_eq!(chosen(vec![Value::Decimal(value.parse().unwrap())], ty), expected);
        }
    }
}

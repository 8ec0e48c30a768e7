//! Brings the values of a column to its Parquet type, or says why one does not fit.

use std::ops::Range;
use std::sync::Arc;

use chrono::{NaiveDateTime, Timelike};
use clinker_columns::batch::{Column, ColumnBuilder, Data, Decimals};
use clinker_formats::json_writer::compact;
use clinker_formats::writer::Problem;
use clinker_plan::conversion::Conversion;
use clinker_plan::parquet::{LeafType, ParquetType, TimeUnit};
use clinker_plan::{Cell, Decimal, Type, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::text::{self, excerpt};

/// What the length of a string or of bytes counts for in its [`size`].
const LENGTH_BYTES: i64 = 4;

type Fitted<T> = Result<T, Box<Problem>>;

/// Converts `column` to the form that a row group takes, and adds the size of each of its values to `sizes`.
///
/// In that form a time of any kind is an int, JSON is a string, and a decimal has at most the column's places.
pub fn prepare(
    column: &mut Arc<Column>,
    ty: ParquetType,
    sizes: &mut [i64],
) -> Result<(), (usize, Box<Problem>)> {
    if let Data::Printed(..) = column.data {
        *column = Arc::new(column.converted().into_owned());
    }
    if let Some(counts) = time_counts(column, ty) {
        *column = Arc::new(Column { data: Data::Int(counts), nulls: column.nulls.clone() });
    } else if !is_ready(column, ty) {
        let (mut fitted, mut buffer) = (ColumnBuilder::with_capacity(column.len()), Vec::new());
        for row in 0..column.len() {
            let push = |cell: Cell<'_>| fitted.push(cell);
            fit(column.cell(row), ty, &mut buffer, push).map_err(|problem| (row, problem))?;
        }
        *column = Arc::new(fitted.finish());
    }
    add_sizes(column, ty.leaf, sizes);
    Ok(())
}

/// Adds the [`size`] of each value of `column` to `sizes`.
fn add_sizes(column: &Column, leaf: LeafType, sizes: &mut [i64]) {
    let first = (0..column.len()).find(|&row| !column.is_null(row));
    let Some(usual) = first.map(|row| size(column.cell(row), leaf)) else { return };
    match (&column.data, &column.nulls) {
        (Data::String(texts), None) => {
            sizes
                .iter_mut()
                .zip(&texts.ranges)
                .for_each(|(sum, range)| *sum += LENGTH_BYTES + i64::from(range.len));
        }
        (Data::String(_) | Data::Mixed(_), _) => for_each_cell(
            column,
            0..sizes.len(),
            #[inline(always)]
            |row, cell| sizes[row] += size(cell, leaf),
        ),
        // In any other form, all values have one size.
        (_, None) => sizes.iter_mut().for_each(|sum| *sum += usual),
        (_, Some(nulls)) => {
            sizes.iter_mut().zip(nulls).for_each(|(sum, &null)| *sum += usual * i64::from(!null))
        }
    }
}

/// Adds the [`size`] of `rows` to `sum`, if that varies, until the sum is `most`. Returns the rows that it has taken.
pub fn rows_within(
    column: &Column,
    rows: Range<usize>,
    ty: ParquetType,
    sum: &mut i64,
    most: i64,
) -> Range<usize> {
    if ty.lists == 0 && !matches!(ty.leaf, LeafType::Text | LeafType::Json | LeafType::Bytes) {
        return rows;
    }
    if let (Data::String(texts), None) = (&column.data, &column.nulls) {
        let all: i64 =
            texts.ranges[rows.clone()].iter().map(|range| LENGTH_BYTES + i64::from(range.len)).sum();
        if *sum + all < most {
            *sum += all;
            return rows;
        }
    }
    let last = rows.clone().find(|&row| {
        *sum += size(column.cell(row), ty.leaf);
        *sum >= most
    });
    rows.start..last.map_or(rows.end, |last| last + 1)
}

/// What is stored for a column of date-times or timestamps, if its type is the file's and no digit is lost.
fn time_counts(column: &Column, ty: ParquetType) -> Option<Vec<i64>> {
    fn counts(moments: impl ExactSizeIterator<Item = NaiveDateTime>, unit: TimeUnit) -> Option<Vec<i64>> {
        let (mut counts, per_second) =
            (Vec::with_capacity(moments.len()), i64::from(1_000_000_000 / unit.nanos()));
        for moment in moments {
            let fraction = match moment.nanosecond() {
                0 => 0,
                nanos => nanos.is_multiple_of(unit.nanos()).then(|| nanos / unit.nanos())?,
            };
            counts.push(moment.and_utc().timestamp().checked_mul(per_second)?.checked_add(fraction.into())?);
        }
        Some(counts)
    }
    match (&column.data, ty.leaf) {
        _ if ty.lists > 0 => None,
        (Data::DateTime(moments), LeafType::DateTime(unit)) => counts(moments.iter().copied(), unit),
        (Data::Timestamp(instants), LeafType::Timestamp(unit)) => {
            counts(instants.iter().map(|instant| instant.utc()), unit)
        }
        _ => None,
    }
}

/// Whether the form of `column` shows that every value fits as it is.
fn is_ready(column: &Column, ty: ParquetType) -> bool {
    match (&column.data, ty.leaf) {
        (Data::Constant(Value::Null, _), _) => true,
        _ if ty.lists > 0 => false,
        (Data::Bool(_), LeafType::Bool)
        | (Data::Int(_), LeafType::INT)
        | (Data::Float(_), LeafType::Float | LeafType::Float32)
        | (Data::String(_), LeafType::Text)
        | (Data::Date(_), LeafType::Date) => true,
        (
            Data::Decimal(Decimals::Scaled { scale: own, mantissas }),
            LeafType::Decimal { precision, scale, .. },
        ) => {
            let largest = mantissas.iter().fold(0, |most: u64, mantissa| most.max(mantissa.unsigned_abs()));
            *own <= scale && Decimal::from(largest).fits_precision(precision - (scale - own))
        }
        _ => false,
    }
}

/// Gives `take` the value that is stored for `cell`. `buffer` is room for its text.
#[inline]
fn fit<R>(
    cell: Cell<'_>,
    ty: ParquetType,
    buffer: &mut Vec<u8>,
    take: impl FnOnce(Cell<'_>) -> R,
) -> Fitted<R> {
    Ok(match (ty.leaf, cell) {
        (_, Cell::Null) => take(cell),
        _ if ty.lists > 0 => take((&list(cell, ty, buffer)?).into()),
        (LeafType::Text, Cell::String(_)) => take(cell),
        (LeafType::Text | LeafType::Json, _) => {
            buffer.clear();
            if ty.leaf == LeafType::Json || !text::scalar(buffer, cell, b' ') {
                compact(buffer, &cell.into());
            }
            take(Cell::String(str::from_utf8(buffer).expect("printed values are UTF-8")))
        }
        _ => match stored(cell, ty)? {
            Some(stored) => take(stored),
            None => take(stored((&converted(cell, ty)?).into(), ty)?.ok_or_else(|| misfit(cell))?),
        },
    })
}

fn list(cell: Cell<'_>, ty: ParquetType, buffer: &mut Vec<u8>) -> Fitted<Value> {
    let Cell::Array(items) = cell else { return Err(misfit(cell)) };
    let inner = ParquetType { lists: ty.lists - 1, ..ty };
    let items = items.iter().map(|item| fit(item.into(), inner, buffer, owned));
    Ok(items.collect::<Fitted<Vec<_>>>()?.into())
}

fn owned(cell: Cell<'_>) -> Value {
    cell.into()
}

/// What is stored for a value of the column's own type. `None` for a value of any other.
#[inline]
fn stored(cell: Cell<'_>, ty: ParquetType) -> Fitted<Option<Cell<'_>>> {
    let count = |moment, unit| since_1970(moment, unit, ty.rounds, cell).map(Cell::Int);
    Ok(Some(match (ty.leaf, cell) {
        (_, Cell::Null)
        | (LeafType::Bool, Cell::Bool(_))
        | (LeafType::Float | LeafType::Float32, Cell::Float(_))
        | (LeafType::Bytes, Cell::Bytes(_))
        | (LeafType::Date, Cell::Date(_)) => cell,
        (LeafType::Int { bits, signed }, Cell::Int(value)) => {
            int(value.into(), bits, signed).ok_or_else(|| misfit(cell))?
        }
        (LeafType::Int { bits, signed }, Cell::Decimal(value)) if value.scale() == 0 => {
            int(value.mantissa(), bits, signed).ok_or_else(|| misfit(cell))?
        }
        (LeafType::Float, Cell::Int(value)) if value.unsigned_abs() <= 1 << 53 => Cell::Float(value as f64),
        (LeafType::Decimal { precision, scale, .. }, Cell::Int(value)) => {
            decimal(value.into(), precision, scale, ty.rounds)?
        }
        (LeafType::Decimal { precision, scale, .. }, Cell::Decimal(value)) => {
            decimal(value, precision, scale, ty.rounds)?
        }
        (LeafType::DateTime(unit), Cell::DateTime(moment)) => count(moment, unit)?,
        (LeafType::DateTime(unit), Cell::Date(date)) => count(date.into(), unit)?,
        (LeafType::Timestamp(unit), Cell::Timestamp(instant)) => count(instant.utc(), unit)?,
        (LeafType::Time(unit), Cell::Time(time)) => {
            count(NaiveDateTime::default().date().and_time(time), unit)?
        }
        // A source reads a column that it only carries as a datetime in UTC, or as text.
        (LeafType::Timestamp(unit), Cell::DateTime(utc)) if !ty.is_declared => count(utc, unit)?,
        (LeafType::Bytes, Cell::String(text)) if !ty.is_declared => Cell::Bytes(text.as_bytes()),
        (LeafType::Time(unit), Cell::String("24:00:00")) if !ty.is_declared => {
            Cell::Int(86_400 * i64::from(1_000_000_000 / unit.nanos()))
        }
        _ => return Ok(None),
    }))
}

/// An unsigned int is stored as the signed one with the same bits.
fn int(value: i128, bits: u8, signed: bool) -> Option<Cell<'static>> {
    let least = if signed { -(1_i128 << (bits - 1)) } else { 0 };
    (least..least + (1 << bits)).contains(&value).then_some(Cell::Int(value as i64))
}

#[inline]
fn decimal(value: Decimal, precision: u32, scale: u32, rounds: bool) -> Fitted<Cell<'static>> {
    let Some(scaled) = value.with_scale(scale).filter(|scaled| scaled.fits_precision(precision)) else {
        let cause = format!(
            "{value} has more than the {} digits before the point that DECIMAL({precision},{scale}) holds",
            precision - scale
        );
        let help = "in the sink's `schema`, give the column a smaller `scale`, or a `precision` of up to 38";
        return Err(Problem::new(cause, help));
    };
    if value.scale() > scale && !rounds && scaled != value {
        let help = "to round it, give the column `type: decimal` and a `scale` in the sink's `schema`";
        return Err(Problem::new(
            format!("{value} has more places than the column's scale of {scale}"),
            help,
        ));
    }
    Ok(Cell::Decimal(if value.scale() > scale { scaled } else { value }))
}

/// The `unit`s from 1970 to `moment`, which stands for `cell`. Any further digits of a second are cut if it `rounds`.
#[inline]
fn since_1970(moment: NaiveDateTime, unit: TimeUnit, rounds: bool, cell: Cell<'_>) -> Fitted<i64> {
    if !rounds && !moment.nanosecond().is_multiple_of(unit.nanos()) {
        let cause =
            format!("{} has more digits of a second than the column's unit, `{}`", owned(cell), unit.name());
        let help = "in the sink's `schema`, give the column its `type` and a `unit`: `ns` keeps them, and `us` or `ms` cuts them";
        return Err(Problem::new(cause, help));
    }
    let whole = i128::from(moment.and_utc().timestamp()) * i128::from(1_000_000_000 / unit.nanos());
    i64::try_from(whole + i128::from(moment.nanosecond() / unit.nanos())).map_err(|_| {
        let cause = format!("{} is outside the years 1677 to 2262, which nanoseconds can count", owned(cell));
        Problem::new(cause, "give the column `unit: us` in the sink's `schema`")
    })
}

/// A value of another type, as a source column of the type of `ty` would read it.
#[cold]
fn converted(cell: Cell<'_>, ty: ParquetType) -> Fitted<Value> {
    let (to, scale) = match ty.leaf {
        LeafType::Bool => (Type::Bool, None),
        LeafType::Int { .. } => (Type::Int, None),
        LeafType::Float32 | LeafType::Float => (Type::Float, None),
        LeafType::Decimal { scale, .. } => (Type::DECIMAL, ty.rounds.then_some(scale)),
        LeafType::Text | LeafType::Json => (Type::String, None),
        LeafType::Bytes => (Type::Bytes, None),
        LeafType::Date => (Type::Date, None),
        LeafType::DateTime(_) => (Type::DateTime, None),
        LeafType::Timestamp(_) => (Type::Timestamp, None),
        LeafType::Time(_) => (Type::Time, None),
    };
    let conversion = Conversion { nullable: to != Type::Bytes, scale, ..Conversion::to(to) };
    conversion.value(&cell.into()).map_err(|_| refusal(cell, &format!("does not convert to {to}")))
}

#[cold]
fn misfit(cell: Cell<'_>) -> Box<Problem> {
    refusal(cell, "does not fit the column's type")
}

fn refusal(cell: Cell<'_>, fault: &str) -> Box<Problem> {
    let value = owned(cell);
    Problem::new(
        format!("the {} `{}` {fault}", value.ty(), excerpt(&value.to_string())),
        "convert it in CXL, or give the column another `type` in the sink's `schema`",
    )
}

/// The bytes that a stored value counts for beyond a null. These sizes decide where `split.max_bytes` ends a file, so
/// to change one changes what a pipeline writes.
#[inline(always)]
fn size(cell: Cell<'_>, leaf: LeafType) -> i64 {
    match cell {
        Cell::Null => 0,
        Cell::Bool(_) => 1,
        Cell::Date(_) => 4,
        Cell::Decimal(_) => 16,
        Cell::String(text) => LENGTH_BYTES + text.len() as i64,
        Cell::Bytes(bytes) => LENGTH_BYTES + bytes.len() as i64,
        Cell::Array(items) => list_size(items, leaf),
        _ if matches!(leaf, LeafType::DateTime(_) | LeafType::Timestamp(_)) => 12,
        _ => 8,
    }
}

fn list_size(items: &[Value], leaf: LeafType) -> i64 {
    4 + items.iter().map(|item| 1 + size(item.into(), leaf)).sum::<i64>()
}

/// Calls `visit` with each of `rows` and its value. Each common type has a loop of its own, so that an inlined
/// `visit` keeps only the code for that type.
#[inline(always)]
pub fn for_each_cell<'c>(column: &'c Column, rows: Range<usize>, mut visit: impl FnMut(usize, Cell<'c>)) {
    macro_rules! visit_all {
        ($row:ident => $cell:expr) => {
            for $row in rows {
                match &column.nulls {
                    Some(nulls) if nulls[$row] => visit($row, Cell::Null),
                    _ => visit($row, $cell),
                }
            }
        };
    }
    match &column.data {
        Data::Int(values) => visit_all!(row => Cell::Int(values[row])),
        Data::Float(values) => visit_all!(row => Cell::Float(values[row])),
        Data::Decimal(values) => visit_all!(row => Cell::Decimal(values.get(row))),
        Data::Date(values) => visit_all!(row => Cell::Date(values[row])),
        Data::String(texts) => visit_all!(row => Cell::String(texts.get(row))),
        _ => visit_all!(row => column.cell(row)),
    }
}

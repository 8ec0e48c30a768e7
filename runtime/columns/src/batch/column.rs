//! One value for each row, held in the most specific form that fits them all.

use std::borrow::Cow;
use std::hint::select_unpredictable;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use clinker_plan::{Cell, Timestamp, Type, TypeSet, Value};

use super::{ColumnBuilder, Decimals, MixedValues, NO_ROW, TextRange, Texts, take};

/// One value for each row. Its form is no part of its meaning: values may come in any form that can hold them.
#[derive(Clone, Debug)]
pub struct Column {
    pub data: Data,
    /// Which rows are null, if any may be; their place in `data` holds some harmless value.
    /// `Constant` and `Mixed` data hold their own nulls, and have `None` here.
    pub nulls: Option<Vec<bool>>,
}

/// The values of a [`Column`], in one of several forms.
#[derive(Clone, Debug)]
pub enum Data {
    /// One value for this many rows.
    Constant(Value, usize),
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Decimal(Decimals),
    Date(Vec<NaiveDate>),
    DateTime(Vec<NaiveDateTime>),
    Timestamp(Vec<Timestamp>),
    Time(Vec<NaiveTime>),
    String(Texts),
    /// Ints, decimals or dates that nothing has needed to convert, as the text that `Value` displays. A null
    /// has empty text. [`Column::converted`] gives the typed form.
    Printed(Type, Texts),
    Mixed(MixedValues),
}

impl Column {
    pub fn constant(value: Value, len: usize) -> Self {
        Data::Constant(value, len).into()
    }

    pub fn len(&self) -> usize {
        match &self.data {
            Data::Constant(_, len) => *len,
            Data::Bool(values) => values.len(),
            Data::Int(values) => values.len(),
            Data::Float(values) => values.len(),
            Data::Decimal(values) => values.len(),
            Data::Date(values) => values.len(),
            Data::DateTime(values) => values.len(),
            Data::Timestamp(values) => values.len(),
            Data::Time(values) => values.len(),
            Data::String(texts) | Data::Printed(_, texts) => texts.ranges.len(),
            Data::Mixed(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        match (&self.nulls, &self.data) {
            (Some(nulls), _) => nulls[row],
            (None, Data::Constant(value, _)) => value.is_null(),
            (None, Data::Mixed(values)) => values.is_null(row),
            (None, _) => false,
        }
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls[row]) {
            return Cell::Null;
        }
        match &self.data {
            Data::Constant(value, _) => value.into(),
            Data::Bool(values) => Cell::Bool(values[row]),
            Data::Int(values) => Cell::Int(values[row]),
            Data::Float(values) => Cell::Float(values[row]),
            Data::Decimal(values) => Cell::Decimal(values.get(row)),
            Data::Date(values) => Cell::Date(values[row]),
            Data::DateTime(values) => Cell::DateTime(values[row]),
            Data::Timestamp(values) => Cell::Timestamp(values[row]),
            Data::Time(values) => Cell::Time(values[row]),
            Data::String(texts) => Cell::String(texts.get(row)),
            Data::Printed(ty, texts) => read_printed(*ty, texts.get(row)),
            Data::Mixed(values) => values.value(row).into(),
        }
    }

    /// In a debug build, panics unless every value has one of the `types` that the plan gives it. `what` names the
    /// values for the message.
    #[inline]
    pub fn debug_assert_types(&self, types: TypeSet, what: impl Fn() -> String) {
        if cfg!(debug_assertions) {
            let present = (0..self.len()).filter(|&row| !self.is_null(row));
            let telling = if matches!(self.data, Data::Mixed(_)) { self.len() } else { 1 };
            for ty in present.take(telling).map(|row| self.value(row).ty()) {
                assert!(types.admits(ty), "{} has the static type `{types:?}`, but holds a {ty}", what());
            }
        }
    }

    pub fn value(&self, row: usize) -> Value {
        match &self.data {
            Data::Constant(value, _) => value.clone(),
            Data::Mixed(values) => values.value(row).clone(),
            _ => self.cell(row).into(),
        }
    }

    /// This column's values, parsed if they are `Printed`.
    pub fn converted(&self) -> Cow<'_, Self> {
        match self.data {
            Data::Printed(..) => Cow::Owned((0..self.len()).map(|row| self.cell(row)).collect()),
            _ => Cow::Borrowed(self),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let data = match &self.data {
            Data::Constant(value, _) => Data::Constant(value.clone(), rows.len()),
            Data::Bool(values) => Data::Bool(take(values, rows)),
            Data::Int(values) => Data::Int(take(values, rows)),
            Data::Float(values) => Data::Float(take(values, rows)),
            Data::Decimal(values) => Data::Decimal(values.take(rows)),
            Data::Date(values) => Data::Date(take(values, rows)),
            Data::DateTime(values) => Data::DateTime(take(values, rows)),
            Data::Timestamp(values) => Data::Timestamp(take(values, rows)),
            Data::Time(values) => Data::Time(take(values, rows)),
            Data::String(texts) => Data::String(texts.take(rows)),
            Data::Printed(ty, texts) => Data::Printed(*ty, texts.take(rows)),
            Data::Mixed(values) => Data::Mixed(values.take(rows)),
        };
        Self { data, nulls: self.nulls.as_deref().map(|nulls| take(nulls, rows)) }
    }

    /// Like [`take`](Self::take), where [`NO_ROW`] gives a null.
    pub fn take_or_null(&self, rows: &[u32]) -> Self {
        if !rows.contains(&NO_ROW) || matches!(self.data, Data::Constant(Value::Null, _)) {
            return self.take(rows);
        }
        let mut nulls: Vec<bool> = rows.iter().map(|&row| row == NO_ROW).collect();
        let mut column = match &self.data {
            _ if !nulls.contains(&false) => return Self::constant(Value::Null, rows.len()),
            Data::Mixed(values) => return Data::Mixed(values.take_or_null(rows)).into(),
            Data::Constant(value, _) => {
                return nulls.iter().map(|&null| if null { Cell::Null } else { value.into() }).collect();
            }
            _ => self.take(&Vec::from_iter(rows.iter().map(|&row| if row == NO_ROW { 0 } else { row }))),
        };
        // Writers copy such a column as it is.
        if let Data::String(texts) | Data::Printed(_, texts) = &mut column.data {
            for (range, &null) in texts.ranges.iter_mut().zip(&nulls) {
                *range = select_unpredictable(null, TextRange::default(), *range);
            }
        }
        nulls.iter_mut().zip(column.nulls.iter().flatten()).for_each(|(null, own)| *null |= own);
        Self { nulls: Some(nulls), ..column }
    }

    /// The values of all the parts, end to end.
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut builder = ColumnBuilder::default();
        parts.into_iter().for_each(|part| builder.extend(part));
        builder.finish()
    }

    /// A new column of `(part, row)` picks. It shares no text with the parts.
    pub fn gather(parts: &[&Self], picks: &[(u32, u32)]) -> Self {
        picks.iter().map(|&(part, row)| parts[part as usize].cell(row as usize)).collect()
    }
}

fn read_printed(ty: Type, text: &str) -> Cell<'_> {
    let cell = match ty {
        Type::Int => text.parse().ok().map(Cell::Int),
        Type::Decimal(_) => text.parse().ok().map(Cell::Decimal),
        _ => text.parse().ok().map(Cell::Date),
    };
    cell.expect("printed text was validated when it was read")
}

impl From<Data> for Column {
    fn from(data: Data) -> Self {
        Self { data, nulls: None }
    }
}

impl<'a> FromIterator<Cell<'a>> for Column {
    fn from_iter<I: IntoIterator<Item = Cell<'a>>>(cells: I) -> Self {
        let cells = cells.into_iter();
        let mut builder = ColumnBuilder::with_capacity(cells.size_hint().0);
        cells.for_each(|cell| builder.push(cell));
        builder.finish()
    }
}

impl FromIterator<Value> for Column {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let values = values.into_iter();
        let mut builder = ColumnBuilder::with_capacity(values.size_hint().0);
        values.for_each(|value| builder.push((&value).into()));
        builder.finish()
    }
}

/// A row of a column of numbers that a node keeps for itself: ordinals, say.
#[inline]
pub fn number(column: &Column, row: usize) -> u64 {
    if let Cell::Int(number) = column.cell(row) { number as u64 } else { u64::MAX }
}

pub fn numbers(column: &Column) -> Vec<u64> {
    (0..column.len()).map(|row| number(column, row)).collect()
}

pub fn column_of_numbers(numbers: impl Iterator<Item = u64>) -> Column {
    Data::Int(numbers.map(|number| number as i64).collect()).into()
}

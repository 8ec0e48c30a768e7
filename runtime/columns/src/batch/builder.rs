//! Builds a column from values whose types are not known beforehand.

use std::mem;

use clinker_plan::{Cell, Value};

use super::{Column, Data, Decimals, TextsBuilder};

/// Stays typed while the values are of one type or null, and turns to `Mixed` at the first that is not.
#[derive(Debug, Default)]
pub struct ColumnBuilder {
    state: PartialData,
    nulls: Vec<bool>,
}

#[derive(Debug, Default)]
enum PartialData {
    #[default]
    AllNull,
    Strings(TextsBuilder),
    Mixed(Vec<Value>),
    Other(Data),
}

impl ColumnBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self { state: PartialData::AllNull, nulls: Vec::with_capacity(rows) }
    }

    #[inline]
    pub fn push(&mut self, cell: Cell<'_>) {
        if !self.state.push(cell) {
            self.make_room_for(cell);
            self.state.push(cell);
        }
        self.nulls.push(matches!(cell, Cell::Null));
    }

    /// Pushes every value of `column`.
    pub fn extend(&mut self, column: &Column) {
        let mut done = 0;
        while done < column.len() && matches!(self.state, PartialData::AllNull) {
            self.push(column.cell(done));
            done += 1;
        }
        if !self.state.extend(&column.data, done) {
            return (done..column.len()).for_each(|row| self.push(column.cell(row)));
        }
        match &column.nulls {
            Some(nulls) => self.nulls.extend_from_slice(&nulls[done..]),
            None => self.nulls.resize(self.nulls.len() + column.len() - done, false),
        }
    }

    pub fn finish(self) -> Column {
        let data = match self.state {
            PartialData::AllNull => return Column::constant(Value::Null, self.nulls.len()),
            PartialData::Mixed(values) => return Data::Mixed(values.into()).into(),
            PartialData::Strings(texts) => Data::String(texts.finish()),
            PartialData::Other(data) => data,
        };
        Column { data, nulls: self.nulls.contains(&true).then_some(self.nulls) }
    }

    #[cold]
    fn make_room_for(&mut self, cell: Cell<'_>) {
        let (len, capacity) = (self.nulls.len(), self.nulls.capacity());
        if !matches!(self.state, PartialData::AllNull) {
            let typed = Self { state: mem::take(&mut self.state), nulls: self.nulls.clone() }.finish();
            self.state = PartialData::Mixed((0..len).map(|row| typed.value(row)).collect());
            return;
        }
        self.state = match cell {
            Cell::String(_) => PartialData::Strings(TextsBuilder::with_capacity(capacity)),
            Cell::Bool(_) => PartialData::Other(Data::Bool(Vec::with_capacity(capacity))),
            Cell::Int(_) => PartialData::Other(Data::Int(Vec::with_capacity(capacity))),
            Cell::Float(_) => PartialData::Other(Data::Float(Vec::with_capacity(capacity))),
            Cell::Decimal(first) => {
                PartialData::Other(Data::Decimal(Decimals::with_capacity(first.scale(), capacity)))
            }
            Cell::Date(_) => PartialData::Other(Data::Date(Vec::with_capacity(capacity))),
            Cell::DateTime(_) => PartialData::Other(Data::DateTime(Vec::with_capacity(capacity))),
            Cell::Timestamp(_) => PartialData::Other(Data::Timestamp(Vec::with_capacity(capacity))),
            Cell::Time(_) => PartialData::Other(Data::Time(Vec::with_capacity(capacity))),
            Cell::Null | Cell::Bytes(_) | Cell::Array(_) | Cell::Map(_) | Cell::Numeral(_) => {
                PartialData::Mixed(Vec::with_capacity(capacity))
            }
        };
        for _ in 0..len {
            self.state.push(Cell::Null);
        }
    }
}

impl PartialData {
    /// Appends the values of `more` from the row `first` on, if they have this form. Says whether it did.
    fn extend(&mut self, more: &Data, first: usize) -> bool {
        let Self::Other(data) = self else { return false };
        match (data, more) {
            (Data::Bool(values), Data::Bool(more)) => values.extend_from_slice(&more[first..]),
            (Data::Int(values), Data::Int(more)) => values.extend_from_slice(&more[first..]),
            (Data::Float(values), Data::Float(more)) => values.extend_from_slice(&more[first..]),
            (Data::Date(values), Data::Date(more)) => values.extend_from_slice(&more[first..]),
            (Data::DateTime(values), Data::DateTime(more)) => values.extend_from_slice(&more[first..]),
            (Data::Timestamp(values), Data::Timestamp(more)) => values.extend_from_slice(&more[first..]),
            (
                Data::Decimal(Decimals::Scaled { scale, mantissas }),
                Data::Decimal(Decimals::Scaled { scale: own, mantissas: more }),
            ) if scale == own => mantissas.extend_from_slice(&more[first..]),
            _ => return false,
        }
        true
    }

    /// Whether `cell` fitted.
    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> bool {
        match (self, cell) {
            (Self::AllNull, Cell::Null) => {}
            (Self::Strings(texts), Cell::String(text)) if texts.has_room(text.len()) => texts.push(text),
            (Self::Strings(texts), Cell::Null) => texts.push(""),
            (Self::Mixed(values), cell) => values.push(cell.into()),
            (Self::Other(data), cell) => match (data, cell) {
                (Data::Bool(values), Cell::Bool(value)) => values.push(value),
                (Data::Int(values), Cell::Int(value)) => values.push(value),
                (Data::Float(values), Cell::Float(value)) => values.push(value),
                (Data::Decimal(values), Cell::Decimal(value)) => values.push(value),
                (Data::Date(values), Cell::Date(value)) => values.push(value),
                (Data::DateTime(values), Cell::DateTime(value)) => values.push(value),
                (Data::Timestamp(values), Cell::Timestamp(value)) => values.push(value),
                (Data::Time(values), Cell::Time(value)) => values.push(value),
                (Data::Bool(values), Cell::Null) => values.push(Default::default()),
                (Data::Int(values), Cell::Null) => values.push(Default::default()),
                (Data::Float(values), Cell::Null) => values.push(Default::default()),
                (Data::Decimal(values), Cell::Null) => values.push_zero(),
                (Data::Date(values), Cell::Null) => values.push(Default::default()),
                (Data::DateTime(values), Cell::Null) => values.push(Default::default()),
                (Data::Timestamp(values), Cell::Null) => values.push(Default::default()),
                (Data::Time(values), Cell::Null) => values.push(Default::default()),
                _ => return false,
            },
            _ => return false,
        }
        true
    }
}

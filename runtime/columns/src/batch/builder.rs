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

    pub fn finish(self) -> Column {
        let data = match self.state {
            PartialData::AllNull => return Column::constant(Value::Null, self.nulls.len()),
            PartialData::Other(data @ Data::Mixed(_)) => return data.into(),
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
            self.state = PartialData::Other(Data::Mixed((0..len).map(|row| typed.value(row)).collect()));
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
                PartialData::Other(Data::Mixed(Vec::with_capacity(capacity)))
            }
        };
        for _ in 0..len {
            self.state.push(Cell::Null);
        }
    }
}

impl PartialData {
    /// Whether `cell` fitted.
    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> bool {
        match (self, cell) {
            (Self::AllNull, Cell::Null) => {}
            (Self::Strings(texts), Cell::String(text)) if texts.has_room(text.len()) => texts.push(text),
            (Self::Strings(texts), Cell::Null) => texts.push(""),
            (Self::Other(data), cell) => match (data, cell) {
                (Data::Bool(values), Cell::Bool(value)) => values.push(value),
                (Data::Int(values), Cell::Int(value)) => values.push(value),
                (Data::Float(values), Cell::Float(value)) => values.push(value),
                (Data::Decimal(values), Cell::Decimal(value)) => values.push(value),
                (Data::Date(values), Cell::Date(value)) => values.push(value),
                (Data::DateTime(values), Cell::DateTime(value)) => values.push(value),
                (Data::Timestamp(values), Cell::Timestamp(value)) => values.push(value),
                (Data::Time(values), Cell::Time(value)) => values.push(value),
                (Data::Mixed(values), cell) => values.push(cell.into()),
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

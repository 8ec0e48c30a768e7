//! Puts a field's values in their places, by their definition and repetition levels.

use std::hint::select_unpredictable;

use clinker_columns::batch::{Column, Data, TextRange};
use clinker_plan::{Cell, Map, Name, Value};

use super::leaf::{Decoded, Levels, Slice};
use super::schema::Node;
use super::values::{DecodeError, ValueKind};

impl Node {
    /// `decoded` has `rows` rows of each of its leaves.
    pub fn column(&self, decoded: Vec<Decoded>, rows: usize, limit: u64) -> Result<Column, DecodeError> {
        let mut slices = Vec::new();
        for leaf in decoded {
            match leaf {
                Decoded::Field(column) => return Ok(column),
                Decoded::Stored(slice) => slices.push(slice),
            }
        }
        let mut leaves = Vec::new();
        self.list_leaves(&mut leaves);
        let cursors = slices
            .into_iter()
            .zip(leaves)
            .map(|(slice, (defined, kind))| LeafCursor::new(slice, defined, kind, limit));
        let mut cursors = cursors.collect::<Result<Vec<_>, _>>()?;
        if let Self::Leaf { .. } = self {
            return Ok(cursors.remove(0).into_column(rows));
        }
        let first = self.leaves().start;
        let values = (0..rows).map(|_| self.value(&mut cursors, first)).collect::<Option<Vec<_>>>();
        values
            .map(|values| Data::Mixed(values).into())
            .ok_or_else(|| DecodeError::Damage("its parts do not agree".to_owned()))
    }

    fn list_leaves(&self, leaves: &mut Vec<(i16, ValueKind)>) {
        match self {
            Self::Leaf { defined, kind, .. } => leaves.push((*defined, *kind)),
            Self::Struct { members, .. } => members.iter().for_each(|(_, member)| member.list_leaves(leaves)),
            Self::List { item, .. } => item.list_leaves(leaves),
        }
    }

    /// Takes the next value off `cursors`, which start at the leaf `first`. `None` if one ends early.
    fn value(&self, cursors: &mut [LeafCursor], first: usize) -> Option<Value> {
        let (Self::Leaf { defined, .. } | Self::Struct { defined, .. } | Self::List { defined, .. }) = *self;
        let own = self.leaves();
        let own = own.start - first..own.end - first;
        let level = cursors[own.start].definition()?;
        let is_empty = level == defined && matches!(self, Self::List { .. });
        if level < defined || is_empty {
            cursors[own.clone()].iter_mut().for_each(|cursor| cursor.at += 1);
        }
        Some(match self {
            _ if level < defined => Value::Null,
            Self::Leaf { .. } => cursors[own.start].take()?,
            Self::Struct { members, .. } => {
                let members =
                    members.iter().map(|(name, member)| Some((name.clone(), member.value(cursors, first)?)));
                members.collect::<Option<Map>>()?.into()
            }
            Self::List { repeats, item, is_map, .. } => {
                let mut items = Vec::new();
                while !is_empty && (items.is_empty() || cursors[own.start].repetition() == Some(*repeats)) {
                    items.push(item.value(cursors, first)?);
                }
                if *is_map { items.iter().map(entry).collect::<Option<Map>>()?.into() } else { items.into() }
            }
        })
    }
}

fn entry(pair: &Value) -> Option<(Name, Value)> {
    let Value::Map(pair) = pair else { return None };
    Some((pair.get_index(0)?.1.to_string().into(), pair.get_index(1)?.1.clone()))
}

/// One leaf's typed values, and how far they have been taken.
struct LeafCursor {
    values: Column,
    levels: Levels,
    defined: i16,
    /// Among the levels, and among the values.
    at: usize,
    taken: usize,
}

impl LeafCursor {
    fn new(
        Slice { values, levels }: Slice,
        defined: i16,
        kind: ValueKind,
        limit: u64,
    ) -> Result<Self, DecodeError> {
        let row_of = |value: usize| {
            let mut places = levels.definitions.iter().enumerate().filter(|(_, level)| **level == defined);
            let place = places.nth(value).map_or(value, |(place, _)| place);
            place - levels.repetitions.iter().take(place + 1).skip(1).filter(|level| **level > 0).count()
        };
        let values = kind.column(values, limit).map_err(|flaw| match flaw {
            DecodeError::TooLong { at } => DecodeError::TooLong { at: row_of(at) },
            DecodeError::Unreadable { at, what } => DecodeError::Unreadable { at: row_of(at), what },
            damage => damage,
        })?;
        Ok(Self { values, levels, defined, at: 0, taken: 0 })
    }

    fn definition(&self) -> Option<i16> {
        if self.defined == 0 { Some(0) } else { self.levels.definitions.get(self.at).copied() }
    }

    fn repetition(&self) -> Option<i16> {
        self.levels.repetitions.get(self.at).copied()
    }

    fn take(&mut self) -> Option<Value> {
        let value = (self.taken < self.values.len()).then(|| self.values.value(self.taken));
        (self.at, self.taken) = (self.at + 1, self.taken + 1);
        value
    }

    /// The column of a leaf that is in no list.
    fn into_column(self, rows: usize) -> Column {
        if self.values.len() == rows {
            return self.values;
        }
        spread(self.values, self.levels.definitions.iter().map(|&level| level != self.defined).collect())
    }
}

/// Puts `values` in the rows that are not `nulls`.
pub fn spread(values: Column, nulls: Vec<bool>) -> Column {
    let Some(last) = values.len().checked_sub(1) else { return Column::constant(Value::Null, nulls.len()) };
    let mut next = 0;
    let picks = nulls.iter().map(|&null| {
        let pick = next.min(last) as u32;
        next += usize::from(!null);
        pick
    });
    let mut column = values.take(&picks.collect::<Vec<_>>());
    match &mut column.data {
        Data::Mixed(_) | Data::Constant(..) => {
            return nulls
                .iter()
                .enumerate()
                .map(|(row, &null)| if null { Cell::Null } else { column.cell(row) })
                .collect();
        }
        // Writers copy such a column as it is.
        Data::String(texts) => {
            for (range, &null) in texts.ranges.iter_mut().zip(&nulls) {
                *range = select_unpredictable(null, TextRange::default(), *range);
            }
        }
        _ => {}
    }
    Column { nulls: Some(nulls), ..column }
}

//! Puts a field's values in their places, by their definition and repetition levels.

use clinker_plan::{Map, Name, Value};
use clinker_runtime::batch::{Cell, Column, Data, TextRange};

use super::leaf::{Levels, Slice};
use super::schema::Node;
use super::values::{Flaw, Meaning};

impl Node {
    /// `slices` has `rows` rows of each of its leaves.
    pub fn column(&self, slices: Vec<Slice>, rows: usize, limit: u64) -> Result<Column, Flaw> {
        let mut leaves = Vec::new();
        self.list_leaves(&mut leaves);
        let strands = slices
            .into_iter()
            .zip(leaves)
            .map(|(slice, (defined, meaning))| Strand::new(slice, defined, meaning, limit));
        let mut strands = strands.collect::<Result<Vec<_>, _>>()?;
        if let Self::Leaf { .. } = self {
            return Ok(strands.remove(0).spread(rows));
        }
        let first = self.leaves().start;
        let values = (0..rows).map(|_| self.value(&mut strands, first)).collect::<Option<Vec<_>>>();
        values
            .map(|values| Data::Mixed(values).into())
            .ok_or_else(|| Flaw::Damage("its parts do not agree".to_owned()))
    }

    fn list_leaves(&self, leaves: &mut Vec<(i16, Meaning)>) {
        match self {
            Self::Leaf { defined, meaning, .. } => leaves.push((*defined, *meaning)),
            Self::Struct { members, .. } => members.iter().for_each(|(_, member)| member.list_leaves(leaves)),
            Self::List { item, .. } => item.list_leaves(leaves),
        }
    }

    /// Takes the next value off `strands`, which start at the leaf `first`. `None` if one ends early.
    fn value(&self, strands: &mut [Strand], first: usize) -> Option<Value> {
        let (Self::Leaf { defined, .. } | Self::Struct { defined, .. } | Self::List { defined, .. }) = *self;
        let own = self.leaves();
        let own = own.start - first..own.end - first;
        let level = strands[own.start].definition()?;
        let is_empty = level == defined && matches!(self, Self::List { .. });
        if level < defined || is_empty {
            strands[own.clone()].iter_mut().for_each(|strand| strand.at += 1);
        }
        Some(match self {
            _ if level < defined => Value::Null,
            Self::Leaf { .. } => strands[own.start].take()?,
            Self::Struct { members, .. } => {
                let members =
                    members.iter().map(|(name, member)| Some((name.clone(), member.value(strands, first)?)));
                members.collect::<Option<Map>>()?.into()
            }
            Self::List { repeats, item, is_map, .. } => {
                let mut items = Vec::new();
                while !is_empty && (items.is_empty() || strands[own.start].repetition() == Some(*repeats)) {
                    items.push(item.value(strands, first)?);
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
struct Strand {
    values: Column,
    levels: Levels,
    defined: i16,
    /// Among the levels, and among the values.
    at: usize,
    taken: usize,
}

impl Strand {
    fn new(
        Slice { values, levels }: Slice,
        defined: i16,
        meaning: Meaning,
        limit: u64,
    ) -> Result<Self, Flaw> {
        let row_of = |value: usize| {
            let mut places = levels.definitions.iter().enumerate().filter(|(_, level)| **level == defined);
            let place = places.nth(value).map_or(value, |(place, _)| place);
            place - levels.repetitions.iter().take(place + 1).skip(1).filter(|level| **level > 0).count()
        };
        let values = meaning.column(values, limit).map_err(|flaw| match flaw {
            Flaw::TooLong { at } => Flaw::TooLong { at: row_of(at) },
            Flaw::Unreadable { at, what } => Flaw::Unreadable { at: row_of(at), what },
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
    fn spread(self, rows: usize) -> Column {
        let Some(last) = self.values.len().checked_sub(1) else { return Column::constant(Value::Null, rows) };
        if self.values.len() == rows {
            return self.values;
        }
        let nulls: Vec<bool> = self.levels.definitions.iter().map(|&level| level != self.defined).collect();
        let mut next = 0;
        let picks = nulls.iter().map(|&null| {
            let pick = next.min(last) as u32;
            next += usize::from(!null);
            pick
        });
        let mut column = self.values.take(&picks.collect::<Vec<_>>());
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
                let blank = texts.ranges.iter_mut().zip(&nulls).filter(|(_, null)| **null);
                blank.for_each(|(range, _)| *range = TextRange::default());
            }
            _ => {}
        }
        Column { nulls: Some(nulls), ..column }
    }
}

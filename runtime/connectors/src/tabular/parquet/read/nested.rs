//! Puts a field's values in their places, by their definition and repetition levels.

use std::ops::Range;

use clinker_columns::batch::{Column, Data, MixedValues, NO_ROW, Parts};
use clinker_plan::{Cell, Map, Name, Value};

use super::leaf::{Decoded, Levels, Slice};
use super::schema::Node;
use super::values::{DecodeError, ValueKind};

/// One leaf's typed values, and the levels that say where they stand.
struct LeafValues {
    values: Column,
    levels: Levels,
}

/// The levels at which a node has a value or a null: those of the rows, or of the elements of the list around it.
#[derive(Clone, Copy, Default)]
struct Scope {
    least_definition: i16,
    most_repetition: i16,
}

impl Node {
    /// `decoded` has `rows` rows of each of its leaves. Gives the values of the rows `kept`, or of all.
    pub fn column(
        &self,
        decoded: Vec<Decoded>,
        rows: usize,
        kept: Option<&[u32]>,
        limit: u64,
    ) -> Result<Column, DecodeError> {
        let narrowed = |column: Column| kept.map(|kept| column.take(kept)).unwrap_or(column);
        let mut kinds = Vec::new();
        self.list_leaves(&mut kinds);
        let mut leaves = Vec::new();
        for (leaf, (defined, kind)) in decoded.into_iter().zip(kinds) {
            match leaf {
                Decoded::Field(column) => return Ok(narrowed(column)),
                Decoded::Coded(coded) => return Ok(coded.column(kept)),
                Decoded::Stored(slice) => leaves.push(LeafValues::new(slice, defined, kind, limit)?),
            }
        }
        leaves.reverse();
        self.assemble(&mut leaves, Scope::default())
            .filter(|column| column.len() == rows)
            .map(narrowed)
            .ok_or_else(|| DecodeError::Damage("its parts do not agree".to_owned()))
    }

    fn list_leaves(&self, leaves: &mut Vec<(i16, ValueKind)>) {
        match self {
            Self::Leaf { defined, kind, .. } => leaves.push((*defined, *kind)),
            Self::Struct { members, .. } => members.iter().for_each(|(_, member)| member.list_leaves(leaves)),
            Self::List { item, .. } => item.list_leaves(leaves),
        }
    }

    /// Pops this node's `leaves`, and gives its values in `scope`. `None` if their levels disagree.
    fn assemble(&self, leaves: &mut Vec<LeafValues>, scope: Scope) -> Option<Column> {
        let (Self::Leaf { defined, .. } | Self::Struct { defined, .. } | Self::List { defined, .. }) = *self;
        let first = leaves.last()?;
        let in_scope = first.levels().filter(|&levels| scope.holds(levels));
        let (rows, present) = rows_of(in_scope.map(|(definition, _)| definition < defined));
        let parts = match self {
            Self::Leaf { .. } => {
                let values = leaves.pop().filter(|leaf| leaf.values.len() == present)?.values;
                return Some(if present == rows.len() { values } else { values.take_or_null(&rows) });
            }
            Self::Struct { members, .. } => {
                let inner = Scope { least_definition: defined.max(scope.least_definition), ..scope };
                let mut columns: Vec<(Name, Column)> = Vec::new();
                for (name, member) in members {
                    let column = member.assemble(leaves, inner).filter(|column| column.len() == present)?;
                    match columns.iter_mut().find(|(earlier, _)| earlier == name) {
                        Some((_, earlier)) => *earlier = column,
                        None => columns.push((name.clone(), column)),
                    }
                }
                Parts::Maps {
                    orders: vec![(0..columns.len()).collect()],
                    members: columns,
                    order_of: vec![0; present],
                }
            }
            Self::List { repeats, item, is_map, .. } => {
                let inner = Scope { least_definition: defined + 1, most_repetition: *repeats };
                let (mut ranges, mut count) = (Vec::<Range<u32>>::with_capacity(present), 0);
                for levels in first.levels() {
                    if scope.holds(levels) && levels.0 >= defined {
                        ranges.push(count..count);
                    }
                    if inner.holds(levels) {
                        count += 1;
                        ranges.last_mut()?.end = count;
                    }
                }
                let elements =
                    item.assemble(leaves, inner).filter(|column| column.len() == count as usize)?;
                if *is_map {
                    return Some(maps(&ranges, &elements)?.take_or_null(&rows));
                }
                Parts::Arrays { ranges, elements }
            }
        };
        Some(Data::Mixed(MixedValues::nested(parts, rows)).into())
    }
}

/// A map of each range of `pairs`, which are structs of a key and a value.
fn maps(ranges: &[Range<u32>], pairs: &Column) -> Option<Column> {
    let entry = |row: u32| {
        let Cell::Map(pair) = pairs.cell(row as usize) else { return None };
        Some((pair.get_index(0)?.1.to_string().into(), pair.get_index(1)?.1.clone()))
    };
    let map = |range: &Range<u32>| range.clone().map(entry).collect::<Option<Map>>().map(Value::from);
    Some(Data::Mixed(ranges.iter().map(map).collect::<Option<_>>()?).into())
}

impl Scope {
    fn holds(self, (definition, repetition): (i16, i16)) -> bool {
        (definition >= self.least_definition) & (repetition <= self.most_repetition)
    }
}

impl LeafValues {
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
        Ok(Self { values, levels })
    }

    /// Each definition level, with its repetition level.
    fn levels(&self) -> impl Iterator<Item = (i16, i16)> {
        let Levels { definitions, repetitions, .. } = &self.levels;
        let level = |levels: &[i16], at: usize| levels.get(at).copied().unwrap_or(0);
        (0..definitions.len().max(self.values.len()))
            .map(move |at| (level(definitions, at), level(repetitions, at)))
    }
}

/// Numbers the places that are not `nulls`, and counts them. The others get [`NO_ROW`].
pub fn rows_of(nulls: impl Iterator<Item = bool>) -> (Vec<u32>, usize) {
    let mut count = 0;
    let rows = nulls.map(|null| {
        count += u32::from(!null);
        if null { NO_ROW } else { count - 1 }
    });
    (rows.collect(), count as usize)
}

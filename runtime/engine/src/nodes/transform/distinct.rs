//! The keys that one `distinct` statement has seen.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Column, flagged};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_count};
use clinker_columns::memory::{HashedKeys, KeyMap, Memory};
use clinker_columns::sync::lock;
use clinker_plan::Value;

use crate::eval::Selection;
use crate::failures::{groups_in, groups_value};

/// The keys that one `distinct` statement has seen, each with the failure groups of its first row.
pub struct Distinct(Mutex<Option<KeyMap>>);

/// What the `distinct` statements have decided about the rows of one batch.
#[derive(Default)]
pub struct DistinctDecisions {
    /// By statement and row: whether its key was new. A row that is run again, because it was first tried among too
    /// many, must not be taken for its own duplicate.
    is_first: Vec<Vec<Option<bool>>>,
    /// The failure groups of each row, if the batch has any.
    groups: Option<Arc<Column>>,
    /// The duplicates whose original could be withdrawn without them, each with the failure groups of that original.
    pub displaced: BTreeMap<u32, Value>,
}

impl DistinctDecisions {
    pub fn new(groups: Option<Arc<Column>>) -> Self {
        Self { groups, ..Self::default() }
    }
}

impl Distinct {
    pub fn new(memory: &Memory) -> Self {
        memory.expect_tables();
        Self(Mutex::new(Some(KeyMap::new(memory, memory.budget().holder()))))
    }

    /// The `rows` whose key is new to this statement, which is number `statement`. To be called in the block's turn.
    pub fn firsts(
        &self,
        keys: &HashedKeys,
        rows: &Selection,
        statement: usize,
        decisions: &mut DistinctDecisions,
    ) -> Result<Selection> {
        let mut seen = lock(&self.0);
        let seen = seen.as_mut().expect("no record comes after the stage has finished");
        let DistinctDecisions { is_first, groups, displaced } = decisions;
        is_first.resize(is_first.len().max(statement + 1), Vec::new());
        let decisions = &mut is_first[statement];
        decisions.resize(decisions.len().max(rows.last().map_or(0, |&last| last as usize + 1)), None);
        let mut is_new = vec![true; rows.len()];
        match groups {
            None => seen.insert(keys, |_, _| {}, |position, _| is_new[position] = false)?,
            Some(groups) => {
                let own = |position: usize| groups_in(groups.cell(rows[position] as usize));
                let put = |position, out: &mut Vec<u8>| own(position).for_each(|group| put_count(group, out));
                seen.insert(keys, put, |position, stored| {
                    is_new[position] = false;
                    let mut stored = Reader(stored);
                    let theirs = std::iter::from_fn(|| (!stored.0.is_empty()).then(|| stored.count()));
                    let foreign =
                        groups_value(theirs.filter(|&group| own(position).all(|own| own != group)).collect());
                    if !matches!(foreign, Value::Null) {
                        displaced.insert(rows[position], foreign);
                    }
                })?
            }
        }
        for (is_new, &row) in is_new.iter_mut().zip(rows.iter()) {
            *is_new = *decisions[row as usize].get_or_insert(*is_new);
        }
        Ok(flagged(rows, &is_new).into_iter().collect())
    }

    pub fn release(&self) {
        *lock(&self.0) = None;
    }
}

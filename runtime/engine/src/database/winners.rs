//! Chooses the one row of each key that a merge applies: the newest, and the last among equals.
//!
//! Only the keys are sorted, so the winners keep their order and the database sees each key once.

use std::sync::atomic::{AtomicU64, Ordering};

use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, Sorter};
use clinker_columns::order::KeyEncoder;
use clinker_formats::writer::NamedColumns;
use clinker_plan::database::Load;
use clinker_plan::{Cell, Name, Type};
use clinker_semantics::order::key::write_text;
use clinker_semantics::text;

use super::Loading;
use crate::context::{BlockId, Context};

/// The keys of a sink's rows so far.
pub struct Contest {
    /// The columns of the key, each with whether it may hold values of several types.
    key: Vec<(usize, bool)>,
    newest_by: Option<usize>,
    /// Its payload is the row's ordinal, and the length of the part of its sort key that is the table's key.
    sorter: Sorter,
    rows: AtomicU64,
}

/// Which rows have won, by ordinal.
pub struct Winners {
    bits: Vec<u64>,
    next: usize,
}

impl Contest {
    /// `None` if the sink applies all its rows.
    pub fn of(loading: &Loading, memory: &Memory) -> Option<Self> {
        let Load::Table(load) = &loading.sink.load else { return None };
        let place = |name: &Name| loading.columns.iter().position(|(own, _)| own == name);
        let key = load
            .key
            .iter()
            .filter_map(place)
            .map(|column| (column, loading.columns[column].1.ty == Type::Any));
        load.merge.picks_winners().then(|| Self {
            key: key.collect(),
            newest_by: load.merge.newest_by.as_ref().and_then(place),
            sorter: Sorter::new(memory),
            rows: AtomicU64::new(0),
        })
    }

    /// Enters the next rows, in their block's turn.
    pub fn enter(&self, table: &NamedColumns, block: BlockId) -> Result<()> {
        let encoder = |column: usize| KeyEncoder::ascending(&[&*table.columns[column].1]);
        let parts =
            Vec::from_iter(self.key.iter().map(|&(column, is_mixed)| (column, is_mixed, encoder(column))));
        let (newest, first) =
            (self.newest_by.map(encoder), self.rows.fetch_add(table.len as u64, Ordering::Relaxed));
        let (mut entries, mut key, mut spelt) =
            (self.sorter.block(block.worker, block.number), Vec::new(), Vec::new());
        for row in 0..table.len {
            key.clear();
            for (column, is_mixed, encoder) in &parts {
                spelt.clear();
                // One column of the table takes the number 1 and the text `1` for the same.
                let cell = is_mixed
                    .then(|| table.columns[*column].1.cell(row))
                    .filter(|cell| !matches!(cell, Cell::Null));
                match cell.is_some_and(|cell| text::scalar(&mut spelt, cell, b' ')) {
                    true => write_text(&spelt, &mut key),
                    false => encoder.write(row, &mut key),
                }
            }
            let payload = (u128::from(first + row as u64) << 64 | key.len() as u128).to_le_bytes();
            newest.iter().for_each(|newest| newest.write(row, &mut key));
            entries.push(|out| out.extend_from_slice(&key), &payload)?;
        }
        Ok(())
    }

    /// Equal sort keys come out as they were entered, so the last entry of each key has won.
    pub fn finish(&self, context: &Context<'_>) -> Result<Winners> {
        let mut bits = vec![0_u64; self.rows.load(Ordering::Relaxed).div_ceil(64) as usize];
        let (mut last_key, mut leader) = (Vec::new(), None::<usize>);
        for chunk in self.sorter.finish()? {
            context.check_cancelled()?;
            for (key, payload) in chunk?.load()?.iter() {
                let payload = u128::from_le_bytes(payload.try_into().expect("`enter` wrote it"));
                let (ordinal, key) = ((payload >> 64) as usize, &key[..payload as u64 as usize]);
                if let Some(beaten) = leader.replace(ordinal).filter(|_| *key == last_key) {
                    bits[beaten / 64] &= !(1 << (beaten % 64));
                }
                bits[ordinal / 64] |= 1 << (ordinal % 64);
                key.clone_into(&mut last_key);
            }
        }
        Ok(Winners { bits, next: 0 })
    }
}

impl Winners {
    /// The winners among the next `count` rows.
    pub fn among_next(&mut self, count: usize) -> Vec<u32> {
        let first = self.next;
        self.next += count;
        let has_won = |ordinal: usize| self.bits[ordinal / 64] >> (ordinal % 64) & 1 == 1;
        (0..count as u32).filter(|&row| has_won(first + row as usize)).collect()
    }
}

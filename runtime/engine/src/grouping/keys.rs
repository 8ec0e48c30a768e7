//! The keys of some rows, as bytes that are equal, and ordered, as the values are.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, Data};
use clinker_columns::cpu;
use clinker_columns::order::KeyEncoder;
use clinker_plan::schema::{NullOrder, SortKey};
use clinker_plan::{Cell, Place, Schema, Slot};
use clinker_semantics::fault::Fault;
use clinker_semantics::order::write_int;
use clinker_semantics::scalar::type_name;

use crate::eval::Report;

/// Lets any key be loaded as one vector.
const PADDING: usize = 16;

/// The encoded key of each of some rows.
pub struct Keys {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Keys {
    /// The keys of `len` rows, in which each column ascends, with nulls last.
    pub fn new(columns: &[&Column], len: usize) -> Self {
        let constant = columns.iter().take_while(|column| matches!(column.data, Data::Constant(..))).count();
        let mut prefix = Vec::new();
        KeyEncoder::ascending(&columns[..constant]).write(0, &mut prefix);
        if let [Column { data: Data::Int(values), nulls: None }] = columns[constant..] {
            return cpu::with_best_simd(
                #[inline(always)]
                || {
                    Self::written(
                        &prefix,
                        len,
                        #[inline(always)]
                        |row, out| write_int(values[row], out),
                    )
                },
            );
        }
        let encoder = KeyEncoder::ascending(&columns[constant..]);
        Self::written(&prefix, len, |row, out| encoder.write(row, out))
    }

    /// `len` keys, each of which is `prefix` and then what `write` appends.
    #[inline(always)]
    pub(super) fn written(prefix: &[u8], len: usize, write: impl Fn(usize, &mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity(len * (prefix.len() + 8) + PADDING);
        let mut bounds = vec![0; len + 1];
        for row in 0..len {
            prefix.iter().for_each(|&byte| bytes.push(byte));
            write(row, &mut bytes);
            bounds[row + 1] = bytes.len();
        }
        bytes.extend([0; PADDING]);
        Self { bytes, bounds }
    }

    /// Keys that were encoded before.
    pub fn of_bytes<'k>(keys: impl Iterator<Item = &'k [u8]>) -> Self {
        let keys: Vec<_> = keys.collect();
        Self::written(&[], keys.len(), |row, out| out.extend_from_slice(keys[row]))
    }

    pub fn of_slots(batch: &Batch, slots: impl IntoIterator<Item = Slot>) -> Self {
        Self::new(&slots.into_iter().map(|slot| &**batch.column(slot)).collect::<Vec<_>>(), batch.len())
    }

    /// The keys by which `order` sorts the rows of `batch`.
    pub fn sorting(batch: &Batch, order: &[SortKey]) -> Self {
        let encoder = KeyEncoder::new(order, batch);
        Self::written(&[], batch.len(), |row, out| encoder.write(row, out))
    }

    pub fn of_columns(columns: &[Arc<Column>], len: usize) -> Self {
        Self::new(&columns.iter().map(|column| &**column).collect::<Vec<_>>(), len)
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The length of them all.
    pub fn bytes(&self) -> usize {
        self.bounds[self.count()]
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.bounds[row]..self.bounds[row + 1]]
    }

    /// The 16 bytes with which a key starts, whatever follows it included, and its length.
    #[inline]
    pub(super) fn load(&self, row: usize) -> (u128, usize) {
        let start = self.bounds[row];
        let head = self.bytes[start..].first_chunk().expect("the keys are padded");
        (u128::from_le_bytes(*head), self.bounds[row + 1] - start)
    }

    /// The first bytes of a key as a number, which settles most comparisons.
    #[inline]
    pub fn head(&self, row: usize) -> u128 {
        let (bytes, len) = self.load(row);
        bytes.swap_bytes() & !u128::MAX.checked_shr(8 * len.min(PADDING) as u32).unwrap_or(0)
    }

    /// Whether the [head](Self::head) has all of a key, so that a key with the same head is the same.
    #[inline]
    pub fn is_short(&self, row: usize) -> bool {
        self.bounds[row + 1] - self.bounds[row] <= PADDING
    }

    /// The rows in the order of their keys, and equal ones in their own.
    pub fn sorted_rows(&self) -> Vec<u32> {
        let mut rows: Vec<_> = (0..self.count()).map(|row| (self.head(row), row as u32)).collect();
        let key = |row: u32| self.get(row as usize);
        rows.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// Where each run of equal keys starts, and where the last one ends.
    pub fn runs(&self) -> Vec<usize> {
        let starts = (0..self.count()).filter(|&row| row == 0 || self.get(row) != self.get(row - 1));
        starts.chain([self.count()]).collect()
    }
}

pub fn ascending(slot: Slot) -> SortKey {
    SortKey { slot, descending: false, nulls: NullOrder::Last }
}

/// Fails each of `rows` that has an array or a map in a key.
pub fn screen_keys(
    batch: &Batch,
    schema: &Schema,
    keys: &[Slot],
    rows: &[u32],
    place: Place,
    report: &mut Report,
) {
    for &slot in keys {
        let column = batch.column(slot);
        if !matches!(column.data, Data::Mixed(_) | Data::Constant(..)) {
            continue;
        }
        for &row in rows {
            if let cell @ (Cell::Array(_) | Cell::Map(_)) = column.cell(row as usize) {
                let name = &schema.field(slot).name;
                let mut fault = Fault::new(format!("the key `{name}` cannot be {}", type_name(cell)));
                fault.blame.place = place;
                report.fail(row, fault);
            }
        }
    }
}

/// Of the spellings of one key, the one that is written: a decimal with no trailing zeros, and zero unsigned.
pub fn canonical(keys: &Arc<Column>) -> Arc<Column> {
    let plain = |row| match keys.cell(row) {
        Cell::Decimal(value) => Cell::Decimal(value.normalize()),
        Cell::Float(value) => Cell::Float(value + 0.0),
        other => other,
    };
    match keys.data {
        Data::Decimal(_) | Data::Float(_) | Data::Mixed(_) => Arc::new((0..keys.len()).map(plain).collect()),
        _ => keys.clone(),
    }
}

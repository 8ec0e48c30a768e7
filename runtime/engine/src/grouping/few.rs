//! Shortcuts for a batch whose rows fall into a few groups: each key is encoded once, and each total is added once.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data, Decimals, TextRange};
use clinker_columns::cpu;
use clinker_plan::Decimal;
use clinker_semantics::sum::ExactSum;

use super::dense::int_keys;
use super::{KeyTable, Keys};

/// The most groups for which the shortcuts are tried.
const FEW: usize = 256;
/// The most groups for which a vector pass for each group beats one pass that stores a total for every row.
const VERY_FEW: usize = 8;
/// A batch of fewer rows does not repay the setting up.
const MIN_ROWS: usize = 64;

impl KeyTable {
    /// As [`insert`](Self::insert), for the keys of `len` rows of `columns`.
    pub fn insert_columns(&mut self, columns: &[Arc<Column>], len: usize) -> Vec<u32> {
        if let Some(numbers) = int_keys(columns).filter(|_| len > 0).and_then(|keys| self.insert_dense(keys))
        {
            return numbers;
        }
        let is_worthwhile = len >= MIN_ROWS && self.count() <= FEW;
        let Some(Classes { mut of_rows, firsts }) =
            is_worthwhile.then(|| Classes::of(columns, len)).flatten()
        else {
            return self.insert(&Keys::of_columns(columns, len));
        };
        let samples: Vec<_> = columns.iter().map(|column| Arc::new(column.take(&firsts))).collect();
        let numbers = self.insert(&Keys::of_columns(&samples, firsts.len()));
        of_rows.iter_mut().for_each(|class| *class = numbers[*class as usize]);
        of_rows
    }
}

/// Sets of rows that have the same key, numbered in the order of their first rows. Two sets may have one key.
struct Classes {
    of_rows: Vec<u32>,
    firsts: Vec<u32>,
}

impl Classes {
    /// `None` if there are more than a few, or a column has no quick form.
    fn of(columns: &[Arc<Column>], len: usize) -> Option<Self> {
        let mut classes = Self { of_rows: vec![0; len], firsts: vec![0] };
        let mut packed = PackedCodes { words: vec![0; len], bits: 0 };
        for column in columns {
            match &column.data {
                Data::Constant(..) => {}
                Data::Bool(values) => packed.push(1, values, u64::from)?,
                Data::Int(values) => classes.refine(values.iter().map(|&value| value as u64))?,
                // In so little text the rows share their strings, as those of a Parquet dictionary do.
                Data::String(texts) if texts.buffer.text().len() < len.min(1 << 8) => {
                    packed.push(16, &texts.ranges, |range| {
                        u64::from(range.start) << 8 | u64::from(range.len)
                    })?;
                }
                Data::String(texts) => {
                    let text = texts.buffer.padded();
                    classes.refine(texts.ranges.iter().map(|&range| word_of(text, range)))?;
                }
                _ => return None,
            }
            if let Some(nulls) = &column.nulls {
                packed.push(1, nulls, u64::from)?;
            }
        }
        if packed.bits > 0 {
            classes.refine(packed.words.into_iter())?;
        }
        Some(classes)
    }

    /// Splits each class by a word for each row. `None` if that makes too many.
    fn refine(&mut self, words: impl Iterator<Item = u64>) -> Option<()> {
        const SLOTS: usize = 4 * FEW;
        const FREE: u32 = u32::MAX;
        // A word, the class that it splits, and the class that results.
        let mut slots = [(0, FREE, 0); SLOTS];
        self.firsts.clear();
        for (row, (class, word)) in self.of_rows.iter_mut().zip(words).enumerate() {
            let mixed = (word ^ u64::from(*class) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mut at = (mixed >> (64 - SLOTS.ilog2())) as usize;
            while (slots[at].0, slots[at].1) != (word, *class) {
                if slots[at].1 != FREE {
                    at = (at + 1) % SLOTS;
                } else if self.firsts.len() < FEW {
                    slots[at] = (word, *class, self.firsts.len() as u32);
                    self.firsts.push(row as u32);
                } else {
                    return None;
                }
            }
            *class = slots[at].2;
        }
        Some(())
    }
}

/// The narrow codes of several columns, side by side in one word for each row, so that one pass tells them apart.
struct PackedCodes {
    words: Vec<u64>,
    bits: u32,
}

impl PackedCodes {
    /// Adds a `code` of `bits` for each of `values`. `None` if the words are full.
    fn push<T: Copy>(&mut self, bits: u32, values: &[T], code: impl Fn(T) -> u64) -> Option<()> {
        self.bits += bits;
        self.words.iter_mut().zip(values).for_each(|(word, &value)| *word = *word << bits | code(value));
        (self.bits <= u64::BITS).then_some(())
    }
}

/// A word that only equal strings share: the bytes of a short one, or where a longer one lies. The rows of a Parquet
/// dictionary all point at one copy.
#[inline(always)]
fn word_of(padded: &[u8], TextRange { start, len }: TextRange) -> u64 {
    let head = padded[start as usize..].first_chunk().expect("a buffer is padded");
    // The lowest bit tells the two apart.
    let short = (u64::from_le_bytes(*head) & ((1 << (8 * (len % 8))) - 1)) << 8 | u64::from(len) << 1;
    let long = u64::from(start) << 32 | u64::from(len) << 1 | 1;
    if len < 8 { short } else { long }
}

/// Adds each value of `column` to the sum of its group, if there are few groups and 64 bits hold their totals.
/// Otherwise it changes nothing, and returns false.
pub(super) fn add_subtotals(sums: &mut [ExactSum], groups: &[u32], column: &Column) -> bool {
    let (mantissas, scale, places) = match &column.data {
        _ if sums.len() > FEW || groups.len() < MIN_ROWS || column.nulls.is_some() => return false,
        Data::Int(values) => (values, None, None),
        Data::Decimal(Decimals::Scaled { scale, mantissas }) => (mantissas, Some(*scale), None),
        Data::Decimal(Decimals::Aligned { scale, mantissas, places }) => {
            (mantissas, Some(*scale), Some(places))
        }
        _ => return false,
    };
    let places = places.map(Vec::as_slice);
    let found = match sums.len() {
        count @ ..=VERY_FEW => cpu::with_best_simd(
            #[inline(always)]
            || subtotals_by_group(count, groups, mantissas, places),
        ),
        count => subtotals_by_row(count, groups, mantissas, places),
    };
    let Some(subtotals) = found else { return false };
    for (sum, Subtotal { total, terms, most_places }) in sums.iter_mut().zip(subtotals) {
        match scale {
            _ if terms == 0 => continue,
            Some(scale) if places.is_some() => {
                sum.add_decimal(Decimals::aligned_value(total, scale, most_places))
            }
            Some(scale) => sum.add_decimal(Decimal::new(total, scale)),
            None => sum.add_integer(total.into()),
        }
        sum.tally(terms - 1);
    }
    true
}

/// Adds each group's number of rows to its count, if there are very few groups. Otherwise it returns false.
pub(super) fn add_counts(counts: &mut [u64], groups: &[u32]) -> bool {
    let are_few = counts.len() <= VERY_FEW && u32::try_from(groups.len()).is_ok();
    if are_few {
        for (count, wanted) in counts.iter_mut().zip(0..) {
            *count += u64::from(groups.iter().map(|&group| u32::from(group == wanted)).sum::<u32>());
        }
    }
    are_few
}

/// The rows of one group in a batch.
#[derive(Clone, Copy, Default)]
struct Subtotal {
    total: i64,
    terms: u64,
    /// Of any of its terms, where they differ. A sum has as many.
    most_places: u8,
}

/// `None` if a total overflows.
fn subtotals_by_row(
    count: usize,
    groups: &[u32],
    mantissas: &[i64],
    places: Option<&[u8]>,
) -> Option<Vec<Subtotal>> {
    let mut subtotals = vec![Subtotal::default(); count];
    for (row, (&group, &mantissa)) in groups.iter().zip(mantissas).enumerate() {
        let own = &mut subtotals[group as usize];
        (own.total, own.terms) = (own.total.checked_add(mantissa)?, own.terms + 1);
        if let Some(places) = places {
            own.most_places = own.most_places.max(places[row]);
        }
    }
    Some(subtotals)
}

/// `None` if a total could overflow. The loops have no branch and no store, so that they are vectorised.
#[inline(always)]
fn subtotals_by_group(
    count: usize,
    groups: &[u32],
    mantissas: &[i64],
    places: Option<&[u8]>,
) -> Option<Vec<Subtotal>> {
    let mut magnitudes = 0_i64;
    for &mantissa in mantissas {
        magnitudes |= mantissa ^ (mantissa >> 63);
    }
    magnitudes.checked_add(1)?.checked_mul(mantissas.len() as i64)?;
    let mut subtotals = Vec::with_capacity(count);
    for wanted in 0..count as u32 {
        let (mut total, mut terms, mut most_places) = (0_i64, 0_i64, 0_u32);
        for (&group, &mantissa) in groups.iter().zip(mantissas) {
            let mask = -i64::from(group == wanted);
            (total, terms) = (total + (mantissa & mask), terms - mask);
        }
        for (&group, &own) in groups.iter().zip(places.unwrap_or_default()) {
            most_places = u32::max(most_places, u32::from(own) * u32::from(group == wanted));
        }
        subtotals.push(Subtotal { total, terms: terms as u64, most_places: most_places as u8 });
    }
    Some(subtotals)
}

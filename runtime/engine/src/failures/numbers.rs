//! A set of numbers that mostly lie close together, at about a bit each.

use clinker_plan::Cell;
use foldhash::HashMap;

use super::groups_in;

#[derive(Default)]
pub struct Numbers(HashMap<u128, [u64; PAGE_WORDS]>);

const PAGE_WORDS: usize = 16;

impl Numbers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn contains(&self, number: u128) -> bool {
        let (page, word, bit) = place(number);
        self.0.get(&page).is_some_and(|page| page[word] & bit != 0)
    }

    /// Whether it contains any of the numbers in `cell`.
    pub fn contains_any(&self, cell: Cell<'_>) -> bool {
        groups_in(cell).any(|number| self.contains(number.into()))
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().any(|(page, ours)| {
            other.0.get(page).is_some_and(|theirs| ours.iter().zip(theirs).any(|(a, b)| a & b != 0))
        })
    }

    /// Returns whether the number is new.
    pub fn insert(&mut self, number: u128) -> bool {
        let (page, word, bit) = place(number);
        let word = &mut self.0.entry(page).or_default()[word];
        std::mem::replace(word, *word | bit) & bit == 0
    }

    pub fn absorb(&mut self, other: Self) {
        for (page, theirs) in other.0 {
            self.0.entry(page).or_default().iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours |= theirs);
        }
    }
}

#[inline]
fn place(number: u128) -> (u128, usize, u64) {
    (number / (64 * PAGE_WORDS as u128), (number / 64) as usize % PAGE_WORDS, 1 << (number % 64))
}

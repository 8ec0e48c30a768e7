//! A set of small numbers that also gives each member's rank, as the index of int keys too sparse for an array.
//!
//! A key that is absent, as most are after a filter on the build side, costs the test of one bit.

/// A bit for each number, in words of 64.
pub struct RankedBitmap {
    words: Vec<u64>,
    /// How many members come before each word.
    ranks: Vec<u32>,
}

impl RankedBitmap {
    /// None of `members`, which may repeat, is above `greatest`.
    pub fn new(members: impl Iterator<Item = u64>, greatest: u64) -> Self {
        let mut words = vec![0_u64; (greatest / 64) as usize + 1];
        members.for_each(|member| words[(member / 64) as usize] |= 1 << (member % 64));
        let mut count = 0;
        let rank = |word: &u64| {
            count += word.count_ones();
            count - word.count_ones()
        };
        Self { ranks: words.iter().map(rank).collect(), words }
    }

    /// How many members are less than `number`, if that is one.
    #[inline]
    pub fn rank(&self, number: u64) -> Option<usize> {
        let (index, bit) = (usize::try_from(number / 64).ok()?, 1 << (number % 64));
        let word = self.words.get(index).filter(|&word| word & bit != 0)?;
        Some((self.ranks[index] + (word & (bit - 1)).count_ones()) as usize)
    }
}

//! Parses numbers of up to eight bytes many at a time, with no branch, so that the compiler uses vectors.

use clinker_columns::batch::TextRange;

use super::direct::{ZEROS, over_nine};

const TILE: usize = 64;

/// A number as it is printed: `-12`, or `12.50` with just so many places.
#[derive(Clone, Copy)]
pub struct Short {
    places: u32,
    most_digits: u32,
}

impl Short {
    pub const INT: Self = Self { places: 0, most_digits: 8 };

    pub fn decimal(places: u32, precision: Option<u32>) -> Option<Self> {
        (places <= 6).then_some(Self { places, most_digits: precision.unwrap_or(8) })
    }

    /// Gives `take` the first row of each tile and its mantissas, until a tile holds any other text. Returns
    /// how many rows that makes.
    #[inline(always)]
    pub fn parse(
        self,
        text: &[u8],
        ranges: &[TextRange],
        mut take: impl FnMut(usize, &[i64; TILE]),
    ) -> usize {
        let mut done = 0;
        for tile in ranges.as_chunks::<TILE>().0 {
            let (mut words, mut mantissas, mut valid) = ([0; TILE], [0; TILE], true);
            for (word, range) in words.iter_mut().zip(tile) {
                let start = range.start as usize;
                *word = u64::from_le_bytes(text[start..start + 8].try_into().expect("they are eight"));
            }
            for row in 0..TILE {
                let (mantissa, is_valid) = self.word(words[row], tile[row].len.into());
                (mantissas[row], valid) = (mantissa, valid & is_valid);
            }
            if !valid {
                break;
            }
            take(done, &mantissas);
            done += TILE;
        }
        done
    }

    #[inline(always)]
    fn word(self, word: u64, len: i64) -> (i64, bool) {
        let (places, points) = (i64::from(self.places), i64::from(self.places > 0));
        let negative = word & 0xff == u64::from(b'-');
        let (unsigned, size) = (if negative { word >> 8 } else { word } ^ ZEROS, len - i64::from(negative));
        // The last digit goes to the highest byte, and then those before the point close its gap.
        let aligned = unsigned << ((64 - 8 * size) & 63);
        let point_at = 8 * (7 - places);
        let point = if points == 1 { 0xff << point_at } else { 0 };
        let before = if points == 1 { (1 << point_at) - 1 } else { 0 };
        let digits = aligned & !(point | before) | (aligned & before) << 8;

        let whole = size - places - points;
        let valid = (over_nine(digits) | (aligned ^ u64::from_ne_bytes([b'.' ^ b'0'; 8])) & point == 0)
            & (len <= 8)
            & (whole >= 1)
            & (whole + places <= self.most_digits.into())
            & ((unsigned & 0xff != 0) | (whole == 1))
            & !(negative & (digits == 0));

        // AVX2 cannot multiply 64-bit lanes, so these factors are smaller than those of `eight_digits`.
        let pairs = (digits.wrapping_mul(10).wrapping_add(digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100).wrapping_add(pairs >> 16)) & 0x0000_ffff_0000_ffff;
        let magnitude = ((fours & 0xffff) * 10_000 + (fours >> 32)) as i64;
        (if negative { -magnitude } else { magnitude }, valid)
    }
}

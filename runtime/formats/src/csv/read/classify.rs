//! Turns 64 bytes into one bit mask for each structural character, with AVX2 or without.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::scan::Punctuation;

/// Bit `i` of each is set if byte `i` is that character.
pub struct CharMasks {
    pub delimiter: u64,
    pub quote: u64,
    pub escape: u64,
    pub cr: u64,
    pub lf: u64,
}

impl CharMasks {
    #[inline(always)]
    fn by(punctuation: Punctuation, find: impl Fn(u8) -> u64) -> Self {
        let optional = |byte: Option<u8>| if let Some(byte) = byte { find(byte) } else { 0 };
        Self {
            delimiter: find(punctuation.delimiter),
            quote: optional(punctuation.quote),
            escape: optional(punctuation.escape),
            cr: find(b'\r'),
            lf: find(b'\n'),
        }
    }
}

#[inline(always)]
pub fn portable(bytes: &[u8; 64], punctuation: Punctuation) -> CharMasks {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    CharMasks::by(punctuation, |wanted| {
        bytes.as_chunks::<8>().0.iter().enumerate().fold(0, |mask, (index, lane)| {
            let difference = u64::from_le_bytes(*lane) ^ u64::from_ne_bytes([wanted; 8]);
            let zero_bytes = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            // The product gathers the top bit of each byte into the top byte.
            mask | (zero_bytes.wrapping_mul(0x0002_0408_1020_4081) >> 56) << (index * 8)
        })
    })
}

/// Bit `i` of the result is the parity of bits 0 to `i`.
#[inline(always)]
pub fn parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
pub fn avx2(bytes: &[u8; 64], punctuation: Punctuation) -> CharMasks {
    // SAFETY: the two unaligned loads cover exactly the 64 bytes.
    let (low, high) = unsafe {
        (_mm256_loadu_si256(bytes.as_ptr().cast()), _mm256_loadu_si256(bytes[32..].as_ptr().cast()))
    };
    CharMasks::by(punctuation, |wanted| {
        let half = |vector| {
            u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(vector, _mm256_set1_epi8(wanted as i8))) as u32)
        };
        half(low) | half(high) << 32
    })
}

/// [`parity`] as one carry-less multiplication by all ones.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "pclmulqdq")]
#[inline]
pub fn parity_clmul(bits: u64) -> u64 {
    _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1), 0)) as u64
}

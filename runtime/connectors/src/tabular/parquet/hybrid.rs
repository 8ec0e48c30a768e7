//! The format's hybrid of run-length encoding and bit packing, which holds levels and dictionary indices.

use bytes::{Buf, Bytes};

/// Numbers are packed in groups of this many.
const GROUP: usize = 8;
/// The widest group, and room to load 64 bits at its last number.
const GROUP_BYTES: usize = 40;
/// Other writers end a packed run here, so that its header is one byte.
const MAX_PACKED: usize = 63 * GROUP;
/// Fewer equal numbers than this are packed.
const MIN_REPEATS: usize = 2 * GROUP;

/// Calls the form of `$function` that is compiled for `$width`, from 1 to 32.
macro_rules! for_width {
    ($width:expr, $function:ident $arguments:tt) => {
        for_width!($width, $function $arguments,
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
    };
    ($width:expr, $function:ident $arguments:tt, $($each:literal)*) => {
        match $width {
            $($each => $function::<$each> $arguments,)*
            _ => unreachable!("the width has been checked"),
        }
    };
}

/// Reads the numbers of one page. A method gives `None` if they are malformed, or too few.
pub struct HybridDecoder {
    input: Bytes,
    width: usize,
    run: Run,
    /// What was left of the last group that was unpacked.
    spare: Vec<u32>,
}

/// What is left of the present run.
enum Run {
    Repeated { number: u32, count: usize },
    Packed { groups: usize },
}

impl HybridDecoder {
    /// Each number has `width` bits.
    pub fn new(input: Bytes, width: usize) -> Option<Self> {
        (width <= 32).then(|| Self { input, width, run: Run::Packed { groups: 0 }, spare: Vec::new() })
    }

    /// Passes over the next `wanted` numbers if one run shows that each is `expected`, and says whether it did.
    pub fn skip_repeats(&mut self, expected: u32, wanted: usize) -> Option<bool> {
        if !self.spare.is_empty() {
            return Some(false);
        }
        self.start_run()?;
        Some(match &mut self.run {
            Run::Repeated { number, count } if *number == expected && *count >= wanted => {
                *count -= wanted;
                true
            }
            _ => false,
        })
    }

    /// Appends the next `wanted` numbers to `out`.
    pub fn read(&mut self, wanted: usize, out: &mut Vec<u32>) -> Option<()> {
        let end = out.len() + wanted;
        out.reserve(wanted + GROUP);
        out.append(&mut self.spare);
        while out.len() < end {
            self.start_run()?;
            let (start, lacking) = (out.len(), end - out.len());
            match &mut self.run {
                Run::Repeated { number, count } => {
                    out.resize(start + lacking.min(*count), *number);
                    *count -= out.len() - start;
                }
                Run::Packed { groups } => {
                    let taken = lacking.div_ceil(GROUP).min(*groups);
                    if taken * self.width > self.input.len() {
                        return None;
                    }
                    out.resize(start + taken * GROUP, 0);
                    if self.width > 0 {
                        for_width!(self.width, unpack(&self.input, out[start..].as_chunks_mut().0));
                    }
                    self.input.advance(taken * self.width);
                    *groups -= taken;
                }
            }
        }
        self.spare.extend(out.drain(end..));
        Some(())
    }

    /// Reads the header of the next run, if the present one has ended.
    fn start_run(&mut self) -> Option<()> {
        while matches!(self.run, Run::Repeated { count: 0, .. } | Run::Packed { groups: 0 }) {
            let len = self.input.iter().take(5).position(|&byte| byte < 0x80)? + 1;
            let header =
                self.input[..len].iter().rev().fold(0, |sum: u64, &byte| sum << 7 | u64::from(byte & 0x7f));
            self.input.advance(len);
            let count = usize::try_from(header >> 1).ok()?;
            self.run = if header & 1 == 1 {
                Run::Packed { groups: count }
            } else {
                let bytes = self.input.get(..self.width.div_ceil(8))?;
                let number = bytes.iter().rev().fold(0, |sum: u32, &byte| sum << 8 | u32::from(byte));
                self.input.advance(self.width.div_ceil(8));
                Run::Repeated { number, count }
            };
        }
        Some(())
    }
}

/// `input` has at least the bytes of all the `groups`.
fn unpack<const WIDTH: usize>(input: &[u8], groups: &mut [[u32; GROUP]]) {
    #[cfg(target_arch = "x86_64")]
    let done = if WIDTH <= 25 && clinker_columns::cpu::has_avx2() {
        // SAFETY: the processor has AVX2.
        unsafe { unpack_avx2::<WIDTH>(input, groups) }
    } else {
        0
    };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    let mut padded = [0; GROUP_BYTES];
    for (index, group) in groups.iter_mut().enumerate().skip(done) {
        let rest = &input[index * WIDTH..];
        let bytes: &[u8; GROUP_BYTES] = match rest.first_chunk() {
            Some(bytes) => bytes,
            None => {
                padded[..WIDTH].copy_from_slice(&rest[..WIDTH]);
                &padded
            }
        };
        for (at, number) in group.iter_mut().enumerate() {
            let word = bytes[at * WIDTH / 8..].first_chunk().expect("a group is padded");
            *number = (u64::from_le_bytes(*word) >> (at * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
}

/// Unpacks a group at a time for as long as whole vectors can be loaded, and returns how many it did. Each number must
/// lie within four bytes.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn unpack_avx2<const WIDTH: usize>(input: &[u8], groups: &mut [[u32; GROUP]]) -> usize {
    use std::arch::x86_64::*;
    // A shuffle stays within 16 bytes, so the last four numbers are loaded apart.
    let second = WIDTH / 2;
    let picks: [u8; 32] = std::array::from_fn(|at| (at / 4 * WIDTH / 8 - at / 16 * second + at % 4) as u8);
    let shifts: [u32; GROUP] = std::array::from_fn(|at| (at * WIDTH % 8) as u32);
    let mask = _mm256_set1_epi32(((1_u64 << WIDTH) - 1) as i32);
    for (index, group) in groups.iter_mut().enumerate() {
        let Some(bytes) = input.get(index * WIDTH..).and_then(<[u8]>::first_chunk::<32>) else {
            return index;
        };
        // SAFETY: `picks`, `shifts` and `group` are each one vector long, and `second` is at most 16.
        unsafe {
            let packed = _mm256_loadu2_m128i(bytes[second..].as_ptr().cast(), bytes.as_ptr().cast());
            let words = _mm256_shuffle_epi8(packed, _mm256_loadu_si256(picks.as_ptr().cast()));
            let numbers = _mm256_srlv_epi32(words, _mm256_loadu_si256(shifts.as_ptr().cast()));
            _mm256_storeu_si256(group.as_mut_ptr().cast(), _mm256_and_si256(numbers, mask));
        }
    }
    groups.len()
}

/// Appends `numbers`, each of which fits `width` bits. That is from 1 to 32.
pub fn encode(mut numbers: &[u32], width: usize, out: &mut Vec<u8>) {
    let starts_run = |numbers: &[u32]| {
        let next = numbers.first_chunk::<MIN_REPEATS>();
        next.is_some_and(|next| next.iter().fold(0, |differing, number| differing | (number ^ next[0])) == 0)
    };
    while let Some(&first) = numbers.first() {
        let mut len = 0;
        if starts_run(numbers) {
            len = numbers.iter().take_while(|&&number| number == first).count();
            put_header(len << 1, out);
            out.extend_from_slice(&first.to_le_bytes()[..width.div_ceil(8)]);
        } else {
            while len < numbers.len().min(MAX_PACKED) && !starts_run(&numbers[len..]) {
                len = numbers.len().min(len + GROUP);
            }
            put_header(len.div_ceil(GROUP) << 1 | 1, out);
            for_width!(width, pack(&numbers[..len], out));
        }
        numbers = &numbers[len..];
    }
}

fn put_header(mut header: usize, out: &mut Vec<u8>) {
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
}

/// Fills the last group with zeros.
fn pack<const WIDTH: usize>(numbers: &[u32], out: &mut Vec<u8>) {
    let (groups, rest) = numbers.as_chunks::<GROUP>();
    let mut last = [0; GROUP];
    last[..rest.len()].copy_from_slice(rest);
    for group in groups.iter().chain((!rest.is_empty()).then_some(&last)) {
        let mut words = [0_u64; GROUP_BYTES / 8];
        for (at, &number) in group.iter().enumerate() {
            let (word, shifted) = (at * WIDTH / 64, u128::from(number) << (at * WIDTH % 64));
            words[word] |= shifted as u64;
            words[word + 1] |= (shifted >> 64) as u64;
        }
        out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    }
}

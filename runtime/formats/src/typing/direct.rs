//! Direct parsers for the usual spellings of numbers and dates. Each gives `None` for anything else, which
//! leaves the text to the plain rules.
//!
//! They take the padded buffer and a range of it, and may look at up to 8 bytes past the range.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use clinker_columns::batch::TextRange;
use clinker_plan::{Decimal, Timestamp};

use super::short::Short;

/// A value, and whether its text is the one that `Value` would display.
type Parsed<T> = Option<(T, bool)>;

/// Parses one type. It is a trait, since a function that is passed as a value may not be inlined into its loop.
pub trait Parser<T>: Copy {
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<T>;

    /// Parses some of the first rows by a quicker way, if it has one, and returns how many. All are as `Value`
    /// would display them. `values` has a place for each row, or is empty if they are not wanted.
    #[inline(always)]
    fn parse_first(self, _text: &[u8], _ranges: &[TextRange], _values: &mut [T]) -> usize {
        0
    }
}

#[inline(always)]
fn parse_short<T>(
    short: Short,
    text: &[u8],
    ranges: &[TextRange],
    values: &mut [T],
    make: impl Fn(i64) -> T,
) -> usize {
    if values.is_empty() {
        return short.parse(text, ranges, |_, _| {});
    }
    short.parse(
        text,
        ranges,
        #[inline(always)]
        |first, mantissas| {
            values[first..].iter_mut().zip(mantissas).for_each(|(value, &mantissa)| *value = make(mantissa))
        },
    )
}

const POWERS: [u64; 19] = {
    let mut powers = [1; 19];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The most digits that always fit an `i64`.
const MAX_DIGITS: usize = 18;

/// Parses a whole number.
#[derive(Clone, Copy)]
pub struct Int;

impl Parser<i64> for Int {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<i64> {
        let (negative, start, len) = sign(text, range);
        let magnitude = digits(text, start, len)? as i64;
        let canonical = text[start] != b'0' || (len == 1 && !negative);
        Some((if negative { -magnitude } else { magnitude }, canonical))
    }

    #[inline(always)]
    fn parse_first(self, text: &[u8], ranges: &[TextRange], values: &mut [i64]) -> usize {
        parse_short(Short::INT, text, ranges, values, |value| value)
    }
}

/// An [`Int`] that fits `bits`.
#[derive(Clone, Copy)]
pub struct NarrowInt {
    pub bits: u8,
}

impl Parser<i64> for NarrowInt {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<i64> {
        Int.parse(text, range).filter(|(value, _)| matches!(value >> (self.bits - 1), 0 | -1))
    }

    /// A short number has at most eight digits, which fit 32 bits.
    #[inline(always)]
    fn parse_first(self, text: &[u8], ranges: &[TextRange], values: &mut [i64]) -> usize {
        if self.bits >= 32 { Int.parse_first(text, ranges, values) } else { 0 }
    }
}

/// Parses a decimal that is written with its point.
#[derive(Clone, Copy)]
pub struct Amount {
    pub precision: Option<u32>,
    pub scale: Option<u32>,
}

impl Parser<Decimal> for Amount {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<Decimal> {
        let Self { precision, scale } = self;
        let (negative, start, len) = sign(text, range);
        let expected = scale
            .map(|scale| scale as usize)
            .filter(|&scale| scale < len && text[start + len - scale - 1] == b'.');
        let (mantissa, whole, places) = unsigned_decimal(text, start, len, expected)?;
        let scale = scale.map_or(places, |scale| scale as usize);
        if scale < places {
            return None;
        }
        if whole + scale > MAX_DIGITS {
            let value = Decimal::new(mantissa as i64, places as u32).with_scale(scale as u32)?;
            let fits = precision.is_none_or(|precision| value.fits_precision(precision));
            return fits.then_some((if negative { -value } else { value }, false));
        }
        let mantissa = mantissa * POWERS[scale - places];
        if precision
            .and_then(|precision| POWERS.get(precision as usize))
            .is_some_and(|&limit| mantissa >= limit)
            || (negative && mantissa == 0)
        {
            return None;
        }
        let value = Decimal::new(if negative { -(mantissa as i64) } else { mantissa as i64 }, scale as u32);
        Some((value, scale == places && (text[start] != b'0' || whole == 1)))
    }

    #[inline(always)]
    fn parse_first(self, text: &[u8], ranges: &[TextRange], values: &mut [Decimal]) -> usize {
        let scale = self.likely_scale(text, ranges);
        let Some(short) = Short::decimal(scale, self.precision) else { return 0 };
        parse_short(short, text, ranges, values, |mantissa| Decimal::new(mantissa, scale))
    }
}

impl Amount {
    /// With no declared scale, the first row's is likely to be that of all.
    pub fn likely_scale(self, text: &[u8], ranges: &[TextRange]) -> u32 {
        let of_first = || places_in(&text[ranges.iter().find(|range| range.len > 0)?.bytes()]);
        self.scale.unwrap_or_else(|| of_first().unwrap_or(0) as u32)
    }

    /// As [`Parser::parse_first`], for the mantissas of the rows that have `scale`.
    #[inline(always)]
    pub fn first_mantissas(self, scale: u32, text: &[u8], ranges: &[TextRange], values: &mut [i64]) -> usize {
        let short = Short::decimal(scale, self.precision);
        short.map_or(0, |short| parse_short(short, text, ranges, values, |mantissa| mantissa))
    }
}

/// Parses a decimal whose last `places` digits follow an implied point.
#[derive(Clone, Copy)]
pub struct Implied {
    pub places: u32,
}

impl Parser<Decimal> for Implied {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<Decimal> {
        Int.parse(text, range).map(|(mantissa, _)| (Decimal::new(mantissa, self.places), false))
    }
}

/// Parses a float. Up to 15 digits and a power of ten are both exact doubles, so one division rounds correctly.
#[derive(Clone, Copy)]
pub struct Float;

impl Parser<f64> for Float {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<f64> {
        let (negative, start, len) = sign(text, range);
        let magnitude = match unsigned_decimal(text, start, len, None) {
            Some((mantissa, whole, places)) if whole + places <= 15 => {
                mantissa as f64 / POWERS[places] as f64
            }
            // A long integer has rules of its own in JSON.
            _ if len > 0 && text[start].is_ascii_digit() && text[start..start + len].contains(&b'.') => {
                str::from_utf8(&text[start..start + len])
                    .ok()?
                    .parse()
                    .ok()
                    .filter(|value: &f64| value.is_finite())?
            }
            _ => return None,
        };
        Some((if negative { -magnitude } else { magnitude }, false))
    }
}

/// Parses a boolean.
#[derive(Clone, Copy)]
pub struct Bool;

impl Parser<bool> for Bool {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<bool> {
        match &text[range.bytes()] {
            b"true" | b"1" => Some((true, false)),
            b"false" | b"0" => Some((false, false)),
            _ => None,
        }
    }
}

/// `2031-03-04`.
#[derive(Clone, Copy)]
pub struct Date;

impl Parser<NaiveDate> for Date {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<NaiveDate> {
        Some((iso_date(text[range.bytes()].try_into().ok()?)?, true))
    }
}

/// `2031-03-04T05:06:07`, with a space for the `T`, a fraction or a `Z`.
#[derive(Clone, Copy)]
pub struct DateTime;

impl Parser<NaiveDateTime> for DateTime {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<NaiveDateTime> {
        let (date, rest) = text[range.bytes()].split_first_chunk()?;
        let &[b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = rest else { return None };
        let clock = eight_digits(u64::from_le_bytes([b'0', b'0', h1, h2, m1, m2, s1, s2]))? as u32;
        let nanoseconds = match rest.strip_suffix(b"Z").unwrap_or(rest) {
            [] => 0,
            [b'.', fraction @ ..] if fraction.len() <= 9 => {
                digits(text, range.start as usize + 20, fraction.len())? * POWERS[9 - fraction.len()]
            }
            _ => return None,
        };
        let time =
            NaiveTime::from_hms_nano_opt(clock / 10_000, clock / 100 % 100, clock % 100, nanoseconds as u32)?;
        Some((iso_date(date)?.and_time(time), false))
    }
}

/// A [`DateTime`] that ends in `Z`, as an instant.
#[derive(Clone, Copy)]
pub struct Utc;

impl Parser<Timestamp> for Utc {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<Timestamp> {
        let (utc, _) = DateTime.parse(text, range).filter(|_| text[range.bytes()].ends_with(b"Z"))?;
        Some((Timestamp::from_utc(utc)?, false))
    }
}

/// A [`DateTime`] with no `Z`.
#[derive(Clone, Copy)]
pub struct LocalDateTime;

impl Parser<NaiveDateTime> for LocalDateTime {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Parsed<NaiveDateTime> {
        DateTime.parse(text, range).filter(|_| !text[range.bytes()].ends_with(b"Z"))
    }
}

#[inline(always)]
fn iso_date(text: &[u8; 10]) -> Option<NaiveDate> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let number = eight_digits(u64::from_le_bytes([y1, y2, y3, y4, m1, m2, d1, d2]))? as u32;
    NaiveDate::from_ymd_opt((number / 10_000) as i32, number / 100 % 100, number % 100)
}

/// Whether there is a minus sign, and the start and length of what follows it.
#[inline(always)]
fn sign(text: &[u8], range: TextRange) -> (bool, usize, usize) {
    let negative = (range.len > 0) & (text[range.start as usize] == b'-');
    (negative, range.start as usize + usize::from(negative), range.len as usize - usize::from(negative))
}

/// `12` or `12.50`: all the digits as one number, and how many stand before and after the point.
#[inline(always)]
fn unsigned_decimal(
    text: &[u8],
    start: usize,
    len: usize,
    places: Option<usize>,
) -> Option<(u64, usize, usize)> {
    let find_point = || places_in(&text[start..start + len]);
    let Some(places) = places.or_else(find_point) else { return Some((digits(text, start, len)?, len, 0)) };
    let whole = len - places - 1;
    if whole + places > MAX_DIGITS {
        return None;
    }
    let mantissa = digits(text, start, whole)? * POWERS[places] + digits(text, start + whole + 1, places)?;
    Some((mantissa, whole, places))
}

/// Parses one to 18 digits.
#[inline(always)]
fn digits(text: &[u8], start: usize, len: usize) -> Option<u64> {
    match len {
        1..=8 => few_digits(text, start, len),
        9..=16 => Some(few_digits(text, start, len - 8)? * POWERS[8] + few_digits(text, start + len - 8, 8)?),
        17..=MAX_DIGITS => {
            let high =
                few_digits(text, start, len - 16)? * POWERS[8] + few_digits(text, start + len - 16, 8)?;
            Some(high * POWERS[8] + few_digits(text, start + len - 8, 8)?)
        }
        _ => None,
    }
}

/// How many bytes follow the last point.
#[inline(always)]
fn places_in(text: &[u8]) -> Option<usize> {
    text.iter().rev().position(|&byte| byte == b'.')
}

pub const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// Zero unless a byte of `values` is over nine.
#[inline(always)]
pub fn over_nine(values: u64) -> u64 {
    (values | values.wrapping_add(u64::from_ne_bytes([0x76; 8]))) & u64::from_ne_bytes([0x80; 8])
}

/// One to eight digits, with no branch on how many: they are shifted up, and zeros fill in before them.
#[inline(always)]
fn few_digits(text: &[u8], start: usize, len: usize) -> Option<u64> {
    let word = u64::from_le_bytes(*text[start..].first_chunk()?);
    eight_digits(((word ^ ZEROS) << (64 - 8 * len)) ^ ZEROS)
}

/// Eight ASCII digits, the first in the lowest byte. Neighbours are combined in pairs, three times.
#[inline(always)]
fn eight_digits(word: u64) -> Option<u64> {
    let values = word ^ ZEROS;
    let pairs = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (over_nine(values) == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

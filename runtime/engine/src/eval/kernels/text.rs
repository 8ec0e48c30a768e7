//! Kernels for strings. A result that is part of its operand shares that operand's buffer.

use std::cmp::Ordering;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Column, Data, TextRange, Texts};
use clinker_formats::writer::simd_copy::Padded;
use clinker_plan::expr::BinaryOp;
use clinker_plan::{Builtin, Value};
use clinker_semantics::scalar::{Scratch, text};

/// How many bytes are loaded at once. A buffer's padding makes that safe at any string.
const LANE: usize = 16;

/// More new text than this is left to `lift`, which counts it against the evaluation's memory.
const MAX_COPIED_BYTES: usize = 1 << 20;

/// `!=` is answered as `==`.
pub fn compare(op: BinaryOp, left: &Column, right: &Column) -> Option<Vec<bool>> {
    let holds = match op {
        BinaryOp::Less => Ordering::is_lt,
        BinaryOp::LessOrEqual => Ordering::is_le,
        BinaryOp::Greater => Ordering::is_gt,
        BinaryOp::GreaterOrEqual => Ordering::is_ge,
        _ => Ordering::is_eq,
    };
    let rows = 0..left.len();
    Some(match (&left.data, &right.data) {
        (Data::String(texts), Data::Constant(Value::String(other), _))
        | (Data::Constant(Value::String(other), _), Data::String(texts))
            if matches!(op, BinaryOp::Equal | BinaryOp::NotEqual) =>
        {
            starts_with(texts, other, |len| len == other.len())
        }
        (Data::String(a), Data::Constant(Value::String(b), _)) => {
            rows.map(|row| holds(a.bytes(row).cmp(b.as_bytes()))).collect()
        }
        (Data::Constant(Value::String(a), _), Data::String(b)) => {
            rows.map(|row| holds(a.as_bytes().cmp(b.bytes(row)))).collect()
        }
        (Data::String(a), Data::String(b)) => rows.map(|row| holds(a.bytes(row).cmp(b.bytes(row)))).collect(),
        _ => return None,
    })
}

/// For methods whose arguments are the same on every row.
pub fn method(
    builtin: Builtin,
    texts: &Texts,
    arguments: &[Arc<Column>],
    scratch: &mut Scratch,
) -> Option<Data> {
    use Builtin as B;
    use Value::{Int, String};
    Some(match (builtin, constants(arguments)?.as_slice()) {
        (B::Upper, []) => change_case(texts, <[u8]>::make_ascii_uppercase, text::upper)?,
        (B::Lower, []) => change_case(texts, <[u8]>::make_ascii_lowercase, text::lower)?,
        (B::Trim, []) => parts(texts, str::trim),
        (B::TrimStart, []) => parts(texts, str::trim_start),
        (B::TrimEnd, []) => parts(texts, str::trim_end),
        (B::Length, []) => Data::Int(each(texts, |text| text::length(text) as i64)),
        (B::Substring, [Int(start)]) => parts(texts, |text| text::substring(text, Some(*start), None)),
        (B::Substring, [Int(start), Int(length)]) => {
            parts(texts, |text| text::substring(text, Some(*start), Some(*length)))
        }
        (B::Left, [Int(count @ 0..)]) => parts(texts, |text| text::left(text, *count as usize)),
        (B::Right, [Int(count @ 0..)]) => parts(texts, |text| text::right(text, *count as usize)),
        (B::StartsWith, [String(prefix)]) => {
            Data::Bool(starts_with(texts, prefix, |len| len >= prefix.len()))
        }
        (B::EndsWith, [String(suffix)]) => Data::Bool(each(texts, |text| text.ends_with(&**suffix))),
        (B::Contains, [String(part)]) => {
            let finder = memchr::memmem::Finder::new(part.as_bytes());
            Data::Bool(each(texts, |text| finder.find(text.as_bytes()).is_some()))
        }
        (B::Replace, [String(from), String(to)]) if !from.is_empty() && to.len() <= 4 * from.len() => {
            replace(texts, from, to)?
        }
        (B::Matches | B::Find, [String(pattern)]) => {
            let regex = &scratch.compiled.pattern(pattern).ok()?.regex;
            Data::Bool(each(texts, |text| regex.is_match(text)))
        }
        _ => return None,
    })
}

fn constants(arguments: &[Arc<Column>]) -> Option<Vec<&Value>> {
    let values = arguments.iter().map(|column| match &column.data {
        Data::Constant(value, _) => Some(value),
        _ => None,
    });
    values.collect()
}

#[inline]
fn each<R>(texts: &Texts, apply: impl Fn(&str) -> R) -> Vec<R> {
    texts.ranges.iter().map(|&range| apply(texts.buffer.get(range))).collect()
}

#[inline]
fn parts(texts: &Texts, part: impl Fn(&str) -> &str) -> Data {
    Data::String(Texts {
        buffer: texts.buffer.clone(),
        ranges: each(texts, |text| texts.range_of(part(text))),
    })
}

#[inline(always)]
fn lane(bytes: &[u8], range: TextRange) -> &[u8; LANE] {
    bytes[range.start as usize..].first_chunk().expect("a buffer is padded")
}

/// Whether each string begins with `prefix` and has a length that `fits`, which rules out a shorter one.
#[inline]
fn starts_with(texts: &Texts, prefix: &str, fits: impl Fn(usize) -> bool) -> Vec<bool> {
    let (bytes, prefix, ranges) = (texts.buffer.padded(), prefix.as_bytes(), texts.ranges.iter());
    if prefix.len() > LANE {
        return ranges
            .map(|range| fits(range.len as usize) && bytes[range.bytes()].starts_with(prefix))
            .collect();
    }
    let (mut wanted, mut mask) = ([0; LANE], [0; LANE]);
    wanted[..prefix.len()].copy_from_slice(prefix);
    mask[..prefix.len()].fill(0xFF);
    let (wanted, mask) = (u128::from_ne_bytes(wanted), u128::from_ne_bytes(mask));
    let matches = |range: TextRange| u128::from_ne_bytes(*lane(bytes, range)) & mask == wanted;
    ranges.map(|&range| fits(range.len as usize) & matches(range)).collect()
}

/// `capture` with a constant pattern and group. A row with no match is null.
pub fn capture(receiver: &Column, arguments: &[Arc<Column>], scratch: &mut Scratch) -> Option<Column> {
    let Data::String(texts) = &receiver.data else { return None };
    let (pattern, group) = match constants(arguments)?.as_slice() {
        [Value::String(pattern)] => (pattern, 0),
        [Value::String(pattern), Value::Int(group @ 0..)] => (pattern, *group as usize),
        _ => return None,
    };
    let (pattern, mut nulls) = (scratch.compiled.pattern(pattern).ok()?, super::null_flags(receiver));
    let found = |(&range, null): (&TextRange, &mut bool)| {
        let part = if *null { None } else { pattern.capture(texts.buffer.get(range), group) };
        *null = part.is_none();
        part.map_or_else(TextRange::default, |part| texts.range_of(part))
    };
    let ranges = texts.ranges.iter().zip(&mut nulls).map(found).collect();
    let data = Data::String(Texts { buffer: texts.buffer.clone(), ranges });
    Some(Column { data, nulls: nulls.contains(&true).then_some(nulls) })
}

/// `+`, of which at most one side is constant.
pub fn join(left: &Column, right: &Column) -> Option<Data> {
    let side = |column: &Column| match &column.data {
        Data::String(texts) => Some(texts.clone()),
        Data::Constant(Value::String(text), len) => {
            let once: Texts = [text].into_iter().collect();
            Some(Texts { ranges: vec![once.ranges[0]; *len], buffer: once.buffer })
        }
        _ => None,
    };
    let (left, right) = (side(left)?, side(right)?);
    let mut copier = Copier::with_room(size(&left) + size(&right))?;
    let both = |(&a, &b): (&TextRange, &TextRange)| TextRange {
        start: copier.copy(left.buffer.padded(), a).start,
        len: a.len + copier.copy(right.buffer.padded(), b).len,
    };
    let ranges = left.ranges.iter().zip(&right.ranges).map(both).collect();
    strings(copier.finish(), ranges)
}

fn replace(texts: &Texts, from: &str, to: &str) -> Option<Data> {
    let bytes = Some(size(texts)).filter(|&bytes| bytes <= MAX_COPIED_BYTES)?;
    let (finder, mut out) = (memchr::memmem::Finder::new(from), Vec::with_capacity(bytes + Buffer::PADDING));
    let replaced = |&range: &TextRange| {
        let (start, mut rest) = (out.len(), Padded::within(texts.buffer.padded(), range));
        while let Some(at) = finder.find(rest.bytes()) {
            rest.around(at).0.append_to(&mut out);
            out.extend_from_slice(to.as_bytes());
            rest = rest.around(at + from.len() - 1).2;
        }
        rest.append_to(&mut out);
        TextRange::new(start, out.len())
    };
    let ranges = texts.ranges.iter().map(replaced).collect();
    strings(out, ranges)
}

/// Copies the strings end to end, and changes their ASCII letters in one go. Those with other characters are
/// then done again by the definition.
fn change_case(texts: &Texts, change: fn(&mut [u8]), definition: fn(&str, &mut String)) -> Option<Data> {
    let mut copier = Copier::with_room(size(texts))?;
    let mut ranges: Vec<_> =
        texts.ranges.iter().map(|&range| copier.copy(texts.buffer.padded(), range)).collect();
    let mut copied = copier.finish();
    change(&mut copied);
    if !copied.is_ascii() {
        let mut redone = String::new();
        for (range, &original) in ranges.iter_mut().zip(&texts.ranges) {
            if !is_ascii(texts.buffer.padded(), original) {
                let start = copied.len() + redone.len();
                definition(texts.buffer.get(original), &mut redone);
                *range = TextRange::new(start, copied.len() + redone.len());
            }
        }
        copied.extend_from_slice(redone.as_bytes());
    }
    strings(copied, ranges)
}

#[inline(always)]
fn is_ascii(bytes: &[u8], range: TextRange) -> bool {
    const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; LANE]);
    if range.len as usize > LANE {
        return bytes[range.bytes()].is_ascii();
    }
    (u128::from_le_bytes(*lane(bytes, range)) & HIGH_BITS).trailing_zeros() >= 8 * range.len
}

fn size(texts: &Texts) -> usize {
    texts.ranges.iter().map(|range| range.len as usize).sum()
}

fn strings(bytes: Vec<u8>, ranges: Vec<TextRange>) -> Option<Data> {
    Some(Data::String(Texts { buffer: Buffer::new(Buffer::validate(bytes).ok()?), ranges }))
}

/// Puts strings end to end, a short one in a single move.
struct Copier {
    bytes: Vec<u8>,
    end: usize,
}

impl Copier {
    fn with_room(total: usize) -> Option<Self> {
        (total <= MAX_COPIED_BYTES).then(|| Self { bytes: vec![0; total + Buffer::PADDING], end: 0 })
    }

    #[inline(always)]
    fn copy(&mut self, from: &[u8], range: TextRange) -> TextRange {
        let (start, len) = (self.end, range.len as usize);
        if len <= LANE {
            self.bytes[start..start + LANE].copy_from_slice(lane(from, range));
        } else {
            self.bytes[start..start + len].copy_from_slice(&from[range.bytes()]);
        }
        self.end += len;
        TextRange::new(start, self.end)
    }

    fn finish(mut self) -> Vec<u8> {
        self.bytes.truncate(self.end);
        self.bytes
    }
}

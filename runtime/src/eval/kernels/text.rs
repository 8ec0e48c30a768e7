//! Kernels for strings. A result that is part of its operand shares that operand's buffer.

use std::cmp::Ordering;
use std::sync::Arc;

use clinker_plan::expr::BinaryOp;
use clinker_plan::{Builtin, Value};

use crate::batch::{Buffer, Column, Data, TextRange, Texts};
use crate::eval::scalar::{Scratch, text};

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
    let constants = arguments.iter().map(|column| match &column.data {
        Data::Constant(value, _) => Some(value),
        _ => None,
    });
    Some(match (builtin, constants.collect::<Option<Vec<_>>>()?.as_slice()) {
        (B::Upper, []) => change_case(texts, <[u8]>::make_ascii_uppercase)?,
        (B::Lower, []) => change_case(texts, <[u8]>::make_ascii_lowercase)?,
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
        (B::Matches | B::Find, [String(pattern)]) => {
            let regex = &scratch.compiled.pattern(pattern).ok()?.regex;
            Data::Bool(each(texts, |text| regex.is_match(text)))
        }
        _ => return None,
    })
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

/// Copies the strings end to end and changes them all in one go, if they are ASCII.
fn change_case(texts: &Texts, change: fn(&mut [u8])) -> Option<Data> {
    let total: usize = texts.ranges.iter().map(|range| range.len as usize).sum();
    if total > MAX_COPIED_BYTES {
        return None;
    }
    let (bytes, mut copied, mut end) = (texts.buffer.padded(), vec![0; total + Buffer::PADDING], 0);
    let copy = |&range: &TextRange| {
        let (start, len) = (end, range.len as usize);
        if len <= LANE {
            copied[start..start + LANE].copy_from_slice(lane(bytes, range));
        } else {
            copied[start..start + len].copy_from_slice(&bytes[range.bytes()]);
        }
        end += len;
        TextRange::new(start, end)
    };
    let ranges = texts.ranges.iter().map(copy).collect();
    copied.truncate(total);
    if !copied.is_ascii() {
        return None;
    }
    change(&mut copied);
    Some(Data::String(Texts { buffer: Buffer::new(Buffer::validate(copied).ok()?), ranges }))
}

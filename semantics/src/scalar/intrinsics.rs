//! What each [`Intrinsic`] does to single values.

use std::cmp::Ordering;

use clinker_plan::expr::Intrinsic;
use clinker_plan::{Cell, Digits, Type, Value};

use super::compiled::{Cache, refusal};
use super::{Scratch, convert, type_name};
use crate::dialect::{FromDialect, decimals, text};
use crate::fault::{Fault, Outcome};
use crate::java_regex::{JavaRegex, Replacement};
use crate::text::excerpt;

/// One thread's patterns, and its room for a value's text.
#[derive(Default)]
pub struct IntrinsicScratch {
    patterns: Cache<(JavaRegex, Cache<Replacement>)>,
    bytes: Vec<u8>,
}

/// The receiver comes first among the `operands`.
pub fn apply<'a>(
    operation: &Intrinsic,
    operands: &[Cell<'a>],
    scratch: &'a mut Scratch,
) -> Outcome<Cell<'a>> {
    let Scratch { result: out, intrinsics: IntrinsicScratch { patterns, bytes }, .. } = scratch;
    match (operation, operands) {
        (_, [Cell::Null, ..]) => Ok(Cell::Null),
        (Intrinsic::Text(ty), &[value]) => {
            bytes.clear();
            text::shown(bytes, value, ty);
            Ok(Cell::String(std::str::from_utf8(bytes).expect("the text of a value is UTF-8")))
        }
        (Intrinsic::Cast(ty), &[value]) => cast(value, ty),
        (Intrinsic::Finite, &[Cell::Float(value)]) if !value.is_finite() => {
            Err(Fault::new("the result is no finite float: an overflow, or a division by zero"))
        }
        (Intrinsic::Finite, &[value]) => Ok(value),
        (Intrinsic::ComparableWith, &[exact @ (Cell::Int(_) | Cell::Decimal(_)), Cell::Float(other)]) => {
            Ok(Cell::Float(comparable_with(exact, other)))
        }
        (Intrinsic::ComparableWith, &[value, _]) => Ok(value),
        (Intrinsic::Like { escape }, &[Cell::String(text), Cell::String(pattern)]) => {
            Ok(Cell::Bool(is_like(text, pattern, *escape)))
        }
        (Intrinsic::Find, &[Cell::String(text), Cell::String(written)]) => {
            compiled(patterns, written)?.0.is_found(text).map(Cell::Bool).map_err(Fault::new)
        }
        (
            Intrinsic::Replace { first_only },
            &[Cell::String(text), Cell::String(written), Cell::String(with)],
        ) => {
            let (pattern, replacements) = compiled(patterns, written)?;
            let replacement = replacements.get(with, |with| pattern.replacement(with));
            let replacement = replacement.as_ref().map_err(|problem| refusal(with, problem))?;
            let most = if *first_only { 1 } else { usize::MAX };
            out.text(|out| {
                pattern.replace(text, replacement, most, out, super::MAX_TEXT_BYTES).map_err(Fault::new)
            })
        }
        (Intrinsic::Split { parts: most }, &[Cell::String(text), Cell::String(written)]) => {
            let mut parts = Vec::new();
            compiled(patterns, written)?
                .0
                .split(text, *most as usize, |part| parts.push(Value::from(part)))
                .map_err(Fault::new)?;
            Ok(out.container(parts))
        }
        _ => Ok(Cell::Null),
    }
}

/// The float nearest to `exact`, moved by one step if rounding alone made it equal to `other`.
fn comparable_with(exact: Cell<'_>, other: f64) -> f64 {
    let Some(Cell::Float(rounded)) = convert::float(exact) else { return f64::NAN };
    let order = match exact {
        _ if rounded != other => return rounded,
        Cell::Int(value) => i128::from(value).cmp(&(other as i128)),
        // A float stands for its shortest digits, as in a cast.
        Cell::Decimal(value) if let Ok(digits) = decimals::read(&format!("{other:e}"), Digits::ANY) => {
            value.cmp(&digits)
        }
        _ => Ordering::Equal,
    };
    match order {
        Ordering::Less => rounded.next_down(),
        Ordering::Equal => rounded,
        Ordering::Greater => rounded.next_up(),
    }
}

fn compiled<'c>(
    patterns: &'c mut Cache<(JavaRegex, Cache<Replacement>)>,
    text: &str,
) -> Outcome<&'c mut (JavaRegex, Cache<Replacement>)> {
    let compile = |pattern: &str| JavaRegex::new(pattern).map(|pattern| (pattern, Cache::default()));
    patterns.get(text, compile).as_mut().map_err(|problem| refusal(text, problem))
}

fn cast(from: Cell<'_>, to: &Type) -> Outcome<Cell<'static>> {
    let refuse = |cause: String| {
        let shown = excerpt(&text::to_string(from, &Type::Any));
        Fault::new(format!("cannot cast the {} `{shown}` to {}: {cause}", type_name(from), to.sql()))
    };
    let read = |ty: &Type, text: &str| ty.scalar(text, None);
    let value = match (from, to) {
        (Cell::String(text), Type::Date) => {
            read(to, text).or_else(|cause| read(&Type::DateTime, text).map_err(|_| cause))
        }
        (Cell::String(text), Type::DateTime) => {
            read(to, text).or_else(|cause| read(&Type::Date, text).map_err(|_| cause))
        }
        (Cell::String(text), _) => read(to, text),
        (Cell::Timestamp(instant), Type::Date | Type::DateTime) => Ok(instant.utc().into()),
        // By its shortest digits, so that 0.1 is a tenth.
        (Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_), Type::Decimal(_)) => {
            read(to, &text::to_string(from, to))
        }
        (
            Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_) | Cell::Bool(_),
            Type::Int | Type::NarrowInt(_),
        ) => match convert::int(from) {
            Some(Cell::Int(value)) if to.int_range().contains(&value) => Ok(value.into()),
            _ => Err("it is out of range".to_owned()),
        },
        (Cell::Int(value @ (0 | 1)), Type::Bool) => Ok((value == 1).into()),
        (Cell::Int(_), Type::Bool) => Err("it is neither 0 nor 1".to_owned()),
        (Cell::Int(_) | Cell::Decimal(_), Type::Float) => Ok(convert::or_null(convert::float(from)).into()),
        _ => Ok(from.into()),
    };
    match (value.map_err(refuse)?, to.held_as()) {
        (Value::Bool(value), Type::Bool) => Ok(Cell::Bool(value)),
        (Value::Int(value), Type::Int) => Ok(Cell::Int(value)),
        (Value::Float(value), Type::Float) => Ok(Cell::Float(value)),
        (Value::Decimal(value), Type::Decimal(_)) => Ok(Cell::Decimal(value)),
        (Value::Date(date), Type::Date) => Ok(Cell::Date(date)),
        (Value::Date(date), Type::DateTime) => Ok(Cell::DateTime(date.into())),
        (Value::DateTime(moment), Type::Date) => Ok(Cell::Date(moment.date())),
        (Value::DateTime(moment), Type::DateTime) => Ok(Cell::DateTime(moment)),
        _ => Err(refuse("there is no such conversion".to_owned())),
    }
}

/// On a mismatch only the latest `%` takes more, since an earlier one gains nothing by it.
fn is_like(mut text: &str, mut pattern: &str, escape: Option<char>) -> bool {
    fn first(text: &str) -> Option<(char, &str)> {
        let mut characters = text.chars();
        characters.next().map(|first| (first, characters.as_str()))
    }
    let mut retry: Option<(&str, &str)> = None;
    loop {
        let matched = match first(pattern) {
            None if text.is_empty() => return true,
            None => None,
            Some((mark, rest))
                if Some(mark) == escape
                    && let Some((wanted, rest)) = first(rest) =>
            {
                text.strip_prefix(wanted).zip(Some(rest))
            }
            Some(('%', "")) => return true,
            Some(('%', rest)) => Some(*retry.insert((text, rest))),
            Some(('_', rest)) => first(text).map(|(_, text)| (text, rest)),
            Some((wanted, rest)) => text.strip_prefix(wanted).zip(Some(rest)),
        };
        let longer = || {
            retry = retry.and_then(|(text, pattern)| Some((first(text)?.1, pattern)));
            retry
        };
        match matched.or_else(longer) {
            Some(next) => (text, pattern) = next,
            None => return false,
        }
    }
}

#[test]
fn like_agrees_with_a_regular_expression() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let pieces = [("a", "a"), ("é", "é"), ("%", ".*"), ("_", "."), ("!%", "%")];
        let (pattern, regex): (String, String) = (0..rng.usize(..6)).map(|_| pieces[rng.usize(..5)]).unzip();
        let regex = regex::Regex::new(&format!("^{regex}$")).unwrap();
        for _ in 0..20 {
            let text: String = (0..rng.usize(..6)).map(|_| ['a', 'é', '%'][rng.usize(..3)]).collect();
            assert_eq!(is_like(&text, &pattern, Some('!')), regex.is_match(&text), "{text} like {pattern}");
        }
    }
}

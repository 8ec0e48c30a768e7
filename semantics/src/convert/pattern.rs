//! Dates and datetimes read by a strftime pattern.

use std::borrow::Borrow;
use std::fmt::Write;

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{FixedOffset, NaiveDate, NaiveDateTime, Timelike};
use clinker_plan::{Type, Value};

use super::date::fraction;

pub fn read(text: &str, pattern: &str, ty: Type) -> Option<Value> {
    read_items(text, StrftimeItems::new(pattern), ty)
}

/// A pattern taken apart once, for [`read_items`]. The error completes "the pattern is ...".
pub fn compile(pattern: &str) -> Result<Vec<Item<'static>>, String> {
    let items =
        StrftimeItems::new(pattern).parse_to_owned().ok().filter(|items| !items.iter().any(is_unknown));
    items.ok_or_else(|| "not a valid date format: it has an unknown `%` specifier".to_owned())
}

/// A zone's name (`%Z`) would be skipped, and the time read as if it had none.
fn is_unknown(item: &Item<'_>) -> bool {
    matches!(item, Item::Error | Item::Fixed(Fixed::TimezoneName | Fixed::RFC3339))
}

pub fn read_items<'a>(text: &str, items: impl Iterator<Item: Borrow<Item<'a>>>, ty: Type) -> Option<Value> {
    let parsed = parse(text, items)?;
    match ty {
        Type::Date if parsed.timestamp().is_none() => parsed.to_naive_date().ok().map(Value::Date),
        Type::Date => in_utc(&parsed).map(|moment| moment.date().into()),
        _ => in_utc(&parsed).map(Value::DateTime),
    }
}

/// A pattern is sound if it reads back what it prints.
pub fn check(pattern: &str, ty: Type) -> Result<(), String> {
    let unknown = || format!("`{pattern}` has a `%` specifier that is not supported");
    if StrftimeItems::new(pattern).any(|item| is_unknown(&item)) {
        return Err(unknown());
    }
    let sample = NaiveDate::from_ymd_opt(2031, 11, 23).and_then(|date| date.and_hms_opt(17, 45, 0));
    let sample = sample.expect("the sample is a real moment");
    let mut printed = String::new();
    write!(printed, "{}", sample.and_utc().format(pattern)).map_err(|_| unknown())?;
    if read(&printed, pattern, Type::Date) != Some(sample.date().into()) {
        return Err(format!(
            "`{pattern}` does not give a whole date: it needs the year, the month and the day"
        ));
    }
    match read(&printed, pattern, ty) {
        Some(Value::Date(_)) => Ok(()),
        Some(Value::DateTime(read)) if read.time().with_nanosecond(0) == Some(sample.time()) => Ok(()),
        _ => Err(format!(
            "`{pattern}` does not give a time: it needs the hour and the minute (and `%p` with `%I`)"
        )),
    }
}

/// chrono's parser, an item at a time. Left alone it reads `24` as the year 24, and `.312` under `.%f` as
/// 312 nanoseconds.
pub(super) fn parse<'a>(text: &str, items: impl Iterator<Item: Borrow<Item<'a>>>) -> Option<Parsed> {
    let mut parsed = Parsed::new();
    let mut rest = text;
    let mut after_point = false;
    let mut items = items.peekable();
    while let Some(item) = items.next() {
        let item = item.borrow();
        match item {
            Item::Numeric(Numeric::Nanosecond, _) if after_point => {
                let (nanosecond, count) = fraction(rest.as_bytes())?;
                parsed.set_nanosecond(nanosecond.into()).ok()?;
                rest = &rest[count..];
            }
            Item::Numeric(Numeric::Year, _) if !starts_with_year(rest.trim_start()) => return None,
            // In `%s%3f` the seconds would take every digit.
            Item::Numeric(Numeric::Timestamp, _)
                if let Some(places) = items.peek().and_then(|next| fraction_width(next.borrow())) =>
            {
                let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
                let (seconds, after) = rest.split_at(digits.checked_sub(places)?);
                parsed.set_timestamp(if seconds.is_empty() { 0 } else { seconds.parse().ok()? }).ok()?;
                rest = after;
            }
            _ => rest = parse_and_remainder(&mut parsed, rest, [item].into_iter()).ok()?,
        }
        after_point = match item {
            Item::Literal(literal) => literal.ends_with('.'),
            Item::OwnedLiteral(literal) => literal.ends_with('.'),
            _ => false,
        };
    }
    rest.is_empty().then_some(parsed)
}

/// How many digits a fraction with no point takes.
fn fraction_width(item: &Item<'_>) -> Option<usize> {
    let widths = [("%3f", 3), ("%6f", 6), ("%9f", 9)].into_iter();
    let mut found = widths.filter(|(specifier, _)| StrftimeItems::new(specifier).any(|own| own == *item));
    found.next().map(|(_, width)| width)
}

pub fn starts_with_year(text: &str) -> bool {
    text.as_bytes().first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit))
}

pub(super) fn in_utc(parsed: &Parsed) -> Option<NaiveDateTime> {
    let offset = parsed.offset().unwrap_or(0);
    parsed.to_naive_datetime_with_offset(offset).ok()?.checked_sub_offset(FixedOffset::east_opt(offset)?)
}

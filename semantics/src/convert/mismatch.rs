//! Why a value does not convert, and the fix if it is a near miss.

use std::fmt::{self, Display, Formatter};

use clinker_plan::Type;
use clinker_plan::conversion::{Conversion, DayOrder, Separators};

use super::spelling::{Conventions, is_date_of_zeros};
use super::{number, pattern};

/// Displays as a cause and perhaps a fix. The caller names the column and shows the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    ty: Type,
    cause: Cause,
    fix: Option<Fix>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Empty,
    Missing,
    Syntax,
    Grouping,
    Implied,
    Range,
    Fraction,
    Inexact,
    Precision {
        digits: u32,
        precision: u32,
    },
    NoSuchDate,
    /// A date has a time that is not midnight in UTC.
    TimeOfDay,
    DayOrder,
    Pattern(String),
    /// A value of this type never converts.
    Kind(Type),
    /// The cause and its fix, in words.
    Explained(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fix {
    Nullable,
    NullWord {
        word: String,
        nullable: bool,
    },
    Separators(Vec<Separators>),
    AsString,
    Retype(Type),
    Formats(Vec<String>),
    /// The column would read it as a date, with one of these patterns.
    DateWithFormats(Vec<String>),
    /// A pattern that matches the name of a zone as mere text.
    IgnoreZone(String),
    SerialDate,
}

/// No longer text is a near miss, so none is searched for one.
const LONGEST_NEAR_MISS: usize = 80;

impl Mismatch {
    pub(super) fn new(ty: Type, cause: Cause) -> Self {
        let fix = match cause {
            Cause::Empty | Cause::Missing => Some(Fix::Nullable),
            Cause::Fraction | Cause::Inexact => Some(Fix::Retype(Type::DECIMAL)),
            Cause::TimeOfDay => Some(Fix::Retype(Type::DateTime)),
            Cause::Kind(found) if found != Type::String => Some(Fix::Retype(found)),
            _ => None,
        };
        Self { ty, cause, fix }
    }

    /// The mismatch of an array of type `ty`, whose element number `index` has this one.
    pub(super) fn in_element(self, ty: Type, index: usize) -> Self {
        let place = index + 1;
        let words = match self.fix {
            Some(Fix::Nullable) => format!(
                "its element {place} is null or empty; if that is expected, declare `array(nullable({}))`",
                self.ty
            ),
            Some(Fix::Retype(_)) => format!("in element {place}, {}", Self { fix: None, ..self }),
            _ => format!("in element {place}, {self}"),
        };
        Self::new(ty, Cause::Explained(words))
    }

    pub(super) fn of_text(conversion: &Conversion, text: &str, cause: Cause) -> Self {
        let plain = Self::new(conversion.ty, cause);
        if plain.fix.is_some() || text.len() > LONGEST_NEAR_MISS {
            return plain;
        }
        let fix = match (conversion.ty, &plain.cause) {
            (ty, _) if is_null_word(text) || (!ty.is_number() && is_date_of_zeros(text)) => {
                Some(Fix::NullWord { word: text.into(), nullable: conversion.nullable })
            }
            (ty, Cause::Syntax | Cause::Grouping) if ty.is_number() => number_fix(conversion, text),
            (_, Cause::DayOrder) => Some(Fix::Formats(
                [DayOrder::DayFirst, DayOrder::MonthFirst].map(|order| order.pattern(text)).into(),
            )),
            (ty @ (Type::Date | Type::DateTime), _) => date_fix(ty, text, &plain.cause),
            _ => None,
        };
        Self { fix, ..plain }
    }

    fn write_cause(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let ty = self.ty;
        match &self.cause {
            Cause::Empty => write!(out, "the value is empty"),
            Cause::Missing => write!(out, "the value is null or absent"),
            Cause::Syntax => match ty {
                Type::Int => write!(out, "it is not a whole number in plain digits"),
                Type::Bool => write!(out, "it is none of true/false, yes/no, on/off, t/f, y/n and 1/0"),
                Type::Date => write!(out, "it is not a date such as 2031-03-04"),
                Type::DateTime => write!(out, "it is not a date and time such as 2031-03-04T05:06:07"),
                _ => write!(out, "it is not a number"),
            },
            Cause::Grouping => write!(out, "its digits are not grouped as `thousands_separator` requires"),
            Cause::Implied => write!(
                out,
                "`implied_decimals` takes only digits after an optional sign; if the file writes the point, remove that key"
            ),
            Cause::Range => match ty {
                Type::Int => write!(out, "it does not fit in 64 bits"),
                Type::Decimal(_) => write!(out, "it needs more than a decimal's 38 digits or places"),
                _ => write!(out, "it is too large for a float"),
            },
            Cause::Fraction => write!(out, "it has a fraction"),
            Cause::Inexact => write!(out, "no float equals it exactly"),
            Cause::Precision { digits, precision } => {
                write!(out, "it has {digits} digits, and `precision` allows {precision}")
            }
            Cause::NoSuchDate if ty == Type::Date => write!(out, "there is no such date"),
            Cause::NoSuchDate => write!(out, "there is no such date or time"),
            Cause::TimeOfDay => write!(out, "it has a time of day, or an offset from UTC"),
            Cause::DayOrder => write!(out, "it could have its day or its month first"),
            Cause::Pattern(pattern) => write!(out, "it is not a real {ty} in the `format` \"{pattern}\""),
            Cause::Explained(words) => out.write_str(words),
            Cause::Kind(found) => write!(out, "a value of type {found} does not convert to {ty}"),
        }
    }

    fn write_fix(&self, fix: &Fix, out: &mut Formatter<'_>) -> fmt::Result {
        let ty = self.ty;
        match fix {
            Fix::Nullable => write!(out, "if that is expected, declare `type: {{ nullable: {ty} }}`"),
            Fix::NullWord { word, nullable } => {
                write!(out, "if it means null, add `null_values: [{word:?}]` to the source's `options`")?;
                if *nullable { Ok(()) } else { write!(out, " and declare `type: {{ nullable: {ty} }}`") }
            }
            Fix::Separators(choices) => {
                let choices: Vec<String> = choices.iter().map(|&choice| separator_options(choice)).collect();
                write!(
                    out,
                    "set {} in the source's `options` (CSV, XML, xlsx and fixed-width take this)",
                    choices.join(", or else ")
                )
            }
            Fix::AsString => write!(out, "declare the column a `string` and convert it in CXL"),
            Fix::Retype(other) => write!(out, "to read it as it is, declare `type: {other}`"),
            Fix::Formats(patterns) if patterns.is_empty() => {
                write!(out, "describe it with a strftime `format` on the column")
            }
            Fix::Formats(patterns) => {
                let keys: Vec<String> = patterns.iter().map(|fits| format!("`format: \"{fits}\"`")).collect();
                write!(out, "give the column {}", keys.join(" or "))
            }
            Fix::DateWithFormats(patterns) => {
                write!(out, "declare `type: date`, and ")?;
                self.write_fix(&Fix::Formats(patterns.clone()), out)
            }
            Fix::IgnoreZone(pattern) => write!(
                out,
                "only offsets, `UTC` and `GMT` are converted: to keep the time as written and ignore its zone, give the column \
                 `format: \"{pattern}\"`; for the instant, declare it `timestamp` with that `format` and a `zone`"
            ),
            Fix::SerialDate => write!(
                out,
                "no `format` reads a spreadsheet's serial number: export the dates as text, or declare a number \
                 and convert it in CXL"
            ),
        }
    }
}

impl Display for Mismatch {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.write_cause(out)?;
        self.fix.iter().try_for_each(|fix| out.write_str("; ").and_then(|()| self.write_fix(fix, out)))
    }
}

impl std::error::Error for Mismatch {}

fn is_null_word(text: &str) -> bool {
    ["N/A", "NA", "#N/A", "n.a.", "NULL", r"\N", "(null)", "none", "nil", "NaN", "-", "--", "?"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}

fn number_fix(conversion: &Conversion, text: &str) -> Option<Fix> {
    let [as_declared, as_float] =
        [conversion.ty, Type::Float].map(|ty| Conventions::of(text, ty, conversion.medium));
    let fitting = Vec::from_iter(if as_declared.is_empty() { as_float } else { as_declared }.iter());
    // Grouping is optional, so a separator is only worth naming if the text needs it.
    let is_needed = |choice: &Separators| match choice.thousands {
        Some(_) => !fitting.contains(&Separators { thousands: None, ..*choice }),
        None => !choice.decimal_comma || text.contains(','),
    };
    let is_own = |choice: &Separators| {
        [conversion.separators, Separators { thousands: None, ..conversion.separators }].contains(choice)
    };
    let choices: Vec<_> =
        fitting.iter().copied().filter(|choice| is_needed(choice) && !is_own(choice)).collect();
    Some(match () {
        () if !choices.is_empty() => Fix::Separators(choices),
        () if fitting.contains(&conversion.separators) => Fix::Retype(Type::DECIMAL),
        () => Fix::AsString,
    })
}

fn separator_options(separators: Separators) -> String {
    let options: Vec<_> = separators.options().map(|(key, value)| format!("`{key}: {value}`")).collect();
    if options.is_empty() { "`decimal_separator: \".\"`".to_owned() } else { options.join(" and ") }
}

const COMMON_DATES: [&str; 23] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%m.%d.%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%y",
    "%m-%d-%y",
    "%d.%m.%y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
    "%d%m%Y",
];
const COMMON_TIMES: [&str; 10] = [
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
    "T%H:%M:%S%.f",
    "T%H:%M:%S%.fZ",
    "T%H:%M:%S%.f%z",
    " %H:%M:%S%.f %z",
    "%H%M%S",
];

fn date_fix(ty: Type, text: &str, cause: &Cause) -> Option<Fix> {
    let fits = |ty, pattern: &str| pattern::read(text, pattern, ty).is_some();
    let all_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let times: &[&str] =
        if text.contains(':') || (all_digits && text.len() == 14) { &COMMON_TIMES } else { &[] };
    let with_time = |date: &str| {
        times.iter().map(|time| format!("{date}{time}")).find(|pattern| fits(Type::DateTime, pattern))
    };
    let is_serial =
        text.split_once('.').map_or(text, |(days, _)| days).len() <= 5 && number::float(text).is_ok();
    if is_serial {
        return Some(Fix::SerialDate);
    }
    let alone: Vec<String> =
        COMMON_DATES.iter().filter(|date| fits(Type::Date, date)).take(2).map(|&date| date.into()).collect();
    let mut patterns: Vec<String> = COMMON_DATES.iter().filter_map(|date| with_time(date)).take(2).collect();
    match ty {
        Type::Date => patterns.extend(alone),
        _ if !alone.is_empty() && matches!(cause, Cause::Pattern(_)) => return Some(Fix::Retype(Type::Date)),
        _ if !alone.is_empty() => return Some(Fix::DateWithFormats(alone)),
        _ if all_digits && text.len() == 10 => patterns.push("%s".into()),
        _ => {}
    }
    // A zone's name can only be matched as the text that it is.
    if let Some((moment, zone)) = text
        .rsplit_once(' ')
        .filter(|(_, zone)| zone.len() > 2 && zone.bytes().all(|byte| byte.is_ascii_uppercase()))
    {
        let all = COMMON_DATES.iter().flat_map(|date| times.iter().map(move |time| format!("{date}{time}")));
        let found = { all }.find(|pattern| pattern::read(moment, pattern, Type::DateTime).is_some());
        if let Some(pattern) = found {
            return Some(Fix::IgnoreZone(format!("{pattern} {zone}")));
        }
    }
    let is_hopeless = patterns.is_empty() && matches!(cause, Cause::Pattern(_));
    (!is_hopeless).then_some(Fix::Formats(patterns))
}

//! Patterns and date formats. The compiler checks a literal one by the code that the runtime uses.

use chrono::NaiveTime;
use chrono::format::{Fixed, Item, StrftimeItems};
use clinker_plan::{Accepts, Type};
use regex::Regex;

pub fn compile_pattern(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        // A syntax error draws the pattern over several lines, and gives its cause on the last.
        let report = error.to_string();
        let cause = report.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        format!("not a valid regular expression: {cause}")
    })
}

/// A format that can print a timestamp.
pub fn compile_zoned_format(format: &str) -> Result<Vec<Item<'static>>, String> {
    let items = StrftimeItems::new(format).parse_to_owned().ok();
    // `%#z` only reads.
    let prints =
        |items: &Vec<Item<'_>>| !StrftimeItems::new("%#z").any(|permissive| items.contains(&permissive));
    items.filter(prints).ok_or_else(|| "not a valid date format: it has an unknown `%` specifier".to_owned())
}

/// A format that can print any date or datetime.
pub fn compile_print_format(format: &str) -> Result<Vec<Item<'static>>, String> {
    let items = compile_zoned_format(format)?;
    if items.iter().any(needs_zone) {
        return Err("not a valid date format: it prints a time zone, which only a timestamp has".to_owned());
    }
    Ok(items)
}

/// Checks that `format` can print a value of type `ty`. The error completes "the format is ...".
pub fn check_print_format(format: &str, ty: Type) -> Result<(), String> {
    match ty {
        Type::Date | Type::DateTime => compile_print_format(format).map(drop),
        Type::Time => {
            let printed = NaiveTime::MIN
                .format_with_items(compile_print_format(format)?.iter())
                .write_to(&mut String::new());
            printed.map_err(|_| "not a valid format for a time: it prints part of a date".to_owned())
        }
        _ => compile_zoned_format(format).map(drop),
    }
}

fn needs_zone(item: &Item<'_>) -> bool {
    let Item::Fixed(fixed) = item else { return false };
    matches!(
        fixed,
        Fixed::TimezoneName
            | Fixed::TimezoneOffset
            | Fixed::TimezoneOffsetZ
            | Fixed::TimezoneOffsetColon
            | Fixed::TimezoneOffsetColonZ
            | Fixed::TimezoneOffsetDoubleColon
            | Fixed::TimezoneOffsetTripleColon
            | Fixed::RFC2822
            | Fixed::RFC3339
    )
}

/// Checks a string literal given for a parameter. The error says what is wrong with it.
pub fn check_literal(accepts: Accepts, text: &str) -> Result<(), String> {
    match accepts {
        Accepts::Pattern => compile_pattern(text).map(drop),
        Accepts::Format => compile_zoned_format(text).map(drop),
        Accepts::ParseFormat => crate::convert::pattern::compile(text).map(drop),
        _ => {
            accepts.words().filter(|words| !words.contains(&text)).map_or(Ok(()), |words| Err(none_of(words)))
        }
    }
}

/// Completes "the word is ...", for one that is not among `words`.
pub fn none_of(words: &[&str]) -> String {
    format!("none of `{}`", words.join("`, `"))
}

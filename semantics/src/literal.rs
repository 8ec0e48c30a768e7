//! Patterns and date formats. The compiler checks a literal one by the code that the runtime uses.

use chrono::format::{Fixed, Item, StrftimeItems};
use clinker_plan::Accepts;
use regex::Regex;

pub fn compile_pattern(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        // A syntax error draws the pattern over several lines, and gives its cause on the last.
        let report = error.to_string();
        let cause = report.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        format!("not a valid regular expression: {cause}")
    })
}

/// A format that can print any date or datetime.
pub fn compile_print_format(format: &str) -> Result<Vec<Item<'static>>, String> {
    let items = StrftimeItems::new(format).parse_to_owned();
    let items = items.map_err(|_| "not a valid date format: it has an unknown `%` specifier".to_owned())?;
    if items.iter().any(needs_zone) {
        return Err("not a valid date format: it prints a time zone, and dates have none".to_owned());
    }
    Ok(items)
}

fn needs_zone(item: &Item<'_>) -> bool {
    let Item::Fixed(fixed) = item else { return false };
    let named = matches!(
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
    );
    named || StrftimeItems::new("%#z").any(|permissive| permissive == *item)
}

/// Checks a string literal given for a parameter. The error says what is wrong with it.
pub fn check_literal(accepts: Accepts, text: &str) -> Result<(), String> {
    match accepts {
        Accepts::Pattern => compile_pattern(text).map(drop),
        Accepts::Format => compile_print_format(text).map(drop),
        Accepts::ParseFormat => crate::convert::pattern::compile(text).map(drop),
        _ => Ok(()),
    }
}

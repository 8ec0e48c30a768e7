//! Sizes in bytes and lengths of time, as people write them.

/// A memory limit: whole bytes with an optional binary suffix.
pub fn memory(text: &str) -> Result<u64, String> {
    scaled(text, &[("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)]).ok_or_else(|| {
        format!("`{text}` is not a memory size: write a whole number, then K, M or G, as in `512M`")
    })
}

/// A file's size: whole bytes with an optional decimal suffix.
pub fn file(text: &str) -> Result<u64, String> {
    scaled(text, &[("B", 1), ("KB", 1_000), ("MB", 1_000_000), ("GB", 1_000_000_000)]).ok_or_else(|| {
        format!("`{text}` is not a file size: write a whole number, then B, KB, MB or GB, as in `10MB`")
    })
}

const TIME_UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// Longer than the calendar, and short enough for a few to be added to any time.
const LONGEST_DURATION: u64 = 1 << 56;

/// A length of time, in milliseconds.
pub fn duration(text: &str) -> Result<u64, String> {
    let has_unit = text.ends_with(|last: char| last.is_ascii_lowercase());
    scaled(text, &TIME_UNITS).filter(|&length| has_unit && length <= LONGEST_DURATION).ok_or_else(|| {
        format!("`{text}` is not a duration: write a whole number, then ms, s, m, h or d, as in `15m`")
    })
}

/// In the largest unit that keeps it whole.
pub fn duration_text(millis: u64) -> String {
    let unit = TIME_UNITS.iter().find(|(_, unit)| millis >= *unit && millis.is_multiple_of(*unit));
    unit.map_or("0s".to_owned(), |(name, unit)| format!("{}{name}", millis / unit))
}

/// A whole number, alone or followed by one of `units` in either case.
pub fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let named = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).map(|(_, factor)| *factor);
    digits.parse::<u64>().ok()?.checked_mul(if unit.is_empty() { 1 } else { named? })
}

/// A size for people to read.
pub fn shown(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(unit, _)| bytes as f64 >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

//! The names of the hidden files beside an output: its reservation, and the partial that holds its bytes.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

const PREFIX: &str = ".clinker-";
const PARTIAL: &str = ".partial";
const RESERVATION: &str = ".reservation";

/// What is left of a 255-byte file name beside a partial's affixes and two ten-digit numbers.
const LONGEST_NAME: usize = 255 - PREFIX.len() - PARTIAL.len() - 2 * 11;
const HASH_DIGITS: usize = 32;

pub fn reservation(path: &Path) -> PathBuf {
    path.with_file_name(format!("{PREFIX}{}{RESERVATION}", name(path)))
}

pub fn partial(path: &Path, counter: usize) -> PathBuf {
    path.with_file_name(format!("{PREFIX}{}-{}-{counter}{PARTIAL}", name(path), std::process::id()))
}

/// The output's file name. If that leaves no room for the affixes, its end is replaced by a hash.
fn name(path: &Path) -> Cow<'_, str> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let start = &name[..name.floor_char_boundary(LONGEST_NAME - HASH_DIGITS - 1)];
    format!("{start}~{}", &blake3::hash(name.as_bytes()).to_hex()[..HASH_DIGITS]).into()
}

/// The output's name within `file_name`, if that names a reservation.
pub fn reserved_name(file_name: &str) -> Option<&str> {
    file_name.strip_prefix(PREFIX)?.strip_suffix(RESERVATION)
}

/// The output's name within `file_name`, if that names a partial.
pub fn staged_name(file_name: &str) -> Option<&str> {
    fn without_number(text: &str) -> Option<&str> {
        text.rsplit_once('-').filter(|(_, number)| number.parse::<u64>().is_ok()).map(|(rest, _)| rest)
    }
    without_number(without_number(file_name.strip_prefix(PREFIX)?.strip_suffix(PARTIAL)?)?)
}

//! Recognises the header where it stands again among the rows, as in files that were joined end to end.

use super::rows::{Row, Rows};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A file's header.
#[derive(Debug)]
pub struct HeaderRow {
    raw: String,
    cells: Vec<String>,
    /// The ways in which a repeat can start: up to eight bytes, and a mask of those that count.
    starts: [(u64, u64); 3],
}

impl HeaderRow {
    pub fn new(rows: &Rows<'_>, row: &Row, cells: &[String]) -> Self {
        let (raw, delimiter) = (rows.raw(row), char::from(rows.punctuation.delimiter));
        let otherwise_quoted = match rows.punctuation.quote.map(char::from) {
            Some(quote) if !raw.starts_with(quote) => format!("{quote}{}{quote}{delimiter}", cells[0]),
            _ => format!("{}{delimiter}", cells[0]),
        };
        let start = |text: &str| (first_word(text.as_bytes()), u64::MAX >> (64 - 8 * text.len().min(8)));
        Self {
            starts: [raw, &otherwise_quoted, BYTE_ORDER_MARK].map(start),
            raw: raw.to_owned(),
            cells: cells.to_vec(),
        }
    }

    /// Whether `row` is this header. Nearly all others differ in their first bytes.
    #[inline]
    pub fn is_repeated_by(&self, rows: &Rows<'_>, row: &Row) -> bool {
        let word = first_word(&rows.text.as_bytes()[row.bytes.start..]);
        self.starts.iter().fold(false, |any, &(start, mask)| any | (word & mask == start))
            && self.equals(rows, row)
    }

    #[cold]
    fn equals(&self, rows: &Rows<'_>, row: &Row) -> bool {
        rows.raw(row).trim_start_matches(BYTE_ORDER_MARK) == self.raw
            || rows.cells(row).is_ok_and(|cells| cells == self.cells)
    }
}

#[inline]
fn first_word(bytes: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
    u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded))
}

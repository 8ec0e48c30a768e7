//! Finds the structure of CSV text, 64 bytes at a time.
//!
//! Which bytes lie inside quotes is the running parity of the quotes, as long as each one that opens stands
//! at the start of a cell. That is checked for every word; a word with a stray quote (`5" pipe`) or an
//! escape character is walked byte by byte instead. The result is always that of the plain walk.

use clinker_plan::source::CsvOptions;

use super::classify::{self, CharMasks};

/// The characters that give a file its structure.
#[derive(Clone, Copy, Debug)]
pub struct Punctuation {
    pub delimiter: u8,
    /// How many bytes of a longer delimiter come before `delimiter`, and so end the cell before it.
    pub delimiter_lead: usize,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Whether spaces may stand before the quote that opens a cell.
    pub allows_indent: bool,
}

impl Punctuation {
    /// Stands for the last byte of a long delimiter while a block is scanned. No UTF-8 text holds it.
    pub const LONG_DELIMITER: u8 = 0xff;

    /// Follows `options`, with `delimiter` unless they give one of several bytes.
    pub fn new(options: &CsvOptions, delimiter: u8, allows_indent: bool) -> Self {
        let long = options.long_delimiter.as_ref();
        Self {
            delimiter: long.map_or(delimiter, |_| Self::LONG_DELIMITER),
            delimiter_lead: long.map_or(0, |long| long.len().saturating_sub(1)),
            quote: options.quote,
            escape: options.escape,
            allows_indent: allows_indent && delimiter != b' ',
        }
    }

    /// Whether the quote at `at` opens a cell, though spaces stand before it. It must close on its line, and end the cell.
    pub fn opens_after_spaces(self, text: &[u8], at: usize) -> bool {
        let is_edge = |byte: Option<&u8>| {
            byte.is_none_or(|&byte| matches!(byte, b'\r' | b'\n') || byte == self.delimiter)
        };
        let is_solid = |byte: &&u8| **byte != b' ';
        if !(self.allows_indent && text[..at].ends_with(b" ") && is_edge(text[..at].iter().rfind(is_solid))) {
            return false;
        }
        let (quote, mut rest) = (text[at], &text[at + 1..]);
        loop {
            rest = match rest {
                [] | [b'\r' | b'\n', ..] => return false,
                [first, second, rest @ ..] if *first == quote && *second == quote => rest,
                [first, rest @ ..] if *first == quote => return is_edge(rest.iter().find(is_solid)),
                [first, second, rest @ ..]
                    if Some(*first) == self.escape && !matches!(second, b'\r' | b'\n') =>
                {
                    rest
                }
                [_, rest @ ..] => rest,
            };
        }
    }
}

/// The structure of a text that starts at a record.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Structure {
    /// The masks of each 64 bytes.
    pub words: Vec<WordMasks>,
    /// A place in each quoted cell whose value is not simply what lies between its first and last byte.
    pub irregular: Vec<u32>,
    /// Physical line ends, inside quotes too.
    pub lines: u64,
    pub ends_in_quotes: bool,
}

/// Which of 64 bytes end a cell, and which a row: one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WordMasks {
    /// Delimiters, CRs and LFs outside quotes.
    pub cell_ends: u64,
    /// The CRs and LFs among them. CRLF is thus a row end and then an empty row.
    pub row_ends: u64,
}

/// What one word hands to the next. Each is 0 or 1, but `inside` is all ones.
#[derive(Clone, Copy)]
struct QuoteCarry {
    inside: u64,
    at_cell_start: u64,
    after_closing_quote: u64,
    escaped: u64,
}

pub fn scan(text: &[u8], punctuation: Punctuation) -> Structure {
    #[cfg(target_arch = "x86_64")]
    if clinker_columns::cpu::has_avx2() {
        // SAFETY: the processor has the features that the function enables.
        return unsafe { scan_avx2(text, punctuation) };
    }
    scan_portable(text, punctuation)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,pclmulqdq,popcnt")]
fn scan_avx2(text: &[u8], punctuation: Punctuation) -> Structure {
    scan_with(
        text,
        punctuation,
        |bytes| classify::avx2(bytes, punctuation),
        |bits| classify::parity_clmul(bits),
    )
}

pub(super) fn scan_portable(text: &[u8], punctuation: Punctuation) -> Structure {
    scan_with(text, punctuation, |bytes| classify::portable(bytes, punctuation), classify::parity)
}

#[inline(always)]
fn scan_with(
    text: &[u8],
    punctuation: Punctuation,
    classify: impl Fn(&[u8; 64]) -> CharMasks,
    parity: impl Fn(u64) -> u64,
) -> Structure {
    let (whole, rest) = text.as_chunks::<64>();
    let mut words = Vec::with_capacity(whole.len() + 1);
    let (mut irregular, mut lines, mut after_cr) = (Vec::new(), 0, 0);
    let mut state = QuoteCarry::START;
    for (index, bytes) in whole.iter().enumerate() {
        let CharMasks { delimiter, quote, escape, cr, lf } = classify(bytes);
        lines += u64::from((cr | (lf & !(cr << 1 | after_cr))).count_ones());
        after_cr = cr >> 63;

        let separators = delimiter | cr | lf;
        let inside = parity(quote) ^ state.inside;
        let after_closing = (quote & !inside) << 1 | state.after_closing_quote;
        let may_open = separators << 1 | state.at_cell_start | after_closing;
        if (quote & inside & !may_open) | escape | state.escaped != 0 {
            words.push(state.walk(text, index * 64, punctuation, &mut irregular));
            continue;
        }
        let cell_ends = separators & !inside;
        words.push(WordMasks { cell_ends, row_ends: (cr | lf) & !inside });
        let mut odd = after_closing & !separators;
        while odd != 0 {
            irregular.push(index as u32 * 64 + odd.trailing_zeros());
            odd &= odd - 1;
        }
        state.inside = (inside as i64 >> 63) as u64;
        state.at_cell_start = cell_ends >> 63;
        state.after_closing_quote = (quote & !inside) >> 63;
    }
    words.push(state.walk(text, whole.len() * 64, punctuation, &mut irregular));
    lines += count_lines(rest) - (after_cr & u64::from(rest.first() == Some(&b'\n')));
    Structure { words, irregular, lines, ends_in_quotes: state.inside != 0 }
}

/// How many line ends `text` has, a CRLF being one.
pub fn count_lines(text: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !(text[at] == b'\n' && at > 0 && text[at - 1] == b'\r')).count() as u64
}

impl QuoteCarry {
    const START: Self = Self { inside: 0, at_cell_start: 1, after_closing_quote: 0, escaped: 0 };

    /// The plain definition, for up to 64 bytes of `text` that start at `offset`.
    #[inline(never)]
    fn walk(
        &mut self,
        text: &[u8],
        offset: usize,
        punctuation: Punctuation,
        irregular: &mut Vec<u32>,
    ) -> WordMasks {
        let mut word = WordMasks { cell_ends: 0, row_ends: 0 };
        for (index, &byte) in text[offset..].iter().take(64).enumerate() {
            let before = *self;
            *self = Self { inside: before.inside, at_cell_start: 0, after_closing_quote: 0, escaped: 0 };
            let (is_quote, ends_row) = (Some(byte) == punctuation.quote, matches!(byte, b'\r' | b'\n'));
            if before.escaped != 0 {
                irregular.push((offset + index) as u32);
            } else if before.inside != 0 && is_quote {
                (self.inside, self.after_closing_quote) = (0, 1);
            } else if before.inside != 0 {
                self.escaped = u64::from(Some(byte) == punctuation.escape);
            } else if ends_row || byte == punctuation.delimiter {
                word.cell_ends |= 1 << index;
                word.row_ends |= u64::from(ends_row) << index;
                self.at_cell_start = 1;
            } else {
                if before.after_closing_quote != 0 {
                    irregular.push((offset + index) as u32);
                }
                if is_quote && before.at_cell_start | before.after_closing_quote != 0 {
                    self.inside = u64::MAX;
                } else if is_quote && punctuation.opens_after_spaces(text, offset + index) {
                    self.inside = u64::MAX;
                    irregular.push((offset + index) as u32);
                }
            }
        }
        word
    }
}

#[cfg(test)]
pub(super) fn scan_plainly(text: &[u8], punctuation: Punctuation) -> Structure {
    let (mut state, mut irregular) = (QuoteCarry::START, Vec::new());
    let starts = (0..=text.len()).step_by(64);
    let words = starts.map(|at| state.walk(text, at, punctuation, &mut irregular)).collect();
    Structure { words, irregular, lines: count_lines(text), ends_in_quotes: state.inside != 0 }
}

//! What the numbers of a file show about their separators.

use clinker_columns::batch::Buffer;
use clinker_columns::cpu;
use clinker_columns::error::Result;
use clinker_plan::conversion::Separators;
use clinker_plan::source::SourceColumn;
use clinker_semantics::convert::{Conventions, Convert, Part, SplitText, is_point_or_group};
use clinker_semantics::text::excerpt;

use crate::reader::{Input, Kind, RawColumn, Reading};
use crate::typing;

/// What the values of all the number columns have shown so far.
pub struct NumberEvidence {
    /// The conventions that explain every value which is evidence.
    allowed: Conventions,
    /// The values that need a decimal comma.
    commas: Sightings,
    /// The values like `1.250`, which a decimal comma would multiply by a thousand.
    points: Sightings,
    /// The line of the first value that needs a decimal comma.
    line: Option<u64>,
    /// The `points` that a decimal point explains too, and the line of the first.
    doubtful: Sightings,
    doubtful_line: Option<u64>,
}

#[derive(Default)]
struct Sightings {
    count: usize,
    first: String,
}

impl Default for NumberEvidence {
    fn default() -> Self {
        Self {
            allowed: Conventions::ALL,
            commas: Sightings::default(),
            points: Sightings::default(),
            line: None,
            doubtful: Sightings::default(),
            doubtful_line: None,
        }
    }
}

impl NumberEvidence {
    /// Whether the values of `column` can be evidence.
    pub fn comes_from(column: &SourceColumn) -> bool {
        column.conversion.ty.is_number() && column.conversion.implied_decimals.is_none()
    }

    /// Takes in one row of a column that a reader found.
    pub fn note_field(&mut self, column: &SourceColumn, raw: &RawColumn, buffer: &Buffer, row: usize) {
        match raw.kinds.get(row).unwrap_or(&Kind::Text) {
            _ if raw.converted.is_some() => {}
            Kind::Text => self.note_text(column, buffer.get(raw.ranges[row])),
            Kind::Other => self.note_input(column, &raw.others[raw.ranges[row].start as usize]),
            Kind::Number | Kind::Null | Kind::Absent | Kind::Nested => {}
        }
    }

    /// Takes in one field. Only text has separators.
    pub fn note_input(&mut self, column: &SourceColumn, input: &Input) {
        match input {
            Input::Text(text) => self.note_text(column, text),
            Input::Many(items) => items.iter().for_each(|item| self.note_input(column, item)),
            // A record type's own column has read it by the plain convention.
            Input::Converted(Ok(value)) => self.note_number(column, &value.to_string()),
            Input::Converted(Err(rejection)) => {
                rejection.value.iter().for_each(|text| self.note_number(column, text))
            }
            Input::Null | Input::Number(_) | Input::Value(_) => {}
        }
    }

    /// Ends a record. `line` is asked at most twice for a file.
    pub fn end_record(&mut self, line: impl FnOnce() -> u64) {
        let lines = [(&self.commas, &mut self.line), (&self.doubtful, &mut self.doubtful_line)];
        let mut unknown =
            lines.into_iter().filter(|(seen, line)| seen.count > 0 && line.is_none()).peekable();
        if unknown.peek().is_some() {
            let line = line();
            unknown.for_each(|(_, own)| *own = Some(line));
        }
    }

    /// The separators that are settled, if they are not the plain ones.
    pub fn separators(&self, reading: Reading<'_>) -> Result<Option<Separators>> {
        let settled = self.allowed.iter().next().filter(|&settled| settled != Separators::PLAIN);
        if settled.is_some_and(|settled| settled.thousands == Some('.'))
            && self.points.count > self.commas.count
        {
            let (comma, point) = (&self.commas.first, &self.points.first);
            let cause = format!(
                "{comma} fits only a decimal comma and grouping by points, but more values are like {point}, whose point may start a fraction or group thousands"
            );
            return Err(reading.stop(self.line.unwrap_or(1), cause).help(
                "if those points group thousands, add `decimal_separator: \",\"` and `thousands_separator: \".\"` to the \
                 source's `options`; if it is a slip, add `decimal_separator: \".\"`",
            ));
        }
        let shows_nothing = self.commas.count == 0 && self.allowed.iter().any(|other| other.decimal_comma);
        if let Some(line) = self.doubtful_line.filter(|_| reading.file.may_be_excerpt && shows_nothing) {
            let cause = format!(
                "the point of {} may start a fraction or group thousands, and replayed records cannot show what their input did",
                self.doubtful.first
            );
            return Err(reading.stop(line, cause).help(
                "add `decimal_separator: \".\"` to the source's `options` or, if the input had a decimal comma, \
                 `decimal_separator: \",\"` and `thousands_separator: \".\"`",
            ));
        }
        Ok(settled)
    }

    fn note_text(&mut self, column: &SourceColumn, text: &str) {
        let text = typing::trim(column, text);
        let Some(split) = column.split.as_ref().filter(|_| column.multiple) else {
            return self.note_number(column, text);
        };
        for part in split.split(text).unwrap_or_default() {
            if let Part::Text(part) = part {
                self.note_number(column, &part);
            }
        }
    }

    fn note_number(&mut self, column: &SourceColumn, text: &str) {
        let conversion = &column.conversion;
        let fitting = Conventions::of(text, conversion.ty, conversion.medium);
        let has_loose_comma =
            text.split(',').skip(1).any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()));
        if fitting.is_empty()
            || fitting == Conventions::ALL
            || has_loose_comma
            || conversion.is_null_word(text.trim())
        {
            return;
        }
        if is_point_or_group(text, '.') {
            self.points.add(column, text);
            if fitting.iter().any(|separators| separators == Separators::PLAIN) {
                self.doubtful.add(column, text);
            }
        } else if !is_point_or_group(text, ',') {
            self.allowed = self.allowed & fitting;
            if fitting.iter().all(|separators| separators.decimal_comma) {
                self.commas.add(column, text);
            }
        }
    }
}

impl Sightings {
    fn add(&mut self, column: &SourceColumn, text: &str) {
        if self.count == 0 {
            self.first = format!("`{}` in the column `{}`", excerpt(text.trim()), column.name);
        }
        self.count += 1;
    }
}

/// Whether `text` may hold a number that only separators other than the plain ones explain. Most files hold none,
/// and this spares parsing their heads twice. `comma_quote` is given if commas divide cells, unless it encloses them.
pub fn may_show_separators(text: &[u8], comma_quote: Option<u8>) -> bool {
    let quoted_comma = |quote: u8| {
        memchr::memchr_iter(quote, text).any(|at| {
            let rest = &text[at + 1..];
            let cell = &rest[..rest
                .iter()
                .take_while(|&&byte| byte != quote && !byte.is_ascii_alphabetic() && byte != b'\n')
                .count()];
            // What lies between two quoted cells ends in a comma.
            !cell.trim_ascii_end().ends_with(b",")
                && !matches!(rest.get(cell.len()), Some(b'\n'))
                && cell.windows(2).any(|pair| pair[0] == b',' && pair[1].is_ascii_digit())
        })
    };
    let edge = |part: &[u8]| [b"\n\n\n\n", part, b"\n\n\n\n"].concat();
    let ends = [edge(&text[..text.len().min(8)]), edge(&text[text.len().saturating_sub(8)..])];
    let has_mark = |text: &[u8]| {
        cpu::with_best_simd(
            #[inline(always)]
            || has_mark(text, comma_quote.is_none()),
        )
    };
    has_mark(text) || ends.iter().any(|end| has_mark(end)) || comma_quote.is_some_and(quoted_comma)
}

/// Looks for a last group of three digits and, with `commas`, for a comma before a digit. It has no early exit, so
/// that it is vectorised.
#[inline(always)]
fn has_mark(text: &[u8], commas: bool) -> bool {
    let found =
        text.array_windows().fold(0, |found, &[a, b, _, before, mark, first, second, third, after]| {
            let digit = |byte: u8| byte.wrapping_sub(b'0') < 10;
            let ends_group = digit(first) & digit(second) & digit(third) & !digit(after);
            let is_space =
                (digit(before) & ((mark == b' ') | (mark == b'\''))) | (mark == 0xa0) | (mark == 0xaf);
            let is_second_point = (mark == b'.') & ((a == b'.') | (b == b'.'));
            found
                | u8::from(
                    (ends_group & (is_space | is_second_point)) | (commas & (mark == b',') & digit(first)),
                )
        });
    found != 0
}

#[cfg(test)]
mod tests {
    use clinker_plan::Type;
    use clinker_plan::conversion::{Conversion, Medium};

    use super::*;

    #[test]
    fn the_quick_search_misses_no_evidence() {
        let (mut rng, column) = (
            fastrand::Rng::with_seed(1),
            SourceColumn::plain("n", Conversion { medium: Medium::Text, ..Conversion::to(Type::Float) }),
        );
        let pieces = ["1", "25", "250", "250", ".", ",", " ", "'", "\u{a0}", "\u{202f}", "-", "(", ")", "e3"];
        let mut shown = 0;
        for _ in 0..30_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let mut evidence = NumberEvidence::default();
            evidence.note_text(&column, &text);
            if evidence.allowed.iter().next() != Some(Separators::PLAIN) {
                shown += 1;
                assert!(may_show_separators(text.as_bytes(), None), "{text}");
                assert!(
                    may_show_separators(format!("\"a\",1,\"{text}\"\n").as_bytes(), Some(b'"')),
                    "{text}"
                );
            }
        }
        assert!(shown > 300, "{shown}");
        assert!(!may_show_separators(b"\"a\",12,\"b\",1250.50,1.250,04.03.2031 05:06\n", Some(b'"')));
    }
}

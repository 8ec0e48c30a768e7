//! How people spell numbers and nulls: signs, separators, and the words for nothing.

use std::borrow::Cow;
use std::ops::BitAnd;

use clinker_plan::Type;
use clinker_plan::conversion::{Medium, Separators};

use super::mismatch::Cause;
use super::number::{self, split_sign};

const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

/// A set of the conventions in [`Separators::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conventions(u8);

impl Conventions {
    pub const ALL: Self = Self(u8::MAX);

    /// The separators under which `text` is a number of the type `ty`.
    pub fn of(text: &str, ty: Type, medium: Medium) -> Self {
        let text = &*with_leading_sign(super::unpadded(text), medium);
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::ALL;
        }
        let mut set = 0;
        for (decimal_comma, grouping) in [(false, ','), (true, '.')] {
            // Grouping is optional, so only a separator that the text has needs trying.
            let marks = text.chars().map(|mark| if SPACES.contains(&mark) { ' ' } else { mark });
            let thousands = { marks }.find(|&mark| [grouping, ' ', '\''].contains(&mark));
            let fits = plain_number(text, Separators { decimal_comma, thousands }, Medium::Literal)
                .is_ok_and(|plain| {
                    if ty == Type::Int { number::int(&plain).is_ok() } else { number::float(&plain).is_ok() }
                });
            for (bit, other) in Separators::ALL.iter().enumerate() {
                let agrees = other.decimal_comma == decimal_comma
                    && (thousands.is_none() || other.thousands == thousands);
                set |= u8::from(fits && agrees) << bit;
            }
        }
        Self(set)
    }

    /// Its members, the likeliest first.
    pub fn iter(self) -> impl Iterator<Item = Separators> {
        (0..8).filter(move |bit| self.0 >> bit & 1 != 0).map(|bit| Separators::ALL[bit])
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitAnd for Conventions {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Whether `text` is like `1.250` or `1,250`, where `mark` could start a fraction or a group of digits.
pub fn is_point_or_group(text: &str, mark: char) -> bool {
    let signed = with_leading_sign(super::unpadded(text), Medium::FixedWidth);
    split_sign(&signed).1.split_once(mark).is_some_and(|(first, last)| {
        is_first_group(first)
            && last.len() == 3
            && first.bytes().chain(last.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

/// Whether `text` means null in a nullable column that declares no `null_values`.
pub(super) fn is_usual_null(text: &str, ty: Type, medium: Medium) -> bool {
    match text {
        _ if matches!(ty, Type::String | Type::Any) => false,
        // Accounts print zero so.
        "-" => !ty.is_number() || medium == Medium::Sheet,
        _ if text.len() <= 4 => {
            ["N/A", "NULL", r"\N", "#N/A"].iter().any(|word| word.eq_ignore_ascii_case(text))
        }
        _ => matches!(ty, Type::Date | Type::DateTime | Type::Timestamp) && is_date_of_zeros(text),
    }
}

/// Whether `text` is like `0000-00-00` or `00000000`, with or without a time of zeros.
pub(super) fn is_date_of_zeros(text: &str) -> bool {
    let date = text.split([' ', 'T']).next().unwrap_or_default();
    text.bytes().all(|byte| b"0-/.: TZ".contains(&byte))
        && !date.contains(':')
        && date.matches('0').count() >= 6
}

/// `text` with any sign in front, a point for its decimal separator and no grouping, which is checked as it is removed.
pub(super) fn plain_number(
    text: &str,
    separators: Separators,
    medium: Medium,
) -> Result<Cow<'_, str>, Cause> {
    let text = with_leading_sign(text, medium);
    if separators == Separators::PLAIN {
        return Ok(text);
    }
    let Separators { decimal_comma, thousands } = separators;
    let is_separator = |mark: char| thousands == Some(if SPACES.contains(&mark) { ' ' } else { mark });
    let (sign, unsigned) = split_sign(&text);
    let end = unsigned.find(|character: char| !character.is_ascii_digit() && !is_separator(character));
    let (whole, rest) = unsigned.split_at(end.unwrap_or(unsigned.len()));
    let mut groups = whole.split(is_separator);
    if let (Some(first), Some(last)) = (groups.next(), groups.next_back())
        && !(is_first_group(first) && last.len() == 3 && groups.all(|middle| matches!(middle.len(), 2 | 3)))
    {
        return Err(Cause::Grouping);
    }
    if decimal_comma && rest.contains('.') {
        return Err(Cause::Syntax);
    }
    let digits = whole.chars().filter(char::is_ascii_digit);
    let rest = rest.chars().map(|character| if decimal_comma && character == ',' { '.' } else { character });
    Ok(sign.chars().chain(digits).chain(rest).collect())
}

/// The digits of a number with implied decimals, after their sign. COBOL punches the sign over the last digit.
pub(super) fn plain_digits(text: &str, medium: Medium) -> Cow<'_, str> {
    let punched = |(sign, marks): (&str, &str)| {
        let digit = marks.find(text.chars().next_back()?)?;
        Some(format!("{sign}{}{digit}", &text[..text.len() - 1]))
    };
    let overpunched = [("+", "{ABCDEFGHI"), ("-", "}JKLMNOPQR")].into_iter().find_map(punched);
    overpunched.map_or_else(|| with_leading_sign(text, medium), Cow::Owned)
}

/// Rewrites `5-`, `(5)` and `−5`. A text that has two signs still has them, and so is no number.
fn with_leading_sign(text: &str, medium: Medium) -> Cow<'_, str> {
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')').map(str::trim);
    // A price list writes `5,-` for five.
    let trailing = text.strip_suffix(['-', '\u{2212}']).filter(|magnitude| !magnitude.ends_with([',', '.']));
    let negative = trailing.or_else(|| text.strip_prefix('\u{2212}')).or_else(bracketed);
    match (negative, text.strip_suffix('+')) {
        _ if medium == Medium::Literal => text.into(),
        (Some(magnitude), _) => format!("-{magnitude}").into(),
        (None, Some(magnitude)) if medium == Medium::FixedWidth => format!("+{magnitude}").into(),
        _ => text.into(),
    }
}

fn is_first_group(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && digits != "0"
}

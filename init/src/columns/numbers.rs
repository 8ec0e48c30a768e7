//! Guesses how a file spells its numbers, and which of them are counts, amounts, measurements or mere codes.

use clinker_plan::Type;
use clinker_plan::conversion::Conversion;
use clinker_semantics::convert::Convert;

use super::{Guess, mentions};
use crate::draft::Draft;

const MONEY: &[&str] = &[
    "amount", "amt", "balance", "betrag", "charge", "cost", "credit", "debit", "discount", "eur", "fare",
    "fee", "gbp", "income", "paid", "payment", "preis", "price", "profit", "revenue", "salary", "sale",
    "subtotal", "tax", "total", "usd", "vat", "wage",
];

/// Digits that nobody adds up, and that may start with a zero in the next file.
const CODES: &[&str] =
    &["ean", "fax", "gtin", "isbn", "phone", "plz", "postal", "postcode", "ssn", "upc", "zip", "zipcode"];

/// The separators that a file's numbers use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NumberFormat {
    decimal_comma: bool,
    grouping: Option<char>,
}

impl NumberFormat {
    pub const PLAIN: Self = Self { decimal_comma: false, grouping: None };

    /// The one under which most columns are numbers. It sets the draft's options.
    pub fn choose(columns: &[Vec<&str>], decimal_comma: bool, draft: &mut Draft) -> Self {
        let with_point = |decimal_comma| {
            let groupings = [None, Some(if decimal_comma { '.' } else { ',' }), Some(' '), Some('\'')];
            groupings.map(|grouping| Self { decimal_comma, grouping })
        };
        let all = [&[Self::PLAIN][..], &with_point(decimal_comma), &with_point(!decimal_comma)].concat();
        let count = |number_format: &Self| {
            columns.iter().filter(|values| number_format.reads(values, Type::DECIMAL)).count()
        };
        let counts: Vec<usize> = all.iter().map(count).collect();
        let mut best = all.iter().zip(&counts).filter(|(_, count)| Some(*count) == counts.iter().max());
        let chosen = *best.next().expect("there are several").0;
        let is_doubtful =
            chosen != Self::PLAIN && best.any(|(other, _)| other.decimal_comma != chosen.decimal_comma);
        let remark =
            if is_doubtful { "no value settles whether `,` groups digits or starts a fraction" } else { "" };
        if chosen.decimal_comma {
            draft.set("decimal_separator", "\",\"", remark);
        }
        if let Some(grouping) = chosen.grouping {
            draft.set("thousands_separator", format_args!("\"{grouping}\""), remark);
        }
        chosen
    }

    /// `None` unless all are numbers. `words` are those of the column's name.
    pub fn guess(self, values: &[&str], words: &[String]) -> Option<Guess> {
        let is_decimal = self.reads(values, Type::DECIMAL);
        if !is_decimal && !self.reads(values, Type::Float) {
            return None;
        }
        let any = |test: &dyn Fn(&str) -> bool| values.iter().any(|text| test(text));
        let places = |text: &str| {
            text.rsplit_once(if self.decimal_comma { ',' } else { '.' }).map(|(_, rest)| rest.len())
        };
        let (has_fraction, has_exponent) =
            (any(&|text| places(text).is_some()), any(&|text| text.contains(['e', 'E'])));
        let is_padded = any(&|text| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]));
        let is_money = mentions(words, MONEY)
            || (has_fraction && !any(&|text| places(text).is_some_and(|count| count != 2)));
        let is_dialled = !has_fraction && !any(&|text| !text.starts_with('+'));
        let code = |remark| Some(Guess::of(Type::String).because(remark));
        Some(Guess::of(match () {
            () if is_padded && !has_fraction => return code("leading zeros"),
            () if is_dialled || (!has_fraction && mentions(words, CODES)) => {
                return code("a code, not a quantity");
            }
            // Codes such as `12E4` only look like powers of ten.
            () if has_exponent && !has_fraction && !any(&|text| text.contains(['-', '+'])) => return None,
            () if !has_fraction && !has_exponent && !self.reads(values, Type::Int) => {
                return code("too long for an int");
            }
            () if !has_fraction && !has_exponent => Type::Int,
            // A double keeps 17 digits at most.
            () if is_decimal && (is_money || any(&|text| significant_digits(text) > 17)) => Type::DECIMAL,
            () if self.reads(values, Type::Float) => Type::Float,
            () => Type::DECIMAL,
        }))
    }

    fn reads(self, values: &[&str], ty: Type) -> bool {
        let conversion = Conversion {
            decimal_comma: self.decimal_comma,
            thousands_separator: self.grouping,
            ..Conversion::to(ty)
        };
        !values.is_empty() && values.iter().all(|text| conversion.text(text).is_ok())
    }
}

/// The type for numbers that a file stores as such. A sheet shows `12.00` and stores 12.
pub fn of_stored(words: &[String], are_whole: bool, is_huge: bool, is_json: bool) -> Type {
    match (are_whole, mentions(words, MONEY)) {
        (true, is_money) if is_json || !is_money => Type::Int,
        (_, true) => Type::DECIMAL,
        (_, false) if is_huge && is_json => Type::DECIMAL,
        (_, false) => Type::Float,
    }
}

fn significant_digits(text: &str) -> usize {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    mantissa.bytes().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0').count()
}

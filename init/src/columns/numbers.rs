//! Guesses how a file spells its numbers, and which of them are counts, amounts, measurements or mere codes.

use clinker_plan::Type;
use clinker_plan::conversion::{Conversion, Medium, Separators};
use clinker_semantics::convert::{Conventions, Convert, is_point_or_group};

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
#[derive(Clone, Copy)]
pub struct NumberFormat(pub Separators);

impl NumberFormat {
    /// The format under which most columns are numbers. It sets the draft's options.
    pub fn choose(columns: &[Vec<&str>], expects_comma: bool, draft: &mut Draft) -> Self {
        let mut counts = Separators::ALL.map(|separators| (separators, 0));
        for values in
            columns.iter().filter(|values| !values.is_empty() && !values.iter().any(|text| is_padded(text)))
        {
            let narrow = |all: Conventions, text: &&str| {
                Some(all & Conventions::of(text, Type::Float, Medium::Text)).filter(|all| !all.is_empty())
            };
            let Some(fitting) = values.iter().try_fold(Conventions::ALL, narrow) else { continue };
            // Among whole numbers, a rare `2,2` is a list.
            let commas = values.iter().filter(|text| text.contains(',')).count();
            let takes_comma = expects_comma || commas == 0 || 2 * commas >= values.len();
            for (separators, count) in &mut counts {
                *count += usize::from(
                    fitting.iter().any(|own| own == *separators)
                        && (takes_comma || !separators.decimal_comma),
                );
            }
        }
        counts[1..].sort_by_key(|(separators, _)| separators.decimal_comma != expects_comma);
        let most = counts.iter().map(|&(_, count)| count).max();
        let mut best =
            counts.into_iter().filter(|&(_, count)| Some(count) == most).map(|(separators, _)| separators);
        let chosen = best.next().unwrap_or(Separators::PLAIN);
        // Such a column is a thousand times larger in one reading than in the other.
        let is_open = |mark: char| {
            let has_only_open = |values: &Vec<&str>| {
                let mut marked = values.iter().filter(|text| text.contains(['.', ','])).peekable();
                marked.peek().is_some() && marked.all(|text| is_point_or_group(text, mark))
            };
            columns.iter().any(has_only_open)
        };
        let remark = match () {
            () if (chosen != Separators::PLAIN || expects_comma) && is_open('.') => {
                "a column does not show whether its `.` groups digits or starts a fraction"
            }
            () if chosen != Separators::PLAIN && is_open(',') => {
                "a column does not show whether its `,` groups digits or starts a fraction"
            }
            () => "",
        };
        if chosen == Separators::PLAIN && !remark.is_empty() {
            draft.set("decimal_separator", "\".\"", remark);
        }
        chosen.options().for_each(|(key, value)| draft.set(key, value, remark));
        Self(chosen)
    }

    /// `None` unless all are numbers. `words` are those of the column's name.
    pub fn guess(self, values: &[&str], words: &[String]) -> Option<Guess> {
        let is_decimal = self.reads(values, Type::DECIMAL);
        if !is_decimal && !self.reads(values, Type::Float) {
            return None;
        }
        let any = |test: &dyn Fn(&str) -> bool| values.iter().any(|text| test(text));
        let places = |text: &str| {
            text.rsplit_once(if self.0.decimal_comma { ',' } else { '.' }).map(|(_, rest)| rest.len())
        };
        let (has_fraction, has_exponent) =
            (any(&|text| places(text).is_some()), any(&|text| text.contains(['e', 'E'])));
        let is_money = mentions(words, MONEY)
            || (has_fraction && !any(&|text| places(text).is_some_and(|count| count != 2)));
        let is_dialled = !has_fraction && !any(&|text| !text.starts_with('+'));
        let code = |remark| Some(Guess::of(Type::String).because(remark));
        Some(Guess::of(match () {
            () if any(&is_padded) => return code("leading zeros"),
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
        let conversion = Conversion { separators: self.0, medium: Medium::Text, ..Conversion::to(ty) };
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

fn is_padded(text: &str) -> bool {
    matches!(text.trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn significant_digits(text: &str) -> usize {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    mantissa.bytes().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0').count()
}

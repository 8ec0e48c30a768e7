//! Guesses each field's type from its values, and gives it a name that CXL can use.

mod dates;
mod fields;
mod numbers;

use std::collections::{BTreeSet, HashSet};

use clinker_plan::Type;
use clinker_plan::conversion::{DayOrder, Separators};
use clinker_semantics::text::excerpt;

use self::fields::Field;
pub use self::fields::Fields;
use self::numbers::NumberFormat;
use crate::draft::{Column, Draft, scalar, words};

/// What people write for a missing value. In a column of text they stay text.
const NULL_WORDS: [&str; 14] =
    ["N/A", "n/a", "NA", "#N/A", "NULL", "null", "Null", "None", "NaN", "nan", "-", "--", "\\N", "?"];

/// The type that a field's values suggest.
pub struct Guess {
    ty: Type,
    format: Option<String>,
    remark: String,
}

/// What a format's texts may stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextKind {
    /// A value of any type. `decimal_comma` is whether `1,234` is more likely a fraction.
    Untyped { decimal_comma: bool },
    /// Dates, and otherwise text.
    Json,
}

/// What holds for all the columns of a file.
#[derive(Clone, Copy)]
struct Spelling {
    numbers: NumberFormat,
    day_order: Option<DayOrder>,
}

impl Column {
    pub fn new(input: String, ty: Type, nullable: bool) -> Self {
        Self {
            name: input.clone(),
            input,
            ty,
            nullable,
            multiple: false,
            format: None,
            remark: String::new(),
        }
    }
}

impl Guess {
    fn of(ty: Type) -> Self {
        Self { ty, format: None, remark: String::new() }
    }

    fn because(self, remark: impl Into<String>) -> Self {
        Self { remark: remark.into(), ..self }
    }
}

/// Sets the draft's columns, and the options that their values need.
pub fn guess(fields: &Fields, texts: TextKind, draft: &mut Draft) {
    let columns: Vec<_> = fields.iter().map(|(_, field)| values(field, texts)).collect();
    let spelling = Spelling {
        numbers: match texts {
            TextKind::Untyped { decimal_comma } => NumberFormat::choose(&columns, decimal_comma, draft),
            TextKind::Json => NumberFormat(Separators::PLAIN),
        },
        day_order: dates::proved_order(&columns),
    };
    let mut null_words: BTreeSet<_> = fields.sheet_errors.iter().map(|error| scalar(error)).collect();
    let column = |((input, field), values): ((&str, &Field), Vec<&str>)| {
        let guess = |values: &[&str]| guess_type(&words(input), field, values, spelling, texts);
        let Guess { ty, format, mut remark } = guess(&values);
        // A row of totals or units, or one slip, would otherwise pass unseen.
        let (figures, odd): (Vec<&str>, Vec<&str>) =
            values.iter().partition(|text| text.contains(|character: char| character.is_ascii_digit()));
        if let [odd] = odd[..]
            && ty == Type::String
            && (figures.len() > 1 || !field.others.is_empty())
            && let other @ (Type::Int | Type::Float | Type::Decimal(_) | Type::Date | Type::DateTime) =
                guess(&figures).ty
        {
            remark = format!("{other}, but for the value `{}`", excerpt(odd));
        }
        // Empty text is a value of a string column, and null in any other.
        let is_typed = ty != Type::String && ty != Type::Any;
        let blanks =
            field.texts.iter().map(|text| text.trim()).filter(|text| is_typed && is_blank(text, texts));
        let nullable = field.records < fields.records() || blanks.clone().next().is_some();
        null_words.extend(blanks.filter(|text| !text.is_empty()).map(scalar));
        let column =
            Column::new(input.to_owned(), ty, nullable || (values.is_empty() && field.others.is_empty()));
        Column { multiple: field.repeats, format, remark, ..column }
    };
    draft.columns = Some(named(fields.iter().zip(columns).map(column).collect()));
    if !null_words.is_empty() {
        draft.set("null_values", format_args!("[{}]", Vec::from_iter(null_words).join(", ")), "");
    }
}

/// The field's texts that are not blank, trimmed.
fn values(field: &Field, texts: TextKind) -> Vec<&str> {
    field.texts.iter().map(|text| text.trim()).filter(|text| !is_blank(text, texts)).collect()
}

fn is_blank(text: &str, texts: TextKind) -> bool {
    text.is_empty() || (texts != TextKind::Json && NULL_WORDS.contains(&text))
}

/// `words` are those of the field's name.
fn guess_type(
    words: &[String],
    field: &Field,
    values: &[&str],
    Spelling { numbers, day_order }: Spelling,
    texts: TextKind,
) -> Guess {
    let all = |test: fn(&str) -> bool| values.iter().all(|text| test(text));
    let of_texts = match () {
        () if values.is_empty() => None,
        () if texts == TextKind::Json => {
            Some(dates::guess(values, words, day_order).unwrap_or(Guess::of(Type::String)))
        }
        () if all(|text| ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text))) => {
            Some(Guess::of(Type::Bool))
        }
        () => Some(
            dates::guess(values, words, day_order)
                .or_else(|| numbers.guess(values, words))
                .unwrap_or(Guess::of(Type::String)),
        ),
    };
    let has_only = |types: &[Type]| field.others.iter().all(|ty| types.contains(ty));
    let of_others = match field.others[..] {
        [] => None,
        _ if has_only(&[Type::Int, Type::Float]) => {
            Some(numbers::of_stored(words, has_only(&[Type::Int]), field.is_huge, texts == TextKind::Json))
        }
        [ty] => Some(ty),
        _ if has_only(&[Type::Date, Type::DateTime]) => Some(Type::DateTime),
        _ => Some(Type::Any),
    };
    let mixed = || {
        Guess::of(if texts == TextKind::Json { Type::Any } else { Type::String }).because("of several types")
    };
    match (of_texts, of_others) {
        (None, None) if field.texts.is_empty() && texts == TextKind::Json => {
            Guess::of(Type::Any).because("always null")
        }
        (None, None) => Guess::of(Type::String),
        (None, Some(Type::Any)) => mixed(),
        (None, Some(ty)) => Guess::of(ty),
        (Some(guess), None) => guess,
        (Some(guess), Some(Type::Int)) if guess.ty == Type::String && !guess.remark.is_empty() => guess,
        // A sheet may hold some of a column's numbers or dates as text.
        (Some(guess), Some(ty)) => {
            match guess.ty.unify(ty).filter(|_| texts != TextKind::Json && ty != Type::Any) {
                Some(ty) => Guess { ty, ..guess },
                None => mixed(),
            }
        }
    }
}

/// Gives the columns distinct plain names. Those that have one already keep it.
pub fn named(mut columns: Vec<Column>) -> Vec<Column> {
    let is_plain = |column: &Column| clinker_grammar::cxl::is_plain_name(&column.input);
    let mut taken: HashSet<String> =
        columns.iter().filter(|column| is_plain(column)).map(|column| column.input.clone()).collect();
    for (column, position) in columns.iter_mut().zip(1..).filter(|(column, _)| !is_plain(column)) {
        let stem = plain_name(&column.input).unwrap_or_else(|| format!("column_{position}"));
        let mut names =
            [stem.clone()].into_iter().chain((position..).map(|number| format!("{stem}_{number}")));
        column.name = names.find(|name| taken.insert(name.clone())).expect("there are only so many columns");
    }
    columns
}

/// `text` in lower case, with `_` between its words. `None` if it has no letter or digit that a name can hold.
fn plain_name(text: &str) -> Option<String> {
    let name = words(text).join("_");
    let names = [name.clone(), format!("{name}_"), format!("_{name}")];
    names.into_iter().find(|plain| !name.is_empty() && clinker_grammar::cxl::is_plain_name(plain))
}

fn mentions(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()) || wanted.contains(&word.trim_end_matches('s')))
}

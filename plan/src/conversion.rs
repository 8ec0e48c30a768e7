//! How a column turns input values into values of its type. `clinker_semantics::convert` carries it out.

use serde::{Deserialize, Serialize};

use crate::{Type, ZonePolicy};

/// How an input value becomes a value of a declared type. For an `array(T)`, the rules are those of each `T`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversion {
    pub ty: Type,
    pub nullable: bool,
    /// Bit 0 says whether an array's elements are nullable, bit 1 whether theirs are, and so on.
    pub nullable_elements: u32,
    /// The zone of a timestamp that is written with no offset.
    pub zone: Option<(String, ZonePolicy)>,
    pub dates: DateForms,
    /// How a built-in form reads `03/04/2031`. With none, such a date does not convert.
    pub day_order: Option<DayOrder>,
    pub precision: Option<u32>,
    pub scale: Option<u32>,
    /// The text is digits with no point, and this many of them are the fraction.
    pub implied_decimals: Option<u32>,
    pub separators: Separators,
    pub null_values: Vec<String>,
    /// Whether `N/A` and its like are null in a nullable column that is not text.
    pub usual_nulls: bool,
    pub medium: Medium,
    /// If set, it converts the values, and the other fields only describe the result.
    pub dialect: Option<Box<crate::dialect::TextDialect>>,
}

impl Conversion {
    /// The conversion of a column that declares nothing but its type.
    pub fn to(ty: Type) -> Self {
        Self {
            ty,
            nullable: false,
            nullable_elements: 0,
            zone: None,
            dates: DateForms::BuiltIn { first: Vec::new(), compact: false },
            day_order: None,
            precision: None,
            scale: None,
            implied_decimals: None,
            separators: Separators::PLAIN,
            null_values: Vec::new(),
            usual_nulls: false,
            medium: Medium::Literal,
            dialect: None,
        }
    }

    /// The conversion of a CSV cell that has nothing declared but its type. For `null` it takes any text.
    pub fn of_cell(ty: Type, nullable: bool) -> Self {
        let ty = if ty == Type::Null { Type::Any } else { ty };
        Self { nullable, nullable_elements: u32::MAX, medium: Medium::Text, ..Self::to(ty) }
    }

    /// The conversion of a CSV cell to the same values. It has nothing of how the source's own input spells them.
    pub fn of_plain_text(&self) -> Self {
        Self {
            nullable_elements: self.nullable_elements,
            zone: self.zone.clone(),
            precision: self.precision,
            scale: self.scale,
            usual_nulls: self.usual_nulls,
            ..Self::of_cell(self.ty, self.nullable)
        }
    }

    /// Whether it is that of an `array(T)`.
    #[inline]
    pub fn has_elements(&self) -> bool {
        self.ty.element() != Type::Any
    }

    /// The conversion of each element of an array.
    pub fn of_elements(&self) -> Self {
        let (nullable, nullable_elements) = (self.nullable_elements & 1 == 1, self.nullable_elements >> 1);
        Self { ty: self.ty.element(), nullable, nullable_elements, ..self.clone() }
    }
}

/// The marks inside a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Separators {
    pub decimal_comma: bool,
    /// What groups the digits. A space also stands for U+00A0 and U+202F.
    pub thousands: Option<char>,
}

impl Separators {
    /// A point, and no grouping.
    pub const PLAIN: Self = Self { decimal_comma: false, thousands: None };

    /// Every convention. Where several explain a file, the earliest is taken.
    pub const ALL: [Self; 8] = {
        const fn of(decimal_comma: bool, thousands: char) -> Separators {
            Separators { decimal_comma, thousands: Some(thousands) }
        }
        let ungrouped_comma = Self { decimal_comma: true, thousands: None };
        let (point, comma) = (false, true);
        [
            Self::PLAIN,
            of(point, ','),
            of(point, ' '),
            of(point, '\''),
            of(comma, '.'),
            ungrouped_comma,
            of(comma, ' '),
            of(comma, '\''),
        ]
    };

    /// The source options that declare them, each with its value in YAML.
    pub fn options(self) -> impl Iterator<Item = (&'static str, String)> {
        let decimal = self.decimal_comma.then_some(("decimal_separator", ','));
        let thousands = self.thousands.map(|mark| ("thousands_separator", mark));
        decimal.into_iter().chain(thousands).map(|(key, mark)| (key, format!("\"{mark}\"")))
    }
}

/// Where a value is written, as far as that changes how it may be spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Medium {
    /// A number's sign stands in front, as in a variable or a job's file.
    Literal,
    /// A negative number may also be `5-`, `(5)` or `−5`.
    Text,
    /// Like `Text`, and a number may end in `+`.
    FixedWidth,
    /// Like `Text`, and a `-` is null in a number column too, since a sheet stores a zero as a number.
    Sheet,
}

/// The spellings of a date that a column accepts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateForms {
    /// The column's own `format`, and no other.
    Only(String),
    /// The pipeline's `date_formats` come `first`. `compact` adds the forms that a fixed-width writer gives.
    BuiltIn { first: Vec<String>, compact: bool },
}

/// Whether the day or the month comes first in a date such as `03/04/2031`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DayOrder {
    DayFirst,
    MonthFirst,
}

impl DayOrder {
    /// The `format` that reads dates which are written like `example` in this order.
    pub fn pattern(self, example: &str) -> String {
        let [first, second] = if self == Self::DayFirst { ["%d", "%m"] } else { ["%m", "%d"] };
        let separator = example
            .chars()
            .skip_while(|character| !character.is_ascii_digit())
            .find(|character| matches!(character, '/' | '.' | '-'))
            .unwrap_or('/');
        let time = ["", " %H:%M", " %H:%M:%S"][example.matches(':').count().min(2)];
        let fraction = example.rsplit_once(':').is_some_and(|(_, seconds)| seconds.contains('.'));
        let time = format!("{time}{}", if fraction { "%.f" } else { "" });
        let time = match example.to_ascii_uppercase().strip_suffix('M') {
            Some(rest) if rest.ends_with(" A") || rest.ends_with(" P") => time.replace("%H", "%I") + " %p",
            Some(_) => time.replace("%H", "%I") + "%p",
            None => time,
        };
        let name = example.chars().take_while(char::is_ascii_alphabetic).count();
        let gap =
            example[name..].split(|character: char| character.is_ascii_digit()).next().unwrap_or_default();
        let weekday = if name > 0 { format!("%A{gap}") } else { String::new() };
        format!("{weekday}{first}{separator}{second}{separator}%Y{time}")
    }
}

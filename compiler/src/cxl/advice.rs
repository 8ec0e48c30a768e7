//! What to write in place of a value of the wrong type, or of an unknown method. Advice must compile, and give
//! the result that was meant; where there is no such advice, none is given.

use chrono::{NaiveDate, NaiveDateTime};
use clinker_grammar::Span;
use clinker_grammar::cxl as syntax;
use clinker_plan::conversion::Conversion;
use clinker_plan::{Accepts, Builtin, Type, suggest};
use clinker_semantics::convert::Convert;

use super::checker::Checker;
use super::operators::Operand;
use super::times::advise_zone;
use crate::diagnostic::{Diagnostic, Loc};

/// The names that other languages have for built-ins.
const FOREIGN_NAMES: [(&str, &str); 24] = [
    ("to_upper", "upper"),
    ("toUpperCase", "upper"),
    ("to_uppercase", "upper"),
    ("uppercase", "upper"),
    ("to_lower", "lower"),
    ("toLowerCase", "lower"),
    ("to_lowercase", "lower"),
    ("lowercase", "lower"),
    ("len", "length"),
    ("size", "length"),
    ("strip", "trim"),
    ("ltrim", "trim_start"),
    ("rtrim", "trim_end"),
    ("substr", "substring"),
    ("includes", "contains"),
    ("every", "all"),
    ("sorted", "sort"),
    ("distinct", "unique"),
    ("flat", "flatten"),
    ("items", "entries"),
    ("contains_key", "has_key"),
    ("strftime", "format_date"),
    ("coalesce", "catch"),
    ("to_str", "to_string"),
];

fn foreign_method(name: &str) -> Option<&'static str> {
    FOREIGN_NAMES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)).map(|&(_, ours)| ours)
}

/// `text`, an expression, in parentheses if it needs them before a `.` or beside an operator.
pub(crate) fn as_receiver(text: &str) -> String {
    use syntax::Expr::{Binary, Coalesce, If, In, IsNull, Negate, Not};
    let tree = syntax::parse(text);
    let is_tight = matches!(tree.statements[..], [syntax::Statement { action: syntax::Action::Evaluate(only), .. }]
        if !matches!(tree[only], Binary(..) | Coalesce(_) | If(..) | In { .. } | IsNull { .. } | Negate(_) | Not(_)));
    if is_tight { text.to_owned() } else { format!("({text})") }
}

/// The built-in that the unknown `name` stands for: by another language's name, or by a slip of the pen. A name that
/// is further off is another word, as `add_weeks` is beside `add_years`.
pub fn intended_method(name: &str) -> Option<&'static str> {
    if let Some(ours) = foreign_method(name) {
        return Some(ours);
    }
    let edits = |ours: &str| suggest::edits(&name.replace('_', ""), &ours.replace('_', ""));
    let is_slip = |ours: &&str| match edits(ours) {
        0 => true,
        1 => name.len().max(ours.len()) > 3,
        2 => name.len() > 8,
        _ => false,
    };
    Builtin::ALL.iter().map(|each| each.name()).filter(is_slip).min_by_key(|ours| edits(ours))
}

impl Checker<'_, '_> {
    /// Says which of two operands to convert, so that they unify.
    pub fn advise(&self, diagnostic: Diagnostic<Loc>, left: Operand, right: Operand) -> Diagnostic<Loc> {
        let gives_way = |own: Type, other: Type| {
            matches!(
                (own, other),
                (Type::Float, Type::DECIMAL)
                    | (Type::DateTime, Type::Date)
                    | (Type::String, _)
                    | (Type::Date | Type::DateTime, Type::Timestamp)
            ) || (own == Type::Bool && other.is_number())
        };
        match [(left, right.1), (right, left.1)].into_iter().find(|(own, other)| gives_way(own.1, *other)) {
            Some((operand, wanted)) => self.advise_conversion(diagnostic, operand, wanted),
            None => diagnostic,
        }
    }

    /// Adds help that shows how to convert `operand` to the type `wanted`, if there is such a conversion.
    pub fn advise_conversion(
        &self,
        diagnostic: Diagnostic<Loc>,
        (span, ty): Operand,
        wanted: Type,
    ) -> Diagnostic<Loc> {
        match self.converted((span, ty), wanted) {
            _ if ty.needs_zone_to_meet(wanted) => advise_zone(diagnostic, &self.receiver(span), ty, wanted),
            // Converting it would keep the error that it has had since it was read.
            None if (ty, wanted) == (Type::Float, Type::DECIMAL) => diagnostic.help(format!(
                "declare {}, or what it is computed from, `decimal`: a float has lost its exact digits",
                self.describe(span)
            )),
            Some(converted) if (ty, wanted) == (Type::String, Type::Bytes) => diagnostic.help(format!(
                "convert the string: `{converted}` gives its UTF-8, and `{0}.from_base64()` or `{0}.from_hex()` \
                 the bytes that it encodes",
                self.receiver(span)
            )),
            Some(converted) if self.quote(span).is_some() => {
                diagnostic.suggest(format!("convert the {ty}: `{converted}`"), self.at(span), converted)
            }
            Some(converted) => diagnostic.help(format!("convert the {ty}: `{converted}`")),
            None if ty == Type::String && wanted == Type::Date => {
                diagnostic.help("a date is written `#2031-04-09#`")
            }
            None if ty == Type::String && wanted == Type::DateTime => {
                diagnostic.help("a datetime is written `\"2031-04-09T08:05:00\".to_datetime()`")
            }
            None if ty == Type::String && wanted == Type::Timestamp => {
                diagnostic.help("a timestamp is written `\"2031-04-09T08:05:00Z\".to_timestamp()`")
            }
            None if ty == Type::String && wanted == Type::Time => {
                diagnostic.help("a time is written `\"08:05\".to_time()`")
            }
            None => diagnostic,
        }
    }

    /// The CXL text that converts `operand` to the type `wanted`.
    pub fn converted(&self, (span, ty): Operand, wanted: Type) -> Option<String> {
        let literal = self.literal_text(span);
        let has_fraction = literal.is_some_and(|text| text.parse::<i64>().is_err());
        let wanted = if wanted == Type::Int && has_fraction { Type::DECIMAL } else { wanted };
        if literal.is_some_and(|text| !reads_as(text, wanted)) {
            return None;
        }
        let call = match (ty, wanted) {
            (Type::Bytes, Type::String) => "to_text()",
            (_, Type::String) => "to_string()",
            (Type::String, Type::Int) | (Type::Bool, Type::Int | Type::Float | Type::Decimal(_)) => {
                "to_int()"
            }
            (Type::String | Type::Decimal(_), Type::Float) => "to_float()",
            (Type::String, Type::Decimal(_)) => "to_decimal()",
            (Type::Float, Type::Decimal(_)) => {
                return self.quote(span).filter(|text| is_numeral(text)).map(|digits| format!("{digits}d"));
            }
            (Type::String | Type::Int, Type::Bool) => "to_bool()",
            (Type::String | Type::DateTime, Type::Date) => "to_date()",
            (Type::String | Type::Date, Type::DateTime) => "to_datetime()",
            (Type::String, Type::Timestamp) => "to_timestamp()",
            (Type::String | Type::DateTime, Type::Time) => "to_time()",
            (Type::String, Type::Bytes) => "to_bytes()",
            _ => return None,
        };
        Some(format!("{}.{call}", self.receiver(span)))
    }

    /// Says how to call `method` on a receiver that it does not take.
    pub fn advise_receiver(
        &self,
        diagnostic: Diagnostic<Loc>,
        method: Builtin,
        (span, ty): Operand,
        arguments: &[syntax::ExprId],
    ) -> Diagnostic<Loc> {
        let quoted = arguments.iter().map(|&argument| self.frame.tree.span(argument));
        let (this, accepts) = (self.receiver(span), method.signature().receiver);
        let shown =
            quoted.clone().map(|span| self.quote(span).unwrap_or("VALUE")).collect::<Vec<_>>().join(", ");
        let sought = quoted.map(|span| self.receiver(span)).next().unwrap_or_else(|| "VALUE".to_owned());
        let help = match (ty, method) {
            (Type::Array(_), Builtin::Contains) => {
                let title = format!("to look for an element, write `{sought} in {this}`");
                let call = arguments.first().map(|&only| span.to(self.frame.tree.span(only)));
                let call = call.filter(|call| self.frame.text[call.end as usize..].starts_with(')'));
                return match call
                    .map(|call| Span { end: call.end + 1, ..call })
                    .filter(|&call| self.quote(call).is_some())
                {
                    Some(call) => diagnostic.suggest(title, self.at(call), format!("({sought} in {this})")),
                    None => diagnostic.help(title),
                };
            }
            (Type::Map(..), Builtin::Contains) => {
                format!("to look for a key, write `{this}.has_key({shown})`")
            }
            (Type::Map(..), Builtin::Length) => format!("to count its keys, write `{this}.keys().length()`"),
            (Type::Array(_), Builtin::Reverse | Builtin::Concat | Builtin::Min | Builtin::Max)
            | (Type::Map(..), _) => {
                return diagnostic;
            }
            (Type::Array(_), _) => {
                format!("to call it on each element, write `{this}.map(it => it.{}({shown}))`", method.name())
            }
            // A date has no time of day.
            (_, Builtin::Hour | Builtin::Minute | Builtin::Second) => {
                return self.advise_conversion(diagnostic, (span, ty), Type::DateTime);
            }
            // The clock has all that the calendar has.
            (Type::Timestamp, _) if accepts.admits(Type::DateTime) => {
                return self.advise_conversion(diagnostic, (span, ty), Type::DateTime);
            }
            _ => return self.advise_conversion(diagnostic, (span, ty), typical(accepts)),
        };
        diagnostic.help(help)
    }

    /// The text of the expression at `span`, in parentheses if it needs them before a `.` or beside an operator.
    pub fn receiver(&self, span: Span) -> String {
        as_receiver(self.quote(span).unwrap_or("VALUE"))
    }

    /// Shows the CXL for `name(arguments)` at `span`, where `name` is a function or an operator of another language.
    pub fn advise_call(
        &self,
        diagnostic: Diagnostic<Loc>,
        name: &syntax::Name,
        arguments: &[syntax::ExprId],
        span: Span,
    ) -> Diagnostic<Loc> {
        let (lower, tree) = (name.text.to_lowercase(), self.frame.tree);
        let texts: Vec<&str> =
            arguments.iter().map(|&each| &self.frame.text[tree.span(each).range()]).collect();
        let method = Builtin::named(&lower).next().map(Builtin::name).or_else(|| foreign_method(&name.text));
        let ours = match (&*lower, &texts[..], method) {
            ("not" | "and" | "or", ..) => {
                return diagnostic.fix(format!("write `{lower}`"), self.at(name.span), lower);
            }
            ("coalesce" | "ifnull" | "nvl" | "isnull", [_, _, ..], _) => texts.join(" ?? "),
            ("isnull", [value], _) => format!("{} is null", as_receiver(value)),
            (_, [first, rest @ ..], Some(method)) => {
                format!("{}.{method}({})", as_receiver(first), rest.join(", "))
            }
            _ => return diagnostic,
        };
        // An operator on either side of the call must go on applying to all of it.
        let (before, after) =
            (self.frame.text[..span.start as usize].trim_end(), &self.frame.text[span.end as usize..]);
        let starts_value = before.is_empty() || before.ends_with(['(', ',']) || before.ends_with(" =");
        let ends_value =
            after.trim_start_matches(' ').chars().next().is_none_or(|next| "),\n".contains(next));
        let ours = if starts_value && ends_value { ours } else { as_receiver(&ours) };
        diagnostic.suggest(format!("write `{ours}`"), self.at(span), ours)
    }

    /// What stands between the quotes, if `span` is one string literal.
    pub fn literal_text(&self, span: Span) -> Option<&str> {
        let text = &self.frame.text[span.range()];
        let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
        text[1..]
            .strip_suffix(quote)
            .filter(|inside| !inside.replace(&format!("\\{quote}"), "").contains(quote))
    }
}

/// The type to convert a value to, so that it is accepted.
pub fn typical(accepts: Accepts) -> Type {
    match accepts {
        Accepts::String
        | Accepts::Pattern
        | Accepts::Format
        | Accepts::ParseFormat
        | Accepts::Rounding
        | Accepts::Zone
        | Accepts::ZonePolicy
        | Accepts::EpochUnit
        | Accepts::TimeUnit
        | Accepts::SortOrder
        | Accepts::StringOrBytes
        | Accepts::Key
        | Accepts::Sequence => Type::String,
        Accepts::Int => Type::Int,
        Accepts::Number | Accepts::Ordered => Type::DECIMAL,
        Accepts::Date | Accepts::Temporal => Type::Date,
        Accepts::Local | Accepts::Clock => Type::DateTime,
        Accepts::Time => Type::Time,
        Accepts::Timestamp => Type::Timestamp,
        Accepts::Bytes => Type::Bytes,
        Accepts::Any | Accepts::Array | Accepts::Map | Accepts::Closure => Type::Any,
    }
}

fn is_numeral(text: &str) -> bool {
    text.parse::<f64>().is_ok() && text.chars().all(|each| matches!(each, '0'..='9' | '.' | '-'))
}

/// Whether the `to_` method for `ty` takes `text`.
fn reads_as(text: &str, ty: Type) -> bool {
    match ty {
        Type::Int | Type::Float | Type::Decimal(_) => is_numeral(text),
        Type::Bool => {
            ["true", "yes", "1", "false", "no", "0"].iter().any(|word| word.eq_ignore_ascii_case(text))
        }
        Type::Date => text.parse::<NaiveDate>().is_ok(),
        Type::DateTime => text.parse::<NaiveDateTime>().is_ok(),
        Type::Timestamp | Type::Time => Conversion::to(ty).text(text).is_ok(),
        _ => true,
    }
}

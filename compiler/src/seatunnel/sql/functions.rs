//! The functions of the Sql transform.

use std::ops::RangeInclusive;

use clinker_plan::expr::{BinaryOp, Expr as Lowest, Intrinsic};
use clinker_plan::{Builtin, Type, Value};
use clinker_semantics::java_regex::JavaRegex;
use sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::expressions::Lowering;
use crate::diagnostic::listed;
use crate::seatunnel::table::all;
use crate::seatunnel::terms::Term;

/// The supported functions, and how many arguments each takes.
const FUNCTIONS: [(&str, RangeInclusive<usize>); 13] = [
    ("concat", 1..=usize::MAX),
    ("lower", 1..=1),
    ("upper", 1..=1),
    ("trim", 1..=1),
    ("length", 1..=1),
    ("abs", 1..=1),
    ("coalesce", 1..=usize::MAX),
    ("ifnull", 2..=2),
    ("nullif", 2..=2),
    ("pi", 0..=0),
    ("to_char", 1..=1),
    ("regexp_like", 2..=2),
    ("regexp_replace", 3..=3),
];

/// The help line that lists the SQL functions.
pub fn supported() -> String {
    format!("the supported functions are {}", listed(FUNCTIONS.map(|(name, _)| name)))
}

impl Lowering<'_> {
    pub fn call(&mut self, function: &Function) -> Option<Term> {
        let written = function.name.to_string();
        let at = function
            .name
            .0
            .first()
            .and_then(|part| part.as_ident())
            .map_or(self.whole, |name| self.query.span(name.span));
        let Some((name, counts)) =
            FUNCTIONS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&written))
        else {
            let diagnostic = self.query.unsupported(at, &format!("the function `{written}`"), &supported());
            return self.report.fail(diagnostic.did_you_mean(&written, FUNCTIONS.map(|(name, _)| name)));
        };
        let Some(arguments) = plain_arguments(function) else {
            return self.unsupported(
                &format!("the call `{function}`"),
                "a supported call is a name and a list of expressions",
            );
        };
        if !counts.contains(&arguments.len()) {
            let takes = if counts.start() == counts.end() { "" } else { "at least " };
            let what = format!("`{written}` with {} argument(s)", arguments.len());
            return self.report.fail(*self.query.unsupported(
                at,
                &what,
                &format!("it takes {takes}{}", counts.start()),
            ));
        }
        if name == "abs" {
            let number = self.number(arguments[0])?;
            let ty = number.ty;
            return Some(number.method(Builtin::Abs, ty));
        }
        let mut terms = all(arguments.into_iter().map(|argument| self.operand(argument)))?;
        let first = if terms.is_empty() { self.terms.literal(std::f64::consts::PI) } else { terms.remove(0) };
        Some(match name {
            "pi" => first,
            "concat" => self.terms.concat(first, terms),
            "lower" => first.text().method(Builtin::Lower, Type::String),
            "upper" => first.text().method(Builtin::Upper, Type::String),
            "trim" => first.text().method(Builtin::Trim, Type::String),
            "length" => first.text().method(Builtin::Length, Type::Int),
            "to_char" => first.text(),
            "coalesce" | "ifnull" => {
                let unified = self.terms.unified([vec![first], terms].concat());
                let (operands, ty) = self.fits(unified)?;
                self.terms.term(Lowest::Coalesce(operands), ty)
            }
            "nullif" => {
                let arm = (
                    self.compare(first.clone(), BinaryOp::Equal, terms.remove(0))?,
                    self.terms.literal(Value::Null),
                );
                let chosen = self.terms.choose(vec![arm], first);
                self.fits(chosen)?
            }
            _ => self.search(first, terms, &written)?,
        })
    }

    /// `regexp_like` and `regexp_replace`. `others` are the pattern and any replacement.
    fn search(&mut self, text: Term, others: Vec<Term>, name: &str) -> Option<Term> {
        let constant = |index: usize| self.terms.constant(others.get(index)?)?.as_str();
        let checked = constant(0).map(|pattern| {
            JavaRegex::new(pattern)
                .and_then(|pattern| constant(1).map(|with| pattern.replacement(with)).transpose())
        });
        if let Some(Err(cause)) = checked {
            return self.report.fail(
                *self
                    .query
                    .mistake(self.whole, &format!("`{name}` cannot use its regular expression: {cause}")),
            );
        }
        let (operation, ty) = if others.len() == 1 {
            (Intrinsic::Find, Type::Bool)
        } else {
            (Intrinsic::Replace { first_only: false }, Type::String)
        };
        Some(text.text().operation(
            operation,
            others.into_iter().map(|other| self.terms.id(other.text())).collect(),
            ty,
        ))
    }
}

fn plain_arguments(function: &Function) -> Option<Vec<&Expr>> {
    let Function {
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group,
        ..
    } = function
    else {
        return None;
    };
    (within_group.is_empty() && list.duplicate_treatment.is_none() && list.clauses.is_empty())
        .then_some(())?;
    list.args
        .iter()
        .map(
            |argument| {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument {
                    Some(expr)
                } else {
                    None
                }
            },
        )
        .collect()
}

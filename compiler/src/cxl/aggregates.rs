//! Checks a call of an aggregate function.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Expr, ExprId};
use clinker_plan::operators::{AggregateCall, AggregateFunction, CallLiteral};
use clinker_plan::{Type, Value};
use clinker_semantics::convert::significand;

use super::checker::{Checker, Typed};
use super::site;
use crate::diagnostic::Code;
use crate::model::Meaning;
use crate::model::callable::{Callable, CallableKind};

/// The most decimal places of a percentile's fraction. The exact digits of any float fit.
const MOST_PLACES: i64 = 1074;

impl<'c> Checker<'c, '_> {
    pub fn aggregate_call(
        &mut self,
        callable: &'static Callable,
        name: Span,
        written: &'c [syntax::ExprId],
        span: Span,
    ) -> Typed {
        let CallableKind::Aggregate(function) = callable.kind else {
            unreachable!("it is one of the aggregates")
        };
        self.mention(name, Meaning::Call(callable), Type::Any);
        let tree = self.frame.tree;
        let written = match written {
            [only] if matches!(tree[*only], syntax::Expr::Star) && function == AggregateFunction::Count => {
                &[]
            }
            _ => written,
        };
        let Some((mut arguments, mut types)) = self.call_arguments(written) else {
            let diagnostic = self.error(Code::E200, name, "an aggregate call cannot stand inside another");
            return self.fail(diagnostic.help("to total the totals, use a second aggregate"));
        };
        if !callable.takes(arguments.len()) {
            return self.fail(self.wrong_count(callable, arguments.len(), span));
        }
        if function == AggregateFunction::WeightedAvg {
            let mut both = [0, 1].map(|index| Typed { id: arguments[index], ty: types[index] });
            self.side_by_side(&mut both);
            (arguments, types) = both.iter().map(|typed| (typed.id, typed.ty)).unzip();
        }
        let literal = match (function, written) {
            (AggregateFunction::Percentile, [_]) => fraction("0.5"),
            (AggregateFunction::Percentile, &[_, second]) => self.percentile_fraction(second, arguments[1]),
            (AggregateFunction::StringAgg, &[_, second]) => self.separator(second, arguments[1], types[1]),
            _ => None,
        };
        if matches!(function, AggregateFunction::Percentile | AggregateFunction::StringAgg) {
            arguments.truncate(1);
            types.truncate(1);
        }
        for (&id, &ty) in written.iter().zip(&types) {
            if function.takes_numbers() {
                self.require_number(callable, tree.span(id), ty);
            } else if function == AggregateFunction::CountIf {
                self.require_bool(tree.span(id), ty, "the test of `count_if`");
            }
        }
        let is_mixed = types.contains(&Type::DECIMAL) && types.contains(&Type::Float);
        if function == AggregateFunction::WeightedAvg && is_mixed {
            let diagnostic =
                self.error(Code::E200, span, "`weighted_avg` cannot multiply a decimal by a float");
            self.report(
                diagnostic.help("declare the float `decimal`, or convert the decimal with `.to_float()`"),
            );
        }
        let function = if arguments.is_empty() { AggregateFunction::Rows } else { function };
        let call = AggregateCall { function, arguments, literal, site: site(span) };
        self.add_call(call, span, function.result(&types))
    }

    /// It is read from its digits, since the nearest float would shift the position. A `$config` value is a literal too.
    fn percentile_fraction(&mut self, written: syntax::ExprId, lowered: ExprId) -> Option<CallLiteral> {
        let tree = self.frame.tree;
        let mut inner = written;
        while let syntax::Expr::Group(grouped) = tree[inner] {
            inner = grouped;
        }
        let digits = match (&tree[inner], &self.arena[lowered]) {
            (syntax::Expr::Missing, _) => return None,
            (syntax::Expr::Float(_), _) => self.frame.text[tree.span(inner).range()].replace('_', ""),
            (_, Expr::Literal(value)) if value.ty().is_number() => value.to_string(),
            _ => String::new(),
        };
        fraction(&digits).or_else(|| {
            let span = tree.span(written);
            let message = format!(
                "the `fraction` of `percentile` must be a literal from 0 to 1, but is {}",
                self.describe(span)
            );
            let help = "for the 95th percentile, write `percentile(VALUE, 0.95)`";
            self.report(self.error(Code::E612, span, message).help(help));
            None
        })
    }

    fn separator(&mut self, written: syntax::ExprId, lowered: ExprId, ty: Type) -> Option<CallLiteral> {
        if let Expr::Literal(Value::String(text)) = &self.arena[lowered] {
            return Some(CallLiteral::Separator(text.clone()));
        }
        let span = self.frame.tree.span(written);
        let message = format!(
            "the `separator` of `string_agg` must be a string literal, but is {}",
            self.describe(span)
        );
        let code = if ty == Type::String { Code::E612 } else { Code::E200 };
        let help = "write it in quotes; for one that is computed, write `collect(VALUE).join(SEPARATOR)`";
        self.report(self.error(code, span, message).help(help));
        None
    }
}

/// The number that `text` spells, if it is from 0 to 1.
fn fraction(text: &str) -> Option<CallLiteral> {
    let (digits, exponent) = significand(text).filter(|_| !text.starts_with('-'))?;
    let is_in_range = digits.len() as i64 + exponent <= 0 || (digits == [1] && exponent == 0);
    (is_in_range && -exponent <= MOST_PLACES)
        .then(|| CallLiteral::Fraction { digits, places: -exponent as u32 })
}

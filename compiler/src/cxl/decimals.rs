//! Decimal literals, and float constants that are read as decimals where they meet one.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{BinaryOp, Expr, ExprId, Step};
use clinker_plan::{Decimal, Type, Value};
use clinker_semantics::scalar::{Scratch, operators};
use foldhash::HashMap;

use super::checker::{Checker, Typed};
use crate::diagnostic::Code;
use crate::model::Form;

/// The float literals of a text, and what the constants over them come to as decimals.
#[derive(Default)]
pub(super) struct FloatConstants<'c> {
    /// Each literal as it is written, by ascending id.
    pub literals: Vec<(ExprId, &'c str)>,
    /// `let`s can repeat each other exponentially often, so each expression is computed once.
    computed: HashMap<ExprId, Result<Value, NotDecimal>>,
}

#[derive(Clone)]
enum NotDecimal {
    NotConstant,
    /// With the cause.
    Fails(String),
}

impl Checker<'_, '_> {
    /// Checks a literal such as `2.50d`.
    pub fn decimal_literal(&mut self, digits: &str, span: Span) -> Typed {
        match from_digits(digits) {
            Ok(value) => self.written_literal(value, span),
            Err(cause) => self.fail(self.error(Code::E200, span, cause)),
        }
    }

    /// `operand` as it meets a value of type `other`: a decimal, if it is a float constant and that is one.
    pub fn beside(&mut self, operand: Typed, other: Type) -> Typed {
        if (operand.ty, other) != (Type::Float, Type::DECIMAL) {
            return operand;
        }
        let term = self.term(operand.id);
        let (span, outer, is_literal) = (term.span(), term.outer_span(), term.literal().is_some());
        let typed = match self.exact_value(operand.id) {
            Ok(value) => {
                let form = if is_literal { Form::Literal } else { Form::Plain };
                let facts = self.term(operand.id).facts().clone();
                self.add_with(Expr::Literal(value), Type::DECIMAL, facts, form)
            }
            Err(NotDecimal::NotConstant) => return operand,
            Err(NotDecimal::Fails(cause)) => {
                let message = format!("{} meets a decimal, but cannot be one: {cause}", self.describe(span));
                self.fail(self.error(Code::E200, span, message))
            }
        };
        self.place(typed.id, span, outer);
        typed
    }

    /// Reads each float constant among `operands` as a decimal, if another of them is one.
    pub fn side_by_side(&mut self, operands: &mut [Typed]) {
        if operands.iter().any(|operand| operand.ty == Type::DECIMAL) {
            operands.iter_mut().for_each(|operand| *operand = self.beside(*operand, Type::DECIMAL));
        }
    }

    /// The value of a constant whose float literals are read from their digits.
    fn exact_value(&mut self, id: ExprId) -> Result<Value, NotDecimal> {
        if let Some(known) = self.floats.computed.get(&id) {
            return known.clone();
        }
        // A chain of `let`s may be far deeper than a text can nest.
        let value = stacker::maybe_grow(64 << 10, 1 << 20, || self.compute_exactly(id));
        self.floats.computed.insert(id, value.clone());
        value
    }

    fn compute_exactly(&mut self, id: ExprId) -> Result<Value, NotDecimal> {
        use BinaryOp::{Add, Divide, Multiply, Subtract};
        let failure = |fault: Box<clinker_semantics::fault::Fault>| NotDecimal::Fails(fault.cause);
        if let Ok(index) = self.floats.literals.binary_search_by_key(&id.0, |(own, _)| own.0) {
            return from_digits(&syntax::digits(self.floats.literals[index].1)).map_err(NotDecimal::Fails);
        }
        match (self.arena[id].clone(), self.term(id).form()) {
            (_, &Form::Bound(value)) => self.exact_value(value),
            (Expr::Literal(value @ Value::Int(_)), Form::Literal | Form::Placeholder) => Ok(value),
            (Expr::Negate(operand), _) => {
                operators::negate((&self.exact_value(operand)?).into()).map(Value::from).map_err(failure)
            }
            (Expr::Chain { first, steps }, _) => {
                steps.iter().try_fold(self.exact_value(first)?, |left, step| {
                    let &Step::Binary(op @ (Add | Subtract | Multiply | Divide), right) = step else {
                        return Err(NotDecimal::NotConstant);
                    };
                    let (right, mut scratch) = (self.exact_value(right)?, Scratch::default());
                    operators::binary(
                        op,
                        (&left).into(),
                        (&right).into(),
                        operators::ZeroDivisor::Fails,
                        &mut scratch,
                    )
                    .map(Value::from)
                    .map_err(failure)
                })
            }
            _ => Err(NotDecimal::NotConstant),
        }
    }
}

fn from_digits(digits: &str) -> Result<Value, String> {
    let too_long = |_| format!("`{digits}` has more digits than the {} of a decimal", Decimal::MAX_DIGITS);
    digits.parse().map(Value::Decimal).map_err(too_long)
}

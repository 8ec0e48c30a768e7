//! The types of operators.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Operation, TokenKind};
use clinker_plan::Type;
use clinker_plan::expr::{BinaryOp, Expr, Step};

use super::checker::{Checker, Typed, a};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Truth;
use crate::model::typed::is_equality;

/// An operand's span and type.
pub(super) type Operand = (Span, Type);

impl Checker<'_, '_> {
    pub fn negate(&mut self, operand: syntax::ExprId) -> Typed {
        let (typed, span) = (self.expression(operand), self.frame.tree.span(operand));
        if is_number(typed.ty) {
            return self.add(Expr::Negate(typed.id), typed.ty);
        }
        let message = format!("`-` needs a number, but {} is {}", self.describe(span), a(typed.ty));
        let diagnostic = self.error(Code::E200, span, message).here(a(typed.ty));
        self.fail(self.advise_conversion(diagnostic, (span, typed.ty), Type::Int))
    }

    pub fn binary(&mut self, first: syntax::ExprId, rest: &[Operation]) -> Typed {
        let (tree, mark) = (self.frame.tree, self.flow.mark());
        let mut first = self.expression(first);
        let (mut left, mut previous) = (self.operand(first.id), first.id);
        let mut steps = Vec::with_capacity(rest.len());
        for &Operation { operator, operand } in rest {
            let op = binary_op(operator.kind);
            match op {
                BinaryOp::And => self.assume(previous, Truth::True),
                BinaryOp::Or => self.assume(previous, Truth::NotTrue),
                _ => {}
            }
            let mut typed = self.expression(operand);
            if (left.1, typed.ty) == (Type::Float, Type::DECIMAL) {
                let so_far = self.chain(first, std::mem::take(&mut steps));
                first = self.beside(so_far, typed.ty);
                left.1 = first.ty;
            }
            typed = self.beside(typed, left.1);
            if is_equality(op) {
                self.offer_values(previous, typed.id);
                self.offer_values(typed.id, previous);
            }
            let right = (tree.span(operand), typed.ty);
            let ty = match op {
                BinaryOp::And | BinaryOp::Or => {
                    let what = if op == BinaryOp::And { "each side of `and`" } else { "each side of `or`" };
                    [left, right].into_iter().for_each(|(span, ty)| self.require_bool(span, ty, what));
                    Type::Bool
                }
                BinaryOp::Add
                | BinaryOp::Subtract
                | BinaryOp::Multiply
                | BinaryOp::Divide
                | BinaryOp::Remainder => self.arithmetic(op, left, right),
                _ => {
                    self.require_comparable(left, right);
                    Type::Bool
                }
            };
            (left, previous) = ((left.0.to(right.0), ty), typed.id);
            steps.push((Step::Binary(op, typed.id), right.0, ty));
        }
        self.flow.restore(mark);
        self.chain(first, steps)
    }

    pub fn require_comparable(&mut self, left: Operand, right: Operand) {
        if left.1.unify(right.1).is_none() {
            let diagnostic =
                self.mismatch(format!("cannot compare {} with {}", a(left.1), a(right.1)), left, right);
            self.report(self.advise(diagnostic, left, right));
        }
    }

    fn arithmetic(&mut self, op: BinaryOp, left: Operand, right: Operand) -> Type {
        let unified = left.1.unify(right.1);
        if let Some(ty) = unified.filter(|&ty| is_number(ty) || (ty == Type::String && op == BinaryOp::Add)) {
            return ty;
        }
        let (first, second) = (a(left.1), a(right.1));
        let message = match op {
            BinaryOp::Add => format!("cannot add {second} to {first}"),
            BinaryOp::Subtract => format!("cannot subtract {second} from {first}"),
            BinaryOp::Multiply => format!("cannot multiply {first} by {second}"),
            _ => format!("cannot divide {first} by {second}"),
        };
        let diagnostic = self.mismatch(message, left, right);
        let (date, other) = (self.receiver(left.0), self.quote(right.0).unwrap_or("VALUE"));
        let diagnostic = match (left.1, op, right.1) {
            (Type::Date | Type::DateTime, BinaryOp::Subtract, Type::Date | Type::DateTime) => {
                diagnostic.help(format!("for the days between them, write `{date}.diff_days({other})`"))
            }
            (own, _, other) if own.needs_zone_to_meet(other) => self.advise(diagnostic, left, right),
            (Type::Timestamp, BinaryOp::Subtract, Type::Timestamp)
            | (Type::Time, BinaryOp::Subtract, Type::Time) => {
                diagnostic.help(format!("for the seconds between them, write `{date}.diff_seconds({other})`"))
            }
            (Type::Timestamp | Type::Time, BinaryOp::Add | BinaryOp::Subtract, Type::Int | Type::Any) => {
                diagnostic.help("to move it, call `add_hours`, `add_minutes` or `add_seconds`")
            }
            (Type::Date | Type::DateTime, BinaryOp::Add | BinaryOp::Subtract, Type::Int | Type::Any) => {
                let sign = if op == BinaryOp::Add { "" } else { "-" };
                diagnostic.help(format!(
                    "to move a date, write `{date}.add_days({sign}{})`",
                    self.receiver(right.0)
                ))
            }
            (Type::String, BinaryOp::Add, _) => self.advise_conversion(diagnostic, right, Type::String),
            (_, BinaryOp::Add, Type::String) if self.literal_text(right.0).is_some() => {
                self.advise_conversion(diagnostic, left, Type::String)
            }
            (Type::String | Type::Bool, _, Type::String | Type::Bool) => {
                let [left, right] = [left, right].map(|operand| self.converted(operand, Type::DECIMAL));
                match left.zip(right) {
                    Some((left, right)) => diagnostic.help(format!("convert both: `{left}` and `{right}`")),
                    None => diagnostic,
                }
            }
            _ if is_number(left.1) || is_number(right.1) => {
                // Two numbers are needed, whatever the type of the other operand.
                let number = |(span, ty): Operand| {
                    (span, if matches!(ty, Type::Any | Type::Null) { Type::DECIMAL } else { ty })
                };
                self.advise(diagnostic, number(left), number(right))
            }
            _ => diagnostic,
        };
        self.report(diagnostic);
        Type::Any
    }

    /// The E200 for two operands whose types do not go together.
    pub fn mismatch(&self, message: String, left: Operand, right: Operand) -> Diagnostic<Loc> {
        let whole = left.0.to(right.0);
        let message = self
            .quote(whole)
            .map_or_else(|| message.clone(), |_| format!("{message}, in {}", self.describe(whole)));
        self.error(Code::E200, whole, message).here(format!("{} and {}", a(left.1), a(right.1)))
    }
}

fn is_number(ty: Type) -> bool {
    ty.is_number() || matches!(ty, Type::Any | Type::Null)
}

fn binary_op(kind: TokenKind) -> BinaryOp {
    match kind {
        TokenKind::Plus => BinaryOp::Add,
        TokenKind::Minus => BinaryOp::Subtract,
        TokenKind::Star => BinaryOp::Multiply,
        TokenKind::Slash => BinaryOp::Divide,
        TokenKind::Percent => BinaryOp::Remainder,
        TokenKind::Equal => BinaryOp::Equal,
        TokenKind::NotEqual => BinaryOp::NotEqual,
        TokenKind::Less => BinaryOp::Less,
        TokenKind::LessOrEqual => BinaryOp::LessOrEqual,
        TokenKind::Greater => BinaryOp::Greater,
        TokenKind::GreaterOrEqual => BinaryOp::GreaterOrEqual,
        TokenKind::And => BinaryOp::And,
        TokenKind::Or => BinaryOp::Or,
        _ => unreachable!("the parser takes only these as operators"),
    }
}

//! From sqlparser's expressions to ours.

use clinker_grammar::Span;
use clinker_plan::expr::{BinaryOp, Expr as Lowest, Intrinsic, Step};
use clinker_plan::{Builtin, Digits, Type, Value};
use clinker_semantics::dialect::FromDialect;
use sqlparser::ast::{self, BinaryOperator, CastKind, ExactNumberInfo, Expr, Ident, InTarget, UnaryOperator};

use super::{MAX_NESTING, Query};
use crate::model::{Meaning, Mention, Report};
use crate::seatunnel::table::{DataSet, all};
use crate::seatunnel::terms::{Term, Terms, TypeMismatch};

const SUPPORTED: &str = "the supported expressions are literals, `+ - * / %`, `||`, comparisons, `AND`, `OR`, `NOT`, `IS NULL`, `IN`, `LIKE`, `BETWEEN`, `CASE`, `CAST` and function calls";

/// Lowers the expressions of one query.
pub struct Lowering<'a> {
    pub query: &'a Query<'a>,
    pub input: &'a DataSet,
    /// The names that may stand before a column's.
    pub qualifiers: [Option<&'a str>; 2],
    pub terms: Terms,
    pub report: &'a mut Report,
    /// The span of the select item or the condition being lowered.
    pub whole: Span,
    pub depth: usize,
}

impl Lowering<'_> {
    /// Whether `name` may stand before a column's name, as its table.
    pub fn is_qualifier(&self, name: &Ident) -> bool {
        self.qualifiers.iter().flatten().any(|qualifier| qualifier.eq_ignore_ascii_case(&name.value))
    }

    /// Reports a type mismatch, or gives the value.
    pub fn fits<T>(&mut self, result: Result<T, TypeMismatch>) -> Option<T> {
        result.map_or_else(
            |cause| {
                self.report
                    .fail(self.query.mistake(self.whole, &cause).help("`CAST(x AS TYPE)` converts a value"))
            },
            Some,
        )
    }

    pub fn unsupported<T>(&mut self, what: &str, supported: &str) -> Option<T> {
        self.report.fail(*self.query.unsupported(self.whole, what, supported))
    }

    pub fn condition(&mut self, expr: &Expr) -> Option<Term> {
        let term = self.expression(expr)?;
        self.as_condition(term)
    }

    fn as_condition(&mut self, term: Term) -> Option<Term> {
        if !matches!(term.ty.held_as(), Type::Bool | Type::Any) {
            return self.fits(Err(format!("a condition is true or false, but this is a {}", term.ty.sql())));
        }
        Some(self.terms.or_false(term))
    }

    pub fn expression(&mut self, expr: &Expr) -> Option<Term> {
        if self.depth > MAX_NESTING {
            return self.report.fail(
                *self
                    .query
                    .mistake(self.whole, &format!("expressions nest deeper than the limit of {MAX_NESTING}")),
            );
        }
        self.depth += 1;
        let term = self.any(expr);
        self.depth -= 1;
        term
    }

    /// Lowers an expression whose value is used more than once.
    pub fn operand(&mut self, expr: &Expr) -> Option<Term> {
        self.expression(expr).map(|term| self.terms.settled(term))
    }

    fn any(&mut self, expr: &Expr) -> Option<Term> {
        match expr {
            Expr::Identifier(name) => self.path(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(path) => self.path(path),
            Expr::Value(value) => self.literal(&value.value, ""),
            Expr::Nested(inner) => self.expression(inner),
            Expr::UnaryOp { op, expr } => self.unary(*op, expr),
            Expr::BinaryOp { left, op, right } if let Some(op) = comparison(op) => {
                let (left, right) = (self.expression(left), self.expression(right));
                self.compare(left?, op, right?)
            }
            Expr::BinaryOp { .. } => self.chain(expr),
            Expr::IsNull(inner) => self.expression(inner).map(Term::null_test),
            Expr::IsNotNull(inner) => self.expression(inner).map(|term| self.terms.not(term.null_test())),
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                self.within(expr, list, *negated)
            }
            Expr::Between { expr, negated, low, high } => self.between(expr, low, high, *negated),
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                self.like(expr, pattern, escape_char.as_deref(), *negated)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None } => {
                let (term, ty) = (self.expression(expr), self.data_type(data_type));
                self.cast(term?, ty?)
            }
            Expr::TypedString(typed) => {
                let (term, ty) = (self.literal(&typed.value.value, ""), self.data_type(&typed.data_type));
                self.cast(term?, ty?)
            }
            Expr::Trim { trim_where: None, trim_what: None, expr, trim_characters: None } => {
                Some(self.expression(expr)?.text().method(Builtin::Trim, Type::String))
            }
            Expr::Function(function) => self.call(function),
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } => {
                self.unsupported("a subquery", SUPPORTED)
            }
            Expr::Substring { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. }
            | Expr::Extract { .. }
            | Expr::Position { .. }
            | Expr::Overlay { .. }
            | Expr::Trim { .. } => {
                self.unsupported(&format!("the function call `{expr}`"), &super::functions::supported())
            }
            _ => self.unsupported(&format!("`{expr}`"), SUPPORTED),
        }
    }

    fn path(&mut self, path: &[Ident]) -> Option<Term> {
        let is_qualified = path.len() > 1
            && !self.input.columns.contains_key(&*path[0].value)
            && self.is_qualifier(&path[0]);
        let (name, keys) = path[usize::from(is_qualified)..].split_first()?;
        let at = self.query.place(self.query.span(name.span));
        let column = self.input.find(&name.value, at.clone(), "query", self.report)?;
        let mut term = self.terms.column(self.input, column);
        self.report.mentions.push(Mention::new(at, Meaning::Column((*name.value).into()), term.ty.held_as()));
        for key in keys {
            let ty = match &term.ty {
                Type::Map(_, value) => **value,
                Type::Any => Type::Any,
                Type::Struct(fields)
                    if let Some((_, ty)) = fields.iter().find(|(name, _)| **name == *key.value) =>
                {
                    *ty
                }
                other => {
                    let fields = if let Type::Struct(fields) = other { &fields[..] } else { &[] };
                    let mistake = self.query.mistake(
                        self.query.span(key.span),
                        &format!("a value of type {} has no field `{}`", other.sql(), key.value),
                    );
                    return self
                        .report
                        .fail(mistake.did_you_mean(&key.value, fields.iter().map(|(name, _)| &**name)));
                }
            };
            term = term.then(Step::Index(self.terms.literal_id(&*key.value)), ty);
        }
        Some(term)
    }

    fn literal(&mut self, value: &ast::Value, sign: &str) -> Option<Term> {
        let value = match value {
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(value) => (*value).into(),
            ast::Value::SingleQuotedString(text) => text.as_str().into(),
            ast::Value::Number(digits, _) => {
                let types = if digits.contains(['.', 'e', 'E']) {
                    &[Type::Float][..]
                } else {
                    &[Type::Int, Type::DECIMAL]
                };
                let found = types.iter().find_map(|ty| ty.scalar(&format!("{sign}{digits}"), None).ok());
                self.fits(found.ok_or_else(|| format!("the number {digits} is too large")))?
            }
            other => {
                return self.unsupported(
                    &format!("the literal `{other}`"),
                    "the supported literals are numbers, `'text'`, `TRUE`, `FALSE` and `NULL`",
                );
            }
        };
        Some(self.terms.literal(value))
    }

    fn unary(&mut self, op: UnaryOperator, operand: &Expr) -> Option<Term> {
        match (op, operand) {
            (UnaryOperator::Not, _) => self.condition(operand).map(|condition| self.terms.not(condition)),
            (UnaryOperator::Minus, Expr::Value(value)) if matches!(value.value, ast::Value::Number(..)) => {
                self.literal(&value.value, "-")
            }
            (UnaryOperator::Plus, _) => self.number(operand),
            (UnaryOperator::Minus, _) => {
                let term = self.number(operand)?;
                let (ty, id) = (term.ty, self.terms.id(term));
                Some(self.terms.term(Lowest::Negate(id), ty))
            }
            _ => self.unsupported(&format!("the operator `{op}`"), SUPPORTED),
        }
    }

    pub fn number(&mut self, expr: &Expr) -> Option<Term> {
        let term = self.expression(expr)?;
        let is_number = term.ty.held_as().is_number() || term.ty.held_as() == Type::Any;
        self.fits(if is_number {
            Ok(term)
        } else {
            Err(format!("`{expr}` must be a number, but is a {}", term.ty.sql()))
        })
    }

    /// Lowers a run of left-associative operators without recursion, as it may be long.
    fn chain(&mut self, mut expr: &Expr) -> Option<Term> {
        let mut links = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expr
            && comparison(op).is_none()
        {
            links.push((op, right));
            expr = left;
        }
        let mut whole = self.expression(expr);
        for (op, right) in links.into_iter().rev() {
            whole = whole.zip(self.expression(right)).and_then(|(left, right)| self.link(left, op, right));
        }
        whole
    }

    fn link(&mut self, left: Term, op: &BinaryOperator, right: Term) -> Option<Term> {
        let op = match op {
            BinaryOperator::StringConcat => return Some(self.terms.concat(left, vec![right])),
            BinaryOperator::And | BinaryOperator::Or => {
                let (left, right) = (self.as_condition(left)?, self.as_condition(right)?);
                return Some(self.terms.logical(
                    left,
                    if *op == BinaryOperator::And { BinaryOp::And } else { BinaryOp::Or },
                    right,
                ));
            }
            BinaryOperator::Plus => BinaryOp::Add,
            BinaryOperator::Minus => BinaryOp::Subtract,
            BinaryOperator::Multiply => BinaryOp::Multiply,
            BinaryOperator::Divide => BinaryOp::Divide,
            BinaryOperator::Modulo => BinaryOp::Remainder,
            _ => return self.unsupported(&format!("the operator `{op}`"), SUPPORTED),
        };
        let result = self.terms.arithmetic(left, op, right);
        self.fits(result)
    }

    pub fn compare(&mut self, left: Term, op: BinaryOp, right: Term) -> Option<Term> {
        let result = self.terms.compare(left, op, right);
        self.fits(result)
    }

    fn negated_if(&mut self, negated: bool, condition: Term, operands: &[&Term]) -> Term {
        if !negated {
            return self.terms.or_false(condition);
        }
        let opposite = self.terms.not(condition);
        self.terms.unless_null(opposite, operands)
    }

    fn within(&mut self, expr: &Expr, list: &[Expr], negated: bool) -> Option<Term> {
        let value = self.operand(expr)?;
        let tests = all(list.iter().map(|item| {
            self.expression(item).and_then(|item| self.compare(value.clone(), BinaryOp::Equal, item))
        }))?;
        let any = tests.into_iter().reduce(|any, test| self.terms.logical(any, BinaryOp::Or, test))?;
        Some(self.negated_if(negated, any, &[&value]))
    }

    fn between(&mut self, expr: &Expr, low: &Expr, high: &Expr, negated: bool) -> Option<Term> {
        let (value, low, high) = (self.operand(expr)?, self.operand(low)?, self.operand(high)?);
        let above = self.compare(value.clone(), BinaryOp::GreaterOrEqual, low.clone())?;
        let below = self.compare(value.clone(), BinaryOp::LessOrEqual, high.clone())?;
        let both = self.terms.logical(above, BinaryOp::And, below);
        Some(self.negated_if(negated, both, &[&value, &low, &high]))
    }

    fn like(&mut self, expr: &Expr, pattern: &Expr, escape: Option<&Expr>, negated: bool) -> Option<Term> {
        let escape = match escape {
            None => None,
            Some(Expr::Value(value))
                if let ast::Value::SingleQuotedString(text) = &value.value
                    && text.chars().count() == 1 =>
            {
                text.chars().next()
            }
            Some(_) => {
                return self
                    .report
                    .fail(*self.query.mistake(self.whole, "`ESCAPE` takes one character in quotes"));
            }
        };
        let (value, pattern) = (self.operand(expr)?, self.operand(pattern)?);
        let matches = value.clone().text().operation(
            Intrinsic::Like { escape },
            vec![self.terms.id(pattern.clone().text())],
            Type::Bool,
        );
        Some(self.negated_if(negated, matches, &[&value, &pattern]))
    }

    fn case(
        &mut self,
        subject: Option<&Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Option<Term> {
        let subject = subject.map_or(Some(None), |subject| self.operand(subject).map(Some))?;
        let arms = all(arms.iter().map(|arm| {
            let test = match &subject {
                Some(subject) => self
                    .expression(&arm.condition)
                    .and_then(|value| self.compare(subject.clone(), BinaryOp::Equal, value)),
                None => self.condition(&arm.condition),
            };
            test.zip(self.expression(&arm.result))
        }));
        let otherwise = match otherwise {
            Some(otherwise) => self.expression(otherwise)?,
            None => self.terms.literal(Value::Null),
        };
        let result = self.terms.choose(arms?, otherwise);
        self.fits(result)
    }

    fn cast(&mut self, term: Term, to: Type) -> Option<Term> {
        let term = if to == Type::String { term } else { term.loosened() };
        let is_moment = |ty: Type| matches!(ty, Type::Date | Type::DateTime);
        let converts = match (term.ty.held_as(), to.held_as()) {
            (Type::String | Type::Any, _)
            | (_, Type::String)
            | (Type::Bool | Type::Int, Type::Bool | Type::Int) => true,
            (from, to) => (from.is_number() && to.is_number()) || (is_moment(from) && is_moment(to)),
        };
        if !converts {
            return self.report.fail(
                *self
                    .query
                    .mistake(self.whole, &format!("a {} cannot be cast to {}", term.ty.sql(), to.sql())),
            );
        }
        Some(self.terms.cast(term, to))
    }

    fn data_type(&mut self, ty: &ast::DataType) -> Option<Type> {
        let size = |number: i64| u32::try_from(number).unwrap_or(u32::MAX);
        let (precision, scale) = match ty {
            ast::DataType::String(_) | ast::DataType::Varchar(_) => return Some(Type::String),
            ast::DataType::Int(_) | ast::DataType::Integer(_) => return Some(Type::NarrowInt(32)),
            ast::DataType::BigInt(_) => return Some(Type::Int),
            ast::DataType::Double(_) | ast::DataType::DoublePrecision => return Some(Type::Float),
            ast::DataType::Boolean => return Some(Type::Bool),
            ast::DataType::Date => return Some(Type::Date),
            ast::DataType::Timestamp(None, ast::TimezoneInfo::None) => return Some(Type::DateTime),
            ast::DataType::Decimal(ExactNumberInfo::None) => return Some(Type::DECIMAL),
            ast::DataType::Decimal(ExactNumberInfo::Precision(precision)) => (size(*precision as i64), 0),
            ast::DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision, scale)) => (size(*precision as i64), size(*scale)),
            _ => return self.unsupported(&format!("the type `{ty}`"), "the supported types are STRING, VARCHAR, INT, BIGINT, DOUBLE, DECIMAL(p, s), BOOLEAN, DATE and TIMESTAMP"),
        };
        Digits::new(precision, scale).map_or_else(
            |cause| self.report.fail(*self.query.mistake(self.whole, cause)),
            |digits| Some(Type::Decimal(digits)),
        )
    }
}

fn comparison(op: &BinaryOperator) -> Option<BinaryOp> {
    Some(match op {
        BinaryOperator::Eq => BinaryOp::Equal,
        BinaryOperator::NotEq => BinaryOp::NotEqual,
        BinaryOperator::Lt => BinaryOp::Less,
        BinaryOperator::LtEq => BinaryOp::LessOrEqual,
        BinaryOperator::Gt => BinaryOp::Greater,
        BinaryOperator::GtEq => BinaryOp::GreaterOrEqual,
        _ => return None,
    })
}

//! Builds typed expressions for the evaluator that runs CXL, with SQL's rules for numbers and nulls.

use clinker_plan::expr::{Action, Arena, Arm, BinaryOp, Expr, ExprId, Intrinsic, Local, Step};
use clinker_plan::{Builtin, Slot, Type, Value};
use clinker_semantics::dialect::FromDialect;

use super::table::{DataSet, wider};

/// Why operands do not go together.
pub type TypeMismatch = String;

/// Builds the expressions of one transform.
#[derive(Default)]
pub struct Terms {
    arena: Arena,
    /// What a transform computes first, once for each row.
    pub bindings: Vec<Action>,
}

/// An expression that can take further steps without nesting deeper.
#[derive(Clone)]
pub struct Term {
    first: ExprId,
    steps: Vec<Step>,
    pub ty: Type,
    /// Whether it is known to be a value.
    is_never_null: bool,
}

impl Term {
    /// Appends a step to the term's chain, which then has the type `ty`.
    pub fn then(mut self, step: Step, ty: Type) -> Self {
        self.steps.push(step);
        Self { ty, is_never_null: false, ..self }
    }

    pub fn operation(self, operation: Intrinsic, arguments: Vec<ExprId>, ty: Type) -> Self {
        self.then(Step::Intrinsic(operation.into(), arguments), ty)
    }

    pub fn method(self, method: Builtin, ty: Type) -> Self {
        self.then(Step::Method(method, Vec::new()), ty)
    }

    pub fn text(self) -> Self {
        match self.ty {
            Type::String | Type::Null => Self { ty: Type::String, ..self },
            ty => self.operation(Intrinsic::Text(ty), Vec::new(), Type::String),
        }
    }

    /// The term as it meets one of another type: a time or bytes as text, and an instant as its time in UTC.
    pub fn loosened(self) -> Self {
        match self.ty {
            Type::Time | Type::Bytes => self.method(Builtin::ToString, Type::String),
            Type::Timestamp => self.operation(Intrinsic::Cast(Type::DateTime), Vec::new(), Type::DateTime),
            _ => self,
        }
    }

    pub fn null_test(self) -> Self {
        self.method(Builtin::IsNull, Type::Bool).never_null()
    }

    fn never_null(self) -> Self {
        Self { is_never_null: true, ..self }
    }
}

impl Terms {
    pub fn finish(self) -> Arena {
        self.arena
    }

    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    pub fn term(&mut self, expr: Expr, ty: Type) -> Term {
        Term { first: self.arena.push(expr), steps: Vec::new(), ty, is_never_null: false }
    }

    /// Puts the term in the arena, as one expression.
    pub fn id(&mut self, term: Term) -> ExprId {
        self.settled(term).first
    }

    /// Returns `term` in a form that is cheap to use twice.
    pub fn settled(&mut self, term: Term) -> Term {
        match term {
            Term { first, steps, ty, is_never_null } if !steps.is_empty() => {
                Term { is_never_null, ..self.term(Expr::Chain { first, steps }, ty) }
            }
            term => term,
        }
    }

    /// Binds `term` to a local, so that it is computed once however often it is used.
    pub fn bound(&mut self, term: Term) -> Term {
        let (local, ty) = (Local(self.arena.locals), term.ty);
        let value = self.id(term);
        self.arena.locals += 1;
        self.bindings.push(Action::Let(local, value));
        self.term(Expr::Local(local), ty)
    }

    /// The number of steps of the costliest expression, counting an operand each time that it is used.
    pub fn max_steps(&self) -> u64 {
        let mut steps: Vec<u64> = Vec::new();
        for expr in &self.arena.exprs {
            let mut operands = Vec::new();
            expr.push_operands(&mut operands);
            steps.push(operands.iter().map(|id| steps[id.0 as usize]).fold(1, u64::saturating_add));
        }
        steps.into_iter().max().unwrap_or(0)
    }

    pub fn column(&mut self, table: &DataSet, column: usize) -> Term {
        self.term(Expr::Column(Slot(column as u32)), table.columns[column].ty)
    }

    pub fn literal(&mut self, value: impl Into<Value>) -> Term {
        let value = value.into();
        let ty = value.ty();
        Term { is_never_null: !value.is_null(), ..self.term(Expr::Literal(value), ty) }
    }

    pub fn literal_id(&mut self, value: impl Into<Value>) -> ExprId {
        self.literal(value).first
    }

    /// The term's value, if it is a bare literal.
    pub fn constant(&self, term: &Term) -> Option<&Value> {
        if let (Expr::Literal(value), []) = (&self.arena[term.first], &term.steps[..]) {
            Some(value)
        } else {
            None
        }
    }

    pub fn cast(&mut self, term: Term, to: Type) -> Term {
        // A literal that does not fit is left to fail when a row needs it.
        let folded = match (self.constant(&term), &to) {
            (_, Type::String) => return term.text(),
            (Some(number @ (Value::Int(_) | Value::Float(_))), Type::Decimal(_) | Type::Float) => {
                let text =
                    if let Value::Float(float) = number { format!("{float:?}") } else { number.to_string() };
                to.scalar(&text, None).ok()
            }
            (Some(Value::String(text)), Type::Date | Type::DateTime) => to.scalar(text, None).ok(),
            _ => None,
        };
        match folded {
            Some(value) => Term { ty: to, ..self.literal(value) },
            None => term.operation(Intrinsic::Cast(to), Vec::new(), to),
        }
    }

    pub fn binary(&mut self, left: Term, op: BinaryOp, right: Term, ty: Type) -> Term {
        left.then(Step::Binary(op, self.id(right)), ty)
    }

    /// `and` or `or` of two conditions.
    pub fn logical(&mut self, left: Term, op: BinaryOp, right: Term) -> Term {
        let (left, right) = (self.or_false(left), self.or_false(right));
        self.binary(left, op, right, Type::Bool).never_null()
    }

    pub fn not(&mut self, condition: Term) -> Term {
        let condition = self.or_false(condition);
        let operand = self.id(condition);
        self.term(Expr::Not(operand), Type::Bool).never_null()
    }

    /// `condition`, with null turned into false.
    pub fn or_false(&mut self, condition: Term) -> Term {
        self.or_else(condition, false)
    }

    /// The term, or `value` where it is null.
    pub fn or_else(&mut self, term: Term, value: impl Into<Value>) -> Term {
        if term.is_never_null {
            return term;
        }
        let otherwise = self.literal(value);
        let operands = vec![self.id(term), otherwise.first];
        self.term(Expr::Coalesce(operands), otherwise.ty).never_null()
    }

    /// `condition`, but false if any of `operands` is null.
    pub fn unless_null(&mut self, condition: Term, operands: &[&Term]) -> Term {
        let condition = self.or_false(condition);
        operands.iter().filter(|operand| !operand.is_never_null).fold(condition, |condition, &operand| {
            let has_value = self.not(operand.clone().null_test());
            self.logical(condition, BinaryOp::And, has_value)
        })
    }

    pub fn concat(&mut self, first: Term, others: Vec<Term>) -> Term {
        let first = self.or_else(first.text(), "");
        let others: Vec<_> = others.into_iter().map(|other| self.id(other.text())).collect();
        if others.is_empty() {
            first
        } else {
            first.then(Step::Method(Builtin::Concat, others), Type::String).never_null()
        }
    }

    pub fn arithmetic(&mut self, left: Term, op: BinaryOp, right: Term) -> Result<Term, TypeMismatch> {
        let types = [left.ty.held_as(), right.ty.held_as()];
        if let Some(other) = [&left, &right]
            .into_iter()
            .find(|term| !term.ty.held_as().is_number() && term.ty.held_as() != Type::Any)
        {
            return Err(format!("arithmetic takes numbers, and one side is a {}", other.ty.sql()));
        }
        Ok(if types.contains(&Type::DECIMAL) {
            let [left, right] = [left, right].map(|term| {
                if term.ty.held_as() == Type::Float { self.cast(term, Type::DECIMAL) } else { term }
            });
            self.binary(left, op, right, Type::DECIMAL)
        } else if left.ty == Type::Any || right.ty == Type::Any {
            self.binary(left, op, right, Type::Any)
        } else if types.contains(&Type::Float) {
            self.binary(left, op, right, Type::Float).operation(Intrinsic::Finite, Vec::new(), Type::Float)
        } else {
            self.binary(left, op, right, Type::Int)
        })
    }

    /// Compares two terms. Only `<>` can be true of a null.
    pub fn compare(&mut self, left: Term, op: BinaryOp, right: Term) -> Result<Term, TypeMismatch> {
        let (left, right) = self.comparable(left, right)?;
        let (left, right) = (self.settled(left), self.settled(right));
        let is_equality = matches!(op, BinaryOp::Equal | BinaryOp::NotEqual);
        let (left, right) = match left.ty.held_as() {
            Type::Array(_) | Type::Map(..) if !is_equality => {
                return Err(format!("values of type {} have no order", left.ty.sql()));
            }
            Type::Bool if !is_equality => (self.cast(left, Type::Int), self.cast(right, Type::Int)),
            _ => (left, right),
        };
        let compared = self.binary(left.clone(), op, right.clone(), Type::Bool);
        Ok(match op {
            BinaryOp::Equal if !right.is_never_null => self.unless_null(compared.never_null(), &[&left]),
            _ if is_equality => compared.never_null(),
            _ => self.or_false(compared),
        })
    }

    fn comparable(&mut self, left: Term, right: Term) -> Result<(Term, Term), TypeMismatch> {
        let (left, right) =
            if left.ty == right.ty { (left, right) } else { (left.loosened(), right.loosened()) };
        let rank = |term: &Term| {
            [Type::String, Type::Float, Type::DECIMAL, Type::Date, Type::DateTime]
                .iter()
                .position(|ty| *ty == term.ty.held_as())
        };
        if rank(&left) > rank(&right) {
            return self.comparable(right, left).map(|(right, left)| (left, right));
        }
        Ok(match (left.ty.held_as(), right.ty.held_as()) {
            (Type::Float, Type::Decimal(_)) => {
                let exact = self.cast(left.clone(), Type::DECIMAL);
                if self.constant(&exact).is_some() {
                    (exact, right)
                } else {
                    self.by_exact_value(left, right)
                }
            }
            (Type::String, Type::Date | Type::DateTime) | (Type::Date, Type::DateTime) => {
                (self.cast(left, right.ty), right)
            }
            (a, b) if a == b || a == Type::Any || b == Type::Any || (a.is_number() && b.is_number()) => {
                self.by_exact_value(left, right)
            }
            _ => return Err(format!("a {} cannot be compared with a {}", left.ty.sql(), right.ty.sql())),
        })
    }

    /// Guards a comparison in which the evaluator could round an int or a decimal to a float.
    fn by_exact_value(&mut self, left: Term, right: Term) -> (Term, Term) {
        /// Below this, every int is a float.
        const EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
        let (left, right) = (self.settled(left), self.settled(right));
        let mut guarded = |own: &Term, other: &Term| {
            let may_round = match (own.ty.held_as(), self.constant(own), self.constant(other)) {
                (Type::Int, Some(Value::Int(int)), _) => int.unsigned_abs() > EXACT,
                (Type::Int, _, Some(Value::Float(float))) => float.abs() >= EXACT as f64,
                _ => matches!(own.ty, Type::Int | Type::NarrowInt(_) | Type::Decimal(_) | Type::Any),
            };
            if !may_round || !matches!(other.ty, Type::Float32 | Type::Float | Type::Any) {
                return own.clone();
            }
            let guarded =
                own.clone().operation(Intrinsic::ComparableWith, vec![self.id(other.clone())], own.ty);
            Term { is_never_null: own.is_never_null, ..guarded }
        };
        (guarded(&left, &right), guarded(&right, &left))
    }

    /// Converts values, of which a row takes one, to their common type.
    pub fn unified(&mut self, mut terms: Vec<Term>) -> Result<(Vec<ExprId>, Type), TypeMismatch> {
        if Type::common(terms.iter().map(|term| term.ty)) == Type::Any {
            terms = terms.into_iter().map(Term::loosened).collect();
        }
        let common = terms.iter().try_fold(Type::Null, |common, Term { ty, .. }| {
            match (common.held_as(), ty.held_as()) {
                _ if common == Type::Null => Ok(*ty),
                _ if *ty == Type::Null => Ok(common),
                (a, b) if a == b => Ok(wider(&common, ty)),
                (Type::Any, _) | (_, Type::Any) => Ok(Type::Any),
                (a, b) if a.is_number() && b.is_number() => {
                    Ok(if a == Type::DECIMAL || b == Type::DECIMAL { Type::DECIMAL } else { Type::Float })
                }
                (Type::Date, Type::DateTime) | (Type::DateTime, Type::Date) => Ok(Type::DateTime),
                _ => Err(format!("one value is a {}, and another a {}", common.sql(), ty.sql())),
            }
        })?;
        let convert = |term: Term| {
            let is_alike =
                common == Type::Any || term.ty == Type::Null || term.ty.held_as() == common.held_as();
            let term = if is_alike { term } else { self.cast(term, common) };
            self.id(term)
        };
        Ok((terms.into_iter().map(convert).collect(), common))
    }

    /// The value of the first condition that holds.
    pub fn choose(&mut self, arms: Vec<(Term, Term)>, otherwise: Term) -> Result<Term, TypeMismatch> {
        let (tests, mut values): (Vec<_>, Vec<_>) =
            arms.into_iter().map(|(test, value)| (self.id(test), value)).unzip();
        values.push(otherwise);
        let (mut values, ty) = self.unified(values)?;
        let otherwise = values.pop();
        let arms = tests.into_iter().zip(values).map(|(test, value)| Arm { test, value }).collect();
        Ok(self.term(Expr::Choose { subject: None, arms, otherwise }, ty))
    }
}

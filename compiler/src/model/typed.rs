//! A checked CXL text with the span, type and facts of each expression, which a plan does not keep.

use std::ops::Range;

use clinker_grammar::Span;
use clinker_plan::expr::{Action, Arena, BinaryOp, Expr, ExprId, Local, Step};
use clinker_plan::operators::{AggregateFunction, WindowFunction};
use clinker_plan::{Builtin, Name, Slot, Type, Value};

use super::Facts;
use crate::diagnostic::Loc;

/// One CXL text of a node, as the checker understood it.
#[derive(Clone, Debug, PartialEq)]
pub struct TypedText {
    pub kind: TextKind,
    pub at: Loc,
    pub text: Box<str>,
    pub arena: Arena,
    /// One for each expression of `arena`.
    pub infos: Vec<ExprInfo>,
    /// As written, each block's after its `emit each`. A lone expression has none.
    pub statements: Vec<TypedStatement>,
    /// The expression that is the whole text, if it is one.
    pub root: Option<ExprId>,
    /// Each `use` statement, and whether the text uses its module.
    pub imports: Vec<(Span, bool)>,
    /// The body of a module's member, for each time that it was checked.
    pub instances: Vec<Loc>,
}

/// What a CXL text is to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// A transform's program.
    Program,
    /// An aggregate's program.
    Summary,
    /// A combine's program.
    JoinBody,
    /// A combine's `where`.
    JoinCondition,
    /// Any other condition or value.
    Expression,
}

/// One statement of a [`TypedText`].
#[derive(Clone, Debug, PartialEq)]
pub struct TypedStatement {
    /// A block's has an empty body.
    pub action: Action,
    pub span: Span,
    /// The name after `let` or `emit`. A column that `emit input.*` gives has none.
    pub name: Option<(Name, Span)>,
    /// The ids of all its expressions, those in a call's arguments and in a block's body included.
    pub exprs: Range<u32>,
    /// How many blocks it stands in.
    pub depth: u32,
}

/// What the checker knew of one expression.
#[derive(Clone, Debug, PartialEq)]
pub struct ExprInfo {
    pub value: ValueInfo,
    /// Its span with the parentheses around it, if any.
    pub outer: Span,
    pub form: Form,
    /// For a chain, its value after each step but the last.
    pub prefixes: Box<[ValueInfo]>,
    /// In a module's member, its position in [`TypedText::instances`].
    pub instance: Option<u32>,
}

/// Where a value is written, and what is known of it.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueInfo {
    pub span: Span,
    pub ty: Type,
    pub facts: Facts,
}

/// How an expression was written, where its lowered form does not show that.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    Plain,
    /// A literal that stands in the text. `$config.NAME` is lowered to one too, and is not.
    Literal,
    /// A literal with text from a placeholder, which may be another tomorrow.
    Placeholder,
    /// A read of a `let` or of a module's constant, with its value.
    Bound(ExprId),
    If,
    Match(Box<WrittenMatch>),
    /// `item in array`, with the item and any written elements. A name among literals is a chain of `==` instead.
    Membership(Box<(ExprId, Vec<ExprId>)>),
    /// The result of a call, with its first argument.
    Aggregate(AggregateFunction, Option<ExprId>),
    Window(WindowFunction, Option<ExprId>),
}

/// A `match` with all its arms, even those after `_`.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenMatch {
    pub subject: Option<ExprId>,
    pub arms: Vec<WrittenArm>,
}

/// One arm of a [`WrittenMatch`].
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenArm {
    /// Empty for `_`.
    pub patterns: Vec<ExprId>,
    pub head: Span,
    pub value: ExprId,
}

/// A name whose facts a condition can narrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Column(Slot),
    Emitted(Slot),
    Local(Local),
}

impl TypedText {
    pub fn term(&self, id: ExprId) -> Term<'_> {
        Term::new(&self.arena, &self.infos, id)
    }

    /// The expression that is the whole text, if it is one.
    pub fn root(&self) -> Option<Term<'_>> {
        Some(self.term(self.root?))
    }

    /// Every expression, and every prefix of a chain.
    pub fn terms(&self) -> impl Iterator<Item = Term<'_>> {
        self.terms_in(0..self.infos.len() as u32)
    }

    /// Each expression with one of the `ids`, after its prefixes.
    pub fn terms_in(&self, ids: Range<u32>) -> impl Iterator<Item = Term<'_>> {
        ids.map(|id| self.term(ExprId(id)))
            .flat_map(|whole| (whole.steps.min(1)..=whole.steps).map(move |steps| Term { steps, ..whole }))
    }
}

/// An expression, or the first steps of a chain. It shows a chain as the tree that it stands for: `a + b + c` is an
/// addition whose left operand is the term `a + b`.
#[derive(Clone, Copy)]
pub struct Term<'t> {
    arena: &'t Arena,
    infos: &'t [ExprInfo],
    pub id: ExprId,
    /// How many steps of the chain it has, which is at least one. Any other expression has none.
    steps: usize,
}

impl<'t> Term<'t> {
    pub fn new(arena: &'t Arena, infos: &'t [ExprInfo], id: ExprId) -> Self {
        let steps = if let Expr::Chain { steps, .. } = &arena[id] { steps.len() } else { 0 };
        Self { arena, infos, id, steps }
    }

    /// Another expression of the same text.
    pub fn at(self, id: ExprId) -> Self {
        Self::new(self.arena, self.infos, id)
    }

    /// The lowered expression. For a prefix, it is the whole chain.
    pub fn expr(self) -> &'t Expr {
        &self.arena[self.id]
    }

    pub fn info(self) -> &'t ExprInfo {
        &self.infos[self.id.0 as usize]
    }

    fn prefix(self) -> Option<&'t ValueInfo> {
        self.info().prefixes.get(self.steps.checked_sub(1)?)
    }

    pub fn value(self) -> &'t ValueInfo {
        self.prefix().unwrap_or(&self.info().value)
    }

    /// Whether it is a whole expression, and not the first steps of a chain.
    pub fn is_whole(self) -> bool {
        self.prefix().is_none()
    }

    pub fn ty(self) -> Type {
        self.value().ty
    }

    pub fn facts(self) -> &'t Facts {
        &self.value().facts
    }

    pub fn span(self) -> Span {
        self.value().span
    }

    /// Its span with the parentheses around it, if any.
    pub fn outer_span(self) -> Span {
        self.prefix().map_or(self.info().outer, |prefix| prefix.span)
    }

    pub fn is_parenthesised(self) -> bool {
        self.outer_span() != self.span()
    }

    pub fn form(self) -> &'t Form {
        &self.info().form
    }

    /// Whether it is a name or a literal.
    pub fn is_atom(self) -> bool {
        self.place().is_some() || matches!(self.expr(), Expr::Literal(_) | Expr::System(_))
    }

    /// The last step of a chain, and the value that it is applied to.
    pub fn step(self) -> Option<(Self, &'t Step)> {
        let Expr::Chain { first, steps } = self.expr() else { return None };
        let last = self.steps.checked_sub(1)?;
        Some((if last == 0 { self.at(*first) } else { Self { steps: last, ..self } }, &steps[last]))
    }

    /// The operands and the operator of a binary operation.
    pub fn binary(self) -> Option<(Self, BinaryOp, Self)> {
        let (left, &Step::Binary(op, right)) = self.step()? else { return None };
        Some((left, op, self.at(right)))
    }

    /// The receiver, the method and the arguments of a call that takes no closure.
    pub fn method(self) -> Option<(Self, Builtin, &'t [ExprId])> {
        let (receiver, Step::Method(method, arguments)) = self.step()? else { return None };
        Some((receiver, *method, arguments))
    }

    /// The operands that `op` joins, however they are grouped, from the left. With no such operator, the term itself.
    pub fn operands(self, op: BinaryOp) -> Vec<Self> {
        let (mut pending, mut found) = (vec![self], Vec::new());
        while let Some(term) = pending.pop() {
            match term.binary() {
                Some((left, own, right)) if own == op => pending.extend([right, left]),
                _ => found.push(term),
            }
        }
        found
    }

    /// The value of a literal that stands in the text, with any minus before it.
    pub fn literal(self) -> Option<Value> {
        match (self.expr(), self.form()) {
            (Expr::Literal(value), Form::Literal) => Some(value.clone()),
            (Expr::Negate(operand), _) => match self.at(*operand).literal()? {
                Value::Int(value) => value.checked_neg().map(Value::Int),
                Value::Float(value) => Some(Value::Float(-value)),
                Value::Decimal(value) => Some(Value::Decimal(-value)),
                _ => None,
            },
            _ => None,
        }
    }

    /// The value of a string literal that stands in the text.
    pub fn string(self) -> Option<&'t str> {
        let (Expr::Literal(value), Form::Literal) = (self.expr(), self.form()) else { return None };
        value.as_str()
    }

    /// The column or the local that it reads, if that is all it does.
    pub fn place(self) -> Option<Place> {
        match *self.expr() {
            Expr::Column(slot) if !matches!(self.form(), Form::Aggregate(..)) => Some(Place::Column(slot)),
            Expr::Emitted(slot) => Some(Place::Emitted(slot)),
            Expr::Local(local) => Some(Place::Local(local)),
            _ => None,
        }
    }
}

/// Whether `op` is `+`, `-`, `*`, `/` or `%`.
pub fn is_arithmetic(op: BinaryOp) -> bool {
    use BinaryOp::{Add, Divide, Multiply, Remainder, Subtract};
    matches!(op, Add | Subtract | Multiply | Divide | Remainder)
}

/// Whether `op` is `<`, `<=`, `>` or `>=`.
pub fn is_ordering(op: BinaryOp) -> bool {
    use BinaryOp::{Greater, GreaterOrEqual, Less, LessOrEqual};
    matches!(op, Less | LessOrEqual | Greater | GreaterOrEqual)
}

/// Whether `op` is `==` or `!=`.
pub fn is_equality(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Equal | BinaryOp::NotEqual)
}

//! Checked CXL: statements over a flat arena of expressions, with every name resolved.
//!
//! Operator, method and `else if` chains are lists, not nested nodes. A walk may therefore recurse: its
//! depth follows the nesting of the text, which the parser limits.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Builtin, Level, Name, Place, Slot, Type, TypeSet, Value};

/// The expressions of one CXL text, and of the module members that it uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arena {
    /// An expression follows its operands.
    pub exprs: Vec<Expr>,
    /// The type of each expression. It is empty until [`infer`](crate::analysis::types::infer) has seen the plan.
    pub types: Vec<ExprType>,
    pub functions: Vec<Function>,
    /// How many [`Local`]s there are. Each binding has its own.
    pub locals: u32,
    /// For coverage: the expression with which each written `then`, `else` and match arm begins, and the number that
    /// the compiler gave that branch within its node.
    pub branches: Vec<(ExprId, u32)>,
}

impl Arena {
    /// Adds `expr`, whose operands are here already.
    pub fn push(&mut self, expr: Expr) -> ExprId {
        self.exprs.push(expr);
        ExprId(self.exprs.len() as u32 - 1)
    }

    /// The types that the value of `id` can have.
    pub fn type_of(&self, id: ExprId) -> TypeSet {
        self.types.get(id.0 as usize).map_or(TypeSet::ANY, |ty| ty.result)
    }

    /// The types that the value of the chain `id` can have after its step number `step`.
    pub fn type_after(&self, id: ExprId, step: usize) -> TypeSet {
        self.types.get(id.0 as usize).and_then(|ty| ty.steps.get(step)).map_or(TypeSet::ANY, |ty| *ty)
    }

    /// Whether the plan knows the scale of `id`, so that a total of its values is exact to 38 digits.
    pub fn has_known_scale(&self, id: ExprId) -> bool {
        self.types.get(id.0 as usize).is_some_and(|ty| ty.has_known_scale)
    }

    /// Whether the plan knows the scale of the chain `id` after its step number `step`.
    pub fn has_known_scale_after(&self, id: ExprId, step: usize) -> bool {
        self.types.get(id.0 as usize).is_some_and(|ty| ty.known_scale_after.get(step) == Some(&true))
    }

    /// `roots` and all their operands. A module's function sees nothing of the record but its arguments, so its
    /// body is left out.
    pub fn reachable(&self, roots: impl IntoIterator<Item = ExprId>) -> impl Iterator<Item = &Expr> {
        let mut pending: Vec<ExprId> = roots.into_iter().collect();
        std::iter::from_fn(move || {
            let expr = &self[pending.pop()?];
            expr.push_operands(&mut pending);
            Some(expr)
        })
    }

    /// The input columns that any of its expressions reads, some perhaps twice.
    pub fn columns(&self) -> impl Iterator<Item = Slot> {
        self.exprs.iter().filter_map(Expr::column)
    }

    /// The input columns that `roots` read, ascending.
    pub fn columns_of(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<Slot> {
        let read: BTreeSet<Slot> = self.reachable(roots).filter_map(Expr::column).collect();
        read.into_iter().collect()
    }
}

impl std::ops::Index<ExprId> for Arena {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.exprs[id.0 as usize]
    }
}

/// The types that an expression can have at run time. One that is never evaluated has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExprType {
    pub result: TypeSet,
    /// For a chain, the types after each step.
    pub steps: Vec<TypeSet>,
    /// Whether the plan knows its [scale](crate::analysis::scales).
    pub has_known_scale: bool,
    /// For a chain, whether the scale is known after each step.
    pub known_scale_after: Vec<bool>,
}

/// A position in [`Arena::exprs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ExprId(pub u32);

/// A `let`, a closure's `it`, the binding of a comprehension or `emit each`, or a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Local(pub u32);

/// A position in [`Arena::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FunctionId(pub u32);

/// A module's function, or its constant (no parameters). None reaches itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub parameters: Vec<Local>,
    pub body: ExprId,
    /// Its module's dotted name, and where its own name stands in that text. The name is empty for a function that the
    /// compiler makes, as it does for `in`.
    pub module: Name,
    pub offset: u32,
}

/// An expression, whose operands are in the same [`Arena`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    Literal(Value),
    /// A column of the input record.
    Column(Slot),
    /// A column of the output record, as the emits so far have left it.
    Emitted(Slot),
    /// The result of a `$window` call. If the next column is not null it has the cause, and the value at fault,
    /// with which reading this one fails the record.
    Windowed(Slot),
    Local(Local),
    System(System),
    Negate(ExprId),
    Not(ExprId),
    /// `first`, then each step applied to the result so far.
    Chain {
        first: ExprId,
        steps: Vec<Step>,
    },
    /// `a ?? b ?? c`.
    Coalesce(Vec<ExprId>),
    /// The first arm whose test is true or, given a subject, equals it. This is `if` and both forms of `match`.
    Choose {
        subject: Option<ExprId>,
        arms: Vec<Arm>,
        otherwise: Option<ExprId>,
    },
    Array(Vec<ExprId>),
    Map(Vec<(Key, ExprId)>),
    Comprehension {
        binding: Local,
        source: ExprId,
        condition: Option<ExprId>,
        item: ExprId,
    },
    Call {
        function: FunctionId,
        arguments: Vec<ExprId>,
    },
}

impl Expr {
    /// The input column that it reads, if that is all it does.
    pub fn column(&self) -> Option<Slot> {
        if let Self::Column(slot) = self { Some(*slot) } else { None }
    }

    /// The column of the input or of the output that it reads, if that is all it does.
    pub fn slot(&self) -> Option<Slot> {
        if let Self::Column(slot) | Self::Emitted(slot) = self { Some(*slot) } else { None }
    }

    /// Appends the expressions that it evaluates directly. The body of a function that it calls is not one.
    pub fn push_operands(&self, out: &mut Vec<ExprId>) {
        match self {
            Self::Literal(_)
            | Self::Column(_)
            | Self::Emitted(_)
            | Self::Windowed(_)
            | Self::Local(_)
            | Self::System(_) => {}
            Self::Negate(operand) | Self::Not(operand) => out.push(*operand),
            Self::Chain { first, steps } => {
                out.push(*first);
                for step in steps {
                    match step {
                        Step::Binary(_, operand)
                        | Step::Index(operand)
                        | Step::Closure { body: operand, .. } => {
                            out.push(*operand);
                        }
                        Step::Method(_, arguments) | Step::Intrinsic(_, arguments) => out.extend(arguments),
                    }
                }
            }
            Self::Coalesce(operands) | Self::Array(operands) | Self::Call { arguments: operands, .. } => {
                out.extend(operands);
            }
            Self::Choose { subject, arms, otherwise } => {
                out.extend(subject.iter().chain(otherwise));
                out.extend(arms.iter().flat_map(|arm| [arm.test, arm.value]));
            }
            Self::Map(entries) => {
                for (key, value) in entries {
                    out.push(*value);
                    if let Key::Computed(key) = key {
                        out.push(*key);
                    }
                }
            }
            Self::Comprehension { source, condition, item, .. } => {
                out.extend([source, item].into_iter().chain(condition));
            }
        }
    }
}

/// What a chain does to its value so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Binary(BinaryOp, ExprId),
    /// `[index]`, and `.key` with the key as a literal.
    Index(ExprId),
    Method(Builtin, Vec<ExprId>),
    /// A method that takes `it => body`.
    Closure {
        method: Builtin,
        it: Local,
        body: ExprId,
    },
    Intrinsic(Box<Intrinsic>, Vec<ExprId>),
}

/// A built-in that a front end can call, but that has no name in CXL. Each gives null for a null receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Intrinsic {
    /// The text of a value of this type.
    Text(Type),
    /// SQL's `CAST`, to any type but a string.
    Cast(Type),
    /// A float as it is, unless it is infinite or NaN, which fails.
    Finite,
    /// Takes a float. Gives an int or decimal as a float that compares with that one as the number itself does,
    /// and any other value as it is.
    ComparableWith,
    /// Takes the pattern.
    Like { escape: Option<char> },
    /// Takes a Java regular expression.
    Find,
    /// Takes a Java regular expression and its replacement.
    Replace { first_only: bool },
    /// Takes a Java regular expression, and gives an array of at most this many parts.
    Split { parts: u32 },
}

/// One branch of an `if` or a `match`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub test: ExprId,
    pub value: ExprId,
}

/// The key of an entry in a map literal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Key {
    Written(Name),
    Computed(ExprId),
}

/// An infix operator. `??` is [`Expr::Coalesce`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
}

/// A value that comes from the run, not from the record's columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum System {
    Now,
    PipelineName,
    ExecutionId,
    BatchId,
    /// Also `$source.ingestion_timestamp`.
    StartTime,
    TotalCount,
    OkCount,
    DeadLetterCount,
    FilteredCount,
    DistinctCount,
    SourceName,
    SourceFile,
    SourceRow,
    SourceBatch,
    SourceSize,
    SourceModified,
    /// `$doc.SECTION.FIELD`.
    Doc {
        section: Name,
        field: Name,
    },
    /// `$vars.NAME`.
    Var(Name),
    /// `$secrets.NAME`, which only stands as a key.
    Secret(Name),
    /// A declared variable; a `source` one has the value for the record's file.
    Variable(Scope, Name),
    /// `$source.INPUT.NAME`: a `source` variable's final value for the last file that came out of the node `input`.
    InputVariable {
        input: Name,
        name: Name,
    },
}

impl System {
    /// Whether the value depends on where the record was read.
    pub fn follows_the_record(&self) -> bool {
        use System::*;
        matches!(self, SourceName | SourceFile | SourceRow | SourceBatch | SourceSize | SourceModified)
            || matches!(self, Doc { .. } | Variable(Scope::Source | Scope::Document, _))
    }
}

/// A variable that outlives a record. (A `record` variable is a hidden column.)
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    Pipeline,
    Source,
    /// One value for each message. Only its writer reads it so; later nodes read a hidden column.
    Document,
}

/// Statements that run once for each record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub arena: Arena,
    pub statements: Vec<Statement>,
}

/// One statement of a program, and where it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub action: Action,
    pub site: Site,
}

/// What a statement does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Let(Local, ExprId),
    /// Sets a column of the output schema.
    Emit(Slot, ExprId),
    Assign(Scope, Name, ExprId),
    Each {
        binding: Local,
        source: ExprId,
        outer: bool,
        body: Vec<Statement>,
    },
    Filter(ExprId),
    /// With no keys, on the whole input record.
    Distinct(Vec<ExprId>),
    Trace {
        level: Level,
        guard: Option<ExprId>,
        message: ExprId,
    },
    Evaluate(ExprId),
}

/// `statements` and those in their blocks, in the order in which they are written.
pub fn flatten(statements: &[Statement]) -> impl Iterator<Item = &Action> {
    let mut pending: Vec<_> = statements.iter().rev().collect();
    std::iter::from_fn(move || {
        let action = &pending.pop()?.action;
        if let Action::Each { body, .. } = action {
            pending.extend(body.iter().rev());
        }
        Some(action)
    })
}

/// The output columns that `statements` may set.
pub fn emitted_slots(statements: &[Statement]) -> BTreeSet<Slot> {
    let slot = |action: &Action| if let Action::Emit(slot, _) = action { Some(*slot) } else { None };
    flatten(statements).filter_map(slot).collect()
}

/// Whether one of `statements` is an `emit each`.
pub fn has_block(statements: &[Statement]) -> bool {
    statements.iter().any(|statement| matches!(statement.action, Action::Each { .. }))
}

/// One expression over a record: a route's condition, say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expression {
    pub arena: Arena,
    pub root: ExprId,
    pub site: Site,
}

/// Where a statement was written. The checker knows only `offset`, within the CXL text, so that its result
/// survives edits elsewhere in the file; `place` is filled in when the plan is put together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub offset: u32,
    pub place: Place,
}

//! The nodes that look at several records together: aggregate, analytic window, reshape and cull.

use serde::{Deserialize, Serialize};

use crate::expr::{Arena, ExprId, Expression, Site, Statement};
use crate::schema::SortKey;
use crate::{Name, Slot, Type};

/// CXL that turns a group of rows into values.
///
/// Both lists of statements see the input's columns in their slots. For `per_group` only the keys hold anything,
/// and the result of each call follows as a further column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub arena: Arena,
    /// What runs on each row, before the calls' arguments are evaluated.
    pub per_row: Vec<Statement>,
    pub calls: Vec<AggregateCall>,
    /// The emits, and the `let`s that read no single row.
    pub per_group: Vec<Statement>,
}

/// One call of an aggregate function in a [`Summary`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub arguments: Vec<ExprId>,
    pub site: Site,
}

/// A function of all the rows of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AggregateFunction {
    /// `count(*)`.
    Rows,
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Collect,
    WeightedAvg,
    /// The union of the rows' correlation groups, which CXL cannot call.
    Groups,
}

impl AggregateFunction {
    /// The type of a call whose arguments have these types.
    pub fn result(self, arguments: &[Type]) -> Type {
        match self {
            Self::Rows | Self::Count => Type::Int,
            Self::Collect | Self::Groups => Type::ARRAY,
            Self::Sum if !arguments[0].is_number() => Type::Any,
            Self::Sum | Self::Min | Self::Max => arguments[0],
            Self::Avg | Self::WeightedAvg => quotient_type(arguments),
        }
    }
}

/// A decimal if one of `operands` is, and otherwise a float.
fn quotient_type(operands: &[Type]) -> Type {
    [Type::DECIMAL, Type::Any].into_iter().find(|ty| operands.contains(ty)).unwrap_or(Type::Float)
}

/// A node that gives one row for each group. Its output starts with the visible keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// Each key's slot in the input, and in the output.
    pub keys: Vec<(Slot, Slot)>,
    pub summary: Summary,
    pub extent: GroupScope,
    /// Whether it omits a correlation key of its input, and so starts groups of its own.
    pub omits_key: bool,
}

/// What else, beside the keys, keeps the rows of two groups apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum GroupScope {
    All,
    Documents,
    /// Groups by document, but stops the run if a second input file reaches the node. It has no `scope`.
    OneFile,
    Time(TimeWindow),
}

impl GroupScope {
    /// Whether no group spans two documents.
    pub fn is_per_document(&self) -> bool {
        matches!(self, Self::Documents | Self::OneFile)
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Time(_))
    }
}

/// Where a source's records have their event time. Durations, here and below, are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    pub column: Slot,
    pub delay: u64,
}

/// Groups rows by their event time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeWindow {
    pub shape: TimeShape,
    pub allowed_lateness: u64,
    pub event_time: Slot,
}

/// How event time is divided into windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeShape {
    /// A tumbling window slides by its size.
    Hopping {
        size: u64,
        slide: u64,
    },
    Session {
        gap: u64,
    },
}

/// A transform's analytic window. Its expressions are in the arena of the transform's program, which finds two
/// columns for each call after those of its input: see [`Expr::Windowed`](crate::expr::Expr::Windowed).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// `partition`, `order` and the calls' arguments read the input whose rows make the partitions.
    pub partition: Vec<Slot>,
    pub order: Vec<SortKey>,
    /// If the node's second input makes the partitions: the columns of its first that choose one.
    pub on: Option<Vec<Slot>>,
    pub calls: Vec<WindowCall>,
}

/// One `$window` call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub argument: Option<ExprId>,
    /// How far `lag` or `lead` looks.
    pub distance: Option<ExprId>,
}

/// A function of the rows in a record's partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowFunction {
    Count,
    Sum,
    CumulativeSum,
    Avg,
    Min,
    Max,
    Collect,
    Distinct,
    First,
    Last,
    Lag,
    Lead,
    RowNumber,
    Rank,
    DenseRank,
    Any,
    Every,
    NotExists,
}

impl WindowFunction {
    /// The type of a call whose argument has this type.
    pub fn result(self, argument: Type) -> Type {
        use WindowFunction::*;
        match self {
            Count | RowNumber | Rank | DenseRank => Type::Int,
            Sum | CumulativeSum | Avg => quotient_type(&[argument]),
            Min | Max | First | Last | Lag | Lead => argument,
            Collect | Distinct => Type::ARRAY,
            Any | Every | NotExists => Type::Bool,
        }
    }
}

/// A node that changes and adds rows by rules, group by group. Its output has the input's columns in their slots,
/// then the audit values unless the input has them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reshape {
    pub partition: Vec<Slot>,
    pub order: Vec<SortKey>,
    pub rules: Vec<ReshapeRule>,
}

/// What a reshape does for each *trigger*, which is a row that passes `when`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReshapeRule {
    pub name: Name,
    pub when: Expression,
    pub set: Vec<(Slot, Expression)>,
    pub synthesize: Option<Synthesize>,
}

impl ReshapeRule {
    /// Each column that the rule sets and its value: in the trigger, then in the new row.
    pub fn assignments(&self) -> impl Iterator<Item = &(Slot, Expression)> {
        self.set.iter().chain(self.synthesize.iter().flat_map(|new| &new.overrides))
    }
}

/// The row that a rule adds for each trigger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Synthesize {
    /// Whether the new row starts as its trigger, and so has its carried columns.
    pub copies: bool,
    pub overrides: Vec<(Slot, Expression)>,
}

/// A node that removes whole groups. Kept groups leave by port 0, and removed ones by port 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cull {
    pub partition: Vec<Slot>,
    pub order: Vec<SortKey>,
    pub removed_to: Name,
    /// Each emits its verdict to slot 0.
    pub rules: Vec<Summary>,
}

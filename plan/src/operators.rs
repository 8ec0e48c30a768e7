//! The nodes that look at several records together: aggregate, analytic window, reshape, cull and
//! sort. A pivot is an aggregate, and an unpivot is its inverse.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::expr::{Arena, ExprId, Expression, Site, Statement};
use crate::schema::SortKey;
use crate::{Name, Slot, Type, Value};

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
    /// The arguments that are evaluated on each row.
    pub arguments: Vec<ExprId>,
    pub literal: Option<CallLiteral>,
    pub site: Site,
}

/// An argument of an aggregate function that is fixed when the plan is compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallLiteral {
    /// A percentile's number from 0 to 1: these decimal digits, each from 0 to 9, over ten to the power of `places`.
    Fraction { digits: Vec<u8>, places: u32 },
    /// What `string_agg` puts between its values.
    Separator(Name),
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
    CountDistinct,
    CountIf,
    First,
    Last,
    ArgMin,
    ArgMax,
    /// Also `median`.
    Percentile,
    Variance,
    Stddev,
    Corr,
    StringAgg,
    /// The union of the rows' correlation groups, which CXL cannot call.
    Groups,
}

impl AggregateFunction {
    /// The type of a call whose arguments have these types.
    pub fn result(self, arguments: &[Type]) -> Type {
        match self {
            Self::Rows | Self::Count | Self::CountDistinct | Self::CountIf => Type::Int,
            Self::Collect | Self::Groups => Type::ARRAY,
            Self::Sum if !arguments[0].is_number() => Type::Any,
            Self::Sum | Self::Min | Self::Max => arguments[0],
            Self::First | Self::Last | Self::ArgMin | Self::ArgMax => arguments[0],
            Self::Avg | Self::WeightedAvg | Self::Percentile => quotient_type(arguments),
            Self::Variance | Self::Stddev | Self::Corr => Type::Float,
            Self::StringAgg => Type::String,
        }
    }

    /// Whether its result is one of the values of its first argument, unchanged.
    pub fn picks_a_value(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::First | Self::Last | Self::ArgMin | Self::ArgMax)
    }

    /// Whether its arguments must be numbers.
    pub fn takes_numbers(self) -> bool {
        use AggregateFunction::*;
        matches!(self, Sum | Avg | WeightedAvg | Percentile | Variance | Stddev | Corr)
    }

    /// Whether it needs the values of a group themselves, and not just a running result of a fixed size.
    pub fn is_holistic(self) -> bool {
        matches!(self, Self::Collect | Self::CountDistinct | Self::Percentile | Self::StringAgg)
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
    /// Set if the node is a pivot.
    pub pivot: Option<Pivot>,
}

/// Divides each group of an [`Aggregate`] by the value of one column, and gives each part a column of the output. The
/// summary emits to the first of these columns, and is computed for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pivot {
    pub on: Slot,
    /// Each column of the output, and the value of `on` that it is for. There is at least one, and no value is null.
    pub columns: Vec<(Slot, Value)>,
    /// Whether a row with any other value is dropped. If not, it fails.
    pub skips_unlisted: bool,
}

/// A node that makes a row of each of some columns. Its output has the `kept` columns, then the name of a column, and
/// then that column's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unpivot {
    pub columns: Vec<Slot>,
    /// The other columns of the input, hidden ones included.
    pub kept: Vec<Slot>,
    pub keeps_nulls: bool,
}

/// A node that puts all its rows in one stable order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub order: Vec<SortKey>,
    /// How many rows it gives at most, from the start of that order.
    pub limit: Option<u64>,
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
    /// The rows seen by the functions that [follow one](WindowFunction::follows_frame).
    pub frame: Option<WindowFrame>,
    pub calls: Vec<WindowCall>,
}

/// How many rows before and after the current one are in its frame. `None` is unbounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowFrame {
    pub preceding: Option<u64>,
    pub following: Option<u64>,
}

impl WindowFrame {
    /// Whether every row's frame is its whole partition.
    pub fn is_unbounded(self) -> bool {
        self.preceding.is_none() && self.following.is_none()
    }

    /// The frame of the row at `position`, which is one of `partition`.
    pub fn around(self, position: usize, partition: Range<usize>) -> Range<usize> {
        let reach = |bound: Option<u64>| bound.and_then(|rows| rows.try_into().ok()).unwrap_or(usize::MAX);
        let start = position.saturating_sub(reach(self.preceding));
        let end = (position + 1).saturating_add(reach(self.following));
        start.max(partition.start)..end.min(partition.end)
    }
}

/// One `$window` call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub argument: Option<ExprId>,
    /// How far `lag` or `lead` looks.
    pub distance: Option<ExprId>,
    /// What `lag` or `lead` gives where there is no such row.
    pub default: Option<ExprId>,
}

/// A function of the rows in a record's partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowFunction {
    /// `count()`.
    Rows,
    Count,
    Sum,
    CumulativeSum,
    Avg,
    Min,
    CumulativeMin,
    Max,
    CumulativeMax,
    Collect,
    Distinct,
    FirstValue,
    LastValue,
    /// `first().COLUMN`.
    First,
    /// `last().COLUMN`.
    Last,
    FillDown,
    Lag,
    Lead,
    RowNumber,
    Rank,
    DenseRank,
    /// Its argument is the number of buckets.
    Ntile,
    Any,
    Every,
    NotExists,
}

impl WindowFunction {
    /// The type of a call whose argument has this type.
    pub fn result(self, argument: Type) -> Type {
        use WindowFunction::*;
        match self {
            Rows | Count | RowNumber | Rank | DenseRank | Ntile => Type::Int,
            Sum | CumulativeSum | Avg => quotient_type(&[argument]),
            Min | CumulativeMin | Max | CumulativeMax => argument,
            FirstValue | LastValue | First | Last | FillDown | Lag | Lead => argument,
            Collect | Distinct => Type::ARRAY,
            Any | Every | NotExists => Type::Bool,
        }
    }

    /// Whether its result depends on the current row's place in the partition, even without a frame.
    pub fn needs_position(self) -> bool {
        use WindowFunction::*;
        self.is_running() || matches!(self, Lag | Lead | RowNumber | Rank | DenseRank | Ntile)
    }

    /// Whether it sees the rows up to and including the current one.
    pub fn is_running(self) -> bool {
        matches!(self, Self::CumulativeSum | Self::CumulativeMin | Self::CumulativeMax | Self::FillDown)
    }

    /// Whether a frame narrows the rows that it sees.
    pub fn follows_frame(self) -> bool {
        !self.needs_position() && !matches!(self, Self::First | Self::Last)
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

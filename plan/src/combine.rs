//! The node that joins several inputs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::expr::{Arena, BinaryOp, ExprId, Program, Site};
use crate::schema::SortKey;
use crate::{Name, Place, Slot};

/// A join. Its expressions see one *wide row*: the columns of every input, end to end and in the order of the inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combine {
    /// In the order of the node's inputs.
    pub inputs: Vec<CombineInput>,
    /// The input that streams, and whose order the output follows.
    pub driver: usize,
    /// The expressions of `where`, and its place.
    pub condition: Arena,
    pub site: Site,
    /// One for each input but the driver, in the order in which they are joined.
    pub steps: Vec<JoinStep>,
    pub matching: Matching,
    pub on_miss: OnMiss,
    /// Where the key is that drops driver rows: `on_miss`, or else `match`.
    pub drop_place: Place,
    /// Whether the rows of the one other input that no driver row took follow the driver's.
    pub keeps_unmatched: bool,
    pub body: Program,
    /// One for each column of the output.
    pub columns: Vec<CombineColumn>,
    pub max_output_rows: Option<u64>,
}

/// One input of a join, and the name by which CXL qualifies its columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CombineInput {
    pub qualifier: Name,
    /// Where the input's columns lie in the wide row.
    pub slots: Range<usize>,
}

/// Joins one more input to those that came before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinStep {
    pub input: usize,
    /// Never empty. The equalities come first.
    pub links: Vec<JoinPredicate>,
    /// The other conjuncts that this step is the first to have all the inputs of.
    pub conditions: Vec<ExprId>,
    /// The order of one row's matches, by the input's own slots. Ties stay as they arrived.
    pub order: Vec<SortKey>,
}

/// `added OP joined`, where `added` reads only the step's input, and `joined` only one that came before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinPredicate {
    pub added: ExprId,
    pub op: BinaryOp,
    pub joined: ExprId,
}

/// Which of the matches of a driver row give output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Matching {
    First,
    All,
    Collect,
    /// The driver row itself, if it has a match.
    Semi,
    /// The driver row itself, if it has none.
    Anti,
}

impl Matching {
    pub const ALL: [Self; 5] = [Self::First, Self::All, Self::Collect, Self::Semi, Self::Anti];

    /// The value of `match` that asks for it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::First => "first",
            Self::All => "all",
            Self::Collect => "collect",
            Self::Semi => "semi",
            Self::Anti => "anti",
        }
    }

    /// Whether it only chooses among the driver's rows, and leaves them as they are.
    pub fn is_filter(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }

    /// Whether a driver row's first match settles its output.
    pub fn stops_at_first(self) -> bool {
        self == Self::First || self.is_filter()
    }
}

/// What becomes of a driver row that has no match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnMiss {
    NullFields,
    Skip,
    Error,
}

/// Where a column of the output comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CombineColumn {
    Emitted,
    /// A column of the wide row.
    Column(Slot),
    /// The array of `match: collect`.
    Matches,
    /// The correlation groups in the driver's column and those in the `added` ones. Given `keys`, which are
    /// names of hidden columns, a group is added only if its key has one of them.
    Groups {
        driver: Option<Slot>,
        added: Vec<Slot>,
        keys: Option<Vec<Name>>,
    },
}

impl Combine {
    /// The input that a column of the wide row belongs to, and its slot there.
    pub fn locate(&self, wide: Slot) -> (usize, Slot) {
        let input = self.inputs.partition_point(|input| input.slots.end <= wide.index());
        (input, Slot(wide.0 - self.inputs[input].slots.start as u32))
    }

    /// How many columns the wide row has.
    pub fn width(&self) -> usize {
        self.inputs.last().map_or(0, |input| input.slots.end)
    }
}

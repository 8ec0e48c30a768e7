//! What the optimiser has proved about each node, for the stages to act on.

use std::collections::BTreeMap;

use clinker_formats::pushdown::Condition;
use clinker_plan::expr::ExprId;
use clinker_plan::{NodeId, Slot};

/// The hints of a plan's nodes. A stage that ignores one gives the same result, only later.
#[derive(Clone, Debug, Default)]
pub struct Hints(BTreeMap<NodeId, NodeHints>);

/// The hints of one node.
#[derive(Clone, Debug, Default)]
pub struct NodeHints {
    /// The columns of its output that nothing reads, ascending. It may send nulls in their place.
    pub dead: Vec<Slot>,
    /// Whether nothing reads the carried columns of its output either.
    pub dead_carried: bool,
    /// Whether it is a transform that leaves the gathering of its surviving rows to the next transform.
    pub fuses_with_next: bool,
    /// A combine's conditions that read one side of their step and cannot fail, so that pairs need no second test.
    pub one_sided: Vec<ExprId>,
    /// The steps of a combine whose side may lose the rows that cannot count, each with the later steps that read it.
    /// Those read no other side, and are listed here too unless no step reads theirs.
    pub reducible: BTreeMap<usize, Vec<usize>>,
    /// For a window, the rows of each partition that its transform does not filter at once.
    pub rank_limit: Option<RankLimit>,
    /// For a source, the filter that follows it.
    pub scan_filter: Option<ScanFilter>,
    /// For a source in a sandbox, how many of its records are needed. It reads no more.
    pub record_limit: Option<u64>,
}

/// The conditions by which a source may skip records, since its one reader would drop them.
#[derive(Clone, Debug)]
pub struct ScanFilter {
    pub conditions: Vec<Condition>,
    /// Whether that reader counts the records that it drops.
    pub is_counted: bool,
    /// Whether that reader must learn of every file that has a record, if there are several.
    pub watches_files: bool,
}

/// The first rows of a partition.
#[derive(Clone, Copy, Debug)]
pub struct RankLimit {
    /// How many, which is at least one.
    pub rows: usize,
    /// Whether those that tie with the last count too.
    pub keeps_ties: bool,
}

impl Hints {
    pub fn of(&self, node: NodeId) -> &NodeHints {
        static NONE: NodeHints = NodeHints {
            dead: Vec::new(),
            dead_carried: false,
            fuses_with_next: false,
            one_sided: Vec::new(),
            reducible: BTreeMap::new(),
            rank_limit: None,
            scan_filter: None,
            record_limit: None,
        };
        self.0.get(&node).unwrap_or(&NONE)
    }

    pub fn of_mut(&mut self, node: NodeId) -> &mut NodeHints {
        self.0.entry(node).or_default()
    }
}

impl NodeHints {
    pub fn is_dead(&self, slot: Slot) -> bool {
        self.dead.binary_search(&slot).is_ok()
    }
}
